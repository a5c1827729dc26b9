"""The list of the files that a scaler has learned, by which `--incremental` counts none twice.

It is saved inside the scaler, so that both change in one atomic step.
"""

import hashlib
import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple

from streamscale.errors import DataError, SettingsError, file_error, log
from streamscale.files.choice import ColumnChoice, Findings
from streamscale.files.formats import COMPRESSION_BY_SUFFIX, format_and_compression
from streamscale.files.options import Options
from streamscale.files.paths import DataFile, partitions_of
from streamscale.files.source import Source
from streamscale.schema import Schema
from streamscale.storage import Document, PathLike


class _Entry(NamedTuple):
    sha256: str  # Of the unpacked content, so that compressing a file does not make it new.
    stamp: list[int]  # While the size and the times stay the same, the content is not read again.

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
            ledger = cls(output, dict(saved["flags"]), choice)
            # The scaler may have moved together with its files, or without them.
            folders = _folder_of(output), saved["folder"]
            for one in saved["files"]:
                paths = [os.path.normpath(os.path.join(folder, one["path"])) for folder in folders]
                path = (
                    paths[1]
                    if paths[0] != paths[1] and not _exists(paths[0]) and _exists(paths[1])
                    else paths[0]
                )
                size, modified, changed = one["stamp"]
                ledger.entries[path] = _Entry(one["sha256"], [size, modified, changed])
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise DataError(f"the scaler's list of learned files is damaged ({error!r})") from None
        return ledger

    def export(self) -> Document:
        folder = _folder_of(self.output)
        return {
            "flags": self.flags,
            "schema": self.choice.schema.export(),
            "findings": self.choice.found.export(),
            "folder": folder,
            "files": [
                {"path": os.path.relpath(path, folder), "sha256": sha256, "stamp": stamp}
                for path, (sha256, stamp) in self.entries.items()
            ],
        }

    def add(self, files: Sequence[DataFile], *, allows_change: bool = False) -> list[DataFile]:
        """Enter the files in the list, and return those that it did not have."""
        by_content: dict[str, list[str]] = {}
        for path, entry in self.entries.items():
            by_content.setdefault(entry.sha256, []).append(path)
        new: list[DataFile] = []
        for file in files:
            path, stamp = _key_of(file), _stamp_of(file)
            if (old := self.entries.get(path)) is not None and old.stamp == stamp:
                continue
            entry = _Entry(_digest_of(file), stamp)
            twins = by_content.get(entry.sha256, [])
            if old is not None:
                if old.sha256 != entry.sha256 and not allows_change:
                    raise self._changed_error(file, is_in_this_run=path in map(_key_of, new))
            elif earlier := next((one for one in twins if self._is_same(one, path, entry)), None):
                log.info("%s was already learned, as %r", file, os.path.relpath(earlier))
                if not _exists(earlier):
                    twins.remove(earlier)
                    del self.entries[earlier]
            else:
                new.append(file)
                if twins:
                    twin = os.path.relpath(twins[0])
                    log.warning("%s is learned, though it has the same content as %r", file, twin)
            self.entries[path] = entry
        return new

    def _is_same(self, earlier: str, path: str, entry: _Entry) -> bool:
        """Tell a learned file under a new path from a new day that has the same content.

        Renaming keeps a file's time, and copying to another disk at least its name and partitions.
        """
        has_same_name = os.path.basename(earlier) == os.path.basename(path)
        is_in_place = has_same_name and partitions_of(earlier) == partitions_of(path)
        has_same_time = self.entries[earlier].modified == entry.modified
        if not is_in_place and not has_same_time:
            return False
        # If both files exist, this is a copy only if it kept an mtime from before it was created.
        is_copy = is_in_place and has_same_time and entry.modified < entry.changed
        return is_copy or not _exists(earlier)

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

    def check_unchanged(self, files: Sequence[DataFile]) -> None:
        """Raise if one of the files that were just learned was still being written."""
        for file in files:
            entry = self.entries[_key_of(file)]
            if _stamp_of(file) != entry.stamp and _digest_of(file) != entry.sha256:
                raise DataError(
                    f"{file} changed while it was read, so nothing was saved; "
                    "repeat the run once the file is complete"
                )


def refuse_pipes(files: Sequence[DataFile]) -> None:
    for file in files:
        if file.is_pipe:
            raise SettingsError(
                f"--incremental needs files that it can know again, and {file} is a pipe; save "
                "the data as a file, or use --update"
            )


def _folder_of(output: PathLike) -> str:
    return os.path.dirname(os.path.realpath(output))


def _key_of(file: DataFile) -> str:
    path = os.path.realpath(file)
    return os.path.splitext(path)[0] if format_and_compression(path)[1] else path


def _exists(key: str) -> bool:
    return any(os.path.exists(key + suffix) for suffix in ["", *COMPRESSION_BY_SUFFIX])


def _stamp_of(file: DataFile) -> list[int]:
    try:
        status = os.stat(file)
    except OSError as error:
        raise file_error("read", file, error) from None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _digest_of(file: DataFile) -> str:
    digest = hashlib.sha256()
    with closing(Source(file, Options())) as source:
        while data := source.read(1 << 20):
            digest.update(data)
    return digest.hexdigest()
