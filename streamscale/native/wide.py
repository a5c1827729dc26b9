"""Two instructions on 64-bit words that numba has no name for."""

from typing import Any

from llvmlite import ir
from numba import extending, types

_WORD, _TWO_WORDS = ir.IntType(64), ir.IntType(128)


@extending.intrinsic  # type: ignore[untyped-decorator]
def product(typing: Any, a: Any, b: Any) -> Any:
    """Return the high and the low word of a 128-bit product."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = builder.mul(*(builder.zext(value, _TWO_WORDS) for value in values))
        words = [builder.trunc(x, _WORD) for x in (builder.lshr(whole, _TWO_WORDS(64)), whole)]
        return context.make_tuple(builder, signature.return_type, words)

    return types.UniTuple(types.uint64, 2)(types.uint64, types.uint64), lower


@extending.intrinsic  # type: ignore[untyped-decorator]
def leading_zeros(typing: Any, word: Any) -> Any:
    """Return how many of a word's highest bits are 0, which is 64 for 0."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctlz(values[0], ir.IntType(1)(0))

    return types.int64(types.uint64), lower
