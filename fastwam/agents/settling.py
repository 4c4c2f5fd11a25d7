"""Moves our SAC from finding a task's solution to making it reliable."""

from dataclasses import replace

from stable_baselines3.common.callbacks import BaseCallback

from fastwam.agents.sac import FastSAC
from fastwam.envs.curriculum import final_success


class SettleCallback(BaseCallback):
    """Changes the recipe once `episodes` training episodes have ended in success.

    The critics' mean and sticky exploration help to find a grasp, but slow down the last tenth of
    success. So the critics' minimum takes over, the sticky exploration ends, and the averaged actor
    follows twice as fast.
    """

    def __init__(self, agent: FastSAC, episodes: int) -> None:
        super().__init__()
        self._agent, self._missing = agent, episodes
        self._average_rate = min(2 * agent.actor_average_rate, 1.0)

    def state_dict(self) -> int:
        return self._missing

    def load_state_dict(self, missing: int) -> None:
        self._missing = missing
        self._settle_if_due()

    def _on_step(self) -> bool:
        if self._missing > 0:
            steps = zip(self.locals["dones"], self.locals["infos"], strict=True)
            self._missing -= sum(bool(done and final_success(info)) for done, info in steps)
            self._settle_if_due()
        return True

    def _settle_if_due(self) -> None:
        if self._missing <= 0:
            agent, exploration = self._agent, self._agent.exploration
            agent.critic_reduction, agent.actor_average_rate = "min", self._average_rate
            exploration.settings = replace(exploration.settings, hold_rate=0.0)
