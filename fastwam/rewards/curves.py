"""The learned reward and the env's own, side by side in the training log."""

from collections import deque
from collections.abc import Mapping

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from fastwam.rewards.buffer import RECENT_STEPS, RelabellingBuffer


class RewardLogCallback(BaseCallback):
    """Logs each reward's mean over the latest steps. Without `buffer`, a wrapper scores them."""

    def __init__(self, buffer: RelabellingBuffer | None) -> None:
        super().__init__()
        self._buffer = buffer
        self.recent: dict[str, deque[float]] = {
            name: deque(maxlen=RECENT_STEPS) for name in ("env_reward", "learned_reward")
        }

    def state_dict(self) -> dict[str, list[float]]:
        return {name: list(values) for name, values in self.recent.items()}

    def load_state_dict(self, state: Mapping[str, list[float]]) -> None:
        for name, values in self.recent.items():
            values.extend(state[name])

    def _on_step(self) -> bool:
        for name, values in self.recent.items():
            values.extend(info[name] for info in self.locals["infos"] if name in info)
        if self.locals["dones"].any():
            scored = {} if self._buffer is None else {"learned_reward": self._buffer.recent}
            for name, values in (self.recent | scored).items():
                if values:
                    self.logger.record(f"rollout/{name}", np.mean(values))
        return True
