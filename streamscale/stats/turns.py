"""Learning the rows of a chunk in turn, alone or by group, and scaling each as it is learned."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from streamscale import threads
from streamscale.arrays import NONE, Flags, Floats, Ints, read_only
from streamscale.errors import TOO_LARGE, CellError, overflow_error
from streamscale.native.compiler import kernel
from streamscale.stats import rowwise
from streamscale.stats.rowwise import StagedRow
from streamscale.stats.welford import empty_table
from streamscale.table.block import Block
from streamscale.table.panels import is_large

_FEW_ROWS = 256


class Learner(Protocol):
    """What this module needs of a `NumericStatistic`."""

    arrays: Any
    has_small_slots: bool

    def arrays_for_peeking(self) -> Any: ...
    def arrays_at(self, slots: Ints) -> Any: ...
    def put(self, slots: Ints, arrays: Any) -> None: ...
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
        return self._make(part[rows] if isinstance(part, np.ndarray) else part for part in self)


def learn_in_turn(statistic: Learner, block: Block, slots: Ints, rows: Rows) -> None:
    """Learn a chunk in slots that have room for it. After an error, they must be restored."""
    for start, stop in block.batches(0, block.n_rows):
        part = range(start, stop)
        own = rows.at(slice(start, stop))
        _learn_part(statistic, block, part, block.row_major(start, stop), slots[None], None, own)


def learn_by_group(statistic: Learner, block: Block, cells: Ints, counts: Ints, rows: Rows) -> None:
    """`cells` has for each group the slot of each column, and `counts` the rows that it has
    learned, which are kept up to date."""
    is_long = block.n_rows > max(_FEW_ROWS, 2 * len(cells)) and block.width
    if is_long and statistic.has_small_slots and _by_column(statistic, block, cells, counts, rows):
        return
    # Each group gets its rows in their order, and its cells stay in the cache meanwhile.
    order, columns = np.argsort(np.asarray(rows.codes), kind="stable"), block.columns()
    for start, stop in block.batches(0, block.n_rows):
        part, matrix = order[start:stop], np.empty((stop - start, block.width))
        for position, column in enumerate(columns):
            matrix[:, position] = column[part]
        own = rows.at(part)
        if rows.results is not None:  # One layout needs only one kernel.
            own = own._replace(results=np.empty_like(matrix))
        _learn_part(statistic, block, part, read_only(matrix), cells, counts, own)
        if rows.results is not None:
            rows.results[part] = own.results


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
    while True:
        arrays = statistic.arrays if rows.observer is None else statistic.arrays_for_peeking()
        index, at = _learn_rows(
            arrays, matrix, start, cells, counts, staged, *_complete(rows, matrix)
        )
        if index == NONE:
            return
        slots, time = (
            cells[0 if rows.codes is None else rows.codes[index]],
            0 if rows.times is None else int(rows.times[index]),
        )
        try:
            if rows.results is not None and np.isinf(rows.results[index, at]):
                raise overflow_error(matrix[index, at], TOO_LARGE, at, None)
            statistic.make_room_or_raise(StagedRow(matrix[index], slots, 1.0, staged, time), at)
        except CellError as error:
            column = None if error.column is None else block.name_at(at)
            raise error.at(column, int(numbers[index])) from None
        start = index


def _complete(rows: Rows, matrix: Any) -> Rows:
    """Give rows their weights, so that one kernel serves with and without sample weights."""
    weights = np.ones(len(matrix)) if rows.weights is None else np.array(rows.weights)
    return rows._replace(weights=weights)


def _by_column(statistic: Learner, block: Block, cells: Ints, counts: Ints, rows: Rows) -> bool:
    """Learn a column at a time, so that its cells stay in the cache and threads can share the work.
    If a value is refused, change nothing and return False."""
    columns, own_slots = block.columns(), np.arange(len(cells))[:, None].copy()
    rows = _complete(rows, columns[0])

    def work(position: int) -> tuple[Any, Ints] | None:
        arrays, own_counts = statistic.arrays_at(cells[:, position]), counts.copy()
        arrays = arrays._replace(rows=arrays.rows.copy())
        values = read_only(np.ascontiguousarray(columns[position], np.float64)[:, None])
        own = rows._replace(
            results=None if rows.results is None else rows.results[:, position, None]
        )
        refused, _ = _learn_rows(arrays, values, 0, own_slots, own_counts, empty_table(1), *own)
        return (arrays, own_counts) if refused == NONE else None

    learned = list(filter(None, threads.run_all(work, range(block.width), is_large(block.panels))))
    if len(learned) < block.width:
        return False
    for position, (arrays, own_counts) in enumerate(learned):
        statistic.put(cells[:, position], arrays)
        counts[:] = own_counts
    return True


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
