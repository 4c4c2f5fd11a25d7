"""Runs a policy's guard: refuses what that finds wrong, and counts the actions that it limits."""

import logging
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from fastwam.errors import FastwamError, InputError
from fastwam.policies.guard import Guard
from fastwam.policies.spec import Spec

log = logging.getLogger(__name__)

_MOST_NAMED = 3


class RangeMonitor:
    """Counts what it clips, and warns once of each kind of trouble unless it is `quiet`.

    Attributes:
        actions: How many it has seen.
        clipped: How many of those it changed.
        clipped_by_joint: The same for each dimension.
    """

    def __init__(self, spec: Spec, quiet: bool = False) -> None:
        self._spec, self.guard = spec, Guard(spec)
        self.actions, self.clipped, self.clipped_by_joint = 0, 0, np.zeros(len(spec.joints), int)
        self._warns_of_clipping = spec.has_own_limits and not quiet
        self._warns_of_state = not quiet

    def check(self, inputs: Mapping[str, Tensor]) -> None:
        """Refuse an observation that is not of the kind that the policy was trained on."""
        for key, cause, found in self.guard.faults(inputs):
            if found.any():
                values = f" {self._named(key, inputs, found)}." if key in self._spec.ranges else ""
                raise InputError(
                    f"The observation's {key} {cause}.{values} If the observation is right as it "
                    "is, check_inputs=false turns this check off."
                )

    def note_unusual(self, inputs: Mapping[str, Tensor]) -> None:
        for check in self.guard.state_checks:
            if self._warns_of_state and (found := check.unusual(inputs[check.key])).any():
                self._warns_of_state = False
                values = self._named(check.key, inputs, found)
                log.warning("%s lies outside the training data: %s.", check.key, values)

    def limit(
        self, chunks: Tensor, inputs: Mapping[str, Tensor], previous: Tensor | None = None
    ) -> np.ndarray:
        """Return (B, H, A) actions within the limits."""
        wanted = chunks.numpy()
        if not np.isfinite(wanted).all():
            raise FastwamError("The policy gave an action that is NaN or infinite.")
        limited = self.guard.limit(chunks, inputs, previous).numpy()
        self.actions += chunks.shape[0] * chunks.shape[1]
        if (changed := limited != wanted).any():
            self.clipped += int(changed.any(-1).sum())
            self.clipped_by_joint += changed.sum((0, 1))
            if self._warns_of_clipping:
                self._warns_of_clipping = False
                joint = self._spec.joints[self.clipped_by_joint.argmax()]
                log.warning("An action for %s was beyond its limit, and is clipped.", joint)
        return limited

    def follow(self, actions: np.ndarray, previous: np.ndarray) -> np.ndarray:
        """Return (B, A) actions within the speed limit of the `previous` ones."""
        return self.guard.follow(torch.from_numpy(actions), torch.from_numpy(previous)).numpy()

    def report(self) -> dict[str, float]:
        """Return the share of actions that were clipped, for each joint that has any."""
        counts = zip(self._spec.joints, self.clipped_by_joint, strict=True)
        return {joint: int(count) / self.actions for joint, count in counts if count}

    def summary(self) -> str:
        said = f"{self.clipped:,} of {self.actions:,} predicted actions were clipped"
        worst = self._spec.joints[self.clipped_by_joint.argmax()]
        return f"{said}, most often in {worst}." if self.clipped else f"{said}."

    def _named(self, key: str, inputs: Mapping[str, Tensor], found: Tensor) -> str:
        low, high = self._spec.ranges[key]
        names = self._spec.names.get(key) or [f"{key}[{index}]" for index in range(len(low))]
        rows, marks = (x.reshape(-1, len(low)).numpy() for x in (inputs[key], found))
        said = [
            f"{names[j]} is {rows[marks[:, j].argmax(), j]:.4g}, where the data has "
            f"{low[j]:.4g} to {high[j]:.4g}"
            for j in np.flatnonzero(marks.any(0))
        ]
        more = f"; and {len(said) - _MOST_NAMED} more" if said[_MOST_NAMED:] else ""
        return "; ".join(said[:_MOST_NAMED]) + more
