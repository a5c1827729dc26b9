"""Reads Parquet, where the schema gives the type of each column."""

import functools
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from streamscale import threads
from streamscale.errors import DataError, log
from streamscale.files.batch import Batch
from streamscale.files.input_file import InputFile
from streamscale.files.number_format import Kind
from streamscale.files.numbers import is_numeric, is_text
from streamscale.files.options import Options
from streamscale.files.source import Source
from streamscale.inputs.pandas_metadata import categorical_columns, index_columns

_BATCH_BYTES = 8 << 20
_SAMPLE_ROWS = 64
_MOST_STEP_ROWS = 4096


class ParquetFile(InputFile):
    def __init__(self, source: Source, options: Options) -> None:
        super().__init__(source, options)
        if source.compression or not source.file.seekable():
            raise DataError(f"{self.name}: Parquet needs a plain file, not a pipe or an archive")
        try:
            self._file = pq.ParquetFile(source.for_arrow(), buffer_size=1 << 16, pre_buffer=False)
            self.schema = self._file.schema_arrow
        except (OSError, pa.ArrowException) as error:
            raise DataError(f"{self.name} is damaged, cut off or not Parquet: {error}") from None
        self.header, self._index = self.schema.names, set(index_columns(self.schema))
        self._categorical = set(categorical_columns(self.schema))
        self._done, self._size = 0, source.file.seek(0, 2)
        self._samples: dict[int, Sequence[str | None]] = {}
        self._reading = threading.Lock()  # A sample may be read while a thread reads ahead.
        if options.skip_rows or options.skip_footer:
            log.warning("%s: --skip-rows and --skip-footer do not apply to Parquet", self.name)

    def _kind_of(self, position: int) -> Kind:
        name, kind = self.header[position], self.type_of(position)
        if name in self._index:
            return Kind.INDEX
        if kind == pa.null():  # Another file may have numbers there.
            return Kind.UNKNOWN
        if name in self._categorical:  # Parquet stores categories that are numbers as numbers.
            return Kind.CATEGORY
        if pa.types.is_integer(kind) and name in self._long_integers:
            return Kind.ID
        return Kind.NUMBER if is_numeric(kind) else Kind.TEXT

    def _sample_of(self, position: int) -> Sequence[str | None]:
        if not is_text(self.type_of(position)):
            return ()
        if position not in self._samples:
            first = next(self._read([position], _SAMPLE_ROWS), None)
            self._samples[position] = () if first is None else first[position].to_pylist()
        return self._samples[position]

    @functools.cached_property
    def _long_integers(self) -> set[str]:
        """Return the columns whose first rows have integers that a float would change."""
        metadata = self._file.metadata
        if not metadata.num_row_groups:
            return set()
        chunks = map(metadata.row_group(0).column, range(metadata.num_columns))
        return {
            chunk.path_in_schema
            for chunk in chunks
            if chunk.physical_type == "INT64" and chunk.is_stats_set
            if (ends := chunk.statistics).has_min_max
            if max(abs(ends.min_raw), abs(ends.max_raw)) > 2**53
        }

    def type_of(self, position: int) -> Any:
        return pa.string() if position in self.partitions else self.schema.field(position).type

    def position(self) -> int:
        return int(self._size * self._done // max(self._file.metadata.num_rows, 1))

    def _place(self, first_row: int, row: int) -> str:
        return f"{self.name}, row {first_row + row + 1}"

    def _batches(self, as_numbers: Sequence[int], as_cells: Sequence[int]) -> Generator[Batch]:
        decoded = self._bounded(sorted({*as_numbers, *as_cells}))
        with closing(threads.in_background(decoded, self._size > _BATCH_BYTES)) as ready:
            for columns in ready:
                n_rows = len(next(iter(columns.values())))
                values, bad_cells = self.converted({p: columns[p] for p in as_numbers}, n_rows)
                batch = Batch(values, {p: columns[p] for p in as_cells}, bad_cells=bad_cells)
                batch.place = functools.partial(self._place, self._done)
                self._done += batch.n_rows
                batch.is_last = self._done == self._file.metadata.num_rows
                yield batch

    def _bounded(self, positions: list[int]) -> Iterator[dict[int, Any]]:
        """Yield the columns in batches of about `_BATCH_BYTES`."""
        most_rows = max(_BATCH_BYTES // (8 * len(positions)), 64)
        if all(pa.types.is_primitive(self.type_of(position)) for position in positions):
            yield from self._read(positions, most_rows)
            return
        # Only reading tells the size of text, since the file stores a repeated one just once.
        waiting, size, n_rows = [], 0, 0
        for columns in self._read(positions, min(self._rows_a_step(positions), most_rows)):
            waiting.append(columns)
            size += _size_of(columns)
            n_rows += len(columns[positions[0]])
            if size >= _BATCH_BYTES or n_rows >= most_rows:
                yield _joined(waiting)
                waiting, size, n_rows = [], 0, 0
        if waiting:
            yield _joined(waiting)

    def _rows_a_step(self, positions: list[int]) -> int:
        """Return how many rows fill a quarter of a batch, by the first rows and the metadata."""
        metadata, first = self._file.metadata, next(self._read(positions, 4), {})
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        sizes = [group.total_byte_size / max(group.num_rows, 1) for group in groups]
        return int(
            max(1, min(_MOST_STEP_ROWS, _BATCH_BYTES / 4 / max(1, _size_of(first) / 4, *sizes)))
        )

    def _read(self, positions: list[int], n_rows: int) -> Iterator[dict[int, Any]]:
        stored = self.schema.names
        # Columns are asked for by name, where a dot would mean a nested field.
        by_name = len(set(stored)) == len(stored) and "." not in "".join(stored)
        names = [stored[position] for position in positions] if by_name else None
        n_read = 0
        try:
            parts = self._file.iter_batches(n_rows, columns=names, use_threads=False)
            while True:
                with self._reading:
                    if (part := next(parts, None)) is None:
                        return
                n_read += part.num_rows
                columns = part.columns if by_name else map(part.column, positions)
                yield dict(zip(positions, columns, strict=True))
        except (OSError, pa.ArrowException) as error:
            place = self._place(n_read, 0)
            raise DataError(f"{place} or later: the file is damaged: {error}") from None


def _size_of(columns: dict[int, Any]) -> int:
    return sum(column.get_total_buffer_size() for column in columns.values())


def _joined(parts: list[dict[int, Any]]) -> dict[int, Any]:
    if len(parts) == 1:
        return parts[0]
    return {position: pa.concat_arrays([part[position] for part in parts]) for position in parts[0]}
