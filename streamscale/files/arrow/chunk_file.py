"""Reads frames, Arrow streams and chunks as if they were one file."""

import contextlib
import functools
import itertools
from collections.abc import Generator, Sequence

import pyarrow as pa

from streamscale.errors import DataError
from streamscale.files.arrow.typed_file import MOST_SAMPLE_ROWS, Columns, TypedFile
from streamscale.files.base.batch import FileBatch
from streamscale.files.cells.numbers import is_numeric
from streamscale.files.locations.chunks import Chunks, united
from streamscale.files.locations.data_file import DataFile
from streamscale.files.options import Options


class ChunkSource:
    format, has_byte_order_mark = "arrow", False

    def __init__(self, data_file: DataFile, chunks: Chunks) -> None:
        self.data_file, self.name, self.chunks = data_file, str(data_file), chunks
        self.has_paused = data_file.is_live

    def bytes_read(self) -> int:
        return 0


class ChunkFile(TypedFile):
    def __init__(self, source: ChunkSource, options: Options) -> None:
        self._rest, self._head, n_rows = iter(source.chunks), [], 0
        for batch in self._rest:
            self._head.append(batch)
            if (n_rows := n_rows + len(batch)) >= MOST_SAMPLE_ROWS:
                break
        if not self._head or not self._head[0].num_columns:
            raise DataError(f"{source.name} has no rows or no columns")
        unite = functools.partial(united, source.name)
        schema = source.chunks.schema or functools.reduce(unite, (x.schema for x in self._head))
        super().__init__(source, options, schema)

    def _first_rows(self, positions: list[int], n_rows: int) -> Columns:
        head = [batch.slice(0, n_rows) for batch in self._head]
        return {
            at: pa.concat_arrays([self._typed(batch, at) for batch in head])[:n_rows]
            for at in positions
        }

    def _typed(self, batch: pa.RecordBatch, position: int) -> pa.Array:
        """Give a column its usual type if that keeps its values. pandas makes floats of a chunk's
        whole numbers if one of them is missing."""
        column, kind = batch.column(position), self.type_of(position)
        if column.type == pa.null():
            return pa.nulls(len(column), kind)
        are_numbers = is_numeric(column.type) and pa.types.is_integer(kind)
        if column.type != kind and (
            are_numbers or united(self.name, self.schema, batch.schema).field(position).type == kind
        ):
            with contextlib.suppress(pa.ArrowInvalid):
                return column.cast(kind)
        return column

    def _batches(self, as_numbers: Sequence[int], as_cells: Sequence[int]) -> Generator[FileBatch]:
        batches = filter(len, itertools.chain(self._head, self._rest))
        for batch in batches:
            columns = {at: self._typed(batch, at) for at in {*as_numbers, *as_cells}}
            yield self._batch_of(columns, as_numbers, as_cells)
