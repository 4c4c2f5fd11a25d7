"""One member of an `EnsembleMLP`: its two passes and its AdamW step, on PyTorch's own memory."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.np.numpy_support import carray

from fastwam.agents.compiled.jit import inner, intrinsic
from fastwam.agents.compiled.lanes import (
    WIDTH,
    Matrix,
    full,
    load,
    matrix,
    span,
    sqrt,
    store,
    transpose,
    where_less,
)

F = np.float32

# These are NumPy's integers, because Numba compiles a function anew for each of Python's constants.
_INDICES: Any = np.arange(4)
ONLINE, FOLLOWER, MEAN, SQUARE = _INDICES  # an ensemble's four sets of tensors
WEIGHT, BIAS = _INDICES[:2]
FIRST = _INDICES[0]  # member or layer


class Ensemble(NamedTuple):
    """Addresses stand for the tensors, so that one compiled kernel serves networks of any depth.

    Attributes:
        addresses: (set, layer, weight or bias). The sets are the parameters, the target or average
            that follows them, and AdamW's two moments.
        sizes: The widths of the input, of each hidden layer, and of the output.
    """

    addresses: np.ndarray
    sizes: np.ndarray
    input_gains: np.ndarray
    members: int
    layer_norm: bool


class Descent(NamedTuple):
    """AdamW's settings, and how far each step moves the follower."""

    learning_rate: float
    weight_decay: float
    follow_rate: float


class Tape(NamedTuple):
    """What the backward pass needs from the forward pass, by layer."""

    inputs: list[Matrix]  # and last, the network's output
    norms: list[Matrix]  # each hidden layer before its ReLU, above a row of its scale factors


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    kind = types.CPointer(types.float32)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(kind))

    return kind(address), lower


@inner
def _tensor(net: Ensemble, member: int, tensors: int, layer: int, part: int) -> np.ndarray:
    """Return a weight, (in, out), or a bias, (1, out)."""
    shape = (net.members, net.sizes[layer] if part == WEIGHT else 1, net.sizes[layer + 1])
    array: np.ndarray = carray(_pointer(net.addresses[tensors, layer, part]), shape)[member]
    return array


@inner
def _multiply(a: np.ndarray, b: Matrix, out: Matrix, block: int) -> None:
    """Set one block of columns of `out` to `a @ b`.

    Six rows' sums stay in registers. At these sizes that beats a BLAS, which first copies both
    matrices into its own layout.
    """
    last = len(out) - 1
    for i0 in range(0, len(out), 6):
        i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
        i4, i5 = min(i0 + 4, last), min(i0 + 5, last)
        s0 = s1 = s2 = s3 = s4 = s5 = full(0.0)
        for k in range(len(b)):
            x = load(b, k, block)
            s0, s1, s2 = s0 + a[i0, k] * x, s1 + a[i1, k] * x, s2 + a[i2, k] * x
            s3, s4, s5 = s3 + a[i3, k] * x, s4 + a[i4, k] * x, s5 + a[i5, k] * x
        store(out, i0, block, s0)
        store(out, i1, block, s1)
        store(out, i2, block, s2)
        store(out, i3, block, s3)
        store(out, i4, block, s4)
        store(out, i5, block, s5)


@inner
def _scaled(x: Matrix, gains: np.ndarray) -> Matrix:
    y = matrix(len(x), span(x))
    for j in range(len(x)):
        for block in range(0, span(x), WIDTH):
            store(y, j, block, gains[j] * load(x, j, block))
    return y


@inner
def forward(net: Ensemble, member: int, tensors: int, x: Matrix) -> Tape:
    """Pass (in, B) through the `ONLINE` or the `FOLLOWER` tensors."""
    x = _scaled(x, net.input_gains)
    inputs, norms = [x], [x][:0]
    hidden_layers = len(net.sizes) - 2
    for layer in range(hidden_layers + 1):
        weight = _tensor(net, member, tensors, layer, WEIGHT).T
        bias = _tensor(net, member, tensors, layer, BIAS)[0]
        width, is_hidden = len(bias), layer < hidden_layers
        is_normalised = is_hidden and net.layer_norm
        y = matrix(width, span(x))
        norm = matrix(width + 1, span(x)) if is_normalised else y
        for block in range(0, span(x), WIDTH):
            _multiply(weight, x, y, block)
            factor = full(1.0)
            if is_normalised:
                squares = full(1e-12)
                for j in range(width):
                    z = load(y, j, block) + bias[j]
                    squares += z * z
                factor = sqrt(width / squares)
                store(norm, width, block, factor)
            for j in range(width):
                z = (load(y, j, block) + bias[j]) * factor
                store(norm, j, block, z)
                if is_hidden:
                    store(y, j, block, where_less(z, 0.0, 0.0, z))
        inputs.append(y)
        norms.append(norm)
        x = y
    return Tape(inputs, norms)


@inner
def _backward(net: Ensemble, member: int, tape: Tape, layer: int, gradient: Matrix) -> Matrix:
    """Take the gradient at the output of `layer`'s linear map to that of the layer below."""
    weight = _tensor(net, member, ONLINE, layer, WEIGHT)
    norm, width = tape.norms[layer - 1], len(weight)
    below = matrix(width, span(gradient))
    for block in range(0, span(gradient), WIDTH):
        _multiply(weight, gradient, below, block)
        along = full(0.0)
        for j in range(width):
            z = load(norm, j, block)
            g = where_less(0.0, z, load(below, j, block), 0.0)
            store(below, j, block, g)
            along += g * z
        if net.layer_norm:  # nothing flows along the output, whose length is fixed
            along, factor = along / width, load(norm, width, block)
            for j in range(width):
                g = load(below, j, block) - load(norm, j, block) * along
                store(below, j, block, g * factor)
    return below


@inner
def input_gradient(net: Ensemble, member: int, tape: Tape, gradient: Matrix, start: int) -> Matrix:
    """Backpropagate (out, B) to the input's rows from `start` on."""
    for layer in range(len(net.sizes) - 2, 0, -1):
        gradient = _backward(net, member, tape, layer, gradient)
    weight = _tensor(net, member, ONLINE, FIRST, WEIGHT)[start:]
    by_input = matrix(len(weight), span(gradient))
    for block in range(0, span(gradient), WIDTH):
        _multiply(weight, gradient, by_input, block)
    return _scaled(by_input, net.input_gains[start:])


@inner
def descend(
    net: Ensemble, member: int, tape: Tape, gradient: Matrix, size: int, step: float, how: Descent
) -> None:
    """Backpropagate the first `size` samples of (out, B), and take AdamW's `step`-th step."""
    for layer in range(len(net.sizes) - 2, -1, -1):
        x, width = tape.inputs[layer], len(gradient)
        by_sample = matrix(size, width)
        transpose(gradient, size, by_sample)
        by_weight, by_bias = matrix(len(x), width), matrix(1, width)
        for block in range(0, width, WIDTH):
            _multiply(x, by_sample, by_weight, block)
            total = full(0.0)
            for sample in range(size):
                total += load(by_sample, sample, block)
            store(by_bias, 0, block, total)
        if layer:  # before the weight changes
            gradient = _backward(net, member, tape, layer, gradient)
        for part, by_part in enumerate((by_weight, by_bias)):
            _adamw(net, member, layer, part, by_part, step, how)


@inner
def _adamw(
    net: Ensemble, member: int, layer: int, part: int, gradient: Matrix, step: float, how: Descent
) -> None:
    online = _tensor(net, member, ONLINE, layer, part)
    follower = _tensor(net, member, FOLLOWER, layer, part)
    means = _tensor(net, member, MEAN, layer, part)
    squares = _tensor(net, member, SQUARE, layer, part)
    stride, correction = F(how.learning_rate / (1 - 0.9**step)), F(1 / (1 - 0.999**step))
    kept, follow_rate = F(1 - how.learning_rate * how.weight_decay), F(how.follow_rate)
    for i in range(online.shape[0]):
        for j in range(online.shape[1]):
            # A dead unit's moments would decay into subnormal numbers, which are slow.
            g = gradient[i, j]
            mean = F(0.9) * means[i, j] + F(0.1) * g
            square = F(0.999) * squares[i, j] + (F(0.001) * g * g + F(1e-30))
            means[i, j], squares[i, j] = F(0) if abs(mean) < F(1e-25) else mean, square
            value = online[i, j] * kept - stride * mean / (np.sqrt(square * correction) + F(1e-8))
            online[i, j] = value
            follower[i, j] += follow_rate * (value - follower[i, j])
