"""Scaling to mean 0 and standard deviation 1."""

import math

from streamscale import settings
from streamscale.arrays import Floats
from streamscale.errors import SettingsError
from streamscale.inputs.block import Names
from streamscale.scalers.base import Scaler
from streamscale.scalers.formula import MEAN, NONE, STD, Recipe
from streamscale.scalers.state import Blueprint
from streamscale.stats.decay import Decay


class StandardScaler(Scaler):
    """Scale to (x - mean) / std.

    Parameters
    ----------
    with_mean : Subtract the mean. Without it, sparse input stays sparse.
    with_std : Divide by the standard deviation.
    ddof : The variance divides by count - ddof.
    clip : A bound on the size of the result.
    halflife : Forget gradually: a row's weight halves with every this many later rows.
    window_size : Learn only the last this many rows.
    columns : The features to scale. The other columns of a frame or dict pass through.
    impute : Scale a missing value as the column's mean.

    Examples
    --------
    >>> scaler = StandardScaler().partial_fit([[1.0], [None]]).partial_fit([[3.0]])
    >>> scaler.mean_, scaler.var_, scaler.n_missing_
    (array([2.]), array([1.]), array([1]))
    >>> scaler.transform([[4.0]])
    array([[2.]])
    """

    def __init__(
        self,
        *,
        with_mean: bool = True,
        with_std: bool = True,
        ddof: float = 0,
        clip: float | None = None,
        halflife: float | None = None,
        window_size: int | None = None,
        columns: Names | None = None,
        impute: bool = False,
    ) -> None:
        self.with_mean = with_mean
        self.with_std = with_std
        self.ddof = ddof
        self.clip = clip
        self.halflife = halflife
        self.window_size = window_size
        self.columns = columns
        self.impute = impute

    def _recipe(self) -> Recipe:
        bound = math.inf if self.clip is None else settings.positive("clip", self.clip)
        return Recipe(
            centre=MEAN if settings.flag("with_mean", self.with_mean) else NONE,
            divisor=STD if settings.flag("with_std", self.with_std) else NONE,
            ddof=settings.non_negative("ddof", self.ddof),
            floor=-bound,
            ceiling=bound,
        )

    def _statistic(self) -> Blueprint:
        if self.halflife is None:
            return super()._statistic()
        if self.window_size is not None:
            raise SettingsError("give halflife or window_size, not both")
        if self.ddof:
            raise SettingsError("ddof must be 0 with a halflife, whose weights are no counts")
        return Blueprint(Decay, (settings.positive("halflife", self.halflife),))

    @property
    def scale_(self) -> Floats | None:
        """The divisor: the standard deviation, or 1 where that is 0. None without `with_std`."""
        divisor = self._divisor()
        return divisor if self.with_std else None
