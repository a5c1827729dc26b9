"""What a scaler tells of the data that it has learned."""

import abc
from typing import TYPE_CHECKING

import numpy as np

from streamscale.arrays import Floats, Ints
from streamscale.estimator import Estimator
from streamscale.scalers import formula
from streamscale.scalers.state import Config, State
from streamscale.stats import welford

if TYPE_CHECKING:
    import pandas as pd


class Readings(Estimator[State, Config], abc.ABC):
    """Each reading is a new array with a value for each feature: NaN where it has had no value."""

    def _field(self, field: int) -> Floats:
        state = self._learned()
        table = state.statistic.table[: state.features.width]
        return np.where(table[:, welford.WEIGHT] > 0, table[:, field], np.nan)

    def _coefficients(self) -> formula.Coefficients:
        state = self._learned()
        slots = np.arange(state.features.width)
        fields = formula.coefficients(state.statistic.table, slots, self._config().packed)
        return formula.Coefficients(*fields)

    def _divisor(self) -> Floats:
        return np.asarray(self._coefficients().divisor)

    @property
    def n_samples_seen_(self) -> Floats:
        """The sum of the weights of the values learned; without weights, their count."""
        return self._learned().statistic.weights(self.n_features_in_)

    @property
    def n_missing_(self) -> Ints:
        """The rows without a value, also those from before the feature first appeared."""
        return self._learned().statistic.missing(self.n_features_in_)

    @property
    def mean_(self) -> Floats:
        return self._field(welford.MEAN)

    @property
    def var_(self) -> Floats:
        """The variance: of the population, unless `ddof` says otherwise."""
        var, ddof = self._field(welford.VAR), self._config().recipe.ddof
        var[var < welford.SMALLEST_NORMAL] = 0.0
        if not ddof:
            return var
        weight = self._field(welford.WEIGHT)
        freedom = (weight - ddof) + self._field(welford.WEIGHT_LOW)
        with np.errstate(over="ignore"):
            return var * (weight / np.where(weight > ddof, freedom, np.nan))

    @property
    def data_min_(self) -> Floats:
        return self._field(welford.MIN)

    @property
    def data_max_(self) -> Floats:
        return self._field(welford.MAX)

    def _summary(self) -> dict[str, Floats | Ints]:
        return {
            "count": self.n_samples_seen_,
            "missing": self.n_missing_,
            "mean": self.mean_,
            "std": np.sqrt(self.var_),
            "min": self.data_min_,
            "max": self.data_max_,
        }

    def summary(self) -> "pd.DataFrame":
        """Return count, missing, mean, std, min and max, with a row for each feature."""
        import pandas as pd

        names = list(self._learned().features.labels())
        return pd.DataFrame(self._summary(), pd.Index(names, name="column", tupleize_cols=False))
