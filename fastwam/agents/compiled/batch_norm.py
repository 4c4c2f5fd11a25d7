"""Batch normalisation of a matrix's rows, whose first `count` columns are samples.

A row's statistics are its mean and its variance, and several rows' are (2, rows).
"""

import numpy as np

from fastwam.agents.compiled.jit import inner
from fastwam.agents.compiled.lanes import (
    WIDTH,
    Matrix,
    add_lanes,
    full,
    load,
    matrix,
    span,
    store,
    where_less,
)
from fastwam.nn.ensemble import BATCH_NORM_EPSILON, BATCH_NORM_MOMENTUM


@inner
def _samples(count: int) -> Matrix:
    """Return a row that is 1 in the samples' columns, and 0 in the lanes left."""
    mask = matrix(1, count)
    for column in range(span(mask)):
        mask[0, column] = column < count
    return mask


@inner
def _measure(x: Matrix, row: int, mask: Matrix, count: int) -> tuple[np.float64, np.float64]:
    total = squares = full(0.0)
    for block in range(0, span(x), WIDTH):
        total += load(x, row, block) * load(mask, 0, block)
    mean = add_lanes(total) / count
    for block in range(0, span(x), WIDTH):
        deviation = (load(x, row, block) - mean) * load(mask, 0, block)
        squares += deviation * deviation
    return mean, add_lanes(squares) / count


@inner
def normalise(x: Matrix, count: int, running: np.ndarray, out: Matrix) -> None:
    """Write `x`'s rows to `out`, standardised, and each one's factor to its spare block.

    The statistics are the samples' own, which `running` then follows. With a `count` of 0, they are
    the running ones.
    """
    mask = _samples(count)
    for row in range(len(x)):
        mean, variance = np.float64(running[0, row]), np.float64(running[1, row])
        if count:
            mean, variance = _measure(x, row, mask, count)
            running[0, row] += BATCH_NORM_MOMENTUM * (mean - running[0, row])
            running[1, row] += BATCH_NORM_MOMENTUM * (variance - running[1, row])
        factors(out)[row] = scale = 1 / np.sqrt(variance + BATCH_NORM_EPSILON)
        for block in range(0, span(x), WIDTH):
            store(out, row, block, (load(x, row, block) - mean) * scale)


@inner
def factors(norm: Matrix) -> np.ndarray:
    """Return what `normalise` multiplied each row by."""
    return norm[:, span(norm)]


@inner
def activate(norm: Matrix, bias: np.ndarray, out: Matrix) -> None:
    for row in range(len(norm)):
        for block in range(0, span(norm), WIDTH):
            z = load(norm, row, block) + bias[row]
            store(out, row, block, where_less(z, 0.0, 0.0, z))


@inner
def backward(gradient: Matrix, norm: Matrix, output: Matrix, count: int, by_bias: Matrix) -> None:
    """Take `gradient`, in place, back through `activate` and `normalise`.

    It must be 0 in the lanes left, and stays so. `norm` and `output` are what those two wrote.
    """
    mask = _samples(count or span(gradient))
    for row in range(len(gradient)):
        total = along = full(0.0)
        for block in range(0, span(gradient), WIDTH):
            g = where_less(0.0, load(output, row, block), load(gradient, row, block), 0.0)
            store(gradient, row, block, g)
            total, along = total + g, along + g * load(norm, row, block)
        by_bias[0, row] = add_lanes(total)
        share = 1 / count if count else 0.0  # running statistics are constants
        by_mean, by_variance = share * by_bias[0, row], share * add_lanes(along)
        for block in range(0, span(gradient), WIDTH):
            g = load(gradient, row, block) - by_mean - by_variance * load(norm, row, block)
            store(gradient, row, block, g * norm[row, span(norm)] * load(mask, 0, block))
