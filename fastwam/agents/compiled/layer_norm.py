"""A hidden layer's bias, layer norm and ReLU, on one block of a matrix's columns."""

import numpy as np

from fastwam.agents.compiled.jit import inner
from fastwam.agents.compiled.lanes import Matrix, full, load, sqrt, store, where_less


@inner
def forward(y: Matrix, bias: np.ndarray, block: int, is_on: bool, norm: Matrix) -> None:
    """Activate `y` in place. `norm` gets its values before the ReLU, above their scale factor."""
    width, factor = len(bias), full(1.0)
    if is_on:
        squares = full(1e-12)
        for j in range(width):
            z = load(y, j, block) + bias[j]
            squares += z * z
        factor = sqrt(width / squares)
        store(norm, width, block, factor)
    for j in range(width):
        z = (load(y, j, block) + bias[j]) * factor
        store(norm, j, block, z)
        store(y, j, block, where_less(z, 0.0, 0.0, z))


@inner
def backward(gradient: Matrix, norm: Matrix, block: int, is_on: bool) -> None:
    """Take `gradient`, in place, back through `forward`."""
    width, along = len(gradient), full(0.0)
    for j in range(width):
        z = load(norm, j, block)
        g = where_less(0.0, z, load(gradient, j, block), 0.0)
        store(gradient, j, block, g)
        along += g * z
    if is_on:  # nothing flows along the output, whose length is fixed
        along, factor = along / width, load(norm, width, block)
        for j in range(width):
            g = load(gradient, j, block) - load(norm, j, block) * along
            store(gradient, j, block, g * factor)
