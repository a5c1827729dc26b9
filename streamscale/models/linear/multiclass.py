"""The state of `SoftmaxRegression`: an output for each class, in the order of the sorted labels."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import NONE, Floats, Ints, copied_into
from streamscale.models.labels import MOST_CLASSES, Classes, as_labels, checked_label
from streamscale.models.linear.examples import Examples
from streamscale.models.linear.head import Head, zero_weights
from streamscale.models.linear.losses import Derivatives, Softmax, Variances
from streamscale.models.linear.sgd import Optimizer, Weights
from streamscale.storage import Document, require
from streamscale.table.block import Block


class MulticlassHead(Head):
    has_class_outputs = True

    def __init__(self, first_weight: float) -> None:
        super().__init__(outputs=0)
        self._first_weight = first_weight

    def loss(self, optimizer: Optimizer, *, in_epochs: bool = False) -> Softmax:
        return Softmax()

    def derivatives(self, scores: Floats, targets: Floats) -> Derivatives:
        scores, right = scores - scores.max(axis=0), (targets.astype(int), np.arange(len(targets)))
        p = np.exp(scores)
        p /= (totals := p.sum(axis=0))
        # Near 1, subtracting p from 1 would lose the digits that a huge value multiplies.
        others = np.where(is_likely := p > 0.5, (p * ~is_likely).sum(axis=0), 1 - p)
        errors = p.copy()
        errors[right] = -others[right]
        return Derivatives(np.log(totals) - scores[right], errors, lambda: Variances(p * others, p))

    def baseline_loss(self) -> float:
        return math.log(max(len(self.labels.classes), 2))

    def curvature(self) -> float:
        # The sum of p (1 - p) over the classes is about half the log loss, and less than 1. It
        # counts twice, because a step that raises one class's score also lowers its rival's.
        return min(self.history.recent_loss(), 2.0)

    def register_targets(self, y: NDArray[Any], weights: Floats | None) -> Floats:
        self._add_classes(list(self.labels.arrivals(y, weights)))
        return self.labels.indices(y)

    def examples(
        self, block: Block, slots: Ints, y: Any, classes: Any, weights: Floats | None, owner: object
    ) -> Iterator[Examples]:
        y, start = as_labels(y, block.n_rows, owner), 0
        if classes is not None:
            self.register_targets(as_labels(classes, None, "classes"), None)
        targets = self.labels.indices(y)
        arrivals = self.labels.arrivals(y, weights) if (targets == NONE).any() else {}
        stops = [(row, [label]) for label, row in arrivals.items()]
        for stop, new in [*stops, (block.n_rows, [])]:
            if arrivals:  # A new class may sort before others, whose indices then move.
                targets[start:stop] = self.labels.indices(y[start:stop])
            if self.labels.classes:
                yield Examples(block, slots, targets, weights, start, stop)
            self._add_classes(new)
            start = stop

    def _add_classes(self, new: list[Any]) -> None:
        """Give each an output in its sorted place. Every array that changes is a new one."""
        if not new:
            return
        self.invalidate()
        arrived = [*self.labels.classes, *new]
        labels, (_, capacity) = Classes(arrived), self.weights.coef.shape
        order = np.argsort([labels.target_of[label] for label in arrived])
        larger = zero_weights(len(arrived), capacity)
        larger.coef[:, : self.features.width] = self._first_weight
        history = self.history.with_outputs(len(arrived), self._first_weight)
        self.history = history._replace(path=history.path.take(order, axis=1))
        grown = map(copied_into, larger, self.weights)
        self.weights, self.labels = Weights(*(array[order] for array in grown)), labels

    def export(self) -> Document:
        own = {"labels": list(self.labels.classes), "outputs": self._export_outputs()}
        return self.features.export() | own | self.history.export()

    @classmethod
    def restored(cls, saved: Document, first_weight: float) -> "MulticlassHead":
        head, labels = cls(first_weight), list(saved["labels"])
        head.labels = Classes(dict.fromkeys(checked_label(label, None) for label in labels))
        require(list(head.labels.classes) == labels, "its labels repeat, or are not sorted")
        require(0 < len(labels) == len(saved["outputs"]) <= MOST_CLASSES, "a class lacks weights")
        head._restore_outputs(saved, saved["outputs"])
        return head
