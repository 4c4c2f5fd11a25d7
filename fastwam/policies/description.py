"""A policy's spec as plain data, which the server sends first and an ONNX file carries."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import spaces

from fastwam.policies.spec import Spec

FORMAT_VERSION = 2
OBSERVATION = "observation"  # names an observation that is one array


def outer_inputs(spec: Spec) -> dict[str, list[str]]:
    """Return each input's name for a caller, and the spec's inputs that lie side by side in it."""
    if isinstance(spec.observation_space, spaces.Dict):
        return {key: [key] for key in spec.inputs}
    observed = [key for key in spec.inputs if key not in spec.first_action]
    return {OBSERVATION: observed} | {key: [key] for key in spec.first_action}


def describe_policy(spec: Spec) -> dict[str, Any]:
    """`docs/formats.md` explains each entry."""
    inputs = {name: _describe_input(spec, keys) for name, keys in outer_inputs(spec).items()}
    action: dict[str, Any] = {"size": len(spec.joints), "names": list(spec.joints)}
    if isinstance(space := spec.action_space, spaces.Box):
        speeds = [limit.speed for limit in spec.speed_limits] or [math.inf] * len(spec.joints)
        limits: dict[str, Any] = {
            "low": space.low.ravel(),
            "high": space.high.ravel(),
            "speed": speeds,
        }
        action |= {name: _finite_or_none(values) for name, values in limits.items()}
    return {
        "format_version": FORMAT_VERSION,
        "inputs": inputs,
        "cameras": list(spec.cameras),
        "history": spec.history,
        "tasks": list(spec.tasks),
        "action": action,
        "horizon": spec.horizon,
        "execute": spec.execute,
        "rate": spec.rate,
    }


def _describe_input(spec: Spec, keys: list[str]) -> dict[str, Any]:
    first, *others = parts = [spec.inputs[key] for key in keys]
    shape = [sum(map(spaces.flatdim, parts))] if others else list(map(int, first.shape or ()))
    described: dict[str, Any] = {"keys": keys, "dtype": str(first.dtype)}
    described["shape"] = shape if spec.history == 1 else [spec.history, *shape]
    if all(key in spec.names for key in keys):
        described["names"] = [name for key in keys for name in spec.names[key]]
    if all(key in spec.ranges for key in keys):
        described["low"], described["high"] = np.hstack([spec.ranges[k] for k in keys]).tolist()
    if keys[0] in spec.first_action:
        described["first"] = spec.first_action[keys[0]].tolist()
    if keys[0] in spec.camera_frames:
        described["sizes"] = [list(size) for size in spec.camera_frames[keys[0]].sizes]
    return described


def _finite_or_none(values: Iterable[float]) -> list[float | None]:
    return [float(value) if math.isfinite(value) else None for value in values]
