"""The interface between a linear model and its kind of target: two labels, many, or a number."""

import abc
from collections.abc import Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from streamscale.arrays import Floats, Ints
from streamscale.models.history import History
from streamscale.models.linear import Batch, LinearModel, zero_weights
from streamscale.models.sgd import Learner, Optimizer
from streamscale.storage import Document, checked_floats, require, saved_floats
from streamscale.table.block import Block
from streamscale.table.features import GrowingFeatures, Match
from streamscale.table.schema import Names


class Head(LinearModel):
    """A linear model that knows its loss, and what it has met of the target."""

    loss_name = "log loss"
    has_class_outputs = False  # If so, each class has weights of its own.

    @abc.abstractmethod
    def loss(self, optimizer: Optimizer, *, in_epochs: bool = False) -> Any:
        """Return the loss for the kernels. `in_epochs` says that rows come more than once."""

    @abc.abstractmethod
    def batches(
        self, block: Block, slots: Ints, y: Any, classes: Any, weights: Floats | None, owner: object
    ) -> Iterator[Batch]:
        """Yield a chunk's rows, to be learned once. They come in parts wherever a new label
        arrives among them, so that they are learned as they would be one by one."""

    @abc.abstractmethod
    def meet_targets(self, y: NDArray[Any], weights: Floats | None) -> NDArray[Any]:
        """Get ready for epochs over rows with these targets. Return them as the loss takes them."""

    @abc.abstractmethod
    def ignorant_loss(self) -> float:
        """Return the baseline: the mean loss of a constant prediction, before the epochs start."""

    @abc.abstractmethod
    def curvature(self) -> float:
        """Estimate the loss's second derivative by the scores, summed over the outputs, for an
        average row that was learned."""

    def start_epochs(self, optimizer: Optimizer) -> None:
        """Get ready for the first epoch, once all targets have been met."""

    def prediction_scores(self, block: Block, slots: Ints) -> Floats:
        """Return the scores of the outputs that count for a prediction."""
        return self.scores(block, slots)[:, : self.n_outputs]

    @property
    def n_outputs(self) -> int:
        """The number of outputs that users see."""
        return len(self.weights.coef)

    def first_weights(self, first_weight: float) -> list[float]:
        """Return the weight that a new feature starts with in each output."""
        return [first_weight] * len(self.weights.coef)

    def start(self, match: Match, first_weight: float) -> None:
        """Add the features that are new in a chunk."""
        self.add_features(match, self.first_weights(first_weight))

    def rearrange(self, names: Names, first_weight: float) -> None:
        """Keep just these features, in this order."""
        self.reorder_features(names, self.first_weights(first_weight))

    def learner_of_rows(self, optimizer: Optimizer) -> Learner:
        """Return this model as the kernels take it for rows that come once."""
        return self.learner(self.loss(optimizer), optimizer)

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
