"""The errors for a value of `--na` that cannot do in a file what it seems meant to."""

from collections.abc import Sequence

from streamscale.errors import SettingsError, listing
from streamscale.table.number_text import is_number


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
