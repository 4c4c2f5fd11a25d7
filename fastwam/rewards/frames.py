"""An agent's own frames, compressed without loss."""

from dataclasses import dataclass

import numpy as np
from torch import nn

from fastwam.nn.lossless import compress_frame, decompress_frames
from fastwam.rewards.models import score_frames

_AT_ONCE = 32


@dataclass(frozen=True)
class StoredFrames:
    """Frames of one (H, W, 3) `shape`, as a (steps, envs) array of zlib's bytes."""

    blobs: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def of(cls, frames: np.ndarray) -> "StoredFrames":
        """Compress (steps, envs, H, W, 3) bytes. A frame that repeats the last shares its blob."""
        blobs = np.empty(frames.shape[:2], object)
        for step, env in np.ndindex(blobs.shape):
            frame = frames[step, env]
            repeats = step > 0 and np.array_equal(frame, frames[step - 1, env])
            blobs[step, env] = blobs[step - 1, env] if repeats else compress_frame(frame)
        return cls(blobs, frames.shape[2:])

    def decode(self, places: np.ndarray) -> np.ndarray:
        """Return (B, H, W, 3) bytes, for places in the flattened array."""
        return decompress_frames(self.blobs.flat[places], self.shape)

    def score(self, model: nn.Module, chosen: np.ndarray) -> np.ndarray:
        """Return the (steps, envs) rewards of the `chosen` frames, and 0 for the others.

        A frame that repeats the last is scored once.
        """
        differs = np.ones(self.blobs.shape, bool)
        differs[1:] = (self.blobs[1:] != self.blobs[:-1]) | ~chosen[:-1]
        places, rewards = np.flatnonzero(differs & chosen), np.zeros(chosen.shape, np.float32)
        for start in range(0, len(places), _AT_ONCE):
            batch = places[start : start + _AT_ONCE]
            rewards.flat[batch] = score_frames(model, self.decode(batch))
        latest = np.maximum.accumulate(differs * np.arange(len(differs))[:, None])
        return np.where(chosen, np.take_along_axis(rewards, latest, 0), np.float32(0))
