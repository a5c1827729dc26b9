"""ROC and precision-recall curves, and the areas under them, from a stream of scores."""

from typing import NamedTuple

import numpy as np

from streamscale.arrays import Flags, Floats

# Up to this many distinct scores in each class, the curves are exact.
_MOST_EXACT = 1 << 17
# Beyond that, a bin holds at most a 32,768th of its class, which bounds the error of the AUC.
_EVEN_BINS = 1 << 15
# Precision depends on ratios of ranks, so a bin also spans at most a 4,096th of its own rank.
_BINS_PER_E_FOLD = 1 << 12


class _Scores:
    """The distinct scores of one class, from the highest down, and how many rows have each."""

    def __init__(self) -> None:
        self._negated, self._counts = np.empty(0), np.empty(0)
        self._waiting: list[Floats] = []
        self._n_waiting = 0

    def add(self, scores: Floats) -> None:
        self._waiting.append(-scores)
        self._n_waiting += len(scores) + 1
        if self._n_waiting > _MOST_EXACT:
            self.counted()

    def counted(self) -> tuple[Floats, Floats]:
        """Return the negated scores in rising order, and their counts."""
        if self._waiting:
            every = np.concatenate([self._negated, *self._waiting])
            counts = np.append(self._counts, np.ones(len(every) - len(self._counts)))
            self._negated, places = np.unique(every, return_inverse=True)
            self._counts = np.bincount(places, counts).astype(np.float64)
            self._waiting, self._n_waiting = [], 0
        if len(self._negated) > _MOST_EXACT:
            self._compress()
        return self._negated, self._counts

    def _compress(self) -> None:
        """Give each bin's rows the score of its middle row. A score that many rows share is the
        middle of its bin, so it stays tied with the same score in the other class."""
        ends = self._counts.cumsum()
        ranks = ends - self._counts / 2
        bins = np.floor(_EVEN_BINS * ranks / ends[-1] + _BINS_PER_E_FOLD * np.log1p(ranks))
        counts = np.add.reduceat(self._counts, np.flatnonzero(np.diff(bins, prepend=-1)))
        self._negated = self._negated[np.searchsorted(ends, counts.cumsum() - counts / 2)]
        self._counts = counts


class Curve(NamedTuple):
    """For each threshold from the highest down, the rows at or above it. Both start with 0."""

    true_positives: Floats
    false_positives: Floats

    @property
    def has_both_classes(self) -> bool:
        return bool(self.true_positives[-1] and self.false_positives[-1])

    def recalls(self) -> Floats:
        return np.asarray(self.true_positives / self.true_positives[-1])

    def false_positive_rates(self) -> Floats:
        return np.asarray(self.false_positives / self.false_positives[-1])

    def precisions(self) -> Floats:
        """The first, where no row is predicted positive, repeats the second."""
        shares = self.true_positives[1:] / (self.true_positives + self.false_positives)[1:]
        return np.append(shares[0], shares)

    def auc(self) -> float:
        recalls = self.recalls()
        return float(np.diff(self.false_positive_rates()) @ (recalls[1:] + recalls[:-1]) / 2)

    def average_precision(self) -> float:
        return float(np.diff(self.recalls()) @ self.precisions()[1:])


class Ranking:
    """Each class has a summary of its own, so a rare one keeps its exact scores."""

    def __init__(self) -> None:
        self._positives, self._negatives = _Scores(), _Scores()

    def add(self, is_positive: Flags, scores: Floats) -> None:
        self._positives.add(scores[is_positive])
        self._negatives.add(scores[~is_positive])

    def curve(self) -> Curve:
        sides = self._positives.counted(), self._negatives.counted()
        thresholds = np.append(-np.inf, np.union1d(sides[0][0], sides[1][0]))
        above = (
            np.append(0, counts.cumsum())[np.searchsorted(negated, thresholds, "right")]
            for negated, counts in sides
        )
        return Curve(*above)
