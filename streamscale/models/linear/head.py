"""`Head`: the weights and history of a linear model. A subclass knows one kind of target."""

import abc
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import NONE, Floats, Ints, copied_into
from streamscale.errors import DataError, listing
from streamscale.estimator import State
from streamscale.lazy import LazyNames
from streamscale.models.labels import Classes
from streamscale.models.linear import sgd
from streamscale.models.linear.examples import STEP_OVERFLOWS, Examples, error_in_row, pieces
from streamscale.models.linear.history import History
from streamscale.models.linear.losses import Derivatives
from streamscale.models.linear.sgd import Learner, Optimizer, Weights
from streamscale.native import startup
from streamscale.native.simd import LANES
from streamscale.rollback import Undo, in_turn, restoring
from streamscale.storage import Document, checked_floats, require, saved_floats
from streamscale.table.block import Block
from streamscale.table.features import GrowingFeatures, Match
from streamscale.table.schema import Names
from streamscale.table.table import Table

_SCORE_OVERFLOWS = "makes the model's score overflow; scale the data"


def zero_weights(outputs: int, width: int) -> Weights:
    shape = outputs, width + -width % LANES  # The kernels read whole vectors.
    return Weights(np.zeros(shape), np.ones(shape), np.zeros(outputs), np.ones(outputs))


class Head(State):
    """A method that fails leaves the head half updated, so take its `undo` before training one
    that must survive an error."""

    features: GrowingFeatures
    loss_name = "log loss"
    loss_factor = 1.0  # The loss that users see is so many times the one that is minimized.
    has_class_outputs = False  # If so, each class has weights of its own.
    is_log = False  # If so, the score is log1p of the prediction.

    def __init__(self, outputs: int) -> None:
        self.features = GrowingFeatures()
        self.labels = Classes()  # A regression has none.
        self.weights, self.history = zero_weights(outputs, 0), History.empty(outputs)

    # What depends on the kind of target

    @abc.abstractmethod
    def loss(self, optimizer: Optimizer, *, in_epochs: bool = False) -> Any:
        """Return the loss for the kernels. `in_epochs` says that rows come more than once."""

    @abc.abstractmethod
    def derivatives(self, scores: Floats, targets: Floats) -> Derivatives:
        """Return the loss for the solver. `scores` has a row for each output, less `origin`."""

    @property
    def origin(self) -> float:
        """What the solver leaves out of the bias, so that a large one costs no digits."""
        return 0.0

    @abc.abstractmethod
    def examples(
        self, block: Block, slots: Ints, y: Any, classes: Any, weights: Floats | None, owner: object
    ) -> Iterator[Examples]:
        """Yield a chunk's rows, to be learned once. They come in parts wherever a new label
        arrives among them, so that they are learned as they would be one by one."""

    @abc.abstractmethod
    def register_targets(self, y: NDArray[Any], weights: Floats | None) -> NDArray[Any]:
        """Get ready for epochs over rows with these targets. Return them as the loss takes them."""

    @abc.abstractmethod
    def baseline_loss(self) -> float:
        """Return the baseline: the mean loss of a constant prediction, before the epochs start."""

    @abc.abstractmethod
    def curvature(self) -> float:
        """Estimate the loss's second derivative by the scores, summed over the outputs, for an
        average row that was learned."""

    def start_epochs(self, optimizer: Optimizer) -> None:
        """Get ready for the first epoch, once all targets have been met."""

    @property
    def n_outputs(self) -> int:
        """The number of outputs that users see."""
        return len(self.weights.coef)

    def _first_column(self, first_weight: float) -> Floats:
        """Return the weight that a new feature starts with, in a row for each output."""
        return np.full((len(self.weights.coef), 1), first_weight)

    # What all heads do alike

    @property
    def coef(self) -> Floats:
        """A view of the weights, of shape (outputs, features)."""
        return self.weights.coef[:, : self.features.width]

    def undo(self, slots: Ints) -> Undo:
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

    def add_features(self, match: Match, first_weight: float) -> None:
        """Give a match's new columns their first weight in each output."""
        self.invalidate()
        known, (outputs, capacity) = self.features.width, self.weights.coef.shape
        if match.width > capacity:  # Doubling lets each new feature cost constant time.
            larger = zero_weights(outputs, max(match.width, 2 * known))
            self.weights = Weights(*map(copied_into, larger, self.weights))
        self.weights.coef[:, known : match.width] = self._first_column(first_weight)
        self.features.add(match)
        self.make_room(0)
        if not self.history.steps:
            self.history.path[0], self.history.path_widths[0] = self.weights.coef, match.width

    def rearrange(self, names: Names, first_weight: float) -> None:
        """Keep just these features, in this order. Every array that changes is a new one."""
        self.invalidate()
        slots = np.array([self.features.slots.get(name, NONE) for name in names], np.int64)
        (places,), first = np.nonzero(slots != NONE), self._first_column(first_weight)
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

    def learner(self, optimizer: Optimizer, *, in_epochs: bool = False) -> Learner:
        """Return this head as the kernels take it."""
        loss = self.loss(optimizer, in_epochs=in_epochs)
        return Learner(loss, optimizer, self.weights, self.history, self.workspace())

    def train(self, examples: Examples, optimizer: Optimizer, order: Ints | None = None) -> None:
        """Take a step for each example: in turn, or as part of an epoch in a given order."""
        self.make_room(examples.n_steps)
        learner = self.learner(optimizer, in_epochs=order is not None)
        for part, rows in pieces(
            examples.block, examples.slots, examples.first, examples.last, order is None
        ):
            weights = None if examples.weights is None else examples.weights[part]
            if (row := sgd.train(learner, rows, order, examples.targets[part], weights)) != NONE:
                raise error_in_row(examples.block, part.start + row, STEP_OVERFLOWS)

    def record_step(self, mean_loss: float, mean_weight: float) -> None:
        """Record the present weights as a step of the solver, which has an entry of its own."""
        self.make_room(1)
        self.history.record(self.weights.coef, mean_loss * mean_weight, mean_weight)
        self.end_call()

    def end_call(self) -> None:
        """Finish an epoch or a learning call, which makes an entry among the losses."""
        self.history = self.history.after_call()

    def learned_columns(self, table: Table, owner: object, *, needs_all: bool) -> Block:
        """Return those of the features that a table has. With `needs_all`, it may lack none."""
        if isinstance(table.names, LazyNames) and table.names == self.features.names:
            return table.numbers(None)  # Looking each one up would write them all out.
        block, has_data = table.select(self.features.schema), table.n_rows or table.width
        if needs_all and has_data and block.names is not None and block.width < self.features.width:
            present = set(block.names)
            absent = listing(name for name in self.features.labels() if name not in present)
            raise DataError(f"{owner} learned {absent}, which the data does not have")
        return block

    def scores(self, block: Block, slots: Ints) -> Floats:
        """Return w.x + b for each row, and each output that counts for a prediction."""
        scores = np.empty((block.n_rows, len(self.weights.coef)))
        for part, rows in pieces(block, slots, 0, block.n_rows, True):
            run = startup.quickest(sgd.score_rows, 1e-6 * scores[part].size * (block.width + 20))
            run(self.weights, rows, self.workspace(), scores[part])
        for row in np.flatnonzero(~np.isfinite(scores).all(axis=1)).tolist():
            if np.isnan(scores[row]).any() or np.isinf(block.row_major(row, row + 1)).any():
                raise error_in_row(block, row, _SCORE_OVERFLOWS)
        return scores[:, : self.n_outputs]

    def _export_outputs(self) -> list[Document]:
        width = self.features.width
        return [
            {
                "w": coef[:width],
                "w_squares": coef_squares[:width],
                "b": float(intercept),
                "b_squares": float(intercept_squares),
                "path": self.history.points(output),
            }
            for output, (coef, coef_squares, intercept, intercept_squares) in enumerate(
                zip(*self.weights, strict=True)
            )
        ]

    def _restore_outputs(self, saved: Document, outputs: Sequence[Document]) -> None:
        """Take the features and the history from `saved`, and the weights from `outputs`."""
        self.features = GrowingFeatures.restored(saved)
        width = self.features.width
        coefs = [[saved_floats(one, key, width) for one in outputs] for key in ("w", "w_squares")]
        self.weights = weights = zero_weights(len(outputs), width)
        weights.coef[:, :width], weights.coef_squares[:, :width] = coefs
        for key, intercepts in ("b", weights.intercept), ("b_squares", weights.intercept_squares):
            intercepts[:] = checked_floats([one[key] for one in outputs], key, len(outputs))
        smallest = weights.coef_squares.min(initial=weights.intercept_squares.min())
        require(smallest >= 1, "an accumulator is below 1")
        paths = [one["path"] for one in outputs]
        self.history = History.restored(saved, paths, width, weights.coef.shape[1])
