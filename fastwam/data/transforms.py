"""Invertible changes of an action's coordinates. Training runs them, and a policy their inverses.

Each takes a dict of actions, (..., H, D), and a dict of the states at the chunk's start, (..., D).
It returns a new dict, and treats each of the H actions by itself. `key` and `state_key` may be None
where there is only one.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING, dataclass, fields
from itertools import accumulate, pairwise
from typing import Any, Protocol

import torch
from torch import Tensor

from fastwam.data.episodes import Arrays
from fastwam.data.rotations import FORMATS, compose, invert, rotate
from fastwam.errors import InputError, require_count, suggest

Tensors = dict[str, Tensor]


class Transform(Protocol):
    def forward(self, action: Tensors, state: Tensors) -> Tensors: ...

    def inverse(self, action: Tensors, state: Tensors) -> Tensors: ...


@dataclass(frozen=True)
class RelativeJoints:
    """Subtracts the state's `state_dims` from the action's `dims`. By default, all from all."""

    key: str | None = None
    state_key: str | None = None
    dims: Sequence[int] | None = None
    state_dims: Sequence[int] | None = None

    def forward(self, action: Tensors, state: Tensors) -> Tensors:
        return self._shift(action, state, -1.0)

    def inverse(self, action: Tensors, state: Tensors) -> Tensors:
        return self._shift(action, state, 1.0)

    def _shift(self, action: Tensors, state: Tensors, sign: float) -> Tensors:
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
        padded = torch.cat([current, torch.zeros_like(current[..., :1])], -1)
        pairs = dict(zip(dims, state_dims, strict=True))
        offsets = padded[
            ..., [pairs.get(dim, current.shape[-1]) for dim in range(values.shape[-1])]
        ]
        return {**action, key: values + sign * offsets[..., None, :]}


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

    def forward(self, action: Tensors, state: Tensors) -> Tensors:
        return self._move(action, state, into_frame=True)

    def inverse(self, action: Tensors, state: Tensors) -> Tensors:
        return self._move(action, state, into_frame=False)

    def _move(self, action: Tensors, state: Tensors, into_frame: bool) -> Tensors:
        own, theirs = self.rotation, self.state_rotation or self.rotation
        key, values = _pick(action, self.key, "key")
        state_key, current = _pick(state, self.state_key, "state_key")
        before, position, turn, after = _split(key, values, self.start, 3, FORMATS[own].size)
        pose = _split(state_key, current[..., None, :], self.state_start, 3, FORMATS[theirs].size)
        origin, frame = pose[1], _read(theirs, pose[2], into_frame)
        frame = invert(frame) if into_frame else frame
        position = (
            rotate(frame, position - origin) if into_frame else rotate(frame, position) + origin
        )
        turn = FORMATS[own].write(compose(frame, _read(own, turn, into_frame)))
        return {**action, key: torch.cat([before, position, turn, after], -1)}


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

    def forward(self, action: Tensors, state: Tensors) -> Tensors:
        return self._convert(action, self.source, self.target, is_data=True)

    def inverse(self, action: Tensors, state: Tensors) -> Tensors:
        return self._convert(action, self.target, self.source, is_data=False)

    def _convert(self, action: Tensors, source: str, target: str, is_data: bool) -> Tensors:
        key, values = _pick(action, self.key, "key")
        before, turn, after = _split(key, values, self.start, FORMATS[source].size)
        turn = FORMATS[target].write(_read(source, turn, is_data))
        return {**action, key: torch.cat([before, turn, after], -1)}


@dataclass(frozen=True)
class WrapAngles:
    """Brings `dims`, in radians, between -pi and pi. The inverse leaves that same angle be."""

    key: str | None = None
    dims: Sequence[int] | None = None

    def forward(self, action: Tensors, state: Tensors) -> Tensors:
        key, values = _pick(action, self.key, "key")
        dims = _dims(key, values, self.dims)
        values = values.clone()
        values[..., dims] -= math.tau * (values[..., dims] / math.tau).round()
        return {**action, key: values}

    def inverse(self, action: Tensors, state: Tensors) -> Tensors:
        return dict(action)


TYPES: dict[str, type[Any]] = {
    "relative_joints": RelativeJoints,
    "relative_pose": RelativePose,
    "rotation_format": RotationFormat,
    "wrap_angles": WrapAngles,
}


def apply_transforms(transforms: Sequence[Transform], action: Arrays, state: Arrays) -> Arrays:
    if not transforms:
        return action
    moved, now = ({key: torch.tensor(x) for key, x in side.items()} for side in (action, state))
    for transform in transforms:
        moved = transform.forward(moved, now)
    return {key: values.numpy() for key, values in moved.items()}


def undo_transforms(transforms: Sequence[Transform], action: Tensors, state: Tensors) -> Tensors:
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


def _pick(arrays: Tensors, key: str | None, setting: str) -> tuple[str, Tensor]:
    if key is None and len(arrays) == 1:
        (key,) = arrays
    if key is None:
        raise InputError(f"A transform needs its {setting}. {suggest('', arrays)}")
    if str(key) not in arrays:
        raise InputError(f"A transform's {setting} is {key}, not a key. {suggest(key, arrays)}")
    return str(key), arrays[str(key)]


def _dims(key: str, values: Tensor, dims: Sequence[int] | None) -> list[int]:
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


def _split(key: str, values: Tensor, start: int, *sizes: int) -> tuple[Tensor, ...]:
    """Return the dimensions before `start`, a part of each of `sizes`, and the rest."""
    if (end := start + sum(sizes)) > values.shape[-1]:
        raise InputError(
            f"A transform needs dimensions {start} to {end - 1} of {key}, "
            f"which has {values.shape[-1]}."
        )
    edges = accumulate((0, start, *sizes, values.shape[-1] - end))
    return tuple(values[..., a:b] for a, b in pairwise(edges))


def _read(name: str, values: Tensor, is_data: bool) -> Tensor:
    """A network's output always passes as a rotation, but a recording's must be one."""
    if is_data and not (FORMATS[name].length(values) > 1e-8).all():
        raise InputError(f"A {name} is zero, so it is no rotation. Check `start` and the format.")
    return FORMATS[name].read(values)
