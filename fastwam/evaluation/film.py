"""Films policies, alone or side by side."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from fastwam.envs.rendering import open_camera
from fastwam.envs.tile import TileVecEnv
from fastwam.envs.types import Env, Frame, Info, Reset, Step
from fastwam.envs.video import VideoFile, VideoRecorder
from fastwam.evaluation.player import OneEnv, Player
from fastwam.policies.policy import Predictor
from fastwam.runs.seeds import own_randomness


@dataclass(frozen=True)
class Filming:
    """How to film: the episodes with seeds from `first_seed` up, into `folder`."""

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
        with closing(OneEnv(recorder)) as envs:
            player = Player(envs, self.deterministic, self.max_steps)
            list(player.play(policy, self.first_seed, self.episodes))
        return recorder.paths

    def side_by_side(
        self, policies: Sequence[Predictor], envs: Sequence[Env], names: Sequence[str]
    ) -> list[Path]:
        """Write a file per episode, with a labelled cell for each policy, and close `envs`."""
        cells = [_Piloted(env, policy, self) for env, policy in zip(envs, policies, strict=True)]
        paths = []
        with closing(TileVecEnv(cells, names)) as grid:
            for seed in range(self.first_seed, self.first_seed + self.episodes):
                with own_randomness(seed):
                    grid.set_options({"episode": seed})  # `seed` would differ from cell to cell
                    grid.reset()
                    paths.append(self._film_grid(grid, cells))
        return paths

    def _film_grid(self, grid: TileVecEnv, cells: Sequence["_Piloted"]) -> Path:
        with closing(VideoFile(self.folder, "side_by_side", grid.render(), self.fps)) as file:
            for _ in range(self.max_steps):
                grid.step(np.zeros(len(cells), dtype=int))
                file.write(grid.render())
                if all(cell.ended for cell in cells):
                    break
        return file.path


class _Piloted(gym.Env[Any, Any]):
    """An env that its own policy drives, and that holds still once its episode has ended.

    Policies with different spaces and episode lengths can then share a `VecEnv`.
    """

    observation_space = action_space = gym.spaces.Discrete(1)
    render_mode = "rgb_array"

    def __init__(self, env: Env, policy: Predictor, filming: Filming) -> None:
        self._player = Player(OneEnv(env), filming.deterministic, filming.max_steps)
        self._policy = policy
        self._camera = open_camera(env, filming.resolution, filming.camera)
        self.ended = False

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        self._steps = self._player.start(self._policy, (options or {})["episode"])
        self.ended = False
        return 0, {}

    def step(self, action: Any) -> Step:
        step = next(self._steps, None)
        self.ended = step is None or bool(step.dones[0])
        return 0, 0.0, False, False, {}

    def render(self) -> Frame:
        return self._camera.capture()

    def close(self) -> None:
        self._camera.close()
        self._player.envs.close()
