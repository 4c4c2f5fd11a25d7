"""The default transform: Alpert's multiwavelets, fitted to the training chunks."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastwam.errors import InputError
from fastwam.tokenizer.alpert import alpert_basis
from fastwam.tokenizer.mixing import bits, fit_mixing

ALPERT = "alpert"
_DEGREES = np.array([0, 1, 2, 3, 5, 7])
_MIXING_DEGREE = 3  # the mixing is fitted first, before each component has a degree of its own
_DETAIL_CHUNKS = 500  # each gives T - 1 samples of detail, but only one of the mean


@dataclass(frozen=True, eq=False)
class FittedTransform:
    """An orthogonal map of centred (T, D) chunks, so it keeps the size of any error.

    Attributes:
        centre: (D,), subtracted first.
        mean_mixing: (D, D), rotates a chunk's means over time.
        detail_mixing: (D, D), rotates the motion about those means into components.
        degrees: (D,), the degree of each component's multiwavelets.
        order: (T * D,), puts the coefficients that are most often zero last, where they form runs.
    """

    centre: np.ndarray
    mean_mixing: np.ndarray
    detail_mixing: np.ndarray
    degrees: np.ndarray
    order: np.ndarray

    @classmethod
    def fit(cls, chunks: np.ndarray, scale: float) -> "FittedTransform":
        """Fit to shuffled (B, T, D) chunks whose coefficients will be rounded to `1 / scale`."""
        _, horizon, size = chunks.shape
        centre = np.median(chunks.mean(axis=1), axis=0)
        steps = (chunks - centre) * scale
        unmixed = alpert_basis(horizon, _MIXING_DEGREE) @ steps
        limit = np.abs(unmixed).max()
        mean_mixing = fit_mixing(unmixed[:, 0], limit)
        detail_mixing = fit_mixing(unmixed[:_DETAIL_CHUNKS, 1:].reshape(-1, size), limit)

        components = steps[:_DETAIL_CHUNKS] @ detail_mixing
        costs = [bits(alpert_basis(horizon, k)[1:] @ components).sum((0, 1)) for k in _DEGREES]
        degrees = _DEGREES[np.argmin(costs, axis=0)]

        unordered = cls(centre, mean_mixing, detail_mixing, degrees, np.arange(horizon * size))
        activity = bits(np.rint(unordered.forward(chunks) * scale)).mean(axis=0)
        return replace(unordered, order=np.argsort(-activity, kind="stable"))

    def forward(self, chunks: np.ndarray) -> np.ndarray:
        """(B, T, D) to (B, N)."""
        count, horizon, size = chunks.shape
        length = self.length(horizon, size)
        centred = chunks - self.centre
        coefficients = (self._bases(horizon) @ (centred @ self.detail_mixing).T).T
        # The first basis function is the constant, whatever the degree.
        coefficients[:, 0] = centred.sum(axis=1) / np.sqrt(horizon) @ self.mean_mixing
        flat: np.ndarray = coefficients.reshape(count, length)[:, self.order]
        return flat

    def inverse(self, flat: np.ndarray, horizon: int, size: int) -> np.ndarray:
        """(B, N) to (B, T, D)."""
        coefficients = flat[:, np.argsort(self.order)].reshape(-1, horizon, size)
        means = coefficients[:, :1] @ self.mean_mixing.T / np.sqrt(horizon)
        components = (self._bases(horizon)[:, 1:].swapaxes(1, 2) @ coefficients[:, 1:].T).T
        chunks: np.ndarray = self.centre + means + components @ self.detail_mixing.T
        return chunks

    def length(self, horizon: int, size: int) -> int:
        """Count a chunk's coefficients, and refuse a shape other than the fitted one."""
        fitted = (len(self.order) // len(self.centre), len(self.centre))
        if (horizon, size) != fitted:
            raise InputError(
                f"The tokenizer is fitted to chunks of shape {fitted}, not {(horizon, size)}. "
                "Only a PyWavelets wavelet, such as db1, takes other shapes."
            )
        return len(self.order)

    def to_json(self) -> dict[str, Any]:
        return {"wavelet": ALPERT} | {name: array.tolist() for name, array in vars(self).items()}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "FittedTransform":
        return cls(**{name: np.array(rows) for name, rows in content.items() if name != "wavelet"})

    def _bases(self, horizon: int) -> np.ndarray:
        """(D, T, T)."""
        return np.stack([alpert_basis(horizon, degree) for degree in self.degrees])
