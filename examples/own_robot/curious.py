"""An algorithm of your own, with state of its own. It resumes exactly, and has no code for that."""

from collections import Counter
from typing import Any

import numpy as np

from fastwam.agents import FastSAC


class CuriousSAC(FastSAC):
    """Adds a bonus for seldom-seen observations to the reward, and counts a share of the visits."""

    def __init__(self, *args: Any, bonus: float = 0.1, share: float = 0.5, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.bonus, self.share = bonus, share
        self.visits: Counter[tuple[float, ...]] = Counter()
        self.coin = np.random.default_rng(self.seed)

    def _on_step(self) -> None:
        """SB3 calls this after it has stored a step of each env."""
        buffer: Any = self.replay_buffer
        row, seen = buffer.pos - 1, buffer.next_observations
        parts = seen.values() if isinstance(seen, dict) else [seen]
        for env, obs in enumerate(np.hstack([part[row] for part in parts])):
            cell = tuple(obs.round(1).tolist())
            self.visits[cell] += self.coin.random() < self.share
            buffer.rewards[row, env] += self.bonus / np.sqrt(1 + self.visits[cell])
        self.observe_rewards(buffer.rewards[row], buffer.dones[row] * (1 - buffer.timeouts[row]))
