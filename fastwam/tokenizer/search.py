"""Rounding that knows the vocabulary: it accepts a little error where that saves a token."""

import numpy as np
from scipy.sparse import csr_array

from fastwam.tokenizer.vocabulary import Vocabulary

_BATCH = 64  # a (V, B) table of costs then fits the processor's cache
_GRID = 2.0**-16  # on a binary grid sums are exact, so ties fall the same way in any batch


class TokenSearch:
    """Finds the tokens of least `squared error + token_cost * count` for rows of one length.

    A token is a step from one position in a row to a later one, so this is a shortest path. Most
    rows end in a long tail that rounds to zero. It counts as zero, and is solved once for all.
    """

    def __init__(self, vocabulary: Vocabulary, token_cost: float, length: int) -> None:
        self._lengths = vocabulary.lengths
        offsets = np.concatenate([np.arange(size) for size in self._lengths])
        values = np.concatenate(vocabulary.runs).astype(float)
        runs = csr_array((values, offsets, np.r_[0, self._lengths.cumsum()]))
        runs.eliminate_zeros()
        # |x - run|^2 = |x|^2 - 2 x.run + |run|^2, and the first term adds up alike on every path.
        self._cross = -2 * runs
        self._fixed = (runs.power(2).sum(axis=1) + _on_grid(np.array(token_cost)))[:, None]
        self._width = runs.shape[1]

        to_end = np.full((length + self._width, 1), np.inf)  # no token may overshoot the end
        to_end[length] = 0
        self._tail = to_end, np.zeros((length, 1), dtype=int)
        self._tail = self._solve(np.zeros((1, length)), length)

    def __call__(self, rows: np.ndarray) -> list[list[int]]:
        """Return the tokens of each of (B, N) rows, which are in quantiser steps."""
        rows = _on_grid(rows)
        in_head = np.logical_or.accumulate(np.abs(rows[:, ::-1]) > 0.5, axis=1)[:, ::-1]
        heads = in_head.sum(axis=1)
        paths: dict[int, list[int]] = {}
        for batch in np.split(np.argsort(heads), range(_BATCH, len(rows), _BATCH)):
            _, best = self._solve(rows[batch] * in_head[batch], heads[batch].max())
            paths.update(zip(batch, map(self._follow, best.T), strict=True))
        return [paths[index] for index in range(len(rows))]

    def _solve(self, rows: np.ndarray, head: int) -> tuple[np.ndarray, np.ndarray]:
        """For each position and row, return the least cost to the end, and its first token."""
        targets = np.pad(rows.T, ((0, self._width), (0, 0))).copy(order="C")
        to_end, best = (np.tile(table, len(rows)) for table in self._tail)
        for position in reversed(range(head)):
            costs = self._cross @ targets[position : position + self._width]  # (V, B)
            costs += self._fixed
            costs += to_end[position + self._lengths]
            to_end[position] = costs.min(axis=0)
            best[position] = (costs == to_end[position]).argmax(axis=0)
        return to_end, best

    def _follow(self, best: np.ndarray) -> list[int]:
        path, position = [], 0
        while position < len(best):
            path.append(int(best[position]))
            position += self._lengths[path[-1]]
        return path


def _on_grid(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.rint(values / _GRID) * _GRID)
