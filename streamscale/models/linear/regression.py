"""The state of `LinearRegression`: one output, and the mean and variance of the target.

The weights are in the target's own units. Only the steps are taken as if the target had been
standardized, so nothing needs converting when its mean or its variance moves.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import Floats, Ints
from streamscale.errors import CellError, NotNumberError, brief
from streamscale.models.labels import as_labels
from streamscale.models.linear.examples import Examples
from streamscale.models.linear.head import Head
from streamscale.models.linear.losses import LARGEST_LOG, TARGET, Derivatives, Squared, Variances
from streamscale.models.linear.sgd import Optimizer
from streamscale.rollback import Undo, in_turn, restoring
from streamscale.storage import Document, checked_floats, require
from streamscale.table.block import Block
from streamscale.table.numbers import as_floats

LARGEST_TARGET = 1e140  # Sums of squared errors must stay within float64.
NEGATIVE_REMEDY = "train without --log-target (log_target), or add a constant to the target"


def as_targets(y: NDArray[Any], weights: Floats | None, is_log: bool = False) -> Floats:
    """Return a column of targets as floats. One of weight 0 becomes 0, whatever number it was."""
    try:
        values = as_floats(y[:, None], None)[:, 0].astype(np.float64)
    except NotNumberError as error:
        value = y[error.row or 0]
        shown = brief.repr(value.item() if isinstance(value, np.str_) else value)
        problem = f"the target {shown} is not a number; convert it, or use a classifier"
        raise NotNumberError(problem, None, error.row) from None
    if weights is not None:
        values[weights == 0] = 0.0
    if not -LARGEST_TARGET <= values.min(initial=0) <= values.max(initial=0) <= LARGEST_TARGET:
        value = values[row := int(np.argmin(np.abs(values) <= LARGEST_TARGET))]
        if np.isfinite(value):
            raise CellError(f"the target {value:.6g} is too large; use a larger unit", None, row)
        problem = f"the target is {'NaN' if np.isnan(value) else 'infinity'}; drop such rows"
        raise CellError(problem, None, row)
    if is_log and values.min(initial=0) < 0:
        value = values[row := int(np.argmax(values < 0))]
        raise CellError(f"the target {value:.6g} is negative; {NEGATIVE_REMEDY}", None, row)
    return values


class RegressionHead(Head):
    loss_name = "squared error"
    loss_factor = 2.0

    def __init__(self, always_centers: bool) -> None:
        """With `always_centers`, the bias follows the target's mean even under plain SGD."""
        super().__init__(outputs=1)
        self.always_centers = always_centers
        self.target = np.zeros(2, TARGET)  # The second is only room for the loss to stage a row.

    @property
    def mean(self) -> float:
        """The mean of the targets that were learned, or with `is_log` of their logarithms."""
        return float(self.target[0]["mean"])

    def predictions(self, scores: Floats) -> Floats:
        """Return the scores of some rows in the target's units."""
        if self.is_log and scores.max(initial=0) > LARGEST_LOG:
            z = scores[row := int(np.argmax(scores > LARGEST_LOG))]
            problem = f"the prediction, exp({z:.6g}), overflows; check the row's numbers"
            raise CellError(problem, None, row)
        return np.expm1(scores) if self.is_log else scores

    def _centers(self, optimizer: Optimizer) -> bool:
        return optimizer.adagrad or self.always_centers

    def loss(self, optimizer: Optimizer, *, in_epochs: bool = False) -> Squared:
        centers = self._centers(optimizer)
        return Squared(self.target, not in_epochs, centers, optimizer.adagrad, self.is_log)

    def derivatives(self, scores: Floats, targets: Floats) -> Derivatives:
        targets = np.log1p(targets, dtype=float) if self.is_log else targets
        errors, ones = scores - (targets - self.origin), np.ones(scores.shape)
        return Derivatives(errors[0] ** 2 / 2, errors, lambda: Variances(ones, ones))

    @property
    def origin(self) -> float:
        return self.mean

    def start_epochs(self, optimizer: Optimizer) -> None:
        if self._centers(optimizer) and not self.history.steps:
            self.weights.intercept[0] = self.mean

    def baseline_loss(self) -> float:
        """That is the loss of always answering the bias."""
        return float(self.target[0]["variance"] + (self.mean - self.weights.intercept[0]) ** 2)

    def curvature(self) -> float:
        return 1.0

    def register_targets(self, y: NDArray[Any], weights: Floats | None) -> Floats:
        plain, known = as_targets(y, weights, self.is_log), self.target[0]
        values = np.log1p(plain) if self.is_log else plain
        if weight := float(len(values) if weights is None else weights.sum()):
            # Relative to one of the values, a constant target has a variance of exactly 0.
            origin = values[0 if weights is None else weights.argmax()]
            mean = np.average(values - origin, weights=weights)
            variance = np.average((values - origin - mean) ** 2, weights=weights)
            share, delta = weight / (known["weight"] + weight), origin + mean - known["mean"]
            between = share * (1 - share) * delta**2
            known["variance"] += share * (variance - known["variance"]) + between
            known["mean"] += share * delta
            known["weight"] += weight
            if self.is_log:
                plain_mean = np.average(plain, weights=weights)
                known["plain_mean"] += share * (plain_mean - known["plain_mean"])
        return plain

    def examples(
        self, block: Block, slots: Ints, y: Any, classes: Any, weights: Floats | None, owner: object
    ) -> Iterator[Examples]:
        targets = as_targets(as_labels(y, block.n_rows, owner), weights, self.is_log)
        yield Examples(block, slots, targets, weights, 0, block.n_rows)

    def undo(self, slots: Ints) -> Undo:
        return in_turn(super().undo(slots), restoring(self.target))

    def export(self) -> Document:
        target = dict(zip(TARGET.names or (), self.target[0].item(), strict=True))
        if not self.is_log:
            del target["plain_mean"]
        own = {"target": target, "always_centers": self.always_centers}
        outputs = {"outputs": self._export_outputs()}
        return self.features.export() | own | outputs | self.history.export()

    @classmethod
    def restored(cls, saved: Document) -> "RegressionHead":
        require(isinstance(saved["always_centers"], bool), "always_centers is not true or false")
        head, names = cls(saved["always_centers"]), TARGET.names or ()
        head.is_log, target = "plain_mean" in saved["target"], {"plain_mean": 0.0} | saved["target"]
        numbers = checked_floats([target[name] for name in names], "target", len(names))
        head.target[0] = tuple(numbers)
        is_possible = all(head.target[0][name] >= 0 for name in names if name != "mean")
        require(is_possible and len(saved["outputs"]) == 1, "its target is impossible")
        head._restore_outputs(saved, saved["outputs"])
        return head
