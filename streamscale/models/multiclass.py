"""The state of `SoftmaxRegression`: an output for each class, in the order of the sorted labels."""

import math
from collections.abc import Iterator
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import NONE, Floats, Ints, copied_into
from streamscale.errors import CellError, brief
from streamscale.models.head import Head
from streamscale.models.labels import as_array_of_labels, as_labels, checked_label, in_order
from streamscale.models.linear import Batch, zero_weights
from streamscale.models.losses import Softmax
from streamscale.models.sgd import Optimizer, Weights
from streamscale.storage import Document, require
from streamscale.table.block import Block

MOST_CLASSES = 1000

_ROWS_TO_LOOK_AT = 1024  # Python looks at so many rows with unknown labels, and NumPy at the rest.


class Classes:
    """An immutable set of any number of labels, with the attributes of `Labels`."""

    def __init__(self, labels: Any = ()) -> None:
        self.classes = in_order(labels)
        self.target_of = {label: float(index) for index, label in enumerate(self.classes)}

    def array(self) -> NDArray[Any]:
        return as_array_of_labels(self.classes)

    def targets(self, y: NDArray[Any]) -> Floats:
        """Return each row's index among the classes, or NONE if its label is none of them."""
        known = self.array()
        if not len(known):
            return np.full(len(y), float(NONE))
        if known.dtype.kind == y.dtype.kind != "O":
            places = np.searchsorted(known, y).clip(max=len(known) - 1)
            return np.where(known[places] == y, places, float(NONE))
        try:
            return np.fromiter(map(self.target_of.get, y, repeat(NONE)), np.float64, len(y))
        except TypeError:  # Something that cannot be hashed is among them.
            for row, label in enumerate(y):
                checked_label(label, row)
            raise

    def arrivals(self, y: NDArray[Any], weights: Floats | None) -> dict[Any, int]:
        """Return each label that is new, with the first row of any weight that has it."""
        new: dict[Any, int] = {}
        rows = np.flatnonzero((self.targets(y) == NONE) & (weights is None or weights > 0))
        while len(rows):
            for row in rows[:_ROWS_TO_LOOK_AT].tolist():
                new.setdefault(label := checked_label(y[row], row), row)
                if len(self.classes) + len(new) > MOST_CLASSES:
                    problem = too_many_classes(label, "predict a number with LinearRegression")
                    raise CellError(problem, None, row)
            rows = rows[_ROWS_TO_LOOK_AT:]
            rows = rows[Classes(new).targets(y[rows]) == NONE]
        return new


def too_many_classes(label: Any, for_numbers: str) -> str:
    return (
        f"{brief.repr(label)} is one more than the limit of {MOST_CLASSES:,} classes; if the "
        f"target is an id, choose another one, or else {for_numbers}"
    )


class MulticlassModel(Head):
    has_class_outputs = True

    def __init__(self, first_weight: float) -> None:
        super().__init__(outputs=0)
        self.labels, self._first_weight = Classes(), first_weight

    def loss(self, optimizer: Optimizer, *, in_epochs: bool = False) -> Softmax:
        return Softmax()

    def ignorant_loss(self) -> float:
        return math.log(max(len(self.labels.classes), 2))

    def curvature(self) -> float:
        # The sum of p (1 - p) over the classes is about half the log loss, and less than 1. It
        # counts twice, because a step that raises one class's score also lowers its rival's.
        return min(self.history.recent_loss(), 2.0)

    def meet_targets(self, y: NDArray[Any], weights: Floats | None) -> Floats:
        self._add_classes(list(self.labels.arrivals(y, weights)))
        return self.labels.targets(y)

    def batches(
        self, block: Block, slots: Ints, y: Any, classes: Any, weights: Floats | None, owner: object
    ) -> Iterator[Batch]:
        y, start = as_labels(y, block.n_rows, owner), 0
        if classes is not None:
            self.meet_targets(as_labels(classes, None, "classes"), None)
        targets = self.labels.targets(y)
        arrivals = self.labels.arrivals(y, weights) if (targets == NONE).any() else {}
        stops = [(row, [label]) for label, row in arrivals.items()]
        for stop, new in [*stops, (block.n_rows, [])]:
            if arrivals:  # A new class may sort before others, whose indices then move.
                targets[start:stop] = self.labels.targets(y[start:stop])
            if self.labels.classes:
                yield Batch(block, slots, targets, weights, start, stop)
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
    def restored(cls, saved: Document, first_weight: float) -> "MulticlassModel":
        model, labels = cls(first_weight), list(saved["labels"])
        model.labels = Classes(dict.fromkeys(checked_label(label, None) for label in labels))
        require(list(model.labels.classes) == labels, "its labels repeat, or are not sorted")
        require(0 < len(labels) == len(saved["outputs"]) <= MOST_CLASSES, "a class lacks weights")
        model._restore_outputs(saved, saved["outputs"])
        return model
