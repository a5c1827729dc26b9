"""Unpacks xz. Python's own reader ends without an error at the padding between two streams."""

import io
import lzma
from typing import Any


class XzStreams(io.RawIOBase):
    def __init__(self, packed: Any) -> None:
        self._packed, self._stream = packed, lzma.LZMADecompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        text = b""
        while not text:
            data = b""
            if self._stream.eof:
                data = self._stream.unused_data.lstrip(b"\0")
                while not data:
                    if not (more := self._packed.read(1 << 16)):
                        return 0
                    data = more.lstrip(b"\0")
                self._stream = lzma.LZMADecompressor()
            elif self._stream.needs_input and not (data := self._packed.read(1 << 16)):
                raise EOFError("it ends inside a stream")
            text = self._stream.decompress(data, len(buffer))
        buffer[: len(text)] = text
        return len(text)
