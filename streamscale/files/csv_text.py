"""Writes rows of numbers, one-hot columns and text as CSV, in one pass of a kernel."""

import math
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy import uint64

from streamscale.arrays import Floats, Ints, Records
from streamscale.files import shortest
from streamscale.files.rendering import CsvStyle, Rows
from streamscale.files.words import byte_at, put_byte, put_word
from streamscale.inputs.outputs import Indicators
from streamscale.native.compiler import helper, kernel

_FLOAT, _WHOLE, _ONE_HOT, _TEXT = range(4)
# `index` is a column's place among those of its array, and `width` the number of cells it fills.
_COLUMN = np.dtype([("kind", np.int64), ("index", np.int64), ("width", np.int64)])
_QUOTE, _CR, _LF, _ZERO, _ONE = b'"\r\n01'
_DECLINED = -1


class _Cells(NamedTuple):
    floats: Floats  # Each of the first three has a row for each column.
    wholes: Ints  # Codes, or for one-hot columns the place of the 1.
    offsets: Ints  # Where each cell starts in `text`, and where the last one ends.
    text: Any


def as_csv(rows: Rows, style: CsvStyle) -> Any:
    """Return the text, or None for rows that only `rendering.as_csv` can write."""
    if style.is_aligned or style.delimiter in f"0123456789+-e{style.decimal}":
        return None
    floats, wholes, offsets, texts, columns = (list[Any]() for _ in range(5))
    size = 0
    for column in rows.columns:
        if isinstance(column, Indicators):
            columns.append((_ONE_HOT, len(wholes), len(column.names)))
            wholes.append(column.hot)
        elif not isinstance(column, np.ndarray):
            if column.type != pa.string():
                return None
            starts, text = _buffers_of(column.fill_null("") if column.null_count else column)
            columns.append((_TEXT, len(offsets), 1))
            offsets.append(starts + size)
            texts.append(text)
            size += len(text)
        elif column.dtype == np.float64:
            columns.append((_FLOAT, len(floats), 1))
            floats.append(column)
        elif column.dtype == np.int64 and column.min(initial=0) >= 0:
            columns.append((_WHOLE, len(wholes), 1))
            wholes.append(column)
        else:
            return None
    n_rows, plan = rows.n_rows, np.array(columns, _COLUMN)
    cells = _Cells(
        np.array(floats, np.float64).reshape(len(floats), n_rows),
        np.array(wholes, np.int64).reshape(len(wholes), n_rows),
        np.array(offsets, np.int64).reshape(len(offsets), n_rows + 1),
        np.concatenate([*texts, np.empty(0, np.uint8)]),
    )
    # A number takes at most 24 bytes, and a text at most twice its own.
    room = n_rows * (25 * len(plan) + 2 * int(plan["width"].sum())) + 2 * size + shortest.ROOM
    text = np.empty(room, np.uint8)
    dialect = ord(style.delimiter), ord(style.decimal), style.newline == "\r\n"
    end = _write(cells, plan[plan["width"] > 0], *dialect, text)
    return None if end == _DECLINED else text[:end].data


def _buffers_of(column: Any) -> tuple[Ints, Any]:
    _, offsets, data = column.buffers()
    starts = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset).astype(np.int64)
    return starts - starts[0], np.frombuffer(data or b"", np.uint8)[starts[0] : starts[-1]]


@helper
def _write_text(text: Any, at: int, cell: Any, delimiter: int) -> int:
    needs_quotes = False
    for index in range(len(cell)):
        byte = byte_at(cell, index)
        needs_quotes |= (byte == delimiter) | (byte == _QUOTE) | (byte == _CR) | (byte == _LF)
        put_byte(text, at + index, byte)
    if not needs_quotes:
        return at + len(cell)
    text[at] = _QUOTE
    for byte in cell:
        text[at + 1], text[at + 2] = byte, _QUOTE
        at += 1 + (byte == _QUOTE)
    text[at + 1] = _QUOTE
    return at + 2


@kernel
def _write(
    cells: _Cells, columns: Records, delimiter: int, point: int, has_cr: bool, text: Any
) -> int:
    """Return where the text ends."""
    at, four_zeros = 0, uint64(_ZERO | delimiter << 8) * uint64(0x0001000100010001)
    for row in range(cells.floats.shape[1]):
        start = at
        for column in columns:
            index = uint64(column.index)
            if column.kind == _FLOAT:
                value = cells.floats[index, uint64(row)]
                if math.isfinite(value):
                    at = shortest.write_float(text, at, value, point)
                elif not math.isnan(value):
                    return _DECLINED
            elif column.kind == _ONE_HOT:
                for place in range(0, 2 * column.width, 8):
                    put_word(text, at + place, four_zeros)
                hot = cells.wholes[index, uint64(row)]
                if hot >= 0:
                    put_byte(text, at + 2 * hot, _ONE)
                at += 2 * column.width - 1
            elif column.kind == _WHOLE:
                at = shortest.write_whole(text, at, cells.wholes[index, uint64(row)])
            else:
                cell = cells.text[cells.offsets[index, row] : cells.offsets[index, row + 1]]
                at = _write_text(text, at, cell, delimiter)
            put_byte(text, at, delimiter)
            at += 1
        if at - start == len(columns):  # A reader would skip a row of nothing but delimiters.
            return _DECLINED
        put_byte(text, at - 1, _CR)
        at += has_cr
        put_byte(text, at - 1, _LF)
    return at
