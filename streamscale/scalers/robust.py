"""`RobustScaler`: scaling by statistics that outliers do not move."""

from collections.abc import Sequence
from typing import NamedTuple, cast

from streamscale import settings
from streamscale.arrays import Floats
from streamscale.scalers.base import Scaler
from streamscale.scalers.formula import AffineStep, symmetric_clip
from streamscale.stats.quantiles import QuantileSketches, SketchSettings
from streamscale.stats.rowwise import Summary
from streamscale.table.missing import Na
from streamscale.table.schema import Names


class RobustFormula(NamedTuple):
    with_centering: bool
    with_scaling: bool

    def center(self, column: Summary) -> tuple[float, float]:
        return column.median if self.with_centering else 0.0, 0.0

    def scale(self, column: Summary) -> float:
        return column.upper_quantile - column.lower_quantile if self.with_scaling else 1.0

    def fill(self, column: Summary) -> tuple[float, float]:
        return column.median, 0.0


class RobustScaler(Scaler):
    """Scale to (x - median) / IQR, in one pass and in at most 48 kB a column.

    The quantiles of a column are exact up to 2,047 distinct values, and estimated beyond that.
    Sample weights must be whole numbers.

    Parameters
    ----------
    quantile_range : The two percentiles whose distance is the divisor.
    with_centering : Subtract the median.
    with_scaling : Divide by the quantile range.
    clip : Keep the results between -clip and clip.
    columns : The features to scale. The other columns of a frame or dict pass through.
    impute : Fill in a missing value with the column's median before scaling.
    na : Values that mean missing, such as -999: one, a list, or a dict of them by column.
    axis : Where an array has its features, such as 1 for images of shape (N, C, H, W).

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
        na: Na = None,
        axis: int = -1,
    ) -> None:
        self.quantile_range = quantile_range
        self.with_centering = with_centering
        self.with_scaling = with_scaling
        self.clip = clip
        self.columns = columns
        self.impute = impute
        self.na = na
        self.axis = axis

    def _step(self) -> AffineStep:
        formula = RobustFormula(
            settings.flag("with_centering", self.with_centering),
            settings.flag("with_scaling", self.with_scaling),
        )
        shares = settings.shares("quantile_range", self.quantile_range)
        return AffineStep(
            QuantileSketches(SketchSettings(*shares)),
            formula,
            clip=symmetric_clip(self.clip),
            keeps_zeros=not formula.with_centering,
            is_centered=formula.with_centering,
        )

    @property
    def center_(self) -> Floats | None:
        """The median, or None without `with_centering`."""
        median = self._description().others["median"]
        return median if self.with_centering else None

    @property
    def scale_(self) -> Floats | None:
        """The divisor: the quantile range, or 1 where that is 0. None without `with_scaling`."""
        divisor = self._divisors()
        return divisor if self.with_scaling else None


def quantiles_of(scaler: RobustScaler, shares: Sequence[float]) -> Floats:
    """Return any quantiles of what a scaler learned: a row for each, with a value a feature."""
    sketches = cast(QuantileSketches, cast(AffineStep, scaler.state).statistic)
    return sketches.at(shares, scaler.n_features_in_).T
