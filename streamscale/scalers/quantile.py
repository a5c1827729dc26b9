"""`QuantileTransformer`: each value becomes its rank, or the normal score of that rank."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamscale import settings
from streamscale.arrays import Floats, read_only
from streamscale.native.compiler import helper
from streamscale.native.search import count_below
from streamscale.scalers.functions.ranks import RankFunction, Ranks, rank_between
from streamscale.scalers.numeric import NumericTransformer
from streamscale.scalers.online import Online
from streamscale.scalers.step import NumericStep
from streamscale.stats.quantiles import QuantileSketches, SketchArrays, SketchSettings, sketch_at
from streamscale.stats.rowwise import StagedRow
from streamscale.stats.sketch import count_before
from streamscale.stats.welford import read
from streamscale.steps.function import Inputs
from streamscale.steps.rows import RowFunction, mapped, to_normal_scores
from streamscale.table.missing import Na
from streamscale.table.schema import Names


@dataclass(eq=False, repr=False)
class RankStep(NumericStep):
    is_normal: bool

    def function_of(self, statistic: QuantileSketches, inputs: Inputs) -> RankFunction:
        width = inputs.features.width
        starts, values, at, between = statistic.knots(width)
        # The knots of all slots lie end to end, so one running count of values serves them all.
        running, n_knots = np.append(0, (at + between).cumsum()), np.diff(starts)
        in_earlier_slots, in_own_slot = running[starts[:-1]], np.diff(running[starts])
        # Among n values, the ranks go from 0 to n - 1. The ties at a knot span from low to high.
        last_rank = np.maximum(in_own_slot - 1, 1).repeat(n_knots)
        high = running[1:] - 1 - in_earlier_slots.repeat(n_knots)
        low = high - at + 1
        fill = statistic.describe(width).others["median"] if self.impute else np.full(width, np.nan)
        arrays = starts, values, low / last_rank, high / last_rank, fill
        return RankFunction(inputs, Ranks(*map(read_only, arrays)), self.impute, self.is_normal)

    def live_function_of(self, statistic: QuantileSketches) -> RowFunction:
        function = _LiveRanks(statistic.arrays, self.impute)
        return RowFunction(function, statistic.weights, self.impute, self.is_normal)

    def observer(self, online: Online) -> Any:
        return _OnlineRanks(self.impute, online)

    def finish(self, results: Floats) -> None:
        if self.is_normal:
            to_normal_scores(results)


class _OnlineRanks(NamedTuple):
    impute: bool
    online: Online

    def before_commit(self, arrays: SketchArrays, row: StagedRow, results: Floats) -> None:
        for position in range(len(results)):
            results[position] = _rank(self, arrays, row, position) if self.online.is_left else 0.0

    def after_commit(self, arrays: SketchArrays, row: StagedRow, results: Floats) -> None:
        for position in range(0 if self.online.is_left else len(results)):
            results[position] = _rank(self, arrays, row, position)


@helper
def _rank(ranks: _OnlineRanks, arrays: SketchArrays, row: StagedRow, position: int) -> float:
    slot = row.slots[position]
    if read(arrays.table, slot).present < ranks.online.min_periods:
        return math.nan
    return mapped(_LiveRanks(arrays, ranks.impute), slot, row.values[position])


class _LiveRanks(NamedTuple):
    """It gives what `Ranks` would, but works out only the ranks of the two knots around a value."""

    arrays: SketchArrays
    impute: bool

    def mapped(self, slot: int, x: float) -> float:
        if math.isnan(x):
            if not self.impute:
                return x
            x = self.arrays.tracked[slot].median
        sketch = sketch_at(self.arrays, slot)
        values, n_knots = sketch.values, sketch.header[0].knots
        if x <= values[0]:
            return 0.0
        if x >= values[n_knots - 1]:
            return 1.0
        knot, last_rank = count_below(values, n_knots, x), sketch.header[0].total - 1
        before = count_before(sketch, knot)
        first_tie = before + sketch.between[knot]
        low, high = first_tie / last_rank, (first_tie + sketch.at[knot] - 1) / last_rank
        return rank_between(x, values[knot - 1], (before - 1) / last_rank, values[knot], low, high)


class QuantileTransformer(NumericTransformer):
    """Turn each value into its rank among those learned, from 0 to 1, or into its normal score.

    Tied values get their middle rank, and a value beyond the learned range gets that of the nearer
    end. Ranks are exact up to 2,047 distinct values a column, and within about 0.001 beyond that.
    Sample weights must be whole numbers.

    Parameters
    ----------
    output_distribution : "uniform" for the rank, or "normal" for its normal score.
    columns : The features to transform. The other columns of a frame or dict pass through.
    impute : Fill in a missing value with the column's median before transforming.
    na : Values that mean missing, such as -999: one, a list, or a dict of them by column.
    axis : Where an array has its features, such as 1 for images of shape (N, C, H, W).

    Examples
    --------
    >>> ranks = QuantileTransformer().partial_fit([[1], [10], [100]]).partial_fit([[1e3], [1e9]])
    >>> ranks.transform([[10], [55], [2e9]]).ravel()
    array([0.25 , 0.375, 1.   ])
    """

    def __init__(
        self,
        *,
        output_distribution: str = "uniform",
        columns: Names | None = None,
        impute: bool = False,
        na: Na = None,
        axis: int = -1,
    ) -> None:
        self.output_distribution = output_distribution
        self.columns = columns
        self.impute = impute
        self.na = na
        self.axis = axis

    def _step(self) -> RankStep:
        given = self.output_distribution
        is_normal = settings.choice("output_distribution", given, ("uniform", "normal")) == "normal"
        return RankStep(QuantileSketches(SketchSettings(fine_tails=True)), is_normal)
