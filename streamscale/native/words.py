"""Processor instructions on 64-bit words that numba has no name for."""

from typing import Any

from llvmlite import ir
from numba import extending, types

REACH = 32

_BYTES = ir.VectorType(ir.IntType(8), REACH)
_WORD, _DOUBLE_WORD = ir.IntType(64), ir.IntType(128)
_intrinsic: Any = extending.intrinsic
_u64 = types.uint64


def _load(typing: Any, data: Any, at: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = context.make_array(data)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(start, [values[1]]), _WORD.as_pointer())
        return builder.load(address, align=1, typ=_WORD)

    return _u64(data, types.intp), lower


def _find(typing: Any, data: Any, at: Any, byte: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = context.make_array(data)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(start, [values[1]]), _BYTES.as_pointer())
        wanted = builder.insert_element(_BYTES(None), values[2], _WORD(0))
        wanted = builder.shuffle_vector(wanted, wanted, ir.VectorType(ir.IntType(32), REACH)(None))
        equal = builder.icmp_unsigned("==", builder.load(address, align=1, typ=_BYTES), wanted)
        first = builder.cttz(builder.bitcast(equal, ir.IntType(REACH)), ir.IntType(1)(0))
        return builder.add(values[1], builder.zext(first, _WORD))

    return types.intp(data, types.intp, types.uint8), lower


def _zeros(side: str) -> Any:
    def count(typing: Any, word: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return getattr(builder, side)(values[0], ir.IntType(1)(0))

        return types.int64(_u64), lower

    return count


def _product(typing: Any, a: Any, b: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        full = builder.mul(*[builder.zext(value, _DOUBLE_WORD) for value in values])
        halves = [builder.trunc(builder.lshr(full, _DOUBLE_WORD(by)), _WORD) for by in (64, 0)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(_u64, 2)(_u64, _u64), lower


def _as_float(typing: Any, word: Any) -> Any:
    return types.float64(_u64), lambda _, builder, __, v: builder.bitcast(v[0], ir.DoubleType())


load = _intrinsic(_load)  # (bytes, at): eight of them, the first lowest. They must all exist.
find = _intrinsic(_find)  # (bytes, at, byte): its next place, or at + REACH if it is no nearer.
leading_zeros = _intrinsic(_zeros("ctlz"))
trailing_zeros = _intrinsic(_zeros("cttz"))
product = _intrinsic(_product)  # (a, b): its high word and its low word.
as_float = _intrinsic(_as_float)  # (word): the float with these bits.
