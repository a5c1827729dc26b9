"""Reads frames, Arrow streams and chunks as if they were one file."""

import contextlib
import functools
import itertools
from collections.abc import Generator, Sequence
from typing import Any

import pyarrow as pa

from streamscale.errors import DataError
from streamscale.files.arrow.typed_file import MOST_SAMPLE_ROWS, Columns, TypedFile
from streamscale.files.base.batch import FileBatch
from streamscale.files.locations.chunks import Chunks, united, wider_type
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
        self.has_header = self.header != [f"column_{n + 1}" for n in range(len(self.header))]
        self._late: Columns = {}  # The first values of the columns that were empty at first.

    def _first_rows(self, positions: list[int], n_rows: int) -> Columns:
        head = [batch.slice(0, n_rows) for batch in self._head]
        first = {at: [self._typed(batch.column(at), at) for batch in head] for at in positions}
        return {at: self._late.get(at, pa.concat_arrays(first[at]))[:n_rows] for at in positions}

    def _typed(self, column: Any, position: int) -> Any:
        """Give a column its usual type if that keeps its values. pandas makes floats of a chunk's
        whole numbers if one of them is missing."""
        if column.type == (kind := self.type_of(position)):
            return column
        wider = wider_type(self.name, self.header[position], kind, column.type)
        if wider == kind or pa.types.is_integer(kind):
            with contextlib.suppress(pa.ArrowInvalid):
                return column.cast(kind)
        return column

    def _batches(self, as_numbers: Sequence[int], as_cells: Sequence[int]) -> Generator[FileBatch]:
        for batch in filter(len, itertools.chain(self._head, self._rest)):
            columns = {at: batch.column(at) for at in {*as_numbers, *as_cells}}
            for at, column in columns.items():
                # A column that has been empty gets its type, and its sample, from its first values.
                if self.type_of(at) == pa.null() and column.type != pa.null():
                    self.schema, self._late[at] = self.schema.set(at, batch.field(at)), column
                    self.forget_samples()
            columns = {at: self._typed(column, at) for at, column in columns.items()}
            yield self._batch_of(columns, as_numbers, as_cells)
