"""Per-dimension statistics of episodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from fastwam.data.episodes import Episode

# {"state": {key: {entry: tensor}}, "action": {...}, "num_episodes": n, "num_transition": n}
Stats = dict[str, Any]

SIDES = ("state", "action")
MEASURES = ("min", "max", "mean", "std", "q01", "q99")
SCOPES = ("global", "stepwise")


def compute_stats(episodes: Sequence[Episode]) -> Stats:
    """Return statistics over all frames pooled, for chunks of one action."""
    stats: Stats = {side: {} for side in SIDES}
    for side in SIDES:
        for key in getattr(episodes[0], side):
            frames = np.concatenate([getattr(episode, side)[key] for episode in episodes])
            measures = _measure(frames)
            stats[side][key] = {f"global_{name}": value for name, value in measures.items()}
            stats[side][key] |= {
                f"stepwise_{name}": value[None] for name, value in measures.items()
            }
            stats["num_transition"] = len(frames)
    stats["num_episodes"] = len(episodes)
    return stats


def _measure(frames: np.ndarray) -> dict[str, torch.Tensor]:
    frames = frames.astype(np.float64)
    q01, q99 = np.quantile(frames, [0.01, 0.99], axis=0)
    values = (frames.min(0), frames.max(0), frames.mean(0), frames.std(0), q01, q99)
    return {
        name: torch.tensor(value, dtype=torch.float32)
        for name, value in zip(MEASURES, values, strict=True)
    }
