"""The limits that a user sets on a policy's actions, in place of its own."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from fastwam.errors import InputError, require_number, suggest
from fastwam.policies.spec import Spec
from fastwam.policies.speed import SpeedLimit


@dataclass
class Limits:
    """A user's limits. Each is one number, one for each joint, or some by the joint's name.

    None, there or in a list, leaves a limit as it is.
    """

    low: Any = None
    high: Any = None
    speed: Any = None

    @property
    def are_set(self) -> bool:
        return any(limit is not None for limit in (self.low, self.high, self.speed))

    def apply(self, spec: Spec) -> Spec:
        if not self.are_set:
            return spec
        if not isinstance(space := spec.action_space, spaces.Box):
            raise InputError(f"limits are for continuous actions, but the policy has {space}.")
        low, high = space.low.astype(np.float32), space.high.astype(np.float32)
        for key, bound, given in (("low", low, self.low), ("high", high, self.high)):
            for index, value in _by_joint(f"limits.{key}", given, spec.joints).items():
                bound.flat[index] = value
        for joint, least, most in zip(spec.joints, low.ravel(), high.ravel(), strict=True):
            if least > most:
                raise InputError(f"The low limit of {joint}, {least:g}, is above its {most:g}.")
        limited = replace(spec, action_space=spaces.Box(low, high), has_own_limits=True)
        return replace(limited, speed_limits=self._speed_limits(spec))

    def _speed_limits(self, spec: Spec) -> tuple[SpeedLimit, ...]:
        limits = list(spec.speed_limits or [SpeedLimit()] * len(spec.joints))
        for index, speed in _by_joint("limits.speed", self.speed, spec.joints).items():
            joint = spec.joints[index]
            if speed <= 0:
                raise InputError(f"limits.speed for {joint} must be above 0, but is {speed:g}.")
            if limits[index].is_rotation and math.isfinite(speed):
                raise InputError(
                    f"limits.speed cannot apply to {joint}, which is part of a rotation that may "
                    "flip or wrap around. Give the other joints' speeds by name, or as a list "
                    "with null for this one."
                )
            limits[index] = replace(limits[index], speed=speed, is_missing=False)
        return tuple(limits)


def describe_speed_limits(spec: Spec) -> str:
    speeds = dict(enumerate(limit.speed for limit in spec.speed_limits))
    if not (finite := [speed for speed in speeds.values() if math.isfinite(speed)]):
        return "No action has a speed limit. limits.speed sets one."
    free = [spec.joints[index] for index, speed in speeds.items() if math.isinf(speed)]
    span = " to ".join(dict.fromkeys(f"{speed:.3g}" for speed in (min(finite), max(finite))))
    return f"Actions move by at most {span} a step" + (
        f", except {', '.join(free)}." if free else "."
    )


def _by_joint(key: str, given: Any, joints: Sequence[str]) -> dict[int, float]:
    """Return the values that are given, by the index of their joint."""
    if isinstance(given, Mapping):
        named = {str(name): value for name, value in given.items()}
        for name in named:
            if name not in joints:
                raise InputError(f"{key} names {name}. {suggest(name, joints)}")
        values = [named.get(joint) for joint in joints]
    else:
        values = (
            list(given) if isinstance(given, list | tuple | np.ndarray) else [given] * len(joints)
        )
    if len(values) != len(joints):
        raise InputError(f"{key} has {len(values)} values, but an action has {len(joints)}.")
    for joint, value in zip(joints, values, strict=True):
        if value not in (None, -np.inf, np.inf):
            require_number(f"{key} for {joint}", value)
    return {index: float(value) for index, value in enumerate(values) if value is not None}
