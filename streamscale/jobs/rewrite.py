"""Copying files row by row while some columns are replaced or added."""

import codecs
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass
from itertools import compress

import pyarrow as pa

from streamscale.errors import log
from streamscale.files import writers
from streamscale.files.formats import format_and_compression
from streamscale.files.input_file import InputFile
from streamscale.files.number_format import NumberFormat
from streamscale.files.opening import find_columns, open_file
from streamscale.files.options import Options
from streamscale.files.part import Part
from streamscale.files.paths import DataFile, partitions_of, rereadable
from streamscale.files.rendering import Rows
from streamscale.inputs.outputs import Outputs
from streamscale.inputs.pandas_metadata import range_index_name
from streamscale.jobs import common
from streamscale.jobs.copying import ColumnTypes, FileCopy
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
    may_lack_features: bool = False  # If set, a file gets just those features that it has.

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
        n_rows, types = 0, ColumnTypes()

        def parts(first: InputFile, to: str) -> Generator[Rows]:
            nonlocal n_rows
            for copy, offset in self._copies(files, first, to, keeps_folders):
                for batch in copy.batches():
                    with (part := copy.part_of(batch)).locating_errors():
                        results = self.compute(part)
                    copy.convert_kept_cells(batch, types)
                    yield from copy.rows(batch, results)
                    n_rows += batch.n_rows
                    advance(batch.n_rows, offset + copy.file.position())

        with ExitStack() as stack:
            to = format_and_compression(output)[0]
            if self.infers_types and to in ("jsonl", "parquet"):
                stack.enter_context(common.without_repeated_notes())
                files = stack.enter_context(rereadable(files, None))
                types |= self._inferred_types(files, to)
            first = stack.enter_context(self._opened(files[0]))
            first.check_na()
            if (to := writers.format_for(output, first)) != "csv" and not keeps_folders:
                types |= _partition_types(first, files, to)
            if to != "parquet" or len(files) > 1:
                _warn_of_lost_index(first)
            writers.write(output, first, stack.enter_context(closing(parts(first, to))))
        return n_rows

    def _opened(self, file: DataFile) -> AbstractContextManager[InputFile]:
        return open_file(file, self.options, [*(self.schema.numeric or ()), *self.schema.verbatim])

    def _copies(
        self, files: Sequence[DataFile], first: InputFile, to: str, keeps_folders: bool
    ) -> Generator[tuple[FileCopy, int]]:
        """Yield each file while it is open, with the number of bytes in those before it."""
        offset = 0
        for index, data_file in enumerate(files):
            with ExitStack() as stack:
                file = stack.enter_context(self._opened(data_file)) if index else first
                copy = FileCopy(file, first, self._schema_for(file), self.added, to, keeps_folders)
                yield stack.enter_context(closing(copy)), offset
            offset += data_file.size or 0

    def _schema_for(self, file: InputFile) -> Schema:
        schema, file.may_lack_keys = self.schema, self.may_lack_features
        if not self.may_lack_features or file.source.format == "jsonl":
            return schema
        names = schema.named_features
        found = compress(names, (at >= 0 for at in find_columns(file, names, required=False)))
        return schema.with_features(set(found)) if names else schema

    def _inferred_types(self, files: Sequence[DataFile], to: str) -> ColumnTypes:
        """Read the files once, and return the types of the columns that pass through."""
        from streamscale.files.column_types import ColumnType

        types = ColumnTypes()
        with (
            self._opened(files[0]) as first,
            closing(self._copies(files, first, to, False)) as copies,
        ):
            for copy, _ in copies:
                if copy.file.source.format not in _TEXT_FORMATS:
                    return {}
                for batch in copy.batches():
                    for index, at in copy.passed_through().items():
                        column = types.setdefault(index, ColumnType(for_json=to == "jsonl"))
                        column.add(batch.cells[at], copy.format_of(at))
                    if all(column.is_text for column in types.values()):
                        copy.file.bad_rows.forget()  # The next pass counts all of them.
                        return {}
        return types

    def note_encoding(self) -> None:
        encoding = self.options.encoding
        if encoding and not codecs.lookup(encoding).name.startswith("utf-8"):
            log.info("The output is UTF-8, so read it without --encoding")


def _partition_types(first: InputFile, files: Sequence[DataFile], to: str) -> ColumnTypes:
    """A folder's name has no type, so `day=1` gives a number, as it does in DuckDB and pandas."""
    types = ColumnTypes()
    for position in first.partitions:
        from streamscale.files.column_types import ColumnType

        values = [
            (partitions_of(file.given) | file.partitions).get(first.header[position])
            for file in files
        ]
        types[position] = ColumnType(for_json=to == "jsonl", has_missing_words=False)
        types[position].add(pa.array(values, pa.string()), NumberFormat())
    return types


def _warn_of_lost_index(file: InputFile) -> None:
    if file.schema is not None and (name := range_index_name(file.schema)):
        log.warning(
            "%s: pandas has stored its index %r as a range and not as a column, so this output "
            "lacks it; give -o a folder, or save the frame with index=True",
            *(file.name, name),
        )
