"""Finds the tables in a folder, and in the folders below it."""

import contextlib
import functools
import os
import re
from collections.abc import Iterable, Iterator

from streamscale import storage, stores
from streamscale.errors import DataError, MissingFileError, listing, log
from streamscale.files.locations.formats import format_and_compression, is_parquet, suffix_of
from streamscale.files.locations.identity import identity_of, parts_below, upwards_from
from streamscale.stores.base import Entry, Identity, trying_to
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
_EXPORT = "export the table as plain Parquet first"
_TABLE_LOGS = {
    "_delta_log": ("a Delta Lake", "name just that folder, to read the table by its log"),
    ".hoodie": ("a Hudi", _EXPORT),
    "metadata": ("an Iceberg", _EXPORT),
}


def is_marker(name: str) -> bool:
    """Tell whether a file or a folder of this name is no part of the data beside it."""
    return bool(_MARKER.fullmatch(name))


def tables_in(folder: str) -> list[Entry]:
    """Return the tables, with `day=2` before `day=10`."""
    tables, skipped = [], []
    for entry in files_in(folder):
        if may_be_table(entry):
            tables.append(entry)
        else:
            skipped.append(entry.path)
    if skipped:
        what = counted(len(skipped), "file")
        log.info("Skipped %s that cannot hold a table: %s", what, listing(skipped, 3))
    if not (paths := [entry.path for entry in tables]):
        raise DataError(f"the folder {printable(folder)} holds no table")
    named = [path for path in paths if any(format_and_compression(path))]
    # Beside other tables, `a.csv.bak` may be an old copy, and a .txt or .json may describe them.
    named = [path for path in named if suffix_of(path) != ".json"] or named
    if named and (odd := sorted(set(paths) - set(named))):
        raise DataError(
            f"the name of {listing(odd, 3)} does not show whether it is a table like "
            f"{named[0]!r}; to leave it out, start its name with '_', and to read it too, end its "
            "name in .csv, .jsonl or .parquet. Or list the tables in place of the folder"
        )
    return tables


def may_be_table(entry: Entry) -> bool:
    """Return False for an empty file, a saved scaler, and a document such as a README."""
    if _is_document(os.path.basename(path := entry.path)):
        return False
    if entry.size is None and not stores.exists(path):
        raise MissingFileError(f"cannot read {printable(path)}: it is a link to no file")
    return bool(entry.size) and not (path.endswith(".json") and storage.is_saved(path))


def files_in(folder: str) -> list[Entry]:
    """Return all files below a folder, except the markers and what lies in them."""
    return list(_files_below(folder, set()))


def _files_below(folder: str, seen: set[Identity]) -> Iterator[Entry]:
    if (identity := identity_of(folder)) in seen:  # A link leads to a folder a second time.
        return
    seen.add(identity)
    with trying_to("read", printable(folder)):
        entries = stores.store_of(folder).entries(folder)
    # In a bucket, a file and a folder may have one name.
    names = {entry: os.path.basename(entry.path) for entry in entries}
    if error_of_log := _error_for_log_in(folder, _TABLE_LOGS.keys() & names.values()):
        raise error_of_log
    for entry in sorted(entries, key=lambda entry: _in_natural_order(names[entry])):
        if not is_marker(names[entry]):
            yield from _files_below(entry.path, seen) if entry.is_folder else [entry]


def is_in_table_with_log(folder: str) -> bool:
    above = upwards_from(stores.real_path(folder))
    return any(_error_for_log_in(one, _TABLE_LOGS) for one in above)


def refuse_parts_of_tables_with_logs(files: Iterable[tuple[str, str | None]]) -> None:
    """Raise if a file belongs to a Delta Lake, Iceberg or Hudi table, however it was named.

    Each path comes with the folder in which it was found, if any. That has been searched already.
    """
    error_in = functools.cache(lambda folder: _error_for_log_in(folder, _TABLE_LOGS))
    for path, searched in files:
        if format_and_compression(path)[0] in (None, "parquet") and path != "-":
            start = os.path.dirname(stores.real_path(path))
            if searched and parts_below(start, searched) is not None:
                start = stores.real_path(searched)
            error = next(filter(None, map(error_in, upwards_from(start))), None)
            if error and _is_parquet_file(path):
                raise error


def _is_parquet_file(path: str) -> bool:
    """Looking at the start of a pipe would use it up, so only its name can tell."""
    if (kind := format_and_compression(path)[0]) or not stores.size_of(path):
        return kind == "parquet"
    with trying_to("read", printable(path)), stores.open_to_read(path) as file:
        return is_parquet(file.read(8))


def _error_for_log_in(folder: str, names: Iterable[str]) -> DataError | None:
    for name in sorted(names):
        with contextlib.suppress(OSError):  # A user may not be allowed to look above the data.
            path, store = f"{folder}/{name}", stores.store_of(folder)
            if (
                any(entry.path.endswith(".metadata.json") for entry in store.entries(path))
                if name == "metadata"
                else store.entry(path)
            ):
                kind, remedy = _TABLE_LOGS[name]
                return DataError(
                    f"{printable(folder)} is {kind} table, whose files may hold rows that were "
                    f"deleted; {remedy}"
                )
    return None


def _in_natural_order(name: str) -> tuple[list[str | int], str]:
    pieces = re.split("([0-9]+)", name)
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name
