"""The checks of an observation and the limits on actions that stand between a policy and a robot.

They are in PyTorch and never branch on a value, so the ONNX file holds the code that `predict` and
the server run.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from fastwam.policies.cameras import BLACK
from fastwam.policies.spec import Spec
from fastwam.policies.speed import may_be_position, places

# How far a value may lie beyond an end of its training range. These are shares of that range:
_SLIGHTLY, _PARKED, _CLEARLY = 0.1, 0.25, 0.5
# This is a multiple of the key's usual magnitude. Degrees for radians multiply a value by 57, while
# an arm that is parked anywhere stays within a few times the values that it had in training.
_OTHER_UNITS = 4.0
_LEAST_MAGNITUDE = 0.1
_LEAST_RANGE = 0.2  # of the median joint's, so that one that hardly moved may still tremble
_SMALLER_UNITS = {"radians for degrees": 180 / math.pi, "metres for millimetres": 1000.0}
_LIT_SHARE = 0.9  # of the line through the middle of a letterboxed frame


class Fault(NamedTuple):
    """A check of one input. `found` marks the values that fail it, and `cause` says why they do."""

    key: str
    cause: str
    found: Tensor


class StateCheck:
    """Compares (..., D) values of one state key with their range in training."""

    def __init__(self, spec: Spec, key: str) -> None:
        self.key, (low, high) = key, spec.ranges[key]
        self.low, self.high = (torch.tensor(end, dtype=torch.float32) for end in (low, high))
        sizes, magnitudes = high - low, np.abs([low, high, high - low]).max(0)
        usual = np.median(magnitudes[magnitudes > 0]) if magnitudes.any() else 0.0
        dims = places({key: len(low)})
        # A speed or a force has no natural bound.
        is_bounded = [may_be_position(x, spec.names) and x not in spec.unbounded for x in dims]
        scales = np.maximum(sizes, _LEAST_RANGE * np.median(sizes)) + 1e-3
        magnitudes = magnitudes.clip(min=max(usual, _LEAST_MAGNITUDE))
        self._range, self._magnitude = (
            torch.tensor(np.where(is_bounded, x, np.inf), dtype=torch.float32)
            for x in (scales, magnitudes)
        )
        self._is_large = torch.tensor(is_bounded) & (self.low.abs().maximum(self.high) > math.tau)
        self._may_shrink = bool(self._is_large.any())
        joints = {limit.position: limit for limit in spec.speed_limits}
        would_jump = [x in joints and (joints[x].is_missing or not joints[x].is_read) for x in dims]
        parked = torch.tensor(np.where(would_jump, _PARKED * scales, np.inf), dtype=torch.float32)
        self._is_joint = torch.tensor([dim in joints for dim in dims])
        self._parked = parked if any(would_jump) else None

    def unusual(self, values: Tensor) -> Tensor:
        return self._outside(values, _CLEARLY * self._range)

    def faults(self, values: Tensor) -> Iterator[Fault]:
        cause = "is far outside the training range. It may be in other units, such as degrees"
        yield Fault(self.key, cause, self._outside(values, _OTHER_UNITS * self._magnitude))
        for units, factor in _SMALLER_UNITS.items() if self._may_shrink else ():
            cause = f"fits the training range only in other units. It seems to have {units}"
            yield Fault(self.key, cause, self._fits_if_scaled(values, factor))
        cause = "is outside the training range. Its joints seem to be in another order"
        yield Fault(self.key, cause, self._fits_if_reordered(values))
        if self._parked is not None:
            cause = (
                "is outside the training range, and this policy would jump back in one step. Move "
                "the arm into that range or, if the policy reads its joints, set limits.speed"
            )
            yield Fault(self.key, cause, self._outside(values, self._parked))

    def _outside(self, values: Tensor, slack: Tensor) -> Tensor:
        return (values < self.low - slack) | (values > self.high + slack)

    def _fits_if_scaled(self, values: Tensor, factor: float) -> Tensor:
        """Most large values must fit once scaled. Others, such as a gripper's, fit as they are."""
        slack = _SLIGHTLY * self._range
        outside, fits = self._outside(values, slack), ~self._outside(values * factor, slack)
        fits = fits & self._is_large
        is_most = 2 * fits.sum(-1, keepdim=True) > self._is_large.sum()
        return outside & is_most & (fits | ~outside).all(-1, keepdim=True)

    def _fits_if_reordered(self, values: Tensor) -> Tensor:
        """Each joint that is out of its own range must lie in that of another such joint."""
        strays = self.unusual(values) & self._is_joint
        in_range = (values[..., None] >= self.low) & (values[..., None] <= self.high)
        has_place = (in_range & strays[..., None, :]).any(-1)
        return strays & (has_place | ~strays).all(-1, keepdim=True)


class Guard:
    """Takes a policy's inputs as (B, history, ...) and its actions as (B, H, A), on the CPU.

    Attributes:
        limits_speed: Whether any joint has a speed limit.
    """

    def __init__(self, spec: Spec) -> None:
        self.state_checks = [StateCheck(spec, key) for key in spec.ranges]
        black = {key for key, camera in spec.camera_frames.items() if camera.has_black_edges}
        self._cameras = [key for key in spec.cameras if key not in black]
        self._bounds = None
        if isinstance(space := spec.action_space, spaces.Box):
            self._bounds = [torch.tensor(bound.ravel()) for bound in (space.low, space.high)]
        limits = spec.speed_limits
        self.limits_speed = any(math.isfinite(limit.speed) for limit in limits)
        self._speed = torch.tensor([limit.speed for limit in limits])
        self._positions = [limit.position if limit.is_read else None for limit in limits]
        self._has_position = torch.tensor([place is not None for place in self._positions])
        self._max_offset = torch.tensor([limit.max_offset for limit in limits])

    def faults(self, inputs: Mapping[str, Tensor]) -> Iterator[Fault]:
        """Yield the checks that an observation is of the kind that the policy was trained on."""
        for check in self.state_checks:
            yield from check.faults(inputs[check.key])
        for key in self._cameras:
            cause = "has black bars, which training's frames lacked. Send frames without padding"
            yield Fault(key, cause, _is_letterboxed(inputs[key]))

    def limit(
        self, chunks: Tensor, inputs: Mapping[str, Tensor], previous: Tensor | None = None
    ) -> Tensor:
        """Return the chunks within the limits on position and speed.

        A chunk begins near each joint's measured position or, where there is none, near the
        `previous` action. The speed limit prevails, so a joint that is beyond a limit on position
        returns to it step by step.
        """
        if self._bounds is not None:
            chunks = chunks.maximum(self._bounds[0]).minimum(self._bounds[1])
        if not self.limits_speed:
            return chunks
        first, *others = chunks.unbind(1)
        measured = [
            first[:, joint] if place is None else inputs[place[0]][:, -1, place[1]]
            for joint, place in enumerate(self._positions)
        ]
        steps = [_within(first, torch.stack(measured, -1), self._max_offset)]
        if previous is not None:
            steps = [steps[0].where(self._has_position, _within(first, previous, self._speed))]
        for action in others:
            steps.append(_within(action, steps[-1], self._speed))
        return torch.stack(steps, 1)

    def follow(self, actions: Tensor, previous: Tensor) -> Tensor:
        """Return (B, A) actions within a step of the `previous` ones, and no further out of bounds.

        This holds from one chunk to the next, and also if a sensor gives a wrong position.
        """
        assert self._bounds is not None
        low, high = self._bounds[0].minimum(previous), self._bounds[1].maximum(previous)
        return _within(actions.maximum(low).minimum(high), previous, self._speed)


def _within(values: Tensor, centre: Tensor, distance: Tensor) -> Tensor:
    return values.maximum(centre - distance).minimum(centre + distance)


def _is_letterboxed(frames: Tensor) -> Tensor:
    """Mark the (..., H, W, 3) frames that are black at two opposite edges, and not in between."""
    marks = []
    for axis in (-3, -2):
        size = frames.shape[axis]
        first, middle, last = (
            frames.select(axis, line).float().amax(-1) > BLACK for line in (0, size // 2, size - 1)
        )
        marks.append(~(first | last).any(-1) & (middle.float().mean(-1) > _LIT_SHARE))
    return marks[0] | marks[1]
