"""One member of an `EnsembleMLP`: its two passes and its AdamW step, on PyTorch's own memory."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.np.numpy_support import carray

from fastwam.agents.compiled import batch_norm, layer_norm
from fastwam.agents.compiled.jit import inner, intrinsic
from fastwam.agents.compiled.lanes import (
    WIDTH,
    Matrix,
    clear,
    full,
    load,
    matrix,
    span,
    store,
    transpose,
)

F = np.float32

# These are NumPy's integers, because Numba compiles a function anew for each of Python's constants.
_INDICES: Any = np.arange(4)
ONLINE, FOLLOWER, MEAN, SQUARE = _INDICES  # an ensemble's four sets of tensors
WEIGHT, BIAS = _INDICES[:2]
FIRST = _INDICES[0]  # member or layer
RUNNING = _INDICES[0]  # as a count of samples: batch norm is to use its running statistics


class Ensemble(NamedTuple):
    """Addresses stand for the tensors, so that one compiled kernel serves networks of any depth.

    Attributes:
        addresses: (set, layer, weight or bias). The sets are the parameters, the target or average
            that follows them, and AdamW's two moments.
        sizes: The widths of the input, of each hidden layer, and of the output.
        statistics: Batch norm's running ones, of the parameters and of their follower.
    """

    addresses: np.ndarray
    sizes: np.ndarray
    members: int
    layer_norm: bool
    batch_norm: bool
    statistics: tuple[np.ndarray, np.ndarray]


class Descent(NamedTuple):
    """AdamW's settings, and how far each step moves the follower."""

    learning_rate: float
    weight_decay: float
    follow_rate: float


class Tape(NamedTuple):
    """What the backward pass needs from the forward pass, by layer."""

    inputs: list[Matrix]  # and last, the network's output
    norms: list[Matrix]  # what each input's norm left for its backward pass
    samples: int  # how many gave batch norm its statistics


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
def _statistics(net: Ensemble, member: int, tensors: int, layer: int) -> np.ndarray:
    """Return the running statistics of `layer`'s input."""
    start = 0
    for below in range(layer):
        start += net.sizes[below]
    running: np.ndarray = net.statistics[tensors][:, member, 0, start : start + net.sizes[layer]]
    return running


@inner
def forward(net: Ensemble, member: int, tensors: int, x: Matrix, size: int, count: int) -> Tape:
    """Pass the first `size` samples of (in, B) through the `ONLINE` or the `FOLLOWER` tensors.

    Batch norm takes its statistics from the first `count`, unless that is `RUNNING`.
    """
    if net.batch_norm:
        x, given = matrix(len(x), span(x)), x
        batch_norm.normalise(given, count, _statistics(net, member, tensors, FIRST), x)
    inputs, norms = [x], [x]
    for layer in range(len(net.sizes) - 1):
        weight = _tensor(net, member, tensors, layer, WEIGHT).T
        bias = _tensor(net, member, tensors, layer, BIAS)[0]
        is_hidden = layer < len(net.sizes) - 2
        y = matrix(len(bias), span(x) if is_hidden else size)
        is_normalised = is_hidden and (net.layer_norm or net.batch_norm)
        norm = matrix(len(y) + net.layer_norm, span(y)) if is_normalised else y
        for block in range(0, span(y), WIDTH):
            _multiply(weight, inputs[-1], y, block)
            if not is_hidden:
                for j in range(len(y)):
                    store(y, j, block, load(y, j, block) + bias[j])
            elif not net.batch_norm:
                layer_norm.forward(y, bias, block, net.layer_norm, norm)
        if is_hidden and net.batch_norm:
            batch_norm.normalise(y, count, _statistics(net, member, tensors, layer + 1), norm)
            batch_norm.activate(norm, bias, y)
        inputs.append(y)
        norms.append(norm)
    return Tape(inputs, norms, count)


@inner
def _backward(
    net: Ensemble, member: int, tape: Tape, layer: int, gradient: Matrix
) -> tuple[Matrix, Matrix]:
    """Take the gradient at the output of `layer`'s linear map to that of the layer below.

    Under batch norm, the second result is the gradient by the bias below, which follows the norm.
    """
    weight, norm = _tensor(net, member, ONLINE, layer, WEIGHT), tape.norms[layer]
    below, by_bias = matrix(len(weight), span(norm)), matrix(1, len(weight))
    for block in range(0, span(gradient), WIDTH):
        _multiply(weight, gradient, below, block)
        if not net.batch_norm:
            layer_norm.backward(below, norm, block, net.layer_norm)
    if net.batch_norm:
        clear(below, span(gradient))
        batch_norm.backward(below, norm, tape.inputs[layer], tape.samples, by_bias)
    return below, by_bias


@inner
def input_gradient(net: Ensemble, member: int, tape: Tape, gradient: Matrix, start: int) -> Matrix:
    """Backpropagate (out, B) to the input's rows from `start` on, under running statistics."""
    for layer in range(len(net.sizes) - 2, 0, -1):
        gradient = _backward(net, member, tape, layer, gradient)[0]
    weight = _tensor(net, member, ONLINE, FIRST, WEIGHT)[start:]
    by_input = matrix(len(weight), span(gradient))
    for block in range(0, span(gradient), WIDTH):
        _multiply(weight, gradient, by_input, block)
    if net.batch_norm:
        for j, factor in enumerate(batch_norm.factors(tape.norms[0])[start:]):
            for block in range(0, span(gradient), WIDTH):
                store(by_input, j, block, factor * load(by_input, j, block))
    return by_input


@inner
def descend(
    net: Ensemble, member: int, tape: Tape, gradient: Matrix, size: int, step: float, how: Descent
) -> None:
    """Backpropagate the first `size` samples of (out, B), and take AdamW's `step`-th step."""
    last, by_norms_bias = len(net.sizes) - 2, gradient
    clear(gradient, size)
    for layer in range(last, -1, -1):
        x, width = tape.inputs[layer], len(gradient)
        follows_norm = net.batch_norm and layer < last
        samples = tape.samples if follows_norm else size
        by_sample = matrix(samples, width)
        transpose(gradient, samples, by_sample)
        by_weight, by_bias = matrix(len(x), width), matrix(1, width)
        for block in range(0, width, WIDTH):
            _multiply(x, by_sample, by_weight, block)
            total = full(0.0)
            for sample in range(samples):
                total += load(by_sample, sample, block)
            store(by_bias, 0, block, load(by_norms_bias, 0, block) if follows_norm else total)
        if layer:  # before the weight changes
            gradient, by_norms_bias = _backward(net, member, tape, layer, gradient)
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
