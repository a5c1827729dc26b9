"""Eight floats at a time, for the loops that the compiler does not vectorise by itself.

Each operation rounds as its scalar form does, and is split up on narrower processors, so results
do not depend on the hardware. Those that take "a value" take a float or a vector.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 8

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)
_intrinsic: Any = extending.intrinsic


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_vector = _VectorType("streamscale.vector")
extending.register_model(_VectorType)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _VECTOR)
)


def _shuffled(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, LANES)(lanes))


def _spread(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INDEX(0))
    return _shuffled(builder, first, [0] * LANES)


def _lanes_where(builder: Any, comparison: str, index: Any) -> Any:
    lanes = ir.VectorType(index.type, LANES)(list(range(LANES)))
    return builder.icmp_signed(comparison, lanes, _spread(builder, index))


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _define(function: Any, instruction: str) -> None:
    @extending.type_callable(function)  # type: ignore[untyped-decorator]
    def result_type(context: Any) -> Any:
        return lambda a, b: _vector if _vector in (a, b) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*[_spread(builder, value) for value in values])

    for kinds in (_vector, _vector), (_vector, types.float64), (types.float64, _vector):
        extending.lower_builtin(function, *kinds)(lower)


for _function, _instruction in zip(
    (operator.add, operator.sub, operator.mul, operator.truediv),
    ("fadd", "fsub", "fmul", "fdiv"),
    strict=True,
):
    _define(_function, _instruction)


def _zeros(typing: Any) -> Any:
    return _vector(), lambda *_: _VECTOR(None)


def _load(typing: Any, array: Any, start: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=8, typ=_VECTOR)

    return _vector(array, types.intp), lower


def _load_rest(typing: Any, array: Any, start: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        size = context.make_array(array)(context, builder, values[0]).nitems
        inside = _lanes_where(builder, "<", builder.sub(size, values[1]))
        arguments = _address(context, builder, array, *values), _INDEX(8), inside, _VECTOR(None)
        return _call(builder, "llvm.masked.load.v8f64.p0", _VECTOR, *arguments)

    return _vector(array, types.intp), lower


def _store(typing: Any, array: Any, start: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=8)
        return context.get_dummy_value()

    return types.none(array, types.intp, vector), lower


def _in_lane(typing: Any, value: Any, lane: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        chosen = _lanes_where(builder, "==", values[1])
        return builder.select(chosen, _spread(builder, values[0]), _VECTOR(None))

    return _vector(types.float64, types.intp), lower


def _total(typing: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = values[0]
        for distance in 4, 2, 1:
            partners = _shuffled(builder, sums, [lane ^ distance for lane in range(LANES)])
            sums = builder.fadd(sums, partners)
        return builder.extract_element(sums, _INDEX(0))

    return types.float64(vector), lower


def _sqrt(typing: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = "llvm.sqrt.v8f64" if value == _vector else "llvm.sqrt.f64"
        return _call(builder, name, values[0].type, *values)

    return value(value), lower


def _where_set(typing: Any, test: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zero = values[0].type(None)
        return builder.select(builder.fcmp_ordered("!=", values[0], zero), values[1], zero)

    return value(test, value), lower


def _prefetch(typing: Any, array: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for line in range(5):
            start = context.get_constant(types.intp, line * LANES)
            address = _address(context, builder, array, values[0], start)
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *map(_INDEX, (0, 3, 1)))
        return context.get_dummy_value()

    return types.none(array), lower


prefetch = _intrinsic(_prefetch)  # (array): start to bring its first floats into the cache.
zeros = _intrinsic(_zeros)
load = _intrinsic(_load)  # (array, start): eight floats of a contiguous float64 array.
load_rest = _intrinsic(_load_rest)  # The same, with 0 for what lies past the array's end.
store = _intrinsic(_store)  # (array, start, vector)
in_lane = _intrinsic(_in_lane)  # (float, lane): a vector that is 0 in every other lane.
total = _intrinsic(_total)  # (vector): the sum of its lanes.
sqrt = _intrinsic(_sqrt)  # (value)
where_set = _intrinsic(_where_set)  # (test, value): the value, or 0 where the test is 0 or NaN.
