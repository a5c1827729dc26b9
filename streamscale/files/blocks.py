"""Cuts text into blocks of whole rows, so that several threads can parse them at once."""

import codecs
from collections.abc import Callable, Iterator
from typing import NamedTuple

from streamscale.errors import DataError
from streamscale.files import records
from streamscale.files.input_file import not_utf8
from streamscale.files.records import MOST_ROW_BYTES, Cut
from streamscale.files.source import Source

BLOCK_BYTES = 2 << 20
_SAMPLE_BYTES = 1 << 20
_SAMPLE_LINES = 8


class TextBlock(NamedTuple):
    data: bytes
    is_regular: bool = True  # No quote is unclosed or has spaces before it.
    is_last: bool = False
    is_too_long: bool = False  # This block stands for a row that is over the size limit.


def too_long(place: str) -> DataError:
    return DataError(
        f"{place}: the row is longer than {MOST_ROW_BYTES >> 20} MB, which is the limit"
    )


def read_start(source: Source, skip_lines: int) -> tuple[bytes, str]:
    """Return the first bytes after `skip_lines` lines, and the whole lines among them as text."""
    data, at_end = source.read(_SAMPLE_BYTES).removeprefix(codecs.BOM_UTF8), False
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
        raise too_long(f"{source.name}, line {skip_lines - left + 1}")
    try:
        return data, data[:end].decode()
    except UnicodeDecodeError as error:
        line = skip_lines + records.count_lines(data[: error.start]) + 1
        raise not_utf8(f"{source.name}, line {line}") from None


def cut_blocks(
    source: Source, start: bytes, cut: Callable[[bytes, bool], Cut], size: int
) -> Iterator[TextBlock]:
    """Yield blocks of about `size` bytes. The last is never short, so it holds any footer."""
    held, rest = TextBlock(b""), b""

    def pieces() -> Iterator[bytes]:
        yield from (start[at : at + size] for at in range(0, len(start), size))
        yield from iter(lambda: source.read(size), b"")

    for piece in pieces():
        rest += piece
        if len(rest) < size:
            continue
        end, is_regular = cut(rest, False)
        if end:
            if held.data:
                yield held
            held, rest = TextBlock(rest[:end], is_regular), rest[end:]
        elif len(rest) > MOST_ROW_BYTES + 2 * size:
            yield held
            yield TextBlock(b"", is_too_long=True)
            return
    rest = held.data + rest
    end, is_regular = cut(rest, True)
    yield TextBlock(rest[:end], is_regular, is_last=True)
