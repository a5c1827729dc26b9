"""The piecewise linear function from a value to its rank, and from that to a normal score."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamscale.arrays import Floats, Ints, read_only
from streamscale.native.compiler import helper, kernel
from streamscale.native.search import SEARCHES_AT_ONCE, count_below, count_below_each
from streamscale.scalers.functions.numeric import NumericFunction, unmapped
from streamscale.steps.rows import LEAST_RANK, RowFunction, mapped, to_normal_scores


class Ranks(NamedTuple):
    """The knots of all slots, end to end. Those of slot i begin at `starts[i]`.

    The values that are tied at a knot have the ranks from its `low` to its `high`, and get the
    middle one. The first knot gets 0, and the last 1. Between two knots, the rank rises evenly.
    """

    starts: Ints
    values: Floats
    low: Floats
    high: Floats
    fill: Floats  # For each slot, the value that stands in for a missing one, or NaN.

    def mapped(self, slot: int, x: float) -> float:
        knots = self.values[self.starts[slot] : self.starts[slot + 1]]
        return _rank(self, slot, x, count_below(knots, len(knots), x))

    def unmapped(self, slot: int, y: float) -> float:
        first, last = self.starts[slot], self.starts[slot + 1] - 1
        if math.isnan(y):
            return y
        i = first + count_below(self.high[first:], last - first, y)
        if i == first or y >= self.low[i]:
            return float(self.values[i])
        share = (y - self.high[i - 1]) / (self.low[i] - self.high[i - 1])
        return float(self.values[i - 1] + (self.values[i] - self.values[i - 1]) * share)


class _RanksWithMargin(NamedTuple):
    """For normal scores, scikit-learn gives a value within `margin` of an end that end's rank."""

    ranks: Ranks
    margin: float

    def mapped(self, slot: int, x: float) -> float:
        starts, knots, low, high, _ = self.ranks
        first, last = starts[slot], starts[slot + 1] - 1
        if x - self.margin < knots[first]:
            return 0.0
        if x + self.margin > knots[last]:
            return 1.0
        if x == knots[first] or x == knots[last]:  # Rounding has lost the margin.
            end = last if x == knots[last] else first
            return float((low[end] + high[end]) / 2)
        return mapped(self.ranks, slot, x)

    def unmapped(self, slot: int, y: float) -> float:
        return unmapped(self.ranks, slot, y)


@helper
def _rank(ranks: Ranks, slot: int, x: float, n_below: int) -> float:
    """Return the rank of a value that has at least `n_below` of its slot's knots below it."""
    first, last = ranks.starts[slot], ranks.starts[slot + 1] - 1
    if math.isnan(x):
        x, n_below = ranks.fill[slot], 0
    if math.isnan(x):
        return x
    if x <= ranks.values[first]:
        return 0.0
    if x >= ranks.values[last]:
        return 1.0
    i = first + n_below
    i += ranks.values[i] < x  # A search for many values at once may stop one knot short.
    if ranks.values[i] < x:  # A value that was imputed has not been searched for at all.
        i = first + count_below(ranks.values[first:], last - first, x)
    _, values, low, high, _ = ranks
    return rank_between(x, values[i - 1], high[i - 1], values[i], low[i], high[i])


@helper
def rank_between(
    x: float, below: float, rank_below: float, knot: float, low: float, high: float
) -> float:
    """Return the rank of a value above the knot `below`, and up to one with these ranks."""
    if x == knot:
        return 0.5 * (low + high)
    return rank_below + (low - rank_below) * ((x - below) / (knot - below))


@kernel
def _rank_column(ranks: Ranks, slot: int, xs: Floats, found: Ints, ys: Floats) -> bool:
    """Search for `len(found)` values at once. Tell whether all were free of infinities."""
    knots, is_finite = ranks.values[ranks.starts[slot] : ranks.starts[slot + 1]], True
    for start in range(0, len(xs), len(found)):
        some = xs[start : start + len(found)]
        count_below_each(knots, len(knots), some, found)
        for k in range(len(some)):
            ys[start + k] = _rank(ranks, slot, some[k], found[k])
            is_finite &= not math.isinf(some[k])
    return is_finite


@dataclass(frozen=True, eq=False)
class RankFunction(NumericFunction):
    parameters: Ranks
    is_normal: bool
    margin: float = 0.0  # It is above 0 only for normal scores that came from scikit-learn.

    @property
    def compiled(self) -> Ranks | _RanksWithMargin:
        return _RanksWithMargin(self.parameters, self.margin) if self.margin else self.parameters

    def _uniform(self, values: Floats, slot: int, offsets: Ints | None, inverse: bool) -> Floats:
        if offsets is None and not (inverse or self.margin):
            xs, ranks = read_only(np.ascontiguousarray(values, np.float64)), np.empty(len(values))
            found = np.empty(SEARCHES_AT_ONCE, np.int64)
            if _rank_column(self.parameters, slot, xs, found, ranks):
                return ranks
        return super().map_column(values, slot, offsets, inverse)  # It also names an infinity.

    def row_function(self, clips: bool) -> RowFunction:
        return super().row_function(clips)._replace(is_normal=self.is_normal)

    def map_column(self, values: Floats, slot: int, offsets: Ints | None, inverse: bool) -> Floats:
        if not self.is_normal:
            return self._uniform(values, slot, offsets, inverse)
        from scipy.special import ndtr

        if not inverse:
            return to_normal_scores(self._uniform(values, slot, offsets, False))
        ranks = ndtr(values.astype(np.float64))
        # The farthest scores stand for the very ends, and an infinite one is still to be refused.
        ranks[ranks < 1.001 * LEAST_RANK], ranks[ranks > 1 - 1.001 * LEAST_RANK] = 0.0, 1.0
        return self._uniform(np.where(np.isinf(values), values, ranks), slot, offsets, True)
