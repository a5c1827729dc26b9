"""Rows kept in a temporary binary file, to be read again in a new random order."""

import contextlib
import copy
import functools
import tempfile
import threading
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np

from streamscale.arrays import Floats, Ints
from streamscale.errors import file_error
from streamscale.storage import PathLike

BUFFER_BYTES = 8 << 20
_PAGE_BYTES = 32 << 10


class SpoolFile:
    """The file has no name, so no exit can leave it behind."""

    def __init__(self, folder: PathLike | None) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self.n_rows = 0
        self._file = self._new_file()

    def _new_file(self) -> IO[bytes]:
        with self._reporting():
            return tempfile.TemporaryFile(dir=self._folder)

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            folder = self._folder or tempfile.gettempdir()
            raise file_error("spool to", f"{folder} (see --spool-dir)", error) from None

    def close(self) -> None:
        with contextlib.suppress(OSError):  # What could not be flushed is not needed any more.
            self._file.close()


class Spool(SpoolFile):
    """Each row is a target, any weight, and then features, all as floats."""

    width = 0

    def append(self, rows: Floats) -> None:
        self.widen(rows.shape[1])
        with self._reporting():
            self._file.write(np.ascontiguousarray(rows).data)
            self._file.flush()
        self.n_rows += len(rows)

    def widen(self, width: int) -> None:
        """Give the rows so far a missing value in each column that has appeared since."""
        if self.n_rows and width > self.width:
            with contextlib.closing(copy.copy(self)) as narrow:
                self._file, self.n_rows, self.width = self._new_file(), 0, width
                padding = (0, 0), (0, width - narrow.width)
                for rows in narrow.in_order():
                    self.append(np.pad(rows, padding, constant_values=np.nan))
        self.width = width

    def _rows_in(self, size: int) -> int:
        return max(size // (8 * self.width), 1)

    def _count(self, starts: Ints, length: int) -> int:
        return int(np.minimum(self.n_rows - starts, length).sum())

    def _read(self, starts: Ints, length: int) -> Floats:
        """Return the `length` rows at each start. Only the last stretch may pass the end."""
        rows = np.empty((self._count(starts, length), self.width))
        with self._lock, self._reporting():
            for index, start in enumerate(starts.tolist()):
                self._file.seek(start * 8 * self.width)
                target = rows[index * length : (index + 1) * length]
                self._file.readinto(target.data)  # type: ignore[attr-defined]
        return rows

    def in_order(self) -> Iterator[Floats]:
        step = self._rows_in(BUFFER_BYTES) if self.n_rows else 1
        for start in range(0, self.n_rows, step):
            yield self._read(np.array([start]), step)

    def dealt(self, random: np.random.Generator) -> Iterator[tuple[int, Callable[[], Floats]]]:
        """Yield every row once, in buffers that each draw evenly from the whole file. A buffer
        comes as its length, and a function that reads it on any thread.

        Pages are dealt out like cards: each run of as many pages as there are buffers gives one
        to every buffer. So a file sorted by label or time yields buffers that are not.
        """
        n_buffers = -(-self.n_rows // self._rows_in(BUFFER_BYTES))
        page = self._rows_in(_PAGE_BYTES) if n_buffers > 1 else self.n_rows
        runs = np.arange(0, self.n_rows, page * n_buffers)
        turns = random.integers(n_buffers, size=len(runs))
        for buffer in range(n_buffers):
            starts = runs + (turns + buffer) % n_buffers * page
            starts = starts[starts < self.n_rows]
            yield self._count(starts, page), functools.partial(self._read, starts, page)
