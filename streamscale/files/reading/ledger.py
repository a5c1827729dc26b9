"""The list of the files that a scaler has learned, by which `--incremental` counts none twice.

It is saved inside the scaler, so that both change in one atomic step.
"""

import hashlib
import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

from streamscale import stores
from streamscale.errors import DataError, SettingsError, log
from streamscale.files.locations.data_file import DataFile, partitions_of
from streamscale.files.locations.formats import COMPRESSION_BY_SUFFIX, format_and_compression
from streamscale.files.locations.identity import parts_below, stamp_of
from streamscale.files.options import Options
from streamscale.files.reading.choice import ColumnChoice
from streamscale.files.reading.findings import Findings
from streamscale.files.reading.opening import copy_error, has_rows
from streamscale.files.streams.input_stream import InputStream
from streamscale.storage import Document
from streamscale.stores.base import PathLike, Stamp, is_url
from streamscale.table.schema import Schema


class _Entry(NamedTuple):
    sha256: str  # Of the unpacked content, so that compressing a file does not make it new.
    stamp: Stamp  # While the size and the times stay the same, the content is not read again.
    # By this digest of its full path, a file is found again after the scaler has moved. The path
    # itself is not saved, since it would tell others of this machine.
    path_sha256: str

    @property
    def modified(self) -> int:
        return self.stamp[1]

    @property
    def changed(self) -> int:
        return self.stamp[2]


@dataclass
class Ledger:
    """`choice` lets each run go on just where the last one ended, as if all were one run."""

    output: PathLike
    flags: Document  # The `columns` and the `exclude` of the first run.
    choice: ColumnChoice
    # By the real path, without a suffix such as `.gz`.
    entries: dict[str, _Entry] = field(default_factory=dict)

    @classmethod
    def restored(cls, saved: Document, output: PathLike) -> "Ledger":
        try:
            choice = ColumnChoice(Schema.restored(saved["schema"]))
            choice.found = Findings.restored(saved["findings"])
            ledger, folder = cls(output, dict(saved["flags"]), choice), _folder_of(output)
            for one in saved["files"]:
                size, modified, changed = one["stamp"]
                # Format 1 has the folder in place of each digest.
                digest = one.get("path_sha256") or _digest_of_path(saved["folder"], one["path"])
                path = one["path"]
                path = path if is_url(path) else os.path.normpath(os.path.join(folder, path))
                ledger.entries[path] = _Entry(one["sha256"], (size, modified, changed), digest)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise DataError(f"the scaler's list of learned files is damaged ({error!r})") from None
        return ledger

    def export(self) -> Document:
        folder = _folder_of(self.output)
        return {
            "flags": self.flags,
            "schema": self.choice.schema.export(),
            "findings": self.choice.found.export(),
            "files": [
                {"path": _seen_from(folder, path), **entry._asdict()} | {"stamp": list(entry.stamp)}
                for path, entry in self.entries.items()
            ],
        }

    def add(
        self, files: Sequence[DataFile], options: Options, *, allows_change: bool
    ) -> list[DataFile]:
        """Enter the files in the list, and return those that it did not have."""
        by_digest = {entry.path_sha256: path for path, entry in self.entries.items()}
        absent = self.entries.keys() - set(map(_key_of, files))
        self._refuse_rewritten_tables(files, absent)
        gone = {path for path in absent if not _exists(path)}
        twins = _Twins(self.entries, gone)
        new: dict[str, DataFile] = {}
        for file in files:
            path, stamp = _key_of(file), stamp_of(file)
            digest = _digest_of_path(path)
            if path not in self.entries and by_digest.get(digest) in gone:
                self._move(by_digest[digest], path, gone)
            if (old := self.entries.get(path)) is not None and old.stamp == stamp:
                self.entries[path] = old._replace(path_sha256=digest)
                continue
            entry = _Entry(_digest_of(file), stamp, digest)
            if old is not None and old.sha256 != entry.sha256:
                if not allows_change or path in new:
                    raise self._changed_error(file, is_in_this_run=path in new)
                new[path] = file
            elif old is None and (earlier := twins.same_file(path, entry)):
                log.info("%s was already learned, as %r", file, _seen_from(".", earlier))
                if earlier in gone:
                    self._move(earlier, path, gone)
            elif old is None:
                twin = None if file.is_in_log else twins.same_rows(path, entry)
                if twin and not options.as_data and has_rows(file, options):
                    raise copy_error(file, _seen_from(".", twin))
                new[path] = file
                twins.add(path, entry)
            self.entries[path] = entry
        return list(new.values())

    def _refuse_rewritten_tables(self, files: Sequence[DataFile], absent: set[str]) -> None:
        """Delta Lake moves the rows that stay to new files, where they would count again."""
        for table in {file.folder for file in files if file.folder and file.is_in_log}:
            if any(parts_below(path, table) is not None for path in absent):
                raise DataError(
                    f"{table} has been compacted, or had rows changed or deleted, since "
                    f"{self.output} learned it; delete {self.output} to learn the table afresh"
                )

    def _move(self, old_path: str, path: str, gone: set[str]) -> None:
        self.entries[path] = self.entries.pop(old_path)
        gone.remove(old_path)

    def _changed_error(self, file: DataFile, is_in_this_run: bool) -> DataError:
        if is_in_this_run:
            return DataError(
                f"{file} differs from a file of the same name that is packed in another way, so "
                "a later run could not tell them apart; rename one"
            )
        return DataError(
            f"{file} has changed since {self.output} learned it, and its earlier rows cannot be "
            f"taken out; restore the file and put new rows in a new one, or delete {self.output} "
            "to learn all files afresh"
        )


class _Twins:
    """Finds the learned files that have the content of a new one, without a search through all."""

    def __init__(self, entries: dict[str, _Entry], gone: set[str]) -> None:
        self._gone = gone
        self._by_key: dict[tuple[object, ...], str] = {}
        self._gone_by_key: dict[tuple[object, ...], list[str]] = {}
        for path, entry in entries.items():
            self.add(path, entry)
            if path in gone:
                for key in _key_by_name(path, entry), (entry.sha256, entry.modified):
                    self._gone_by_key.setdefault(key, []).append(path)

    def add(self, path: str, entry: _Entry) -> None:
        self._by_key.setdefault(_key_by_rows(path, entry), path)
        self._by_key.setdefault((*_key_by_name(path, entry), entry.modified), path)

    def same_file(self, path: str, entry: _Entry) -> str | None:
        """Return the earlier path of a file that was moved, renamed, or copied with its folder.

        Renaming keeps a file's time, and copying to another disk at least its name and partitions.
        """
        for key in _key_by_name(path, entry), (entry.sha256, entry.modified):
            candidates = self._gone_by_key.get(key, [])
            while candidates:
                if (earlier := candidates.pop()) in self._gone:
                    return earlier
        # Only a copy can have a time from before it was created.
        is_copy = entry.modified < entry.changed
        return self._by_key.get((*_key_by_name(path, entry), entry.modified)) if is_copy else None

    def same_rows(self, path: str, entry: _Entry) -> str | None:
        """Return a file with the same content and partitions. Another partition has other rows."""
        return self._by_key.get(_key_by_rows(path, entry))


def _key_by_rows(path: str, entry: _Entry) -> tuple[object, ...]:
    return entry.sha256, tuple(partitions_of(path).items())


def _key_by_name(path: str, entry: _Entry) -> tuple[object, ...]:
    return *_key_by_rows(path, entry), os.path.basename(path)


def refuse_pipes(files: Sequence[DataFile]) -> None:
    for file in files:
        if file.is_pipe:
            kind = "a pipe" if file.chunks is None else "no file"
            raise SettingsError(
                f"--incremental needs files that it can know again, and {file} is {kind}; save "
                "the data as a file, or use --update"
            )


def _folder_of(output: PathLike) -> str:
    """Return the folder from which local files are named."""
    return os.path.realpath(".") if is_url(output) else os.path.dirname(os.path.realpath(output))


def _seen_from(folder: str, path: str) -> str:
    return path if is_url(path) else os.path.relpath(path, folder)


def _key_of(file: DataFile) -> str:
    path = stores.real_path(file)
    return os.path.splitext(path)[0] if format_and_compression(path)[1] else path


def _exists(key: str) -> bool:
    return any(stores.exists(key + suffix) for suffix in ["", *COMPRESSION_BY_SUFFIX])


def _digest_of_path(*parts: str) -> str:
    return hashlib.sha256(os.fsencode(os.path.normpath(os.path.join(*parts)))).hexdigest()


def _digest_of(file: DataFile) -> str:
    digest = hashlib.sha256()
    with closing(InputStream(file, Options())) as source:
        while data := source.read(1 << 20):
            digest.update(data)
    return digest.hexdigest()
