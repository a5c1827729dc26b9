"""An object's bytes on their way in or out, in bounded memory."""

import ctypes
import io
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from streamscale.stores.base import StoreError
from streamscale.stores.clients import explained

# A request takes as long as a megabyte does. So ranges grow while reading goes straight on.
_FIRST_BYTES, _BYTES_AFTER_A_JUMP, _MOST_BYTES = 1 << 20, 1 << 17, 8 << 20
_MOST_UNSENT_BYTES = 16 << 20


class Download(io.RawIOBase):
    """Reads Arrow's `file` in ranges. Each is checked, so two versions are never mixed."""

    def __init__(self, file: Any, check_unchanged: Callable[[], None]) -> None:
        self._file, self.check_unchanged, self._size = file, check_unchanged, int(file.size())
        self._position, self._start, self._range = 0, 0, memoryview(b"")
        self._thread = ThreadPoolExecutor(1, "streamscale-download")
        self._coming: Future[bytes] | None = None  # The range after the present one.

    def file_for_arrow(self) -> Any:
        """Return a file whose ranges are not checked, or None if one range holds all of it."""
        return self._file if self._size > _FIRST_BYTES else None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        if not self._start <= self._position < self._start + len(self._range):
            self._advance()
        piece = self._range[self._position - self._start :][: len(buffer)]
        buffer[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)

    def _advance(self) -> None:
        if self._position == self._start + len(self._range):
            size, coming = min(4 * len(self._range) or _FIRST_BYTES, _MOST_BYTES), self._coming
        else:
            size, coming = _BYTES_AFTER_A_JUMP, None
        data = self._fetch(self._position, size) if coming is None else coming.result()
        self._start, self._range, self._coming = self._position, memoryview(data), None
        if size == _MOST_BYTES and (end := self._start + len(data)) < self._size:
            self._coming = self._thread.submit(self._fetch, end, size)

    def _fetch(self, start: int, size: int) -> bytes:
        try:
            with explained():
                data: bytes = self._file.read_at(size := min(size, self._size - start), start)
        except OSError as error:
            if "InvalidRange" in str(error):  # The object has shrunk.
                self.check_unchanged()
            raise
        self.check_unchanged()
        if len(data) < size:
            raise StoreError("the store sent only a part of what was asked for")
        return data

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._file.close()
        super().close()


class Upload(io.RawIOBase):
    """Writes to Arrow's `stream`. The object appears only if `complete` is called."""

    def __init__(self, stream: Any) -> None:
        self._stream, self._n_unsent = stream, 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        with explained():
            count = int(self._stream.write(data))
            self._n_unsent += count
            if self._n_unsent > _MOST_UNSENT_BYTES:  # Arrow would queue parts without a limit.
                self._stream.flush()
                self._n_unsent = 0
        return count

    def complete(self) -> None:
        with explained():
            self._stream.close()

    def close(self) -> None:
        if not self.closed and not self._stream.closed:
            # Arrow cannot give an upload up from Python, and completes it when the stream is
            # freed, even at exit. So the stream is never freed.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._stream))
        super().close()
