"""Brings a camera's frames to the network's size, as training did with that camera's own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastwam.data.video_source import Resolution, resize_frames
from fastwam.errors import InputError

BLACK = 4  # the brightest value of a padded pixel, which compression may have lifted from 0
_ASPECT_TOLERANCE = 0.03


@dataclass(frozen=True)
class Camera:
    """What a camera's frames were like in training.

    Attributes:
        sizes: Each (width, height) that they had before they were scaled.
        has_black_edges: Whether two opposite edges were black, so that padding cannot be told
            from the picture.
    """

    sizes: Sequence[Sequence[int]]
    has_black_edges: bool

    @classmethod
    def of(cls, frames: Sequence[np.ndarray]) -> "Camera":
        edges = (edge for frame in frames for edge in (frame[[0, -1]], frame[:, [0, -1]]))
        sizes = sorted({frame.shape[1::-1] for frame in frames})
        return cls(sizes, any(edge.max() <= BLACK for edge in edges))


def fit_frames(
    key: str, frames: np.ndarray, resolution: Resolution, camera: Camera | None, strict: bool
) -> np.ndarray:
    """Scale (..., H, W, 3) frames, after cutting off any black bars that letterboxing added.

    Frames of another shape may be stretched, cropped or turned. Nothing tells which, so they are
    refused if `strict`.
    """
    height, width = frames.shape[-3:-1]
    if camera is None or (width, height) == resolution:
        return resize_frames(frames, resolution)
    if any(abs(math.log(w * height / (h * width))) < _ASPECT_TOLERANCE for w, h in camera.sizes):
        return resize_frames(frames, resolution)
    for size in () if camera.has_black_edges else camera.sizes:
        if (picture := _without_bars(frames, size)) is not None:
            return resize_frames(picture, resolution)
    if strict:
        trained = " or ".join(f"{w} x {h}" for w, h in camera.sizes)
        raise InputError(
            f"The observation's {key} is {width} wide and {height} high, but the policy was "
            f"trained on {trained}, which is another aspect ratio. Send the camera's whole frame, "
            "without cropping, padding or turning it. If the frame is only stretched, "
            "check_inputs=false takes it."
        )
    return resize_frames(frames, resolution)


def _without_bars(frames: np.ndarray, size: Sequence[int]) -> np.ndarray | None:
    """Return the centred picture with the aspect ratio of `size`, if all else is black."""
    height, width = frames.shape[-3:-1]
    shrink = max(size[0] / width, size[1] / height)
    is_wide = size[0] * height > size[1] * width
    axis, kept = (-3, int(size[1] / shrink)) if is_wide else (-2, int(size[0] / shrink))
    start = (frames.shape[axis] - kept) // 2
    lines = np.moveaxis(frames, axis, 0)
    # The line next to the picture is spared, as libraries round its size differently.
    bars = lines[: max(start - 1, 0)], lines[start + kept + 1 :]
    if not kept or not all(bar.size and bar.mean() <= BLACK for bar in bars):
        return None
    return np.moveaxis(lines[start : start + kept], 0, axis)
