"""One env of a batched simulator, for evaluation, videos and wrappers."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import flatten

from fastwam.envs.batched import ArrayBatch, Batch
from fastwam.envs.types import Info, Reset, Step
from fastwam.runs.seeds import is_evaluation_seed, own_randomness


class FirstOfBatch(gym.Env[Any, Any]):
    """The first env of a `VectorEnv`, which should have no others. They all get its actions.

    Some simulators take no seed at a reset. So that evaluation still repeats, such a one is made
    again: for each episode if that takes a seed, and otherwise for each evaluation.

    Args:
        make: Makes the simulator again, with a seed.
        takes_seed: Whether `make` passes that seed on.
    """

    def __init__(self, envs: Batch, make: Callable[[int], Batch], takes_seed: bool) -> None:
        self._batch, self._make, self._takes_seed = ArrayBatch(envs), make, takes_seed
        self.observation_space = self._batch.observation_space
        self.action_space, self.render_mode = self._batch.action_space, envs.render_mode
        self._obeys_seeds: bool | None = None
        self._last_seed: int | None = None

    @property
    def envs(self) -> Batch:
        return self._batch.envs

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        if seed is not None and self._obeys_seeds is None:
            first, second = (flatten(self.observation_space, self._reset(seed)) for _ in range(2))
            self._obeys_seeds = np.array_equal(np.asarray(first), np.asarray(second))
        if seed is None or (self._obeys_seeds and not self._takes_seed):
            return self._reset(seed), {}
        if self._takes_seed or (is_evaluation_seed(seed) and self._last_seed != seed - 1):
            self.close()
            with own_randomness(seed):
                self._batch = ArrayBatch(self._make(seed))
        self._last_seed = seed
        return self._reset(seed if self._obeys_seeds else None), {}

    def _reset(self, seed: int | None) -> Any:
        return self._batch.outcome(0, self._batch.reset(seed), {}, has_ended=False)[0]

    def step(self, action: Any) -> Step:
        actions = np.repeat(np.asarray(action)[None], self._batch.size, 0)
        obs, rewards, terminated, truncated, info = self._batch.step(actions)
        obs, info = self._batch.outcome(0, obs, info, terminated[0] or truncated[0])
        return obs, float(rewards[0]), bool(terminated[0]), bool(truncated[0]), info

    def render(self) -> Any:
        frames = self.envs.render()
        return None if frames is None else np.asarray(frames[0])

    def close(self) -> None:
        self.envs.close()
