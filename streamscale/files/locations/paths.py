"""Turns the paths, URLs, glob patterns and folders that a user names into a list of files."""

import io
import itertools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from streamscale import stores
from streamscale.errors import FileError, MissingFileError, SettingsError, listing, log
from streamscale.files.locations.chunks import Chunks
from streamscale.files.locations.data_file import DataFile, partitions_of, with_partitions
from streamscale.files.locations.delta import DeltaFile, is_delta_table, live_files
from streamscale.files.locations.folders import (
    is_marker,
    refuse_parts_of_tables_with_logs,
    tables_in,
)
from streamscale.files.locations.formats import format_and_compression
from streamscale.files.locations.identity import identity_of
from streamscale.stores.base import Entry, Identity, PathLike, is_url, trying_to
from streamscale.wording import counted, printable

# This is one path or several, a table such as a frame, or an iterable of chunks.
Data = object


class _Found(NamedTuple):
    given: str
    size: int | None
    base: str  # The folder that the user named: for a glob, the part before the first wildcard.
    folder: str | None = None
    delta: DeltaFile | None = None

    @property
    def logged_partitions(self) -> dict[str, str | None]:
        return self.delta.partitions if self.delta else {}

    def below(self, root: str) -> str:
        path = self.given if self.given == "-" else _as_absolute(self.given)
        return path.removeprefix(root).lstrip(os.sep)


def expand(data: Data, *, takes_folders: bool = True) -> list[DataFile]:
    """Return the files, with each glob pattern and each folder replaced by what it holds."""
    if isinstance(data, list) and data and all(isinstance(one, DataFile) for one in data):
        return data
    if isinstance(paths := _paths_or_chunks(data), Chunks):
        return [DataFile(paths.name, f"<{id(data)}>", chunks=paths)]
    found: list[_Found] = []
    for given in paths:
        if not takes_folders and given != "-" and stores.is_folder(given):
            raise FileError(f"cannot read {given}: it is a folder; name its files, or a glob")
        found += _files_of(given)
    if not found or [one.given for one in found].count("-") > 1:
        raise SettingsError("give at least one file or chunk, and standard input at most once")
    found = _each_once(_without_unfinished(found))
    refuse_parts_of_tables_with_logs((one.given, one.folder) for one in found if not one.delta)
    named_root = _common_folder(found)
    # `t/day=2` is a part of the table `t`, so its output must not replace that of `t/day=1`.
    table_root = named_root
    while "=" in os.path.basename(table_root)[1:] and not Path.cwd().is_relative_to(table_root):
        table_root = os.path.dirname(table_root)
    # A single file has the columns that it shows, whatever folder it lies in.
    root = table_root if all(one.folder for one in found) else named_root
    partitions = [partitions_of(one.below(root)) | one.logged_partitions for one in found]
    keys = dict.fromkeys(key for own in partitions for key in own)
    return [
        DataFile(
            one.given,
            full_path(one.given),
            with_partitions(one.below(table_root), one.logged_partitions),
            keys | own,
            one.folder,
            listed_size=one.size if is_url(one.given) else None,
            table_schema=one.delta and one.delta.schema,
        )
        for one, own in zip(found, partitions, strict=True)
    ]


def _common_folder(found: list[_Found]) -> str:
    try:
        return os.path.commonpath(list({_as_absolute(one.base) for one in found}))
    except ValueError:  # They are on different drives.
        return ""


def _paths_or_chunks(data: Any) -> list[str] | Chunks:
    if isinstance(data, str | os.PathLike):
        return [os.fspath(data)]
    if table := Chunks.of_table(data):
        return table
    # Going through these would give bytes, lines, or the names of columns.
    is_other = isinstance(data, bytes | io.IOBase | Mapping) or hasattr(type(data), "columns")
    if is_other or not isinstance(data, Iterable):
        raise SettingsError(
            "the data must be paths, chunks, or a table that has Arrow's stream interface, got a "
            f"{type(data).__name__}"
        )
    first = list(itertools.islice(items := iter(data), 1))
    if first and not isinstance(first[0], str | os.PathLike):
        return Chunks.of_chunks(itertools.chain(first, items))
    paths = [*first, *items]
    if odd := [one for one in paths if not isinstance(one, str | os.PathLike)]:
        raise SettingsError(f"the data cannot have both paths and a {type(odd[0]).__name__}")
    return list(map(os.fspath, paths))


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


def full_path(path: PathLike) -> str:
    """Return a path that holds in any working folder."""
    path = os.fspath(path)
    # Unlike `abspath`, this leaves `link/..` for the system to resolve.
    return path if path == "-" or is_url(path) else os.path.join(os.getcwd(), path)


def _as_absolute(path: str) -> str:
    """Return an absolute path. For a URL, it has the bucket as its first folder."""
    return os.path.abspath(stores.real_path(path).split(":/", 1)[1] if is_url(path) else path)


def _files_of(given: str) -> list[_Found]:
    store = stores.store_of(given)
    if entry := Entry(given, False, None) if given == "-" else store.entry(given):
        matches, base = [entry], given if entry.is_folder else os.path.dirname(given)
    else:
        base = os.path.dirname(re.split(r"[*?[]", given)[0])
        with trying_to("read", printable(given)):
            matches = sorted(store.matches(given), key=lambda match: match.path)
        matches = [match for match in matches if not _is_no_data(match.path, base, given)]
    if not matches:
        raise MissingFileError(f"cannot read {printable(given)}: no such file")
    found: dict[str, _Found] = {}  # `**` matches both a folder and its files.
    for path, is_folder, size in matches:
        if not is_folder:
            found.setdefault(path, _Found(path, size, base))
        elif is_delta_table(path):
            for file in live_files(path):
                found[file.entry.path] = _Found(file.entry.path, file.entry.size, base, path, file)
        else:
            found |= {one.path: _Found(one.path, one.size, base, path) for one in tables_in(path)}
    return list(found.values())


def _is_no_data(path: str, base: str, pattern: str) -> bool:
    """Tell whether a wildcard has matched a marker such as `_SUCCESS`, or a folder like one."""
    *folders, name = PurePath(os.path.relpath(path, base or ".")).parts or ("",)
    # The pattern `*.csv` does mean `_old.csv` too.
    names = folders if any(format_and_compression(name)) else [*folders, name]
    return any(is_marker(one) and one not in PurePath(pattern).parts for one in names)
