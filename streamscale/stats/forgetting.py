"""What the statistics that forget share: a chunk is learned in the order of its rows."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from streamscale.arrays import Floats, Ints
from streamscale.errors import DataError
from streamscale.stats import rowwise
from streamscale.stats.panels import Panel, rows_of
from streamscale.stats.statistic import Statistic, unsound

_BATCH_VALUES = 1 << 16


class Forgetting(Statistic):
    def merge(self, other: Self, slots: Ints) -> None:
        raise DataError(
            "scalers that forget (halflife or window_size) cannot be merged: "
            "the order of their rows is unknown"
        )

    def _learn_in_turn(self, panels: Sequence[Panel], slots: Ints, weights: Floats | None) -> None:
        n_rows, size = panels[0].shape[1], _BATCH_VALUES // max(len(slots), 1) + 1
        staged = self.stage_for(len(slots))
        for start in range(0, n_rows, size):
            matrix = rows_of(panels, slice(start, start + size))
            part = np.ones(len(matrix)) if weights is None else weights[start : start + size].copy()
            row, position = rowwise.learn_rows(self.memory, self.rows, matrix, slots, part, staged)
            if row >= 0:
                raise unsound(matrix[row, position], position, start + row)
            self.rows += int(np.count_nonzero(part))
