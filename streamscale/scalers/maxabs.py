"""`MaxAbsScaler`: scaling by the largest magnitude, which keeps zeros and signs."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from streamscale.arrays import Floats
from streamscale.scalers.base import Scaler
from streamscale.scalers.formula import AffineStep, moments_of_last
from streamscale.settings import Duration
from streamscale.stats.rowwise import Summary
from streamscale.table.missing import Na
from streamscale.table.schema import Names


class MaxAbsFormula(NamedTuple):
    def scale(self, column: Summary) -> float:
        return column.max if column.max > -column.min else -column.min


class MaxAbsScaler(Scaler):
    """Scale to x / max(abs(x)). Sparse input stays sparse.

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
    >>> MaxAbsScaler().fit_transform([[-4], [0], [2]]).ravel()
    array([-1. ,  0. ,  0.5])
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
        return AffineStep(moments_of_last(self.window_size), MaxAbsFormula(), keeps_zeros=True)

    @property
    def max_abs_(self) -> Floats:
        own = np.maximum(np.abs(self.data_min_), np.abs(self.data_max_))
        # An imported scaler knows `max_abs`, but not the min and max.
        return self._description().others.get("max_abs", own)
