"""The inner loops of SGD on a dense row, eight floats at a time, written in LLVM's own language.

Left to itself, the compiler vectorises neither a sum nor the last few features of a row. The plain
twins of `dot` and `descend` are the scalar loops in `models/linear/sgd.py`. Each operation rounds
as it does there, so results depend neither on the path nor on the processor. The arrays of weights
must be padded to a multiple of `LANES`.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

LANES = 8

_VECTOR, _INT = ir.VectorType(ir.DoubleType(), LANES), ir.IntType(32)
_ZERO = _VECTOR(None)


def _intrinsic(result: Any) -> Callable[[Any], Any]:
    """Make a function that builds code callable from kernels. It gets arrays as structures."""

    def decorate(build: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = cgutils.unpack_tuple(builder, values[0])
            arguments = [
                context.make_array(kind)(context, builder, x) if hasattr(kind, "ndim") else x
                for kind, x in zip(signature.args[0], given, strict=True)
            ]
            return build(builder, *arguments)

        def typer(typing: Any, *kinds: Any) -> Any:
            return result(types.StarArgTuple.from_types(kinds)), lower

        return extending.intrinsic(typer)

    return decorate


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _shuffled(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, LANES)(lanes))


def _in_every_lane(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT(0))
    return _shuffled(builder, first, [0] * LANES)


def _total(builder: Any, sums: Any) -> Any:
    for distance in 4, 2, 1:
        sums = builder.fadd(sums, _shuffled(builder, sums, [i ^ distance for i in range(LANES)]))
    return builder.extract_element(sums, _INT(0))


@contextlib.contextmanager
def _each_vector(builder: Any, x: Any, *others: Any) -> Iterator[list[Any]]:
    """Loop over a row. Yield its next values, with 0 for a missing one and past its end, and the
    addresses of the same places in the other arrays."""
    index = x.nitems.type
    with cgutils.for_range_slice(builder, index(0), x.nitems, index(LANES)) as (at, _):
        address, *addresses = (
            builder.bitcast(builder.gep(array.data, [at]), _VECTOR.as_pointer())
            for array in (x, *others)
        )
        left = _in_every_lane(builder, builder.sub(x.nitems, at))
        inside = builder.icmp_signed("<", left.type(list(range(LANES))), left)
        loading = address, _INT(8), inside, _ZERO
        values = _call(builder, "llvm.masked.load.v8f64.p0", _VECTOR, *loading)
        yield [builder.select(builder.fcmp_ordered("!=", values, _ZERO), values, _ZERO), *addresses]


@_intrinsic(types.float64)
def dot(builder: Any, w: Any, x: Any, bias: Any) -> Any:
    sums = cgutils.alloca_once_value(builder, builder.insert_element(_ZERO, bias, _INT(0)))
    with _each_vector(builder, x, w) as (values, w_at):
        products = builder.fmul(builder.load(w_at, align=8), values)
        builder.store(builder.fadd(builder.load(sums), products), sums)
    return _total(builder, builder.load(sums))


@_intrinsic(types.boolean)
def descend(builder: Any, w: Any, squares: Any, x: Any, error: Any, optimizer: Any) -> Any:
    rate, l2, adagrad = cgutils.unpack_tuple(builder, optimizer)
    has_l2 = builder.fcmp_ordered("!=", l2, l2.type(0))
    rate, l2, error = (_in_every_lane(builder, value) for value in (rate, l2, error))
    non_finite, move = (cgutils.alloca_once_value(builder, _ZERO) for _ in range(2))
    with _each_vector(builder, x, w, squares) as (values, w_at, squares_at):
        weights, total = (builder.load(address, align=8) for address in (w_at, squares_at))
        # An error that is not finite must not reach the weights beside the row's: none undoes that.
        is_set = builder.fcmp_ordered("!=", values, _ZERO)
        builder.store(builder.select(is_set, builder.fmul(error, values), _ZERO), move)
        with builder.if_then(has_l2):
            penalty = builder.select(is_set, builder.fmul(l2, weights), _ZERO)
            builder.store(builder.fadd(builder.load(move), penalty), move)
        gradient = builder.load(move)
        builder.store(builder.fmul(rate, gradient), move)
        with builder.if_then(adagrad):
            grown = builder.fadd(total, builder.fmul(gradient, gradient))
            builder.store(grown, squares_at, align=8)
            root = _call(builder, "llvm.sqrt.v8f64", _VECTOR, grown)
            builder.store(builder.fdiv(builder.load(move), root), move)
        weights = builder.fsub(weights, builder.load(move))
        builder.store(weights, w_at, align=8)
        nan_unless_finite = builder.fmul(
            builder.fsub(weights, weights), builder.load(squares_at, align=8)
        )
        builder.store(builder.fadd(builder.load(non_finite), nan_unless_finite), non_finite)
    return builder.fcmp_unordered(
        "!=", _total(builder, builder.load(non_finite)), ir.DoubleType()(0)
    )


@_intrinsic(types.none)
def prefetch(builder: Any, array: Any) -> Any:
    """Start to bring the start of an array into the cache. The processor fetches the next rows
    too late by itself, and in a shuffled order not at all. The plain twin is to do nothing."""
    first = builder.bitcast(array.data, ir.DoubleType().as_pointer())
    for line in range(5):
        address = builder.gep(first, [_INT(line * LANES)])
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *map(_INT, (0, 3, 1)))
    return ir.IntType(8).as_pointer()(None)
