"""The state of `SingleLayer`: a linear model for two labels, which it may meet one at a time.

Until the second label arrives, nobody knows which of the two is the positive one. The first is
learned as positive, and the weights are negated if that proves wrong. This is exact for weights
that start at 0. With `init="ones"`, both cases are trained meanwhile, and the right one is kept:
the *mirror* is a second output that starts at -1.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import Flags, Floats, Ints
from streamscale.errors import without_row_number
from streamscale.models.labels import Classes, as_labels, equals
from streamscale.models.linear import losses
from streamscale.models.linear.examples import Examples
from streamscale.models.linear.head import Head
from streamscale.models.linear.losses import Derivatives, Logistic, RowLoss, Variances
from streamscale.models.linear.sgd import Optimizer, Weights
from streamscale.storage import Document, require
from streamscale.table.block import Block


class Mirrored(NamedTuple):
    """A loss for two outputs that each learn the target. Only the first one is reported."""

    loss: Logistic

    def gradient(self, scores: Floats, target: float, weight: float, errors: Floats) -> RowLoss:
        losses.gradient(self.loss, scores[1:], target, weight, errors[1:])
        return losses.gradient(self.loss, scores, target, weight, errors)

    def metric(self, scores: Floats, target: float) -> float:
        return losses.metric(self.loss, scores, target)


class BinaryHead(Head):
    def __init__(self, first_weight: float, seen: Iterable[Any] = ()) -> None:
        labels = Classes(seen, is_binary=True)
        has_mirror = len(labels.seen) < 2 and first_weight != 0
        super().__init__(outputs=1 + has_mirror)
        self.labels = labels

    @property
    def n_outputs(self) -> int:
        return 1

    def loss(self, optimizer: Optimizer, *, in_epochs: bool = False) -> Logistic | Mirrored:
        # A tie goes to the same label before and after the two change sides.
        loss = Logistic(tie_is_positive=_is_swapped(self.labels))
        return Mirrored(loss) if len(self.coef) == 2 else loss

    def derivatives(self, scores: Floats, targets: Floats) -> Derivatives:
        against = scores * (signs := 1.0 - 2.0 * targets)  # The score of the wrong label.
        decay = np.exp(-np.abs(against))
        wrong = np.where(against > 0, 1.0, decay) / (1.0 + decay)
        log_loss = np.maximum(against[0], 0.0) + np.log1p(decay[0])
        return Derivatives(log_loss, signs * wrong, lambda: Variances(wrong * (1 - wrong), wrong))

    def baseline_loss(self) -> float:
        return math.log(2)

    def curvature(self) -> float:
        # The curvature is the mean of p (1 - p). For p from 0.01 to 0.5, that is 0.18 to 0.36 times
        # the log loss, so a quarter of the loss estimates it.
        return min(self.history.recent_loss(), 1.0) / 4

    def _first_column(self, first_weight: float) -> Floats:
        return np.array([[first_weight], [-first_weight]])[: len(self.weights.coef)]

    def register_targets(self, y: NDArray[Any], weights: Floats | None) -> Flags:
        self._relabel(self.labels.including(self.labels.arrivals(y, weights)))
        return self._targets(y)

    def _targets(self, y: NDArray[Any]) -> Flags:
        return equals(y, self.labels.classes[-1])

    def examples(
        self, block: Block, slots: Ints, y: Any, classes: Any, weights: Floats | None, owner: object
    ) -> Iterator[Examples]:
        y, declared, second = as_labels(y, block.n_rows, owner), self.labels, 0
        if classes is not None:
            with without_row_number():
                new = declared.arrivals(as_labels(classes, None, "classes"), None)
            declared = declared.including(new)
        labels = declared.including(arrivals := declared.arrivals(y, weights))
        if arrivals and len(labels.seen) == 2:
            second = arrivals[labels.seen[1]]
            self.labels = Classes(labels.seen[:1], is_binary=True)
            yield Examples(block, slots, self._targets(y), weights, 0, second)
        self._relabel(labels)
        yield Examples(block, slots, self._targets(y), weights, second, block.n_rows)

    def _relabel(self, labels: Classes) -> None:
        if len(self.labels.seen) < len(labels.seen) == 2:
            is_negated = _is_swapped(labels) and self.history.steps > 0
            kept, sign = (np.s_[-1:], -1.0) if is_negated else (np.s_[:1], 1.0)
            coef, coef_squares, intercept, intercept_squares = (
                a[kept].copy() for a in self.weights
            )
            # Adding 0 keeps a weight of 0 from becoming -0.
            coef, intercept = sign * coef + 0.0, sign * intercept + 0.0
            self.weights = Weights(coef, coef_squares, intercept, intercept_squares)
            path = np.ascontiguousarray(sign * self.history.path[:, kept] + 0.0)
            self.history = self.history._replace(path=path)
        self.labels = labels

    def export(self) -> Document:
        first, *mirror = self._export_outputs()
        path = {"path": first.pop("path")}
        labels = {"labels": list(self.labels.seen)}
        document = self.features.export() | labels | first | self.history.export() | path
        return document | {"mirror": mirror[0]} if mirror else document

    @classmethod
    def restored(cls, saved: Document, first_weight: float) -> "BinaryHead":
        with without_row_number():
            seen = Classes(is_binary=True).arrivals(np.fromiter(saved["labels"], object), None)
        head = cls(first_weight, seen)
        require(head.labels.seen, "it has no labels")
        # If no mirror was saved, it starts as a copy of the weights.
        outputs = [saved, saved["mirror"]] if "mirror" in saved else [saved] * len(head.coef)
        head._restore_outputs(saved, outputs)
        return head


def _is_swapped(labels: Classes) -> bool:
    """Tell whether the second label changed the side of the first."""
    if len(labels.seen) < 2:
        return False
    first = labels.seen[0]
    return labels.target_of[first] != Classes([first], is_binary=True).target_of[first]
