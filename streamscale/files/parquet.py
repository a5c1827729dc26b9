"""Reads Parquet, where the schema gives the type of each column."""

import functools
from collections.abc import Generator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from streamscale.errors import DataError, log
from streamscale.files.input_file import Batch, InputFile
from streamscale.files.number_format import Kind, NumberFormat
from streamscale.files.numbers import is_numeric
from streamscale.files.options import Options
from streamscale.files.source import Source

_BATCH_VALUES = 1 << 20


class ParquetFile(InputFile):
    def __init__(self, source: Source, options: Options) -> None:
        super().__init__(source, options)
        if source.compression or not source.file.seekable():
            raise DataError(f"{self.name}: Parquet needs a plain file, not a pipe or an archive")
        try:
            self._file = pq.ParquetFile(source.file, buffer_size=1 << 16, pre_buffer=False)
        except (OSError, pa.ArrowException) as error:
            raise DataError(f"{self.name} is damaged, cut off or not Parquet: {error}") from None
        self.schema = self._file.schema_arrow
        self.header, self.number_format = self.schema.names, NumberFormat.of(options)
        self._done, self._size = 0, source.file.seek(0, 2)
        if options.skip_rows or options.skip_footer:
            log.warning("%s: --skip-rows and --skip-footer do not apply to Parquet", self.name)

    def kind_of(self, position: int) -> Kind:
        if self.header[position].startswith("__index_level_"):  # pandas wrote its index here.
            return Kind.ID
        kind = self.type_of(position)
        if kind == pa.null():  # Another file may have numbers there.
            return Kind.UNKNOWN
        if pa.types.is_integer(kind) and self.header[position] in self._long_integers:
            return Kind.ID
        return Kind.NUMBER if is_numeric(kind) else Kind.TEXT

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
        return self.schema.field(position).type

    def position(self) -> int:
        return int(self._size * self._done // max(self._file.metadata.num_rows, 1))

    def _place(self, first_row: int, row: int) -> str:
        return f"{self.name}, row {first_row + row + 1}"

    def batches(self, as_numbers: Sequence[int], as_cells: Sequence[int]) -> Generator[Batch]:
        wanted = sorted({*as_numbers, *as_cells})
        # Columns are asked for by name, where a dot would mean a nested field.
        by_name = len(set(self.header)) == len(self.header) and "." not in "".join(self.header)
        wanted = wanted if by_name else list(range(len(self.header)))
        parts = self._file.iter_batches(
            max(_BATCH_VALUES // len(wanted), 64),
            columns=[self.header[position] for position in wanted] if by_name else None,
            use_threads=False,
        )
        while True:
            try:
                part = next(parts, None)
            except (OSError, pa.ArrowException) as error:
                place = self._place(self._done, 0)
                raise DataError(f"{place} or later: the file is damaged: {error}") from None
            if part is None:
                return
            columns = dict(zip(wanted, part.columns, strict=True))
            values, bad_cells = self.converted({p: columns[p] for p in as_numbers}, len(part))
            place_of = functools.partial(self._place, self._done)
            self._done += len(part)
            cells = {position: columns[position] for position in as_cells}
            yield self.without_bad_cells(Batch(values, cells, place_of, bad_cells=bad_cells))
