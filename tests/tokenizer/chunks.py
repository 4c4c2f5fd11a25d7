"""Made-up normalised chunks."""

import numpy as np


def arm(count, horizon=16, size=5, seed=0):
    """Smooth joints that move together, and in the last dimension a gripper that jumps."""
    rng = np.random.default_rng(seed)
    time = np.linspace(0, 1, horizon)[:, None]
    rate, phase = rng.uniform(0, 3, (count, 1, size)), rng.uniform(0, 7, (count, 1, size))
    waves = np.sin(rate * time + phase)
    chunks = 0.7 * waves[..., :1] + 0.3 * waves
    chunks[..., -1:] = np.where(time > rng.uniform(-1, 2, (count, 1, 1)), 1.0, -1.0)
    return chunks


def rmse(first, second):
    """For each chunk."""
    return np.sqrt(np.mean((first - second) ** 2, axis=(-2, -1)))
