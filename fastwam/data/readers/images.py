"""Decodes videos and still images to (T, H, W, 3) uint8."""

import io
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import imageio_ffmpeg
import numpy as np
from PIL import Image

from fastwam.data.readers.checks import locate, reading, require_length
from fastwam.errors import InputError


class Clip(NamedTuple):
    """One episode's part of a video that holds many. Times are in seconds."""

    start: float
    end: float
    fps: float
    shared_with: int | None = None  # an episode that is listed with some of the same frames

    def overlaps(self, other: "Clip") -> bool:
        return min(self.end, other.end) - max(self.start, other.start) > 1.5 / self.fps

    def leads_to(self, other: "Clip") -> bool:
        return abs(other.start - self.end) < 1.5 / self.fps


def decode_video(
    path: Path, episode: int, length: int, clip: Clip | None, warn: Callable[[str], None]
) -> np.ndarray:
    """Return the first `length` frames. A take that was recorded again may leave more."""
    seek = []
    if clip is not None and clip.shared_with is not None:
        raise InputError(
            f"{locate(path, episode)}: its from_timestamp and file_index give it frames that "
            f"episode {clip.shared_with} has too."
        )
    if clip is not None:
        # Both cuts fall between frames, so that a rounded timestamp cannot move them by one.
        start = max(clip.start - 0.25 / clip.fps, 0.0)
        seek = ["-ss", f"{start:.6f}", "-t", f"{clip.end - clip.start - 0.5 / clip.fps:.6f}"]
    as_stored = ["-fps_mode", "passthrough"]  # or ffmpeg repeats frames to fill gaps in time
    stream = imageio_ffmpeg.read_frames(str(path), input_params=seek, output_params=as_stored)
    with reading(path, episode) as where, closing(stream):
        width, height = next(stream)["size"]
        frames = np.empty((length, height, width, 3), np.uint8)
        count = 0
        for count, pixels in enumerate(stream, start=1):
            if count > length:
                warn(f"a video runs on past episode {episode}. Its first {length} frames count.")
                break
            frames[count - 1] = np.frombuffer(pixels, np.uint8).reshape(height, width, 3)
    require_length(where, "the video", min(count, length), length)
    return frames


def decode_images(files: Iterable[bytes]) -> np.ndarray:
    return np.stack([np.asarray(Image.open(io.BytesIO(file)).convert("RGB")) for file in files])


def is_deep(file: bytes) -> bool:
    """Say whether an image has over 8 bits a pixel, as depth has. As RGB, it would be all white."""
    return Image.open(io.BytesIO(file)).mode.startswith(("I", "F"))
