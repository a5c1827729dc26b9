"""Scaling by statistics that outliers do not move."""

import math
from typing import Any

import numpy as np

from streamscale import settings
from streamscale.arrays import Floats, Ints
from streamscale.errors import CellError, SettingsError
from streamscale.inputs.block import Names
from streamscale.scalers.base import Scaler
from streamscale.scalers.formula import MEDIAN, NONE, QUANTILE_RANGE, Recipe
from streamscale.scalers.state import Blueprint
from streamscale.stats import welford
from streamscale.stats.quantiles import Quantiles

_HEAVIEST = 1_000_000


class RobustScaler(Scaler):
    """Scale to (x - median) / IQR, in one pass and in 48 kB a column.

    The quantiles of a column are exact up to 2,047 distinct values, and estimated beyond that.
    Sample weights must be whole numbers.

    Parameters
    ----------
    quantile_range : The two percentiles whose distance is the divisor.
    with_centering : Subtract the median.
    with_scaling : Divide by the quantile range.
    clip : A bound on the size of the result.
    columns : The features to scale. The other columns of a frame or dict pass through.
    impute : Scale a missing value as the column's median.

    Examples
    --------
    >>> scaler = RobustScaler().partial_fit([[1], [2], [3]]).partial_fit([[4], [1e9]])
    >>> scaler.center_, scaler.scale_
    (array([3.]), array([2.]))
    """

    def __init__(
        self,
        *,
        quantile_range: tuple[float, float] = (25.0, 75.0),
        with_centering: bool = True,
        with_scaling: bool = True,
        clip: float | None = None,
        columns: Names | None = None,
        impute: bool = False,
    ) -> None:
        self.quantile_range = quantile_range
        self.with_centering = with_centering
        self.with_scaling = with_scaling
        self.clip = clip
        self.columns = columns
        self.impute = impute

    def _recipe(self) -> Recipe:
        bound = math.inf if self.clip is None else settings.positive("clip", self.clip)
        return Recipe(
            centre=MEDIAN if settings.flag("with_centering", self.with_centering) else NONE,
            divisor=QUANTILE_RANGE if settings.flag("with_scaling", self.with_scaling) else NONE,
            floor=-bound,
            ceiling=bound,
            imputed=MEDIAN,
        )

    def _statistic(self) -> Blueprint:
        low, high = settings.interval("quantile_range", self.quantile_range)
        if low < 0 or high > 100:
            raise SettingsError(
                f"quantile_range must lie between 0 and 100, got {self.quantile_range!r}"
            )
        return Blueprint(Quantiles, (low / 100, high / 100))

    def _check_weights(self, weights: Any) -> None:
        if len(rows := np.flatnonzero((weights % 1 != 0) | (weights > _HEAVIEST))):
            problem = (
                f"RobustScaler counts rows, so a sample weight must be a whole number up to "
                f"{_HEAVIEST:,}, got {np.ravel(weights)[rows[0]]}"
            )
            raise CellError(problem, None, int(rows[0]) if np.ndim(weights) else None)

    @property
    def center_(self) -> Floats | None:
        """The median. None without `with_centering`."""
        median = self._field(welford.MEDIAN)
        return median if self.with_centering else None

    @property
    def scale_(self) -> Floats | None:
        """The divisor: the quantile range, or 1 where that is 0. None without `with_scaling`."""
        divisor = self._divisor()
        return divisor if self.with_scaling else None

    def _summary(self) -> dict[str, Floats | Ints]:
        median, spread = self._field(welford.MEDIAN), self._field(welford.QUANTILE_RANGE)
        return super()._summary() | {"median": median, "iqr": spread}
