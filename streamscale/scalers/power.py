"""`PowerTransformer`: the power of a column that makes it most like a normal one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from streamscale import settings
from streamscale.arrays import Floats, read_only
from streamscale.scalers.functions.likelihood import fit_powers
from streamscale.scalers.functions.power import PowerFunction, Powers
from streamscale.scalers.numeric import NumericTransformer
from streamscale.scalers.step import NumericStep
from streamscale.stats.numeric import Description
from streamscale.stats.quantiles import QuantileSketches, SketchSettings
from streamscale.steps.function import Inputs
from streamscale.table.missing import Na
from streamscale.table.schema import Names


@dataclass(eq=False, repr=False)
class PowerStep(NumericStep):
    shift: float  # It is 1 for Yeo-Johnson, and 0 for Box-Cox.
    standardize: bool

    def function_of(self, statistic: QuantileSketches, inputs: Inputs) -> PowerFunction:
        width = inputs.features.width
        description = statistic.describe(width)
        medians = description.others["median"]
        bounds = not statistic.is_from_format_1  # Weights were trained on the powers that it had.
        fit = fit_powers(statistic.knots(width), medians, self.shift, self.standardize, bounds)
        fill = np.full(width, 0.0 if self.impute else np.nan)
        if not self.standardize:
            fill, fit = fill + fit.mean, fit._replace(mean=np.zeros(width), std=np.ones(width))
        ends = np.array([description.moments.min, description.moments.max])
        powers = Powers(self.shift, *map(read_only, (*fit, fill, *ends)))
        return PowerFunction(inputs, powers, self.impute)

    def summary_fields(
        self, description: Description, function: Callable[[], Any]
    ) -> dict[str, Any]:
        return description.summary() | {"lambda": function().parameters.power}


class PowerTransformer(NumericTransformer):
    """Take the skew out of each column with a power transform, and then standardize it.

    The power is exact up to 2,047 distinct values a column, and estimated beyond that. Sample
    weights must be whole numbers.

    Parameters
    ----------
    method : "yeo-johnson" takes any value, and "box-cox" only those above 0.
    standardize : Scale the result to mean 0 and standard deviation 1.
    columns : The features to transform. The other columns of a frame or dict pass through.
    impute : Give a missing value the mean of the column's results.
    na : Values that mean missing, such as -999: one, a list, or a dict of them by column.
    axis : Where an array has its features, such as 1 for images of shape (N, C, H, W).

    Examples
    --------
    >>> power = PowerTransformer(method="box-cox").partial_fit([[1], [10]]).partial_fit([[100]])
    >>> power.transform([[1], [10], [100]]).ravel().round(3) + 0
    array([-1.225,  0.   ,  1.225])
    """

    def __init__(
        self,
        *,
        method: str = "yeo-johnson",
        standardize: bool = True,
        columns: Names | None = None,
        impute: bool = False,
        na: Na = None,
        axis: int = -1,
    ) -> None:
        self.method = method
        self.standardize = standardize
        self.columns = columns
        self.impute = impute
        self.na = na
        self.axis = axis

    def _step(self) -> PowerStep:
        method = settings.choice("method", self.method, ("yeo-johnson", "box-cox"))
        sketch = SketchSettings(fine_tails=True, is_positive=method == "box-cox")
        shift = float(method == "yeo-johnson")
        standardize = settings.flag("standardize", self.standardize)
        return PowerStep(QuantileSketches(sketch), shift, standardize, is_centered=standardize)

    @property
    def lambdas_(self) -> Floats:
        """Each feature's most likely power, bounded to keep values distinct, or 1 if constant."""
        return np.array(cast(PowerFunction, self.state.function()).parameters.power)
