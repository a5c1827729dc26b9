"""`MeanNormalizer`: centering on the mean, and dividing by the range."""

from collections.abc import Hashable
from typing import NamedTuple

from streamscale.scalers.base import Scaler
from streamscale.scalers.formula import AffineStep, moments_of_last
from streamscale.settings import Duration
from streamscale.stats.rowwise import Summary
from streamscale.table.missing import Na
from streamscale.table.schema import Names


class MeanFormula(NamedTuple):
    def center(self, column: Summary) -> tuple[float, float]:
        return column.mean, column.mean_low

    def scale(self, column: Summary) -> float:
        return column.max - column.min


class MeanNormalizer(Scaler):
    """Scale to (x - mean) / (max - min).

    Parameters
    ----------
    window_size : Remember only this many of the latest rows, or the rows of a duration.
    time, time_unit : As for `StandardScaler`.
    columns : The features to scale. The other columns of a frame or dict pass through.
    impute : Fill in a missing value with the column's mean before scaling.
    na : Values that mean missing, such as -999: one, a list, or a dict of them by column.
    axis : Where an array has its features, such as 1 for images of shape (N, C, H, W).

    Examples
    --------
    >>> MeanNormalizer().fit_transform([[0], [1], [5]]).ravel()
    array([-0.4, -0.2,  0.6])
    """

    def __init__(
        self,
        *,
        window_size: int | Duration | None = None,
        time: Hashable | None = None,
        time_unit: str = "s",
        columns: Names | None = None,
        impute: bool = False,
        na: Na = None,
        axis: int = -1,
    ) -> None:
        self.window_size = window_size
        self.time = time
        self.time_unit = time_unit
        self.columns = columns
        self.impute = impute
        self.na = na
        self.axis = axis

    def _step(self) -> AffineStep:
        return AffineStep(moments_of_last(self.window_size), MeanFormula(), is_centered=True)
