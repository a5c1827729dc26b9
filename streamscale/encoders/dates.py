"""`DatetimeEncoder`: a date becomes its parts."""

import contextlib
import datetime
import re
from collections.abc import Hashable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamscale import settings, threads
from streamscale.arrays import Ints
from streamscale.encoders.date_reading import DateColumn, Moments
from streamscale.errors import DataError, SettingsError
from streamscale.steps.fixed import FixedStep
from streamscale.steps.function import Function
from streamscale.steps.rows import Dict, RowParts, RowRequest
from streamscale.steps.step import Context
from streamscale.steps.transformer import Transformer
from streamscale.table.dates import EPOCH_UNITS, moment_of, part_of
from streamscale.table.kinds import Kind, kind_of
from streamscale.table.missing import Na
from streamscale.table.names import DATE_PARTS
from streamscale.table.outputs import CategoryColumn, Column, Output, Outputs, Several
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table

_DAY = 24 * 60
_ROWS_AT_ONCE = 1 << 16  # So many stay in the processor's cache.
# During `fit_transform`, the columns that `fit` has read wait here for `transform`.
_READ: ContextVar[dict[Hashable, Moments]] = ContextVar("dates_read")


@dataclass(frozen=True, eq=False)
class DateParts(Function):
    names: Names | None  # With None, it takes whichever columns of a chunk hold dates.
    parts: tuple[str, ...]
    date_format: str | None

    @property
    def needs(self) -> Schema:
        return Schema((), tuple(self.names or ()))

    def output_names(self, name: Hashable) -> Names:
        return [f"{name}.{part}" for part in self.parts] if name in (self.names or ()) else [name]

    def outputs(self, table: Table, *, strict: bool = True) -> Outputs:
        names = _dates_in(table) if self.names is None else self.names
        if strict and self.names is None and not names and table.n_rows:
            raise _no_dates_error()
        wanted = [name for name in names if name in table or not table.requires_all_columns]
        return {name: self._parts_of(name, table) for name in wanted}

    def _parts_of(self, name: Hashable, table: Table) -> Several:
        column = DateColumn(name, self.date_format)
        moments = _READ.get({}).pop(name, None) or column.read(table[name])
        is_missing = moments.is_missing
        values = {
            part: np.empty(table.n_rows, np.float64 if part == "seconds" else np.int64)
            for part in self.parts
        }

        def fill(start: int) -> None:
            rows = slice(start, start + _ROWS_AT_ONCE)
            minutes = np.where(is_missing[rows], 0, moments.clock[rows]) // (60 * 10**6)
            days = minutes // _DAY
            minutes -= days * _DAY
            days, places = _distinct(days)
            for part, own in values.items():
                if part == "seconds":
                    own[rows] = np.where(is_missing[rows], np.nan, moments.instant[rows] / 1e6)
                elif part in ("hour", "minute"):
                    _of_minutes(part).take(minutes, out=own[rows], mode="clip")
                else:  # With a mode, `take` writes straight into `out`.
                    _of_days(part, days).take(places, out=own[rows], mode="clip")

        threads.run_all(fill, range(0, table.n_rows, _ROWS_AT_ONCE), True)
        outputs: list[Output] = [
            Column(f"{name}.{part}", own)
            if part == "seconds"
            else CategoryColumn.of_integers(f"{name}.{part}", own, is_missing)
            for part, own in values.items()
        ]
        return Several(outputs)

    def row_parts(self, request: RowRequest) -> RowParts | None:
        made = {one for name in self.names or () for one in self.output_names(name)}
        if self.names is None or request.for_model or not made.isdisjoint(request.keys):
            return None
        outputs = {name: _ByCell(self, name) for name in self.names}
        return RowParts(outputs=dict(outputs), absent=[n for n in outputs if n not in request.keys])


class _ByCell:
    def __init__(self, function: DateParts, name: Hashable) -> None:
        self._column = DateColumn(name, function.date_format)
        self._parts = list(zip(function.output_names(name), function.parts, strict=True))

    def __getitem__(self, cell: Any) -> Dict:
        moment = self._column.of_cell(cell)
        return {} if moment is None else {name: part_of(moment, one) for name, one in self._parts}


def _of_minutes(part: str) -> Ints:
    """Return the part for each minute of a day."""
    return np.arange(_DAY) // 60 if part == "hour" else np.arange(_DAY) % 60


def _distinct(days: Ints) -> tuple[Ints, Ints]:
    """Return days, and each row's place among them. The calendar is slow, so each day is looked up
    only once if there are more rows than days."""
    first, last = days.min(), days.max()
    if last - first < len(days):
        return np.arange(first, last + 1), days - first
    return days, np.arange(len(days))


def _of_days(part: str, days: Ints) -> Ints:
    if part == "weekday":
        return (days + 3) % 7  # 1970 began on a Thursday.
    months = days.view("M8[D]").astype("M8[M]")
    if part == "day":
        return days - months.astype("M8[D]").view(np.int64) + 1
    return months.view(np.int64) // 12 + 1970 if part == "year" else months.view(np.int64) % 12 + 1


def _dates_in(table: Table) -> Names:
    return [name for name in table if kind_of(name, table[name]) is Kind.DATE]


def _no_dates_error() -> DataError:
    return DataError(
        "no column looks like dates; name one in columns=[...], or as --method date:NAME"
    )


@dataclass(eq=False, repr=False)
class DateStep(FixedStep):
    parts: tuple[str, ...]
    date_format: str | None

    makes_categories = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self.makes_numbers = "seconds" in self.parts

    def _schema(self) -> Schema:
        return Schema((), self.columns or (), takes_dates=self.columns is None)

    def makes(self, name: Hashable) -> bool:
        column, _, part = str(name).rpartition(".")
        return part in self.parts and (self.columns is None or column in map(str, self.columns))

    def made_categories(self) -> Names:
        return [f"{name}.{one}" for name in self.names for one in self.parts if one != "seconds"]

    def _chosen(self, table: Table) -> Names:
        if self.columns is not None:
            return super()._chosen(table)
        dates = _dates_in(table)
        if not (dates or self.names) and table.requires_all_columns:
            raise _no_dates_error()
        return [name for name in table if name in dates or name in self.features.slots]

    def _check(self, table: Table) -> None:
        for name in table:
            _READ.get({})[name] = DateColumn(name, self.date_format).read(table[name])

    def derive(self, context: Context) -> DateParts:
        names = self.names if self.columns is not None or self.rows else None
        return DateParts(self._inputs(context), names, self.parts, self.date_format)


class DatetimeEncoder(Transformer):
    """Replace a column of dates, such as `ts`, by `ts.month`, `ts.weekday`, `ts.hour` and
    `ts.seconds`. It learns nothing, so it needs no `fit`.

    The seconds count from 1970, and are a number. The other parts are categories, and go by the
    clock as it is written, whatever its zone. Monday is 0.

    Parameters
    ----------
    parts : Any of "year", "month", "day", "weekday", "hour", "minute" and "seconds".
    date_format : How text is written if it is not ISO 8601, in the codes of `strptime`, such as
        "%d/%m/%Y". For numbers that count from 1970 it is "epoch_s" or "epoch_ms".
    columns : The columns of dates. By default all that look like dates.
    na : Values that mean missing, such as -999: one, a list, or a dict of them by column.

    Examples
    --------
    >>> DatetimeEncoder(parts=["weekday", "hour"]).transform_one({"ts": "2031-03-09T17:30+09:00"})
    {'ts.weekday': 6, 'ts.hour': 17}
    """

    def __init__(
        self,
        *,
        parts: Sequence[str] = ("month", "weekday", "hour", "seconds"),
        date_format: str | None = None,
        columns: Names | None = None,
        na: Na = None,
    ) -> None:
        self.parts = parts
        self.date_format = date_format
        self.columns = columns
        self.na = na

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        token = _READ.set({})
        try:
            return super().fit_transform(X, y, sample_weight)
        finally:
            _READ.reset(token)

    def _step(self) -> DateStep:
        given = settings.checked_columns(() if self.parts is None else self.parts, "parts") or ()
        parts = tuple(settings.choice("each of parts", part, DATE_PARTS) for part in given)
        if self.date_format not in [None, *EPOCH_UNITS]:
            _check_format(self.date_format, parts)
        return DateStep(parts, self.date_format)


def _check_format(form: Any, parts: tuple[str, ...]) -> None:
    """A format must read back what it writes, or it would put 1900 or midnight in the gaps."""
    example = datetime.datetime(2031, 11, 23, 17, 45, tzinfo=datetime.UTC)
    needed = ["hour"] if set(parts) <= {"hour", "minute"} else ["year", "month", "day"]
    with contextlib.suppress(TypeError, ValueError, re.error):
        read = moment_of(example.strftime(form), form)
        is_whole = all(getattr(read, part) == getattr(example, part) for part in needed)
        if is_whole and ("%I" in form) == ("%p" in form):
            return
    raise SettingsError(
        "date_format must have the year, the month and the day once each, and %p just if it has "
        f"%I, as in '%d/%m/%Y %H:%M', or be 'epoch_s' or 'epoch_ms'; got {form!r}"
    )
