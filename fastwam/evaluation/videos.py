"""Records videos of policies, alone or side by side."""

from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import gymnasium as gym
import numpy as np

from fastwam.envs.rendering import open_video_camera
from fastwam.envs.tile import TileVecEnv
from fastwam.envs.types import Env, Frame, Info, Reset, Step
from fastwam.envs.video import VideoFile, VideoRecorder
from fastwam.evaluation.runner import EpisodeRunner
from fastwam.evaluation.side_by_side import SideBySide
from fastwam.policies.policy import Predictor
from fastwam.runs.seeds import own_randomness


@dataclass(frozen=True)
class VideoWriter:
    """Records the episodes with seeds from `first_seed` up, into `folder`."""

    folder: Path
    first_seed: int
    episodes: int
    resolution: Sequence[int] | None
    fps: float
    camera: str | None
    deterministic: bool
    max_steps: int

    def alone(self, policy: Predictor, env: Env) -> list[Path]:
        """Write a file per episode, and close `env`."""
        recorder = VideoRecorder(env, self.folder, self.resolution, self.fps, self.camera)
        with closing(SideBySide([recorder])) as envs:
            runner = EpisodeRunner(envs, self.deterministic, self.max_steps)
            list(runner.play(policy, self.first_seed, self.episodes))
        return recorder.paths

    def side_by_side(
        self, policies: Sequence[Predictor], envs: Sequence[Env], names: Sequence[str]
    ) -> list[Path]:
        """Write a file per episode, with a labelled cell for each policy, and close `envs`."""
        with ExitStack() as cleanup:
            cells = [cleanup.enter_context(closing(_Playback())) for _ in envs]
            # One at a time, because each camera's OpenGL context takes 60 MB or more.
            for cell, policy, env in zip(cells, policies, envs, strict=True):
                self._record(cell, policy, env)
            grid = TileVecEnv(cells, names)
            return [self._write_grid(grid, cells) for _ in range(self.episodes)]

    def _record(self, playback: "_Playback", policy: Predictor, env: Env) -> None:
        runner = EpisodeRunner(SideBySide([env]), self.deterministic, self.max_steps)
        with closing(env), closing(open_video_camera(env, self.resolution, self.camera)) as camera:
            for seed in range(self.first_seed, self.first_seed + self.episodes):
                with own_randomness(seed):
                    steps = runner.start(policy, seed)
                    playback.append(camera.capture())
                    for _ in steps:
                        playback.append(camera.capture())
                    playback.end_episode()

    def _write_grid(self, grid: TileVecEnv, cells: Sequence["_Playback"]) -> Path:
        grid.reset()
        with closing(VideoFile(self.folder, "side_by_side", grid.render(), self.fps)) as file:
            while not all(cell.ended for cell in cells):
                grid.step(np.zeros(len(cells), dtype=int))
                file.write(grid.render())
        return file.path


class _Playback(gym.Env[Any, Any]):
    """Replays recorded episodes from a temporary file, and holds still at the end of each.

    Policies with different spaces and episode lengths can then share a `VecEnv`.
    """

    observation_space = action_space = gym.spaces.Discrete(1)
    render_mode = "rgb_array"

    def __init__(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        self._marks: deque[tuple[int, bool]] = deque()  # each frame's place, and if it is a last
        self.ended = False

    def append(self, frame: Frame) -> None:
        self._marks.append((self._file.tell(), False))
        np.save(self._file, frame)

    def end_episode(self) -> None:
        self._marks[-1] = (self._marks[-1][0], True)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        self._place, self.ended = self._marks.popleft()
        return 0, {}

    def step(self, action: Any) -> Step:
        if not self.ended:
            self._place, self.ended = self._marks.popleft()
        return 0, 0.0, False, False, {}

    def render(self) -> Frame:
        self._file.seek(self._place)
        frame: Frame = np.load(self._file)
        return frame

    def close(self) -> None:
        self._file.close()
