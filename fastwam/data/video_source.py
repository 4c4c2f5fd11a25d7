"""A camera's frames on the disk, which are decoded one at a time."""

import hashlib
import threading
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

Resolution = tuple[int, int]  # width, height
Stream = Generator[np.ndarray, None, None]
Blame = Callable[[], AbstractContextManager[None]]

_LOOKING_UP = threading.Lock()


@dataclass(frozen=True, eq=False)
class VideoSource:
    """One camera's frames of one episode.

    Attributes:
        files: The files or folders that hold them.
        part: All else that decides them, such as their place in those files.
        decode: Yields (H, W, 3) bytes for each of the recorded steps that it is given, which never
            go back. It may scale them to the resolution that it is given.
        blame: Adds advice to a failure's message.
        download: Fetches those of some `files` that are not yet on the disk.
        steps: The recorded steps that `take` has kept, or None for all.
    """

    length: int
    files: tuple[Path, ...]
    part: str
    decode: Callable[[Resolution | None, np.ndarray], Stream]
    blame: Blame = nullcontext
    download: Callable[[Iterable[Path]], None] | None = None
    steps: np.ndarray | None = None

    def stream(self, resolution: Resolution | None = None) -> Stream:
        """Yield each frame, at `resolution` or else as it is stored."""
        if self.download is not None:
            self.download(self.files)
        steps = np.arange(self.length) if self.steps is None else self.steps
        with self.blame(), closing(self.decode(resolution, steps)) as frames:
            for frame in frames:
                yield frame if resolution is None else resize_frame(frame, resolution)

    def __call__(self) -> np.ndarray:
        """Return all of them, (T, H, W, 3)."""
        return _stack(self.stream(), self.length)

    def take(self, steps: np.ndarray) -> "VideoSource":
        """Return the frames at `steps`, which never go back, and may name a frame several times."""
        recorded = steps if self.steps is None else self.steps[steps]
        part = f"{self.part} {fingerprint(steps)}"
        return replace(self, length=len(steps), part=part, steps=recorded)


def fingerprint(values: np.ndarray) -> str:
    return hashlib.sha256(values.tobytes()).hexdigest()


def shared_block(read: Callable[..., Any], *arguments: Hashable) -> Any:
    """Return `read(*arguments)`, which is read once for the episodes that it holds.

    A file may pack many episodes' frames into a block that can only be read whole. The last few
    blocks are kept, and a thread waits for one that another is reading.
    """
    with _LOOKING_UP:
        lock, held = _slot(read, arguments)
    with lock:
        if not held:
            held.append(read(*arguments))
        return held[0]


def forget_blocks() -> None:
    _slot.cache_clear()


@lru_cache(4)
def _slot(read: object, arguments: object) -> tuple[threading.Lock, list[Any]]:
    return threading.Lock(), []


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
