"""Copying files row by row while some columns are replaced or added."""

import codecs
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from streamscale.errors import log
from streamscale.files import writers
from streamscale.files.formats import format_and_compression
from streamscale.files.input_file import InputFile
from streamscale.files.number_format import NumberFormat
from streamscale.files.opening import open_file
from streamscale.files.options import Options
from streamscale.files.part import Part
from streamscale.files.paths import DataFile, rereadable
from streamscale.files.rendering import Rows
from streamscale.files.separators import DecimalMarks
from streamscale.inputs.outputs import Outputs
from streamscale.jobs import common
from streamscale.jobs.copying import FileCopy
from streamscale.schema import Schema
from streamscale.storage import PathLike

_TEXT_FORMATS = ("csv", "excel")


@dataclass(frozen=True)
class Rewrite:
    """Writes what `compute` returns as the `added` columns, or else in place of the features."""

    options: Options
    schema: Schema
    compute: Callable[[Part], Outputs]
    added: Sequence[str] = ()
    infers_types: bool = False

    def write(
        self,
        files: Sequence[DataFile],
        output: PathLike,
        advance: Callable[[int, int], None] = lambda rows, done: None,
        *,
        keeps_folders: bool = False,
    ) -> int:
        """Write all files to one, and return the number of rows.

        `advance` is told of new rows, and of the bytes that are done. With `keeps_folders`, the
        output's path has the partitions, so they are not written as columns.
        """
        n_rows, named_format = 0, format_and_compression(output)[0]

        def parts(first: InputFile) -> Generator[Rows]:
            nonlocal n_rows
            kind = writers.format_for(output, first)
            if kind != "csv" and not keeps_folders:
                types.update(_partition_types(first, files, kind))
            for copy, offset in self._copies(files, first, kind, keeps_folders):
                marks = None
                for batch in copy.batches():
                    with (part := copy.part_of(batch)).locating_errors():
                        results = self.compute(part)
                    kept = {at: batch.cells[at] for at in copy.passed_through().values()}
                    if kind == "csv" and copy.file.source.format == "csv":
                        marks = marks or DecimalMarks(copy.file)
                        marks.unify(kept, first.number_format.decimal or ".")
                    for index, at in copy.passed_through().items():
                        if index in types and kept[at].type == pa.string():
                            kept[at] = types[index].converted(kept[at], _format_of(copy.file, at))
                    batch.cells |= kept
                    yield from copy.rows(batch, results)
                    n_rows += batch.n_rows
                    advance(batch.n_rows, offset + copy.file.position())

        with ExitStack() as stack:
            types: dict[int, Any] = {}
            if self.infers_types and named_format in ("jsonl", "parquet"):
                stack.enter_context(common.without_repeated_notes())
                files = stack.enter_context(rereadable(files, None))
                types = self._inferred_types(files, named_format)
            first = stack.enter_context(self._opened(files[0]))
            first.check_na()
            writers.write(output, first, stack.enter_context(closing(parts(first))))
        return n_rows

    def _opened(self, file: DataFile) -> Any:
        return open_file(file, self.options, [*(self.schema.numeric or ()), *self.schema.verbatim])

    def _copies(
        self, files: Sequence[DataFile], first: InputFile, kind: str, keeps_folders: bool
    ) -> Generator[tuple[FileCopy, int]]:
        """Yield each file while it is open, with the number of bytes in those before it."""
        offset = 0
        for index, data_file in enumerate(files):
            with ExitStack() as stack:
                file = stack.enter_context(self._opened(data_file)) if index else first
                copy = FileCopy(file, first, self.schema, self.added, kind, keeps_folders)
                yield stack.enter_context(closing(copy)), offset
            offset += data_file.size or 0

    def _inferred_types(self, files: Sequence[DataFile], kind: str) -> dict[int, Any]:
        """Read the files once, and return the types of the first one's columns by position."""
        from streamscale.files.column_types import ColumnType

        types: dict[int, ColumnType] = {}
        with (
            self._opened(files[0]) as first,
            closing(self._copies(files, first, kind, False)) as copies,
        ):
            for copy, _ in copies:
                if copy.file.source.format not in _TEXT_FORMATS:
                    return {}
                for batch in copy.batches():
                    for index, at in copy.passed_through().items():
                        column = types.setdefault(index, ColumnType(for_json=kind == "jsonl"))
                        column.add(batch.cells[at], _format_of(copy.file, at))
                    if all(column.is_text for column in types.values()):
                        copy.file.bad_rows.forget()  # The next pass counts all of them.
                        return {}
        return types

    def note_encoding(self) -> None:
        encoding = self.options.encoding
        if encoding and not codecs.lookup(encoding).name.startswith("utf-8"):
            log.info("The output is UTF-8, so read it without --encoding")


def _format_of(file: InputFile, position: int) -> NumberFormat:
    return NumberFormat() if position in file.partitions else file.format_of(position)


def _partition_types(first: InputFile, files: Sequence[DataFile], kind: str) -> dict[int, Any]:
    """A folder's name has no type, so `day=1` gives a number, as it does in DuckDB and pandas."""
    types = {}
    for position in first.partitions:
        from streamscale.files.column_types import ColumnType

        values = [file.partitions[first.header[position]] for file in files]
        types[position] = ColumnType(for_json=kind == "jsonl")
        types[position].add(pa.array(values, pa.string()), NumberFormat())
    return types
