"""Logistic regression, one row at a time.

Chunks, sparse rows and dict rows all take the same `step`, which is why they give the same bits.
`params` has the weights in row 0 and AdaGrad's accumulators in row 1, padded to whole vectors.
`slots` says which weight each value belongs to, in rising order.
"""

import math
from typing import Any

import numpy as np

from streamscale import simd
from streamscale.compiled import Direct, Floats, Ints, helper, kernel, row_kernel
from streamscale.simd import LANES

BIAS, BIAS_SQUARES, LOSS, LOSS_WEIGHT = range(4)  # In `totals`.
RATE, L2, ADAGRAD = range(3)  # In `rule`.

_CLIP = 1e-10

Flags = np.ndarray[tuple[int, ...], np.dtype[np.bool_]]


@helper
def _is_gapless(slots: Ints) -> bool:
    return bool(len(slots) == 0 or slots[len(slots) - 1] == len(slots) - 1)


@helper
def margin(x: Floats, slots: Ints, params: Floats, totals: Floats) -> float:
    """Return w.x + b. Summing by slot modulo 8 makes the result the same whether a zero is stored
    or absent."""
    w, sums = params[0], simd.zeros()
    if _is_gapless(slots):
        for i in range(0, len(x), LANES):
            value = simd.load_rest(x, i)
            sums = sums + simd.load(w, i) * simd.where_set(value, value)
    else:
        for i in range(len(x)):
            sums = sums + simd.in_lane(w[slots[i]] * simd.where_set(x[i], x[i]), slots[i] % LANES)
    z: float = simd.total(sums) + totals[BIAS]
    return z


@helper
def _descend(
    w: Any, squares: Any, x: Any, error: float, penalty: float, rate: float, adagrad: bool
) -> tuple[Any, Any]:
    """Return the next weight and accumulator: of one feature, or of a vector of them."""
    gradient = simd.where_set(x, error * x + penalty * w)
    if not adagrad:
        return w - rate * gradient, squares
    squares = squares + gradient * gradient
    return w - rate * gradient / simd.sqrt(squares), squares


@helper
def log_loss(z: float, positive: bool, decay: float) -> float:
    """Return the clipped log loss, where `decay` is exp(-abs(z))."""
    a = (1.0 if z >= 0.0 else decay) / (1.0 + decay)
    a = _CLIP if a < _CLIP else 1.0 - _CLIP if a > 1.0 - _CLIP else a
    return -math.log(a if positive else 1.0 - a)


@helper
def step(
    x: Floats,
    slots: Ints,
    positive: bool,
    weight: float,
    rule: Floats,
    params: Floats,
    totals: Floats,
) -> bool:
    """Learn one row, and tell whether everything stayed finite."""
    z = margin(x, slots, params, totals)
    decay = math.exp(-abs(z))
    # sigmoid(z) - y, written so that swapping the labels exactly negates the whole path.
    miss = (decay if (z if positive else -z) >= 0.0 else 1.0) / (1.0 + decay)
    error = weight * (-miss if positive else miss)
    rate, penalty, adagrad = rule[RATE], weight * rule[L2], rule[ADAGRAD] != 0.0
    w, squares = params[0], params[1]
    # x - x is 0 for a finite x, and NaN for any other.
    flaws, flaw = simd.zeros(), 0.0
    if _is_gapless(slots):
        for i in range(0, len(x), LANES):
            before = simd.load(w, i), simd.load(squares, i), simd.load_rest(x, i)
            ws, sums = _descend(*before, error, penalty, rate, adagrad)
            simd.store(w, i, ws)
            simd.store(squares, i, sums)
            flaws = flaws + ((ws - ws) + (sums - sums))
    else:
        for i in range(len(x)):
            at = slots[i]
            w[at], squares[at] = _descend(w[at], squares[at], x[i], error, penalty, rate, adagrad)
            flaw += (w[at] - w[at]) + (squares[at] - squares[at])
    if adagrad:
        totals[BIAS_SQUARES] += error * error
        error /= math.sqrt(totals[BIAS_SQUARES])
    totals[BIAS] -= rate * error
    totals[LOSS] += weight * log_loss(z, positive, decay)
    totals[LOSS_WEIGHT] += weight
    rest = abs(totals[BIAS]) + totals[BIAS_SQUARES] + totals[LOSS] + totals[LOSS_WEIGHT]
    return bool(simd.total(flaws) + flaw + rest < math.inf)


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
    """Learn the rows in `order`. Return the row that was refused, or -1."""
    for turn in range(len(order)):
        row: int = order[turn]
        weight = 1.0 if weights is None else weights[row]
        if not step(rows[row], slots, positive[row], weight, rule, params, totals):
            return row
        trace(params, steps + turn + 1, stride, path, steps)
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
    for turn in range(len(order)):
        row: int = order[turn]
        x, slots = values[starts[row] : starts[row + 1]], columns[starts[row] : starts[row + 1]]
        weight = 1.0 if weights is None else weights[row]
        if not step(x, slots, positive[row], weight, rule, params, totals):
            return row
        trace(params, steps + turn + 1, stride, path, steps)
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
    before = totals[0], totals[1], totals[2], totals[3]
    for i in range(len(slots)):
        backup[0, i], backup[1, i] = params[0, slots[i]], params[1, slots[i]]
    if step(x, slots, positive, weight, rule, params, totals):
        return True
    totals[0], totals[1], totals[2], totals[3] = before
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
