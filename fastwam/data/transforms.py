"""Invertible changes of an action's coordinates.

Each takes a dict of actions, (..., H, D), and a dict of the states at the chunk's start, (..., D).
It returns a new dict, and treats each of the H actions by itself. `key` and `state_key` may be None
where there is only one.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields
from typing import Any, Protocol

import numpy as np

from fastwam.data.episodes import Arrays
from fastwam.data.rotations import FORMATS
from fastwam.errors import InputError, require_count, suggest


class Transform(Protocol):
    def forward(self, action: Arrays, state: Arrays) -> Arrays: ...

    def inverse(self, action: Arrays, state: Arrays) -> Arrays: ...


@dataclass(frozen=True)
class RelativeJoints:
    """Subtracts the state's `state_dims` from the action's `dims`. By default, all from all."""

    key: str | None = None
    state_key: str | None = None
    dims: Sequence[int] | None = None
    state_dims: Sequence[int] | None = None

    def forward(self, action: Arrays, state: Arrays) -> Arrays:
        return self._shift(action, state, -1.0)

    def inverse(self, action: Arrays, state: Arrays) -> Arrays:
        return self._shift(action, state, 1.0)

    def _shift(self, action: Arrays, state: Arrays, sign: float) -> Arrays:
        key, values = _pick(action, self.key, "key")
        state_key, current = _pick(state, self.state_key, "state_key")
        dims = _dims(key, values, self.dims)
        paired = self.dims if self.state_dims is None else self.state_dims
        state_dims = _dims(state_key, current, paired)
        if len(dims) != len(state_dims):
            raise InputError(
                f"{len(dims)} dimensions of {key} cannot be relative to {len(state_dims)} of "
                f"{state_key}. Pair them with dims and state_dims."
            )
        values = values.copy()
        values[..., dims] += sign * current[..., None, state_dims]
        return {**action, key: values}


@dataclass(frozen=True)
class RelativePose:
    """Expresses a pose in the frame of the state's pose.

    A pose is a position and then a rotation. It begins at `start` in the action and at
    `state_start` in the state, whose format is `rotation` too unless `state_rotation` is given.
    """

    rotation: str
    key: str | None = None
    state_key: str | None = None
    start: int = 0
    state_start: int = 0
    state_rotation: str | None = None

    def __post_init__(self) -> None:
        _require_formats(self.rotation, self.state_rotation or self.rotation)
        require_count("start", self.start, least=0)
        require_count("state_start", self.state_start, least=0)

    def forward(self, action: Arrays, state: Arrays) -> Arrays:
        return self._move(action, state, into_frame=True)

    def inverse(self, action: Arrays, state: Arrays) -> Arrays:
        return self._move(action, state, into_frame=False)

    def _move(self, action: Arrays, state: Arrays, into_frame: bool) -> Arrays:
        key, values = _pick(action, self.key, "key")
        state_key, current = _pick(state, self.state_key, "state_key")
        own, theirs = FORMATS[self.rotation], FORMATS[self.state_rotation or self.rotation]
        current = np.broadcast_to(current[..., None, :], (*values.shape[:-1], current.shape[-1]))
        base = _span(state_key, current, self.state_start, 3 + theirs.size)
        origin, frame = base[:, :3], theirs.read(base[:, 3:])

        def move(pose: np.ndarray) -> np.ndarray:
            position, rotation = pose[:, :3], own.read(pose[:, 3:])
            if into_frame:
                position, rotation = frame.inv().apply(position - origin), frame.inv() * rotation
            else:
                position, rotation = frame.apply(position) + origin, frame * rotation
            return np.hstack([position, own.write(rotation)])

        return {**action, key: _rewrite(key, values, self.start, 3 + own.size, move)}


@dataclass(frozen=True)
class RotationFormat:
    """Rewrites the rotation that begins at `start`. Later dimensions move if its size changes."""

    source: str
    target: str
    key: str | None = None
    start: int = 0

    def __post_init__(self) -> None:
        _require_formats(self.source, self.target)
        require_count("start", self.start, least=0)

    def forward(self, action: Arrays, state: Arrays) -> Arrays:
        return self._convert(action, self.source, self.target)

    def inverse(self, action: Arrays, state: Arrays) -> Arrays:
        return self._convert(action, self.target, self.source)

    def _convert(self, action: Arrays, source: str, target: str) -> Arrays:
        key, values = _pick(action, self.key, "key")
        old, new = FORMATS[source], FORMATS[target]
        values = _rewrite(key, values, self.start, old.size, lambda x: new.write(old.read(x)))
        return {**action, key: values}


@dataclass(frozen=True)
class WrapAngles:
    """Brings `dims`, in radians, between -pi and pi. The inverse leaves that same angle be."""

    key: str | None = None
    dims: Sequence[int] | None = None

    def forward(self, action: Arrays, state: Arrays) -> Arrays:
        key, values = _pick(action, self.key, "key")
        dims = _dims(key, values, self.dims)
        values = values.copy()
        values[..., dims] -= 2 * np.pi * np.round(values[..., dims] / (2 * np.pi))
        return {**action, key: values}

    def inverse(self, action: Arrays, state: Arrays) -> Arrays:
        return dict(action)


TYPES: dict[str, type[Any]] = {
    "relative_joints": RelativeJoints,
    "relative_pose": RelativePose,
    "rotation_format": RotationFormat,
    "wrap_angles": WrapAngles,
}


def apply_transforms(transforms: Sequence[Transform], action: Arrays, state: Arrays) -> Arrays:
    for transform in transforms:
        action = transform.forward(action, state)
    return action


def undo_transforms(transforms: Sequence[Transform], action: Arrays, state: Arrays) -> Arrays:
    for transform in reversed(transforms):
        action = transform.inverse(action, state)
    return action


def build_transforms(entries: Iterable[Any]) -> tuple[Transform, ...]:
    """Build entries such as `{"type": "wrap_angles", "dims": [2]}`. None can import code."""
    return tuple(_build(entry) for entry in entries)


def _build(entry: Any) -> Transform:
    if not isinstance(entry, Mapping) or "type" not in entry:
        raise InputError(f"A transform is written like {{type: relative_joints}}, not {entry!r}.")
    settings = dict(entry)
    name = str(settings.pop("type"))
    if name not in TYPES:
        raise InputError(f"{name} is not a transform. {suggest(name, TYPES)}")
    known = {field.name: field for field in fields(TYPES[name])}
    for key in settings:
        if key not in known:
            raise InputError(f"The transform {name} has no setting {key}. {suggest(key, known)}")
    for key, field in known.items():
        if field.default is MISSING and key not in settings:
            raise InputError(f"The transform {name} needs {key}. {suggest('', FORMATS)}")
    transform: Transform = TYPES[name](**settings)
    return transform


def _require_formats(*names: str) -> None:
    for name in names:
        if str(name) not in FORMATS:
            raise InputError(f"{name} is not a rotation format. {suggest(name, FORMATS)}")


def _pick(arrays: Arrays, key: str | None, setting: str) -> tuple[str, np.ndarray]:
    if key is None and len(arrays) == 1:
        (key,) = arrays
    if key is None:
        raise InputError(f"A transform needs its {setting}. {suggest('', arrays)}")
    if str(key) not in arrays:
        raise InputError(f"A transform's {setting} is {key}, not a key. {suggest(key, arrays)}")
    return str(key), arrays[str(key)]


def _dims(key: str, values: np.ndarray, dims: Sequence[int] | None) -> list[int]:
    size = values.shape[-1]
    if dims is None:
        return list(range(size))
    is_valid = isinstance(dims, Sequence) and all(type(d) is int and 0 <= d < size for d in dims)
    if not is_valid or len(set(dims)) < len(dims):
        raise InputError(
            f"A transform's dimensions of {key} must be a list of distinct whole numbers "
            f"from 0 to {size - 1}, but are {dims}."
        )
    return list(dims)


def _span(key: str, values: np.ndarray, start: int, size: int) -> np.ndarray:
    """Return `size` dimensions from `start` on, as (N, size) float64."""
    if start + size > values.shape[-1]:
        raise InputError(
            f"A transform needs dimensions {start} to {start + size - 1} of {key}, "
            f"which has {values.shape[-1]}."
        )
    return values[..., start : start + size].reshape(-1, size).astype(np.float64)


def _rewrite(
    key: str, values: np.ndarray, start: int, size: int, change: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    new = change(_span(key, values, start, size)).reshape(*values.shape[:-1], -1)
    parts = [values[..., :start], new.astype(values.dtype), values[..., start + size :]]
    return np.concatenate(parts, axis=-1)
