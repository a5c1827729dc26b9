"""Stochastic gradient descent for any loss and any number of outputs.

Dense chunks, sparse chunks and dict rows all take the same `step`, so they give the same bits.
A row comes as its values, and in rising order the slots of their weights.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import NONE, Floats, Ints
from streamscale.models.linear import losses
from streamscale.models.linear.history import History, add_loss, add_step
from streamscale.models.linear.losses import RowLoss
from streamscale.native import shortcuts, simd
from streamscale.native.compiler import helper, is_compiled, kernel, method

_USES_SIMD, _USES_PREFETCH = shortcuts.is_on("simd"), shortcuts.is_on("prefetch")
GATHERED = 8 * simd.LANES
_ROWS_AHEAD = 8
_SMALLEST_PRODUCT = 1e-250  # Of likelihoods. One more factor cannot take it to 0.


class Optimizer(NamedTuple):
    learning_rate: float
    l2: float
    adagrad: bool


class Weights(NamedTuple):
    coef: Floats  # Its shape is (outputs, capacity). The slots past the features are unused.
    coef_squares: Floats  # AdaGrad's sums of squared gradients.
    intercept: Floats
    intercept_squares: Floats


class Workspace(NamedTuple):
    lanes: Floats
    gathered: Floats  # Two rows of `GATHERED`, for weights and their sums of squares.
    scores: Floats  # These two have a place for each output.
    errors: Floats


class Learner(NamedTuple):
    """All that a step needs, beside the row."""

    loss: Any
    optimizer: Optimizer
    weights: Weights
    history: History
    work: Workspace


class DenseRows(NamedTuple):
    matrix: Floats
    slots: Ints

    def row(self, index: int) -> tuple[Floats, Ints]:
        return self.matrix[index], self.slots

    def prefetch(self, index: int) -> None:
        simd.prefetch(self.matrix[index])


class SparseRows(NamedTuple):
    starts: Ints  # These are the three arrays of a CSR matrix.
    slots: Ints
    values: Floats

    def row(self, index: int) -> tuple[Floats, Ints]:
        start, stop = self.starts[index], self.starts[index + 1]
        return self.values[start:stop], self.slots[start:stop]

    def prefetch(self, index: int) -> None:
        simd.prefetch(self.values[self.starts[index] :])
        simd.prefetch(self.slots[self.starts[index] :])


@method
def row(rows: Any, index: int) -> tuple[Floats, Ints]:
    """Return the values and the slots of one of `DenseRows` or `SparseRows`."""
    raise NotImplementedError


@method
def prefetch(rows: Any, index: int) -> None:
    """Ask for a row from memory, some turns before it is needed."""


@helper
def _takes_simd(slots: Ints) -> bool:
    return _USES_SIMD and bool(len(slots) == 0 or slots[len(slots) - 1] == len(slots) - 1)


@helper
def _dot(w: Floats, values: Floats, slots: Ints, bias: float, lanes: Floats) -> float:
    """Sum in eight lanes, by slot modulo 8, so that a zero counts the same stored or absent."""
    if is_compiled() and _takes_simd(slots):
        return float(simd.dot(w, values, bias))
    for lane in range(simd.LANES):
        lanes[lane] = 0.0 if lane else bias
    for i in range(len(slots)):
        if not math.isnan(values[i]):
            slot = np.uint32(slots[i])  # An unsigned index needs no test for counting from the end.
            lanes[slot % simd.LANES] += w[slot] * values[i]
    a, b, c, d, e, f, g, h = lanes
    return float(((a + e) + (c + g)) + ((b + f) + (d + h)))


@helper
def score(weights: Weights, values: Floats, slots: Ints, outputs: int, work: Workspace) -> bool:
    """Set `work.scores` to w.x + b, with 0 for a missing value, and tell if all are finite."""
    are_finite = True
    for output in range(outputs):
        z = _dot(weights.coef[output], values, slots, weights.intercept[output], work.lanes)
        work.scores[output] = z
        are_finite &= math.isfinite(z)
    return are_finite


@helper
def _descend(w: Floats, squares: Floats, at: int, x: float, error: float, how: Optimizer) -> bool:
    """Move one weight against its gradient, and tell whether anything overflowed."""
    gradient = error * x + how.l2 * w[at] if abs(x) > 0.0 else 0.0
    if how.adagrad:
        squares[at] += gradient * gradient
        w[at] -= how.learning_rate * gradient / math.sqrt(squares[at])
    else:
        w[at] -= how.learning_rate * gradient
    return bool((w[at] - w[at]) * squares[at] != 0.0)  # That is 0 only if both are finite.


@helper
def _descend_gathered(
    w: Floats,
    squares: Floats,
    values: Floats,
    slots: Ints,
    error: float,
    how: Optimizer,
    room: Floats,
) -> bool:
    """Copy a sparse row's weights side by side, where several take their roots at once."""
    overflows, near_w, near_squares = False, room[0], room[1]
    for start in range(0, len(slots), GATHERED):
        some = slots[start : start + GATHERED]
        for i in range(len(some)):
            near_w[i], near_squares[i] = w[np.uint32(some[i])], squares[np.uint32(some[i])]
        for i in range(len(some), len(some) + -len(some) % simd.LANES):
            near_w[i], near_squares[i] = 0.0, 1.0
        overflows |= simd.descend(
            near_w, near_squares, values[start : start + GATHERED], error, how
        )
        for i in range(len(some)):
            w[np.uint32(some[i])], squares[np.uint32(some[i])] = near_w[i], near_squares[i]
    return overflows


@helper
def step(learner: Learner, values: Floats, slots: Ints, target: float, weight: float) -> RowLoss:
    """Learn one row, and return the loss that it had. If anything overflows, that loss is NaN, and
    the row's weights are spoiled."""
    (rate, l2, adagrad), weights, work = learner.optimizer, learner.weights, learner.work
    outputs = losses.outputs(learner.loss, work.scores)
    score(weights, values, slots, outputs, work)
    loss = losses.gradient(learner.loss, work.scores, target, weight, work.errors)
    unit = losses.stage(learner.loss, values, target, weight, weights.intercept, work.errors)
    rate *= unit * losses.pace(learner.loss)
    overflows, penalized = False, Optimizer(rate, weight * l2 / unit, adagrad)
    for output in range(outputs):
        w, squares, error = weights.coef[output], weights.coef_squares[output], work.errors[output]
        if _takes_simd(slots):
            overflows |= simd.descend(w, squares, values, error, penalized)
        elif _USES_SIMD:
            overflows |= _descend_gathered(
                w, squares, values, slots, error, penalized, work.gathered
            )
        else:
            for i in range(len(slots)):
                overflows |= _descend(w, squares, slots[i], values[i], error, penalized)
        b, squares = weights.intercept, weights.intercept_squares
        overflows |= _descend(b, squares, output, 1.0, error, Optimizer(rate, 0.0, adagrad))
    return RowLoss(math.nan if overflows else loss.value, loss.likelihood)


@helper
def finish_step(learner: Learner) -> None:
    """Record a step that has succeeded."""
    losses.commit(learner.loss)
    add_step(learner.history, learner.weights.coef)


@kernel
def train(
    learner: Learner, rows: Any, order: Ints | None, targets: Any, weights: Floats | None
) -> int:
    """Learn the rows in `order`, or else all in turn. Return a row that overflowed, or NONE."""
    total, total_weight, likelihood, index = 0.0, 0.0, 1.0, NONE
    count = len(targets) if order is None else len(order)
    for turn in range(count):
        ahead = turn + _ROWS_AHEAD if turn + _ROWS_AHEAD < count else turn
        if _USES_PREFETCH:
            prefetch(rows, ahead if order is None else order[ahead])
        index = turn if order is None else int(order[turn])
        weight = 1.0 if weights is None else weights[index]
        if weight == 0.0:
            continue
        values, slots = row(rows, index)
        loss = step(learner, values, slots, np.float64(targets[index]), weight)
        total, total_weight = total + weight * loss.value, total_weight + weight
        if weight != 1.0 or likelihood < _SMALLEST_PRODUCT:
            total -= weight * math.log(loss.likelihood) + math.log(likelihood)
            likelihood = 1.0
        else:
            likelihood *= loss.likelihood
        if not math.isfinite(total + total_weight):
            return index
        finish_step(learner)
    is_finite = add_loss(learner.history, total - math.log(likelihood), total_weight)
    return NONE if is_finite else index


@helper
def step_or_undo(
    learner: Learner, values: Floats, slots: Ints, target: float, weight: float, backup: Weights
) -> float:
    """Take a step, record it, and return the row's weighted loss. If it would overflow, change
    nothing and return NaN."""
    coef, coef_squares, intercept, intercept_squares = learner.weights
    for output in range(len(coef)):
        backup.intercept[output] = intercept[output]
        backup.intercept_squares[output] = intercept_squares[output]
        for i in range(len(slots)):
            backup.coef[output, i] = coef[output, slots[i]]
            backup.coef_squares[output, i] = coef_squares[output, slots[i]]
    value, likelihood = step(learner, values, slots, target, weight)
    loss = weight * (value - math.log(likelihood))
    if add_loss(learner.history, loss, weight):
        finish_step(learner)
        return loss
    for output in range(len(coef)):
        intercept[output] = backup.intercept[output]
        intercept_squares[output] = backup.intercept_squares[output]
        for i in range(len(slots)):
            coef[output, slots[i]] = backup.coef[output, i]
            coef_squares[output, slots[i]] = backup.coef_squares[output, i]
    return math.nan


@kernel
def score_rows(weights: Weights, rows: Any, work: Workspace, scores: Floats) -> None:
    for index in range(len(scores)):
        values, slots = row(rows, index)
        score(weights, values, slots, len(work.scores), work)
        for output in range(len(work.scores)):
            scores[index, output] = work.scores[output]
