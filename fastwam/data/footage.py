"""A camera's frames on the disk, which are decoded one at a time."""

import hashlib
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path

import numpy as np
from PIL import Image

Resolution = tuple[int, int]  # width, height
Stream = Generator[np.ndarray, None, None]


@dataclass(frozen=True)
class Footage:
    """One camera's frames of one episode.

    Attributes:
        files: The files or folders that hold them.
        part: All else that decides them, such as their place in those files.
        decode: Yields (H, W, 3) bytes. It may scale them to the resolution that it is given.
        blame: Adds advice to a failure's message.
    """

    length: int
    files: tuple[Path, ...]
    part: str
    decode: Callable[[Resolution | None], Stream]
    blame: Callable[[], AbstractContextManager[None]] = nullcontext

    def stream(self, resolution: Resolution | None = None) -> Stream:
        """Yield each frame, at `resolution` or else as it is stored."""
        with self.blame(), closing(self.decode(resolution)) as frames:
            for frame in frames:
                yield frame if resolution is None else resize_frame(frame, resolution)

    def __call__(self) -> np.ndarray:
        """Return all of them, (T, H, W, 3)."""
        return _stack(self.stream(), self.length)

    def take(self, steps: np.ndarray) -> "Footage":
        """Return the frames at `steps`, which never go back, and may name a frame several times."""
        counts = np.bincount(steps, minlength=self.length)

        def decode(resolution: Resolution | None) -> Stream:
            with closing(self.decode(resolution)) as frames:
                for frame, count in zip(frames, counts, strict=True):
                    yield from repeat(frame, count)

        part = f"{self.part} {hashlib.sha256(counts.tobytes()).hexdigest()}"
        return replace(self, length=len(steps), part=part, decode=decode)


def resize_frame(frame: np.ndarray, resolution: Resolution) -> np.ndarray:
    if frame.shape[1::-1] == resolution:
        return frame
    return np.asarray(Image.fromarray(frame).resize(resolution, Image.Resampling.BILINEAR))


def resize_frames(frames: np.ndarray, resolution: Resolution) -> np.ndarray:
    """Scale (..., H, W, 3) bytes."""
    if frames.shape[-2:-4:-1] == resolution:
        return frames
    scaled = [resize_frame(frame, resolution) for frame in frames.reshape(-1, *frames.shape[-3:])]
    return np.stack(scaled).reshape(*frames.shape[:-3], *scaled[0].shape)


def _stack(frames: Iterator[np.ndarray], length: int) -> np.ndarray:
    """`np.stack` would hold each frame twice."""
    first = next(frames)
    stacked = np.empty((length, *first.shape), np.uint8)
    stacked[0] = first
    for index, frame in enumerate(frames, start=1):
        stacked[index] = frame
    return stacked
