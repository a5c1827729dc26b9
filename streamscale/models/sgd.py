"""Logistic regression, one row at a time.

Chunks, sparse rows and dict rows all take the same `step`, which is why they give the same bits.
`params` has the weights in row 0 and AdaGrad's accumulators in row 1. `slots` says which weight
each value belongs to, in rising order; None means the first, the second and so on.
"""

import math

import numpy as np

from streamscale.compiled import Direct, Floats, Ints, helper, kernel, row_kernel

BIAS, BIAS_SQUARES, LOSS, LOSS_WEIGHT = range(4)  # In `totals`.
RATE, L2, ADAGRAD = range(3)  # In `rule`.

_CLIP = 1e-10

Flags = np.ndarray[tuple[int, ...], np.dtype[np.bool_]]


@helper
def _or_zero(value: float) -> float:
    return value if value == value else 0.0


@helper
def margin(x: Floats, slots: Ints | None, params: Floats, totals: Floats) -> float:
    """Return w.x + b. Four sums, by slot modulo 4, shorten the chain of additions, and leave the
    result the same whether a zero is stored or absent."""
    w = params[0]
    s0 = s1 = s2 = s3 = 0.0
    done = 0
    if slots is None:
        done = len(x) & ~3
        for i in range(len(x) >> 2):
            s0 += w[4 * i] * _or_zero(x[4 * i])
            s1 += w[4 * i + 1] * _or_zero(x[4 * i + 1])
            s2 += w[4 * i + 2] * _or_zero(x[4 * i + 2])
            s3 += w[4 * i + 3] * _or_zero(x[4 * i + 3])
    for i in range(done, len(x)):
        slot = i if slots is None else slots[i]
        term = w[slot] * _or_zero(x[i])
        if slot & 3 == 0:
            s0 += term
        elif slot & 3 == 1:
            s1 += term
        elif slot & 3 == 2:
            s2 += term
        else:
            s3 += term
    z: float = ((s0 + s1) + (s2 + s3)) + totals[BIAS]
    return z


@helper
def log_loss(z: float, positive: bool, decay: float) -> float:
    """Return the clipped log loss, where `decay` is exp(-abs(z))."""
    a = (1.0 if z >= 0.0 else decay) / (1.0 + decay)
    a = _CLIP if a < _CLIP else 1.0 - _CLIP if a > 1.0 - _CLIP else a
    return -math.log(a if positive else 1.0 - a)


@helper
def step(
    x: Floats,
    slots: Ints | None,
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
    w, squares, unsound = params[0], params[1], 0
    for i in range(len(x)):
        slot = i if slots is None else slots[i]
        value = _or_zero(x[i])
        gradient = error * value + (penalty * w[slot] if value != 0.0 else 0.0)
        if adagrad:
            squares[slot] += gradient * gradient
            gradient /= math.sqrt(squares[slot])
        w[slot] -= rate * gradient
        unsound |= not abs(w[slot]) + squares[slot] < math.inf
    if adagrad:
        totals[BIAS_SQUARES] += error * error
        error /= math.sqrt(totals[BIAS_SQUARES])
    totals[BIAS] -= rate * error
    totals[LOSS] += weight * log_loss(z, positive, decay)
    totals[LOSS_WEIGHT] += weight
    rest = abs(totals[BIAS]) + totals[BIAS_SQUARES] + totals[LOSS] + totals[LOSS_WEIGHT]
    return bool(unsound == 0 and rest < math.inf)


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
    slots: Ints | None,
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


@Direct
@row_kernel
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
def margin_of_row(x: Floats, slots: Ints, params: Floats, totals: Floats) -> float:
    return margin(x, slots, params, totals)


@kernel
def margins_dense(
    rows: Floats, slots: Ints | None, params: Floats, totals: Floats, z: Floats
) -> None:
    for row in range(len(rows)):
        z[row] = margin(rows[row], slots, params, totals)


@kernel
def margins_sparse(
    starts: Ints, columns: Ints, values: Floats, params: Floats, totals: Floats, z: Floats
) -> None:
    for row in range(len(z)):
        x, slots = values[starts[row] : starts[row + 1]], columns[starts[row] : starts[row + 1]]
        z[row] = margin(x, slots, params, totals)
