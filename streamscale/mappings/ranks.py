"""The piecewise linear mapping from a value to its rank, and from that to a normal score."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamscale.arrays import Floats, Ints
from streamscale.mappings.numeric import NumericMapping
from streamscale.native.search import count_below

# No normal score is farther out than that of this rank, which is scikit-learn's bound too.
LEAST_RANK = 1e-7 - float(np.spacing(1))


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
        first, last = self.starts[slot], self.starts[slot + 1] - 1
        x = self.fill[slot] if math.isnan(x) else x
        if math.isnan(x):
            return x
        if x <= self.values[first]:
            return 0.0
        if x >= self.values[last]:
            return 1.0
        i = first + count_below(self.values[first:], last - first, x)
        if x == self.values[i]:
            return float(0.5 * (self.low[i] + self.high[i]))
        share = (x - self.values[i - 1]) / (self.values[i] - self.values[i - 1])
        return float(self.high[i - 1] + (self.low[i] - self.high[i - 1]) * share)

    def unmapped(self, slot: int, y: float) -> float:
        first, last = self.starts[slot], self.starts[slot + 1] - 1
        if math.isnan(y):
            return y
        i = first + count_below(self.high[first:], last - first, y)
        if i == first or y >= self.low[i]:
            return float(self.values[i])
        share = (y - self.high[i - 1]) / (self.low[i] - self.high[i - 1])
        return float(self.values[i - 1] + (self.values[i] - self.values[i - 1]) * share)


@dataclass(frozen=True, eq=False)
class RankMapping(NumericMapping):
    ranks: Ranks
    is_normal: bool
    impute: bool

    @property
    def function(self) -> Ranks:
        return self.ranks

    @property
    def imputes(self) -> bool:
        return self.impute

    def map_column(self, values: Floats, slot: int, offsets: Ints | None, inverse: bool) -> Floats:
        if not self.is_normal:
            return super().map_column(values, slot, offsets, inverse)
        from scipy.special import ndtr, ndtri

        if not inverse:
            ranks = super().map_column(values, slot, offsets, False)
            return np.asarray(ndtri(ranks.clip(LEAST_RANK, 1 - LEAST_RANK, out=ranks), out=ranks))
        ranks = ndtr(values.astype(np.float64))
        # The farthest scores stand for the very ends, and an infinite one is still to be refused.
        ranks[ranks < 1.001 * LEAST_RANK], ranks[ranks > 1 - 1.001 * LEAST_RANK] = 0.0, 1.0
        return super().map_column(np.where(np.isinf(values), values, ranks), slot, offsets, True)
