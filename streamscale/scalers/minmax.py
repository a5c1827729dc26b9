"""Scaling to a fixed range."""

import math

from streamscale import settings
from streamscale.arrays import Floats
from streamscale.inputs.block import Names
from streamscale.scalers.base import Scaler
from streamscale.scalers.formula import MIN, RANGE, Recipe


class MinMaxScaler(Scaler):
    """Scale to (x - min) / (max - min), stretched over `feature_range`.

    Parameters
    ----------
    feature_range : Where the learned min and max go.
    clip : Keep results inside `feature_range`.
    window_size : Learn only the last this many rows.
    columns : The features to scale. The other columns of a frame or dict pass through.
    impute : Scale a missing value as the column's mean.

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
        window_size: int | None = None,
        columns: Names | None = None,
        impute: bool = False,
    ) -> None:
        self.feature_range = feature_range
        self.clip = clip
        self.window_size = window_size
        self.columns = columns
        self.impute = impute

    def _recipe(self) -> Recipe:
        low, high = settings.interval("feature_range", self.feature_range)
        floor, ceiling = (low, high) if settings.flag("clip", self.clip) else (-math.inf, math.inf)
        return Recipe(MIN, RANGE, low=low, high=high, floor=floor, ceiling=ceiling)

    @property
    def data_range_(self) -> Floats:
        return self.data_max_ - self.data_min_

    @property
    def scale_(self) -> Floats:
        """The factor in x * scale_ + min_, as in scikit-learn."""
        recipe = self._config().recipe
        return (recipe.high - recipe.low) / self._divisor()

    @property
    def min_(self) -> Floats:
        """The offset in x * scale_ + min_, as in scikit-learn."""
        return self._config().recipe.low - self.data_min_ * self.scale_
