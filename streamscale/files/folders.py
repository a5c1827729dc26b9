"""Finds the tables in a folder, and in the folders below it."""

import os
import re
from collections.abc import Iterator

from streamscale import storage
from streamscale.errors import DataError, file_error, listing, log
from streamscale.files.formats import format_and_compression
from streamscale.files.wording import counted, printable

# These are hidden files, markers such as _SUCCESS, and what Excel, Windows and S3 leave behind.
_MARKER = re.compile(
    r"\..*|_[^=]*|manifest(\.json)?|~\$.*|Thumbs\.db|desktop\.ini|.*_\$folder\$", re.DOTALL
)
# Such a table keeps deleted rows in its files, and says only in its log which ones count.
_TABLE_LOGS = {"_delta_log": "a Delta Lake", ".hoodie": "a Hudi"}


def is_marker(name: str) -> bool:
    """Tell whether a file or a folder of this name is no part of the data beside it."""
    return bool(_MARKER.fullmatch(name))


def tables_in(folder: str) -> list[str]:
    """Return the paths of the tables, with `day=2` before `day=10`."""
    try:
        paths = list(_files_below(folder, set()))
        paths = [path for path in paths if not (path.endswith(".json") and storage.is_saved(path))]
        empty = {path for path in paths if not os.path.getsize(path)}
    except OSError as error:
        raise file_error("read", printable(error.filename), error) from None
    stored = {os.path.realpath(path) for path in paths if not os.path.islink(path)}
    links = {path for path in paths if os.path.islink(path) and os.path.realpath(path) in stored}
    paths = [path for path in paths if path not in empty and path not in links]  # Such as `latest`.
    # Where no name tells a format, as with `part-00000`, every file is taken for a table.
    tables = [path for path in paths if any(format_and_compression(path))] or paths
    if not tables:
        raise DataError(f"the folder {printable(folder)} holds no table")
    if empty:
        log.info("Skipped %s: %s", counted(len(empty), "empty file"), listing(sorted(empty), 3))
    if others := sorted(set(paths) - set(tables)):
        log.warning(
            "skipped %s without an ending such as .csv or .parquet: %s; to read such a file, "
            "give its own path",
            *(counted(len(others), "file"), listing(others, 3)),
        )
    return tables


def _files_below(folder: str, seen: set[str]) -> Iterator[str]:
    if (real := os.path.realpath(folder)) in seen:  # A link leads to a folder a second time.
        return
    seen.add(real)
    entries = sorted(os.scandir(folder), key=lambda entry: _in_natural_order(entry.name))
    for entry in entries:
        is_iceberg = entry.name.endswith(".metadata.json")
        if kind := "an Iceberg" if is_iceberg else _TABLE_LOGS.get(entry.name):
            raise DataError(
                f"{printable(folder)} belongs to {kind} table, whose files may hold rows that "
                "were deleted; export the table as plain Parquet first"
            )
    for entry in entries:
        if not is_marker(entry.name):
            yield from _files_below(entry.path, seen) if entry.is_dir() else [entry.path]


def _in_natural_order(name: str) -> tuple[list[str | int], str]:
    pieces = re.split("([0-9]+)", name)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name
