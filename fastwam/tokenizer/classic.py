"""The classic transform: a PyWavelets wavelet along time, on each dimension alone."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pywt

from fastwam.errors import InputError, require_count, suggest


@dataclass(frozen=True)
class ClassicTransform:
    """Takes chunks of any shape. A `level` of None goes as deep as each horizon allows."""

    wavelet: str
    level: int | None
    mode: str

    def __post_init__(self) -> None:
        if self.level is not None:
            require_count("level", self.level, least=0)
        if self.mode not in pywt.Modes.modes:
            hint = suggest(self.mode, pywt.Modes.modes)
            raise InputError(f"mode={self.mode} is not a boundary mode. {hint}")

    def forward(self, chunks: np.ndarray) -> np.ndarray:
        """(B, T, D) to (B, N): coarse to fine, the dimensions of one coefficient side by side."""
        return np.concatenate(self._bands(chunks), axis=1).reshape(len(chunks), -1)

    def inverse(self, flat: np.ndarray, horizon: int, size: int) -> np.ndarray:
        """(B, N) to (B, T, D)."""
        ends = np.cumsum(self._band_lengths(horizon))
        bands = np.split(flat.reshape(len(flat), ends[-1], size), ends[:-1], axis=1)
        chunks: np.ndarray = pywt.waverec(bands, self.wavelet, self.mode, axis=1)
        return chunks[:, :horizon]  # an odd horizon comes back one step longer

    def length(self, horizon: int, size: int) -> int:
        """Count a chunk's coefficients."""
        return sum(self._band_lengths(horizon)) * size

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def _bands(self, chunks: np.ndarray) -> list[np.ndarray]:
        return list(pywt.wavedec(chunks, self.wavelet, self.mode, self.level, axis=1))

    def _band_lengths(self, horizon: int) -> list[int]:
        return [band.shape[1] for band in self._bands(np.zeros((1, horizon)))]
