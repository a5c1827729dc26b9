"""Logistic regression, one row at a time.

Chunks, sparse rows and dict rows all take the same `step`, which is why they give the same bits.
`params` has the weights in row 0 and AdaGrad's accumulators in row 1, padded to whole vectors.
`slots` says which weight each value belongs to, in rising order.
"""

import math
from typing import Any

import numpy as np

from streamscale.arrays import Floats, Ints
from streamscale.native import simd
from streamscale.native.compiler import Direct, helper, kernel, row_kernel
from streamscale.native.simd import LANES

BIAS, BIAS_SQUARES, LOSS, LOSS_WEIGHT = range(4)  # In `totals`.
RATE, L2, ADAGRAD = range(3)  # In `rule`.

_CLIP = 1e-10
_AHEAD = 8  # Rows fetched early, which the processor does too late, and for a shuffle never.

Flags = np.ndarray[tuple[int, ...], np.dtype[np.bool_]]


@helper
def _is_gapless(slots: Ints) -> bool:
    return bool(len(slots) == 0 or slots[len(slots) - 1] == len(slots) - 1)


@helper
def margin(x: Floats, slots: Ints, params: Floats, totals: Floats) -> float:
    """Return w.x + b. Summing by slot modulo 8 makes the result the same whether a zero is stored
    or absent."""
    w, sums = params[0], simd.in_lane(totals[BIAS], 0)
    if _is_gapless(slots):
        for i in range(0, len(x), LANES):
            value = simd.load_rest(x, i)
            sums = sums + simd.load(w, i) * simd.where_set(value, value)
    else:
        for i in range(len(x)):
            sums = sums + simd.in_lane(w[slots[i]] * simd.where_set(x[i], x[i]), slots[i] % LANES)
    z: float = simd.total(sums)
    return z


@helper
def _descend(
    w: Any, squares: Any, x: Any, error: float, penalty: float, rate: float, adagrad: bool
) -> tuple[Any, Any]:
    """Return the next weight and accumulator: of one feature, or of a vector of them."""
    gradient = error * simd.where_set(x, x)
    if penalty != 0.0:
        gradient = gradient + simd.where_set(x, penalty * w)
    if not adagrad:
        return w - rate * gradient, squares
    squares = squares + gradient * gradient
    return w - rate * gradient / simd.sqrt(squares), squares


@helper
def likelihood(z: float, positive: bool, decay: float) -> float:
    """Return the clipped probability of the true label, where `decay` is exp(-abs(z))."""
    a = (1.0 if z >= 0.0 else decay) / (1.0 + decay)
    a = _CLIP if a < _CLIP else a
    a = 1.0 - _CLIP if a > 1.0 - _CLIP else a
    return (1.0 - positive) + (2.0 * positive - 1.0) * a  # A branch would be mispredicted.


@helper
def _add_loss(product: float, chance: float, weight: float, totals: Floats) -> float:
    """Count a row's loss. Rows of weight 1 share a logarithm, which is slow: `product` collects
    their likelihoods, and the caller adds what is left of it."""
    totals[LOSS_WEIGHT] += weight
    if weight != 1.0:
        totals[LOSS] -= weight * math.log(chance)
    elif product > 1e-250:
        return product * chance
    else:
        totals[LOSS] -= math.log(product * chance)
        return 1.0
    return product


@helper
def step(
    x: Floats,
    slots: Ints,
    positive: bool,
    weight: float,
    rule: Floats,
    params: Floats,
    totals: Floats,
) -> float:
    """Learn one row. Return its `likelihood` before, or NaN unless everything stayed finite."""
    z = margin(x, slots, params, totals)
    decay = math.exp(-abs(z))
    # sigmoid(z) - y, written so that swapping the labels exactly negates the whole path.
    sign = 1.0 - 2.0 * positive
    error = sign * weight * (decay if sign * z <= 0.0 else 1.0) / (1.0 + decay)
    rate, penalty, adagrad = rule[RATE], weight * rule[L2], rule[ADAGRAD] != 0.0
    bias = _descend(totals[BIAS], totals[BIAS_SQUARES], 1.0, error, 0.0, rate, adagrad)
    totals[BIAS], totals[BIAS_SQUARES] = bias
    w, squares = params[0], params[1]
    # (w - w) * squares is 0 if both are finite, and NaN if not.
    flaws, flaw = simd.zeros(), 0.0
    if _is_gapless(slots):
        for i in range(0, len(x), LANES):
            before = simd.load(w, i), simd.load(squares, i), simd.load_rest(x, i)
            ws, sums = _descend(*before, error, penalty, rate, adagrad)
            simd.store(w, i, ws)
            simd.store(squares, i, sums)
            flaws = flaws + (ws - ws) * sums
    else:
        for i in range(len(x)):
            at = slots[i]
            w[at], squares[at] = _descend(w[at], squares[at], x[i], error, penalty, rate, adagrad)
            flaw += (w[at] - w[at]) * squares[at]
    # No loss is above 24, and the weights of the losses must be summed too.
    rest = totals[BIAS] + totals[BIAS_SQUARES] + totals[LOSS] + totals[LOSS_WEIGHT] + 24.0 * weight
    result: float = likelihood(z, positive, decay) + (simd.total(flaws) + flaw + (rest - rest))
    return result


@helper
def trace(params: Floats, steps: int, stride: int, path: Floats, first_steps: int) -> None:
    """Note the weights in `path` if `steps` is a multiple of `stride`, a power of two."""
    if steps & (stride - 1) == 0:
        point = path[steps // stride - first_steps // stride - 1]
        for slot in range(len(point)):
            point[slot] = params[0, slot]


@kernel
def train_dense(
    rows: Floats,
    slots: Ints,
    order: Ints | None,
    positive: Flags,
    weights: Floats | None,
    rule: Floats,
    params: Floats,
    totals: Floats,
    steps: int,
    stride: int,
    path: Floats,
) -> int:
    """Learn the rows in `order`, or all in turn. Return the row that was refused, or -1."""
    product, count = 1.0, len(rows) if order is None else len(order)
    for turn in range(count):
        ahead = turn + _AHEAD if turn + _AHEAD < count else turn
        row: int = turn if order is None else order[turn]
        simd.prefetch(rows[ahead if order is None else order[ahead]])
        weight = 1.0 if weights is None else weights[row]
        chance = step(rows[row], slots, positive[row], weight, rule, params, totals)
        if chance != chance:
            return row
        product = _add_loss(product, chance, weight, totals)
        trace(params, steps + turn + 1, stride, path, steps)
    totals[LOSS] -= math.log(product)
    return -1


@kernel
def train_sparse(
    starts: Ints,
    columns: Ints,
    values: Floats,
    order: Ints,
    positive: Flags,
    weights: Floats | None,
    rule: Floats,
    params: Floats,
    totals: Floats,
    steps: int,
    stride: int,
    path: Floats,
) -> int:
    product = 1.0
    for turn in range(len(order)):
        row: int = order[turn]
        x, slots = values[starts[row] : starts[row + 1]], columns[starts[row] : starts[row + 1]]
        weight = 1.0 if weights is None else weights[row]
        chance = step(x, slots, positive[row], weight, rule, params, totals)
        if chance != chance:
            return row
        product = _add_loss(product, chance, weight, totals)
        trace(params, steps + turn + 1, stride, path, steps)
    totals[LOSS] -= math.log(product)
    return -1


@helper
def step_or_undo(
    x: Floats,
    slots: Ints,
    positive: bool,
    weight: float,
    rule: Floats,
    params: Floats,
    totals: Floats,
    backup: Floats,
) -> bool:
    before = totals[BIAS], totals[BIAS_SQUARES]
    for i in range(len(slots)):
        backup[0, i], backup[1, i] = params[0, slots[i]], params[1, slots[i]]
    chance = step(x, slots, positive, weight, rule, params, totals)
    if chance == chance:
        totals[LOSS] -= weight * math.log(chance)
        totals[LOSS_WEIGHT] += weight
        return True
    totals[BIAS], totals[BIAS_SQUARES] = before
    for i in range(len(slots)):
        params[0, slots[i]], params[1, slots[i]] = backup[0, i], backup[1, i]
    return False


@Direct
@row_kernel
def step_row(
    x: Floats,
    slots: Ints,
    positive: bool,
    weight: float,
    rule: Floats,
    params: Floats,
    totals: Floats,
    backup: Floats,
) -> bool:
    return step_or_undo(x, slots, positive, weight, rule, params, totals, backup)


@Direct
@row_kernel
def margin_of_row(x: Floats, slots: Ints, params: Floats, totals: Floats) -> float:
    return margin(x, slots, params, totals)


@kernel
def margins_dense(rows: Floats, slots: Ints, params: Floats, totals: Floats, z: Floats) -> None:
    for row in range(len(rows)):
        z[row] = margin(rows[row], slots, params, totals)


@kernel
def margins_sparse(
    starts: Ints, columns: Ints, values: Floats, params: Floats, totals: Floats, z: Floats
) -> None:
    for row in range(len(z)):
        x, slots = values[starts[row] : starts[row + 1]], columns[starts[row] : starts[row + 1]]
        z[row] = margin(x, slots, params, totals)
