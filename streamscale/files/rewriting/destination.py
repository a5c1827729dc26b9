"""Where rewritten rows go: to one file, or to a folder with one file for each input."""

import codecs
import functools
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from streamscale import stores
from streamscale.errors import FileError, SettingsError, listing, log
from streamscale.files.locations import formats
from streamscale.files.locations.data_file import DataFile, total_size
from streamscale.files.locations.folders import (
    files_in,
    is_in_table_with_log,
    is_marker,
    may_be_table,
)
from streamscale.files.locations.identity import identity_of, parts_below
from streamscale.files.locations.paths import full_path
from streamscale.files.locations.replacing import check_output, check_replacement, identities_of
from streamscale.files.reading.progress import Bar
from streamscale.files.rewriting.rewrite import Rewrite
from streamscale.stores.base import PathLike, trying_to

_Spread = Callable[[Callable[[DataFile], int], Sequence[DataFile]], Iterator[int]]


@dataclass(frozen=True)
class Destination:
    path: PathLike
    is_folder: bool

    @classmethod
    def checked(
        cls,
        output: PathLike,
        files: Sequence[DataFile],
        other_inputs: Sequence[object],
        is_remote: bool = False,
    ) -> "Destination":
        """Return the destination, or fail before the work rather than after it."""
        _refuse_inside(output, {file.folder for file in files if file.folder is not None})
        if is_folder := _is_folder(output, files):
            _check_folder(output, files, other_inputs)
        elif is_remote:
            raise SettingsError(
                "with --scheduler each worker writes files of its own, so -o must name a folder, "
                "as in -o scaled/"
            )
        else:
            check_output(output, [*files, *other_inputs], "table")
            is_device = os.path.exists(output) and not os.path.isfile(output)
            if not is_device and not formats.is_writable(output, files[0].given):
                raise SettingsError(
                    f"cannot write the format of {output}; end -o in .csv, .tsv, .jsonl or "
                    ".parquet, and add .gz or .zst to compress text"
                )
        return cls(output, is_folder)

    def takes(self, path: PathLike, files: Sequence[DataFile]) -> bool:
        """Tell whether these files' rows would be written to a path."""
        targets = [_target_of(file, self.path) for file in files] if self.is_folder else []
        return identity_of(path) in map(identity_of, [self.path, *targets])

    def refuse_stale_tables(self, files: Sequence[DataFile]) -> None:
        """Raise if a folder would hold rows of an earlier scaling beside those of a new one."""
        if not self.is_folder or not stores.is_folder(self.path):
            return
        own = identities_of([*files, *(_target_of(file, self.path) for file in files)])
        others = [one for one in files_in(os.fspath(self.path)) if identity_of(one.path) not in own]
        if stale := [one.path for one in others if may_be_table(one)]:
            raise SettingsError(
                f"the output folder holds {listing(stale, 3)}, which this run would not write "
                "again, so its rows would stay under another scaling; delete it, or give -o "
                "another folder or a file's name"
            )

    def write(
        self,
        files: Sequence[DataFile],
        rewrite: Rewrite,
        label: str,
        progress: bool,
        spread: _Spread = map,
    ) -> int:
        """Return the number of rows. For a folder, `spread` runs the work on each file."""
        is_on_screen = self.path == "-" and sys.stdout.isatty()
        with closing(Bar(label, total_size(files), progress and not is_on_screen)) as bar:
            if not self.is_folder:
                n_rows = rewrite.write(files, self.path, bar)
            else:
                n_rows = self._write_each(files, rewrite, bar, spread)
        if not codecs.lookup(rewrite.options.encoding or "utf-8").name.startswith("utf-8"):
            log.info("The output is UTF-8, so read it without --encoding")
        return n_rows

    def _write_each(
        self, files: Sequence[DataFile], rewrite: Rewrite, bar: Bar, spread: _Spread
    ) -> int:
        # Each file is written on its own, but may lack a key that another one has.
        rewrite = replace(rewrite, options=rewrite.reader_of(files).options)
        make_folder(folder := full_path(self.path))
        n_rows, done = 0, 0
        with stores.exclusive(self.path):
            stores.store_of(folder).remove_drafts(_target_of(file, folder) for file in files)
            counts = spread(functools.partial(_write_one, rewrite, folder), files)
            for file, count in zip(files, counts, strict=True):
                n_rows, done = n_rows + count, done + (file.size or 0)
                bar.advance(count, done)
        return n_rows


def _write_one(rewrite: Rewrite, folder: str, file: DataFile) -> int:
    make_folder(os.path.dirname(target := _target_of(file, folder)))
    return rewrite.write([file], target, keeps_folders=True)


def make_folder(path: PathLike) -> None:
    with trying_to("make the folder", path):
        stores.store_of(path).make_folder(path)


def _target_of(file: DataFile, folder: PathLike) -> str:
    """Return the path of an input's output. A workbook or a zip archive gives a plain file."""
    parts, named = Path(file.relative).parts, Path(folder).parts
    # With `t/day=2 -o out/day=2/`, the user has named the partition already.
    count = next(
        (
            n
            for n in range(len(parts) - 1, 0, -1)
            if parts[:n] == named[-n:] and all("=" in p for p in parts[:n])
        ),
        0,
    )
    stem, suffix = os.path.splitext(path := os.path.join(folder, *parts[count:]))
    if suffix.lower() == ".zip" and formats.format_and_compression(path)[0]:
        return stem
    return path if formats.is_writable(path, file.given) else f"{stem}.csv"


def _is_folder(output: PathLike, files: Sequence[DataFile]) -> bool:
    if output == "-":
        return False
    # A `Path` drops the slash at its end, so a bare name will do if the input is a folder too.
    is_bare = not stores.exists(output) and not Path(output).suffix
    is_named = os.fspath(output).endswith(("/", os.sep))
    return is_named or stores.is_folder(output) or (is_bare and all(file.folder for file in files))


def _refuse_inside(output: PathLike, folders: set[str]) -> None:
    if output == "-":
        return
    for folder in folders:
        parts = parts_below(output, folder)
        if parts is not None and not any(map(is_marker, parts)):
            raise SettingsError(
                f"the output {output} lies in the input folder {folder}, where a later run would "
                "read it as data; choose a path outside"
            )


def _check_folder(output: PathLike, files: Sequence[DataFile], others: Sequence[object]) -> None:
    exists = stores.exists(stores.real_path(output))
    if exists and not stores.is_folder(output):
        raise FileError(f"cannot write to the folder {output}: a file has that name")
    if is_in_table_with_log(os.fspath(output)):
        raise SettingsError(
            f"{output} belongs to a Delta Lake, Iceberg or Hudi table, whose log would not list "
            "the new files; choose another folder"
        )
    if pipe := next((file for file in files if file.is_pipe), None):
        raise SettingsError(f"{pipe} has no name to keep in a folder, so -o must name a file")
    inputs = identities_of([*files, *others])
    for target, count in Counter(_target_of(file, output) for file in files).items():
        if exists:
            check_replacement(target, inputs, "table")
        if count > 1:
            raise SettingsError(
                f"{count} of the inputs would be written to {target}; name only one"
            )
