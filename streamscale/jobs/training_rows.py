"""The training rows and the test rows of files, parsed once and kept in spools.

Each spooled row starts with its `outcomes`: `n_outcomes` numbers for its target and any weight.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamscale.arrays import Flags, Floats
from streamscale.files.reading.part import Part
from streamscale.jobs.spool import Spool
from streamscale.jobs.table_spool import TableSpool, mapped_block
from streamscale.models.pipeline import Pipeline
from streamscale.models.tables import TablePipeline
from streamscale.storage import PathLike
from streamscale.table.block import Block
from streamscale.table.schema import Names
from streamscale.table.table import Table


class NumericRows:
    """Rows of raw numbers. Scaling is quick, so it is done each time that they are read."""

    def __init__(self, pipeline: Pipeline, folder: PathLike | None, n_outcomes: int) -> None:
        self.spool, self._pipeline, self._n_outcomes = Spool(folder), pipeline, n_outcomes
        self._names: Names | None = None

    @property
    def n_rows(self) -> int:
        return self.spool.n_rows

    def close(self) -> None:
        self.spool.close()

    def append(self, part: Part, outcomes: Floats, chosen: Flags | None) -> None:
        first = self._n_outcomes
        rows = np.empty((part.batch.n_rows, first + len(part.names)))
        rows[:, :first], rows[:, first:] = outcomes, part.batch.numbers.T
        self.spool.append(rows if chosen is None else rows[chosen])
        self._names = None if part.by_position else part.names

    def finish(self) -> Block:
        """Get ready for reading, once the scaler is frozen. Return a block with no rows."""
        return self._features(np.empty((0, self.spool.width)))

    def _features(self, rows: Floats) -> Block:
        return Block.of_matrix(self._names, rows[:, self._n_outcomes :])

    def split(self, rows: Floats) -> tuple[Block, Floats]:
        """Return spooled rows as the layer gets them, and their outcomes."""
        return self._pipeline.scaled(self._features(rows)), rows[:, : self._n_outcomes]

    def raw(self) -> Iterator[Table]:
        return (Table.of_block(self._features(rows)) for rows in self.spool.in_order())


class MixedRows:
    """Rows with categories or keys. They are mapped once, and kept with one value a column."""

    def __init__(self, pipeline: TablePipeline, folder: PathLike | None, n_outcomes: int) -> None:
        with contextlib.ExitStack() as stack:
            self.spool = stack.enter_context(contextlib.closing(Spool(folder)))
            self._tables = stack.enter_context(contextlib.closing(TableSpool(folder)))
            self.close = stack.pop_all().close
        self._pipeline, self._n_outcomes = pipeline, n_outcomes

    @property
    def n_rows(self) -> int:
        return self._tables.n_rows

    def append(self, part: Part, outcomes: Floats, chosen: Flags | None) -> None:
        table, _ = self._pipeline.add_columns(part.chunk)
        if chosen is not None:
            outcomes, table = outcomes[chosen], table.take(np.flatnonzero(chosen))
        self._tables.append(outcomes, table)

    def finish(self) -> Block:
        self._tables.map_into(self.spool, self._pipeline)
        keys = dict.fromkeys(self._pipeline.needs.keys, np.empty(0))
        self._empty = self._pipeline.rows_of(empty := Table.of_columns(keys, 0))
        return self._pipeline.scaled(empty)

    def split(self, rows: Floats) -> tuple[Block, Floats]:
        first = self._n_outcomes
        return mapped_block(rows[:, first:], self._empty), rows[:, :first]

    def raw(self) -> Iterator[Table]:
        return (table for _, table in self._tables.in_order())


TrainingRows = NumericRows | MixedRows


def rows_for(pipeline: Any, folder: PathLike | None, n_outcomes: int) -> TrainingRows:
    kind = MixedRows if isinstance(pipeline, TablePipeline) else NumericRows
    return kind(pipeline, folder, n_outcomes)
