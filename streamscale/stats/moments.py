"""The statistic of most scalers: count, mean, variance, min and max of all rows so far."""

from typing import Any, NamedTuple, Self

import numpy as np

from streamscale.arrays import NONE, Floats, Ints
from streamscale.native import startup
from streamscale.native.compiler import kernel
from streamscale.rollback import Rollback
from streamscale.stats.numeric import NumericStatistic, variance_error
from streamscale.stats.rowwise import commit_moments
from streamscale.stats.summarize import summarize
from streamscale.stats.welford import combine, empty_table, is_finite, read, write
from streamscale.storage import MOST_ROWS, require
from streamscale.table.block import Block
from streamscale.table.features import Match
from streamscale.table.schema import Names


class MomentArrays(NamedTuple):
    table: Floats
    rows: Ints


class RunningMoments(NumericStatistic):
    """The order of the rows does not matter, so a chunk is summarized first and then merged in."""

    takes_sparse = True
    shortest_run = 2

    def _allocate(self, capacity: int) -> Any:
        return MomentArrays(empty_table(capacity), np.zeros(1, np.int64))

    def _update_at_once(
        self, block: Block, match: Match, weights: Floats | None, rollback: Rollback
    ) -> bool:
        self.reserve_within(rollback, match, block.n_rows)
        position = add_chunk(self.arrays, block, match.slots, weights)
        if position != NONE and block.sparse is not None:  # Row by row, it would be made dense.
            column = block.sparse[:, [position]].toarray()[:, 0]
            row = int(np.nanargmax(np.where(weights is None or weights > 0, abs(column), 0)))
            raise variance_error(column[row], block.name_at(position), row)
        return position == NONE

    def merge(self, other: Self, match: Match, names: Names) -> None:
        self.reserve(match, 0)
        add_statistic(self.arrays, other, match.slots, names)


def add_chunk(arrays: Any, block: Block, slots: Ints, weights: Floats | None) -> int:
    """Merge a chunk's moments in. Return the position of a column that would overflow, or NONE.
    The caller must be able to undo this, since Ctrl-C may cut it short."""
    n_rows = block.n_rows if weights is None else int(np.count_nonzero(weights))
    merge = startup.quickest(merge_in, 2e-5 * len(slots))
    return merge(arrays.table, arrays.rows, slots, summarize(block, weights), n_rows)


def add_statistic(arrays: Any, other: NumericStatistic, slots: Ints, names: Names) -> None:
    add_table(arrays, other.arrays.table[: len(slots)].copy(), other.rows, slots, names)


def add_table(arrays: Any, table: Floats, n_rows: int, slots: Ints, names: Names) -> None:
    """Merge in the moments of some rows, and spoil their `table`."""
    require(arrays.rows[0] + n_rows <= MOST_ROWS, "together they have too many rows to count")
    if (at := merge_in(arrays.table, arrays.rows, slots, table, n_rows)) != NONE:
        raise variance_error(read(table, at).mean, names[at], None)


@kernel
def merge_in(table: Floats, rows: Ints, slots: Ints, staged: Floats, n_rows: int) -> int:
    """Return the position of a column that would overflow, and then change nothing; or NONE."""
    for position in range(len(slots)):
        moments = combine(read(table, slots[position]), read(staged, position))
        if not is_finite(moments):
            return position
        write(staged, position, moments)
    commit_moments(table, slots, staged)
    rows[0] += n_rows
    return NONE
