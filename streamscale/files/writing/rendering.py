"""Turns columns of any type into the text of CSV or JSON Lines."""

import datetime
import uuid
from decimal import Decimal
from json.encoder import encode_basestring
from typing import Any

import numpy as np
import pyarrow as pa

from streamscale.errors import DataError
from streamscale.files.cells.numbers import copy_floats, text_column
from streamscale.files.cells.shortest import with_short_digits
from streamscale.files.writing import row_text
from streamscale.files.writing.row_text import Literal, Style
from streamscale.files.writing.rows import OutputRows
from streamscale.table.outputs import Indicators

_JSON = Style(",", "}\n", ".", is_json=True)
_JSON_VALUE = _JSON._replace(line_end="\n")
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_FIRST_SECOND, _LAST_SECOND = -62_135_596_800, 253_402_300_799  # The years 1 to 9999.


class _NoTextError(ValueError):
    """A value has no form in text. The message says which."""


def as_csv(rows: OutputRows, style: Style) -> Any:
    starts = ["", *[style.delimiter] * (len(rows.header) - 1)]
    return row_text.written(_prepared(rows, style), starts, style)


def as_jsonl(rows: OutputRows) -> Any:
    return row_text.written(_prepared(rows, _JSON), _starts_of(rows.keys), _JSON)


def _starts_of(keys: list[str]) -> list[str]:
    return [("," if at else "{") + encode_basestring(key) + ":" for at, key in enumerate(keys)]


def _prepared(rows: OutputRows, style: Style) -> list[Any]:
    columns, at = [], 0
    for column in rows.columns:
        try:
            columns.append(_writable(column, style.is_json))
        except _NoTextError as error:
            raise DataError(
                f"column {rows.header[at]!r} has {error}, which cannot be written as "
                f"{'JSON' if style.is_json else 'CSV'}; write Parquet instead"
            ) from None
        at += len(column.names) if isinstance(column, Indicators) else 1
    return columns


def _writable(column: Any, for_json: bool) -> Any:
    """Return a column in one of the few forms that `row_text` takes."""
    if isinstance(column, Indicators):
        return column
    if isinstance(column, np.ndarray):
        if column.dtype.kind == "f":
            return _floats(column, for_json)
        if column.dtype == np.int64 and column.min(initial=0) >= 0:
            return column
        if column.dtype == bool and not for_json:
            column = np.where(column, "True", "False")
        column = pa.array(column)
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType) and kind.extension_name != "arrow.uuid":
        return _writable(column.storage, for_json)
    if pa.types.is_floating(kind):
        copy_floats(column.cast(pa.float64()), values := np.empty(len(column)))
        return _floats(values if kind == pa.float64() else values.astype(np.float32), for_json)
    is_literal = pa.types.is_nested(kind) or pa.types.is_integer(kind) or kind == pa.bool_()
    text = _nested_text(column) if pa.types.is_nested(kind) else _text_of(column)
    return Literal(text) if is_literal and for_json else text


def _floats(values: Any, for_json: bool) -> Any:
    if for_json and np.isinf(values).any():
        raise _NoTextError("an infinite number")
    return with_short_digits(values) if values.dtype == np.float32 else values


def _text_of(column: Any) -> Any:
    kind = column.type
    if kind == pa.string():
        return column
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return _iso_text(column)
    if isinstance(kind, pa.BaseExtensionType):
        cells = column.storage.to_pylist()
        return pa.array([cell and str(uuid.UUID(bytes=cell)) for cell in cells], pa.string())
    if pa.types.is_duration(kind):
        counts, step = column.cast(pa.int64()).to_pylist(), _PER_SECOND[kind.unit]
        spans = [
            n if n is None else f"{'-' if n < 0 else ''}PT{Decimal(abs(n)) / step:f}S"
            for n in counts
        ]
        return pa.array(spans, pa.string())
    try:
        return column.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise _NoTextError(f"values of the type {kind} that are no text") from None


def _iso_text(column: Any) -> Any:
    import pyarrow.compute as pc

    kind = column.type
    seconds = 86_400 if kind == pa.date32() else 1 / _PER_SECOND[getattr(kind, "unit", "ms")]
    ends = pc.min_max(column.view(pa.int32() if kind == pa.date32() else pa.int64())).as_py()
    if not all(_FIRST_SECOND <= (end or 0) * seconds <= _LAST_SECOND + 1 for end in ends.values()):
        raise _NoTextError("a time that is infinite, or outside the years 1 to 9999")
    zone = getattr(kind, "tz", None) or ""
    if zone.startswith(("+", "-")):  # Older Arrow knows only the names of time zones.
        offset = pa.scalar(datetime.datetime.strptime(zone, "%z").utcoffset(), pa.duration("s"))
        local = pc.add(column.cast(pa.timestamp(kind.unit)), offset)
        text = pc.binary_join_element_wise(local.cast(pa.string()), zone, "")
    else:
        text = column.cast(pa.string())
        if zone not in ("", "UTC"):
            # Before standard time, offsets had seconds. ISO 8601 has none, so there UTC is written.
            in_utc = column.cast(pa.timestamp(kind.unit, "UTC"))
            is_odd = pc.not_equal(pc.second(pc.local_timestamp(column)), pc.second(in_utc))
            if pc.any(is_odd).as_py():
                text = pc.if_else(is_odd, in_utc.cast(pa.string()), text)
    return pc.utf8_replace_slice(text, 10, 11, "T") if pa.types.is_timestamp(kind) else text


def _nested_text(column: Any) -> Any:
    """Return the JSON of each list, map or struct."""
    import pyarrow.compute as pc

    kind = column.type
    if pa.types.is_struct(kind):
        fields = [_writable(field, True) for field in column.flatten()]
        text = _lines(row_text.written(fields, _starts_of([one.name for one in kind]), _JSON))
        return pc.if_else(column.is_valid(), text, None)
    if pa.types.is_map(kind):
        column = column.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
        keys, values = column.flatten().flatten()
        keys = _writable(keys, False)  # JSON's keys are text, whatever they were.
        keys = text_column(list(map(str, keys.tolist()))) if isinstance(keys, np.ndarray) else keys
        items = pc.binary_join_element_wise(_json_of(keys), _json_of(values), ":")
    else:
        items = _json_of(column.flatten())
    lengths = np.asarray(pc.list_value_length(column).fill_null(0))
    lists = pa.ListArray.from_arrays(np.append(0, lengths.cumsum()).astype(np.int32), items)
    opening, closing = "{}" if pa.types.is_map(kind) else "[]"
    text = pc.binary_join_element_wise(opening, pc.binary_join(lists, ","), closing, "")
    return pc.if_else(column.is_valid(), text, None)


def _json_of(column: Any) -> Any:
    return _lines(row_text.written([_writable(column, True)], [""], _JSON_VALUE))


def _lines(text: Any) -> Any:
    """Return each line of JSON as a cell. Inside a value, a line end is always escaped."""
    data = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(is_end := data == ord("\n"))
    offsets = np.append(0, ends - np.arange(len(ends))).astype(np.int32)
    buffers = pa.py_buffer(offsets), pa.py_buffer(data[~is_end])
    return pa.StringArray.from_buffers(len(ends), *buffers)
