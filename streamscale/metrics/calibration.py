"""Whether probabilities come true as often as they say, from a stream of predictions."""

from typing import NamedTuple

import numpy as np

from streamscale.arrays import Flags, Floats

# The bins are even in the logit, so they are as fine near 0 and 1 as a rare label needs.
_FARTHEST_LOGIT, _BINS = 20.0, 4000
_MOST_POINTS, _FEWEST_ROWS_A_POINT = 10, 10
_SIGMAS = 1.96  # The interval then holds the true share in 95% of all cases.


class CalibrationPoints(NamedTuple):
    """The points cover about equal numbers of rows. `lowest` and `highest` are the ends of the 95%
    interval for `observed`."""

    predicted: Floats
    observed: Floats
    lowest: Floats
    highest: Floats


class Calibration:
    def __init__(self) -> None:
        self._sums = np.zeros((3, _BINS))  # Of rows, of their probabilities, and of the true ones.

    def add(self, came_true: Flags, probabilities: Floats) -> None:
        with np.errstate(divide="ignore"):
            logits = np.log(probabilities) - np.log1p(-probabilities)
        bins = ((logits / _FARTHEST_LOGIT + 1) * _BINS / 2).clip(0, _BINS - 1).astype(np.int64)
        self._sums += [np.bincount(bins, one, _BINS) for one in (None, probabilities, came_true)]

    def points(self) -> CalibrationPoints:
        counts = self._sums[0]
        n_points = np.clip(counts.sum() // _FEWEST_ROWS_A_POINT, 1, _MOST_POINTS)
        points = ((counts.cumsum() - counts / 2) / counts.sum() * n_points).astype(np.int64)
        sums = np.array([np.bincount(points, one) for one in self._sums])
        rows, predicted, came_true = sums[:, sums[0] > 0]
        # Wilson's interval, which stays between 0 and 1 also for few rows.
        observed, widened = came_true / rows, rows + _SIGMAS**2
        middle = (came_true + _SIGMAS**2 / 2) / widened
        reach = _SIGMAS * np.sqrt(came_true * (1 - observed) + _SIGMAS**2 / 4) / widened
        return CalibrationPoints(predicted / rows, observed, middle - reach, middle + reach)
