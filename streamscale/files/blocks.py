"""Cuts text into blocks of whole rows, so that several threads can parse them at once."""

import codecs
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from streamscale.errors import DataError
from streamscale.files import records
from streamscale.files.records import MOST_ROW_BYTES
from streamscale.files.source import Text

BLOCK_BYTES = 2 << 20
MOST_THREADS = 8
_SAMPLE_BYTES = 1 << 20
_SAMPLE_LINES = 8


class TextBlock(NamedTuple):
    data: bytes
    is_last: bool = False
    is_too_long: bool = False  # This block stands for a row that is over the size limit.


def too_long(place: str) -> DataError:
    return DataError(
        f"{place}: the row is longer than {MOST_ROW_BYTES >> 20} MB, which is the limit"
    )


def not_utf8(place: str) -> DataError:
    return DataError(
        f"{place}: the text is not UTF-8; name its encoding with --encoding, "
        "such as cp1252, latin-1 or utf-16"
    )


def read_start(source: Text, skip_lines: int, n_lines_before: int = 0) -> tuple[bytes, str]:
    """Return the first bytes after `skip_lines` lines, and the whole lines among them as text."""
    data = source.read(_SAMPLE_BYTES).removeprefix(codecs.BOM_UTF8)
    if b"\0" in data[:6] or data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        raise not_utf8(source.name)
    left = skip_lines
    while True:
        more = source.read(max(len(data), 1) if len(data) < _SAMPLE_BYTES * 4 else BLOCK_BYTES)
        data, at_end = data + more, not more
        if left:
            lines = data.splitlines(keepends=True)
            dropped = min(left, len(lines) - (not at_end))
            data, left = b"".join(lines[dropped:]), left - dropped
        enough = len(data) >= _SAMPLE_BYTES and records.count_lines(data) >= _SAMPLE_LINES
        if at_end or (enough and not left) or len(data) > MOST_ROW_BYTES:
            break
    end = records.whole_lines_end(data, at_end)
    if not end and data:
        raise too_long(f"{source.name}, line {n_lines_before + skip_lines - left + 1}")
    return data, decoded(data[:end], source.name, n_lines_before + skip_lines)


def decoded(data: bytes, name: str, n_lines_before: int) -> str:
    """Return the text of a part of a file, or raise an error with the line that is not UTF-8."""
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = n_lines_before + records.count_lines(data[: error.start]) + 1
        raise not_utf8(f"{name}, line {line}") from None


def cut_blocks(
    source: Text, start: bytes, rows_end: Callable[[bytes, bool], int], size: int
) -> Iterator[TextBlock]:
    """Yield blocks of about `size` bytes. The last is never short, so it holds any footer."""
    held = rest = b""
    first_pieces = (start[at : at + size] for at in range(0, len(start), size))
    for piece in itertools.chain(first_pieces, iter(lambda: source.read(size), b"")):
        rest += piece
        if len(rest) >= size and (end := rows_end(rest, False)):
            if held:
                yield TextBlock(held)
            held, rest = rest[:end], rest[end:]
        elif len(rest) > MOST_ROW_BYTES + 2 * size:
            yield TextBlock(held)
            yield TextBlock(b"", is_too_long=True)
            return
    rest = held + rest
    yield TextBlock(rest[: rows_end(rest, True)], is_last=True)
