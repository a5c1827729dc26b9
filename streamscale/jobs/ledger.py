"""The list of the files that a scaler has learned, by which `--incremental` counts none twice.

It is saved inside the scaler, so that both change in one atomic step.
"""

import copy
import hashlib
import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from streamscale.errors import DataError, SettingsError, file_error, log
from streamscale.files.choice import ColumnChoice, Findings
from streamscale.files.formats import format_and_compression
from streamscale.files.options import Options
from streamscale.files.paths import DataFile, partitions_of
from streamscale.files.source import Source
from streamscale.schema import Schema
from streamscale.storage import Document, PathLike


class _Entry(NamedTuple):
    sha256: str  # Of the unpacked content, so that compressing a file does not make it new.
    stamp: list[int]  # While the size and the times stay the same, the content is not read again.


@dataclass
class Ledger:
    """`choice` lets each run go on just where the last one ended, as if all were one run."""

    output: PathLike
    flags: Document  # The `columns` and the `exclude` of the first run.
    choice: ColumnChoice
    entries: dict[str, _Entry]  # By the path from the scaler's folder, which may move with them.

    @classmethod
    def restored(cls, saved: Document, output: PathLike) -> "Ledger":
        try:
            fields: Any = {
                k: tuple(v) if isinstance(v, list) else v for k, v in saved["schema"].items()
            }
            choice, empty = ColumnChoice(Schema(**fields)), vars(Findings())
            found: Any = {
                k: dict(v) if isinstance(empty[k], dict) else v
                for k, v in saved["findings"].items()
            }
            choice.found = copy.deepcopy(Findings(**found))
            entries = {
                str(one["path"]): _Entry(str(one["sha256"]), one["stamp"]) for one in saved["files"]
            }
            return cls(output, dict(saved["flags"]), choice, entries)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise DataError(f"the scaler's list of learned files is damaged ({error!r})") from None

    def export(self) -> Document:
        schema, found = asdict(self.choice.schema), asdict(self.choice.found)
        return {
            "flags": self.flags,
            "schema": {k: list(v) if isinstance(v, tuple) else v for k, v in schema.items()},
            # The keys are the user's names, so pairs keep them apart from the format's own.
            "findings": {
                k: list(map(list, v.items())) if isinstance(v, dict) else v
                for k, v in found.items()
            },
            "files": [{"path": path, **entry._asdict()} for path, entry in self.entries.items()],
        }

    def add(self, files: Sequence[DataFile], *, repeats: bool = False) -> list[DataFile]:
        """List the files, and return the new ones. With `repeats`, the others are no error."""
        by_path = {self._path_of(file): file for file in files}
        # A file under a new path may be one of these, which are not named under their own.
        elsewhere: dict[str, list[str]] = {}
        for path, entry in self.entries.items():
            if path not in by_path:
                elsewhere.setdefault(entry.sha256, []).append(path)
        twins, new = {entry.sha256: path for path, entry in self.entries.items()}, []
        for path, file in by_path.items():
            old, stamp = self.entries.get(path), _stamp_of(file)
            if old is not None and old.stamp == stamp:
                continue
            entry = _Entry(_digest_of(file), stamp)
            if old is not None and old.sha256 != entry.sha256 and not repeats:
                raise DataError(
                    f"{file} has changed since {self.output} learned it, and its earlier rows "
                    f"cannot be taken out; restore the file and put new rows in a new one, or "
                    f"delete {self.output} to learn all files afresh"
                )
            if old is None and not self._has_moved(path, file, elsewhere.get(entry.sha256, [])):
                new.append(file)
                if twin := twins.get(entry.sha256):
                    log.warning("%s is learned, though it has the same content as %r", file, twin)
            self.entries[path] = entry
        return new

    def _path_of(self, file: DataFile) -> str:
        return os.path.relpath(os.path.realpath(file), self._folder)

    @property
    def _folder(self) -> str:
        return os.path.dirname(os.path.realpath(self.output))

    def _has_moved(self, path: str, file: DataFile, candidates: list[str]) -> bool:
        """Tell whether a file is a learned one of the same content, and if so use that one up."""
        for earlier in candidates:
            is_gone = not os.path.exists(os.path.join(self._folder, earlier))
            has_same_name = _stem_of(earlier) == _stem_of(path)
            if (is_gone or has_same_name) and partitions_of(earlier) == partitions_of(path):
                candidates.remove(earlier)
                if is_gone:
                    del self.entries[earlier]
                log.info("%s was already learned, as %r", file, earlier)
                return True
        return False

    def check_unchanged(self, files: Sequence[DataFile]) -> None:
        """Raise if one of the files that were just learned was still being written."""
        for file in files:
            entry = self.entries[self._path_of(file)]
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


def _stem_of(path: str) -> str:
    name = os.path.basename(path)
    return os.path.splitext(name)[0] if format_and_compression(name)[1] else name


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
