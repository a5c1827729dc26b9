"""What kind of column some cells make. The first value decides, so chunk borders cannot matter."""

import datetime
import enum
import re
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from streamscale.table.categories import Cells, python_values
from streamscale.table.numbers import is_missing

_DAY, _MONTH = r"(0?[1-9]|[12]\d|3[01])", r"(0?[1-9]|1[0-2])"
_MONTH_NAME = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_IS_DATE = re.compile(
    rf"(\d{{4}}[-/.]{_MONTH}[-/.]{_DAY}|{_DAY}[-/.]{_DAY}[-/.]\d{{4}}|{_DAY}/{_DAY}/\d\d"
    rf"|{_DAY}[- ]{_MONTH_NAME}[- ](\d\d){{1,2}}|{_MONTH_NAME} {_DAY},? \d{{4}})"
    r"([ T]\d.*)?|(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])|\d\d?:\d\d:\d\d(\.\d+)?"
).fullmatch
_TIMES = datetime.date | datetime.time | datetime.timedelta | np.datetime64 | np.timedelta64
_STEP = 1024
_FEWEST_IDS = 21  # Fewer values than this are categories, even if none of them repeats.


class Kind(enum.Enum):
    NUMBER = "number"
    TEXT = "text"  # Booleans and pandas' categoricals count as text too.
    DATE = "date"
    OTHER = "other"


def kind_of(cells: Cells, missing_words: frozenset[str]) -> Kind | None:
    """Return the kind of a column's first value, or None if all of its cells are missing."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "f":
        return None if np.isnan(cells).all() else Kind.NUMBER
    is_categorical = hasattr(cells, "categories") or hasattr(getattr(cells, "type", 0), "ordered")
    for start in range(0, len(cells), _STEP):
        for value in python_values(cells[start : start + _STEP]):
            if isinstance(value, str):
                # A file may write "None" for a missing number, so that word decides nothing.
                text = value.strip()
                if (
                    text
                    and text not in missing_words
                    and not (missing_words and text.lower() == "none")
                ):
                    return Kind.DATE if _IS_DATE(text) else Kind.TEXT
            elif not is_missing(value) and not (isinstance(value, _TIMES) and value != value):
                return Kind.TEXT if is_categorical else _kind_of_object(value)
    return None


def are_ids(n_distinct: int, n_values: int) -> bool:
    """Tell whether text hardly repeats, as ids and free text do."""
    return n_distinct >= _FEWEST_IDS and 2 * n_distinct > n_values


def _kind_of_object(value: Any) -> Kind:
    if isinstance(value, bool | np.bool_):
        return Kind.TEXT
    if isinstance(value, _TIMES) or type(value).__name__ == "Period":  # That is one of pandas'.
        return Kind.DATE
    return Kind.NUMBER if isinstance(value, Real | Decimal) else Kind.OTHER
