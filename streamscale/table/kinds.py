"""The one rule that decides what kind a column is, in a file, on a topic and in memory.

A source only says what it knows. Text is judged by how it is written, typed values by their type,
and numbers of either sort by their column's name and by the first of them.
"""

import datetime
import enum
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from decimal import Decimal
from itertools import chain, filterfalse, islice
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import Floats
from streamscale.table.categories import MISSING_WORDS, Cells, python_values
from streamscale.table.number_text import (
    is_code,
    is_decorated,
    is_number,
    is_placeholder,
    unit_of,
)
from streamscale.table.numbers import is_missing

_DAY, _MONTH = r"(0?[1-9]|[12]\d|3[01])", r"(0?[1-9]|1[0-2])"
_MONTH_NAME = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
is_date = re.compile(
    rf"(\d{{4}}[-/.]{_MONTH}[-/.]{_DAY}|{_DAY}[-/.]{_DAY}[-/.]\d{{4}}|{_DAY}/{_DAY}/\d\d"
    rf"|{_DAY}[- ]{_MONTH_NAME}[- ](\d\d){{1,2}}|{_MONTH_NAME} {_DAY},? \d{{4}})([ T]\d.*)?"
    r"|(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(T\d{4}.*)?|\d\d?:\d\d:\d\d(\.\d+)?"
).fullmatch
# A spreadsheet may write a date as a count of days, which only the column's name gives away.
_is_day_count = re.compile(r"[2-6][0-9]{4}([.,][0-9]+)?").fullmatch
_is_integer = re.compile(r"[-+]?[0-9]+").fullmatch
_is_whole = re.compile(r"[-+]?[0-9]+([.,]0{1,2})?").fullmatch  # pandas writes 7.0 beside a gap.
_are_plain_numbers = re.compile(r"(?:-?[0-9]++(?:\.[0-9]++)?+(?:e[-+]?[0-9]++)?+\n)++").fullmatch
ZERO_PADDED = "0[0-9]+"
_is_zero_padded = re.compile(ZERO_PADDED).fullmatch

# These take a name as `_in_words` gives it.
_names_a_code = re.compile(
    r"(^| )(id|uuid|guid|key|code|zip|zipcode|postcode|postalcode|sku|isbn|label|class|category)$"
    r"|^target$"
    # Alone, "no" and "number" prove nothing, as in votes_no and mach_number.
    r"|(^| )(account|acct|card|client|cust|customer|employee|invoice|member|order|part|patient"
    r"|phone|policy|serial|ticket) (no|nr|num|number)$"
).search
_names_a_date = re.compile(r"(^| )(?<!to )(date|datetime|datum|fecha)( |$)").search
_names_a_day = re.compile(r"(^| )(?<!per )(day|dt|ds)$").search
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")

_MOST_EXACT = 2**53  # A float would change the last digits of a larger integer.
_TIMES = datetime.date | datetime.time | datetime.timedelta | np.datetime64 | np.timedelta64
_FIRST_VALUES = 2_000
_FEWEST_IDS = 21  # Fewer values than this are categories, even if none of them repeats.
_FEWEST_DATES = 2  # One amount can look like 20240131 by chance.
FEWEST_ROW_NUMBERS = 50


class Kind(enum.Enum):
    NUMBER = "number"
    TEXT = "text"  # True and false count as text too, and so do pandas' categoricals.
    ID = "id"  # Whole numbers that name something, so they count as text too.
    CATEGORY = "category"  # A step has made it, so it is encoded even if it hardly repeats.
    ROW_NUMBER = "row number"
    DATE = "date"
    OTHER = "other"
    UNKNOWN = "unknown"  # So far it has at most placeholders and one word, such as "offline".
    # Only the facts of a file show the following kinds.
    CODE = "code"  # Integers of one length are numbers, but ids if a zero-padded one appears later.
    AMOUNT = "amount"  # Most cells are numbers with a unit, or with several signs, so it is text.
    INDEX = "index"  # It is the index of a pandas frame.
    PARTITION = "partition"  # It names the folder that the file is in.

    @property
    def is_numeric(self) -> bool:
        return self in (Kind.NUMBER, Kind.CODE)


# An encoder takes the columns of these kinds.
AS_TEXT = (Kind.TEXT, Kind.ID, Kind.CATEGORY, Kind.UNKNOWN)

REASONS = {
    Kind.NUMBER: "it holds numbers",
    Kind.TEXT: "it holds text or booleans",
    Kind.ID: "it holds ids, codes or labels",
    Kind.CATEGORY: "it holds categories that a step has made",
    Kind.ROW_NUMBER: "it looks like a row number",
    Kind.DATE: "it holds dates or times",
    Kind.OTHER: "it holds neither numbers nor text",
    Kind.UNKNOWN: "it has no number, and at most one word",
    Kind.AMOUNT: "its numbers have a unit, or differ in their signs",
    Kind.INDEX: "it is the index of a pandas frame",
    Kind.PARTITION: "it names the folder that a file is in",
}


class ColumnFacts(NamedTuple):
    """What a file knows of a column."""

    name: str
    texts: Sequence[str] = ()  # Its first cells as they are written, without the missing ones.
    stored: Kind | None = None  # What its type says. The cells of CSV have none.
    role: Kind | None = None  # It is `INDEX` or `PARTITION`, if the source uses the column so.
    has_typed_numbers: bool = False  # Some cells are numbers by their syntax, as in JSON.
    has_quoted_numbers: bool = False  # Its numbers are all strings by their syntax.
    is_nested: bool = False  # The cells are the text of objects or lists.


def kind_of_column(facts: ColumnFacts, is_listed: bool = False) -> Kind:
    """If the user has listed the column as a feature, its numbers count as numbers, unless a float
    would lose their leading zeros or last digits."""
    name, texts = facts.name, facts.texts
    if facts.role is not None:
        return facts.role
    if facts.stored is Kind.TEXT or (facts.has_quoted_numbers and not is_listed):
        return Kind.DATE if texts and is_date(texts[0]) else Kind.TEXT
    # One look at all cells settles most columns, which a look at each would take long to do.
    lines = "\n".join([*texts, ""])
    is_plain = _are_plain_numbers(lines) and lines.count("\n") == len(texts)
    kind = facts.stored or (Kind.NUMBER if is_plain else _kind_of_texts(texts))
    if kind is not Kind.NUMBER:
        return kind
    numbers = texts if is_plain else list(filter(is_number, texts))
    kind = _kind_of_numbers(_in_words(name), numbers) if numbers else kind
    if is_listed:
        return Kind.ID if _would_lose_digits(numbers) else Kind.NUMBER
    # A typed number cannot be zero-padded, so there is nothing to watch for.
    return Kind.NUMBER if kind is Kind.CODE and (facts.has_typed_numbers or facts.stored) else kind


def holds_categories(facts: ColumnFacts, kind: Kind, is_listed: bool) -> bool:
    """Tell whether a column that is not numeric may be encoded. The user may have listed it."""
    if kind in (Kind.INDEX, Kind.PARTITION):
        return is_listed
    return not facts.is_nested and kind in (Kind.TEXT, Kind.ID, Kind.AMOUNT)


def _kind_of_texts(texts: Sequence[str]) -> Kind:
    counts = Counter(texts)
    numbers = [cell for cell in counts if is_number(cell)]
    words = sum(not is_placeholder(cell) for cell in counts) - len(numbers)
    if 2 * sum(counts[cell] for cell in counts if is_decorated(cell)) > len(texts):
        signs = {unit_of(cell) for cell in counts if is_decorated(cell)}
        if (len(signs) == 1 and all(signs)) or (words > 1 and set(numbers) - {"0"}):
            return Kind.NUMBER
        if words > 1:
            return Kind.AMOUNT
    if not numbers and texts and is_date(texts[0]):
        return Kind.DATE
    if not numbers:
        return Kind.TEXT if words > 1 else Kind.UNKNOWN
    mostly = 2 * sum(counts[cell] for cell in numbers) >= len(texts)
    if not mostly and words > min(len(numbers), 3):
        return Kind.TEXT
    codes = list(filter(is_code, counts)) if all(map(_is_integer, numbers)) else []
    are_codes = len(codes) > 2 and 10 * sum(counts[cell] for cell in codes) >= len(texts)
    return Kind.TEXT if are_codes else Kind.NUMBER


def _kind_of_numbers(name: str, texts: Sequence[str]) -> Kind:
    """Tell quantities from codes, dates and row numbers, by a column's name and first numbers."""
    if _names_a_date(name) and all(map(_is_day_count, texts)):
        return Kind.DATE
    if _counts_rows(texts):
        return Kind.ROW_NUMBER
    if _names_a_code(name) and all(map(_is_whole, texts)):
        return Kind.ID
    if not all(map(_is_integer, texts)):
        return Kind.NUMBER
    may_be_date = len(texts) >= _FEWEST_DATES or _names_a_date(name) or _names_a_day(name)
    if may_be_date and all(map(is_date, texts)):  # Such as 20240131.
        return Kind.DATE
    if _would_lose_digits(texts):
        return Kind.ID
    lengths = set(map(len, texts))
    return Kind.CODE if len(lengths) == 1 and min(lengths) > 2 else Kind.NUMBER


def _would_lose_digits(texts: Sequence[str]) -> bool:
    if not all(map(_is_integer, texts)):
        return False
    is_long = (len(cell) > 300 or abs(int(cell)) > _MOST_EXACT for cell in texts if len(cell) > 15)
    return any(map(_is_zero_padded, texts)) or any(is_long)


def _in_words(name: Hashable) -> str:
    """Return "vendor id" for VendorID, vendor_id and vendor.id."""
    return " ".join(_WORD.findall(str(name))).lower()


def _counts_rows(texts: Sequence[str]) -> bool:
    """The count may skip a few numbers, where rows were taken out."""
    if len(texts) < FEWEST_ROW_NUMBERS or not all(len(x) < 16 and _is_integer(x) for x in texts):
        return False
    steps = np.diff(list(map(int, texts)))
    return bool(steps.min() == 1 and np.mean(steps == 1) >= 0.9)


def kind_of(name: Hashable, cells: Cells, is_listed: bool = False) -> Kind | None:
    """Return the kind of typed values, or None if all are missing. Their first one gives the type.

    Words such as "NA" could be followed by text or by numbers, so they leave the kind `UNKNOWN`.
    """
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "f":
        cells = cells[~np.isnan(cells)]
    starts = range(0, len(cells), _FIRST_VALUES)
    values = (x for start in starts for x in python_values(cells[start : start + _FIRST_VALUES]))
    present = (value for value in values if not _is_empty(value))
    if (value := next(present, None)) is None:
        return None
    if (value := next(filterfalse(_is_missing_word, chain([value], present)), None)) is None:
        return Kind.UNKNOWN
    if isinstance(value, str):
        return Kind.DATE if is_date(value.strip()) else Kind.TEXT
    is_categorical = hasattr(cells, "categories") or hasattr(getattr(cells, "type", 0), "ordered")
    if is_categorical or isinstance(value, bool | np.bool_):
        return Kind.TEXT
    if isinstance(value, _TIMES) or type(value).__name__ == "Period":  # That is one of pandas'.
        return Kind.DATE
    if not isinstance(value, Real | Decimal):
        return Kind.OTHER
    # Only whole numbers can be anything but a quantity, so only they need a look at more.
    more = islice(present, _FIRST_VALUES if _is_whole(_text_of(value)) else 0)
    facts = ColumnFacts(str(name), list(map(_text_of, [value, *more])), Kind.NUMBER)
    return kind_of_column(facts, is_listed)


def _text_of(number: Any) -> str:
    # Python refuses to write an integer of thousands of digits.
    return str(Decimal(number) if type(number) is int else number)


def _is_empty(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    return is_missing(value) or (isinstance(value, _TIMES) and value != value)


def _is_missing_word(value: Any) -> bool:
    return isinstance(value, str) and value.strip().lower() in MISSING_WORDS | {"none"}


def are_booleans(values: Floats) -> bool:
    """Tell whether some numbers are all 0, 1 or missing."""
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def are_ids(n_distinct: int, n_values: int) -> bool:
    """Tell whether text hardly repeats, as ids and free text do."""
    return n_distinct >= _FEWEST_IDS and 2 * n_distinct > n_values
