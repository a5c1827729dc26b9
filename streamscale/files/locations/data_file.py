"""One input of a job."""

import contextlib
import hashlib
import os
import stat
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any, TypeVar, cast
from urllib.parse import quote, unquote

from streamscale import stores
from streamscale.files.locations.chunks import Chunks, spooling
from streamscale.files.locations.identity import stamp_of
from streamscale.stores.base import PathLike, Stamp, changed_error, trying_to
from streamscale.wording import printable

_OWN_STREAMS = ("/dev/stdin", "/dev/fd/", "/proc/")  # These differ from process to process.
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_MOST_BYTES_IN_MEMORY = 32 << 20
_START_BYTES = 1 << 16
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class DataFile:
    """An input file. It opens from any working folder, and is shown as the user wrote it."""

    given: str  # `-` is standard input.
    path: str  # This is absolute, or a URL.
    relative: str = ""  # An output folder gets the file under this path.
    # Folders such as `day=1` give these columns. All files have the same keys, maybe with None.
    partitions: dict[str, str | None] = field(default_factory=dict)
    folder: str | None = None  # The folder that the user named, if the file was found in one.
    copy: int | None = None  # The descriptor of a temporary file that holds what a pipe gave.
    stamp: Stamp | None = None  # If this is set, the file must stay as it was then.
    may_stay_in_memory: bool = False  # It is read several times, and all the job's files are small.
    is_live: bool = False  # It is a pipe whose rows are wanted as they come.
    listed_size: int | None = None  # An object's, which would cost a request to ask for again.
    table_schema: Any = None  # The stored columns of the Delta Lake table whose log lists it.
    chunks: Chunks | None = None  # The rows themselves, if they come from no file.
    _inspected: dict[Hashable, Any] = field(default_factory=dict, compare=False, repr=False)

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        return "standard input" if self.given == "-" else printable(self.given)

    @property
    def is_pipe(self) -> bool:
        """Whether the data cannot be found again under its name."""
        return self.copy is not None or self.size is None or self.path.startswith(_OWN_STREAMS)

    @property
    def is_in_log(self) -> bool:
        """Whether a table's log lists it, and so says that its rows count."""
        return self.table_schema is not None

    @property
    def is_read_once(self) -> bool:
        return self.size is None if self.chunks is None else self.chunks.is_read_once

    @property
    def size(self) -> int | None:
        """The number of bytes, or None for a pipe or for chunks."""
        if self.chunks is not None or self.listed_size is not None:
            return self.listed_size
        with trying_to("read", self):
            place = self.path if self.copy is None else self.copy
            status = None if place == "-" else os.stat(place)
        return status.st_size if status and stat.S_ISREG(status.st_mode) else None

    def once(self, question: Hashable, inspect: Callable[[], _Result]) -> _Result:
        """Return what `inspect` finds out about the file. A job's later passes get it for free."""
        if question not in self._inspected:
            self._inspected[question] = inspect()
        return cast(_Result, self._inspected[question])

    def pinned(self) -> "DataFile":
        """Return the file for a job that needs it to stay as it is now."""
        return self if self.is_pipe or self.stamp else replace(self, stamp=stamp_of(self))

    def check_unchanged(self) -> None:
        if self.stamp is not None and stamp_of(self) != self.stamp:
            raise changed_error(self)


def partitions_of(path: str) -> dict[str, str | None]:
    """Return the keys and the values of the folders in a path that are named like `day=1`."""
    pairs = (folder.partition("=") for folder in PurePath(path).parts[:-1] if "=" in folder[1:])
    return {
        unquote(key): None if text == _NULL_PARTITION else unquote(text) for key, _, text in pairs
    }


def with_partitions(path: str, partitions: dict[str, str | None]) -> str:
    """Return a path with a folder for each of the partitions that it does not show."""
    shown, (folder, name) = partitions_of(path), os.path.split(path)
    added = [
        f"{quote(key, safe='')}={_NULL_PARTITION if value is None else quote(value, safe='')}"
        for key, value in partitions.items()
        if key not in shown
    ]
    return os.path.join(folder, *added, name)


def total_size(files: Iterable[DataFile]) -> int | None:
    """Return the size of all the files in bytes, or None if one of them is a pipe."""
    sizes = [file.size for file in files]
    return None if None in sizes else sum(size or 0 for size in sizes)


def digests_of(files: Sequence[DataFile]) -> list[Hashable]:
    """Return each file's digest, or None if it is a pipe or its size or start shows it unique."""
    keys: list[Hashable] = [None if file.is_pipe else file.size for file in files]
    for n_bytes in _START_BYTES, None:
        counts = Counter(keys)
        keys = [
            None if key is None or counts[key] == 1 else (key, _digest_of(file, n_bytes))
            for file, key in zip(files, keys, strict=True)
        ]
    return keys


def _digest_of(file: DataFile, n_bytes: int | None) -> bytes:
    with trying_to("read", file), stores.open_to_read(file) as stream:
        if n_bytes is not None:
            return hashlib.sha256(stream.read(n_bytes)).digest()
        return hashlib.file_digest(cast(Any, stream), "sha256").digest()


@contextlib.contextmanager
def rereadable(files: Sequence[DataFile], folder: PathLike | None) -> Iterator[list[DataFile]]:
    """Yield files that give the same rows twice. Pipes are copied to files in `folder`."""
    with contextlib.ExitStack() as stack:

        def copied(file: DataFile) -> DataFile:
            if file.chunks is not None:
                return replace(file, chunks=stack.enter_context(file.chunks.rereadable(folder)))
            with spooling(file, folder):
                copy = stack.enter_context(tempfile.TemporaryFile(dir=folder))
                with (
                    contextlib.nullcontext(sys.stdin.buffer)
                    if file.path == "-"
                    else open(file, "rb") as pipe
                ):
                    while data := pipe.read1(1 << 20):  # type: ignore[union-attr]
                        copy.write(data)
                copy.flush()
            return replace(file, copy=copy.fileno())

        stored = [copied(file) if file.size is None else file.pinned() for file in files]
        are_small = (total_size(stored) or 0) <= _MOST_BYTES_IN_MEMORY
        yield [replace(file, may_stay_in_memory=are_small) for file in stored]


def named(files: Sequence[DataFile]) -> str:
    """Return the names of the first few files, and how many more there are."""
    more = f" and {len(files) - 5:,} more" if len(files) > 5 else ""
    return ", ".join(map(str, files[:5])) + more
