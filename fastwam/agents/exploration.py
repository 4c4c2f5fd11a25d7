"""How `FastSAC` explores: with correlated noise, and with sticky actions."""

from collections.abc import Mapping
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
        self.hold_steps_left, self.episodes, self.episode_steps = np.zeros((3, envs), int)

    def next_noise(self, generator: np.random.Generator) -> np.ndarray:
        """Return a draw that follows on from the last one."""
        settings, noise = self.settings, self.noise.numpy()
        is_early = self.episode_steps < settings.correlated_steps
        kept = settings.noise_correlation * is_early[:, None]
        noise[:] = kept * noise + np.sqrt(1 - kept**2) * generator.standard_normal(noise.shape)
        return noise

    def with_holds(self, actions: np.ndarray) -> np.ndarray:
        """Return (N, A) `actions` with the held values in their places."""
        if not self.hold_steps_left.any():
            return actions
        is_held = ~np.isnan(self.levels) & (self.hold_steps_left > 0)[:, None]
        return np.where(is_held, self.levels, actions)

    def advance(self, dones: np.ndarray, step: int, generator: np.random.Generator) -> np.ndarray:
        """Count a step of each env, and return those in which a hold begins with the next one."""
        settings = self.settings
        self.episodes += dones
        self.episode_steps = np.where(dones, 0, self.episode_steps + 1)
        if not settings.hold_rate and not self.hold_steps_left.any():
            return np.zeros(0, int)
        self.hold_steps_left = np.where(dones, 0, (self.hold_steps_left - 1).clip(min=0))
        is_early = (self.episode_steps > 0) & (self.episode_steps < settings.correlated_steps)
        is_free = (self.episodes % 2 == 1) & (self.hold_steps_left == 0)
        envs = np.flatnonzero(is_early & is_free & (step >= settings.holds_start))
        envs = envs[generator.random(len(envs)) < settings.hold_rate]
        shape = (len(envs), self.levels.shape[1])
        levels = generator.uniform(-_HOLD_RANGE, _HOLD_RANGE, shape).clip(-1, 1)
        self.levels[envs] = np.where(generator.random(shape) < 0.5, levels, np.nan)
        self.hold_steps_left[envs] = generator.integers(*_HOLD_STEPS, len(envs))
        return envs

    def state_dict(self) -> dict[str, Any]:
        """Return all but `noise`, which SB3 saves."""
        return {name: getattr(self, name).copy() for name in _STATE}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        vars(self).update({name: np.array(values) for name, values in state.items()})
