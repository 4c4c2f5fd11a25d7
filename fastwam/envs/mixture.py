"""Several tasks as one env, whose observations say which task is being played."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from fastwam.envs.normalize import FLAT_KEY
from fastwam.envs.types import Env, Info, Reset, Step
from fastwam.errors import InputError

TASK_CODE = "task_code"  # one-hot, and the last key of an observation
TASK = "task_place"  # in `info`: the place of the episode's env among the mixture's


class TaskMixture(gym.Env[Any, Any]):
    """Plays each episode on one of `envs`, which the episode's seed and `weights` choose.

    Args:
        envs: By the task's index among the policy's tasks. Their spaces agree.
        count: How many tasks the policy has.
    """

    def __init__(self, envs: Mapping[int, Env], count: int) -> None:
        self.task_envs, self._codes = list(envs.values()), np.eye(count, dtype=np.int8)[list(envs)]
        self.observation_space = with_task_code(self.task_envs[0].observation_space, count)
        self.action_space = self.task_envs[0].action_space
        self.weights: Sequence[float] = [1.0] * len(envs)
        self._place = 0

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        # The task's env takes this seed too, and its goal must not depend on the draw.
        generator = np.random.default_rng(seed).spawn(1)[0]
        self._place = generator.choice(
            len(self.task_envs), p=np.divide(self.weights, sum(self.weights))
        )
        obs, info = self.task_envs[self._place].reset(seed=seed, options=options)
        return self._coded(obs), info

    def step(self, action: Any) -> Step:
        obs, *outcome, info = self.task_envs[self._place].step(action)
        return self._coded(obs), *outcome, {**info, TASK: self._place}  # type: ignore[return-value]

    def close(self) -> None:
        for env in self.task_envs:
            env.close()

    def _coded(self, obs: Any) -> dict[str, Any]:
        parts = obs if isinstance(obs, dict) else {FLAT_KEY: obs}
        return {**parts, TASK_CODE: self._codes[self._place]}


def with_task_code(space: spaces.Space[Any], count: int) -> spaces.Dict:
    parts = dict(space) if isinstance(space, spaces.Dict) else {FLAT_KEY: space}
    if TASK_CODE in parts:
        raise InputError(f"The env's observation has a key {TASK_CODE}, which several tasks need.")
    return spaces.Dict([*parts.items(), (TASK_CODE, spaces.Box(0, 1, (count,), np.int8))])


def count_tasks(space: spaces.Space[Any]) -> int:
    """Return how many tasks an observation tells apart, which is 1 if it has no code."""
    is_coded = isinstance(space, spaces.Dict) and list(space)[-1:] == [TASK_CODE]
    return spaces.flatdim(space[TASK_CODE]) if is_coded else 1  # type: ignore[index]
