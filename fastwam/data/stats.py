"""Per-dimension statistics of episodes."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from fastwam.data.chunks import chunk_positions, pool
from fastwam.data.episodes import Arrays, Episode
from fastwam.data.transforms import Transform
from fastwam.errors import InputError

# {"state": {key: {entry: tensor}}, "action": {...}, "num_episodes": n, "num_transition": n}
Stats = dict[str, Any]

SIDES = ("state", "action")
MEASURES = ("min", "max", "mean", "std", "q01", "q99")
SCOPES = ("global", "stepwise")

_TAIL = 0.01


def compute_stats(
    episodes: Sequence[Episode], horizon: int = 1, transforms: Sequence[Transform] = ()
) -> Stats:
    """Return exact statistics over all frames pooled, for chunks of `horizon` actions.

    Under transforms an action's value depends on its place in the chunk. The global entries then
    cover every place, since they normalise every place.
    """
    if not episodes:
        raise InputError("Statistics need at least one episode.")
    steps = sum(episode.length for episode in episodes)
    by_position: dict[str, list[Arrays]] = defaultdict(list)
    whole: dict[str, _Summary] = defaultdict(lambda: _Summary(steps * horizon))
    for action in chunk_positions(episodes, horizon, transforms):
        for key, rows in action.items():
            by_position[key].append(_measure(rows))
            if transforms:
                whole[key].add(rows)

    state = {key: _measure(rows) for key, rows in pool([e.state for e in episodes]).items()}
    return {
        "state": {key: _entries(measures, [measures]) for key, measures in state.items()},
        "action": {
            key: _entries(whole[key].measures() if transforms else positions[0], positions)
            for key, positions in by_position.items()
        },
        "num_episodes": len(episodes),
        "num_transition": steps,
    }


def content_digest(episodes: Sequence[Episode]) -> str:
    """Hash the actions and states alone: not the episodes' order, nor where they are stored."""
    digests = []
    for episode in episodes:
        digest = hashlib.sha256()
        for side in SIDES:
            for key, rows in sorted(getattr(episode, side).items()):
                digest.update(repr((side, key, rows.shape, rows.dtype.str)).encode())
                digest.update(rows.tobytes())
        digests.append(digest.digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


class _Summary:
    """Exact measures of `total` rows that arrive in parts of equal size.

    The 1% and 99% quantiles depend on the two tails alone, so only those are kept.
    """

    def __init__(self, total: int) -> None:
        self._rank = _TAIL * (total - 1)  # NumPy's default, which interpolates between two rows
        self._means: list[np.ndarray] = []
        self._variances: list[np.ndarray] = []
        self._lowest: list[np.ndarray] = []
        self._negated_highest: list[np.ndarray] = []

    def add(self, rows: np.ndarray) -> None:
        columns = np.ascontiguousarray(rows.T, dtype=np.result_type(rows, np.float32))  # (D, N)
        self._means.append(columns.mean(axis=1, dtype=np.float64))
        self._variances.append(columns.var(axis=1, dtype=np.float64))
        self._lowest = [self._least([*self._lowest, columns])]
        self._negated_highest = [self._least([*self._negated_highest, -columns])]

    def measures(self) -> Arrays:
        low, q01 = self._extreme_and_quantile(self._lowest[0])
        high, q99 = 0.0 - self._extreme_and_quantile(self._negated_highest[0])
        variance = np.mean(self._variances, axis=0) + np.var(self._means, axis=0)
        values = (low, high, np.mean(self._means, axis=0), np.sqrt(variance), q01, q99)
        return dict(zip(MEASURES, values, strict=True))

    def _least(self, parts: list[np.ndarray]) -> np.ndarray:
        values = np.concatenate(parts, axis=1)
        last = min(math.ceil(self._rank), values.shape[1] - 1)
        values.partition(last, axis=1)
        return values[:, : last + 1].copy()

    def _extreme_and_quantile(self, tail: np.ndarray) -> np.ndarray:
        tail = np.sort(tail, axis=1).astype(np.float64)
        below, above = tail[:, math.floor(self._rank)], tail[:, math.ceil(self._rank)]
        return np.stack([tail[:, 0], below + (above - below) * (self._rank % 1)])


def _measure(rows: np.ndarray) -> Arrays:
    summary = _Summary(len(rows))
    summary.add(rows)
    return summary.measures()


def _entries(overall: Arrays, positions: Sequence[Arrays]) -> dict[str, torch.Tensor]:
    entries = {f"global_{name}": overall[name] for name in MEASURES}
    entries |= {f"stepwise_{name}": np.stack([p[name] for p in positions]) for name in MEASURES}
    return {name: torch.tensor(value, dtype=torch.float32) for name, value in entries.items()}
