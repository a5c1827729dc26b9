"""What the jobs need of a place that holds files."""

import abc
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import IO, NamedTuple

from streamscale.errors import DataError, file_error

PathLike = str | os.PathLike[str]
Identity = tuple[int | str, ...]
Stamp = tuple[int, int, int]

# A `Path` makes one slash of the two, and a single letter before the colon is a drive.
_URL = re.compile(r"[A-Za-z][A-Za-z0-9+]+:/")


def is_url(path: PathLike) -> bool:
    return bool(_URL.match(os.fspath(path)))


def changed_error(name: object) -> DataError:
    return DataError(f"{name} changed while it was read; repeat the run once the file is complete")


@contextmanager
def trying_to(action: str, path: object) -> Iterator[None]:
    """Restate an `OSError` with what was tried, as in "cannot read a.csv"."""
    try:
        yield
    except OSError as error:
        raise file_error(action, path, error) from None


class StoreError(OSError):
    """An object store has failed, which says nothing about the data."""


class Entry(NamedTuple):
    path: str
    is_folder: bool
    size: int | None  # Only a plain file has one.


class Store(abc.ABC):
    """A method raises `OSError` if the store cannot do what is asked."""

    @abc.abstractmethod
    def entry(self, path: PathLike) -> Entry | None:
        """Return what lies at a path, if anything does."""

    @abc.abstractmethod
    def entries(self, folder: str) -> list[Entry]:
        """Return what lies directly in a folder."""

    @abc.abstractmethod
    def matches(self, pattern: str) -> list[Entry]:
        """Return what a glob pattern matches. `**` stands for any number of folders."""

    @abc.abstractmethod
    def real_path(self, path: PathLike) -> str:
        """Return a full path without links."""

    @abc.abstractmethod
    def identity(self, path: PathLike) -> Identity:
        """Return a key that all paths of a file or a folder share, also before it exists."""

    @abc.abstractmethod
    def stamp(self, path: PathLike) -> Stamp:
        """Return a file's size, the time of its content, and a number that any change alters."""

    @abc.abstractmethod
    def open(self, path: PathLike) -> IO[bytes]:
        """Return a buffered reader."""

    @abc.abstractmethod
    def writing(self, path: PathLike) -> AbstractContextManager[IO[bytes]]:
        """Open a file, which changes only if the block ends well."""

    @abc.abstractmethod
    def exclusive(self, path: PathLike) -> AbstractContextManager[None]:
        """Keep two runs from both writing a file or a folder. One of them gets an error."""

    def make_folder(self, path: PathLike) -> None:  # noqa: B027 - objects need no folder
        """Make a folder and those above it, unless they exist."""

    def remove_drafts(self, paths: Iterable[PathLike]) -> None:  # noqa: B027 - nor leave a draft
        """Remove what killed runs had begun to write. No other run may be writing these files."""
