"""Exploration that does not shrink as the actor grows sure of itself."""

from collections.abc import Mapping
from typing import Any

import numpy as np

_LENGTHS = (2, 12)  # agent steps, the second excluded
_REACH = 1.5  # levels are drawn from beyond [-1, 1], so that a third of them are at a limit


class Holds:
    """Now and then, holds about half of an action's values at random levels for a few steps.

    That gets an arm out of a pose that earns part of the reward. Every second episode has none, so
    that the agent also sees where its own policy leads.
    """

    def __init__(self, envs: int, action_size: int) -> None:
        self._levels = np.full((envs, action_size), np.nan, np.float32)  # NaN is not held
        self._steps_left, self._episodes = [0] * envs, [0] * envs

    def apply(self, actions: np.ndarray) -> np.ndarray:
        """Return (N, A) `actions` with the held values in their places."""
        if not any(self._steps_left):
            return actions
        is_held = ~np.isnan(self._levels) & (np.array(self._steps_left) > 0)[:, None]
        return np.where(is_held, self._levels, actions)

    def advance(self, env: int, done: bool, rate: float, generator: np.random.Generator) -> bool:
        """Count a step of `env`, and say whether a hold begins with its next one."""
        self._episodes[env] += done
        self._steps_left[env] = 0 if done else max(self._steps_left[env] - 1, 0)
        may_begin = rate and self._episodes[env] % 2 and not done and not self._steps_left[env]
        if not may_begin or generator.random() >= rate:
            return False
        levels = generator.uniform(-_REACH, _REACH, self._levels.shape[1]).clip(-1, 1)
        self._levels[env] = np.where(generator.random(len(levels)) < 0.5, levels, np.nan)
        self._steps_left[env] = int(generator.integers(*_LENGTHS))
        return True

    def state_dict(self) -> dict[str, Any]:
        return {name: value.copy() for name, value in vars(self).items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)
