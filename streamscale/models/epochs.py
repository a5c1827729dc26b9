"""Training on the same rows again and again, from memory or from a spool.

Two things happen every few steps, since doing them in each step would cost a sparse row as much as
a dense one. The weights are pulled towards a *prior*, and they are added to an average.
"""

import math
from typing import NamedTuple

import numpy as np

from streamscale.arrays import NONE, Floats, Ints, Records
from streamscale.errors import DataError, log
from streamscale.models import losses, sgd
from streamscale.models.head import Head
from streamscale.models.linear import STEP_OVERFLOWS, Batch, error_in_row, pieces
from streamscale.models.prior import prior_of
from streamscale.models.settings import LayerSettings
from streamscale.native.compiler import helper, kernel

_PAUSES_IN_AN_EPOCH = 128
_FEWEST_STEPS_BETWEEN_PAUSES = 8
_DIVERGED = 4  # Training has diverged if it ends at this many times the baseline loss.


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


class Epochs:
    """Call `train` for each part of an epoch, then `end_epoch`, and after the last one `finish`."""

    def __init__(
        self,
        head: Head,
        settings: LayerSettings,
        n_rows: int,
        count: int,
        earlier_weight: float = 0.0,
    ) -> None:
        """Call `head.meet_targets` on all `n_rows` first. `count` is the number of epochs, and
        `earlier_weight` is the total weight of the rows that the head has already learned."""
        self._head, self._settings, self._is_update = head, settings, earlier_weight > 0
        head.start_epochs(settings.optimizer)
        self._ignorant_loss, self._pauses = head.ignorant_loss(), None
        self.losses: list[float] = []  # The mean of each epoch.
        self._earlier_sums = head.history.open_sums()
        if settings.has_prior or settings.averages or self._is_update:
            center, precision = prior_of(head, settings.has_prior, earlier_weight)
            interval = max(n_rows // _PAUSES_IN_AN_EPOCH, _FEWEST_STEPS_BETWEEN_PAUSES)
            left = count * n_rows / 2 if settings.averages else np.inf
            sums, averaging = np.zeros(center.shape), np.array([(left, 0.0)], _AVERAGING)
            self._pauses = Pauses(interval, center, precision / n_rows, sums, averaging)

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
        # In a long history several epochs share an entry, so subtract the earlier ones' sums.
        total, weight = self._head.history.open_sums() - self._earlier_sums
        self.losses.append(float(total / weight) if weight else math.nan)
        self._head.end_call()
        self._earlier_sums = self._head.history.open_sums()

    def finish(self, *, may_diverge: bool = False) -> None:
        """Average the weights. With `may_diverge`, a bad end gets a note and not an error."""
        head, pauses = self._head, self._pauses
        if pauses is not None and (counted := pauses.averaging["counted"][0]):
            average = pauses.center + pauses.sums / counted
            head.coef[:], head.weights.intercept[:] = average[:, :-1], average[:, -1]
            head.history.amend_last_step(head.weights.coef)
        if problem := self._divergence():
            if not may_diverge:
                raise DataError(problem)
            log.warning("%s", problem)

    def _divergence(self) -> str | None:
        last, ignorant = self.losses[-1], self._ignorant_loss
        # New rows that contradict the earlier ones start with a high loss, and rightly keep it.
        harmless = max(ignorant, self.losses[0]) if self._is_update else ignorant
        if last <= _DIVERGED * harmless or not harmless:
            return None
        return (
            f"training has diverged: its {self._head.loss_name} ended at {last:.4g}, where knowing "
            f"nothing gives {ignorant:.4g}; scale the data, or lower learning_rate "
            "(--learning-rate)"
        )


@helper
def _paused(w: float, squares: float, pauses: Pauses, at: tuple[int, int], pull: float) -> float:
    """Return a weight after one midpoint step towards the prior's center, never past it."""
    share = pull * pauses.precision[at] / math.sqrt(squares)
    return float(w - (w - pauses.center[at]) * min(share / (1.0 + 0.5 * share), 1.0))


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
