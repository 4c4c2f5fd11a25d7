"""Joins one chunk of actions to the next without a jump."""

import numpy as np

_OLD_SHARES = np.array([0.75, 0.5, 0.25], np.float32)  # of the new chunk's first actions


def blend(old: np.ndarray, new: np.ndarray, is_position: np.ndarray) -> np.ndarray:
    """Fade from what is left of the `old` chunk to the `new` one.

    Both are (..., steps, A) and begin at the same step. Only the values that `is_position` marks
    fade, since a velocity or a switch may change at once.
    """
    if not is_position.any() or not (steps := min(old.shape[-2], new.shape[-2], len(_OLD_SHARES))):
        return new
    blended, shares = new.copy(), _OLD_SHARES[-steps:, None] * is_position
    blended[..., :steps, :] += shares * (old[..., :steps, :] - new[..., :steps, :])
    return blended
