"""The values of `--na`.

`--na a=1` makes 1 missing in the column `a`, and the whole text `a=1` missing in every column.
"""

from collections.abc import Container, Iterable, Sequence

from streamscale.errors import SettingsError, listing
from streamscale.files.cells.names import name_key
from streamscale.table.number_text import is_number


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


def unknown_column_error(word: str, file: str, columns: Sequence[str]) -> SettingsError:
    return SettingsError(
        f"{file} has no column {word.rpartition('=')[0]!r}, which --na {word} names; it has "
        f"{listing(columns, 12)}. If that whole text means missing, put COLUMN= before it"
    )


def refuse_comma(word: str) -> None:
    """In a file with decimal points, `--na 0,999` is likelier to mean two values than one."""
    if "," in (value := word.rpartition("=")[2]) and is_number(value):
        raise SettingsError(
            f"--na {word} may be two values or one; repeat --na for each of two, or write one "
            "without its comma"
        )
