"""Alpert's multiwavelets: piecewise polynomials, which need no rule for a chunk's boundaries."""

from functools import cache
from itertools import zip_longest

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.linalg import block_diag


@cache
def alpert_basis(length: int, degree: int) -> np.ndarray:
    """Return an orthogonal (length, length) matrix whose rows run from coarse to fine.

    The first `degree + 1` rows are polynomials, starting with the constant. The others are wavelets
    on the whole, its halves, its quarters and so on, and are orthogonal to those polynomials.
    Degree 0 gives Haar's basis.
    """
    polynomials, levels = _split(length, degree + 1)
    basis = np.hstack([polynomials, *levels]).T
    basis.flags.writeable = False  # the cache hands the same array to every caller
    return basis


def _split(length: int, moments: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return an interval's polynomials and each level of its wavelets, as columns."""
    if length == 1:
        return np.ones((1, 1)), []
    left, left_levels = _split(length - length // 2, moments)
    right, right_levels = _split(length // 2, moments)
    halves = block_diag(left, right)

    # Of what the halves' polynomials span, the whole's come first. The rest are its wavelets.
    legendre = legvander(np.linspace(-1, 1, length), halves.shape[1] - 1)
    q, r = np.linalg.qr(halves.T @ legendre)
    columns = halves @ (q * np.sign(np.diag(r)))  # the same signs from every LAPACK

    pairs = zip_longest(left_levels, right_levels, fillvalue=np.zeros((len(right), 0)))
    return columns[:, :moments], [columns[:, moments:], *(block_diag(*pair) for pair in pairs)]
