"""How `FastSAC` explores: with correlated noise, and with sticky actions."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import torch

from fastwam.agents.sac_settings import ExplorationSettings

_HOLD_STEPS = (2, 12)  # the second is excluded
_HOLD_RANGE = 1.5  # levels are drawn from beyond [-1, 1], so that a third of them are at a limit
_STATE = ("levels", "hold_steps_left", "episodes", "episode_steps")


class Exploration:
    """The exploration of N envs, whose actions have A values in [-1, 1].

    A sticky action holds about half of those values at random levels for a few steps. That gets an
    arm out of a pose that earns part of the reward, however sure the actor has grown. Every second
    episode has none, so that the agent also sees where its own policy leads.

    Attributes:
        noise: The latest standard normal draw, (N, A).
    """

    def __init__(self, settings: ExplorationSettings, envs: int, action_size: int) -> None:
        self.settings, self.noise = settings, torch.randn(envs, action_size)
        self.levels = np.full((envs, action_size), np.nan, np.float32)  # NaN is not held
        self.hold_steps_left, self.episodes = [0] * envs, [0] * envs
        self.episode_steps = np.zeros(envs, int)

    def next_noise(self, generator: np.random.Generator) -> np.ndarray:
        """Return a draw that follows on from the last one."""
        settings, noise = self.settings, self.noise.numpy()
        is_early = self.episode_steps < settings.correlated_steps
        kept = settings.noise_correlation * is_early[:, None]
        noise[:] = kept * noise + np.sqrt(1 - kept**2) * generator.standard_normal(noise.shape)
        return noise

    def with_holds(self, actions: np.ndarray) -> np.ndarray:
        """Return (N, A) `actions` with the held values in their places."""
        if not any(self.hold_steps_left):
            return actions
        is_held = ~np.isnan(self.levels) & (np.array(self.hold_steps_left) > 0)[:, None]
        return np.where(is_held, self.levels, actions)

    def advance(self, env: int, done: bool, step: int, generator: np.random.Generator) -> bool:
        """Count a step of `env`, and say whether a hold begins with its next one."""
        settings = self.settings
        self.episodes[env] += done
        self.episode_steps[env] = 0 if done else self.episode_steps[env] + 1
        self.hold_steps_left[env] = 0 if done else max(self.hold_steps_left[env] - 1, 0)
        may_begin = (
            settings.hold_rate
            and step >= settings.holds_start
            and self.episodes[env] % 2
            and 0 < self.episode_steps[env] < settings.correlated_steps
            and not self.hold_steps_left[env]
        )
        if not may_begin or generator.random() >= settings.hold_rate:
            return False
        levels = generator.uniform(-_HOLD_RANGE, _HOLD_RANGE, self.levels.shape[1]).clip(-1, 1)
        self.levels[env] = np.where(generator.random(len(levels)) < 0.5, levels, np.nan)
        self.hold_steps_left[env] = int(generator.integers(*_HOLD_STEPS))
        return True

    def state_dict(self) -> dict[str, Any]:
        """Return all but `noise`, which SB3 saves."""
        return {name: deepcopy(getattr(self, name)) for name in _STATE}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)
