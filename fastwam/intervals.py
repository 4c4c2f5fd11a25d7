"""The 95% intervals of a share and of a mean."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri, stdtrit


def wilson_interval(p: float, n: float) -> tuple[float, float]:
    """Return the 95% interval of a share `p` of `n` trials."""
    z = float(ndtri(0.975))
    centre = (p + z**2 / (2 * n)) / (1 + z**2 / n)
    radius = z * math.sqrt(p * (1 - p) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    return (0.0 if p == 0 else centre - radius, 1.0 if p == 1 else centre + radius)


def student_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """One value has no interval."""
    if len(values) < 2:
        return None
    mean, error = float(np.mean(values)), float(np.std(values, ddof=1)) / math.sqrt(len(values))
    radius = float(stdtrit(len(values) - 1, 0.975)) * error
    return mean - radius, mean + radius
