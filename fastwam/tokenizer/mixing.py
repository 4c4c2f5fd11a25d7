"""Rotations across action dimensions that make coefficients cheaper to code."""

from itertools import combinations

import numpy as np

_SWEEPS = 3
_LEAST_CORRELATION = 0.1


def bits(coefficients: np.ndarray) -> np.ndarray:
    """Estimate what each coefficient costs to code, given in quantiser steps."""
    estimate: np.ndarray = np.log2(1 + (2 * coefficients) ** 2) / 2
    return estimate


def fit_mixing(samples: np.ndarray, limit: float) -> np.ndarray:
    """Return an orthogonal (D, D) matrix for which `samples @ matrix` costs few bits.

    This is Jacobi's method for principal components, but it keeps only the rotations that save
    bits. Joints that move together are merged, while a gripper that jumps stays apart: full PCA
    would spread its jumps over every component.

    Args:
        samples: (N, D), in quantiser steps.
        limit: No rotation takes a value beyond this, because that would widen the alphabet.
    """
    components = samples.T.copy()
    mixing = np.eye(len(components))
    for _ in range(_SWEEPS):
        for pair in map(list, combinations(range(len(components)), 2)):
            before = components[pair]
            (xx, xy), (_, yy) = before @ before.T
            if xy**2 <= _LEAST_CORRELATION**2 * xx * yy:
                continue
            angle = np.arctan2(2 * xy, xx - yy) / 2
            rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
            after = rotation @ before
            if np.abs(after).max() <= limit and bits(after).sum() < bits(before).sum():
                components[pair] = after
                mixing[pair] = rotation @ mixing[pair]
    return mixing.T.copy()  # laid out like a loaded matrix, so that products agree to the last bit
