"""One date that is written as text, and its parts.

Exported Python modules get a copy of these functions, so they may use only the standard library.
"""

import datetime
import re

EPOCH_UNITS = {"epoch_s": 10**6, "epoch_ms": 10**3}  # In microseconds.

_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}.*)?").fullmatch
_EPOCH = datetime.datetime(1970, 1, 1)


def moment_of(text: str, date_format: str | None) -> datetime.datetime:
    """Raise `ValueError` or `OverflowError` if the text is no date in that format."""
    if date_format in EPOCH_UNITS:
        return _EPOCH + datetime.timedelta(microseconds=float(text) * EPOCH_UNITS[date_format])
    if date_format is not None:
        return datetime.datetime.strptime(text, date_format)
    if not _ISO(text):  # Python would also read some long numbers as dates.
        raise ValueError(f"{text!r} is not a date as ISO 8601 writes it")
    return datetime.datetime.fromisoformat(text.replace(" UTC", "Z"))


def part_of(moment: datetime.datetime, part: str) -> float:
    """For `seconds`, a time without a zone counts as UTC. The others go by the clock as written."""
    if part == "seconds":
        since = moment.replace(tzinfo=None) - _EPOCH - (moment.utcoffset() or datetime.timedelta())
        return float(since // datetime.timedelta(microseconds=1)) / 1e6
    return moment.weekday() if part == "weekday" else int(getattr(moment, part))
