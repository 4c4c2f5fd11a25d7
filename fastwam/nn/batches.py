"""Seeded, shuffled batches that need no state to resume."""

from functools import lru_cache

import numpy as np


def batch_indices(seed: int, step: int, samples: int, batch_size: int) -> np.ndarray:
    """Return the batch of gradient step `step`, counted from 0.

    Each epoch is a new shuffle, less its last partial batch. A set smaller than a batch is one.
    """
    size = min(batch_size, samples)
    epoch, position = divmod(step, samples // size)
    return _shuffle(seed, epoch, samples)[position * size : (position + 1) * size]


@lru_cache(maxsize=1)
def _shuffle(seed: int, epoch: int, samples: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(samples)
