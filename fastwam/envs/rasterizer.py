"""Fills triangles into a frame behind a depth buffer, compiled by Numba.

It works in homogeneous coordinates (Olano and Greer, 1997), so a triangle that reaches behind the
camera needs no clipping. A vertex is (x * depth, y * depth, depth), with x and y in pixels.
"""

import numpy as np
from numba import njit

_NEAREST = 0.01  # metres
_AMBIENT = 0.45  # of a colour, on a face that is seen edge on


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def rasterize(
    vertices: np.ndarray,
    faces: np.ndarray,
    parts: np.ndarray,
    poses: np.ndarray,
    colours: np.ndarray,
    lens: np.ndarray,
    frame: np.ndarray,
) -> None:
    """Draw (F, 3) `faces` of (V, 3) `vertices`, each of which belongs to one of `parts`.

    Args:
        poses: (P, 3, 4), from each part's own frame to homogeneous pixels.
        colours: (P, 3), from 0 to 255.
        lens: The camera's intrinsic matrix.
    """
    seen = np.empty((len(vertices), 5), np.float32)  # and then x and y themselves
    for v in range(len(vertices)):
        x, y, z, part = vertices[v, 0], vertices[v, 1], vertices[v, 2], parts[v]
        for k in range(3):
            turned = poses[part, k, 0] * x + poses[part, k, 1] * y + poses[part, k, 2] * z
            seen[v, k] = turned + poses[part, k, 3]
        closeness = 1 / max(seen[v, 2], np.float32(_NEAREST / 10))
        seen[v, 3], seen[v, 4] = seen[v, 0] * closeness, seen[v, 1] * closeness

    height, width, _ = frame.shape
    closest = np.zeros((height, width), np.float32)  # 1 / depth
    for f in range(len(faces)):
        a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
        if max(seen[a, 2], seen[b, 2], seen[c, 2]) < _NEAREST:
            continue
        left, right = _extent(seen, a, b, c, 0, width)
        top, bottom = _extent(seen, a, b, c, 1, height)
        if left >= right or top >= bottom:
            continue
        # The rows of the vertices' inverse matrix weigh them at a pixel, and sum to 1 / depth.
        ea, eb, ec = _cross(seen, b, c), _cross(seen, c, a), _cross(seen, a, b)
        volume = ea[0] * seen[a, 0] + ea[1] * seen[a, 1] + ea[2] * seen[a, 2]
        if abs(volume) < 1e-12:
            continue
        across, down = (ea[0] + eb[0] + ec[0]) * lens[0, 0], (ea[1] + eb[1] + ec[1]) * lens[1, 1]
        ahead = (across * lens[0, 2] + down * lens[1, 2]) / lens[0, 0] + ea[2] + eb[2] + ec[2]
        facing = abs(ahead) / np.sqrt(across**2 + down**2 + ahead**2)
        shade, scale = _AMBIENT + (1 - _AMBIENT) * facing, 1 / volume
        for row in range(top, bottom):
            for column in range(left, right):
                wa = (ea[0] * column + ea[1] * row + ea[2]) * scale
                wb = (eb[0] * column + eb[1] * row + eb[2]) * scale
                wc = (ec[0] * column + ec[1] * row + ec[2]) * scale
                if min(wa, wb, wc) >= 0 and closest[row, column] < wa + wb + wc < 1 / _NEAREST:
                    closest[row, column] = wa + wb + wc
                    for k in range(3):
                        frame[row, column, k] = min(shade * colours[parts[a], k], 255)


@njit(inline="always")
def _extent(seen: np.ndarray, a: int, b: int, c: int, axis: int, size: int) -> tuple[int, int]:
    """Return the range of the pixels that a face may cover along one axis."""
    if min(seen[a, 2], seen[b, 2], seen[c, 2]) < _NEAREST / 10:  # its projection has no bounds
        is_before = max(seen[a, axis], seen[b, axis], seen[c, axis]) < 0
        pa, pb, pc = seen[a, 2] * size, seen[b, 2] * size, seen[c, 2] * size
        is_beyond = seen[a, axis] > pa and seen[b, axis] > pb and seen[c, axis] > pc
        return 0, 0 if is_before or is_beyond else size
    xa, xb, xc = seen[a, 3 + axis], seen[b, 3 + axis], seen[c, 3 + axis]
    return int(max(np.ceil(min(xa, xb, xc)), 0)), int(min(np.floor(max(xa, xb, xc)) + 1, size))


@njit(inline="always")
def _cross(seen: np.ndarray, a: int, b: int) -> tuple[float, float, float]:
    """In double precision, as the vertices of a small face nearly cancel."""
    ax, ay, az = np.float64(seen[a, 0]), np.float64(seen[a, 1]), np.float64(seen[a, 2])
    bx, by, bz = seen[b, 0], seen[b, 1], seen[b, 2]
    return ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx
