"""Reads a column of dates: with Arrow if that is sure to be right, and otherwise cell by cell."""

import contextlib
import datetime
import operator
import re
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamscale import threads
from streamscale.arrays import Flags, Ints
from streamscale.errors import CellError, brief
from streamscale.table.categories import MISSING_WORDS, Cells, is_arrow, python_values
from streamscale.table.dates import EPOCH_UNITS, moment_of
from streamscale.table.numbers import is_missing

_NAT = np.iinfo(np.int64).min  # It is how NumPy stores a missing time.
_FIRST, _LAST = np.array(["0001-01-01", "9999-12-31T23:59:59.999999"], "M8[us]").view(np.int64)
_FEW_CELLS, _CELLS_AT_ONCE = 8, 1 << 17
_suits_arrow = re.compile(r"([^%]|%[YymdHMS])*").fullmatch
_DAYS = ["%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%Y/%m/%d", "%Y%m%d", "%d/%b/%Y"]
_DAYS += ["%d/%b/%y", "%d/%B/%Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y"]
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", "T%H%M%S"]


class Moments(NamedTuple):
    """Microseconds since 1970: by the clock as it was written, and in UTC."""

    clock: Ints
    instant: Ints

    @property
    def is_missing(self) -> Flags:
        return np.asarray(self.clock == _NAT)


class DateColumn(NamedTuple):
    name: Hashable
    date_format: str | None

    def read(self, cells: Cells) -> Moments:
        found = None
        if len(cells) > _FEW_CELLS:
            with contextlib.suppress(pa.ArrowException, TypeError, OverflowError, UnicodeError):
                found = self._at_once(cells)
        doubtful = np.arange(len(cells)) if found is None else self._doubtful_rows(found)
        if found is not None and not len(doubtful):
            return found
        both = np.array(found if found else np.zeros((2, len(cells))), np.int64)
        own = [cells[row] for row in doubtful] if isinstance(cells, list) else cells.take(doubtful)
        known: dict[str, tuple[int, int]] = {}
        for row, cell in zip(doubtful.tolist(), python_values(own), strict=True):
            if type(cell) is not str or (micros := known.get(cell)) is None:
                micros = _micros_of(self.of_cell(cell, row))
                if type(cell) is str:
                    known[cell] = micros
            both[:, row] = micros
        return Moments(*both)

    def _doubtful_rows(self, found: Moments) -> Ints:
        is_doubtful = self._may_differ(found)
        if found.clock.min() < _FIRST or found.clock.max() > _LAST:
            is_doubtful |= ((found.clock < _FIRST) | (found.clock > _LAST)) & ~found.is_missing
        return np.flatnonzero(is_doubtful)

    def _may_differ(self, found: Moments) -> Any:
        """With a format, Arrow reads 30 February as a day in March, and "31" as that year."""
        if self.date_format is None or self.date_format in EPOCH_UNITS:
            return False
        days = found.clock.view("M8[us]").astype("M8[D]")
        months = days.astype("M8[M]")
        is_early = (days - months).view(np.int64) < 3
        follows_short = np.isin(months.view(np.int64) % 12 + 1, [3, 5, 7, 10, 12])
        return (is_early & follows_short) | (days < np.datetime64("1000")) | found.is_missing

    def _at_once(self, cells: Cells) -> Moments | None:
        if isinstance(cells, np.ndarray) and cells.dtype.kind == "M":
            return Moments(*[cells.astype("M8[us]", copy=False).view(np.int64)] * 2)
        if hasattr(cells, "categories"):
            cells = np.asarray(cells)
        if not is_arrow(cells):  # Arrow would give times of several zones the first one.
            is_text = isinstance(cells, list) or cells.dtype.kind in "OU"
            cells = pa.array(cells, pa.large_string() if is_text else None, from_pandas=True)
        cells = cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells
        if pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type):
            clock = pc.local_timestamp(cells) if getattr(cells.type, "tz", None) else cells
            return Moments(_micros(clock), _micros(cells))
        if self.date_format in EPOCH_UNITS:
            if cells.type == pa.bool_():
                return None
            counts = pc.multiply_checked(cells.cast(pa.int64()), EPOCH_UNITS[self.date_format])
            return Moments(*[_micros(counts.cast(pa.timestamp("us")))] * 2)
        if cells.type not in (pa.string(), pa.large_string(), pa.string_view()):
            return None
        cells = cells.cast(pa.large_string()) if cells.type == pa.string_view() else cells
        if self.date_format is not None and not _suits_arrow(self.date_format):
            return None
        pieces = [cells[at : at + _CELLS_AT_ONCE] for at in range(0, len(cells), _CELLS_AT_ONCE)]
        clocks, instants = zip(*threads.run_all(self._of_text, pieces, True), strict=True)
        clock, has_zones = np.concatenate(clocks), any(map(operator.is_not, clocks, instants))
        return Moments(clock, np.concatenate(instants) if has_zones else clock)

    def _of_text(self, texts: Any) -> Moments:
        if self.date_format is None:
            return _of_iso(texts)
        return Moments(*[_micros(pc.strptime(texts, self.date_format, "us", True))] * 2)

    def of_cell(self, cell: Any, row: int | None = None) -> datetime.datetime | None:
        if isinstance(cell, np.datetime64):
            cell = cell.astype("M8[us]").item()
        if is_missing(cell) or (isinstance(cell, datetime.date) and cell != cell):
            return None
        if isinstance(cell, datetime.datetime):
            return cell
        if isinstance(cell, datetime.date):
            return datetime.datetime(cell.year, cell.month, cell.day)
        text = str(cell).strip() if isinstance(cell, str) else str(cell).removesuffix(".0")
        try:
            return moment_of(text, self.date_format)
        except (ValueError, OverflowError):
            if not text or text.lower() in MISSING_WORDS or text == "NaT":
                return None
            raise CellError(f"{brief.repr(cell)} {self._advice(text)}", self.name, row) from None

    def _advice(self, text: str) -> str:
        if self.date_format is not None:
            return (
                f"is no date of the form {self.date_format!r}; correct it or --date-format "
                "(date_format=), or pass it to --na (na=) if it means missing"
            )
        if re.fullmatch(r"[0-9]{1,2}:[0-9]{2}(:[0-9]{2})?", text):
            form = "%H:%M:%S"[: 3 * text.count(":") + 2]
            return (
                f"has no day; pass --date-format '{form}' --date-parts hour (date_format=, parts=)"
            )
        flags = [f"--date-format '{one}'" for one in _formats_of(text)]
        if not flags and re.fullmatch(r"[0-9]{9,13}(\.[0-9]+)?", text):
            unit = "epoch_ms" if float(text) > 1e11 else "epoch_s"
            return f"is a number; if it counts from 1970, pass --date-format {unit} (date_format=)"
        if flags:
            problem = "is ambiguous" if len(flags) > 1 else "is not written as in 2031-03-09"
            return f"{problem}; pass {' or '.join(flags)} (date_format=)"
        return (
            "is no date as in 2031-03-09 or 2031-03-09T17:30:00; correct it or the column's name, "
            "describe its form with --date-format (date_format=), or pass it to --na (na=) if it "
            "means missing"
        )


def _formats_of(text: str) -> list[str]:
    """Return the usual formats that can read a text."""
    found = []
    for form in dict.fromkeys(
        day.replace("/", mark) + clock for day in _DAYS for mark in "/.- " for clock in _CLOCKS
    ):
        with contextlib.suppress(ValueError):
            if moment_of(text, form).year >= 1000 and (len(text) >= 8 or "%Y%m" not in form):
                found.append(form)
    return found[:2]


def _of_iso(texts: Any) -> Moments:
    if not pc.min(pc.binary_length(texts)).as_py():  # An empty cell is missing.
        texts = pc.if_else(pc.equal(texts, ""), None, texts)
    with contextlib.suppress(pa.ArrowInvalid):  # Arrow takes either no zone, or one in each cell.
        return Moments(*[_micros(texts.cast(pa.timestamp("us")))] * 2)
    instant = _micros(texts.cast(pa.timestamp("us", "UTC")))
    # No part is finer than the minute, and up to there all such texts have one length.
    minutes = pc.utf8_slice_codeunits(texts, 0, len("2031-03-09T17:30"))
    return Moments(_micros(minutes.cast(pa.timestamp("us"))), instant)


def _micros(times: Any) -> Ints:
    unit = getattr(times.type, "unit", "us")
    counts = times.cast(pa.timestamp(unit)).cast(pa.int64())
    counts = counts.fill_null(_NAT) if counts.null_count else counts
    counts = counts.combine_chunks() if hasattr(counts, "chunks") else counts
    return np.from_dlpack(counts).view(f"M8[{unit}]").astype("M8[us]", copy=False).view(np.int64)


def _micros_of(moment: datetime.datetime | None) -> tuple[int, int]:
    if moment is None:
        return _NAT, _NAT
    micro = datetime.timedelta(microseconds=1)
    clock = (moment.replace(tzinfo=None) - datetime.datetime(1970, 1, 1)) // micro
    return clock, clock - (moment.utcoffset() or datetime.timedelta()) // micro
