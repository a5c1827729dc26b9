"""The training rows and the test rows of files, parsed once and kept in spools."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamscale.arrays import Flags, Floats, Ints
from streamscale.files.reader import Part
from streamscale.inputs.block import Block, Chunk, Names
from streamscale.inputs.table import Table
from streamscale.jobs.spool import Spool
from streamscale.jobs.table_spool import TableSpool, split_mapped
from streamscale.models.pipeline import Pipeline
from streamscale.models.tables import TablePipeline
from streamscale.storage import PathLike


class NumericRows:
    """Rows of raw numbers. Scaling is quick, so it is done each time that they are read."""

    def __init__(self, pipeline: Pipeline, folder: PathLike | None) -> None:
        self.spool, self._pipeline = Spool(folder), pipeline
        self._names: Names | None = None

    @property
    def n_rows(self) -> int:
        return self.spool.n_rows

    def close(self) -> None:
        self.spool.close()

    def append(self, part: Part, codes: Floats, chosen: Flags | None) -> None:
        rows = np.empty((part.batch.n_rows, 1 + len(part.names)))
        rows[:, 0], rows[:, 1:] = codes, part.batch.numbers.T
        self.spool.append(rows if chosen is None else rows[chosen])
        self._names = None if part.by_position else part.names

    def finish(self) -> Block:
        """Get ready for reading, once the scaler is frozen. Return a block with no rows."""
        return Block.of_matrix(self._names, np.empty((0, self.spool.width - 1)))

    def split(self, rows: Floats) -> tuple[Block, Ints]:
        """Return spooled rows as the layer gets them, and the number of each one's label."""
        block = Block.of_matrix(self._names, rows[:, 1:])
        return self._pipeline.scaled(block), rows[:, 0].astype(np.int64)

    def raw(self) -> Iterator[Chunk]:
        return (Block.of_matrix(self._names, rows[:, 1:]) for rows in self.spool.in_order())


class MixedRows:
    """Rows with categories or keys. They are mapped once, and kept with one value a column."""

    def __init__(self, pipeline: TablePipeline, folder: PathLike | None) -> None:
        with contextlib.ExitStack() as stack:
            self.spool = stack.enter_context(contextlib.closing(Spool(folder)))
            self._tables = stack.enter_context(contextlib.closing(TableSpool(folder)))
            self.close = stack.pop_all().close
        self._pipeline = pipeline

    @property
    def n_rows(self) -> int:
        return self._tables.n_rows

    def append(self, part: Part, codes: Floats, chosen: Flags | None) -> None:
        table, _ = self._pipeline.add_columns(part.chunk)
        if chosen is not None:
            codes, table = codes[chosen], table.take(np.flatnonzero(chosen))
        self._tables.append(codes, table)

    def finish(self) -> Block:
        self._tables.map_into(self.spool, self._pipeline)
        keys = dict.fromkeys(self._pipeline.needs.keys, np.empty(0))
        self._empty = self._pipeline.rows_of(empty := Table.of_columns(keys, 0))
        return self._pipeline.scaled(empty)

    def split(self, rows: Floats) -> tuple[Block, Ints]:
        return split_mapped(rows, self._empty)

    def raw(self) -> Iterator[Chunk]:
        return (table for _, table in self._tables.in_order())


TrainingRows = NumericRows | MixedRows


def rows_for(pipeline: Any, folder: PathLike | None) -> TrainingRows:
    return (MixedRows if isinstance(pipeline, TablePipeline) else NumericRows)(pipeline, folder)
