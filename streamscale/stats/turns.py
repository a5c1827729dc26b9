"""Learning the rows of a chunk in turn, alone or by group, and scaling each as it is learned."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from streamscale.arrays import NONE, Flags, Floats, Ints, read_only
from streamscale.errors import TOO_LARGE, CellError, overflow_error
from streamscale.native.compiler import kernel
from streamscale.stats import rowwise
from streamscale.stats.rowwise import StagedRow
from streamscale.stats.welford import empty_table
from streamscale.table.block import Block


class Learner(Protocol):
    """What this module needs of a `NumericStatistic`."""

    arrays: Any

    def arrays_for_peeking(self) -> Any: ...
    def make_room_or_raise(self, row: StagedRow, position: int) -> None: ...


class Rows(NamedTuple):
    """What goes with the numbers of a chunk. Each array has an entry for each row."""

    weights: Floats | None = None
    times: Ints | None = None
    # If there is an observer, as `rowwise` describes it, it fills in `results`.
    observer: Any = None
    results: Floats | None = None
    codes: Ints | None = None  # The row's group, among those of the chunk.
    restarts: Flags | None = None  # Whether the group has expired just before this row.

    def at(self, rows: slice | Ints) -> "Rows":
        parts: Any = [part[rows] if isinstance(part, np.ndarray) else part for part in self]
        return Rows(*parts)


def learn_in_turn(statistic: Learner, block: Block, slots: Ints, rows: Rows) -> None:
    """Learn a chunk in slots that have room for it. After an error, they must be restored."""
    for start, stop in block.batches(0, block.n_rows):
        part = range(start, stop)
        own = rows.at(slice(start, stop))
        _learn_part(statistic, block, part, block.row_major(start, stop), slots[None], None, own)


def learn_by_group(statistic: Learner, block: Block, cells: Ints, counts: Ints, rows: Rows) -> None:
    """`cells` has for each group the slot of each column, and `counts` the rows that it has
    learned, which are kept up to date."""
    # Each group gets its rows in their order, and its cells stay in the cache meanwhile.
    order, columns = order_by_group(rows, len(cells)), block.columns()
    for start, stop in block.batches(0, len(order)):
        part, matrix = order[start:stop], np.empty((stop - start, block.width))
        for position, column in enumerate(columns):
            matrix[:, position] = column[part]
        own = rows.at(part)
        if rows.results is not None:  # One layout needs only one kernel.
            own = own._replace(results=np.empty_like(matrix))
        _learn_part(statistic, block, part, read_only(matrix), cells, counts, own)
        if rows.results is not None:
            rows.results[part] = own.results


def order_by_group(rows: Rows, n_groups: int) -> Ints:
    """Return the rows that weigh more than 0, group by group."""
    codes = np.asarray(rows.codes, np.min_scalar_type(n_groups))  # NumPy sorts small types faster.
    order = np.argsort(codes, kind="stable")
    return order if rows.weights is None else order[rows.weights[order] > 0]


def _learn_part(
    statistic: Learner,
    block: Block,
    numbers: range | Ints,
    matrix: Floats,
    cells: Ints,
    counts: Ints | None,
    rows: Rows,
) -> None:
    """`numbers` says where in the block the rows of `matrix` are."""
    staged, start = empty_table(block.width), 0
    # With weights of 1, one kernel serves with and without sample weights.
    weights = np.ones(len(matrix)) if rows.weights is None else np.array(rows.weights)
    while True:
        arrays = statistic.arrays if rows.observer is None else statistic.arrays_for_peeking()
        index, at = _learn_rows(arrays, matrix, start, cells, counts, staged, weights, *rows[1:])
        if index == NONE:
            return
        slots = cells[0 if rows.codes is None else rows.codes[index]]
        time = 0 if rows.times is None else int(rows.times[index])
        try:
            if rows.results is not None and np.isinf(rows.results[index, at]):
                raise overflow_error(matrix[index, at], TOO_LARGE, at, None)
            statistic.make_room_or_raise(StagedRow(matrix[index], slots, 1.0, staged, time), at)
        except CellError as error:
            column = None if error.column is None else block.name_at(at)
            raise error.at(column, int(numbers[index])) from None
        start = index


@kernel
def _learn_rows(
    arrays: Any,
    matrix: Floats,
    start: int,
    cells: Ints,
    counts: Ints | None,
    staged: Floats,
    weights: Any,
    times: Ints | None,
    observer: Any,
    results: Floats | None,
    codes: Ints | None,
    restarts: Flags | None,
) -> tuple[int, int]:
    """Return the row and the position of a value that stopped it, or NONE twice."""
    for index in range(start, len(matrix)):
        if weights[index] == 0.0:
            continue
        group: Any = np.uint64(0 if codes is None else codes[index])  # It needs no test for a sign.
        if counts is not None:
            if restarts is not None and restarts[index]:
                counts[group] = 0
                for slot in cells[group]:
                    rowwise.clear(arrays, slot)
            # A statistic that forgets uses its row count as a clock, so give it the group's count.
            arrays.rows[0] = counts[group]
        time = 0 if times is None else times[index]
        row = StagedRow(matrix[index], cells[group], weights[index], staged, time)
        own = weights if results is None else results[index]  # Only an observer uses it.
        position = rowwise.stage_observed(arrays, row, observer, own)
        if position != NONE:
            return index, position
        rowwise.commit_observed(arrays, row, observer, own)
        if counts is not None:
            counts[group] += 1
    return NONE, NONE
