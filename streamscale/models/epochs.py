"""Training on the same rows again and again, from memory or from a spool.

Two things happen every few steps, since doing them in each step would cost a sparse row as much as
a dense one. The weights are pulled towards a *prior*, and they are added to an average.
"""

import math
from typing import NamedTuple

import numpy as np

from streamscale.arrays import NONE, Floats, Ints
from streamscale.errors import DataError, log
from streamscale.models import losses, sgd
from streamscale.models.head import Head
from streamscale.models.linear import STEP_OVERFLOWS, Batch, error_in_row, pieces
from streamscale.models.settings import LayerSettings
from streamscale.native.compiler import helper, kernel

_PAUSES_IN_AN_EPOCH = 128
_FEWEST_STEPS_BETWEEN_PAUSES = 8
_DIVERGED = 4  # A last loss of so many times that of knowing nothing cannot be noise.


class Pauses(NamedTuple):
    """What is done between steps. Each array has a row for each output, and the bias last."""

    interval: int
    center: Floats  # The prior is normal, around these weights.
    precision: Floats  # One over its variance, divided by the rows that share it in an epoch.
    sums: Floats  # Of the weights, times the steps that each value stood for.
    steps: Floats  # Two numbers: those left until averaging starts, and those in `sums`.


class Epochs:
    """Call `train` for each part of an epoch, then `end_epoch`, and after the last one `finish`."""

    def __init__(
        self, head: Head, settings: LayerSettings, n_rows: int, count: int, earlier_rows: int = 0
    ) -> None:
        """`head` has met the targets of all `n_rows`. It may have learned `earlier_rows` before."""
        self._head, self._settings = head, settings
        head.start_epochs(settings.optimizer)
        self._ignorant_loss, self._pauses = head.ignorant_loss(n_rows), None
        self.losses: list[float] = []  # The mean of each epoch.
        self._earlier_sums = head.history.open_sums()
        if settings.has_prior or settings.averages or earlier_rows:
            center, precision = _prior(head, settings.has_prior, earlier_rows)
            interval = max(n_rows // _PAUSES_IN_AN_EPOCH, _FEWEST_STEPS_BETWEEN_PAUSES)
            steps = np.array([count * n_rows / 2 if settings.averages else np.inf, 0.0])
            self._pauses = Pauses(interval, center, precision / n_rows, 0 * center, steps)

    def train(self, batch: Batch, order: Ints) -> None:
        """Take a step for each row of a batch's block, in this order."""
        head, optimizer = self._head, self._settings.optimizer
        loss = head.loss(optimizer, in_epochs=True)
        if self._pauses is None:
            return head.train(batch, loss, optimizer, order)
        head.make_room(batch.n_steps)
        ((_, rows),) = pieces(batch.block, batch.slots, batch.first, batch.last, False)
        learner = head.learner(loss, optimizer)
        row = _train_with_pauses(learner, rows, order, batch.targets, batch.weights, self._pauses)
        if row != NONE:
            raise error_in_row(batch.block, row, STEP_OVERFLOWS)

    def end_epoch(self) -> None:
        # A long history pools its calls, so its open entry may hold earlier ones too.
        total, weight = self._head.history.open_sums() - self._earlier_sums
        self.losses.append(float(total / weight) if weight else math.nan)
        self._head.end_call()
        self._earlier_sums = self._head.history.open_sums()

    def finish(self) -> None:
        head, pauses = self._head, self._pauses
        if pauses is not None and pauses.steps[1]:
            average = pauses.sums / pauses.steps[1]
            head.coef[:], head.weights.intercept[:] = average[:, :-1], average[:, -1]
            head.history.amend_last_step(head.weights.coef)
        self._check_convergence()

    def _check_convergence(self) -> None:
        head, ignorant = self._head, self._ignorant_loss
        if (last := self.losses[-1]) <= _DIVERGED * ignorant or not ignorant:
            return
        problem = (
            f"training has diverged: its {head.loss_name} ended at {last:.4g}, where knowing "
            f"nothing gives {ignorant:.4g}; scale the data, or lower learning_rate "
            "(--learning-rate)"
        )
        if head.refuses_divergence:
            raise DataError(problem)
        log.warning("%s", problem)


def _prior(head: Head, has_unit_prior: bool, earlier_rows: int) -> tuple[Floats, Floats]:
    """Return the center and the precision of the prior.

    The unit prior says that a scaled feature's weight is likely within about 1 of 0. Rows that were
    learned earlier add what they showed of each weight, which AdaGrad's sums have recorded.
    """
    weights, width = head.weights, head.features.width
    center, precision = np.zeros((2, len(weights.coef), width + 1))
    precision[:, :width] = has_unit_prior
    if earlier_rows:
        center[:] = np.column_stack([head.coef, weights.intercept])
        squares = np.column_stack([weights.coef_squares[:, :width], weights.intercept_squares]) - 1
        visits = max(head.history.steps / earlier_rows, 1)
        precision += squares / visits * head.curvature_per_square()
    return center, precision


@helper
def _paused(w: float, squares: float, pauses: Pauses, at: tuple[int, int], pull: float) -> float:
    """Return a weight after the prior's pull. Taken this way, no pull can overshoot."""
    share = pull * pauses.precision[at] / math.sqrt(squares)
    return float(w - (w - pauses.center[at]) * (share / (1.0 + share)))


@kernel
def _train_with_pauses(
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
        pauses.steps[0] -= len(some)
        counted = len(some) if pauses.steps[0] < 0.0 else 0
        pauses.steps[1] += counted
        for output in range(len(coef)):
            for slot in range(width + 1):
                w = coef[output, slot] if slot < width else intercept[output]
                squares = coef_squares[output, slot] if slot < width else intercept_squares[output]
                pulled = _paused(w, squares, pauses, (output, slot), pull)
                # The steps raise a weight and the pull lowers it, so its mean lies between.
                pauses.sums[output, slot] += counted * 0.5 * (w + pulled)
                if slot < width:
                    coef[output, slot] = pulled
                else:
                    intercept[output] = pulled
    return NONE
