"""`StandardScaler`: scaling to mean 0 and standard deviation 1."""

import math
from collections.abc import Hashable
from typing import NamedTuple, cast

from streamscale import settings
from streamscale.arrays import Floats
from streamscale.errors import SettingsError
from streamscale.scalers.base import Scaler
from streamscale.scalers.formula import AffineStep, moments_of_last, symmetric_clip
from streamscale.settings import Duration
from streamscale.stats.decay import DecayedMoments, TimeDecayedMoments
from streamscale.stats.rowwise import Summary
from streamscale.table.missing import Na
from streamscale.table.schema import Names


class StandardFormula(NamedTuple):
    with_mean: bool
    with_std: bool
    ddof: float

    def center(self, column: Summary) -> tuple[float, float]:
        return (column.mean, column.mean_low) if self.with_mean else (0.0, 0.0)

    def scale(self, column: Summary) -> float:
        if not self.with_std or column.weight <= self.ddof:
            return 1.0
        if self.ddof == 0.0:
            return column.std
        freedom = (column.weight - self.ddof) + column.weight_low
        return column.std * math.sqrt(column.weight / freedom)


class StandardScaler(Scaler):
    """Scale to (x - mean) / std.

    Parameters
    ----------
    with_mean : Subtract the mean. Without it, sparse input stays sparse.
    with_std : Divide by the standard deviation.
    ddof : The variance divides by count - ddof.
    clip : Keep the results between -clip and clip.
    halflife : Forget old rows gradually. A row's weight halves each time this many rows follow.
    window_size : Remember only this many of the latest rows.
    time : The column of the rows' times. With it, `halflife` and `window_size` may be a duration:
        a `timedelta`, or text such as "90s", "1h" or "7d".
    time_unit : What a time that is a number counts: "s", "ms", "us" or "ns".
    columns : The features to scale. The other columns of a frame or dict pass through.
    impute : Fill in a missing value with the column's mean before scaling.
    na : Values that mean missing, such as -999: one, a list, or a dict of them by column.
    axis : Where an array has its features, such as 1 for images of shape (N, C, H, W).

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
        halflife: float | Duration | None = None,
        window_size: int | Duration | None = None,
        time: Hashable | None = None,
        time_unit: str = "s",
        columns: Names | None = None,
        impute: bool = False,
        na: Na = None,
        axis: int = -1,
    ) -> None:
        self.with_mean = with_mean
        self.with_std = with_std
        self.ddof = ddof
        self.clip = clip
        self.halflife = halflife
        self.window_size = window_size
        self.time = time
        self.time_unit = time_unit
        self.columns = columns
        self.impute = impute
        self.na = na
        self.axis = axis

    def _step(self) -> AffineStep:
        formula = StandardFormula(
            settings.flag("with_mean", self.with_mean),
            settings.flag("with_std", self.with_std),
            settings.non_negative("ddof", self.ddof),
        )
        if self.halflife is None:
            statistic = moments_of_last(self.window_size)
        elif self.window_size is not None:
            raise SettingsError("give halflife or window_size, not both")
        elif formula.ddof:
            raise SettingsError(
                "ddof must be 0 with a halflife, since faded weights are not counts"
            )
        elif settings.is_duration(self.halflife):
            statistic = TimeDecayedMoments(settings.duration("halflife", self.halflife))
        else:
            statistic = DecayedMoments(settings.positive("halflife", self.halflife))
        return AffineStep(
            statistic,
            formula,
            clip=symmetric_clip(self.clip),
            keeps_zeros=not formula.with_mean,
            is_centered=formula.with_mean,
            ddof=formula.ddof,
        )

    @property
    def var_(self) -> Floats:
        """The variance, with count - `ddof` as its denominator. It is NaN if that is 0 or less."""
        return self._description().variance(cast(AffineStep, self.checked).ddof)

    @property
    def scale_(self) -> Floats | None:
        """The divisor: the standard deviation, or 1 where that is 0. None without `with_std`."""
        divisor = self._divisors()
        return divisor if self.with_std else None
