"""A callback of your own, with state that is saved with the run."""

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback


class EffortCallback(BaseCallback):
    """Logs the sum of all the squared actions so far."""

    def __init__(self) -> None:
        super().__init__()
        self.effort = 0.0

    def _on_step(self) -> bool:
        self.effort += float(np.square(self.locals["actions"]).sum())
        self.logger.record("rollout/effort", self.effort)
        return True

    def state_dict(self) -> dict[str, float]:
        return {"effort": self.effort}

    def load_state_dict(self, state: dict[str, float]) -> None:
        self.effort = state["effort"]
