"""Eight doubles held in vector registers, for the inner loops of kernels.

numba's own vectoriser does badly on loops as short as a posterior's window, and its exp is scalar.
Each function's Python body says what it means, and is what runs when the JIT is off.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from ogive.arrays import Floats

LANES = 8
Lanes = Floats

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_CONTRACT = ("contract",)  # fuse multiply and add, but keep the order written here
_LOWEST_EXPONENT = -200.0  # keeps products of weights clear of slow subnormal numbers

Function = TypeVar("Function", bound=Callable[..., Any])


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_lanes = _LanesType("lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _compiled_as(
    emit: Callable[..., Any], result: Any, *kinds: Any
) -> Callable[[Function], Function]:
    """Compile calls whose arguments are of these kinds to `emit(builder, *values)`."""

    def register(function: Function) -> Function:
        class Typing(AbstractTemplate):  # type: ignore[misc]
            key = function

            def generic(self, arguments: Any, keywords: Any) -> Any:
                fits = len(arguments) == len(kinds) and all(map(isinstance, arguments, kinds))
                dense = all(getattr(argument, "layout", "C") == "C" for argument in arguments)
                return result(*arguments) if fits and dense else None

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            def operand(kind: Any, value: Any) -> Any:
                if isinstance(kind, types.Array):
                    return context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Integer):
                    return context.cast(builder, value, kind, types.intp)
                return _broadcast(builder, value) if kind == types.float64 else value

            value = emit(builder, *map(operand, signature.args, values))
            return context.get_dummy_value() if result is types.void else value

        infer_global(function, types.Function(Typing))
        lower_builtin(function, *kinds)(lower)
        return function

    return register


def _constant(value: float) -> Any:
    return ir.Constant(_VECTOR, [value] * LANES)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(vector, vector, mask)


def _broadcast(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(_constant(0.0), scalar, ir.IntType(32)(0))
    return _shuffle(builder, first, [0] * LANES)


def _slid(step: int) -> Callable[..., Any]:
    order = [lane + step if 0 <= lane + step < LANES else LANES for lane in range(LANES)]
    mask = ir.Constant(ir.VectorType(ir.IntType(32), LANES), order)
    return lambda builder, vector: builder.shuffle_vector(vector, _constant(0.0), mask)


def _address(builder: Any, data: Any, at: Any) -> Any:
    return builder.bitcast(builder.gep(data, [at]), _VECTOR.as_pointer())


def _add(builder: Any, left: Any, right: Any) -> Any:
    return builder.fadd(left, right, flags=_CONTRACT)


def _subtract(builder: Any, left: Any, right: Any) -> Any:
    return builder.fsub(left, right, flags=_CONTRACT)


def _multiply(builder: Any, left: Any, right: Any) -> Any:
    return builder.fmul(left, right, flags=_CONTRACT)


def _greater(builder: Any, left: Any, right: Any) -> Any:
    return _where_greater(builder, left, right, left, right)


def _where_greater(builder: Any, left: Any, right: Any, chosen: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), chosen, otherwise)


def _folded(combine: Callable[..., Any]) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        while (half := vector.type.count // 2) > 0:
            low, high = list(range(half)), list(range(half, 2 * half))
            vector = combine(
                builder, _shuffle(builder, vector, low), _shuffle(builder, vector, high)
            )
        return builder.extract_element(vector, ir.IntType(32)(0))

    return emit


def _exponential(builder: Any, vector: Any) -> Any:
    """2ⁿ times a Taylor series in the remainder, whose size is at most ln(2) / 2."""
    vector = _greater(builder, _constant(_LOWEST_EXPONENT), vector)
    rounding = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(_VECTOR, [_VECTOR]), f"llvm.rint.v{LANES}f64"
    )
    power = builder.call(rounding, [_multiply(builder, vector, _constant(1 / math.log(2)))])
    rest = _subtract(builder, vector, _multiply(builder, power, _constant(math.log(2))))
    # Even and odd terms run side by side, which halves the chain of dependent steps.
    square = _multiply(builder, rest, rest)
    halves = []
    for top in (10, 11):
        series = _constant(1 / math.factorial(top))
        for degree in range(top - 2, -1, -2):
            term = _constant(1 / math.factorial(degree))
            series = _add(builder, _multiply(builder, series, square), term)
        halves.append(series)
    series = _add(builder, halves[0], _multiply(builder, halves[1], rest))
    # Adding 2⁵² + 1023 leaves the biased exponent in the low bits.
    bits = ir.VectorType(ir.IntType(64), LANES)
    biased = builder.bitcast(_add(builder, power, _constant(2.0**52 + 1023)), bits)
    scale = builder.bitcast(builder.shl(biased, ir.Constant(bits, [52] * LANES)), _VECTOR)
    return _multiply(builder, series, scale)


def _load(builder: Any, data: Any, at: Any) -> Any:
    return builder.load(_address(builder, data, at), align=8, typ=_VECTOR)


def _store(builder: Any, data: Any, at: Any, vector: Any) -> Any:
    return builder.store(vector, _address(builder, data, at), align=8)


@_compiled_as(_load, _lanes, types.Array, types.Integer)
def load(array: Floats, at: int) -> Lanes:
    """The eight values from a flat position in a contiguous array."""
    return array.reshape(-1)[at : at + LANES].copy()


@_compiled_as(_store, types.void, types.Array, types.Integer, _LanesType)
def store(array: Floats, at: int, values: Lanes) -> None:
    array.reshape(-1)[at : at + LANES] = values


@_compiled_as(lambda builder, broadcast: broadcast, _lanes, types.Float)
def splat(value: float) -> Lanes:
    return np.full(LANES, value)


@_compiled_as(_slid(-1), _lanes, _LanesType)
def from_previous(values: Lanes) -> Lanes:
    return np.append(0.0, values[:-1])


@_compiled_as(_slid(1), _lanes, _LanesType)
def from_next(values: Lanes) -> Lanes:
    return np.append(values[1:], 0.0)


@_compiled_as(_folded(_add), types.float64, _LanesType)
def total(values: Lanes) -> float:
    return float(values.sum())


@_compiled_as(_folded(_greater), types.float64, _LanesType)
def largest(values: Lanes) -> float:
    return float(values.max())


@_compiled_as(_greater, _lanes, _LanesType, _LanesType)
def maximum(left: Lanes, right: Lanes) -> Lanes:
    return np.maximum(left, right)


@_compiled_as(_where_greater, _lanes, *[_LanesType] * 4)
def where_greater(left: Lanes, right: Lanes, chosen: Lanes, otherwise: Lanes) -> Lanes:
    return np.where(left > right, chosen, otherwise)


@_compiled_as(_exponential, _lanes, _LanesType)
def exp(values: Lanes) -> Lanes:
    """Good to about 1e-14, for values up to 700."""
    return np.exp(np.maximum(values, _LOWEST_EXPONENT))


for _operator, _emit in (
    (operator.add, _add),
    (operator.sub, _subtract),
    (operator.mul, _multiply),
):
    for _kinds in ((_LanesType, _LanesType), (_LanesType, types.Float), (types.Float, _LanesType)):
        _compiled_as(_emit, _lanes, *_kinds)(_operator)
