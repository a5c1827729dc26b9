"""A scaler's fast path for dict rows. It gives the same bits as a chunk of that one row."""

from typing import Any

import numpy as np

from streamscale.arrays import Floats, Ints, read_only
from streamscale.inputs.block import Names
from streamscale.inputs.rows import RowPlan
from streamscale.native.compiler import row_kernel
from streamscale.scalers.formula import Scaling, scale_values
from streamscale.stats import rowwise
from streamscale.stats.numeric import NumericStatistic
from streamscale.stats.welford import empty_table


class LearningPlan(RowPlan):
    """`learn()` learns the loaded row with `weight`, or else declines and changes nothing."""

    def __init__(self, keys: Names, names: Names, slots: Ints, statistic: NumericStatistic) -> None:
        super().__init__(keys, names)
        self.statistic, self.weight = statistic, np.ones(1)
        matrix, staged = read_only(self.values[None]), empty_table(len(slots))
        self.learn = rowwise.learn_rows.bind(statistic.arrays, matrix, slots, self.weight, staged)


class ScalingPlan(RowPlan):
    """`scale()` scales the loaded values in place, and tells whether it could."""

    def __init__(
        self, keys: Names, names: Names, slots: Ints, statistic: NumericStatistic, scaling: Scaling
    ) -> None:
        super().__init__(keys, names)
        self.scale = _scale_in_place.bind(scaling, statistic.arrays, slots, self.values)


@row_kernel
def _scale_in_place(scaling: Scaling, arrays: Any, slots: Ints, values: Floats) -> bool:
    return scale_values(scaling, arrays, slots, values, values)
