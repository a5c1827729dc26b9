"""The one place that decides what kind a column is.

A source only says what it knows. A file is judged by its `ColumnFacts`. Values in memory are judged
by the first of them, so that chunk borders cannot matter.
"""

import datetime
import enum
import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from streamscale.table.categories import Cells, python_values
from streamscale.table.number_text import is_code, is_decorated, is_number, is_placeholder
from streamscale.table.numbers import is_missing

_DAY, _MONTH = r"(0?[1-9]|[12]\d|3[01])", r"(0?[1-9]|1[0-2])"
_MONTH_NAME = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
is_date = re.compile(
    rf"(\d{{4}}[-/.]{_MONTH}[-/.]{_DAY}|{_DAY}[-/.]{_DAY}[-/.]\d{{4}}|{_DAY}/{_DAY}/\d\d"
    rf"|{_DAY}[- ]{_MONTH_NAME}[- ](\d\d){{1,2}}|{_MONTH_NAME} {_DAY},? \d{{4}})"
    r"([ T]\d.*)?|(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])|\d\d?:\d\d:\d\d(\.\d+)?"
).fullmatch
# A spreadsheet may write a date as a count of days, which only the column's name gives away.
_is_day_count = re.compile(r"[2-6][0-9]{4}([.,][0-9]+)?").fullmatch
_names_a_date = re.compile(r"(?i:(?<![a-z])(date(time)?|datum|fecha)|(?-i:Date))(?![a-z])").search
_is_integer = re.compile(r"[-+]?[0-9]+").fullmatch
ZERO_PADDED = "0[0-9]+"
_is_zero_padded = re.compile(ZERO_PADDED).fullmatch
_MOST_EXACT = 2**53  # A float would change the last digits of a larger integer.
_TIMES = datetime.date | datetime.time | datetime.timedelta | np.datetime64 | np.timedelta64
_STEP = 1024
_FEWEST_IDS = 21  # Fewer values than this are categories, even if none of them repeats.


class Kind(enum.Enum):
    NUMBER = "number"
    TEXT = "text"  # Booleans and pandas' categoricals count as text too.
    DATE = "date"
    OTHER = "other"
    # Only the facts of a file show the following kinds.
    CODE = "code"  # Integers of one length are numbers, but ids if a zero-padded one appears later.
    ID = "id"
    AMOUNT = "amount"  # Most cells are numbers with a unit or a currency, so it is text.
    CATEGORY = "category"  # The file says so, though the values may be numbers.
    INDEX = "index"  # It is the index of a pandas frame.
    PARTITION = "partition"  # It names the folder that the file is in.
    UNKNOWN = "unknown"  # So far it has at most placeholders and one word, such as "offline".

    @property
    def is_numeric(self) -> bool:
        return self in (Kind.NUMBER, Kind.CODE)


class ColumnFacts(NamedTuple):
    """What a source knows of a column."""

    name: str
    texts: Sequence[str] = ()  # Its first cells as they are written, without the missing ones.
    stored: Kind | None = None  # What its type says. The cells of CSV and JSON have none.
    role: Kind | None = None  # It is `INDEX` or `PARTITION`, if the source uses the column so.
    largest_integer: int = 0  # By size, as far as the source's statistics tell.
    has_typed_numbers: bool = False  # Some cells are numbers by their syntax, as in JSON.
    is_nested: bool = False  # The cells are the text of objects or lists.


def kind_of_column(facts: ColumnFacts) -> Kind:
    if facts.role is not None:
        return facts.role
    if facts.stored is Kind.NUMBER and facts.largest_integer > _MOST_EXACT:
        return Kind.ID
    kind = facts.stored or _kind_of_texts(facts.texts, facts.name)
    # A typed number cannot be zero-padded, so there is nothing to watch for.
    return Kind.NUMBER if kind is Kind.CODE and facts.has_typed_numbers else kind


def holds_categories(facts: ColumnFacts, kind: Kind, is_listed: bool) -> bool:
    """Tell whether a column that is not numeric may be encoded. The user may have listed it."""
    if facts.is_nested or facts.stored not in (None, Kind.TEXT, Kind.CATEGORY):
        return False
    if kind in (Kind.INDEX, Kind.PARTITION):
        return is_listed
    return kind is not Kind.DATE


def kind_of_words(texts: Sequence[str]) -> Kind:
    """Tell the dates and the ids among columns of text from those that are worth encoding."""
    if texts and is_date(texts[0]):
        return Kind.DATE
    n_distinct = len(set(texts))
    return Kind.ID if n_distinct == len(texts) > 0 or are_ids(n_distinct, len(texts)) else Kind.TEXT


def _kind_of_texts(texts: Sequence[str], name: str) -> Kind:
    counts = Counter(texts)
    numbers = [cell for cell in counts if is_number(cell)]
    words = sum(not is_placeholder(cell) for cell in counts) - len(numbers)
    if words > 1 and 2 * sum(counts[c] for c in counts if is_decorated(c)) > len(texts):
        return Kind.NUMBER if set(numbers) - {"0"} else Kind.AMOUNT
    if not numbers:
        return Kind.TEXT if words > 1 else Kind.UNKNOWN
    mostly = 2 * sum(counts[cell] for cell in numbers) >= len(texts)
    if not mostly and words > min(len(numbers), 3):
        return Kind.TEXT
    if _names_a_date(name) and all(map(_is_day_count, numbers)):
        return Kind.DATE
    if not all(map(_is_integer, numbers)):
        return Kind.NUMBER
    codes = list(filter(is_code, counts))
    if len(codes) > 2 and 10 * sum(counts[cell] for cell in codes) >= len(texts):
        return Kind.TEXT
    return _kind_of_integers(numbers)


def _kind_of_integers(texts: list[str]) -> Kind:
    if all(map(is_date, texts)):  # Such as 20240131.
        return Kind.DATE
    if any(map(_is_zero_padded, texts)):
        return Kind.ID
    if any(len(cell) > 300 or abs(int(cell)) > _MOST_EXACT for cell in texts if len(cell) > 15):
        return Kind.ID
    lengths = set(map(len, texts))
    return Kind.CODE if len(lengths) == 1 and min(lengths) > 2 else Kind.NUMBER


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
                    return Kind.DATE if is_date(text) else Kind.TEXT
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
