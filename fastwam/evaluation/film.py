"""Films policies, alone or side by side."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv

from fastwam.envs.rendering import open_camera
from fastwam.envs.tile import TileVecEnv
from fastwam.envs.types import Env, Frame, Info, Reset, Step
from fastwam.envs.video import VideoFile, VideoRecorder
from fastwam.evaluation.policy import Predictor
from fastwam.evaluation.rollouts import Player
from fastwam.runs.seeds import own_randomness


@dataclass(frozen=True)
class Filming:
    """How to film: the episodes with seeds from `first_seed` up, into `folder`."""

    folder: Path
    first_seed: int
    episodes: int
    resolution: Sequence[int]
    fps: float
    camera: str | None
    deterministic: bool
    max_steps: int

    def alone(self, policy: Predictor, env: Env) -> list[Path]:
        """Write a file per episode, and close `env`."""
        recorder = VideoRecorder(env, self.folder, self.resolution, self.fps, self.camera)
        with closing(DummyVecEnv([lambda: recorder])) as envs:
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
        self._env, self._policy, self._deterministic = env, policy, filming.deterministic
        self._camera = open_camera(env, filming.resolution, filming.camera)
        self.ended = False

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        self._obs, _ = self._env.reset(seed=(options or {}).get("episode"))
        self._state, self.ended = None, False
        return 0, {}

    def step(self, action: Any) -> Step:
        if not self.ended:
            action, self._state = self._policy.predict(
                self._obs, self._state, deterministic=self._deterministic
            )
            self._obs, _, terminated, truncated, _ = self._env.step(action)
            self.ended = terminated or truncated
        return 0, 0.0, False, False, {}

    def render(self) -> Frame:
        return self._camera.capture()

    def close(self) -> None:
        self._camera.close()
        self._env.close()
