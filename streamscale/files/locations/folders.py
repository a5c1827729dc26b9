"""Finds the tables in a folder, and in the folders below it."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from streamscale import storage
from streamscale.errors import DataError, file_error, listing, log
from streamscale.files.locations.formats import format_and_compression, is_parquet, suffix_of
from streamscale.files.locations.identity import Identity, identity_of
from streamscale.wording import counted, printable

# These are hidden files, markers such as _SUCCESS, and what Excel, Windows and S3 leave behind.
_MARKER = re.compile(
    r"\..*|_[^=]*|manifest(\.json)?|~\$.*|Thumbs\.db|desktop\.ini|.*_\$folder\$", re.DOTALL
)
_is_document = re.compile(
    r"(readme|licen[cs]e)(\.txt)?|.*\.(md|rst|html?|pdf|docx?|png|jpe?g|svg|py|ipynb|sh|sql"
    r"|ya?ml|toml|crc|md5|sha256)",
    re.IGNORECASE | re.DOTALL,
).fullmatch
# Such a table keeps deleted rows in its files, and says only in its log which ones count.
_TABLE_LOGS = {
    "_delta_log": "a Delta Lake",
    ".hoodie": "a Hudi",
    "metadata/*.metadata.json": "an Iceberg",
}


def is_marker(name: str) -> bool:
    """Tell whether a file or a folder of this name is no part of the data beside it."""
    return bool(_MARKER.fullmatch(name))


def tables_in(folder: str) -> list[str]:
    """Return the paths of the tables, with `day=2` before `day=10`."""
    paths = files_in(folder)
    if skipped := [path for path in paths if not may_be_table(path)]:
        what = counted(len(skipped), "file")
        log.info("Skipped %s that cannot hold a table: %s", what, listing(skipped, 3))
    if not (tables := list(filter(may_be_table, paths))):
        raise DataError(f"the folder {printable(folder)} holds no table")
    named = [path for path in tables if any(format_and_compression(path))]
    # Beside other tables, `a.csv.bak` may be an old copy, and a .txt or .json may describe them.
    named = [path for path in named if suffix_of(path) != ".json"] or named
    if named and (odd := sorted(set(tables) - set(named))):
        raise DataError(
            f"the name of {listing(odd, 3)} does not show whether it is a table like "
            f"{named[0]!r}; to leave it out, start its name with '_', and to read it too, end its "
            "name in .csv, .jsonl or .parquet. Or list the tables in place of the folder"
        )
    return tables


def may_be_table(path: str) -> bool:
    """Return False for an empty file, a saved scaler, and a document such as a README."""
    try:
        is_saved = path.endswith(".json") and storage.is_saved(path)
        return not (is_saved or _is_document(os.path.basename(path)) or not os.path.getsize(path))
    except OSError as error:
        raise file_error("read", printable(path), error) from None


def files_in(folder: str) -> list[str]:
    """Return all files below a folder, except the markers and what lies in them."""
    try:
        return list(_files_below(folder, set()))
    except OSError as error:
        raise file_error("read", printable(error.filename), error) from None


def _files_below(folder: str, seen: set[Identity]) -> Iterator[str]:
    if (identity := identity_of(folder)) in seen:  # A link leads to a folder a second time.
        return
    seen.add(identity)
    _refuse_table_with_log(folder)
    for entry in sorted(os.scandir(folder), key=lambda entry: _in_natural_order(entry.name)):
        if not is_marker(entry.name):
            yield from _files_below(entry.path, seen) if entry.is_dir() else [entry.path]


def refuse_parts_of_tables_with_logs(paths: Iterable[str]) -> None:
    """Raise if a file belongs to a Delta Lake, Iceberg or Hudi table, however it was named."""
    folders = {Path(os.path.realpath(path)).parent for path in paths if _is_parquet_file(path)}
    for folder in {above for one in folders for above in (one, *one.parents)}:
        _refuse_table_with_log(str(folder))


def _is_parquet_file(path: str) -> bool:
    """Looking at the start of a pipe would use it up, so only its name can tell."""
    if (kind := format_and_compression(path)[0]) or not os.path.isfile(path):
        return kind == "parquet"
    try:
        with open(path, "rb") as file:
            return is_parquet(file.read(8))
    except OSError as error:
        raise file_error("read", printable(path), error) from None


def _refuse_table_with_log(folder: str) -> None:
    for pattern, kind in _TABLE_LOGS.items():
        if glob.glob(pattern, root_dir=folder):
            raise DataError(
                f"{printable(folder)} is {kind} table, whose files may hold rows that were "
                "deleted; export the table as plain Parquet first"
            )


def _in_natural_order(name: str) -> tuple[list[str | int], str]:
    pieces = re.split("([0-9]+)", name)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name
