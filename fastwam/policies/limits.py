"""The range that a policy's actions are clipped to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from fastwam.errors import InputError, require_number, suggest
from fastwam.policies.spec import Spec


@dataclass
class Limits:
    """A user's limits. Each side is one number, one for each joint, or some by the joint's name.

    None, there or in a list, leaves a limit as it is.
    """

    low: Any = None
    high: Any = None

    @property
    def are_set(self) -> bool:
        return self.low is not None or self.high is not None

    def apply(self, spec: Spec) -> Spec:
        if not self.are_set:
            return spec
        if not isinstance(space := spec.action_space, spaces.Box):
            raise InputError(f"limits are for continuous actions, but the policy has {space}.")
        low = _replaced("limits.low", space.low, self.low, spec.joints)
        high = _replaced("limits.high", space.high, self.high, spec.joints)
        for joint, least, most in zip(spec.joints, low.ravel(), high.ravel(), strict=True):
            if least > most:
                raise InputError(f"The low limit of {joint}, {least:g}, is above its {most:g}.")
        return replace(spec, action_space=spaces.Box(low, high), has_own_limits=True)


def range_with_margin(actions: np.ndarray, margin: float) -> spaces.Box:
    """Return the range of (N, A) actions, widened at each end by that share of itself."""
    low, high = actions.min(0), actions.max(0)
    return spaces.Box(low - margin * (high - low), high + margin * (high - low))


def _replaced(key: str, bound: np.ndarray, given: Any, joints: Sequence[str]) -> np.ndarray:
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
    replaced = bound.astype(np.float32)
    for index, value in enumerate(values):
        if value is not None:
            if value not in (-np.inf, np.inf):
                require_number(f"{key} for {joints[index]}", value)
            replaced.flat[index] = value
    return replaced
