"""A column of times, as whole microseconds since 1970. A time without a zone counts as UTC."""

import contextlib
import datetime
import re
import time
from collections.abc import Hashable
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import Ints
from streamscale.errors import CellError, DataError, brief, listing
from streamscale.table.categories import MISSING_WORDS, Cells, is_arrow, python_values
from streamscale.table.numbers import is_missing
from streamscale.table.table import Table

NEVER = -(2**62)  # This is before any time.
FARTHEST = 2**53  # A time must be nearer to 1970 than this, about 285 years, to fit into a float.

_UNITS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}  # In nanoseconds.
UNITS = tuple(_UNITS)
_DAY = 86_400 * 10**6
_MOST_AHEAD, _MOST_AHEAD_AT_FIRST = 7 * _DAY, 3_653 * _DAY
_EPOCH = datetime.datetime(1970, 1, 1)
_EPOCH_IN_UTC = _EPOCH.replace(tzinfo=datetime.UTC)
_MICROSECOND = datetime.timedelta(microseconds=1)
_is_number = re.compile(r"[-+]?([0-9]{1,30}|[0-9]*\.[0-9]+|[0-9.]+[eE][-+]?[0-9]+)").fullmatch
_is_packed_date = re.compile(
    r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d\d){0,3}"
).fullmatch


class TimeColumn(NamedTuple):
    name: Hashable
    unit: str  # Of the times that are numbers.

    def read(self, table: Table, newest: int) -> Ints:
        """Return the time of each row. `newest` is the latest one of the stream so far."""
        if self.name not in table and (table.requires_all_columns or newest == NEVER):
            has = "no names; pass a frame or dicts"
            if table.names is not None:
                has = f"the columns {listing(table, 12)}; if it is an index, call reset_index()"
            raise DataError(f"the time column {self.name!r} is not in the data, which has {has}")
        cells = table[self.name]
        if is_arrow(cells) and str(cells.type).startswith(("timestamp", "date")):
            cells = cells.to_numpy(zero_copy_only=False)  # Python's datetimes end in the year 9999.
        if newest == NEVER:
            self._refuse_packed_dates(cells)
        if (times := self._at_once(cells)) is None:
            times = np.empty(len(cells), np.int64)
            for row, cell in enumerate(python_values(cells)):
                times[row] = self.of_cell(cell, row)
        self._refuse_future(times, newest)
        return times

    def of_cell(self, cell: Any, row: int | None = None) -> int:
        value = _parsed(cell) if isinstance(cell, str) else cell
        # NaT is a datetime that differs from itself.
        if is_missing(value) or value != value:
            problem = "the time is missing; give every row a time, or leave such rows out"
            raise CellError(problem, self.name, row)
        micros: float
        is_number = not isinstance(value, bool | np.timedelta64)  # These two are integers too.
        if isinstance(value, np.datetime64):
            micros = int(value.astype("datetime64[us]").astype(np.int64))
        elif isinstance(value, datetime.date):
            if not isinstance(value, datetime.datetime):
                value = datetime.datetime(value.year, value.month, value.day)
            micros = (value - (_EPOCH_IN_UTC if value.tzinfo else _EPOCH)) // _MICROSECOND
        elif isinstance(value, int | np.integer) and is_number:
            micros = int(value) * _UNITS[self.unit] // 1000
        elif isinstance(value, Real | Decimal) and is_number:
            micros = float(value) * (_UNITS[self.unit] / 1000)
        else:
            raise CellError(
                f"{brief.repr(cell)} is no time; write times as in 2024-01-31T17:30:00, with or "
                "without a zone, or as numbers",
                self.name,
                row,
            )
        if not abs(micros) < FARTHEST:
            problem = f"{brief.repr(cell)} is not a time between the years 1685 and 2255; "
            is_date = isinstance(value, datetime.date | np.datetime64)
            raise CellError(problem + self._remedy(is_date), self.name, row)
        return round(micros)

    def _remedy(self, is_date: bool) -> str:
        if is_date:
            return "correct it, or leave the row out"
        return (
            f"numbers are read in the unit {self.unit!r}, so if they have another, give it with "
            "--time-unit or time_unit=, and otherwise correct this one"
        )

    def _at_once(self, cells: Cells) -> Ints | None:
        """Return what `of_cell` gives for each cell, or None if some cell needs a closer look."""
        values = cells if isinstance(cells, np.ndarray) and cells.dtype != object else _typed(cells)
        if values is None or values.dtype.kind not in "Mif":
            return None
        if values.dtype.kind == "M":  # NaT becomes the least integer, which is out of range.
            times = values.astype("datetime64[us]").view(np.int64)
        elif values.dtype.kind == "i" and self.unit == "ns":
            times = values.astype(np.int64) // 1000
        else:
            with np.errstate(over="ignore"):
                times = np.rint(values.astype(np.float64) * (_UNITS[self.unit] / 1000))
        is_in_range = not len(times) or -FARTHEST < times.min() <= times.max() < FARTHEST
        return np.ascontiguousarray(times, np.int64) if is_in_range else None

    def _refuse_packed_dates(self, cells: Cells) -> None:
        first = [str(cell).removesuffix(".0") for cell in python_values(cells[:20])]
        if not first or not all(map(_is_packed_date, first)) or self.unit != "s":
            return
        # From 2030 on, the seconds of the present can look like a date with an hour.
        if len(first[0]) != 10 or not is_plausible(int(first[0]) * 10**6, NEVER):
            problem = f"{first[0]} looks like a date, but would count as seconds; "
            raise CellError(problem + "write dates as in 2024-01-31", self.name, 0)

    def _refuse_future(self, times: Ints, newest: int) -> None:
        """One wrong time would expire every group, and take all weight from the later rows."""
        if is_plausible(int(times.max(initial=NEVER)), newest):
            return
        now = time.time_ns() // 1000
        limits = np.maximum.accumulate(np.append(max(newest, now), times[:-1])) + _MOST_AHEAD
        if newest == NEVER:  # A simulation may begin in the future.
            limits[0] = now + _MOST_AHEAD_AT_FIRST
        if len(rows := np.flatnonzero(times > limits)):
            raise CellError(
                f"the time {written(times[rows[0]])} is more than a week after both the present "
                "and all earlier rows; correct it, or leave the row out",
                self.name,
                int(rows[0]),
            )


def is_plausible(micros: int, newest: int) -> bool:
    return micros <= newest + _MOST_AHEAD or micros <= time.time_ns() // 1000 + _MOST_AHEAD


def written(micros: Any) -> str:
    return (_EPOCH + int(micros) * _MICROSECOND).isoformat() + "Z"


def _parsed(text: str) -> Any:
    """Return the number or the datetime in a text, None if it is missing, or else the text."""
    text = text.strip()
    with contextlib.suppress(ValueError):
        if not _is_number(text):
            return datetime.datetime.fromisoformat(text.removesuffix(" UTC"))
        return int(text) if text.lstrip("+-").isdecimal() else float(text)
    return None if not text or text.lower() in MISSING_WORDS else text


def _typed(cells: Cells) -> Any:
    """Return cells as a NumPy array of datetimes or numbers, or None if Arrow cannot do that."""
    if len(cells) < 2:
        return None
    import pyarrow as pa

    with contextlib.suppress(pa.ArrowException, OverflowError, TypeError):
        if not is_arrow(cells):
            if len(kinds := set(map(type, cells))) > 1 and kinds != {int, float}:
                return None  # Arrow would make one type of them without a word.
            cells = pa.array(cells)
        if cells.null_count:
            return None
        if cells.type not in (pa.string(), pa.large_string(), pa.string_view()):
            return cells.to_numpy(zero_copy_only=False)
        if isinstance(first := _parsed(cells[0].as_py()), datetime.datetime):
            kind = pa.timestamp("us", "UTC" if first.tzinfo else None)
        else:
            kind = pa.int64() if isinstance(first, int) else pa.float64()
        return cells.cast(kind).to_numpy(zero_copy_only=False)
    return None
