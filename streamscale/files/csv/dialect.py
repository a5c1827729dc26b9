"""Rewrites aligned columns, escapes, plain quotes and comments as the CSV that other code expects.

Every line stays where it was, so that errors can name it.
"""

import re
from typing import Any, NamedTuple

import numpy as np

from streamscale.files.csv import records
from streamscale.files.options import WHITESPACE
from streamscale.files.streams import blocks
from streamscale.files.streams.input_stream import Text
from streamscale.native.compiler import helper, kernel

_QUOTE, _CR, _LF, _SPACE, _TAB = b'"\r\n \t'
_NONE = -1


class Dialect(NamedTuple):
    delimiter: str  # It may be `WHITESPACE`.
    escape_char: str | None = None
    comment: str | None = None
    has_quotes: bool = True  # If not, a quote is plain text.

    @property
    def is_standard(self) -> bool:
        return self == Dialect(self.separator)

    @property
    def separator(self) -> str:
        """The delimiter of the rewritten text."""
        return "\t" if self.delimiter == WHITESPACE else self.delimiter

    def as_written(self, line: str) -> str:
        """Return a rewritten line in a form that the user will know again."""
        return line.replace("\t", " ") if self.delimiter == WHITESPACE else line

    def rewritten(self, data: bytes, is_final: bool = True) -> tuple[bytes, int]:
        """Return whole lines as standard CSV, and how many bytes of `data` that has used.

        A comment becomes `records.COMMENT`, because an empty line could be a missing value.
        """
        if self.is_standard:
            return data, len(data)
        escape = ord(self.escape_char) if self.escape_char else _NONE
        marks = _Marks(ord(self.separator), self.delimiter == WHITESPACE, escape, self.has_quotes)
        comment = np.frombuffer((self.comment or "").encode(), np.uint8)
        output = np.empty(4 * len(data), np.uint8)  # A cell gains two quotes, and doubles each one.
        used, size = _rewrite(np.frombuffer(data, np.uint8), is_final, marks, comment, output)
        return output[:size].tobytes(), used


class StandardText:
    """The rewritten text of `start`, and then of the rest of `source`."""

    def __init__(self, source: Text, start: bytes, dialect: Dialect, may_have_header: bool) -> None:
        self.name, self._source, self._dialect = source.name, source, dialect
        self._ready, self._rest, self.has_paused = b"", start, False
        if dialect.comment and may_have_header:
            self._keep_commented_header(dialect.comment.encode())

    def _keep_commented_header(self, mark: bytes) -> None:
        """NumPy writes the names as a comment, so the last one above the rows may be the header."""
        comments = re.match(rb"(\s*+%b([^\r\n]*))*" % re.escape(mark), self._rest)
        assert comments is not None
        if comments[2]:
            above = self._dialect.rewritten(self._rest[: comments.start(2)].removesuffix(mark))[0]
            last = self._dialect._replace(comment=None).rewritten(b"# " + comments[2].lstrip())[0]
            self._ready, self._rest = above + last, self._rest[comments.end() :]

    def read(self, size: int) -> bytes:
        text, self._ready = self._ready, b""
        while len(text) < size:
            # If the source paused before the first call, its rows so far must not wait for more.
            is_behind = self._source.has_paused and not self.has_paused
            more = b"" if is_behind else self._source.read(size)
            at_end, self.has_paused = not (more or is_behind), self._source.has_paused
            self._rest += more
            # A row that never ends is handed on, to be refused for its length.
            is_final = at_end or len(self._rest) > 2 * blocks.MOST_ROW_BYTES
            end = blocks.whole_lines_end(self._rest, is_final)
            rewritten, used = self._dialect.rewritten(self._rest[:end], is_final)
            text, self._rest = text + rewritten, self._rest[used:]
            if at_end or (text and self.has_paused):
                break
        return text


class _Marks(NamedTuple):
    delimiter: int
    is_aligned: bool  # If so, any run of spaces and tabs separates cells.
    escape: int
    has_quotes: bool


@helper
def _after_blanks(data: Any, at: int, marks: _Marks) -> int:
    while at < len(data) and (data[at] == _SPACE or data[at] == _TAB):
        if data[at] == marks.delimiter and not marks.is_aligned:
            break
        at += 1
    return at


@helper
def _ends_line(data: Any, at: int) -> bool:
    return bool(at == len(data) or data[at] == _LF or data[at] == _CR)


@helper
def _ends_cell(data: Any, at: int, marks: _Marks) -> bool:
    if _ends_line(data, at):
        return True
    return bool(data[at] == marks.delimiter or (marks.is_aligned and data[at] == _SPACE))


@helper
def _is_escape(data: Any, at: int, marks: _Marks) -> bool:
    r"""Only what would end a cell can be escaped, so `\N` and `C:\temp` stay as they are."""
    if data[at] != marks.escape or at + 1 == len(data):
        return False
    following = data[at + 1]
    return bool(following == _QUOTE or following == marks.escape or _ends_cell(data, at + 1, marks))


@helper
def _closing_quote(data: Any, at: int, marks: _Marks) -> int:
    """Return the index of the quote that closes the one at `at`, or else len(data)."""
    at += 1
    while at < len(data):
        is_doubled = data[at] == _QUOTE and at + 1 < len(data) and data[at + 1] == _QUOTE
        if data[at] == _QUOTE and not is_doubled:
            break
        at += 2 if is_doubled or _is_escape(data, at, marks) else 1
    return at


@helper
def _copy(data: Any, start: int, stop: int, output: Any, size: int) -> int:
    for at in range(start, stop):
        output[size + at - start] = data[at]
    return size + stop - start


@helper
def _quote(
    data: Any, at: int, stop: int, in_quotes: bool, marks: _Marks, output: Any, size: int
) -> int:
    """Write a cell's text in quotes and without its escapes, and return the output's new size."""
    output[size], size = _QUOTE, size + 1
    while at < stop:
        at += _is_escape(data, at, marks) or (in_quotes and data[at] == _QUOTE)
        if data[at] == _QUOTE:
            output[size], size = _QUOTE, size + 1
        output[size], size, at = data[at], size + 1, at + 1
    output[size] = _QUOTE
    return size + 1


@helper
def _line_end(data: Any, at: int) -> int:
    while not _ends_line(data, at):
        at += 1
    return at


@helper
def _cell(
    data: Any, at: int, is_final: bool, marks: _Marks, output: Any, size: int
) -> tuple[int, int]:
    """Write one cell. Return where it ends, or _NONE if more text must tell, and the new size."""
    opening = _after_blanks(data, at, marks)
    if marks.has_quotes and opening < len(data) and data[opening] == _QUOTE:
        closing = _closing_quote(data, opening, marks)
        if closing == len(data) and not is_final:
            return _NONE, size
        if closing < len(data):
            end = closing + 1 if marks.is_aligned else _after_blanks(data, closing + 1, marks)
            if _ends_cell(data, end, marks):
                return end, _quote(data, opening + 1, closing, True, marks, output, size)
        end = _line_end(data, at)  # The row is left as it is, to be reported later.
        return end, _copy(data, at, end, output, size)
    end, has_escape, has_quote = at, False, False
    while not _ends_cell(data, end, marks):
        is_escape, has_quote = _is_escape(data, end, marks), has_quote or data[end] == _QUOTE
        end, has_escape = end + 1 + is_escape, has_escape or is_escape
    if not has_escape and (marks.has_quotes or not has_quote):
        return end, _copy(data, at, end, output, size)
    if end == len(data) and not is_final:
        return _NONE, size
    return end, _quote(data, at, end, False, marks, output, size)


@helper
def _is_comment(data: Any, at: int, comment: Any) -> bool:
    for index in range(len(comment)):
        if at + index == len(data) or data[at + index] != comment[index]:
            return False
    return len(comment) > 0


@kernel
def _rewrite(
    data: Any, is_final: bool, marks: _Marks, comment: Any, output: Any
) -> tuple[int, int]:
    """Return how many bytes were read, and how many were written."""
    at, size = 0, 0
    while at < len(data):
        row_start, first = (at, size), _after_blanks(data, at, marks)
        if _is_comment(data, first, comment):
            at, output[size], size = _line_end(data, first), records.COMMENT, size + 1
        elif marks.is_aligned:
            at = first
        while not _ends_line(data, at):
            at, size = _cell(data, at, is_final, marks, output, size)
            if at == _NONE:
                return row_start
            if marks.is_aligned:
                at = _after_blanks(data, at, marks)
            if not _ends_line(data, at):
                at, output[size], size = at + (not marks.is_aligned), marks.delimiter, size + 1
        if at < len(data):
            at, output[size], size = at + 1, data[at], size + 1
    return at, size
