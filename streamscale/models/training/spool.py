"""Rows kept in a temporary binary file, to be read again in a new random order."""

import contextlib
import copy
import functools
import os
import pickle
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import Floats, Ints
from streamscale.errors import file_error
from streamscale.models.training.shared_file import SharedFile
from streamscale.stores.base import PathLike
from streamscale.table.table import Table

BLOCK_BYTES = 8 << 20
_PAGE_BYTES = 32 << 10


class Spool:
    """Rows of floats. Tables that are not yet floats can wait in it too.

    Rows of float32 stay so, and take half the room, until some of float64 come.
    Its files have no names, so no exit can leave them behind, and only a child can reach them.
    """

    def __init__(self, folder: PathLike | None) -> None:
        self._folder = folder
        self.n_rows = self.width = 0
        self._file, self._type = self._new_file(), np.dtype(np.float32)
        self._waiting: IO[bytes] | None = None

    def _new_file(self) -> SharedFile:
        with self._reporting():
            return SharedFile.in_folder(self._folder)

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            folder = self._folder or tempfile.gettempdir()
            raise file_error("spool to", f"{folder} (see --spool-dir)", error) from None

    def close(self) -> None:
        self._file.close()
        if self._waiting is not None:
            with contextlib.suppress(OSError):  # What could not be flushed is not needed any more.
                self._waiting.close()

    def set_aside(self, outcomes: Floats, table: Table) -> None:
        with self._reporting():
            self._waiting = self._waiting or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            pickle.dump((outcomes, table), self._waiting, pickle.HIGHEST_PROTOCOL)
            self._waiting.flush()

    def waiting(self) -> Iterator[tuple[Floats, Table]]:
        """Yield what was set aside."""
        if (file := self._waiting) is None:
            return
        end = file.seek(0, os.SEEK_END)
        file.seek(0)
        while file.tell() < end:
            with self._reporting():
                pair = pickle.load(file)
            yield pair

    def append(self, rows: NDArray[Any]) -> None:
        self._widen(rows.shape[1], np.promote_types(self._type, rows.dtype))
        with self._reporting():
            self._file.append(np.ascontiguousarray(rows, self._type))
        self.n_rows += len(rows)

    def _widen(self, width: int, kind: np.dtype[Any]) -> None:
        """Give the rows so far this type, and a missing value in each column that is new."""
        if self.n_rows and (width > self.width or kind != self._type):
            narrow = copy.copy(self)
            with contextlib.closing(self._file):
                self._file, self.n_rows, self.width, self._type = self._new_file(), 0, width, kind
                padding = (0, 0), (0, width - narrow.width)
                for rows in narrow.in_order():
                    self.append(np.pad(rows, padding, constant_values=np.nan))
        self.width, self._type = width, kind

    def _rows_in(self, size: int) -> int:
        return max(size // (8 * self.width), 1)

    def _read(self, starts: Ints, length: int) -> Floats:
        """Return the `length` rows at each start. Only the last stretch may pass the end."""
        rows = np.empty((np.minimum(self.n_rows - starts, length).sum(), self.width), self._type)
        with self._reporting():
            for index, start in enumerate(starts.tolist()):
                target = rows[index * length : (index + 1) * length]
                self._file.read_into(target, start * rows.itemsize * self.width)
        return rows

    def in_order(self) -> Iterator[Floats]:
        return (read() for read in self.blocks())

    def blocks(self) -> Iterator[Callable[[], Floats]]:
        """Yield the rows in order. Each block comes as a function that reads it on any thread."""
        step = self._rows_in(BLOCK_BYTES) if self.n_rows else 1
        for start in range(0, self.n_rows, step):
            yield functools.partial(self._read, np.array([start]), step)

    def shuffled_blocks(self, random: np.random.Generator) -> Iterator[Callable[[], Floats]]:
        """Yield every row once, in blocks that each draw evenly from the whole file.

        Pages are dealt out like cards: each run of as many pages as there are blocks gives one
        to every block. So a file sorted by label or time yields blocks that are not.
        """
        n_blocks = -(-self.n_rows // self._rows_in(BLOCK_BYTES))
        page = self._rows_in(_PAGE_BYTES) if n_blocks > 1 else self.n_rows
        runs = np.arange(0, self.n_rows, page * n_blocks)
        turns = random.integers(n_blocks, size=len(runs))
        for block in range(n_blocks):
            starts = runs + (turns + block) % n_blocks * page
            if len(starts := starts[starts < self.n_rows]):
                yield functools.partial(self._read, starts, page)
