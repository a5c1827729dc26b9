"""A numeric statistic for many groups at once, in which each group's column is a *cell*.

A cell is just a slot. But a statistic that forgets must count the rows of the cell's own group,
and the sketches of many groups must share their memory.
"""

from typing import Any, NamedTuple

import numpy as np

from streamscale import threads
from streamscale.arrays import NONE, Floats, Ints, read_only
from streamscale.native.compiler import helper, kernel, row_kernel
from streamscale.stats import rowwise
from streamscale.stats.moments import RunningMoments
from streamscale.stats.numeric import Description, NumericStatistic
from streamscale.stats.quantiles import QuantileSketches
from streamscale.stats.rowwise import StagedRow
from streamscale.stats.sketch import MOST_KNOTS
from streamscale.stats.welford import empty_table, including, is_finite, read, write
from streamscale.stats.window import Ring, WindowMoments
from streamscale.storage import Document, require, saved_count
from streamscale.table.block import Block
from streamscale.table.panels import is_large

_MOST_CELLS = 10_000_000
_KNOTS_OF_ALL_CELLS = 1 << 23  # They take 200 MB.
_FEWEST_KNOTS = 64
_BYTES_OF_ALL_WINDOWS = 1 << 31
_FEW_ROWS = 256
_ONLY_SLOT = np.zeros(1, np.int64)


def cells_for(statistic: NumericStatistic) -> tuple[NumericStatistic, int]:
    """Return an empty statistic of the same kind for cells, and how many cells it may hold."""
    if isinstance(statistic, QuantileSketches):
        return _SharedSketches(*statistic.parameters), _KNOTS_OF_ALL_CELLS // _FEWEST_KNOTS
    if isinstance(statistic, WindowMoments):
        windows = _CellWindows(*statistic.parameters)
        return windows, max(_BYTES_OF_ALL_WINDOWS // windows.bytes_a_cell(), 1)
    return statistic.empty_copy(), _MOST_CELLS


class _SharedSketches(QuantileSketches):
    def _most_knots(self, width: int) -> int:
        each = max(_KNOTS_OF_ALL_CELLS // max(width, 1), _FEWEST_KNOTS)
        # Rounded down to a power of two, it shrinks only when the cells have doubled.
        return min(2 ** (each.bit_length() - 1), MOST_KNOTS)


class CellRings(NamedTuple):
    """The arrays of a `Ring` of one column for each cell, stacked."""

    table: Floats
    rows: Ints
    own_rows: Ints
    values: Floats
    weights: Floats
    head: Floats
    after_stretch: Floats
    after_place: Floats

    def stage(self, row: StagedRow) -> int:
        for position in range(len(row.slots)):
            if rowwise.stage(_ring(self, row.slots[position]), _one(row, position)) != NONE:
                return position
        return NONE

    def commit(self, row: StagedRow) -> None:
        for position in range(len(row.slots)):
            rowwise.commit(_ring(self, row.slots[position]), _one(row, position))


def _ring_of(rings: CellRings, cell: int) -> Ring:
    """Return one cell's window, as views of the stacked arrays."""
    return Ring(
        rings.table[cell : cell + 1],
        rings.own_rows[cell],
        rings.values[cell],
        rings.weights[cell],
        rings.head[cell],
        rings.after_stretch[cell],
        rings.after_place[cell],
    )


_ring = helper(_ring_of)


@helper
def _one(row: StagedRow, position: int) -> StagedRow:
    own = slice(position, position + 1)
    return StagedRow(row.values[own], _ONLY_SLOT, row.weight, row.staged[own])


class _CellWindows(NumericStatistic):
    forgets = True

    def _window(self) -> WindowMoments:
        """Return an empty window of one column."""
        window = WindowMoments(*self.parameters)
        window.widen(1)
        return window

    def bytes_a_cell(self) -> int:
        return sum(array.nbytes for array in self._window().arrays)

    def _allocate(self, capacity: int) -> CellRings:
        _, *others = self._window().arrays
        stacked = [np.zeros((capacity, *array.shape), array.dtype) for array in others]
        return CellRings(empty_table(capacity), np.zeros(1, np.int64), *stacked)

    def describe(self, width: int, rows: Ints | None = None) -> Description:
        return super().describe(width, None if rows is None else rows.clip(max=self.parameters[0]))

    def export(self, width: int) -> Document:
        window, saved = self._window(), []
        for cell in range(width):
            window.arrays = _ring_of(self.arrays, cell)
            saved.append(window.export(1))
        return {"rows": self.rows, "windows": saved}

    def restore(self, saved: Document, width: int) -> None:
        require(len(saved["windows"]) == width, "a group lacks a window")
        self.arrays, window = self._allocate(width), self._window()
        self.arrays.rows[0] = saved_count(saved, "rows")
        for cell, one in enumerate(saved["windows"]):
            window.restore(one, 1)
            for target, array in zip(_ring_of(self.arrays, cell), window.arrays, strict=True):
                target[...] = array


class GroupedRows(NamedTuple):
    """Where the rows of a chunk go."""

    codes: Ints  # For each row, its group among those of the chunk.
    cells: Ints  # For each of those groups, the cell of each of the chunk's columns.
    clocks: Ints  # For each of those groups, the rows that it had learned before.
    weights: Floats


def learn_cells(statistic: NumericStatistic, block: Block, rows: GroupedRows) -> None:
    """Learn a chunk in cells that have room for it. After an error, they must be restored."""
    total = statistic.rows + int(np.count_nonzero(rows.weights))
    if type(statistic) is RunningMoments and block.n_rows > _FEW_ROWS:
        _learn_by_column(statistic, block, rows)
    else:
        _learn_group_by_group(statistic, block, rows)
    statistic.arrays.rows[0] = total


def _learn_group_by_group(statistic: NumericStatistic, block: Block, rows: GroupedRows) -> None:
    """Each group gets its rows in their order, and its cells stay in the cache meanwhile."""
    order, staged = np.argsort(rows.codes, kind="stable"), empty_table(block.width)
    columns = block.columns()
    for start, stop in block.batches(0, block.n_rows):
        part, matrix = order[start:stop], np.empty((stop - start, block.width))
        for position, column in enumerate(columns):
            matrix[:, position] = column[part]
        piece = rows._replace(codes=rows.codes[part], weights=rows.weights[part])
        row, at = _learn_by_row(statistic.arrays, matrix, piece, staged)
        if row != NONE:
            raise statistic.error_for(matrix[row, at], block.name_at(at), int(part[row]))


_learn_row = rowwise.learn_row.compiled


@row_kernel
def _learn_by_row(
    arrays: Any, matrix: Floats, rows: GroupedRows, staged: Floats
) -> tuple[int, int]:
    for row in range(len(matrix)):
        group, weight = rows.codes[row], rows.weights[row]
        # A statistic that forgets uses its row count as a clock, so give it the group's count.
        arrays.rows[0] = rows.clocks[group]
        position = _learn_row(arrays, matrix[row], rows.cells[group], staged, weight)
        if position != NONE:
            return row, position
        rows.clocks[group] += weight > 0.0
    return NONE, NONE


def _learn_by_column(statistic: RunningMoments, block: Block, rows: GroupedRows) -> None:
    """Learn a column at a time, so that its cells stay in the cache and threads can share the work.

    The result is exactly that of learning row by row.
    """
    table, columns = statistic.arrays.table, block.columns()

    def work(position: int) -> int:
        cells = rows.cells[:, position]
        own, values = table[cells], read_only(np.ascontiguousarray(columns[position], np.float64))
        row = _learn_column(own, values, rows.codes, rows.weights)
        table[cells] = own
        return row

    for at, row in enumerate(threads.run_all(work, range(block.width), is_large(block.panels))):
        if row != NONE:
            raise statistic.error_for(columns[at][row], block.name_at(at), row)


@kernel
def _learn_column(table: Floats, values: Floats, codes: Ints, weights: Floats) -> int:
    for row in range(len(values)):
        if weights[row] > 0.0:
            group: Any = np.uint64(codes[row])  # Unsigned, it needs no test for being negative.
            moments = including(read(table, group), values[row], weights[row])
            if not is_finite(moments):
                return row
            write(table, group, moments)
    return NONE
