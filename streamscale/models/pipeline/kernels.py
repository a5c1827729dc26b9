"""The loops of a pipeline: for each row, predict, update any affine scaler, and take a step.

Each does faster what the parts would do in turn, and stops at a row that one of them would refuse.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import NONE, Floats, Ints, Records
from streamscale.models.linear import losses, sgd
from streamscale.models.linear.history import add_loss, has_room_for_call
from streamscale.native.compiler import helper, kernel, row_kernel
from streamscale.scalers.formula import Scaling, derive, scale_values
from streamscale.scalers.functions.affine import forward
from streamscale.stats import rowwise

# The rows learned; and for those learned in streaming, the sums of weight, metric and loss.
TALLY = np.dtype([("rows", np.int64), *((name, float) for name in ("weight", "metric", "loss"))])


class RowScaler(NamedTuple):
    """A scaler, and where its columns are among the values of a row."""

    scaling: Scaling
    arrays: Any  # Those of its statistic.
    is_frozen: bool
    slots: Ints  # For each value of the row. It is PASS_THROUGH for one that is not scaled.
    scaled: Floats  # Room for the scaled row.
    positions: Ints  # Where the values that the scaler learns are in the row.
    own: rowwise.StagedRow  # A buffer for those values.


@helper
def _rescale(scaler: RowScaler, own: rowwise.StagedRow, values: Floats) -> bool:
    """Stage the row in the statistic, and scale it by what that will be once it has learned it."""
    for i in range(len(own.slots)):
        own.values[i] = values[scaler.positions[i]]
    if rowwise.stage(scaler.arrays, own) != NONE:
        return False
    for i in range(len(own.slots)):
        coefficients = derive(scaler.scaling, rowwise.peek(scaler.arrays, own, i))
        scaler.scaled[scaler.positions[i]] = forward(own.values[i], coefficients)
    return True


@row_kernel
def scale_and_score(
    s: RowScaler, w: sgd.Weights, x: Floats, slots: Ints, work: sgd.Workspace
) -> bool:
    is_scaled = scale_values(s.scaling, s.arrays, s.slots, x, s.scaled)
    return is_scaled and sgd.score(w, s.scaled, slots, len(work.scores), work)


@row_kernel
def predict_and_learn(
    scaler: RowScaler,
    learner: sgd.Learner,
    backup: sgd.Weights,
    tally: Records,
    rows: sgd.DenseRows,
    targets: Floats,
    weights: Floats,
    counts_as_call: bool,
) -> int:
    """Learn rows in turn, each in both parts or in neither. Return the one it stops at, or NONE."""
    if counts_as_call and not has_room_for_call(learner.history):
        return 0
    sums, scores = tally[0], learner.work.scores
    for index in range(len(targets)):
        values, target, weight = rows.matrix[index], targets[index], weights[index]
        if weight == 0.0:
            continue
        if not scale_values(scaler.scaling, scaler.arrays, scaler.slots, values, scaler.scaled):
            return index
        sgd.score(learner.weights, scaler.scaled, rows.slots, len(scores), learner.work)
        if math.isnan(scores[0]):
            return index
        metric = losses.metric(learner.loss, scores, target)
        value, likelihood = losses.gradient(learner.loss, scores, target, 1.0, learner.work.errors)
        loss = weight * (value - math.log(likelihood))
        loss = losses.running_loss(learner.loss, scores, target, weight, loss)
        own = rowwise.StagedRow(scaler.own.values, scaler.own.slots, weight, scaler.own.staged, 0)
        if not scaler.is_frozen and not _rescale(scaler, own, values):
            return index
        if math.isnan(sgd.step_or_undo(learner, scaler.scaled, rows.slots, target, weight, backup)):
            return index
        if not scaler.is_frozen:
            rowwise.commit(scaler.arrays, own)
        sums.rows, sums.weight = sums.rows + 1, sums.weight + weight
        sums.metric += weight * metric
        sums.loss += loss
    learner.history.counts[0].calls += counts_as_call
    return NONE


@kernel
def predict_and_step(
    learner: sgd.Learner, tally: Records, rows: Any, targets: Floats, weights: Floats
) -> int:
    """Do the same for rows that are mapped already. Return a row that overflowed, or NONE."""
    for index in range(len(targets)):
        target, weight = targets[index], weights[index]
        if weight == 0.0:
            continue
        values, slots = sgd.row(rows, index)
        value, likelihood = sgd.step(learner, values, slots, target, weight)
        loss = weight * (value - math.log(likelihood))
        if not add_loss(learner.history, loss, weight):
            return index
        sgd.finish_step(learner)
        _add_to_tally(tally, learner, target, weight, loss)
    return NONE


@row_kernel
def step_declines(
    learner: sgd.Learner,
    tally: Records,
    x: Floats,
    slots: Ints,
    backup: sgd.Weights,
    target: float,
    weight: float,
) -> bool:
    """Do the same for one dict. If that takes more room or overflows, change nothing."""
    if not has_room_for_call(learner.history):
        return True
    loss = sgd.step_or_undo(learner, x, slots, target, weight, backup)
    if math.isnan(loss):
        return True
    learner.history.counts[0].calls += 1
    _add_to_tally(tally, learner, target, weight, loss)
    return False


@helper
def _add_to_tally(
    tally: Records, learner: sgd.Learner, target: float, weight: float, loss: float
) -> None:
    """Count a row whose step has just been taken. Its scores are those from before that step."""
    sums = tally[0]
    loss = losses.running_loss(learner.loss, learner.work.scores, target, weight, loss)
    sums.rows, sums.weight, sums.loss = sums.rows + 1, sums.weight + weight, sums.loss + loss
    sums.metric += weight * losses.metric(learner.loss, learner.work.scores, target)
