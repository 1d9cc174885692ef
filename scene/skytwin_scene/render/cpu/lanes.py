"""Sixteen float32 values as one value of a kernel, so that its vector instructions are certain.

Lanes add, subtract, multiply and divide, with each other and with floats. A comparison gives an
integer with a bit for each lane. LLVM maps them to whichever vectors the processor has. Loads and
stores check no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
Lanes: TypeAlias = Any

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)
_ARITHMETIC = {
    operator.add: "fadd",
    operator.iadd: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
}
_COMPARISONS = {operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">="}
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_TYPE = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _shuffled(builder: Any, vector: Any, places: list[int], more: Any = None) -> Any:
    order = ir.Constant(ir.VectorType(ir.IntType(32), len(places)), places)
    return builder.shuffle_vector(vector, more or vector, order)


def _repeated(builder: Any, value: Any) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, LANES), None)
    return _shuffled(builder, builder.insert_element(blank, value, ir.IntType(32)(0)), [0] * LANES)


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    """Return the values as lanes. A float is repeated in each."""
    return [
        value if kind == _TYPE else _repeated(builder, context.cast(builder, value, kind, types.f4))
        for kind, value in zip(kinds, values, strict=True)
    ]


def _pointer(context: Any, builder: Any, kind: Any, array: Any, at: Any, count: int) -> Any:
    """Return a pointer to `count` items of a contiguous array, from its flat index `at`."""
    if kind.layout != "C":
        raise TypeError("Lanes need a contiguous array.")
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [at])
    vector = ir.VectorType(context.get_data_type(kind.dtype), count)
    return builder.bitcast(first, vector.as_pointer())


def _define_operator(function: Callable[..., Any]) -> None:
    def result(left: Any, right: Any) -> Any:
        if _TYPE not in (left, right):
            return None
        return _TYPE if function in _ARITHMETIC else types.int64

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right = _operands(context, builder, signature.args, values)
        if function in _ARITHMETIC:
            return getattr(builder, _ARITHMETIC[function])(left, right, flags=["contract"])
        bits = builder.fcmp_ordered(_COMPARISONS[function], left, right)
        return builder.zext(builder.bitcast(bits, ir.IntType(LANES)), ir.IntType(64))

    type_callable(function)(lambda context: result)
    for kinds in (_LanesType, _LanesType), (_LanesType, types.Float), (types.Float, _LanesType):
        lower_builtin(function, *kinds)(emit)


for _function in (*_ARITHMETIC, *_COMPARISONS):
    _define_operator(_function)


def _elementwise(name: str) -> Callable[..., Any]:
    def typed(_: Any, lanes: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            kind, symbol = ir.FunctionType(_FLOATS, [_FLOATS]), f"llvm.{name}.v{LANES}f32"
            function = cgutils.get_or_insert_function(builder.module, kind, symbol)
            return builder.call(function, values)

        return _TYPE(lanes), emit

    return _intrinsic(typed)


def _choice(comparison: str) -> Callable[..., Any]:
    def typed(_: Any, first: Any, second: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            left, right = _operands(context, builder, signature.args, values)
            return builder.select(builder.fcmp_ordered(comparison, left, right), left, right)

        return _TYPE(first, second), emit

    return _intrinsic(typed)


sqrt, floor, ceil = _elementwise("sqrt"), _elementwise("floor"), _elementwise("ceil")
minimum, maximum = _choice("<"), _choice(">")
"""Where either value is NaN, these give the second."""


@_intrinsic
def masked(_: Any, bits: Any, lanes: Any) -> Any:
    """Return the lanes whose bit is set, and 0 for the others."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        low = builder.trunc(values[0], ir.IntType(LANES))
        chosen = builder.bitcast(low, ir.VectorType(ir.IntType(1), LANES))
        return builder.select(chosen, values[1], ir.Constant(_FLOATS, None))

    return _TYPE(types.int64, lanes), emit


@_intrinsic
def frexp(_: Any, lanes: Any) -> Any:
    """Return m and e such that each positive value is m × 2 ** e, with m from √½ to √2."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits, shift = builder.bitcast(values[0], _INTS), ir.Constant(_INTS, [23] * LANES)
        power = builder.ashr(builder.sub(bits, ir.Constant(_INTS, [0x3F3504F3] * LANES)), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(power, shift)), _FLOATS)
        parts = mantissa, builder.sitofp(power, _FLOATS)
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_TYPE, 2)(lanes), emit


@_intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """Return the lanes that start at a flat index."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, array, values[0], values[1], LANES), align=4)

    return _TYPE(array, types.int64), emit


@_intrinsic
def load_rows(_: Any, array: Any, row: Any, origin: Any) -> Any:
    """Return lanes for each column of sixteen rows, less a tuple with an item for each column.

    The subtraction comes before any rounding to float32.
    """
    width, exact = len(origin), max(array.dtype, origin.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        at = builder.mul(values[1], values[1].type(width))
        pointer = _pointer(context, builder, array, values[0], at, width * LANES)
        rows, columns = builder.load(pointer, align=4), []
        for place, offset in enumerate(cgutils.unpack_tuple(builder, values[2])):
            offsets = _repeated(builder, context.cast(builder, offset, origin.dtype, exact))
            column = _shuffled(builder, rows, list(range(place, width * LANES, width)))
            column = builder.fsub(builder.fpext(column, offsets.type), offsets)
            columns.append(builder.fptrunc(column, _FLOATS))
        return context.make_tuple(builder, signature.return_type, columns)

    return types.UniTuple(_TYPE, width)(array, types.int64, origin), emit


@_intrinsic
def store_rows(_: Any, array: Any, at: Any, columns: Any) -> Any:
    """Write sixteen rows from a flat index, given a tuple of lanes with one for each column.

    For an array of integers, the values are cut to whole numbers.
    """
    count = LANES * len(columns)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = cgutils.unpack_tuple(builder, values[2])
        if isinstance(array.dtype, types.Integer):
            whole = ir.VectorType(context.get_data_type(array.dtype), LANES)
            parts = [builder.trunc(builder.fptosi(part, _INTS), whole) for part in parts]
        while len(parts) > 1:
            pairs = zip(parts[::2], [*parts[1::2], parts[-1]], strict=False)
            parts = [_shuffled(builder, a, list(range(2 * a.type.count)), b) for a, b in pairs]
        places = [item % len(columns) * LANES + item // len(columns) for item in range(count)]
        pointer = _pointer(context, builder, array, values[0], values[1], count)
        builder.store(_shuffled(builder, parts[0], places), pointer, align=1)

    return types.none(array, types.int64, columns), emit


@_intrinsic
def copy(_: Any, source: Any, start: Any, target: Any, at: Any, count: Any) -> Any:
    """Copy a constant number of items at once, between flat indices of two arrays."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        origin = _pointer(context, builder, source, values[0], values[1], count.literal_value)
        place = _pointer(context, builder, target, values[2], values[3], count.literal_value)
        builder.store(builder.load(origin, align=1), place, align=1)

    return types.none(source, types.int64, target, types.int64, count), emit


@_intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    """Start to bring the item at a flat index into the processor's cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, array, values[0], values[1], 1)
        word = ir.IntType(32)
        inputs = builder.bitcast(pointer, cgutils.voidptr_t), word(0), word(3), word(1)
        kind = ir.FunctionType(ir.VoidType(), [each.type for each in inputs])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), inputs
        )

    return types.none(array, types.int64), emit
