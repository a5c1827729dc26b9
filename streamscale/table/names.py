"""Matches the names that a user or a scaler gives to the columns of a file."""

import re
import unicodedata
from collections.abc import Container, Hashable, Iterable

from streamscale.wording import with_value

DATE_PARTS = ("year", "month", "day", "weekday", "hour", "minute", "seconds")

# Between two digits, a space or an underscore counts: `lag_1_1` is not `lag_11`.
_IGNORED = re.compile(r"(?<![0-9]) | (?![0-9])")


def name_key(name: Hashable) -> str:
    """Return a key for comparing names that ignores letter case, spacing and Unicode form."""
    text = unicodedata.normalize("NFKC", str(name)).casefold().removeprefix("# ")
    text = " ".join(text.replace("_", " ").split())
    return _IGNORED.sub("", text) if " " in text else text


def date_part_hint(absent: Iterable[object], present: Container[Hashable]) -> str:
    """Return the end of a message about absent columns, if one is named like a part of a date."""
    for name in absent:
        column, _, part = str(name).rpartition(".")
        if part in DATE_PARTS and column in present:
            return (
                f". If {column!r} holds dates, {name!r} is made by "
                f"{with_value('--method', f'date:{column}')} (a DatetimeEncoder), provided that "
                f"{part} is among its --date-parts (parts=)"
            )
    return ""
