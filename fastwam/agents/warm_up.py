"""Fills an off-policy agent's buffer with its own actions, where random ones would do harm."""

from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm


class PolicyWarmUpCallback(BaseCallback):
    """SB3's `learning_starts` both delays the updates and acts at random. This only delays them."""

    model: Any

    def __init__(self, agent: OffPolicyAlgorithm) -> None:
        super().__init__()
        self._first_update, self._gradient_steps = agent.learning_starts, agent.gradient_steps

    def _on_training_start(self) -> None:
        self.model.learning_starts = 0

    def _on_step(self) -> bool:
        self.model.gradient_steps = self._gradient_steps * (self.num_timesteps > self._first_update)
        return True
