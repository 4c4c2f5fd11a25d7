"""Refuses actions whose numbers jump while the rotation that they stand for does not.

A network averages the two sides of such a jump, and so commands a rotation that nobody showed.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fastwam.data.chunks import action_chunks
from fastwam.data.episodes import Episode
from fastwam.data.transforms import Transform
from fastwam.errors import InputError

_NEAR = 0.05  # of the length or the turn that a rotation would have
_MOSTLY = 0.9  # of the steps
# A rotation vector flips where its length is pi, and a unit quaternion may flip anywhere.
_FLIPPING = {"quaternion": (4, 1.0), "axis_angle": (3, np.pi)}
_TURNS = {"radians": 2 * np.pi, "degrees": 360.0}


def require_continuous(episodes: Sequence[Episode], transforms: Sequence[Transform]) -> None:
    """Compare each action with the next one, as the policy is to predict them."""
    for episode in episodes:
        for key, pairs in action_chunks(episode, 2, transforms).items():
            if problem := _find_flip(key, pairs) or _find_wrap(key, pairs):
                raise InputError(
                    f"In {episode.source}, {problem} If it is no rotation, add "
                    "'data.allow=[jumps]'."
                )


def _find_flip(key: str, pairs: np.ndarray) -> str | None:
    """`pairs` is (T, 2, D)."""
    for name, (size, length) in _FLIPPING.items():
        if pairs.shape[-1] < size:
            continue
        now, then = sliding_window_view(pairs, size, -1).swapaxes(0, 1)  # (T, starts, size)
        norm, change = np.linalg.norm(now, axis=-1), np.linalg.norm(then - now, axis=-1)
        fits = np.abs(norm - length) < _NEAR * length
        is_negated = np.linalg.norm(then + now, axis=-1) < 2 * _NEAR * length
        # Apart from its flips, a rotation changes slowly, and never exceeds its length.
        is_smooth = (is_negated | (change < 4 * _NEAR * length)).mean(0) > _MOSTLY
        is_rotation = (fits if size == 4 else norm < (1 + _NEAR) * length).all(0) & is_smooth
        # One value that changes its sign among zeros is more likely a gripper's, or an angle.
        several = (np.abs(now) > _NEAR * length).sum(-1) > 1
        is_exact = (np.abs(norm - length) < 1e-3).all(0) & (np.ptp(np.abs(now), axis=0) > 0).all(-1)
        flips = fits & is_negated & is_rotation & (several | is_exact)
        if flips.any():
            step, start = np.argwhere(flips)[0]
            change_format = f"type:rotation_format,key:{key},source:{name},target:6d,start:{start}"
            return (
                f"dimensions {start} to {start + size - 1} of {key} flip their sign after step "
                f"{step}, as a rotation's can. A policy would average the two signs. Add "
                f"{{{change_format}}} to data.transforms."
            )
    return None


def _find_wrap(key: str, pairs: np.ndarray) -> str | None:
    for unit, turn in _TURNS.items():
        change = np.abs(pairs[:, 1] - pairs[:, 0]) / turn
        # A hand that is told -3 or 3 comes close to a turn too, but takes no other values.
        varies = ((change > 0) & (change < 2 * _NEAR)).mean(0) > _NEAR
        wraps = np.abs(change - 1) < np.where(varies, _NEAR, 1e-3)
        is_angle = (wraps | (change < 2 * _NEAR)).all(0) & (np.ptp(pairs[:, 0], axis=0) <= turn)
        if (wraps & is_angle).any():
            step, dimension = np.argwhere(wraps & is_angle)[0]
            return (
                f"dimension {dimension} of {key} jumps by a whole turn in {unit} after step "
                f"{step}, as an angle does that wraps around. A policy would average the two "
                "sides. In data.transforms, rotation_format serves Euler angles, and "
                "relative_joints followed by wrap_angles serves a joint. Both take radians."
            )
    return None
