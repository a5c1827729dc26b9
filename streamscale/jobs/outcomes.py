"""What the rows of files teach a model: each has a target, and may have a weight.

They are spooled as they are read. What they mean to the model is settled after the last row,
since only then are all labels and the sum of the weights known.
"""

import abc
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import NONE, Floats
from streamscale.errors import DataError, listing, log
from streamscale.files.reading.part import Part
from streamscale.jobs.labels import FOR_AMOUNTS, GrowingLabelColumn, LabelColumn, note_unknown
from streamscale.jobs.targets import NumberColumn, TargetColumn
from streamscale.models.head import Head
from streamscale.models.multiclass import Classes
from streamscale.table.kinds import are_ids
from streamscale.table.number_text import is_decorated
from streamscale.wording import counted

_MOST_FRACTIONS = 20  # Ratings in half steps have no more values than this.


class Outcomes(abc.ABC):
    """In `values`, column 0 has the targets or label codes, and column 1 has any weights."""

    def __init__(self, head: Head, column: TargetColumn, weight: str | None) -> None:
        self._head, self._column = head, column
        self._weight = None if weight is None else NumberColumn(weight, "weight")
        self.width = 1 if weight is None else 2
        self._n_rows, self._total_weight = 0, 0.0

    def read(self, part: Part) -> tuple[Part, Floats]:
        """Return the part without the rows that are skipped, and the values of the others."""
        if self._weight is None:
            part, targets = self._column.read(part)
            return part, targets[:, None]
        part, weights = self._weight.read(part)
        if not weights.all():  # The target of a row of weight 0 is not even looked at.
            part = part._replace(batch=part.batch.without(weights == 0))
            weights = weights[weights > 0]
        part, targets = self._column.read(part)
        if len(targets) < len(weights):  # Some rows were skipped for their target.
            part, weights = self._weight.read(part)
        return part, np.column_stack([targets, weights])

    def add(self, values: Floats) -> None:
        """Take note of some training rows."""
        weights = None if self._weight is None else values[:, 1]
        self._n_rows += len(values)
        self._total_weight += len(values) if weights is None else float(weights.sum())
        self._add(values[:, 0], weights)

    @abc.abstractmethod
    def _add(self, targets: Floats, weights: Floats | None) -> None: ...

    def settle(self) -> None:
        """Tell the head what the training rows had, or fail if that cannot be learned."""
        self._column.check()

    def for_training(self, values: Floats) -> tuple[NDArray[Any], Floats | None]:
        """Return the targets and the weights as the head takes them. Any thread may call this."""
        if self._weight is None:
            return values[:, 0].copy(), None
        return values[:, 0].copy(), values[:, 1] / self._unit_of_weight

    @property
    def _unit_of_weight(self) -> float:
        """Weights that are shares, and add up to 1, would otherwise count as a single row."""
        return min(self._total_weight / self._n_rows, 1.0)

    def finish(self, earlier_weight: float) -> None:  # noqa: B027 - only labels can be new
        """Correct the head after the epochs. `earlier_weight` is the weight of earlier training."""

    def test_column(self) -> TargetColumn:
        """Return a reader of the targets of test files, which teach nothing."""
        return self._column

    def truth(self, values: Floats) -> Floats:
        """Return the targets of test rows as a `Scorer` takes them."""
        return values[:, 0]

    def report(self, n_unknown: int, n_rows: int) -> None:  # noqa: B027 - only labels are unknown
        """Say what was odd about the test rows."""


class NumberOutcomes(Outcomes):
    def __init__(self, head: Head, target: str, weight: str | None) -> None:
        super().__init__(head, NumberColumn(target, "target"), weight)

    def _add(self, targets: Floats, weights: Floats | None) -> None:
        self._head.meet_targets(targets, weights)


class LabelOutcomes(Outcomes):
    """The spool has each label's *code*: first come the model's classes, then the other labels in
    the order of their arrival. The arrays here are indexed by it."""

    _column: GrowingLabelColumn

    def __init__(
        self,
        head: Head,
        target: str,
        weight: str | None,
        positive: Any,
        is_balanced: bool,
        as_data: bool,
    ) -> None:
        known, is_binary = _classes_of(head), not head.has_class_outputs
        column = GrowingLabelColumn(target, known, is_binary, positive, as_data)
        super().__init__(head, column, weight)
        self._as_data = as_data
        self._is_balanced, self._counts = is_balanced, np.zeros(0)
        self._n_known = len(known)
        self._test: LabelColumn | None = None

    def _add(self, targets: Floats, weights: Floats | None) -> None:
        counts = np.bincount(targets.astype(np.int64), weights, len(self._counts)).astype(float)
        counts[: len(self._counts)] += self._counts
        self._counts = counts

    def settle(self) -> None:
        head, labels = self._head, self._column.labels()
        counts = self._counts = np.pad(self._counts, (0, len(labels) - len(self._counts)))
        if head.has_class_outputs:
            self._check_classes(labels, int(np.count_nonzero(counts)))
        if head.has_class_outputs and self._n_known and counts[self._n_known :].any():
            self._check_contrast(labels)
        array = np.fromiter(labels, dtype=object)
        # Among many labels, one that only held-out rows have is no class.
        self._targets = head.meet_targets(array, counts if head.has_class_outputs else None)
        if len(classes := _classes_of(head)) < 2 or len(labels) < 2:
            only = listing(labels if len(labels) < 2 else classes)
            raise DataError(f"column {self._column.name!r} has only the label {only}; it needs two")
        # Each code's index among the sorted classes. The code NONE is -1, so it finds the last.
        self._places = np.append(Classes(classes).targets(array), NONE)
        if self._is_balanced:
            log.info(
                "The probabilities will be those of a world in which all labels are equally "
                "frequent, because of --class-weight balanced"
            )
        even = counts.sum() / np.count_nonzero(counts)
        self._balance = np.divide(even, counts, out=np.zeros(len(counts)), where=counts > 0)

    def _check_classes(self, labels: list[Any], n_classes: int) -> None:
        name = self._column.name
        if are_ids(n_classes, self._n_rows) and not self._head.history.steps:
            raise DataError(
                f"column {name!r} has {n_classes:,} labels in {counted(self._n_rows, 'row')}, "
                "which is too few rows for each label; if it is an id, choose another target, or "
                "else predict a number with --task regression"
            )
        has_units = all(is_decorated(str(label)) for label in labels)
        has_fractions = any(isinstance(label, float) and label % 1 for label in labels)
        if (has_units or has_fractions) and n_classes > _MOST_FRACTIONS and not self._as_data:
            remedy = FOR_AMOUNTS if has_units else "to predict a number, pass --task regression"
            raise DataError(
                f"each of the {n_classes:,} numbers in column {name!r} would be a class of its "
                f"own; {remedy}, or pass --as-data if they are classes"
            )

    def _check_contrast(self, labels: list[Any]) -> None:
        """A new label is learned only from rows that have it beside rows that do not."""
        known = zip(labels[: self._n_known], self._counts, strict=False)
        if not (absent := [label for label, count in known if not count]):
            return
        problem = (
            f"column {self._column.name!r} brings {listing(labels[self._n_known :])}, but has no "
            f"rows of {listing(absent)} to compare with; add some of the earlier rows"
        )
        if 2 * len(absent) > self._n_known:
            raise DataError(problem)
        if not self._as_data:
            raise DataError(f"{problem}, or pass --as-data to learn it from these rows alone")

    def finish(self, earlier_weight: float) -> None:
        """Lower the intercepts of new labels, because the earlier rows had none of them."""
        new = self._places[self._n_known : -1].astype(np.int64)
        if earlier_weight and self._head.has_class_outputs and not self._is_balanced:
            others = self._counts[: self._n_known].sum() / self._unit_of_weight
            self._head.weights.intercept[new[new != NONE]] -= math.log1p(
                earlier_weight / (others or 1)
            )

    def for_training(self, values: Floats) -> tuple[NDArray[Any], Floats | None]:
        numbers, weights = super().for_training(values)
        codes = numbers.astype(np.int64)
        if self._is_balanced:
            weights = self._balance[codes] * (1.0 if weights is None else weights)
        return self._targets[codes], weights

    def test_column(self) -> TargetColumn:
        self._test = LabelColumn(self._column.name, self._column.labels())
        return self._test

    def truth(self, values: Floats) -> Floats:
        return self._places[values[:, 0].astype(np.int64)]

    def report(self, n_unknown: int, n_rows: int) -> None:
        if self._test is not None and self._test.has_met_unknown:
            self._test.report(n_unknown, n_rows)
        elif n_unknown:
            labels = zip(self._column.labels(), self._places, strict=False)
            note_unknown(listing(label for label, place in labels if place == NONE), n_unknown)


def _classes_of(head: Any) -> tuple[Any, ...]:
    return tuple(head.labels.classes)
