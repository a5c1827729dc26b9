"""Reads a block of well-formed CSV in one pass of a kernel.

The reader declines a block with anything irregular in it, such as a short row, a thousands
separator or a word among numbers. The caller then drops bad rows, or asks for the cells as text.
"""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import uint64

from streamscale.arrays import Floats, Records
from streamscale.files.base.batch import FileBatch
from streamscale.files.cells.digits import read_number, read_short
from streamscale.files.cells.number_format import NumberFormat
from streamscale.files.cells.numbers import drop_na_values, text_column
from streamscale.files.cells.words import byte_at, find_byte, word_at
from streamscale.files.csv.records import closing_quote
from streamscale.native import startup
from streamscale.native.compiler import helper, kernel

_QUOTE, _CR, _LF, _SPACE, _TAB = b'"\r\n \t'
_IN_NUMBERS = "0123456789+-.eE "
_UNUSED, _GIVE_UP = -1, -1
# `number` and `cell` are a column's indexes among the outputs of each kind, or _UNUSED. `run`
# counts the columns from this one on that are wanted only as numbers and end in a delimiter.
_COLUMN = np.dtype([("number", np.int64), ("cell", np.int64), ("run", np.int64)])
_SPAN = np.dtype([("start", np.int32), ("stop", np.int32)])
# This many line ends follow the text. They stop every loop, and let any cell be read as two words.
_PADDING = 16
_SIMPLE_NUMBER = re.compile(r"-?[0-9]{1,17}(\.[0-9]{1,20})?([eE][-+]?[0-9]{1,2})?").fullmatch


class PlainReader:
    def __init__(
        self,
        width: int,
        delimiter: str,
        number_format: NumberFormat,
        as_numbers: Sequence[int],
        as_cells: Sequence[int],
    ) -> None:
        self._delimiter, self._number_format = delimiter, number_format
        self.as_numbers, self.as_cells = list(as_numbers), list(dict.fromkeys(as_cells))
        self._columns = columns = np.full(width, _UNUSED, _COLUMN)
        columns["number"][self.as_numbers] = np.arange(len(as_numbers))
        columns["cell"][self.as_cells] = np.arange(len(self.as_cells))
        ends_run = (columns["number"] == _UNUSED) | (columns["cell"] != _UNUSED)
        stops, positions = np.append(np.flatnonzero(ends_run[:-1]), width - 1), np.arange(width)
        columns["run"] = stops[np.searchsorted(stops, positions)] - positions
        cases = (str, str.upper, str.title)
        words = {case(word) for word in number_format.missing for case in cases} | {"NaN"}
        self._missing_words, forms = words, map(str.encode, words)
        packed = [int.from_bytes(form, "little") for form in forms if len(form) < 8]
        self._missing = np.array(sorted(packed), uint64)

    def read(self, text: bytes, n_lines: int) -> FileBatch | None:
        """Return the rows of a text that has at most `n_lines` line ends, or None to decline."""
        number_format, point = self._number_format, self._number_format.decimal or "."
        if self.as_numbers and self._delimiter in _IN_NUMBERS + point:
            return None
        is_ambiguous = number_format.decimal is None and number_format.point_is_ambiguous
        is_small = startup.prefers_python(_read, 1e-7 * len(text))
        if is_small and point == "." and not is_ambiguous and (batch := self._read_in_python(text)):
            return batch
        data = np.frombuffer(text + b"\n" * _PADDING, np.uint8)
        most = n_lines + (not text.endswith((b"\r", b"\n")))
        values = np.empty((len(self.as_numbers), most))
        spans = np.empty((len(self.as_cells), most), _SPAN)
        separators = ord(self._delimiter), _UNUSED if is_ambiguous else ord(point)
        n_rows = _read(data, *separators, self._missing, self._columns, values, spans)
        if n_rows == _GIVE_UP:
            return None
        try:
            columns = [cells_at(data, column[:n_rows]) for column in spans]
        except pa.ArrowInvalid:
            return None
        values = np.ascontiguousarray(values[:, :n_rows])
        drop_na_values(values, number_format)
        return FileBatch(values, dict(zip(self.as_cells, columns, strict=True)))

    def _read_in_python(self, text: bytes) -> FileBatch | None:
        """Read ASCII text without quotes as the kernel does, or return None if in doubt."""
        if not text.isascii() or b'"' in text:
            return None
        lines = [line for line in text.splitlines() if line or len(self._columns) == 1]
        rows = [line.decode().split(self._delimiter) for line in lines]
        if any(len(row) != len(self._columns) for row in rows):
            return None
        cells = [row[position] for position in self.as_numbers for row in rows]
        if not all(cell in self._missing_words or _SIMPLE_NUMBER(cell) for cell in cells):
            return None
        numbers = [float(cell) if _SIMPLE_NUMBER(cell) else math.nan for cell in cells]
        values = np.array(numbers, np.float64).reshape(len(self.as_numbers), len(rows))
        drop_na_values(values, self._number_format)
        return FileBatch(
            values, {at: text_column([row[at] for row in rows]) for at in self.as_cells}
        )


def cells_at(data: Any, spans: Records) -> Any:
    """Return the cells from each `start` to its `stop`, without their quotes."""
    offsets = np.zeros(len(spans) + 1, np.int32)
    text = np.empty(int((spans["stop"] - spans["start"]).sum()), np.uint8)
    _gather(data, spans, offsets, text)
    cells = pa.StringArray.from_buffers(len(spans), pa.py_buffer(offsets), pa.py_buffer(text))
    cells.validate(full=True)  # This raises if the text is not UTF-8.
    return cells


@helper
def _ends_cell(byte: int, delimiter: int) -> bool:
    return (byte == delimiter) | (byte == _LF) | (byte == _CR)


@helper
def _cell_start(data: Any, start: int, delimiter: int) -> int:
    """Return where a cell's text begins. Spaces before an opening quote are no part of it."""
    at = start
    while byte_at(data, at) in (_SPACE, _TAB) and byte_at(data, at) != delimiter:
        at += 1
    return at if byte_at(data, at) == _QUOTE else start


@helper
def _cell_end(data: Any, at: int, delimiter: int) -> int:
    if byte_at(data, at) == _QUOTE:
        at = closing_quote(data, at, delimiter)
        if not 0 <= at < len(data):
            return _GIVE_UP
    while not _ends_cell(byte_at(data, at), delimiter):
        at += 1
    return at


@helper
def _inside(data: Any, start: int, stop: int) -> tuple[int, int]:
    """Return a cell's span without its quotes and the spaces around its text."""
    if start < stop and data[start] == _QUOTE:
        start, stop = start + 1, stop - 1
    while start < stop and data[start] == _SPACE:
        start += 1
    while start < stop and data[stop - 1] == _SPACE:
        stop -= 1
    return start, stop


@helper
def _is_missing(data: Any, start: int, stop: int, missing: Any) -> bool:
    """Look a cell up in `missing`, a sorted array of short texts packed into 64-bit words."""
    if stop - start >= 8 or (start < stop and data[stop - 1] == 0):
        return False
    word = word_at(data, start) & (uint64(1) << uint64(8 * (stop - start))) - uint64(1)
    for index in range(len(missing)):
        if missing[index] >= word:
            return bool(missing[index] == word)
    return False


@helper
def _any_number(data: Any, at: int, delimiter: int, point: int, missing: Any) -> tuple[int, float]:
    """Return the end and the value of a cell that may be quoted, padded or missing."""
    start, stop, cell_end = at, _UNUSED, _UNUSED
    while True:  # If the cell is more than a number, a second round reads what is inside it.
        end, value = read_number(data, start, point)
        if stop != _UNUSED:
            return cell_end if value == value and end == stop else _GIVE_UP, value
        if value == value and _ends_cell(byte_at(data, end), delimiter):
            return end, value
        cell_end = _cell_end(data, at, delimiter)
        start, stop = _inside(data, at, cell_end)
        if cell_end == _GIVE_UP or _is_missing(data, start, stop, missing):
            return cell_end, math.nan


@kernel
def _read(
    data: Any,
    delimiter: int,
    point: int,
    missing: Any,
    columns: Records,
    values: Floats,
    spans: Records,
) -> int:
    """Fill in `values` and `spans`, and return the number of rows."""
    at, row, last = 0, 0, len(columns) - 1
    while at < len(data) - _PADDING:
        # An empty line is skipped, unless the file has one column, where it is a missing value.
        if last and (data[at] == _LF or data[at] == _CR):
            at += 1
            continue
        column = 0
        while column <= last:
            for _ in range(columns[column]["run"]):
                # Finding the end apart from the digits lets the processor overlap several cells.
                length = find_byte(word_at(data, at), delimiter)
                # The mask adds the second word if length is 8. A branch would often mispredict.
                length += find_byte(word_at(data, at + 8), delimiter) & -(length >> 3)
                if length < 16:
                    stop = at + length
                    end, value, is_sure = read_short(data, at, point)
                else:
                    end, value = read_number(data, at, point)
                    stop, is_sure = end, value == value and byte_at(data, end) == delimiter
                if not is_sure or end != stop:
                    break
                values[uint64(columns[uint64(column)]["number"]), uint64(row)] = value
                at, column = stop + 1, column + 1
            number, cell = columns[column]["number"], columns[column]["cell"]
            at = _cell_start(data, at, delimiter)
            if number == _UNUSED:
                end = _cell_end(data, at, delimiter)
            else:
                end, values[number, row] = _any_number(data, at, delimiter, point, missing)
            if end == _GIVE_UP or (byte_at(data, end) == delimiter) == (column == last):
                return _GIVE_UP
            if cell != _UNUSED:
                spans[cell, row]["start"], spans[cell, row]["stop"] = at, end
            at, column = end + 1, column + 1
        at += byte_at(data, at - 1) == _CR and byte_at(data, at) == _LF
        row += 1
    return row


@kernel
def _gather(data: Any, spans: Records, offsets: Any, text: Any) -> None:
    """Copy cells without their quoting into the two buffers of an Arrow string array."""
    size = 0
    for row in range(len(spans)):
        at, stop = spans[row]["start"], spans[row]["stop"]
        is_quoted = at < stop and data[at] == _QUOTE
        at, stop = at + is_quoted, stop - (is_quoted and data[stop - 1] == _QUOTE)
        while at < stop:
            # This skips the first of a doubled quote, or a closing quote that spaces follow.
            at += is_quoted & (byte_at(data, at) == _QUOTE)
            text[uint64(size)] = data[uint64(at)]
            size, at = size + 1, at + 1
        offsets[row + 1] = size
