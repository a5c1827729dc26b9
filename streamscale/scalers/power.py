"""`PowerTransformer`: the power of a column that makes it most like a normal one."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from streamscale import settings
from streamscale.arrays import Floats, read_only
from streamscale.errors import DataError
from streamscale.scalers.functions.likelihood import fit_powers
from streamscale.scalers.functions.power import PowerFunction, Powers
from streamscale.scalers.numeric import NumericTransformer
from streamscale.scalers.step import NumericStep
from streamscale.stats.numeric import Description
from streamscale.stats.quantiles import QuantileSketches, SketchSettings
from streamscale.steps.function import Inputs
from streamscale.table.schema import Names

# If the spread of the results is below this share of their size, few of their digits differ.
_LEAST_SPREAD = 1e-12


@dataclass(eq=False, repr=False)
class PowerStep(NumericStep):
    shift: float  # It is 1 for Yeo-Johnson, and 0 for Box-Cox.
    standardize: bool

    def function_of(self, statistic: QuantileSketches, inputs: Inputs) -> PowerFunction:
        width = inputs.features.width
        description = statistic.describe(width)
        fit = fit_powers(statistic.knots(width), description.others["median"], self.shift)
        fill = np.full(width, 0.0 if self.impute else np.nan)
        ends = np.array([description.moments.min, description.moments.max])
        powers = Powers(self.shift, *map(read_only, (*fit, fill, *ends)))
        if not self.standardize:
            powers = _without_standardizing(powers, inputs)
        return PowerFunction(inputs, powers, self.impute)

    def summary_fields(
        self, description: Description, function: Callable[[], Any]
    ) -> dict[str, Any]:
        return description.summary() | {"lambda": function().powers.power}


def _without_standardizing(relative: Powers, inputs: Inputs) -> Powers:
    """Return the plain transform, which takes 0 (Yeo-Johnson) or 1 (Box-Cox) to 0."""
    from scipy.special import boxcox

    shift, power, origin = relative.shift, relative.power, relative.origin
    own_power, base = np.where(origin < 0, 2 - power, power), abs(origin) + shift
    with np.errstate(over="ignore", invalid="ignore"):
        # A plain result is `offset + factor * y`, where y is the one relative to the origin.
        offset, factor = np.where(origin < 0, -1, 1) * boxcox(base, own_power), base**own_power
        fill = relative.fill + offset + factor * relative.mean
        is_flat = factor * relative.std < _LEAST_SPREAD * abs(offset)
    if (
        len(slots := np.flatnonzero(is_flat & (relative.min < relative.max)))
        and not inputs.is_snapshot
    ):
        names = inputs.features.names
        where = "a column" if names is None else f"column {names[slots[0]]!r}"
        raise DataError(
            f"without standardizing, the power leaves the results of {where} so close that float64 "
            "can hardly tell them apart, nor turn them back; set standardize=True"
        )
    zeros = np.zeros(len(power))
    origin, mean, std, fill = map(read_only, (zeros + 1 - shift, zeros, zeros + 1, fill))
    return relative._replace(origin=origin, mean=mean, std=std, fill=fill)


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
    ) -> None:
        self.method = method
        self.standardize = standardize
        self.columns = columns
        self.impute = impute

    def _step(self) -> PowerStep:
        method = settings.choice("method", self.method, ("yeo-johnson", "box-cox"))
        statistic = QuantileSketches(
            SketchSettings(fine_tails=True, is_positive=method == "box-cox")
        )
        standardize = settings.flag("standardize", self.standardize)
        return PowerStep(statistic, float(method == "yeo-johnson"), standardize)

    @property
    def lambdas_(self) -> Floats:
        """The maximum likelihood estimate of each feature's power. It is 1 for a constant one."""
        return np.array(cast(PowerFunction, self.state.function()).powers.power)
