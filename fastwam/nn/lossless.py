"""Frames as zlib's bytes, for replay that must give back each pixel."""

import zlib
from collections.abc import Iterable, Sequence

import numpy as np


def compress_frame(frame: np.ndarray) -> bytes:
    return zlib.compress(frame.data, 1)


def decompress_frames(blobs: Iterable[bytes], shape: Sequence[int]) -> np.ndarray:
    """Return (B, *shape) bytes."""
    pixels = bytearray().join(map(zlib.decompress, blobs))
    return np.frombuffer(pixels, np.uint8).reshape(-1, *shape)
