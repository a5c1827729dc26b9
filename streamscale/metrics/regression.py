"""The metrics of a regression."""

import numpy as np

from streamscale.arrays import Floats
from streamscale.metrics.evaluation import Evaluation, Meter
from streamscale.models.regressor import explained_share


class RegressionMeter(Meter):
    def __init__(self, training_mean: float) -> None:
        self._baseline, self._n_rows = training_mean, 0
        self._squared, self._absolute = np.zeros(2), np.zeros(2)  # Of the model and the baseline.
        # The targets' mean is kept relative to the first, so that no offset costs any digits.
        self._origin = self._mean = self._deviations = 0.0

    def add(self, truth: Floats, scores: Floats) -> None:
        if not len(truth):
            return
        errors = np.array([scores - truth, self._baseline - truth])
        with np.errstate(over="ignore", under="ignore"):
            self._squared += (errors**2).sum(axis=1)
            self._absolute += np.abs(errors).sum(axis=1)
        if not self._n_rows:
            self._origin = float(truth[0])
        values, before = truth - self._origin, self._n_rows
        self._n_rows += len(values)
        delta, share = float(values.mean()) - self._mean, len(values) / self._n_rows
        self._mean += delta * share
        self._deviations += float(values.var()) * len(values) + delta**2 * before * share

    def result(self) -> Evaluation:
        if not self._n_rows:
            return Evaluation()
        rmse, baseline_rmse = np.sqrt(self._squared / self._n_rows).tolist()
        mae, baseline_mae = (self._absolute / self._n_rows).tolist()
        return Evaluation(
            test_rows=self._n_rows,
            rmse=rmse,
            baseline_rmse=baseline_rmse,
            mae=mae,
            baseline_mae=baseline_mae,
            r2=explained_share(float(self._squared[0]), self._deviations),
        )
