"""Raw rows that go into a spool once, and come out again and again as the head gets them."""

from collections.abc import Iterator
from contextlib import closing
from typing import cast

import numpy as np

from streamscale import threads
from streamscale.arrays import Flags, Floats
from streamscale.errors import without_row_number
from streamscale.models.linear.examples import block_of
from streamscale.models.pipeline.base import Pipeline
from streamscale.models.training.spool import Spool
from streamscale.table.block import Block
from streamscale.table.outputs import FeatureRows
from streamscale.table.schema import Names
from streamscale.table.table import Table


class SpooledRows:
    """Each row starts with its outcomes: its target, and any weight.

    Its raw numbers follow if the pipeline maps them cheaply. Otherwise the tables wait until the
    scaler is frozen and are mapped once, to a value for each column and, if sparse, their slots.
    """

    def __init__(self, pipeline: Pipeline, spool: Spool, n_outcomes: int) -> None:
        self.spool, self._pipeline, self._n_outcomes = spool, pipeline, n_outcomes
        self.n_rows, self._is_sparse = 0, False
        self._names: Names | None = None

    def append(self, table: Table, outcomes: Floats, chosen: Flags | None = None) -> None:
        table = self._pipeline.admitted(table)
        self.n_rows += table.n_rows if chosen is None else int(chosen.sum())
        if self._pipeline.maps_cheaply:
            rows = np.empty((table.n_rows, self._n_outcomes + table.width))
            np.concatenate([outcomes, *table.numbers(None).matrices()], axis=1, out=rows)
            self.spool.append(rows if chosen is None else rows[chosen])
            self._names = table.names
            return
        table = table.named_as(self._pipeline.features, self._pipeline.owner)
        if chosen is not None:
            outcomes, table = outcomes[chosen], table.take(np.flatnonzero(chosen))
        if table.n_rows:
            self.spool.set_aside(outcomes, table)

    def finish(self) -> None:
        """Get ready for reading, once the scaler is frozen."""
        with (
            closing(threads.run_ahead(self._mapped, self.spool.waiting(), 2)) as blocks,
            without_row_number(),  # Some rows may have been held out.
        ):
            for rows in blocks:
                self.spool.append(rows)

    def _mapped(self, waiting: tuple[Floats, Table]) -> Floats:
        outcomes, table = waiting
        block = self._pipeline.scaled(table)
        self._names, self._is_sparse = block.names, block.sparse is not None
        if block.sparse is None:
            return np.hstack([outcomes, *block.matrices()])
        stored = block.sparse.data, block.sparse.indices  # Each row has the same number of them.
        values, slots = (array.reshape(block.n_rows, -1) for array in stored)
        # Labels, indicators and slots lose nothing in float32.
        with np.errstate(over="ignore"):
            fits = all((one == one.astype(np.float32)).all() for one in (outcomes, values))
        kind = np.float32 if fits and block.width <= 1 << 24 else np.float64
        return np.hstack([outcomes, values, slots], dtype=kind)

    def split(self, rows: Floats) -> tuple[Block, Floats]:
        """Return spooled rows as the head gets them, and their outcomes."""
        outcomes, values = np.hsplit(rows, [self._n_outcomes])
        if self._is_sparse:
            values, slots = np.hsplit(values, 2)
            names = cast(Names, self._names)
            stored = FeatureRows(names, values.astype(np.float64), slots.astype(np.int32))
            return block_of(stored), outcomes.astype(np.float64)
        block = Block.of_matrix(self._names, values)
        if self._pipeline.maps_cheaply:
            block = self._pipeline.scaled(Table.of_block(block))
        return block, outcomes

    def raw(self) -> Iterator[Table]:
        """Yield the rows as they came."""
        return (table for _, table in self.raw_with_outcomes())

    def raw_with_outcomes(self) -> Iterator[tuple[Floats, Table]]:
        if not self._pipeline.maps_cheaply:
            return self.spool.waiting()
        pairs = (np.hsplit(rows, [self._n_outcomes]) for rows in self.spool.in_order())
        return ((y, Table.of_block(Block.of_matrix(self._names, X))) for y, X in pairs)
