"""Keeps the parsed rows of CSV in a temporary file, so that a second pass need not parse them.

This only saves time. Whatever was not kept, for any reason, is read from the text again.
"""

import contextlib
import os
import pickle
import shutil
import tempfile
import threading
from collections.abc import Generator, Iterator, Sequence
from typing import IO, Any, NamedTuple

from streamscale.files.locations.data_file import DataFile, total_size
from streamscale.stores.base import PathLike

_MOST_BYTES = (
    1 << 30
)  # More might not stay in the system's cache, and a disk is slower than parsing.


class Kept(NamedTuple):
    """The columns that were kept of a file, and where its batches start in the spool."""

    as_numbers: Sequence[int]
    as_cells: Sequence[int]
    starts: list[int]


class Spool:
    def __init__(self, file: IO[bytes], room: int) -> None:
        self._file, self._room, self._lock = file, room, threading.Lock()
        self.kept: dict[str, Kept | None] = {}  # By path. It is None unless all rows were kept.

    def add(self, kept: Kept, item: object) -> bool:
        """Tell whether there was room for one more item."""
        with self._lock:
            try:
                kept.starts.append(self._file.seek(0, os.SEEK_END))
                pickle.dump(item, self._file, protocol=5)
                self._file.flush()
                if self._file.tell() <= self._room:
                    return True
            except (OSError, ValueError):  # The disk is full, or was so for an earlier file.
                pass
            self.close()
            return False

    def items(self, kept: Kept) -> Generator[Any]:
        for start in kept.starts:
            with self._lock:
                self._file.seek(start)
                item = pickle.load(self._file)
            yield item

    def close(self) -> None:
        self.kept.clear()
        with contextlib.suppress(OSError):
            self._file.close()


def spool_of(file: DataFile, new: Spool | None = None) -> Spool | None:
    return file.once("spool", lambda: new)


@contextlib.contextmanager
def parsing_once(files: Sequence[DataFile], folder: PathLike | None) -> Iterator[None]:
    """Let the first pass over some files keep their rows for the later ones."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            room = min(shutil.disk_usage(folder or tempfile.gettempdir()).free // 4, _MOST_BYTES)
            if (total_size(files) or 0) <= room:
                spool = Spool(tempfile.TemporaryFile(dir=folder), room)  # noqa: SIM115
                stack.callback(spool.close)
                for file in files:
                    spool_of(file, spool)
        yield
