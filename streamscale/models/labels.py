"""What a label is, and the index of a classifier's labels, which it may meet one at a time."""

import contextlib
import functools
import math
import sys
import warnings
from collections.abc import Collection, Hashable, Iterable
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import NONE, Flags, Floats
from streamscale.errors import CellError, DataError, brief, listing
from streamscale.table.categories import label_of
from streamscale.table.numbers import as_array, is_missing

MOST_CLASSES = 1000

_ROWS_TO_LOOK_AT = 1024  # Python looks at so many rows with unknown labels, and NumPy at the rest.
_TIMES = np.datetime64 | np.timedelta64  # As Python objects, some would be integers.


class Classes:
    """An immutable index of labels. `seen` is in order of arrival, and `classes` is sorted."""

    def __init__(self, seen: Iterable[Any] = (), *, is_binary: bool = False) -> None:
        self.seen, self._is_binary = tuple(seen), is_binary
        classes = list(self.seen)
        is_lone_number = len(classes) == 1 and isinstance(classes[0], int | float)
        if is_binary and is_lone_number and classes[0] in (0, 1):
            # 0 implies 1, and the reverse, until another partner turns up.
            classes.append(type(classes[0])(not classes[0]))
        try:
            self.classes = tuple(sorted(classes))
        except TypeError:
            problem = f"the labels {listing(classes)} cannot be sorted; use one type"
            raise DataError(problem) from None
        self._index_of = {label: index for index, label in enumerate(self.classes)}
        # What a loss takes for each label that was seen. A lone label counts as the positive one.
        self.target_of = {
            label: float(label == self.classes[-1] if is_binary else self._index_of[label])
            for label in self.seen
        }

    def including(self, new: Collection[Any]) -> "Classes":
        return Classes([*self.seen, *new], is_binary=self._is_binary) if new else self

    def array(self) -> NDArray[Any]:
        is_plain = all(isinstance(label, str | int | float | _TIMES) for label in self.classes)
        return np.array(self.classes) if is_plain else np.fromiter(self.classes, dtype=object)

    def find(self, *spellings: Any) -> int | None:
        """Return the index of the class that is one of these, or else is written like the last.

        Files and the command line have only text, so "1" finds the class 1, and "true" finds True.
        """
        for label in spellings:
            if isinstance(label, Hashable) and label in self._index_of:
                return self._index_of[label]
        return self._index_of_text.get(label_of(spellings[-1]))

    @functools.cached_property
    def _index_of_text(self) -> dict[str | None, int]:
        return {label_of(label): index for label, index in self._index_of.items()}

    def _respelled(self, label: Any) -> int:
        """Return the index of the class that a text spells in another way, or NONE."""
        index = self._index_of_text.get(label_of(label)) if isinstance(label, str) else None
        return index if index is not None and isinstance(self.classes[index], str) else NONE

    def indices(self, y: NDArray[Any]) -> Floats:
        """Return each row's index among the classes, or NONE if its label is none of them."""
        indices = self._exact_indices(y)
        if self.classes and y.dtype.kind in "OU" and len(rows := np.flatnonzero(indices == NONE)):
            indices[rows] = list(map(functools.cache(self._respelled), y[rows].tolist()))
        return indices

    def _exact_indices(self, y: NDArray[Any]) -> Floats:
        known = self.array()
        if not len(known):
            return np.full(len(y), float(NONE))
        if known.dtype.kind == y.dtype.kind != "O":
            places = np.searchsorted(known, y).clip(max=len(known) - 1)
            return np.where(known[places] == y, places, float(NONE))
        try:
            return np.fromiter(map(self._index_of.get, y, repeat(NONE)), np.float64, len(y))
        except TypeError:  # Something that cannot be hashed is among them.
            for row, label in enumerate(y):
                checked_label(label, row)
            raise

    def arrivals(self, y: NDArray[Any], weights: Floats | None) -> dict[Any, int]:
        """Return each label that is new, with the first row of any weight that has it."""
        new: dict[Any, int] = {}
        unmet = np.ones(len(y), bool) if weights is None else weights > 0
        # For two labels, comparing the rows with each is much faster than looking them up.
        while self._is_binary and unmet.any():
            self._note(y, row := int(unmet.argmax()), new)
            unmet &= ~equals(y, y[row])
        if not unmet.any():
            return new
        rows = np.flatnonzero(unmet & (self.indices(y) == NONE))
        while len(rows):
            for row in rows[:_ROWS_TO_LOOK_AT].tolist():
                self._note(y, row, new)
            rows = rows[_ROWS_TO_LOOK_AT:]
            rows = rows[Classes(new).indices(y[rows]) == NONE]
        return new

    def _note(self, y: NDArray[Any], row: int, new: dict[Any, int]) -> None:
        label = checked_label(y[row], row)
        if label in self.target_of or label in new:
            return
        if isinstance(label, str) and any(_is_spelling(label, one) for one in (*self.seen, *new)):
            return
        if self._is_binary and len(self.seen) + len(new) == 2:
            raise CellError(_third_label(label, self.including(new).classes), None, row)
        if len(self.seen) + len(new) == MOST_CLASSES:
            problem = too_many_classes(label, "predict a number with LinearRegression")
            raise CellError(problem, None, row)
        new[label] = row


def _third_label(label: Any, classes: tuple[Any, ...]) -> str:
    problem = (
        f"{brief.repr(label)} is a third label, after {listing(classes)}. "
        "Only binary classification is supported. For more labels use SoftmaxRegression "
        "(--task multiclass), and for a number LinearRegression (--task regression)."
    )
    if any(isinstance(one, float) and not one.is_integer() for one in (*classes, label)):
        problem += " Unknown label type: continuous."
    return problem


def too_many_classes(label: Any, for_numbers: str) -> str:
    return (
        f"{brief.repr(label)} is one more than the limit of {MOST_CLASSES:,} classes; if the "
        f"target is an id, choose another one, or else {for_numbers}"
    )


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


_text_of = functools.lru_cache(2 * MOST_CLASSES)(label_of)


def _is_spelling(text: str, label: Any) -> bool:
    return isinstance(label, str) and _text_of(text) == _text_of(label)


def equals(y: NDArray[Any], label: Any) -> Flags:
    """Tell which rows have a label. As for a category, a text may be spelled in several ways."""
    matches = _equals_exactly(y, label)
    if isinstance(label, str):
        for other in {one for one in y[~matches].tolist() if isinstance(one, str)}:
            if _is_spelling(other, label):
                matches |= _equals_exactly(y, other)
    return matches


def _equals_exactly(y: NDArray[Any], label: Any) -> Flags:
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
