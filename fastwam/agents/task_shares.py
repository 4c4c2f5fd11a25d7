"""Spends a run's steps on the tasks that are still unsolved."""

from collections.abc import Sequence

from stable_baselines3.common.callbacks import BaseCallback

from fastwam.envs.mixture import TASK

MIXTURE = "task mixture"  # its name among an env's layers
_RATE = 0.1  # at which an episode moves its task's success
_LEAST_WEIGHT = 0.2  # of a solved task, which would otherwise be forgotten


class TaskShares(BaseCallback):
    """Weights each task by how often its training episodes fail, and logs each one's success."""

    def __init__(self, tasks: Sequence[str]) -> None:
        super().__init__()
        self._tasks, self._success = tasks, [0.0] * len(tasks)

    def state_dict(self) -> list[float]:
        return list(self._success)

    def load_state_dict(self, success: Sequence[float]) -> None:
        self._success = list(success)

    def _on_step(self) -> bool:
        for info in self.locals["infos"]:
            if (success := info.get("episode", {}).get("success_final")) is not None:
                place = info[TASK]
                self._success[place] += _RATE * (success - self._success[place])
                self.logger.record(f"rollout_success/{self._tasks[place]}", self._success[place])
                weights = [1 - (1 - _LEAST_WEIGHT) * share for share in self._success]
                self.training_env.env_method("set_parameter", MIXTURE, "weights", weights)
        return True
