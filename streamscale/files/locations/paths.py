"""Turns the paths, glob patterns and folders that a user names into a list of files."""

import contextlib
import glob
import hashlib
import os
import re
import stat
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any, NamedTuple, TypeVar, cast
from urllib.parse import unquote

from streamscale.errors import (
    DataError,
    FileError,
    MissingFileError,
    SettingsError,
    file_error,
    listing,
    log,
)
from streamscale.files.locations.folders import (
    is_marker,
    refuse_parts_of_tables_with_logs,
    tables_in,
)
from streamscale.files.locations.formats import format_and_compression
from streamscale.files.locations.identity import Identity, Stamp, identity_of, stamp_of
from streamscale.storage import PathLike
from streamscale.wording import counted, printable

_OWN_STREAMS = ("/dev/stdin", "/dev/fd/", "/proc/")  # These differ from process to process.
# A `Path` makes one slash of the two, and a single letter before the colon is a drive.
_is_url = re.compile(r"[A-Za-z][A-Za-z0-9+]+:/").match
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_MOST_BYTES_IN_MEMORY = 32 << 20
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class DataFile:
    """An input file. It opens from any working folder, and is shown as the user wrote it."""

    given: str  # `-` is standard input.
    path: str  # This is absolute.
    relative: str = ""  # An output folder gets the file under this path.
    # Folders such as `day=1` give these columns. All files have the same keys, maybe with None.
    partitions: dict[str, str | None] = field(default_factory=dict)
    folder: str | None = None  # The folder that the user named, if the file was found in one.
    copy: int | None = None  # The descriptor of a temporary file that holds what a pipe gave.
    stamp: Stamp | None = None  # If this is set, the file must stay as it was then.
    may_stay_in_memory: bool = False  # It is read several times, and all the job's files are small.
    is_live: bool = False  # It is a pipe whose rows are wanted as they come.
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
    def size(self) -> int | None:
        """The number of bytes, or None for a pipe."""
        try:
            place = self.path if self.copy is None else self.copy
            status = None if place == "-" else os.stat(place)
        except OSError as error:
            raise file_error("read", self, error) from None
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
            raise DataError(
                f"{self} changed while it was read; repeat the run once the file is complete"
            )


Paths = PathLike | Iterable[PathLike]


class _Found(NamedTuple):
    given: str
    base: str  # The folder that the user named: for a glob, the part before the first wildcard.
    folder: str | None = None


def expand(data: Paths, *, takes_folders: bool = True) -> list[DataFile]:
    """Return the files, with each glob pattern and each folder replaced by what it holds."""
    if isinstance(data, list) and data and all(isinstance(one, DataFile) for one in data):
        return data
    found: list[_Found] = []
    for given in [data] if isinstance(data, str | os.PathLike) else data:
        if not isinstance(given, str | os.PathLike):
            raise SettingsError(f"the data must be paths, got a {type(data).__name__}")
        if not takes_folders and given != "-" and os.path.isdir(given):
            raise FileError(f"cannot read {given}: it is a folder; name its files, or a glob")
        found += _files_of(os.fspath(given))
    if not found or [one.given for one in found].count("-") > 1:
        raise SettingsError("give at least one file, and standard input at most once")
    found = _each_once(_without_unfinished(found))
    refuse_parts_of_tables_with_logs(one.given for one in found)
    bases = {os.path.abspath(one.base) for one in found}
    try:
        root = os.path.commonpath(list(bases))
    except ValueError:  # They are on different drives.
        root = ""
    paths = [one.given if one.given == "-" else os.path.abspath(one.given) for one in found]
    relatives = [path.removeprefix(root).lstrip(os.sep) for path in paths]
    # `t/day=2` is a part of the table `t`, so its output must not replace that of `t/day=1`.
    while "=" in os.path.basename(root)[1:] and not PurePath(os.getcwd()).is_relative_to(root):
        root = os.path.dirname(root)
    in_table = [path.removeprefix(root).lstrip(os.sep) for path in paths]
    # A single file has the columns that it shows, whatever folder it lies in.
    partitions = list(
        map(partitions_of, in_table if all(one.folder for one in found) else relatives)
    )
    keys = dict.fromkeys(key for own in partitions for key in own)
    return [
        DataFile(one.given, _full(one.given), relative, keys | own, one.folder)
        for one, relative, own in zip(found, in_table, partitions, strict=True)
    ]


def refuse_url(path: PathLike) -> None:
    if _is_url(os.fspath(path)):
        raise SettingsError(f"{printable(path)} is a URL, and only local paths work; give a path")


def _without_unfinished(found: list[_Found]) -> list[_Found]:
    """Spark writes in `_temporary`, where a pattern that the shell has expanded finds files too."""
    finished = [one for one in found if "_temporary" not in PurePath(one.given).parts]
    if 0 < len(finished) < len(found):
        log.info("Skipped %s in '_temporary'", counted(len(found) - len(finished), "file"))
    return finished or found


def _each_once(found: list[_Found]) -> list[_Found]:
    """Drop a second path to a file. Of a link such as `latest` and its target, the target stays."""
    by_identity: dict[Identity, _Found] = {}
    for one in sorted(found, key=lambda one: os.path.islink(one.given)):
        by_identity.setdefault(identity_of(0 if one.given == "-" else one.given), one)
    kept = set(map(id, by_identity.values()))
    if repeated := [one.given for one in found if id(one) not in kept]:
        log.info("Reading each file once, and so not again as %s", listing(repeated, 3))
    return [one for one in found if id(one) in kept]


def _full(path: str) -> str:
    # Unlike `abspath`, this leaves `link/..` for the system to resolve.
    return path if path == "-" or os.path.isabs(path) else os.path.join(os.getcwd(), path)


def _files_of(given: str) -> list[_Found]:
    if given == "-" or os.path.exists(given):
        matches, base = [given], given if os.path.isdir(given) else os.path.dirname(given)
    elif matches := sorted(glob.glob(given, recursive=True)):
        base = os.path.dirname(re.split(r"[*?[]", given)[0])
        matches = [match for match in matches if not _is_no_data(match, base, given)]
    else:
        refuse_url(given)
    if not matches:
        raise MissingFileError(f"cannot read {printable(given)}: no such file")
    found: dict[str, _Found] = {}  # `**` matches both a folder and its files.
    for match in matches:
        if match != "-" and os.path.isdir(match):
            found |= {path: _Found(path, base, match) for path in tables_in(match)}
        else:
            found.setdefault(match, _Found(match, base))
    return list(found.values())


def _is_no_data(path: str, base: str, pattern: str) -> bool:
    """Tell whether a wildcard has matched a marker such as `_SUCCESS`, or a folder like one."""
    *folders, name = PurePath(os.path.relpath(path, base or ".")).parts or ("",)
    # The pattern `*.csv` does mean `_old.csv` too.
    names = folders if any(format_and_compression(name)) else [*folders, name]
    return any(is_marker(one) and one not in PurePath(pattern).parts for one in names)


def partitions_of(path: str) -> dict[str, str | None]:
    """Return the keys and the values of the folders in a path that are named like `day=1`."""
    pairs = (folder.partition("=") for folder in PurePath(path).parts[:-1] if "=" in folder[1:])
    return {
        unquote(key): None if text == _NULL_PARTITION else unquote(text) for key, _, text in pairs
    }


def total_size(files: Iterable[DataFile]) -> int | None:
    """Return the size of all the files in bytes, or None if one of them is a pipe."""
    sizes = [file.size for file in files]
    return None if None in sizes else sum(size or 0 for size in sizes)


def digests_of(files: Sequence[DataFile]) -> Iterator[bytes | None]:
    """Yield each file's digest, or None if it is a pipe or its size shows that it is no copy."""
    sizes = [None if file.is_pipe else file.size for file in files]
    counts = Counter(sizes)
    for file, size in zip(files, sizes, strict=True):
        digest = None
        if size is not None and counts[size] > 1:
            try:
                with open(file, "rb") as stream:
                    digest = hashlib.file_digest(stream, "sha256").digest()
            except OSError as error:
                raise file_error("read", file, error) from None
        yield digest


@contextlib.contextmanager
def rereadable(files: Sequence[DataFile], folder: PathLike | None) -> Iterator[list[DataFile]]:
    """Yield files that give the same rows twice. Pipes are copied to files in `folder`."""
    with contextlib.ExitStack() as stack:

        def copied(file: DataFile) -> DataFile:
            try:
                copy = stack.enter_context(tempfile.TemporaryFile(dir=folder))
                with (
                    contextlib.nullcontext(sys.stdin.buffer)
                    if file.path == "-"
                    else open(file, "rb") as pipe
                ):
                    while data := pipe.read1(1 << 20):  # type: ignore[union-attr]
                        copy.write(data)
                copy.flush()
            except OSError as error:
                raise file_error(
                    "keep a copy of", f"{file} in {folder or tempfile.gettempdir()}", error
                ) from None
            return replace(file, copy=copy.fileno())

        stored = [copied(file) if file.size is None else file.pinned() for file in files]
        are_small = (total_size(stored) or 0) <= _MOST_BYTES_IN_MEMORY
        yield [replace(file, may_stay_in_memory=are_small) for file in stored]


def named(files: Sequence[DataFile], most: int = 5) -> str:
    """Return the names of the first few files, and how many more there are."""
    more = f" and {len(files) - most:,} more" if len(files) > most else ""
    return ", ".join(map(str, files[:most])) + more
