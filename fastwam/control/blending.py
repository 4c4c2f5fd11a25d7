"""Joins one chunk of actions to the next without a jump."""

import numpy as np

# A fade delays the policy's reactions. One of 0.4 s cost 7 points of success on Push-T.
_FADE_SECONDS = 0.13


def blend(old: np.ndarray, new: np.ndarray, is_position: np.ndarray, rate: float) -> np.ndarray:
    """Fade from what is left of the `old` chunk to the `new` one, at `rate` steps a second.

    Both are (..., steps, A) and begin at the same step. Only the values that `is_position` marks
    fade, since a velocity or a switch may change at once.
    """
    if not is_position.any():
        return new
    steps = max(min(old.shape[-2], new.shape[-2], round(_FADE_SECONDS * rate) - 1), 0)
    if not steps:
        return new
    blended, old_shares = new.copy(), np.arange(steps, 0, -1)[:, None] / (steps + 1) * is_position
    blended[..., :steps, :] += old_shares * (old[..., :steps, :] - new[..., :steps, :])
    return blended
