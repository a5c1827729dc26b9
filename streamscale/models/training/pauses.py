"""What happens every few steps of an epoch, since doing it in each step would cost a sparse row as
much as a dense one: the weights are pulled towards a prior, and are added to an average."""

import math
from typing import NamedTuple

import numpy as np

from streamscale.arrays import NONE, Floats, Ints, Records
from streamscale.models.linear import losses, sgd
from streamscale.models.linear.examples import STEP_OVERFLOWS, Examples, error_in_row, pieces
from streamscale.models.linear.head import Head
from streamscale.models.training.prior import Prior
from streamscale.native.compiler import helper, kernel

_PAUSES_IN_AN_EPOCH = 128
_FEWEST_STEPS_BETWEEN_PAUSES = 8
# The steps that are left until averaging starts, and those that it has counted.
_AVERAGING = np.dtype([("left", np.float64), ("counted", np.float64)])


class Pauses(NamedTuple):
    """What is done between steps. Each matrix has a row for each output, and the bias last."""

    interval: int
    center: Floats
    precision: Floats  # The prior's precision, divided by the number of rows in an epoch.
    # The running sums for the average: each weight times the steps for which it held. The center is
    # subtracted first, so that a large bias loses no digits.
    sums: Floats
    averaging: Records  # One record.


def pauses_for(prior: Prior, averages: bool, n_rows: int, count: int) -> Pauses | None:
    """Return the pauses of `count` epochs, or None if there is nothing to do in them."""
    if not (averages or prior.precision.any()):
        return None
    interval = max(n_rows // _PAUSES_IN_AN_EPOCH, _FEWEST_STEPS_BETWEEN_PAUSES)
    left = count * n_rows / 2 if averages else np.inf
    sums, averaging = np.zeros(prior.center.shape), np.array([(left, 0.0)], _AVERAGING)
    return Pauses(interval, prior.center, prior.precision / n_rows, sums, averaging)


def train_with_pauses(
    head: Head, examples: Examples, optimizer: sgd.Optimizer, order: Ints, pauses: Pauses
) -> None:
    """Take a step for each row of the examples' block, in this order."""
    head.make_room(examples.n_steps)
    block, slots, targets, weights, first, last = examples
    ((_, rows),) = pieces(block, slots, first, last, False)
    learner = head.learner(optimizer, in_epochs=True)
    if (row := _train(learner, rows, order, targets, weights, pauses)) != NONE:
        raise error_in_row(block, row, STEP_OVERFLOWS)


def take_average(head: Head, pauses: Pauses) -> None:
    """Give the head the mean of its later weights, if any were counted."""
    if counted := pauses.averaging["counted"][0]:
        average = pauses.center + pauses.sums / counted
        head.coef[:], head.weights.intercept[:] = average[:, :-1], average[:, -1]
        head.history.amend_last_step(head.weights.coef)


@helper
def _paused(w: float, squares: float, pauses: Pauses, at: tuple[int, int], pull: float) -> float:
    """Return a weight after one midpoint step towards the prior's center, never past it."""
    share = pull * pauses.precision[at] / math.sqrt(squares)
    return float(w - (w - pauses.center[at]) * min(share / (1.0 + 0.5 * share), 1.0))


@kernel
def _train(
    learner: sgd.Learner,
    rows: sgd.DenseRows | sgd.SparseRows,
    order: Ints,
    targets: Floats,
    weights: Floats | None,
    pauses: Pauses,
) -> int:
    coef, coef_squares, intercept, intercept_squares = learner.weights
    width = pauses.center.shape[1] - 1
    for start in range(0, len(order), pauses.interval):
        some = order[start : start + pauses.interval]
        row = sgd.train(learner, rows, some, targets, weights)
        if row != NONE:
            return row
        pull = len(some) * learner.optimizer.learning_rate * losses.pace(learner.loss)
        averaging = pauses.averaging[0]
        averaging.left -= len(some)
        counted = len(some) if averaging.left < 0.0 else 0
        averaging.counted += counted
        for output in range(len(coef)):
            for slot in range(width + 1):
                w = coef[output, slot] if slot < width else intercept[output]
                squares = coef_squares[output, slot] if slot < width else intercept_squares[output]
                pulled = _paused(w, squares, pauses, (output, slot), pull)
                # The steps and the pull move a weight in opposite directions, so average its values
                # before and after the pull.
                pauses.sums[output, slot] += counted * (
                    0.5 * (w + pulled) - pauses.center[output, slot]
                )
                if slot < width:
                    coef[output, slot] = pulled
                else:
                    intercept[output] = pulled
    return NONE
