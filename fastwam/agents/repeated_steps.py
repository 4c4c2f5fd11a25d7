"""Keeps the step that an env spends on its reset out of what an agent learns from."""

from stable_baselines3.common.callbacks import BaseCallback
from torch.utils._pytree import tree_leaves

from fastwam.envs.batched import BatchedVecEnv

_CHOSEN = ("buffer_actions", "actions", "values", "log_probs")  # SB3's locals, off and on policy


class RepeatedStepsCallback(BaseCallback):
    """Where `BatchedVecEnv` repeats another env's step, copies its observation and action too."""

    def __init__(self, envs: BatchedVecEnv) -> None:
        super().__init__()
        self._envs = envs

    def _on_step(self) -> bool:
        rows, sources = self._envs.repeated
        if rows.size:
            held = [self.model._last_obs, self.model._last_original_obs]
            for values in tree_leaves([*held, *map(self.locals.get, _CHOSEN)]):
                if values is not None:
                    values[rows] = values[sources]
        return True
