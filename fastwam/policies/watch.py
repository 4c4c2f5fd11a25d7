"""Keeps a policy's actions within its limits, and notices observations unlike its training data."""

import logging

import numpy as np
from gymnasium import spaces

from fastwam.data.episodes import Arrays
from fastwam.errors import FastwamError
from fastwam.policies.spec import Spec

log = logging.getLogger(__name__)

_FAR = 0.5  # of a joint's range, beyond either end of it
_LEAST_RANGE = 0.2  # of the median joint's, so that one that hardly moved may still tremble
_LEAST_SLACK = 1e-3
_MOST_NAMED = 3


class Watch:
    """Counts what it clips, and warns once of each kind of trouble unless it is `quiet`.

    Attributes:
        actions: How many it has seen.
        clipped: How many of those it changed.
        clipped_by_joint: The same for each dimension.
    """

    def __init__(self, spec: Spec, quiet: bool = False) -> None:
        self._spec = spec
        self.actions, self.clipped, self.clipped_by_joint = 0, 0, np.zeros(len(spec.joints), int)
        self._warns_of_clipping = spec.has_own_limits and not quiet
        self._usual = {key: _widened(ends) for key, ends in spec.ranges.items() if not quiet}

    def look_at(self, inputs: Arrays) -> None:
        for key, (low, high) in self._usual.items():
            rows = inputs[key].reshape(-1, len(low))
            if (is_far := (rows < low) | (rows > high)).any():
                self._usual = {}
                self._warn_of(key, rows, is_far)
                return

    def limit(self, chunks: np.ndarray) -> np.ndarray:
        """Clip (B, H, A) actions."""
        if not isinstance(space := self._spec.action_space, spaces.Box):
            return chunks
        limited: np.ndarray = np.minimum(np.maximum(chunks, space.low.ravel()), space.high.ravel())
        self.actions += chunks.shape[0] * chunks.shape[1]
        if (changed := limited != chunks).any():
            if np.isnan(chunks).any():
                raise FastwamError("The policy gave an action that is NaN.")
            self.clipped += int(changed.any(-1).sum())
            self.clipped_by_joint += changed.sum((0, 1))
            if self._warns_of_clipping:
                self._warns_of_clipping = False
                joint = self._spec.joints[self.clipped_by_joint.argmax()]
                log.warning("An action for %s was beyond its limit, and is clipped.", joint)
        return limited

    def report(self) -> dict[str, float]:
        """Return the share of actions that were clipped, for each joint that has any."""
        counts = zip(self._spec.joints, self.clipped_by_joint, strict=True)
        return {joint: int(count) / self.actions for joint, count in counts if count}

    def summary(self) -> str:
        said = f"{self.clipped:,} of {self.actions:,} predicted actions were clipped"
        worst = self._spec.joints[self.clipped_by_joint.argmax()]
        return f"{said}, most often in {worst}." if self.clipped else f"{said}."

    def _warn_of(self, key: str, rows: np.ndarray, is_far: np.ndarray) -> None:
        low, high = self._spec.ranges[key]
        names = self._spec.names.get(key) or [f"{key}[{index}]" for index in range(len(low))]
        found = [
            f"{names[j]} is {rows[is_far[:, j].argmax(), j]:.4g}, where the data has "
            f"{low[j]:.4g} to {high[j]:.4g}"
            for j in np.flatnonzero(is_far.any(0))
        ]
        more = f"; and {len(found) - _MOST_NAMED} more" if found[_MOST_NAMED:] else ""
        log.warning(
            "%s lies far outside the training data: %s%s. Degrees for radians and swapped joints "
            "are the usual causes.",
            *(key, "; ".join(found[:_MOST_NAMED]), more),
        )


def _widened(ends: np.ndarray) -> np.ndarray:
    sizes = ends[1] - ends[0]
    slack = _FAR * np.maximum(sizes, _LEAST_RANGE * np.median(sizes)) + _LEAST_SLACK
    return np.stack([ends[0] - slack, ends[1] + slack])
