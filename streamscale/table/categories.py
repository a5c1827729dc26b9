"""Cells as categories. A category is a text, its *label*, which is the same from any source."""

import datetime
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamscale.errors import CellError, CellTypeError, brief
from streamscale.table.label_rule import USUAL_RULE, LabelRule
from streamscale.table.numbers import is_missing
from streamscale.table.text_labels import LONGEST_LABEL, label_of_text

# A column as a container has it: a NumPy array, an Arrow array, a list, or a pandas categorical.
Cells = Any
Label = str | None  # None stands for a missing value.

OTHER, MISSING = "(other)", "(missing)"  # These name what has no label of its own.

# Among numbers, these mean a missing value, in any letter case. Among text they are categories.
MISSING_WORDS = frozenset(["na", "n/a", "nan", "-nan", "null", "?", "#n/a", "#na", "<na>", r"\n"])

_FEW_CELLS = 64  # Up to here, Python is faster than a call to Arrow.
_INTEGER = re.compile(r"0|-?[1-9][0-9]*").fullmatch
_FRACTION = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[-+][0-9]+)?").fullmatch
# Any text that does not match this is its own label. It spares Python a look at a million ids.
_MAY_CHANGE = (
    r"^[^!-~]|[^!-~]$|^$|^-0$|^[-0-9]+([.:eE]|[ T][0-9]+:)|(?i:^(true|false)$)|\xa0"
    r"|[^\x00-\x{2ff}]"  # Composing changes no text that has only the characters up to here.
)


def spellings_of(words: Iterable[str]) -> frozenset[str]:
    """Return words in each of the letter cases that programs write."""
    forms = {case(word) for word in words for case in (str, str.lower, str.upper, str.title)}
    return frozenset(forms | ({"NaN", "-NaN"} if "nan" in forms else set()))


def label_of(value: Any, rule: LabelRule = USUAL_RULE) -> Label:
    """Return the label of a cell. 7, 7.0 and " 7" all give "7", and True gives "true"."""
    if value is None:
        return None
    if type(value) is int and value.bit_length() <= 64:  # Device numbers and the like are common.
        label: Label = str(value)
    else:
        text = value if isinstance(value, str) else _as_text(value)
        label = label_of_text(text, is_number=isinstance(value, Decimal), is_old=rule.is_old)
    return None if label in rule.missing_words else label


def _as_text(value: Any) -> str:
    """Return a value as a file would hold it. A missing one is empty."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{type(value).__name__}[us]").item()
    if is_missing(value):
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, list | set | Mapping | np.ndarray | complex | np.complexfloating):
        # scikit-learn's checks look for the words in brackets.
        problem = "is no category (the argument must be a string or a number)"
        raise CellTypeError(f"{brief.repr(value)} {problem}", None, None)
    # pandas has a subclass of timedelta that prints differently.
    return (
        datetime.timedelta.__str__(value) if isinstance(value, datetime.timedelta) else str(value)
    )


def type_of(labels: Collection[str]) -> type:
    """Return bool, int or float if all labels are such values, and otherwise str."""
    if all(label in ("true", "false") for label in labels):
        return bool
    if all(map(_INTEGER, labels)):
        return int
    is_float = (_FRACTION(label) and label_of(float(label)) == label for label in labels)
    return float if all(is_float) else str


def values_of(labels: Collection[str]) -> list[Any]:
    """Return labels as booleans or numbers if all of them are, and otherwise as they are."""
    kind = type_of(labels)
    return [label == "true" for label in labels] if kind is bool else list(map(kind, labels))


def in_order(labels: Iterable[str]) -> list[str]:
    """Return labels sorted: as numbers if all of them are, and otherwise as text."""
    labels = list(labels)
    labels.sort(key=kind if (kind := type_of(labels)) in (int, float) else None)
    return labels


class Categories(NamedTuple):
    """A column as its distinct labels, and for each row the index of its label.

    A label may occur twice, or in no row.
    """

    labels: list[Label]
    codes: NDArray[Any]

    def lookup(self, places: Mapping[Any, float], default: float) -> NDArray[Any]:
        """Return the number of each row's label, in the type of the default."""
        found = map(places.get, self.labels, repeat(default))
        return np.fromiter(found, type(default), len(self.labels)).take(self.codes)


def categories_of(cells: Cells, rule: LabelRule = USUAL_RULE) -> Categories:
    if hasattr(cells, "categories"):  # Its code for a missing value is -1.
        labels = categories_of(np.asarray(cells.categories), rule)
        return Categories(
            [*labels.labels, None], np.append(labels.codes, len(labels.labels))[cells.codes]
        )
    if len(cells) > _FEW_CELLS and (array := _as_arrow(cells)) is not None:
        return _hashed(array, rule)
    places: dict[Label, int] = {}
    codes = np.empty(len(cells), np.int32)
    for row, value in enumerate(python_values(cells)):
        try:
            codes[row] = places.setdefault(label_of(value, rule), len(places))
        except CellError as error:
            raise error.at(None, row) from None
    return Categories(list(places), codes)


def is_arrow(cells: Cells) -> bool:
    arrow = sys.modules.get("pyarrow")  # If it is not imported yet, nothing can be one of its own.
    return arrow is not None and isinstance(cells, arrow.Array | arrow.ChunkedArray)


def python_values(cells: Cells) -> Iterable[Any]:
    if not is_arrow(cells):
        return cells  # type: ignore[no-any-return]
    # As a Python float, a float32 would get digits that nobody wrote.
    return cells.to_numpy(zero_copy_only=False) if cells.type == "float32" else cells.to_pylist()  # type: ignore[no-any-return]


def _as_arrow(cells: Cells) -> Any:
    """Return the cells as an Arrow array that can be hashed, or None if they are of mixed types."""
    import pyarrow as pa

    try:
        if isinstance(cells, list) or str(getattr(cells, "dtype", "")) == "object":
            return pa.array(cells, pa.large_string(), from_pandas=True)
        array = pa.array(cells, from_pandas=True) if isinstance(cells, np.ndarray) else cells
    except (pa.ArrowException, UnicodeError):
        return None
    is_plain = array.type.num_fields == 0 and array.type not in (pa.null(), pa.float16())
    return array if is_plain and not isinstance(array.type, pa.BaseExtensionType) else None


def _hashed(array: Any, rule: LabelRule) -> Categories:
    import pyarrow as pa
    import pyarrow.compute as pc

    if array.type == pa.string_view():
        array = array.cast(pa.large_string())
    encoded = pc.dictionary_encode(array)
    encoded = encoded.combine_chunks() if hasattr(encoded, "chunks") else encoded
    distinct, indices = encoded.dictionary, encoded.indices
    if pa.types.is_integer(distinct.type):
        distinct = distinct.cast(pa.string())
    labels = list(python_values(distinct))
    odd: Any = range(len(labels))
    if len(labels) > _FEW_CELLS and distinct.type in (pa.string(), pa.large_string()):
        # Given a Python number to compare with, Arrow would import pandas, which takes 45 MB.
        is_long = np.from_dlpack(pc.binary_length(distinct)) > LONGEST_LABEL
        may_change = np.from_dlpack(pc.match_substring_regex(distinct, _MAY_CHANGE).cast("int8"))
        odd = np.flatnonzero(is_long | (may_change != 0)).tolist()
    for index in odd:
        labels[index] = label_of(labels[index], rule)
    if rule.missing_words:
        labels = [None if label in rule.missing_words else label for label in labels]
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(len(labels))
        labels.append(None)
    return Categories(labels, np.from_dlpack(indices))
