"""The state of `SingleLayer`: a linear model for two labels, which it may meet one at a time.

Until the second label arrives, nobody knows which of the two is the positive one. The first is
learned as positive, and the weights are negated if that proves wrong. This is exact for weights
that start at 0. With `init="ones"`, both cases are trained meanwhile, and the right one is kept:
the *mirror* is a second output that starts at -1.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import Flags, Floats, Ints
from streamscale.models import losses
from streamscale.models.head import Head
from streamscale.models.labels import Labels, as_labels, equals
from streamscale.models.linear import Batch
from streamscale.models.losses import Logistic, RowLoss
from streamscale.models.sgd import Optimizer, Weights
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


class BinaryModel(Head):
    def __init__(self, labels: Labels, first_weight: float) -> None:
        has_mirror = len(labels.seen) < 2 and first_weight != 0
        super().__init__(outputs=1 + has_mirror)
        self.labels = labels

    @property
    def n_outputs(self) -> int:
        return 1

    def loss(self, optimizer: Optimizer, *, in_epochs: bool = False) -> Logistic | Mirrored:
        # A tie goes to the same label before and after the two change sides.
        loss = Logistic(tie_is_positive=self.labels.swapped)
        return Mirrored(loss) if len(self.coef) == 2 else loss

    def ignorant_loss(self) -> float:
        return math.log(2)

    def curvature(self) -> float:
        # The curvature is the mean of p (1 - p). For p from 0.01 to 0.5, that is 0.18 to 0.36 times
        # the log loss, so a quarter of the loss estimates it.
        return min(self.history.recent_loss(), 1.0) / 4

    def first_weights(self, first_weight: float) -> list[float]:
        return [first_weight, -first_weight][: len(self.weights.coef)]

    def meet_targets(self, y: NDArray[Any], weights: Floats | None) -> Flags:
        self._relabel(self.labels.including_all(y, None if weights is None else weights > 0))
        return self.labels.targets(y)

    def batches(
        self, block: Block, slots: Ints, y: Any, classes: Any, weights: Floats | None, owner: object
    ) -> Iterator[Batch]:
        y, counted = as_labels(y, block.n_rows, owner), None if weights is None else weights > 0
        declared = self.labels if classes is None else self.labels.declaring(classes)
        labels, second = declared.including_all(y, counted), 0
        if len(declared.seen) < len(labels.seen) == 2:
            is_second = equals(y, labels.seen[1])
            second = int(np.argmax(is_second if counted is None else is_second & counted))
            self.labels = Labels(labels.seen[:1])
            yield Batch(block, slots, self.labels.targets(y), weights, 0, second)
        self._relabel(labels)
        yield Batch(block, slots, labels.targets(y), weights, second, block.n_rows)

    def _relabel(self, labels: Labels) -> None:
        if len(self.labels.seen) < len(labels.seen) == 2:
            is_negated = labels.swapped and self.history.steps > 0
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
    def restored(cls, saved: Document, first_weight: float) -> "BinaryModel":
        model = cls(Labels().declaring(np.fromiter(saved["labels"], dtype=object)), first_weight)
        require(model.labels.seen, "it has no labels")
        # If no mirror was saved, it starts as a copy of the weights.
        outputs = [saved, saved.get("mirror", saved)]
        model._restore_outputs(saved, outputs if "mirror" in saved else outputs[: len(model.coef)])
        return model
