"""Rounding that knows the vocabulary: it accepts a little error where that saves a token."""

import numpy as np
from scipy.sparse import csr_array

from fastwam.tokenizer.vocabulary import Vocabulary

_BATCH = 64  # a (V, B) table of costs then fits the processor's cache
_GRID = 2.0**-16


def cheapest_tokens(rows: np.ndarray, vocabulary: Vocabulary, token_cost: float) -> list[list[int]]:
    """For each of (B, N) `rows`, find the tokens of least `squared error + token_cost * count`.

    Every token is a step from one position in the row to a later one, so this is a shortest path.
    """
    lengths = vocabulary.lengths
    offsets = np.concatenate([np.arange(length) for length in lengths])
    ends = np.r_[0, lengths.cumsum()]
    runs = csr_array((np.concatenate(vocabulary.runs).astype(float), offsets, ends))
    runs.eliminate_zeros()
    # On a binary grid every sum is exact, so ties fall the same way in any batch.
    rows, price = np.rint(rows / _GRID) * _GRID, np.rint(token_cost / _GRID) * _GRID
    batches = (rows[start : start + _BATCH] for start in range(0, len(rows), _BATCH))
    return [path for batch in batches for path in _shortest_paths(batch, runs, lengths, price)]


def _shortest_paths(
    rows: np.ndarray, runs: csr_array, lengths: np.ndarray, price: float
) -> list[list[int]]:
    count, length = rows.shape
    width = runs.shape[1]
    targets = np.pad(rows.T, ((0, width), (0, 0))).copy(order="C")
    # |x - run|^2 = |x|^2 - 2 x.run + |run|^2, and the first term adds up alike on every path.
    cross, fixed = -2 * runs, (runs.power(2).sum(axis=1) + price)[:, None]

    to_end = np.full((length + width, count), np.inf)
    to_end[length] = 0
    best = np.empty((length, count), dtype=int)
    for position in reversed(range(length)):
        costs = cross @ targets[position : position + width]  # (V, B)
        costs += fixed
        costs += to_end[position + lengths]
        to_end[position] = costs.min(axis=0)
        best[position] = (costs == to_end[position]).argmax(axis=0)

    paths = []
    for choices in best.T:
        path, position = [], 0
        while position < length:
            path.append(int(choices[position]))
            position += lengths[path[-1]]
        paths.append(path)
    return paths
