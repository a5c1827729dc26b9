"""Reads Parquet in bounded memory."""

import functools
import itertools
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamscale import threads
from streamscale.containers.pandas_metadata import with_range_index
from streamscale.errors import DataError, FileError, StreamscaleError
from streamscale.files.arrow.pages import pages_of
from streamscale.files.arrow.typed_file import Columns, TypedFile
from streamscale.files.base.batch import FileBatch
from streamscale.files.cells.numbers import arrow_column, is_text, offsets_of
from streamscale.files.options import Options
from streamscale.files.streams import blocks
from streamscale.files.streams.blocks import MOST_ROW_BYTES
from streamscale.files.streams.input_stream import InputStream
from streamscale.stores.base import is_url, trying_to

_BATCH_BYTES = 8 << 20
_BUFFER_BYTES = 1 << 16
_FETCHED_BYTES = 64 << 20  # So much of an object may be in memory, of all its columns together.
_MOST_STEP_ROWS = 4096
_MOST_PAGE_BYTES = 256 << 20


class ParquetFile(TypedFile):
    def __init__(self, source: InputStream, options: Options) -> None:
        if source.compression or not source.file.seekable():
            raise DataError(f"{source.name}: Parquet needs a plain file, not a pipe or an archive")
        self._bytes, self._is_remote = source.file, is_url(source.data_file)
        self.name, self._size = source.name, source.file.seek(0, 2)
        with self._refusing_damage(f"{self.name} is damaged, cut off or not Parquet"):
            self._open = functools.partial(
                pq.ParquetFile,
                source.for_arrow(),
                buffer_size=_BUFFER_BYTES,
                pre_buffer=False,
                coerce_int96_timestamp_unit="us",  # Nanoseconds reach only to the year 2262.
                page_checksum_verification=True,
            )
            self._file = self._open()
            if self._is_remote:  # Each filling of a column's buffer is a request.
                size = max(_FETCHED_BYTES // max(self._file.metadata.num_columns, 8), _BUFFER_BYTES)
                self._file = self._open(metadata=self._file.metadata, buffer_size=size)
            self._stored = self._file.schema_arrow
            schema, self._range = with_range_index(self._stored, self._file.metadata.num_rows)
        if table := source.data_file.table_schema:  # It may have gained columns since.
            fields = [*schema, *(field for field in table if field.name not in schema.names)]
            schema = pa.schema(fields, schema.metadata)
        super().__init__(source, options, schema)
        self._reading = threading.Lock()  # A sample may be read while a thread reads ahead.

    def _first_rows(self, positions: list[int], n_rows: int) -> Columns:
        if is_text(self.type_of(positions[0])):
            return next(self._in_steps(positions, n_rows), {})
        return next(self._read(positions, n_rows, None, 0), {})

    def bytes_read(self) -> int:
        return int(self._size * self.n_rows_read // max(self._file.metadata.num_rows, 1))

    def _batches(self, as_numbers: Sequence[int], as_cells: Sequence[int]) -> Generator[FileBatch]:
        decoded = self._bounded(sorted({*as_numbers, *as_cells}))
        with closing(threads.in_background(decoded, self._size > _BATCH_BYTES)) as ready:
            for columns in ready:
                batch = self._batch_of(columns, as_numbers, as_cells)
                batch.is_last = self.n_rows_read == self._file.metadata.num_rows
                yield batch
        self._check_version()

    def _check_version(self) -> None:
        """Arrow reads each range from whichever version of an object is there by then."""
        if self._is_remote:
            with trying_to("read", self.name):
                self._bytes.raw.check_unchanged()

    @contextmanager
    def _refusing_damage(self, problem: str) -> Iterator[None]:
        try:
            yield
        except (MemoryError, StreamscaleError):  # The first may be one of Arrow's errors too.
            raise
        except (OSError, LookupError, pa.ArrowException) as error:
            self._check_version()
            if self._is_remote and isinstance(error, OSError):
                from streamscale.stores.clients import cause_of

                raise FileError(f"cannot read {self.name}: {cause_of(error)}") from None
            raise DataError(f"{problem}: {error}") from None

    def _bounded(self, positions: list[int]) -> Iterator[Columns]:
        """Yield the columns in batches of about `_BATCH_BYTES`."""
        most_rows = max(_BATCH_BYTES // (8 * len(positions)), 64)
        if all(pa.types.is_primitive(self.type_of(position)) for position in positions):
            for groups, first_row in self._runs_of_groups(positions):
                yield from self._read(positions, most_rows, groups, first_row)
            return
        # Only reading tells the size of text, since the file stores a repeated one just once.
        waiting, size, n_rows = [], 0, 0
        for columns in self._in_steps(positions, min(_MOST_STEP_ROWS, most_rows)):
            waiting.append(columns)
            count, own_size = len(columns[positions[0]]), sum(map(_size_of, columns.values()))
            if own_size > MOST_ROW_BYTES and count == 1:
                raise blocks.too_long(self.name)
            size, n_rows = size + own_size, n_rows + count
            if size >= _BATCH_BYTES or n_rows >= most_rows:
                yield _joined(waiting)
                waiting, size, n_rows = [], 0, 0
        if waiting:
            yield _joined(waiting)

    @functools.cached_property
    def _leaves(self) -> dict[str, list[int]]:
        """Return the stored columns under each name. A nested column has one for each field."""
        leaves: dict[str, list[int]] = {}
        for leaf, column in enumerate(self._file.schema):
            for name in itertools.accumulate(column.path.split("."), "{}.{}".format):
                leaves.setdefault(name, []).append(leaf)
        return leaves

    def _chunks_of(self, group: int, positions: list[int]) -> list[Any]:
        leaves = (leaf for at in positions for leaf in self._leaves.get(self.header[at], ()))
        return list(map(self._file.metadata.row_group(group).column, leaves))

    def _stored_bytes(self, group: int, positions: list[int]) -> int:
        return sum(chunk.total_compressed_size for chunk in self._chunks_of(group, positions))

    def _runs_of_groups(self, positions: list[int]) -> Iterator[tuple[list[int], int]]:
        """Yield as many row groups as can be fetched at once, with their first row."""
        groups, size, first_row, n_rows = list[int](), 0, 0, 0
        for index in range(self._file.metadata.num_row_groups):
            own = self._stored_bytes(index, positions)
            if groups and size + own > _FETCHED_BYTES:
                yield groups, first_row
                groups, size, first_row = [], 0, n_rows
            groups.append(index)
            size, n_rows = size + own, n_rows + self._file.metadata.row_group(index).num_rows
        if groups:
            yield groups, first_row

    def _file_for(self, groups: list[int] | None, positions: list[int]) -> Any:
        """From a store, a few long ranges side by side come much faster than many short ones."""
        if self._is_remote and groups:
            size = sum(self._stored_bytes(group, positions) for group in groups)
            if size <= _FETCHED_BYTES:
                return self._open(metadata=self._file.metadata, pre_buffer=True, buffer_size=0)
        return self._file

    def _in_steps(self, positions: list[int], most_rows: int) -> Iterator[Columns]:
        """Yield so few rows at a time that they fit in memory, however long their values are."""
        first_row = 0
        for index in range(self._file.metadata.num_row_groups):
            group = self._file.metadata.row_group(index)
            chunks = self._chunks_of(index, positions)
            with self._refusing_damage_from(first_row):
                longest = sum(self._most_bytes_a_row(index, chunk) for chunk in chunks)
            usual = sum(chunk.total_uncompressed_size for chunk in chunks) / max(group.num_rows, 1)
            step = _BATCH_BYTES / max(longest, 4 * usual, 1)
            yield from self._read(positions, int(max(1, min(step, most_rows))), [index], first_row)
            first_row += group.num_rows

    def _most_bytes_a_row(self, index: int, chunk: Any) -> float:
        """Estimate from above how large a column's rows in one row group are once decoded."""
        per_row = chunk.num_values / max(self._file.metadata.row_group(index).num_rows, 1)
        if chunk.physical_type != "BYTE_ARRAY" and per_row <= 1:
            return 8
        with self._reading:
            longest, pages = 8.0, list(pages_of(self._bytes, chunk))
        for page in pages:
            if max(page.size, 8 * page.n_values * (per_row > 1)) > _MOST_PAGE_BYTES:
                raise DataError(
                    f"{self.name}: column {chunk.path_in_schema!r} has a page of more than "
                    f"{_MOST_PAGE_BYTES >> 20} MB, which is the limit; write smaller row groups, "
                    "or shorten its values"
                )
            if page.is_dictionary and chunk.physical_type == "BYTE_ARRAY":
                longest = max(longest, self._longest_entry(index, chunk, page.size))
            elif "DELTA_BYTE_ARRAY" in chunk.encodings:
                # Each value may repeat a long one. That is rare, so a step may then be as large
                # as the largest page.
                longest = max(longest, page.size * _BATCH_BYTES / _MOST_PAGE_BYTES)
            elif page.n_values:
                longest = max(longest, page.size / page.n_values)
        return longest * max(per_row, 1)

    def _longest_entry(self, index: int, chunk: Any, size: int) -> int:
        """Return the length of the longest value in a dictionary of `size` bytes, or more."""
        if not _BATCH_BYTES // _MOST_STEP_ROWS < size < MOST_ROW_BYTES:
            return size
        path = chunk.path_in_schema
        with self._reading:
            file = self._open(metadata=self._file.metadata, read_dictionary=[path])
            cells = next(file.iter_batches(1, [index], [path], use_threads=False)).column(0)
        while pa.types.is_nested(cells.type):
            cells = cells.field(0) if pa.types.is_struct(cells.type) else cells.values
        return (pa.types.is_dictionary(cells.type) and _longest_in(cells.dictionary)) or size

    def _refusing_damage_from(self, row: int) -> Any:
        return self._refusing_damage(f"{self._place(row, 0)} or later: the file is damaged")

    def _read(
        self, positions: list[int], n_rows: int, groups: list[int] | None, first_row: int
    ) -> Iterator[Columns]:
        stored = self._stored.names
        own = [position for position in positions if position < len(stored)]
        # Columns are asked for by name, where a dot would mean a nested field.
        by_name = len(set(stored)) == len(stored) and "." not in "".join(stored)
        names = [stored[position] for position in own] if by_name else None
        with self._refusing_damage_from(first_row):
            file = self._file_for(groups, positions)
            parts = file.iter_batches(n_rows, groups, names, use_threads=self._is_remote)
        while True:
            with self._reading, self._refusing_damage_from(first_row):
                if (part := next(parts, None)) is None:
                    return
            columns = dict(
                zip(own, part.columns if by_name else map(part.column, own), strict=True)
            )
            for position in positions[len(own) :]:
                if position == len(stored) and self._range:
                    rows = self._range[first_row : first_row + part.num_rows]
                    columns[position] = arrow_column(np.arange(rows.start, rows.stop, rows.step))
                else:
                    columns[position] = pa.nulls(part.num_rows, self.type_of(position))
            first_row += part.num_rows
            yield columns


def _longest_in(texts: Any) -> int:
    if texts.type not in (pa.string(), pa.binary()) or not len(texts):
        return 0
    return int(np.diff(offsets_of(texts)).max())


def _size_of(column: Any) -> int:
    """Return the bytes of a column, also once its dictionary is decoded."""
    if pa.types.is_dictionary(column.type):
        return len(column) * (8 + _longest_in(column.dictionary))
    return int(column.get_total_buffer_size())


def _joined(parts: list[Columns]) -> Columns:
    if len(parts) == 1:
        return parts[0]
    return {position: pa.concat_arrays([part[position] for part in parts]) for position in parts[0]}
