"""The values of `--na`.

`--na a=1` makes 1 missing in the column `a`, and the whole text `a=1` missing in every column.
"""

from collections.abc import Container, Iterable, Sequence

from streamscale.errors import DataError, listing, log
from streamscale.files.names import name_key
from streamscale.files.number_format import is_number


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


def refuse_unknown_column(word: str, file: str, columns: Sequence[str], may_come: bool) -> None:
    """Raise, or only warn if the column `may_come` later or the word may be meant as a whole."""
    name, _, value = word.rpartition("=")
    problem = f"{file} has no column {name!r}, which --na {word} names"
    if is_number(value) and not may_come:
        raise DataError(f"{problem}; it has {listing(columns, 12)}")
    log.warning("%s, so only the whole text %r is read as missing", problem, word)


def warn_of_comma(word: str) -> None:
    """In a file with decimal points, `--na 0,999` is likelier to mean two values than one."""
    if "," in (value := word.rpartition("=")[2]) and is_number(value):
        log.warning("--na %s is read as one number; for two, repeat --na for each", word)
