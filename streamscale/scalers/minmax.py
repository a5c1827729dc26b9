"""`MinMaxScaler`: scaling to a fixed range."""

from collections.abc import Hashable
from typing import NamedTuple, cast

from streamscale import settings
from streamscale.arrays import Floats
from streamscale.scalers.base import Scaler
from streamscale.scalers.formula import UNCLIPPED, AffineStep, moments_of_last
from streamscale.settings import Duration
from streamscale.stats.rowwise import Summary
from streamscale.table.missing import Na
from streamscale.table.schema import Names


class MinMaxFormula(NamedTuple):
    def center(self, column: Summary) -> tuple[float, float]:
        return column.min, 0.0

    def scale(self, column: Summary) -> float:
        return column.max - column.min


class MinMaxScaler(Scaler):
    """Scale to (x - min) / (max - min), stretched over `feature_range`.

    Parameters
    ----------
    feature_range : The two values to which the learned min and max are scaled.
    clip : Keep results inside `feature_range`.
    window_size : Remember only this many of the latest rows, or the rows of a duration.
    time, time_unit : As for `StandardScaler`.
    columns : The features to scale. The other columns of a frame or dict pass through.
    impute : Fill in a missing value with the column's mean before scaling.
    na : Values that mean missing, such as -999: one, a list, or a dict of them by column.
    axis : Where an array has its features, such as 1 for images of shape (N, C, H, W).

    Examples
    --------
    >>> scaler = MinMaxScaler(columns=["age"]).fit([{"age": 20}, {"age": 60}])
    >>> scaler.transform_one({"id": "007", "age": 30})
    {'id': '007', 'age': 0.25}
    """

    def __init__(
        self,
        *,
        feature_range: tuple[float, float] = (0, 1),
        clip: bool = False,
        window_size: int | Duration | None = None,
        time: Hashable | None = None,
        time_unit: str = "s",
        columns: Names | None = None,
        impute: bool = False,
        na: Na = None,
        axis: int = -1,
    ) -> None:
        self.feature_range = feature_range
        self.clip = clip
        self.window_size = window_size
        self.time = time
        self.time_unit = time_unit
        self.columns = columns
        self.impute = impute
        self.na = na
        self.axis = axis

    def _step(self) -> AffineStep:
        ends = settings.interval("feature_range", self.feature_range)
        clip = ends if settings.flag("clip", self.clip) else UNCLIPPED
        return AffineStep(moments_of_last(self.window_size), MinMaxFormula(), ends, clip)

    @property
    def data_range_(self) -> Floats:
        return self.data_max_ - self.data_min_

    @property
    def scale_(self) -> Floats:
        """The factor in x * scale_ + min_, as in scikit-learn."""
        low, high = cast(AffineStep, self.checked).feature_range
        return (high - low) / self._divisors()

    @property
    def min_(self) -> Floats:
        """The offset in x * scale_ + min_, as in scikit-learn."""
        return cast(AffineStep, self.checked).feature_range[0] - self.data_min_ * self.scale_
