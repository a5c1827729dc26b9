"""`Clipper`: each value is held between two learned quantiles."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamscale import settings
from streamscale.arrays import Floats, Records
from streamscale.scalers.functions.affine import IDENTITY, Affine, Coefficients
from streamscale.scalers.numeric import NumericTransformer
from streamscale.scalers.step import NumericStep
from streamscale.stats.numeric import Description
from streamscale.stats.quantiles import QuantileSketches, SketchSettings
from streamscale.steps.function import Inputs
from streamscale.steps.rows import RowFunction
from streamscale.table.missing import Na
from streamscale.table.schema import Names


@dataclass(eq=False, repr=False)
class ClipStep(NumericStep):
    def function_of(self, statistic: QuantileSketches, inputs: Inputs) -> Affine:
        tracked = statistic.arrays.tracked[: inputs.features.width]
        lower, median, upper = (
            np.where(inputs.has_values, tracked[key], 0.0) for key in ("lower", "median", "upper")
        )
        # Equal bounds would erase a column that is nearly always one value, such as 0.
        is_flat = inputs.has_values & (lower == upper)
        lower, upper = np.where(is_flat, -np.inf, lower), np.where(is_flat, np.inf, upper)
        no_fill = 0.0 if self.impute else math.nan
        fill = median.clip(lower, upper) + no_fill
        own = np.broadcast_arrays(*IDENTITY._replace(floor=lower, ceiling=upper, fill=fill))
        unlearned = IDENTITY._replace(floor=0.0, ceiling=0.0, fill=no_fill)
        return Affine(inputs, Coefficients(*np.array(own)), self.impute, unlearned)

    def live_function_of(self, statistic: QuantileSketches) -> RowFunction:
        function = _LiveBounds(statistic.arrays.tracked, self.impute)
        return RowFunction(function, statistic.weights, self.impute)

    def summary_fields(
        self, description: Description, function: Callable[[], Any]
    ) -> dict[str, Any]:
        bounds = function().parameters
        fields = {key: values for key, values in description.summary().items() if key != "iqr"}
        return fields | {"lower": bounds.floor, "upper": bounds.ceiling}


class _LiveBounds(NamedTuple):
    tracked: Records
    impute: bool

    def mapped(self, slot: int, x: float) -> float:
        own = self.tracked[slot]
        x = own.median if self.impute and math.isnan(x) else x
        if own.lower == own.upper:
            return x
        return float(own.lower if x < own.lower else own.upper if x > own.upper else x)


class Clipper(NumericTransformer):
    """Hold each value between two quantiles of its column, which is also called winsorizing.

    A column whose two quantiles are equal is not clipped, since nothing of it would be left.
    The quantiles are exact up to 2,047 distinct values a column, and estimated beyond that. Sample
    weights must be whole numbers.

    Parameters
    ----------
    quantile_range : The percentiles of the lower and the upper bound.
    columns : The features to clip. The other columns of a frame or dict pass through.
    impute : Fill in a missing value with the column's median.
    na : Values that mean missing, such as -999: one, a list, or a dict of them by column.
    axis : Where an array has its features, such as 1 for images of shape (N, C, H, W).

    Examples
    --------
    >>> Clipper(quantile_range=(25, 75)).fit_transform([[1], [2], [3], [4], [100]]).ravel()
    array([2., 2., 3., 4., 4.])
    """

    def __init__(
        self,
        *,
        quantile_range: tuple[float, float] = (1.0, 99.0),
        columns: Names | None = None,
        impute: bool = False,
        na: Na = None,
        axis: int = -1,
    ) -> None:
        self.quantile_range = quantile_range
        self.columns = columns
        self.impute = impute
        self.na = na
        self.axis = axis

    def _step(self) -> ClipStep:
        shares = settings.shares("quantile_range", self.quantile_range)
        return ClipStep(QuantileSketches(SketchSettings(*shares, fine_tails=True)))

    @property
    def bounds_(self) -> Floats:
        """The lower bound of each feature, and in a second row the upper."""
        fields = self.state.summary().fields
        return np.where(self.state.has_values(), [fields["lower"], fields["upper"]], np.nan)
