"""Spends a run's steps and updates on the tasks that are still unsolved."""

from collections.abc import Sequence

from stable_baselines3.common.callbacks import BaseCallback

from fastwam.agents.sac import FastSAC
from fastwam.data.tasks import find_task
from fastwam.envs.mixture import TASK

MIXTURE = "task mixture"  # its name among an env's layers
_RATE = 0.1  # at which an episode moves its task's success
_LEAST_WEIGHT = 0.2  # of a solved task, which would otherwise be forgotten


class TaskWeightsCallback(BaseCallback):
    """Weights each task by how often its training episodes fail, and logs each one's success.

    The weights decide which task an episode plays and, for our SAC, each one's share of a batch.

    Args:
        played: The run's tasks.
        known: The policy's, which may be more.
        steers: False only logs, for a run that must not learn from the env's success.
    """

    def __init__(self, played: Sequence[str], known: Sequence[str], steers: bool) -> None:
        super().__init__()
        self._tasks, self._success = played, [0.0] * len(played)
        self._steers = steers
        self._indices = [find_task(name, known) for name in played]

    def state_dict(self) -> list[float]:
        return list(self._success)

    def load_state_dict(self, success: Sequence[float]) -> None:
        self._success = list(success)

    def _on_step(self) -> bool:
        for info in self.locals["infos"]:
            if "success" in (episode := info.get("episode", {})):
                # Exploration knocks a policy off a goal that it can reach, so reaching counts half.
                success, place = (episode["success"] + episode["success_final"]) / 2, info[TASK]
                self._success[place] += _RATE * (success - self._success[place])
                self.logger.record(f"rollout_success/{self._tasks[place]}", self._success[place])
                if self._steers:
                    self._share([1 - (1 - _LEAST_WEIGHT) * share for share in self._success])
        return True

    def _share(self, weights: list[float]) -> None:
        self.training_env.env_method("set_parameter", MIXTURE, "weights", weights)
        if isinstance(self.model, FastSAC):
            for index, weight in zip(self._indices, weights, strict=True):
                self.model.task_weights[index] = weight
