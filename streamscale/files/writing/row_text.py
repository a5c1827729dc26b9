"""Writes rows of numbers, one-hot columns and text as CSV or JSON Lines, in one pass of a kernel.

A column is an array of float64, an array of int64 from 0 up, `Indicators`, an Arrow array of
strings, or a `Literal`.
"""

import itertools
import math
from collections.abc import Iterator
from json.encoder import encode_basestring
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from streamscale.arrays import Flags, Floats, Ints, Records
from streamscale.files.cells import shortest
from streamscale.files.cells.numbers import is_null, offsets_of
from streamscale.files.cells.words import byte_at, put_byte, put_bytes, put_word, word_at
from streamscale.native import startup
from streamscale.native.compiler import helper, kernel
from streamscale.table.outputs import Indicators

_FLOAT, _WHOLE, _ONE_HOT, _TEXT, _LITERAL = range(5)
# `index` is a column's place among those of its array. What comes before each of its cells lies
# in `fixed`, from `start` to `stop`. For one-hot columns, that is all their cells, as zeros.
_COLUMN = np.dtype([(name, np.int64) for name in ("kind", "index", "start", "stop", "first")])
_QUOTE, _BACKSLASH, _CR, _LF, _SPACE, _TAB, _ONE, _MINUS = b'"\\\r\n \t1-'
_NAN, _INFINITY = (uint64(int.from_bytes(word, "little")) for word in (b"NaN", b"inf"))
# Each row is what JSON writes for a byte, and ends with the length of that.
_ESCAPES = np.zeros((128, 9), np.uint8)
for _code in range(128):
    _escape = encode_basestring(chr(_code))[1:-1].encode()
    _ESCAPES[_code] = [*_escape.ljust(8), len(_escape)]


class Style(NamedTuple):
    delimiter: str
    line_end: str
    decimal: str
    is_aligned: bool = False  # A reader takes a run of spaces for one, so no cell may be empty.
    is_json: bool = False

    @property
    def null(self) -> str:
        return "null" if self.is_json else "NA" if self.is_aligned else ""

    @property
    def quotes_floats(self) -> bool:
        return not self.is_json and self.delimiter in f"0123456789+-e{self.decimal}"


class Literal(NamedTuple):
    """Arrow strings that are JSON already."""

    cells: Any


class _Cells(NamedTuple):
    spelled: shortest.Spelled
    floats: Floats  # Each of the next four has a row for each column.
    wholes: Ints  # Codes, or for one-hot columns which of them has the 1.
    offsets: Ints  # Where each cell starts in `text`, and where the last one ends.
    is_null: Flags
    text: Any
    fixed: Any
    zeros: Ints  # From a one-hot column's `first` on, how far before its `stop` each zero is.


class _Marks(NamedTuple):
    delimiter: int
    point: int
    null: Any  # Its bytes, as one word.
    null_size: int
    quotes_floats: bool
    is_aligned: bool
    is_json: bool


def written(columns: list[Any], starts: list[str], style: Style) -> Any:
    """Return the text. `starts` has what comes before each cell: a delimiter, or a JSON key."""
    first = columns[0]
    n_rows = len(first[-1] if isinstance(first, Indicators | Literal) else first)
    # A single row, such as a header of many names, is not worth the arrays of the kernel.
    if n_rows < 2 or startup.prefers_python(_write, 1e-6 * n_rows * len(starts)):
        return written_in_python(columns, starts, style)
    return written_by_kernel(columns, starts, style, n_rows)


def written_in_python(columns: list[Any], starts: list[str], style: Style) -> bytes:
    """Write what the kernel writes, without the wait for the compiler."""
    cells, floats = list[Any](), []
    for column in columns:
        if isinstance(column, np.ndarray) and column.dtype == np.float64:
            floats.append(len(cells))  # A column that is dropped has no cells.
        cells += _texts_of(column, style)
    lines = []
    for row in map(list, zip(*cells, strict=True)):
        if floats and not any(row):
            row[floats[0]] = "NaN"
        lines.append("".join(itertools.chain(*zip(starts, row, strict=True), [style.line_end])))
    return "".join(lines).encode()


def _texts_of(column: Any, style: Style) -> Iterator[Any]:
    if isinstance(column, Indicators):
        yield from np.where(column.matrix().T, "1", "0").tolist()
    elif isinstance(column, Literal):
        yield (style.null if cell is None else cell for cell in column.cells.to_pylist())
    elif not isinstance(column, np.ndarray):
        yield (_quoted(cell, style) for cell in column.to_pylist())
    elif column.dtype == np.int64:
        yield map(str, column.tolist())
    else:
        yield (_float_text(value, style) for value in column.tolist())


def _quoted(cell: str | None, style: Style) -> str:
    if cell is None or style.is_json:
        return style.null if cell is None else encode_basestring(cell)
    special = style.delimiter + ('"\r\n\t' if style.is_aligned else '"\r\n')
    needs_quotes = any(char in cell for char in special) or (style.is_aligned and not cell)
    return '"' + cell.replace('"', '""') + '"' if needs_quotes else cell


def _float_text(value: float, style: Style) -> str:
    if not math.isfinite(value):
        return style.null if math.isnan(value) else repr(value)
    text = shortest.text_of(value).replace(".", style.decimal)
    return f'"{text}"' if style.quotes_floats else text


def written_by_kernel(columns: list[Any], starts: list[str], style: Style, n_rows: int) -> Any:
    floats, wholes, offsets, nulls, texts, plan, zeros = (list[Any]() for _ in range(7))
    fixed, size, coming = bytearray(), 0, map(str.encode, starts)
    for column in columns:
        start, first = len(fixed), len(zeros)
        if isinstance(column, Indicators):
            kind, index, places = _ONE_HOT, len(wholes), []
            wholes.append(column.hot)
            for _ in column.names:
                fixed += next(coming) + b"0"
                places.append(len(fixed) - 1)
            zeros += [len(fixed) - place for place in places]
        elif isinstance(column, np.ndarray):
            kind, arrays = (_WHOLE, wholes) if column.dtype == np.int64 else (_FLOAT, floats)
            index = len(arrays)
            arrays.append(column)
            fixed += next(coming)
        else:
            kind, strings = (_LITERAL, column.cells) if type(column) is Literal else (_TEXT, column)
            index, own = len(offsets), offsets_of(strings).astype(np.int64)
            offsets.append(own - own[0] + size)
            nulls.append(is_null(strings))
            texts.append(np.frombuffer(strings.buffers()[2] or b"", np.uint8)[own[0] : own[-1]])
            size += len(texts[-1])
            fixed += next(coming)
        plan.append((kind, index, start, len(fixed), first))
    line_end = len(fixed), len(fixed := fixed + style.line_end.encode())
    cells = _Cells(
        shortest.Spelled.room_for(len(floats)),
        np.array(floats, np.float64).reshape(len(floats), n_rows),
        np.array(wholes, np.int64).reshape(len(wholes), n_rows),
        np.array(offsets, np.int64).reshape(len(offsets), n_rows + 1),
        np.array(nulls, bool).reshape(len(nulls), n_rows),
        np.concatenate([*texts, np.empty(0, np.uint8)]),
        np.frombuffer(fixed + bytes(8), np.uint8),
        np.array(zeros, np.int64),
    )
    # A number takes at most 26 bytes with its quotes. A byte of text takes 2, or 6 in JSON.
    room = n_rows * (26 * len(plan) + len(fixed)) + (6 if style.is_json else 2) * size
    text = np.empty(room + shortest.ROOM, np.uint8)
    null = uint64(int.from_bytes(style.null.encode(), "little")), len(style.null)
    flags = style.quotes_floats, style.is_aligned, style.is_json
    marks = _Marks(ord(style.delimiter), ord(style.decimal), *null, *flags)
    return text[: _write(cells, np.array(plan, _COLUMN), *line_end, marks, text)].data


@helper
def _write_csv_text(text: Any, at: int, cell: Any, marks: _Marks) -> int:
    needs_quotes = marks.is_aligned and len(cell) == 0
    other = _TAB if marks.is_aligned else _QUOTE
    for index in range(len(cell)):
        byte = byte_at(cell, index)
        needs_quotes |= (byte == marks.delimiter) | (byte == _QUOTE) | (byte == other)
        needs_quotes |= (byte == _CR) | (byte == _LF)
        put_byte(text, at + index, byte)
    if not needs_quotes:
        return at + len(cell)
    text[at] = _QUOTE
    for byte in cell:
        text[at + 1], text[at + 2] = byte, _QUOTE
        at += 1 + (byte == _QUOTE)
    text[at + 1] = _QUOTE
    return at + 2


@helper
def _write_json_text(text: Any, at: int, cell: Any, is_literal: bool) -> int:
    put_byte(text, at, _QUOTE)
    at += not is_literal
    for index in range(len(cell)):
        byte = byte_at(cell, index)
        if is_literal or not ((byte < _SPACE) | (byte == _QUOTE) | (byte == _BACKSLASH)):
            put_byte(text, at, byte)
            at += 1
        else:
            put_word(text, at, word_at(_ESCAPES[byte], 0))
            at += byte_at(_ESCAPES[byte], 8)
    put_byte(text, at, _QUOTE)
    return at + (not is_literal)


@helper
def _write_float(text: Any, at: int, cells: _Cells, index: Any, row: int, marks: _Marks) -> int:
    start: int = at + marks.quotes_floats
    end = shortest.write_spelled(text, start, cells.spelled.words[index], row, marks.point)
    if end > start:
        if marks.quotes_floats:
            text[at] = text[end] = _QUOTE
        return int(end + marks.quotes_floats)
    value = cells.floats[index, row]
    if math.isnan(value):
        put_word(text, at, marks.null)
        return at + marks.null_size
    put_byte(text, at, _MINUS)
    put_word(text, at + (value < 0), _INFINITY)
    return at + 3 + (value < 0)  # type: ignore[no-any-return]


@kernel
def _write(
    cells: _Cells, columns: Records, end_start: int, end_stop: int, marks: _Marks, text: Any
) -> int:
    """Return where the text ends. The end of a line lies in `fixed` too."""
    at, first_float, has_one_hot = 0, -1, len(cells.zeros) > 0
    for place in range(len(columns) - 1, -1, -1):
        first_float = place if columns[place].kind == _FLOAT else first_float
    for row in range(cells.floats.shape[1]):
        start = at
        if row % shortest.RUN == 0:
            shortest.spell(cells.floats, row, cells.spelled)
        for column in columns:
            index = uint64(column.index)
            at = put_bytes(text, at, cells.fixed, column.start, column.stop)
            if column.kind == _FLOAT:
                at = _write_float(text, at, cells, index, row, marks)
            elif column.kind == _ONE_HOT:
                hot = cells.wholes[index, uint64(row)]
                if hot >= 0:
                    put_byte(text, at - cells.zeros[uint64(column.first + hot)], _ONE)
            elif column.kind == _WHOLE:
                at = shortest.write_whole(text, at, cells.wholes[index, uint64(row)])
            elif cells.is_null[index, uint64(row)]:
                put_word(text, at, marks.null)
                at += marks.null_size
            else:
                cell = cells.text[cells.offsets[index, row] : cells.offsets[index, row + 1]]
                if marks.is_json:
                    at = _write_json_text(text, at, cell, column.kind == _LITERAL)
                else:
                    at = _write_csv_text(text, at, cell, marks)
        # At the end of a file, a row of nothing but delimiters is no row, so one cell says NaN.
        if at - start == end_start and first_float >= 0 and not has_one_hot:
            before = start + columns[first_float].stop
            put_word(text, before, _NAN)
            at += 3
            for place in range(before + 3, at):
                put_byte(text, place, marks.delimiter)
        at = put_bytes(text, at, cells.fixed, end_start, end_stop)
    return at
