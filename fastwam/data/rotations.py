"""The ways to write a rotation as a vector, to and from unit quaternions, (x, y, z, w).

They are in PyTorch and never branch on a value, so that ONNX can hold them. A test holds them to
SciPy's.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

_TINY = 1e-12


class Format(NamedTuple):
    """`length` is 0 for a vector that stands for no rotation."""

    size: int
    read: Callable[[Tensor], Tensor]
    write: Callable[[Tensor], Tensor]
    length: Callable[[Tensor], Tensor] = torch.ones_like


def invert(q: Tensor) -> Tensor:
    return torch.cat([-q[..., :3], q[..., 3:]], -1)


def _cross(a: Tensor, b: Tensor) -> Tensor:
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


def compose(p: Tensor, q: Tensor) -> Tensor:
    (u, a), (v, b) = p.split([3, 1], -1), q.split([3, 1], -1)
    return torch.cat([a * v + b * u + _cross(u, v), a * b - (u * v).sum(-1, keepdim=True)], -1)


def rotate(q: Tensor, vector: Tensor) -> Tensor:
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
    return compose(z, compose(y, x))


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
    return torch.cat([rotate(q, axis) for axis in torch.eye(3, device=q.device)[:2]], -1)


def _length(vectors: Tensor) -> Tensor:
    length: Tensor = vectors.norm(dim=-1)
    return length


FORMATS = {
    "quaternion": Format(4, lambda xyzw: normalize(xyzw, dim=-1), _canonical, _length),
    "quaternion_wxyz": Format(
        4,
        lambda wxyz: normalize(wxyz[..., [1, 2, 3, 0]], dim=-1),
        lambda q: _canonical(q)[..., [3, 0, 1, 2]],
        _length,
    ),
    "axis_angle": Format(3, _read_axis_angle, _write_axis_angle),
    "euler": Format(3, _read_euler, _write_euler),
    "6d": Format(6, _read_6d, _write_6d, lambda x: _length(_cross(x[..., :3], x[..., 3:]))),
}
