"""Finds where the rows of CSV text begin and end.

This is how a file is cut into blocks, and how the bad rows are found in a block that the reader in
plain.py has declined.
"""

from typing import cast

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import Records
from streamscale.files.streams.blocks import MOST_ROW_BYTES, count_lines, whole_lines_end
from streamscale.native import startup
from streamscale.native.compiler import helper, kernel

_ROW = np.dtype([(name, np.int64) for name in ("start", "end", "n_cells", "flags")])
# The flags say that a row has no text, and that a quote does not close at the end of its cell.
BLANK, BAD_QUOTE = 1, 2
COMMENT = ord("\f")  # A comment is replaced by this page break, which no row consists of.


_QUOTE, _CR, _LF, _SPACE, _TAB = b'"\r\n \t'
_Bytes = NDArray[np.uint8]


def rows_end(data: bytes, is_final: bool, delimiter: str) -> int:
    """Return the end of the last whole row that has text. Unless `is_final`, more may follow."""
    if b'"' in data:
        return _scanned(data, delimiter, is_final, np.empty(0, _ROW))[1]
    content = whole_lines_end(data, is_final)
    while content and data[content - 1] in b"\r\n":
        content -= 1
    if content in (0, len(data)):
        return content
    return content + (2 if data[content : content + 2] == b"\r\n" else 1)


def split(data: bytes, delimiter: str) -> Records:
    """Return a record for each row, with its `start`, `end`, `n_cells` and `flags`."""
    rows = np.empty(count_lines(data) + 1, _ROW)
    return rows[: _scanned(data, delimiter, True, rows)[0]]


def joined(data: bytes, rows: Records) -> bytes:
    """Return the text of some rows. Each run of adjacent rows is copied in one piece."""
    starts = np.setdiff1d(rows["start"], rows["end"], assume_unique=True)
    ends = np.setdiff1d(rows["end"], rows["start"], assume_unique=True)
    return b"".join(data[start:end] for start, end in zip(starts, ends, strict=True))


def _scanned(data: bytes, delimiter: str, is_final: bool, rows: Records) -> tuple[int, int]:
    if startup.prefers_python(_scan, 2e-7 * len(data)):
        # Python indexes bytes much faster than an array.
        return startup.interpreted(_scan)(cast(_Bytes, data), ord(delimiter), is_final, rows)
    return _scan(np.frombuffer(data, np.uint8), ord(delimiter), is_final, rows)


@helper
def closing_quote(data: _Bytes, opening: int, delimiter: int) -> int:
    """Return the closing quote's index, len(data) if there is none, or -1 if text follows it."""
    at, size = opening + 1, len(data)
    while at < size:
        if data[at] != _QUOTE:
            at += 1
        elif at + 1 < size and data[at + 1] == _QUOTE:
            at += 2
        else:
            after = at + 1
            while after < size and data[after] == _SPACE and delimiter != _SPACE:
                after += 1
            if after == size or data[after] == delimiter or data[after] == _CR:
                return at
            return at if data[after] == _LF else -1
    return size


@kernel
def _scan(data: _Bytes, delimiter: int, is_final: bool, rows: Records) -> tuple[int, int]:
    """Fill in `rows` if it has room. Return their count, and where the last text ends."""
    size, count, end, at = len(data), 0, 0, 0
    while at < size:
        start, cells, flags, is_cell_blank = at, 1, BLANK, True
        while at < size and data[at] != _LF and data[at] != _CR:
            byte = data[at]
            if byte == delimiter:
                cells, is_cell_blank = cells + 1, True
            elif byte == _QUOTE and is_cell_blank and not flags & BAD_QUOTE:
                closing = closing_quote(data, at, delimiter)
                if closing == size and not is_final and size - at <= MOST_ROW_BYTES:
                    return count, end
                if closing < 0 or closing == size:
                    flags = BAD_QUOTE  # The row ends with its line, so the next ones are safe.
                else:
                    flags &= ~BLANK if closing > at + 1 else ~0
                    at = closing
                is_cell_blank = False
            elif byte != _SPACE and byte != _TAB and (byte != COMMENT or at > start):
                flags, is_cell_blank = flags & ~BLANK, False
            at += 1
        has_text = at > start
        if not is_final and (at == size or (at + 1 == size and data[at] == _CR)):
            break
        if at < size:
            at += 2 if data[at] == _CR and at + 1 < size and data[at + 1] == _LF else 1
        if count < len(rows):
            row = rows[count]
            row["start"], row["end"], row["n_cells"], row["flags"] = start, at, cells, flags
        count, end = count + 1, at if has_text else end
    return count, end
