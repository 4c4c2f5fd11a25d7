"""The inverses of `data/transforms.py` in PyTorch, so that ONNX can hold them.

A test holds them to SciPy's. Rotations pass through unit quaternions, (x, y, z, w).
"""

import math
from collections.abc import Callable, Mapping, Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fastwam.data.rotations import FORMATS
from fastwam.data.transforms import RelativeJoints, RelativePose, RotationFormat, Transform

Tensors = Mapping[str, Tensor]
_TINY = 1e-12


def undo(transforms: Sequence[Transform], action: Tensors, state: Tensors) -> dict[str, Tensor]:
    """Take (B, H, D) actions and (B, D) states, by key. Wrapped angles need no undoing."""
    action = dict(action)
    for each in reversed(transforms):
        if not isinstance(each, RelativeJoints | RelativePose | RotationFormat):
            continue
        key = _key(each.key, action)
        if isinstance(each, RotationFormat):
            action[key] = _convert(each, action[key])
            continue
        now = state[_key(each.state_key, state)][:, None]
        if isinstance(each, RelativePose):
            action[key] = _move(each, action[key], now)
        else:
            action[key] = _shift(each, action[key], now)
    return action


def _key(key: str | None, among: Tensors) -> str:
    return next(iter(among)) if key is None else str(key)


def _shift(joints: RelativeJoints, values: Tensor, now: Tensor) -> Tensor:
    size, available = values.shape[-1], now.shape[-1]
    dims = range(size) if joints.dims is None else joints.dims
    paired = dict(zip(dims, dims if joints.state_dims is None else joints.state_dims, strict=True))
    padded = torch.cat([now, torch.zeros_like(now[..., :1])], -1)
    return values + padded[..., [paired.get(dim, available) for dim in range(size)]]


def _move(pose: RelativePose, values: Tensor, now: Tensor) -> Tensor:
    theirs = pose.state_rotation or pose.rotation
    origin, frame = _read_pose(now, pose.state_start, theirs)
    position, turn = _read_pose(values, pose.start, pose.rotation)
    moved = [origin + _rotate(frame, position), _WRITE[pose.rotation](_compose(frame, turn))]
    end = pose.start + 3 + FORMATS[pose.rotation].size
    return torch.cat([values[..., : pose.start], *moved, values[..., end:]], -1)


def _convert(change: RotationFormat, values: Tensor) -> Tensor:
    end = change.start + FORMATS[change.target].size
    turn = _WRITE[change.source](_READ[change.target](values[..., change.start : end]))
    return torch.cat([values[..., : change.start], turn, values[..., end:]], -1)


def _read_pose(values: Tensor, start: int, rotation: str) -> tuple[Tensor, Tensor]:
    turn = values[..., start + 3 : start + 3 + FORMATS[rotation].size]
    return values[..., start : start + 3], _READ[rotation](turn)


def _cross(a: Tensor, b: Tensor) -> Tensor:
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


def _compose(p: Tensor, q: Tensor) -> Tensor:
    (u, a), (v, b) = p.split([3, 1], -1), q.split([3, 1], -1)
    return torch.cat([a * v + b * u + _cross(u, v), a * b - (u * v).sum(-1, keepdim=True)], -1)


def _rotate(q: Tensor, vector: Tensor) -> Tensor:
    axis, w = q.split([3, 1], -1)
    return vector + 2 * _cross(axis, _cross(axis, vector) + w * vector)


def _canonical(q: Tensor) -> Tensor:
    return torch.where(q[..., 3:] < 0, -q, q)


def _read_axis_angle(vector: Tensor) -> Tensor:
    half = vector.norm(dim=-1, keepdim=True) / 2
    return torch.cat([normalize(vector, dim=-1) * half.sin(), half.cos()], -1)


def _write_axis_angle(q: Tensor) -> Tensor:
    axis, w = _canonical(q).split([3, 1], -1)
    return normalize(axis, dim=-1) * 2 * _angle(axis.norm(dim=-1, keepdim=True), w)


def _read_euler(angles: Tensor) -> Tensor:
    x, y, z = (_read_axis_angle(angles * axis) for axis in torch.eye(3, device=angles.device))
    return _compose(z, _compose(y, x))


def _write_euler(q: Tensor) -> Tensor:
    """By half sums and differences, which bear gimbal lock (Bernardes and Viollet, 2022)."""
    x, y, z, w = q.unbind(-1)
    a, b, c, d = w - y, x + z, w + y, z - x
    pitch = 2 * _angle((c * c + d * d).sqrt(), (a * a + b * b).sqrt()) - math.pi / 2
    total, difference = _angle(b, a), _angle(d, c)
    angles = torch.stack([total - difference, pitch, total + difference], -1)
    return angles - 2 * math.pi * (angles / (2 * math.pi)).round()


def _angle(y: Tensor, x: Tensor) -> Tensor:
    """`atan2`, kept off the axes, where ONNX's differs."""
    return torch.atan2(*(torch.where(side == 0, _TINY, side) for side in (y, x)))


def _read_6d(columns: Tensor) -> Tensor:
    first = normalize(columns[..., :3], dim=-1)
    third = normalize(_cross(first, columns[..., 3:]), dim=-1)
    (a, d, g), (b, e, h), (c, f, i) = (x.unbind(-1) for x in (first, _cross(third, first), third))
    # Each row is the quaternion times one of its own values. The largest is the most exact.
    rows = [
        (1 + a - e - i, b + d, c + g, h - f),
        (b + d, 1 - a + e - i, f + h, c - g),
        (c + g, f + h, 1 - a - e + i, d - b),
        (h - f, c - g, d - b, 1 + a + e + i),
    ]
    best = torch.stack([row[n] for n, row in enumerate(rows)], -1).argmax(-1, keepdim=True)
    chosen = [torch.stack(row, -1) * (best == n) for n, row in enumerate(rows)]
    return normalize(torch.stack(chosen).sum(0), dim=-1)


def _write_6d(q: Tensor) -> Tensor:
    return torch.cat([_rotate(q, axis) for axis in torch.eye(3, device=q.device)[:2]], -1)


_READ: dict[str, Callable[[Tensor], Tensor]] = {
    "quaternion": lambda xyzw: normalize(xyzw, dim=-1),
    "quaternion_wxyz": lambda wxyz: normalize(wxyz[..., [1, 2, 3, 0]], dim=-1),
    "axis_angle": _read_axis_angle,
    "euler": _read_euler,
    "6d": _read_6d,
}
_WRITE: dict[str, Callable[[Tensor], Tensor]] = {
    "quaternion": _canonical,
    "quaternion_wxyz": lambda q: _canonical(q)[..., [3, 0, 1, 2]],
    "axis_angle": _write_axis_angle,
    "euler": _write_euler,
    "6d": _write_6d,
}
