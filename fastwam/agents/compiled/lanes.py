"""A Numba type for 16 float32 values that are computed on at once, and matrices made of them.

Numba vectorises only simple innermost loops. This type is LLVM's own vector, which becomes
whatever registers the processor has. It takes `+`, `-`, `*` and `/`, with itself or with a number.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from fastwam.agents.compiled.jit import inner, intrinsic

WIDTH = 16
Lanes = Any  # for annotations: the type exists only in compiled code
Matrix = np.ndarray

_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(ir.IntType(32), WIDTH)
_FUSED = ["contract"]  # lets a product and a sum become one instruction


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """Repeat a number in every lane."""
    if kind == _LANES:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _lanewise(build: Callable[..., Any]) -> Callable[..., Any]:
    """Turn `build(builder, *vectors)` into a lowering that takes numbers too."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        typed = zip(values, signature.args, strict=True)
        return build(builder, *(_as_vector(context, builder, *pair) for pair in typed))

    return lower


def _define_operator(name: str, instruction: str) -> None:
    lower = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSED))
    for function in (getattr(operator, name), getattr(operator, f"i{name}")):
        type_callable(function)(lambda _: lambda a, b: _LANES if _LANES in (a, b) else None)
        for kinds in ((_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES)):
            lower_builtin(function, *kinds)(lower)


for _names in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(*_names)


def _llvm_function(name: str) -> Any:
    def build(builder: Any, x: Any) -> Any:
        kind = ir.FunctionType(_FLOATS, [_FLOATS])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
        return builder.call(function, [x])

    return intrinsic(lambda _, x: (_LANES(x), _lanewise(build)))


sqrt, log, _floor = map(_llvm_function, ("sqrt", "log", "floor"))


@intrinsic
def full(_: Any, number: Any) -> Any:
    """Return `number` in every lane."""
    return _LANES(number), _lanewise(lambda _, vector: vector)


@intrinsic
def where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return `then if a < b else otherwise` in each lane."""

    def build(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return _LANES(a, b, then, otherwise), _lanewise(build)


@intrinsic
def add_lanes(_: Any, x: Any) -> Any:
    """Return the sum of the lanes, as a number."""

    def build(builder: Any, x: Any) -> Any:
        for half in (8, 4, 2, 1):
            moved = _INTEGERS([lane ^ half for lane in range(WIDTH)])
            x = builder.fadd(x, builder.shuffle_vector(x, x, moved))
        return builder.extract_element(x, ir.IntType(32)(0))

    return types.float32(x), _lanewise(build)


@intrinsic
def _power_of_two(_: Any, exponent: Any) -> Any:
    def build(builder: Any, exponent: Any) -> Any:
        biased = builder.add(builder.fptosi(exponent, _INTEGERS), _INTEGERS([127] * WIDTH))
        return builder.bitcast(builder.shl(biased, _INTEGERS([23] * WIDTH)), _FLOATS)

    return _LANES(exponent), _lanewise(build)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, values[0])
    pointer = cgutils.get_item_pointer(context, builder, kind, array, values[1:3])
    return builder.bitcast(pointer, _FLOATS.as_pointer())


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Return `matrix[row, column : column + WIDTH]`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4, typ=_FLOATS)

    return _LANES(matrix, types.intp, types.intp), lower


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """Set `matrix[row, column : column + WIDTH]`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, signature, values), align=4)

    return types.void(matrix, types.intp, types.intp, _LANES), lower


@inner
def clamp(x: Lanes, low: float, high: float) -> Lanes:
    return where_less(x, low, low, where_less(high, x, high, x))


@inner
def exp(x: Lanes) -> Lanes:
    """To float32's precision, from -80 to 80. The C library's takes one value at a time."""
    x = clamp(x, -80.0, 80.0)
    n = _floor(x * 1.442695041 + 0.5)
    r = x - n * 0.693359375 + n * 2.12194440e-4  # x - n ln 2, in two parts to keep its digits
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * _power_of_two(where_less(n, 128, n, 0))  # a NaN has no integer


@inner
def matrix(rows: int, columns: int) -> Matrix:
    """Allocate whole blocks of lanes for `columns`, aligned to the cache's lines.

    Each row has one block to spare. Were the rows a power of two apart, the blocks of one column
    would all compete for the same few places in the cache.
    """
    stride = (columns + WIDTH - 1) // WIDTH * WIDTH + WIDTH
    memory = np.empty(rows * stride + WIDTH, np.float32)
    start = -np.intp(memory.ctypes.data) // 4 % WIDTH
    return memory[start : start + rows * stride].reshape(rows, stride)


@inner
def span(x: Matrix) -> int:
    """Return the columns that a `matrix` has in whole blocks."""
    return int(x.shape[1] - WIDTH)


@inner
def clear(x: Matrix, start: int) -> None:
    """Zero the columns from `start` on."""
    for row in range(len(x)):
        for column in range(start, span(x)):
            x[row, np.uintp(column)] = 0


@inner
def transpose(x: np.ndarray, count: int, out: Matrix) -> None:
    """Write the first `count` columns of `x` to as many rows of `out`, and zero the lanes left."""
    for row in range(count):
        store(out, row, span(out) - WIDTH, full(0.0))
    for start in range(0, count, WIDTH):
        for column in range(len(x)):
            for row in range(start, min(start + WIDTH, count)):
                out[np.uintp(row), column] = x[column, np.uintp(row)]
