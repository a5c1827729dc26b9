"""`MaxAbsScaler`: scaling by the largest magnitude, which keeps zeros and signs."""

from typing import NamedTuple

import numpy as np

from streamscale.arrays import Floats
from streamscale.scalers.base import Scaler
from streamscale.scalers.formula import AffineRecipe, moments_of_last
from streamscale.scalers.numeric import description_of
from streamscale.stats.rowwise import Summary
from streamscale.table.block import Names


class MaxAbsFormula(NamedTuple):
    def scale(self, column: Summary) -> float:
        return column.max if column.max > -column.min else -column.min


def max_abs_recipe(scaler: "MaxAbsScaler") -> AffineRecipe:
    return AffineRecipe(MaxAbsFormula(), moments_of_last(scaler.window_size), keeps_zeros=True)


class MaxAbsScaler(Scaler, recipe=max_abs_recipe):
    """Scale to x / max(abs(x)). Sparse input stays sparse.

    Parameters
    ----------
    window_size : Remember only this many of the latest rows.
    columns : The features to scale. The other columns of a frame or dict pass through.
    impute : Fill in a missing value with the column's mean before scaling.

    Examples
    --------
    >>> MaxAbsScaler().fit_transform([[-4], [0], [2]]).ravel()
    array([-1. ,  0. ,  0.5])
    """

    def __init__(
        self, *, window_size: int | None = None, columns: Names | None = None, impute: bool = False
    ) -> None:
        self.window_size = window_size
        self.columns = columns
        self.impute = impute

    @property
    def max_abs_(self) -> Floats:
        own = np.maximum(np.abs(self.data_min_), np.abs(self.data_max_))
        # An imported scaler knows `max_abs`, but not the min and max.
        return description_of(self).others.get("max_abs", own)
