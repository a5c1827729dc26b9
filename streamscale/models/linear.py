"""The state of a linear model with any loss: its features, weights and history."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import NONE, Floats, Ints, copied_into
from streamscale.errors import CellError, overflow_error
from streamscale.estimator import State
from streamscale.models import sgd
from streamscale.models.history import History
from streamscale.models.sgd import DenseRows, Learner, Optimizer, SparseRows, Weights
from streamscale.native.simd import LANES
from streamscale.rollback import Undo, in_turn, restoring
from streamscale.table.block import Block
from streamscale.table.features import GrowingFeatures, Match
from streamscale.table.schema import Names

STEP_OVERFLOWS = (
    "would take a weight past float64, so training has diverged; "
    "scale the data or lower learning_rate (--learning-rate)"
)
_SCORE_OVERFLOWS = "makes the model's score overflow; scale the data"


class Batch(NamedTuple):
    """The rows of a block from `first` up to `last`, to train on. Those of weight 0 are skipped."""

    block: Block
    slots: Ints  # Of the block's columns.
    targets: NDArray[Any]  # Numbers or booleans.
    weights: Floats | None
    first: int
    last: int

    @property
    def n_steps(self) -> int:
        if self.weights is None:
            return self.last - self.first
        return int(np.count_nonzero(self.weights[self.first : self.last]))

    def part(self, start: int, stop: int) -> tuple[Floats, Floats]:
        """Return the targets and the weights of some rows, as new arrays of floats."""
        weights = np.ones(stop - start) if self.weights is None else self.weights[start:stop].copy()
        return self.targets[start:stop].astype(np.float64), weights


def zero_weights(outputs: int, width: int) -> Weights:
    shape = outputs, width + -width % LANES  # The kernels read whole vectors.
    return Weights(np.zeros(shape), np.ones(shape), np.zeros(outputs), np.ones(outputs))


class LinearModel(State):
    """A method that fails leaves the model half updated, so take a `snapshot` before training one
    that must survive an error."""

    features: GrowingFeatures

    def __init__(self, outputs: int) -> None:
        self.features = GrowingFeatures()
        self.weights, self.history = zero_weights(outputs, 0), History.empty(outputs)

    @property
    def coef(self) -> Floats:
        """A view of the weights, of shape (outputs, features)."""
        return self.weights.coef[:, : self.features.width]

    def snapshot(self, slots: Ints) -> Undo:
        """Return a function that undoes one learning call on these slots."""
        attributes = dict(vars(self), plans=None)
        weights, history = self.weights, self.history
        in_coef = np.s_[:, slots[slots < weights.coef.shape[1]]]
        return in_turn(
            *(restoring(array, in_coef) for array in (weights.coef, weights.coef_squares)),
            *map(restoring, (weights.intercept, weights.intercept_squares, history.counts)),
            restoring(history.losses, [history.calls >> history.loss_halvings]),
            lambda: vars(self).update(attributes),
            self.features.snapshot(),
        )

    def add_features(self, match: Match, first_weights: Sequence[float]) -> None:
        """Give a match's new columns their first weight in each output."""
        self.invalidate()
        known, (outputs, capacity) = self.features.width, self.weights.coef.shape
        if match.width > capacity:  # Doubling lets each new feature cost constant time.
            larger = zero_weights(outputs, max(match.width, 2 * known))
            self.weights = Weights(*map(copied_into, larger, self.weights))
        self.weights.coef[:, known : match.width] = np.array(first_weights)[:, None]
        self.features.add(match)
        self.make_room(0)
        if not self.history.steps:
            self.history.path[0], self.history.path_widths[0] = self.weights.coef, match.width

    def reorder_features(self, names: Names, first_weights: Sequence[float]) -> None:
        """Keep just these features, in this order. Every array that changes is a new one."""
        self.invalidate()
        slots = np.array([self.features.slots.get(name, NONE) for name in names], np.int64)
        (places,), first = np.nonzero(slots != NONE), np.array(first_weights)[:, None]
        old, new = self.weights, zero_weights(len(self.weights.coef), len(names))
        new.coef[:, : len(names)] = first
        path = np.repeat(new.coef[None], len(self.history.path), axis=0)
        is_recorded = slots[places] < self.history.path_widths[:, None, None]
        path[..., places] = np.where(is_recorded, self.history.path[..., slots[places]], first)
        for target, source in (new.coef, old.coef), (new.coef_squares, old.coef_squares):
            target[:, places] = source[:, slots[places]]
        self.weights = old._replace(coef=new.coef, coef_squares=new.coef_squares)
        widths = np.full(len(path), len(names))
        self.history = self.history._replace(path=path, path_widths=widths, width=len(names))
        self.features = GrowingFeatures(names, len(names))

    def make_room(self, steps: int) -> None:
        """Let the history hold so many more steps."""
        capacity = self.weights.coef.shape[1]
        self.history = self.history.with_room(steps, self.features.width, capacity)

    def workspace(self) -> sgd.Workspace:
        outputs = len(self.weights.coef)
        gathered = np.zeros((2, sgd.GATHERED))
        return sgd.Workspace(np.zeros(LANES), gathered, np.zeros(outputs), np.zeros(outputs))

    def learner(self, loss: Any, optimizer: Optimizer) -> Learner:
        """Return this model as the kernels take it."""
        return Learner(loss, optimizer, self.weights, self.history, self.workspace())

    def train(
        self, batch: Batch, loss: Any, optimizer: Optimizer, order: Ints | None = None
    ) -> None:
        """Take a step for each row of a batch: in turn, or all of its block in a given order."""
        self.make_room(batch.n_steps)
        learner = self.learner(loss, optimizer)
        for part, rows in pieces(batch.block, batch.slots, batch.first, batch.last, order is None):
            weights = None if batch.weights is None else batch.weights[part]
            if (row := sgd.train(learner, rows, order, batch.targets[part], weights)) != NONE:
                raise error_in_row(batch.block, part.start + row, STEP_OVERFLOWS)

    def end_call(self) -> None:
        """Finish an epoch or a learning call, which makes an entry among the losses."""
        self.history = self.history.after_call()

    def scores(self, block: Block, slots: Ints) -> Floats:
        """Return w.x + b, of shape (rows, outputs)."""
        scores = np.empty((block.n_rows, len(self.weights.coef)))
        for part, rows in pieces(block, slots, 0, block.n_rows, True):
            sgd.score_rows(self.weights, rows, self.workspace(), scores[part])
        for row in np.flatnonzero(~np.isfinite(scores).all(axis=1)).tolist():
            if np.isnan(scores[row]).any() or np.isinf(block.row_major(row, row + 1)).any():
                raise error_in_row(block, row, _SCORE_OVERFLOWS)
        return scores


def pieces(
    block: Block, slots: Ints, first: int, last: int, may_cut: bool
) -> Iterator[tuple[slice, DenseRows | SparseRows]]:
    """Yield a range of rows as the kernels take them: whole, unless they must be converted."""
    if (matrix := block.sparse) is not None:
        values = matrix.data.astype(np.float64, copy=False)
        yield slice(first, last), SparseRows(matrix.indptr[first:], matrix.indices, values)
        return
    is_ready = [(len(panel), panel.dtype) for panel in block.panels] == [(1, np.dtype(float))]
    for start, stop in block.batches(first, last) if may_cut and not is_ready else [(first, last)]:
        yield slice(start, stop), dense_rows(block, slots, start, stop)


def dense_rows(block: Block, slots: Ints, start: int, stop: int) -> DenseRows:
    """Return some rows of a block, with their columns in the order of the slots."""
    columns = None if (slots[1:] > slots[:-1]).all() else np.argsort(slots)
    return DenseRows(block.row_major(start, stop, columns), np.sort(slots))


def error_in_row(block: Block, row: int, effect: str) -> CellError:
    """Return the error for a row that overflows, which blames its largest value."""
    values = np.nan_to_num(block.row_major(row, row + 1)[0], posinf=np.inf, neginf=-np.inf)
    if not len(values):
        return CellError(f"its sample weight {effect}", None, row)
    position = int(np.argmax(np.abs(values)))
    return overflow_error(values[position], effect, block.name_at(position), row)
