"""Every step of some episodes, from which windows are cut as they are needed."""

from collections.abc import Sequence

import numpy as np

from fastwam.data.chunks import pool
from fastwam.data.episodes import Arrays, Episode


class Steps:
    """Steps go by their number among those of all the episodes. Frames stay where they are.

    Attributes:
        starts: The number of each episode's first step.
    """

    def __init__(self, episodes: Sequence[Episode]) -> None:
        self.episodes = episodes
        self.state = pool([episode.state for episode in episodes])
        self.action = pool([episode.action for episode in episodes])
        lengths = [episode.length for episode in episodes]
        self._ends = np.cumsum(lengths)
        self.starts = self._ends - lengths

    def __len__(self) -> int:
        return int(self._ends[-1])

    def owners(self, steps: np.ndarray) -> np.ndarray:
        """Return the index of each step's episode."""
        return np.searchsorted(self._ends, steps, side="right")

    def spaced(self, most: int) -> np.ndarray:
        """Return up to `most` steps, evenly spaced."""
        return np.linspace(0, len(self) - 1, min(most, len(self))).astype(int)

    def chunks(self, steps: np.ndarray, horizon: int) -> Arrays:
        """Return the (B, horizon, D) actions from each step on, padded with its episode's last."""
        ahead = np.minimum(
            steps[:, None] + np.arange(horizon), self._ends[self.owners(steps), None] - 1
        )
        return {key: rows[ahead] for key, rows in self.action.items()}

    def observations(self, steps: np.ndarray, history: int, cameras: Sequence[str] = ()) -> Arrays:
        """Return (B, history, ...) up to each step, padded with its episode's first."""
        seen = self._windows(steps, history)
        states = {key: rows[seen] for key, rows in self.state.items()}
        return states | self.frames(steps, history, cameras)

    def frames(self, steps: np.ndarray, history: int, cameras: Sequence[str]) -> Arrays:
        owners = self.owners(steps)
        windows = list(
            zip(owners, self._windows(steps, history) - self.starts[owners, None], strict=True)
        )
        return {x: np.stack([self.episodes[i].frames[x][at] for i, at in windows]) for x in cameras}

    def _windows(self, steps: np.ndarray, history: int) -> np.ndarray:
        starts = self.starts[self.owners(steps), None]
        return np.asarray(np.maximum(steps[:, None] + np.arange(1 - history, 1), starts))
