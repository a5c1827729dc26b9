"""Cuts text into blocks of whole rows, so that several threads can parse them at once."""

import codecs
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from streamscale.errors import DataError
from streamscale.files.streams.input_stream import Text
from streamscale.native import startup
from streamscale.native.compiler import kernel

BLOCK_BYTES = 2 << 20
MOST_ROW_BYTES = 16 << 20
MOST_THREADS = 8
_SAMPLE_BYTES = 1 << 20
_SAMPLE_LINES = 8
_CR, _LF = b"\r\n"


class TextBlock(NamedTuple):
    data: bytes
    is_last: bool = False
    is_too_long: bool = False  # This block stands for a row that is over the size limit.


def too_long(place: str) -> DataError:
    return DataError(
        f"{place}: the row is longer than {MOST_ROW_BYTES >> 20} MB, which is the limit"
    )


def footer_too_long(name: str) -> DataError:
    return DataError(
        f"{name}: --skip-footer reaches back more than 1 MB, which is the limit; "
        "cut those rows off first"
    )


def not_utf8(place: str) -> DataError:
    return DataError(
        f"{place}: the text is not UTF-8; name its encoding with --encoding, "
        "such as cp1252, latin-1 or utf-16"
    )


def read_start(
    source: Text, skip_lines: int, n_lines_before: int = 0, fewest_lines: int = 2
) -> tuple[bytes, str]:
    """Return the first bytes after `skip_lines` lines, and the whole lines among them as text.

    If the source pauses, `fewest_lines` with text will do, such as a header and a row.
    """
    data = source.read(_SAMPLE_BYTES).removeprefix(codecs.BOM_UTF8)
    left, at_end = skip_lines, False
    while True:
        if source.has_paused:
            lines = data[: whole_lines_end(data, False)].splitlines(keepends=True)[left:]
            if sum(not line.isspace() for line in lines) >= fewest_lines:
                data = b"".join(data.splitlines(keepends=True)[left:])
                break
        more = source.read(max(len(data), 4096) if len(data) < _SAMPLE_BYTES * 4 else BLOCK_BYTES)
        data, at_end = data + more, not more
        if left:
            lines = data.splitlines(keepends=True)
            dropped = min(left, len(lines) - (not at_end))
            data, left = b"".join(lines[dropped:]), left - dropped
        enough = len(data) >= _SAMPLE_BYTES and count_lines(data) >= _SAMPLE_LINES
        if at_end or (enough and not left) or len(data) > MOST_ROW_BYTES:
            break
    if b"\0" in data[:6]:  # Zero bytes are valid UTF-8, but no table starts with them.
        raise not_utf8(source.name)
    end = whole_lines_end(data, at_end)
    if not end and data:
        raise too_long(f"{source.name}, line {n_lines_before + skip_lines - left + 1}")
    return data, decoded(data[:end], source.name, n_lines_before + skip_lines)


def decoded(data: bytes, name: str, n_lines_before: int) -> str:
    """Return the text of a part of a file, or raise an error with the line that is not UTF-8."""
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        line = n_lines_before + count_lines(data[: error.start]) + 1
        raise not_utf8(f"{name}, line {line}") from None


def cut_blocks(
    source: Text, start: bytes, rows_end: Callable[[bytes, bool], int], size: int
) -> Iterator[TextBlock]:
    """Yield blocks of about `size` bytes. The last is never short, so it holds any footer.

    But when the source pauses, all the whole rows so far are given out.
    """
    held = rest = b""
    first_pieces = (start[at : at + size] for at in range(0, len(start), size))
    for piece in itertools.chain(first_pieces, iter(lambda: source.read(size), b"")):
        # Most blocks end with the piece's last whole line, and are then copied only once.
        cut = (not source.has_paused and piece.rfind(b"\n") + 1) or len(piece)
        is_due = len(rest) + len(piece) >= size or source.has_paused
        lines = b"".join([rest, memoryview(piece)[:cut]])
        end = rows_end(lines, False) if is_due else 0
        rest = lines[end:] + piece[cut:]
        if end:
            if held:
                yield TextBlock(held)
            held = lines[:end]
        elif len(rest) > MOST_ROW_BYTES + 2 * size:
            yield TextBlock(held)
            yield TextBlock(b"", is_too_long=True)
            return
        if held and source.has_paused:
            yield TextBlock(held)
            held = b""
    rest = held + rest
    yield TextBlock(rest[: rows_end(rest, True)], is_last=True)


def whole_lines_end(data: bytes, is_final: bool) -> int:
    if is_final:
        return len(data)
    end = data.rfind(b"\n")
    return max(end, data.rfind(b"\r", end + 1, -1)) + 1  # A last CR may be half of a CRLF.


def count_lines(data: bytes) -> int:
    if startup.prefers_python(_count_lines, 5e-9 * len(data)):
        return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")
    return _count_lines(np.frombuffer(data, np.uint8))


@kernel
def _count_lines(data: Any) -> int:
    count = int(len(data) > 0 and (data[-1] == _LF or data[-1] == _CR))
    for start in range(0, len(data), 1 << 15):
        here, following = data[start:], data[start + 1 : start + 1 + (1 << 15)]
        part = np.uint16(0)  # A narrow sum puts more bytes in each vector.
        for i in range(len(following)):
            is_end = (here[i] == _LF) | ((here[i] == _CR) & (following[i] != _LF))
            part = np.uint16(part + is_end)
        count += int(part)
    return count
