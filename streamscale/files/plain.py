"""Delimited text in which nothing needs care, read in one pass.

Whatever else a block holds, be it a short row, a thousands mark or a word, makes this reader give
up, and the careful one takes the whole block.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import uint64

from streamscale.arrays import Floats, Ints
from streamscale.files.digits import byte_at, read_number, read_short
from streamscale.files.numbers import drop_sentinels
from streamscale.files.spelling import Spelling
from streamscale.files.table import Batch
from streamscale.native import words
from streamscale.native.compiler import helper, kernel

_QUOTE, _CR, _LF, _SPACE = b'"\r\n '
_NUMBER_MARKS = "0123456789+-.eE "
# Of each column: its row among the numbers, its row among the cells, and how many columns from it
# on are only numbers with a delimiter after them.
_NUMBER, _CELL, _RUN = range(3)
_UNUSED, _GIVE_UP = -1, -1
_PADDING = b"\n" * (1 + words.REACH)  # So that no loop needs to watch for the end.


class PlainReader:
    def __init__(
        self,
        width: int,
        delimiter: str,
        spelling: Spelling,
        as_numbers: Sequence[int],
        as_cells: Sequence[int],
    ) -> None:
        self._delimiter, self._spelling = delimiter, spelling
        self.as_numbers, self.as_cells = list(as_numbers), list(dict.fromkeys(as_cells))
        self._places = places = np.full((width, 3), _UNUSED)
        places[list(as_numbers), _NUMBER] = np.arange(len(as_numbers))
        places[self.as_cells, _CELL] = np.arange(len(self.as_cells))
        is_other = (places[:, _NUMBER] == _UNUSED) | (places[:, _CELL] != _UNUSED)
        stops, columns = np.append(np.flatnonzero(is_other[:-1]), width - 1), np.arange(width)
        places[:, _RUN] = stops[np.searchsorted(stops, columns)] - columns
        cases = (str, str.upper, str.title)
        forms = {case(word).encode() for word in spelling.missing for case in cases} | {b"NaN"}
        packed = [int.from_bytes(form, "little") for form in forms if len(form) < 8]
        self._missing = np.array(sorted(packed), uint64)

    def read(self, text: bytes, n_lines: int) -> Batch | None:
        """Return the rows of a text that has at most `n_lines` line ends."""
        spelling, point = self._spelling, self._spelling.decimal or "."
        if not text or self._delimiter in _NUMBER_MARKS + point:
            return None
        in_doubt = spelling.decimal is None and spelling.doubts_point
        data = np.frombuffer(text + _PADDING, np.uint8)[: len(text)]
        most = n_lines + (text[-1] not in b"\r\n")
        values = np.empty((len(self.as_numbers), most))
        spans = np.empty((len(self.as_cells), most, 2), np.int32)
        marks = ord(self._delimiter), _UNUSED if in_doubt else ord(point)
        n_rows = _read(data, *marks, self._missing, self._places, values, spans)
        if n_rows == _GIVE_UP:
            return None
        try:
            columns = [_cells(data, column[:n_rows]) for column in spans]
        except pa.ArrowInvalid:
            return None
        values = np.ascontiguousarray(values[:, :n_rows])
        drop_sentinels(values, spelling)
        return Batch(values, dict(zip(self.as_cells, columns, strict=True)), str)


def _cells(data: Any, spans: Any) -> Any:
    offsets = np.zeros(len(spans) + 1, np.int32)
    text = np.empty(int((spans[:, 1] - spans[:, 0]).sum()), np.uint8)
    _gather(data, spans, offsets, text)
    cells = pa.Array.from_buffers(
        pa.string(), len(spans), [None, *map(pa.py_buffer, (offsets, text))]
    )
    cells.validate(full=True)  # That it is UTF-8.
    return cells


@helper
def _is_border(byte: int, delimiter: int) -> bool:
    return (byte == delimiter) | (byte == _LF) | (byte == _CR)


@helper
def _cell_end(data: Any, at: int, delimiter: int) -> int:
    if byte_at(data, at) != _QUOTE:
        while not _is_border(byte_at(data, at), delimiter):
            at += 1
        return at
    while byte_at(data, at) == _QUOTE:  # A doubled quote reads as closing and opening again.
        at += 1
        while at < len(data) and data[at] != _QUOTE:
            at += 1
        at += 1
    return at if at <= len(data) and _is_border(byte_at(data, at), delimiter) else _GIVE_UP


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
    if stop - start >= 8 or (start < stop and data[stop - 1] == 0):
        return False
    word = words.load(data, start) & (uint64(1) << uint64(8 * (stop - start))) - uint64(1)
    for index in range(len(missing)):
        if missing[index] >= word:
            return bool(missing[index] == word)
    return False


@helper
def _any_number(data: Any, at: int, delimiter: int, point: int, missing: Any) -> tuple[int, float]:
    start, stop, border = at, _UNUSED, _UNUSED
    while True:  # The second time for the inside of a cell that is more than its number.
        end, value = read_number(data, start, point)
        if stop != _UNUSED:
            return border if value == value and end == stop else _GIVE_UP, value
        if value == value and _is_border(byte_at(data, end), delimiter):
            return end, value
        border = _cell_end(data, at, delimiter)
        start, stop = _inside(data, at, border)
        if border == _GIVE_UP or _is_missing(data, start, stop, missing):
            return border, math.nan


@kernel
def _read(
    data: Any, delimiter: int, point: int, missing: Any, places: Ints, values: Floats, spans: Any
) -> int:
    """Fill in `values` and `spans`, and return the number of rows."""
    at, row, last = 0, 0, len(places) - 1
    while at < len(data):
        if last and (data[at] == _LF or data[at] == _CR):  # With one column, it would be a gap.
            at += 1
            continue
        column = 0
        while column <= last:
            for _ in range(places[column, _RUN]):
                # Finding the end apart from the digits lets the processor overlap several cells.
                stop = words.find(data, at, delimiter)
                if stop - at <= 15:
                    end, value, is_sure = read_short(data, at, point)
                else:
                    end, value = read_number(data, at, point)
                    is_sure = value == value and stop - at < words.REACH
                if not is_sure or end != stop:
                    break
                values[uint64(places[uint64(column), _NUMBER]), uint64(row)] = value
                at, column = stop + 1, column + 1
            number, cell = places[column, _NUMBER], places[column, _CELL]
            if number == _UNUSED:
                end = _cell_end(data, at, delimiter)
            else:
                end, values[number, row] = _any_number(data, at, delimiter, point, missing)
            if end == _GIVE_UP or (byte_at(data, end) == delimiter) == (column == last):
                return _GIVE_UP
            if cell != _UNUSED:
                spans[cell, row, 0], spans[cell, row, 1] = at, end
            at, column = end + 1, column + 1
        at += byte_at(data, at - 1) == _CR and byte_at(data, at) == _LF
        row += 1
    return row


@kernel
def _gather(data: Any, spans: Any, offsets: Any, text: Any) -> None:
    size = 0
    for row in range(len(spans)):
        at, stop = spans[row, 0], spans[row, 1]
        is_quoted = at < stop and data[at] == _QUOTE
        at, stop = at + is_quoted, stop - is_quoted
        while at < stop:
            text[uint64(size)] = byte = data[uint64(at)]
            size, at = size + 1, at + 1 + (is_quoted & (byte == _QUOTE))
        offsets[row + 1] = size
