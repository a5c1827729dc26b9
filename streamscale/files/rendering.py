"""Turns columns into the text of CSV or JSON Lines."""

import datetime
import io
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamscale.errors import DataError
from streamscale.files.json.splicing import Splice
from streamscale.inputs.outputs import Indicators


class Rows(NamedTuple):
    """Columns to write. Results are NumPy arrays or `Indicators`, and cells that are kept as they
    were are Arrow arrays."""

    header: list[str]
    columns: list[Any]
    # From JSON to JSON, these records are written instead.
    records: list[dict[str, Any]] | Splice | None = None

    @property
    def n_rows(self) -> int:
        return len(getattr(self.columns[0], "hot", self.columns[0]))

    @property
    def n_bytes(self) -> int:
        return sum(
            len(column.names) * len(column.hot) if isinstance(column, Indicators) else column.nbytes
            for column in self.columns
        )

    def arrays(self) -> list[Any]:
        """Return an array for each name of the header."""
        parts = (c.matrix(np.uint8).T if isinstance(c, Indicators) else [c] for c in self.columns)
        return [array for part in parts for array in part]

    @property
    def keys(self) -> list[str]:
        """The header for a format in which each column needs a name of its own."""
        keys = [name.strip() or f"column_{index + 1}" for index, name in enumerate(self.header)]
        if len(set(keys)) < len(keys):
            raise DataError("columns with the same name can be written only as CSV; rename them")
        return keys


class CsvStyle(NamedTuple):
    delimiter: str
    newline: str
    decimal: str
    is_aligned: bool  # A reader will take a run of spaces for one, so no cell may be empty.


def as_csv(rows: Rows, style: CsvStyle) -> Any:
    import polars as pl

    rows = Rows(rows.header, rows.arrays())
    _check_types(rows, _has_no_text_form, "CSV")
    series = []
    for index, column in enumerate(rows.columns):
        if isinstance(column, np.ndarray) and column.dtype == bool:
            column = np.where(column, "True", "False")  # polars would write lower case.
        one = _series(str(index), column)
        if one.dtype == pl.String and style.is_aligned:
            one = _quoted_for_alignment(one)
        elif one.dtype == pl.String and (len(one) != 1 or one[0] == ""):
            # polars writes an empty text as "", and a null as nothing. The call is slow, which
            # would show in a header of thousands of names.
            one = one.replace("", None)
        series.append(one)
    frame, text = pl.DataFrame(series), io.BytesIO()
    results = [one.name for one in series if one.dtype.is_float()]
    if results and all(one.null_count() for one in series):
        # A reader would skip a row of nothing but delimiters, so one cell says NaN.
        is_empty = pl.all_horizontal(pl.all().is_null())
        first = pl.when(is_empty).then(float("nan")).otherwise(pl.col(results[0]))
        frame = frame.with_columns(first.alias(results[0]))
    frame.write_csv(
        text,
        include_header=False,
        separator=style.delimiter,
        line_terminator=style.newline,
        decimal_comma=style.decimal == ",",
        null_value="NA" if style.is_aligned else "",
        quote_style="never" if style.is_aligned else "necessary",
    )
    return text.getbuffer()


def _quoted_for_alignment(cells: Any) -> Any:
    """polars would not quote a cell with a tab, which separates columns here too."""
    quoted = '"' + cells.str.replace_all('"', '""') + '"'
    return quoted.zip_with(cells.str.contains(r'^$|[\s"]').fill_null(False), cells).alias(
        cells.name
    )


def as_jsonl(rows: Rows) -> bytes:
    import polars as pl

    rows = Rows(rows.header, rows.arrays())
    _check_types(rows, _has_no_json_form, "JSON")
    text = io.BytesIO()
    pl.DataFrame(list(map(_series, rows.keys, rows.columns))).write_ndjson(text)
    return text.getvalue()


def _series(name: str, column: Any) -> Any:
    import polars as pl

    if isinstance(column, np.ndarray):
        return pl.Series(name, column, nan_to_null=True)
    if pa.types.is_decimal256(column.type):  # polars has no such type; text keeps every digit.
        column = column.cast(pa.string())
    elif _has_fixed_offset(column.type):
        import pyarrow.compute as pc

        # The local time is found by hand, because older Arrow knows no such zone either.
        offset = datetime.datetime.strptime(column.type.tz, "%z").utcoffset()
        local = column.cast(pa.timestamp(column.type.unit))
        local = pc.add(local, pa.scalar(offset, pa.duration("s")))
        text = pc.replace_substring(local.cast(pa.string()), " ", "T")
        column = pc.binary_join_element_wise(text, column.type.tz, "")
    return pl.Series(name, column)


def _has_fixed_offset(kind: Any) -> bool:
    """polars takes only the names of time zones, not one like `+05:30`."""
    return bool(pa.types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-")))


def _check_types(rows: Rows, is_refused: Callable[[Any], bool], format_name: str) -> None:
    for name, column in zip(rows.header, rows.columns, strict=True):
        if not isinstance(column, np.ndarray) and is_refused(column.type):
            raise DataError(
                f"column {name!r} of type {column.type} cannot be written as {format_name}; "
                "write Parquet instead"
            )


def _has_no_text_form(kind: Any) -> bool:
    return bool(pa.types.is_nested(kind) or pa.types.is_duration(kind) or _has_no_json_form(kind))


def _has_no_json_form(kind: Any) -> bool:
    if pa.types.is_dictionary(kind):
        return _has_no_json_form(kind.value_type)
    inner = [kind.field(index).type for index in range(kind.num_fields)]
    return (
        isinstance(kind, pa.BaseExtensionType)
        or pa.types.is_fixed_size_binary(kind)
        or kind in (pa.binary(), pa.large_binary(), pa.binary_view())
        or any(
            pa.types.is_decimal256(part) or _has_fixed_offset(part) or _has_no_json_form(part)
            for part in inner
        )
    )
