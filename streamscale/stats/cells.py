"""A numeric statistic for many groups at once, in which each group's column is a *cell*.

A cell is just a slot. But a window must keep the rows of the cell's own group, and the sketches of
many groups must share their memory.
"""

from typing import NamedTuple

import numpy as np

from streamscale.arrays import NONE, Floats, Ints
from streamscale.native.compiler import helper, kernel
from streamscale.stats import rowwise
from streamscale.stats.numeric import Description, NumericStatistic
from streamscale.stats.quantiles import QuantileSketches
from streamscale.stats.rowwise import Run, StagedRow
from streamscale.stats.sketch import MOST_KNOTS
from streamscale.stats.welford import EMPTY, empty_table, write
from streamscale.stats.window import Ring, WindowMoments, are_safe, learn_run_in, rebuild
from streamscale.storage import Document, require, saved_count, saved_counts, saved_floats

_MOST_CELLS = 10_000_000
_KNOTS_OF_ALL_CELLS = 1 << 23  # They take 200 MB.
_FEWEST_KNOTS = 64
_BYTES_OF_ALL_WINDOWS = 1 << 31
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

    def learn_run(self, run: Run, trace: Floats) -> int:
        return learn_run_in(_ring(self, run.slot), run, trace)

    def clear(self, slot: int) -> None:
        write(self.table, slot, EMPTY)
        self.own_rows[slot, 0] = 0


@helper
def _ring(rings: CellRings, cell: int) -> Ring:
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


@helper
def _one(row: StagedRow, position: int) -> StagedRow:
    own = slice(position, position + 1)
    return StagedRow(row.values[own], _ONLY_SLOT, row.weight, row.staged[own], row.time)


class _CellWindows(NumericStatistic):
    forgets = needs_order = True

    def __init__(self, size: int) -> None:
        self.shortest_run = 2 * size
        super().__init__(size)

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

    def _places(self, own_rows: Ints) -> tuple[Ints, Ints]:
        """Return the cell and the place of each value that is kept, oldest first in each cell."""
        sizes = own_rows.clip(max=self.parameters[0])
        rows = np.arange(sizes.sum()) + (own_rows - sizes.cumsum()).repeat(sizes)
        return np.arange(len(sizes)).repeat(sizes), rows % self.parameters[0]

    def export(self, width: int) -> Document:
        own_rows = self.arrays.own_rows[:width, 0].copy()
        places = self._places(own_rows)
        values, weights = self.arrays.values[..., 0][places], self.arrays.weights[places]
        return {"rows": self.rows, "own_rows": own_rows, "values": values, "weights": weights}

    def restore(self, saved: Document, width: int) -> None:
        own_rows = saved_counts(saved, "own_rows", width)
        total = int(own_rows.clip(max=self.parameters[0]).sum())
        weights = saved_floats(saved, "weights", total)
        require((weights > 0).all(), "a weight is not positive")
        self.arrays = rings = self._allocate(width)
        rings.rows[0], rings.own_rows[:, 0] = saved_count(saved, "rows"), own_rows
        places = self._places(own_rows)
        rings.values[..., 0][places] = saved_floats(saved, "values", total, null=np.nan)
        rings.weights[places] = weights
        _rebuild_all(rings)
        require(are_safe(rings.table), "a variance is past float64")


@kernel
def _rebuild_all(rings: CellRings) -> None:
    for cell in range(len(rings.table)):
        rebuild(_ring(rings, cell))
