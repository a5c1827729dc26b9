"""Count, mean, variance, min and max of all rows so far."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from streamscale.arrays import Floats, Ints
from streamscale.errors import CellError
from streamscale.native.compiler import kernel
from streamscale.stats.panels import Panel, column_of
from streamscale.stats.rowwise import keep
from streamscale.stats.sparse import summarize_sparse
from streamscale.stats.statistic import Statistic, unsound
from streamscale.stats.summarize import summarize
from streamscale.stats.welford import MEAN, combine, is_sound, read, single, write


class Moments(Statistic):
    takes_sparse = True

    def learn(self, panels: Sequence[Panel], slots: Ints, weights: Floats | None) -> None:
        position = _absorb(self.table, slots, summarize(panels, weights, len(slots)))
        if position >= 0:
            raise self._refusal(column_of(panels, position), position, slots, weights)
        self._count(panels[0].shape[1], weights)

    def learn_sparse(self, matrix: Any, slots: Ints, weights: Floats | None) -> None:
        position = _absorb(self.table, slots, summarize_sparse(matrix, weights))
        if position >= 0:
            column = matrix[:, [position]].toarray().ravel()
            raise self._refusal(column, position, slots, weights)
        self._count(matrix.shape[0], weights)

    def _count(self, rows: int, weights: Floats | None) -> None:
        self.rows += rows if weights is None else int(np.count_nonzero(weights))

    def _refusal(
        self, column: Floats, position: int, slots: Ints, weights: Floats | None
    ) -> CellError:
        weights = np.ones(len(column)) if weights is None else weights.copy()
        row = _first_unsound(self.table, slots[position], column.astype(np.float64), weights)
        return unsound(column[row], position, row)

    def merge(self, other: Self, slots: Ints) -> None:
        position = _absorb(self.table, slots, other.table[: len(slots)].copy())
        if position >= 0:
            raise unsound(other.table[position, MEAN], position)
        self.rows += other.rows


@kernel
def _absorb(table: Floats, slots: Ints, staged: Floats) -> int:
    """Combine `staged` into the table, or return the position of a column that cannot be."""
    for position in range(len(slots)):
        moment = combine(read(table, slots[position]), read(staged, position))
        if not is_sound(moment):
            return position
        write(staged, position, moment)
    keep(table, slots, staged)
    return -1


@kernel
def _first_unsound(table: Floats, slot: int, column: Floats, weights: Floats) -> int:
    moment = read(table, slot)
    for row in range(len(column)):
        if column[row] == column[row] and weights[row] > 0.0:
            moment = combine(moment, single(column[row], weights[row]))
            if not is_sound(moment):
                return row
    return len(column) - 1
