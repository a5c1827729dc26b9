"""The statistic of most scalers: count, mean, variance, min and max of all rows so far."""

from typing import Any, NamedTuple, Self

import numpy as np

from streamscale.arrays import NONE, Floats, Ints
from streamscale.errors import CellError
from streamscale.inputs.block import Block, Names
from streamscale.inputs.features import Match
from streamscale.native.compiler import kernel
from streamscale.stats.numeric import NumericStatistic, variance_error
from streamscale.stats.rowwise import commit_moments
from streamscale.stats.sparse import summarize_sparse
from streamscale.stats.summarize import summarize
from streamscale.stats.welford import combine, empty_table, including, is_finite, read, write
from streamscale.storage import MOST_ROWS, require


class MomentArrays(NamedTuple):
    table: Floats
    rows: Ints


class RunningMoments(NumericStatistic):
    """The order of the rows does not matter, so a chunk is summarised first and then merged in."""

    takes_sparse = True

    def _allocate(self, capacity: int) -> Any:
        return MomentArrays(empty_table(capacity), np.zeros(1, np.int64))

    def _update_chunk(self, block: Block, match: Match, weights: Floats | None) -> None:
        self.reserve(match, block.n_rows)
        add_chunk(self.arrays, block, match.slots, weights)

    def merge(self, other: Self, match: Match, names: Names) -> None:
        self.reserve(match, 0)
        add_statistic(self.arrays, other, match.slots, names)


def add_chunk(arrays: Any, block: Block, slots: Ints, weights: Floats | None) -> None:
    """Merge a chunk's moments and its count of rows into a statistic's arrays, in one step."""
    staged = (summarize if block.sparse is None else summarize_sparse)(block, weights)
    n_rows = block.n_rows if weights is None else np.count_nonzero(weights)
    position = _merge_in(arrays.table, arrays.rows, slots, staged, int(n_rows))
    if position != NONE:
        raise _error_in_column(arrays.table, slots[position], block, position, weights)


def add_statistic(arrays: Any, other: NumericStatistic, slots: Ints, names: Names) -> None:
    """Do the same for another statistic's moments."""
    require(arrays.rows[0] + other.rows <= MOST_ROWS, "together they have too many rows to count")
    staged = other.arrays.table[: len(slots)].copy()
    position = _merge_in(arrays.table, arrays.rows, slots, staged, other.rows)
    if position != NONE:
        raise variance_error(other.moments(len(slots)).mean[position], names[position], None)


@kernel
def _merge_in(table: Floats, rows: Ints, slots: Ints, staged: Floats, n_rows: int) -> int:
    """Return the position of a column that would overflow, and then change nothing; or NONE."""
    for position in range(len(slots)):
        moments = combine(read(table, slots[position]), read(staged, position))
        if not is_finite(moments):
            return position
        write(staged, position, moments)
    commit_moments(table, slots, staged)
    rows[0] += n_rows
    return NONE


def _error_in_column(
    table: Floats, slot: int, block: Block, position: int, weights: Floats | None
) -> CellError:
    column = block.numbers([position]).row_major(0, block.n_rows)[:, 0].copy()
    weights = np.ones(len(column)) if weights is None else weights.copy()
    row = _first_overflow(table, slot, column, weights)
    return variance_error(column[row], block.name_at(position), row)


@kernel
def _first_overflow(table: Floats, slot: int, column: Floats, weights: Floats) -> int:
    moments = read(table, slot)
    for row in range(len(column)):
        if weights[row] > 0.0:
            moments = including(moments, column[row], weights[row])
            if not is_finite(moments):
                return row
    return len(column) - 1
