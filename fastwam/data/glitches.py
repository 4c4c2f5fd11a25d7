"""Finds the steps at which a sensor or a bus gave a value that the robot never had."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import median_filter

_LONGEST = 3  # steps; a value that lasts longer is taken for real
_OVER_USUAL = 15  # times the change that 95% of the steps stay under
_OVER_LARGEST = 3  # times the largest change that lasts, such as a gripper's
_LEAST_SHARE = 0.25  # of the dimension's range
_LEAST_SIZE = 1e-3  # less is rounding, in any usual unit
_RARE = 0.25  # of the episodes


def find_glitches(episodes: Sequence[np.ndarray], is_command: np.ndarray) -> list[np.ndarray]:
    """Return for each (T, D) episode whether each value is a glitch.

    A glitch leaves its neighbours by far more than its dimension ever moves, and is gone again at
    once. Contact forces and key presses look the same, but come in most episodes. So frequent
    spikes count only in a command that otherwise moves smoothly, and only beyond its range.

    Args:
        is_command: (D,), which dimensions are actions.
    """
    filtered = [_running_median(x) for x in episodes]
    changes = np.vstack([np.abs(np.diff(x, axis=0)) for x in episodes])
    if not len(changes):
        return [np.zeros(x.shape, bool) for x in episodes]
    largest = np.max([np.abs(np.diff(x, axis=0)).max(0, initial=0) for x in filtered], 0)
    low, high = np.min([x.min(0) for x in filtered], 0), np.max([x.max(0) for x in filtered], 0)
    usual, span = np.quantile(changes, 0.95, axis=0), high - low
    least = np.max([_OVER_USUAL * usual, _OVER_LARGEST * largest, _LEAST_SHARE * span], 0)

    pairs = zip(episodes, filtered, strict=True)
    spikes = [np.abs(x - smooth) > least.clip(min=_LEAST_SIZE) for x, smooth in pairs]
    is_rare = sum(found.any(0) for found in spikes) <= max(1, _RARE * len(episodes))
    is_smooth = is_command & (usual > 0) & (_OVER_LARGEST * largest < span)
    return [
        found & (is_rare | is_smooth & ((x < low) | (x > high)))
        for x, found in zip(episodes, spikes, strict=True)
    ]


def _running_median(x: np.ndarray) -> np.ndarray:
    """Each window lies within the episode, as padding would multiply a glitch at its edge."""
    if len(x) <= 2 * _LONGEST:
        return x
    inner = median_filter(x, (2 * _LONGEST + 1, 1))[_LONGEST:-_LONGEST]
    return np.pad(inner, ((_LONGEST, _LONGEST), (0, 0)), mode="edge")
