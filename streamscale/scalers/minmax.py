"""`MinMaxScaler`: scaling to a fixed range."""

from typing import NamedTuple

from streamscale import settings
from streamscale.arrays import Floats
from streamscale.scalers.base import Scaler, divisors_of, recipe_of
from streamscale.scalers.formula import UNCLIPPED, AffineRecipe, moments_of_last
from streamscale.stats.rowwise import Summary
from streamscale.table.block import Names


class MinMaxFormula(NamedTuple):
    def center(self, column: Summary) -> tuple[float, float]:
        return column.min, 0.0

    def scale(self, column: Summary) -> float:
        return column.max - column.min


def min_max_recipe(scaler: "MinMaxScaler") -> AffineRecipe:
    ends = settings.interval("feature_range", scaler.feature_range)
    clip = ends if settings.flag("clip", scaler.clip) else UNCLIPPED
    return AffineRecipe(MinMaxFormula(), moments_of_last(scaler.window_size), ends, clip)


class MinMaxScaler(Scaler, recipe=min_max_recipe):
    """Scale to (x - min) / (max - min), stretched over `feature_range`.

    Parameters
    ----------
    feature_range : The two values to which the learned min and max are scaled.
    clip : Keep results inside `feature_range`.
    window_size : Remember only this many of the latest rows.
    columns : The features to scale. The other columns of a frame or dict pass through.
    impute : Fill in a missing value with the column's mean before scaling.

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

    @property
    def data_range_(self) -> Floats:
        return self.data_max_ - self.data_min_

    @property
    def scale_(self) -> Floats:
        """The factor in x * scale_ + min_, as in scikit-learn."""
        low, high = recipe_of(self).feature_range
        return (high - low) / divisors_of(self)

    @property
    def min_(self) -> Floats:
        """The offset in x * scale_ + min_, as in scikit-learn."""
        return recipe_of(self).feature_range[0] - self.data_min_ * self.scale_
