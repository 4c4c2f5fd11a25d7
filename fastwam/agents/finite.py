"""Stops training at the first NaN or infinity, before it can reach a checkpoint."""

import math
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from fastwam.errors import NonFiniteError


class VecFiniteGuard(VecEnvWrapper):
    """Checks what passes between agent and envs. SB3's `VecCheckNan` does not name the step.

    It goes inside the normalizer, whose clipping would hide an infinity.

    Attributes:
        steps: Agent steps so far.
        sim_steps: Simulator steps so far, repeated actions included.
    """

    def __init__(self, venv: VecEnv) -> None:
        super().__init__(venv)
        self.steps = 0
        self.sim_steps = 0

    def reset(self) -> VecEnvObs:
        obs = self.venv.reset()
        self._check("the observation", obs)
        return obs

    def step_async(self, actions: np.ndarray) -> None:
        self.steps += self.num_envs
        self._check("the action", actions)
        self.venv.step_async(actions)

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, dones, infos = self.venv.step_wait()
        self._check("the observation", obs)
        self._check("the reward", rewards)
        self.sim_steps += sum(info.get("sim_steps", 1) for info in infos)
        for env in np.flatnonzero(dones):
            self._check("the observation", infos[env].get("terminal_observation", 0))
        return obs, rewards, dones, infos

    def _check(self, quantity: str, value: Any) -> None:
        if isinstance(value, dict):
            for key, part in value.items():
                self._check(f"{quantity}'s {key}", part)
        elif not np.isfinite(value).all():
            raise NonFiniteError(quantity, self.steps)


def check_losses(model: BaseAlgorithm) -> None:
    """Raise if a logged loss is not finite."""
    for name, value in model.logger.name_to_value.items():
        if name.endswith("loss") and not math.isfinite(value):
            raise NonFiniteError(name, model.num_timesteps)


def check_weights(model: BaseAlgorithm) -> None:
    """Raise if a weight is not finite."""
    for name, weight in model.policy.named_parameters():
        if not torch.isfinite(weight).all():
            raise NonFiniteError(f"the loss's gradient for {name}", model.num_timesteps)
