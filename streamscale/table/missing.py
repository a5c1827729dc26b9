"""The values that the user has declared missing, with the setting `na` or the flag `--na`.

Each is kept as a word. `a=1` makes 1 missing in the column `a`, and the whole text `a=1` missing in
every column.
"""

import re
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

from streamscale.errors import SettingsError
from streamscale.table.categories import label_of, spellings_of
from streamscale.table.names import name_key
from streamscale.table.number_text import MINUS, THOUSANDS_ONLY, number_pattern

_Values = Sequence[str | float] | str | float
Na = _Values | Mapping[str, _Values] | None

_is_plain_number = re.compile(number_pattern(".", "_") + "|[-+]?(?i:inf|infinity)").fullmatch


def words_of(na: Any) -> tuple[str, ...]:
    """Check the setting `na`, and return its words."""
    if isinstance(na, Mapping):
        return tuple(f"{name}={word}" for name, own in na.items() for word in words_of(own))
    values = () if na is None else na if isinstance(na, list | tuple) else [na]
    if not all(isinstance(value, str | Real) for value in values):
        raise SettingsError(
            f"na must be a number, a text, a list of them, or a dict of them by column, got {na!r}"
        )
    words = (one if isinstance(one, str) else str(one).removesuffix(".0") for one in values)
    return tuple(dict.fromkeys(words))


def own_values(words: Iterable[str], column: str, header: Container[str]) -> tuple[str, ...]:
    """Return the values that are missing in just one column of a header."""
    # Both a name and a value may have "=" in them, so each way to split a word counts.
    pairs = (
        (word[:at].strip(), word[at + 1 :])
        for word in words
        for at in range(1, len(word))
        if word[at] == "="
    )
    return tuple(
        value
        for name, value in pairs
        if name == column or (name_key(name) == name_key(column) and name not in header)
    )


def names_no_column(word: str, columns: Sequence[str]) -> bool:
    """Tell whether a word is like `COLUMN=VALUE`, but for none of these columns."""
    has_name = any(map(str.isalnum, word.rpartition("=")[0]))
    return has_name and not any(own_values([word], column, ()) for column in columns)


def words_in_column(words: Iterable[str], name: Hashable) -> tuple[str, ...]:
    """Return the words that hold in a column: "-1" holds in all, and "age=0" only in age."""
    for_all_columns = [word for word in words if not names_no_column(word, ())]
    return (*for_all_columns, *own_values(words, str(name), ()))


def numbers_among(words: Iterable[str], decimal: str = ".", thousands: str = "") -> list[float]:
    """Return the values of the words that are numbers, such as -999."""
    thousands += THOUSANDS_ONLY
    is_grouped = re.compile(number_pattern(decimal, thousands)).fullmatch
    texts = [word.strip().replace(MINUS, "-") for word in words]
    texts = [re.sub(f"[{thousands}]", "", text) if is_grouped(text) else text for text in texts]
    texts = [text.replace(",", ".") for text in texts]
    return [float(text) for text in texts if _is_plain_number(text)]


def labels_among(words: Iterable[str]) -> frozenset[str]:
    """Return the categories that the words make missing."""
    return spellings_of(filter(None, map(label_of, words)))
