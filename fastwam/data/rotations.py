"""The ways to write a rotation as a vector, to and from SciPy's `Rotation`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastwam.errors import InputError


class Format(NamedTuple):
    size: int
    read: Callable[[np.ndarray], Any]  # from (N, size)
    write: Callable[[Any], np.ndarray]


def _rotation() -> Any:
    from scipy.spatial.transform import Rotation  # slow to import, and most runs have no rotation

    return Rotation


def _unit(vectors: np.ndarray, what: str) -> np.ndarray:
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    if not (norms > 1e-8).all():
        raise InputError(f"{what}, so it is no rotation. Check `start` and the format.")
    return np.asarray(vectors / norms)


def _read_quaternion(xyzw: np.ndarray) -> Any:
    return _rotation().from_quat(_unit(xyzw, "A quaternion is zero"))


def _write_quaternion(rotation: Any) -> np.ndarray:
    return np.asarray(rotation.as_quat(canonical=True))  # of q and -q, the one with w >= 0


def _read_6d(columns: np.ndarray) -> Any:
    """Gram-Schmidt, because a network's two columns are not orthonormal."""
    fault = "A 6D rotation has a zero or parallel column"
    x = _unit(columns[:, :3], fault)
    z = _unit(np.cross(x, columns[:, 3:]), fault)
    return _rotation().from_matrix(np.stack([x, np.cross(z, x), z], axis=-1))


def _write_6d(rotation: Any) -> np.ndarray:
    matrix = rotation.as_matrix()
    return np.concatenate([matrix[..., 0], matrix[..., 1]], axis=-1)


FORMATS = {
    "quaternion": Format(4, _read_quaternion, _write_quaternion),
    "quaternion_wxyz": Format(
        4,
        lambda wxyz: _read_quaternion(np.roll(wxyz, -1, axis=-1)),
        lambda rotation: np.roll(_write_quaternion(rotation), 1, axis=-1),
    ),
    "axis_angle": Format(
        3, lambda vectors: _rotation().from_rotvec(vectors), lambda rotation: rotation.as_rotvec()
    ),
    "euler": Format(
        3,
        lambda angles: _rotation().from_euler("xyz", angles),
        lambda rotation: rotation.as_euler("xyz"),
    ),
    "6d": Format(6, _read_6d, _write_6d),
}
