"""Mixed rows that wait in a temporary file until the transformer has learned them all."""

import pickle
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from streamscale import threads
from streamscale.arrays import Floats
from streamscale.errors import without_row_number
from streamscale.jobs.spool import Spool, SpoolFile
from streamscale.models.tables import TablePipeline, block_of
from streamscale.table.block import Block
from streamscale.table.outputs import FeatureRows
from streamscale.table.table import Table


class TableSpool(SpoolFile):
    """Only this process can reach the file, so reading pickles from it is safe."""

    def append(self, outcomes: Floats, table: Table) -> None:
        with self._reporting():
            pickle.dump((outcomes, table), self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        self.n_rows += table.n_rows

    def in_order(self) -> Iterator[tuple[Floats, Table]]:
        """Yield the rows, each time after their outcomes."""
        end = self._file.seek(0, 2)
        self._file.seek(0)
        while self._file.tell() < end:
            with self._reporting():
                rows = pickle.load(self._file)
            yield rows

    def map_into(self, spool: Spool, pipeline: TablePipeline) -> None:
        """Write each row's outcomes, its stored values and, if it is sparse, their slots."""

        def mapped(spooled: tuple[Floats, Table]) -> Floats:
            outcomes, table = spooled
            rows = pipeline.rows_of(table)
            is_sparse = rows.values.shape[1] < len(rows.names)
            return np.column_stack([outcomes, rows.values, *[rows.slots] * is_sparse])

        with (
            closing(threads.run_ahead(mapped, self.in_order(), 2)) as parts,
            without_row_number(),  # Some rows may have been held out.
        ):
            for rows in parts:
                spool.append(rows)


def mapped_block(rows: Floats, empty: FeatureRows) -> Block:
    """Return the features that `map_into` wrote after the outcomes. `empty` has their form."""
    stored = empty.values.shape[1]
    return block_of(FeatureRows(empty.names, rows[:, :stored], rows[:, stored:].astype(np.int32)))
