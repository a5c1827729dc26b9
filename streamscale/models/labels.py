"""What a label is, and the two labels of a classifier, which it may meet one at a time."""

import contextlib
import math
import sys
import warnings
from collections.abc import Collection, Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import Flags
from streamscale.errors import CellError, DataError, brief, listing
from streamscale.table.numbers import as_array, is_missing

_TIMES = np.datetime64 | np.timedelta64  # As Python objects, some would be integers.


class Labels:
    """An immutable set of labels. `seen` is in order of arrival, and `classes` is sorted."""

    def __init__(self, seen: Iterable[Any] = ()) -> None:
        self.seen = tuple(seen)
        classes = list(self.seen)
        if len(classes) == 1 and isinstance(classes[0], int | float) and classes[0] in (0, 1):
            # 0 implies 1, and the reverse, until another partner turns up.
            classes.append(type(classes[0])(not classes[0]))
        self.classes = in_order(classes)
        # The target is 1 for the positive label, and 0 for the other.
        self.target_of = {label: float(label == self.classes[-1]) for label in self.seen}
        # This tells whether the second label changed the side of the first.
        self.swapped = len(self.seen) == 2 and (
            self.target_of[self.seen[0]] != Labels(self.seen[:1]).target_of[self.seen[0]]
        )

    def including(self, label: Any, row: int | None = None) -> "Labels":
        label = checked_label(label, row)
        if label in self.target_of:
            return self
        if len(self.seen) < 2:
            return Labels((*self.seen, label))
        problem = (
            f"{brief.repr(label)} is a third label, after {listing(self.classes)}. "
            "Only binary classification is supported. For more labels use SoftmaxRegression "
            "(--task multiclass), and for a number LinearRegression (--task regression)."
        )
        if any(isinstance(one, float) and not one.is_integer() for one in (*self.seen, label)):
            problem += " Unknown label type: continuous."
        raise CellError(problem, None, row)

    def including_all(self, y: NDArray[Any], counted: Flags | None = None) -> "Labels":
        """Return these labels and those of the `counted` rows of `y`."""
        labels = self
        unmet = np.ones(len(y), dtype=bool) if counted is None else counted.copy()
        while unmet.any():
            row = int(unmet.argmax())
            labels = labels.including(y[row], row)
            unmet &= ~equals(y, y[row])
        return labels

    def declaring(self, classes: Any) -> "Labels":
        labels = self
        for label in as_labels(classes, None, "classes"):
            labels = labels.including(label)
        return labels

    def targets(self, y: NDArray[Any]) -> Flags:
        return equals(y, self.classes[-1])

    def array(self) -> NDArray[Any]:
        return as_array_of_labels(self.classes)


def checked_label(label: Any, row: int | None) -> Any:
    """Return a label as a Python object, or raise an error if it can be none."""
    if isinstance(label, np.generic) and not isinstance(label, _TIMES):
        label = label.item()
    is_no_time = isinstance(label, _TIMES) and np.isnat(label)
    if is_no_time or is_missing(label) or (isinstance(label, float) and math.isinf(label)):
        raise CellError(f"the label is missing, NaN or infinity ({label!r})", None, row)
    if not isinstance(label, Hashable):
        raise CellError(f"Unknown label type: {brief.repr(label)} is not a label", None, row)
    return label


def in_order(labels: Collection[Any]) -> tuple[Any, ...]:
    try:
        return tuple(sorted(labels))
    except TypeError:
        raise DataError(f"the labels {listing(labels)} cannot be sorted; use one type") from None


def as_array_of_labels(labels: tuple[Any, ...]) -> NDArray[Any]:
    plain = all(isinstance(label, str | int | float | _TIMES) for label in labels)
    return np.array(labels) if plain else np.fromiter(labels, dtype=object)


def equals(y: NDArray[Any], label: Any) -> Flags:
    if y.dtype != object:
        return np.asarray(y == label)
    if isinstance(label, str):  # As from a pandas column, so worth NumPy's faster loop.
        with contextlib.suppress(TypeError, ValueError):  # pandas' NA is neither equal nor unequal.
            return np.asarray(y == label)
    matches = (one is label or (not is_missing(one) and one == label) for one in y)
    return np.fromiter(matches, dtype=bool, count=len(y))


def as_labels(y: Any, n_rows: int | None, owner: object) -> NDArray[Any]:
    if y is None:
        raise DataError(f"{owner} requires y to be passed, but the target y is None")
    if isinstance(y, np.ma.MaskedArray):
        y = np.where(np.ma.getmaskarray(y), None, y.data)  # type: ignore[call-overload]
    labels = np.asarray(as_array(list(y) if isinstance(y, set | frozenset) else y, "the labels"))
    if labels.ndim == 2 and labels.shape[1] == 1:
        category = getattr(sys.modules.get("sklearn.exceptions"), "DataConversionWarning", None)
        message = "A column-vector y was passed when a 1d array was expected; it was flattened"
        warnings.warn(message, category, stacklevel=4)
        labels = labels[:, 0]
    if labels.ndim != 1 or n_rows not in (None, len(labels)):
        raise DataError(
            f"y should be a 1d array of {n_rows} labels, one per row, got shape {labels.shape}"
        )
    return labels
