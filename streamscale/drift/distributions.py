"""What a comparison knows of one column's old and new values, for drawing them."""

from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import Floats

# The values at these ranks stand for equal parts of a column, like a sample without any noise.
EVEN_SHARES = ((np.arange(2000) + 0.5) / 2000).tolist()


class Spread(NamedTuple):
    """The numbers of one side. Only a sketch knows their `quantiles`, at `EVEN_SHARES`."""

    mean: float
    std: float
    min: float
    max: float
    quantiles: Floats | None

    @classmethod
    def of(cls, statistic: Any, slot: int, width: int) -> "Spread":
        moments = statistic.describe(width).moments
        has_shape = statistic.has_sketches and moments.min[slot] <= moments.max[slot]
        quantiles = statistic.quantiles(slot, EVEN_SHARES) if has_shape else None
        std = float(np.sqrt(moments.var[slot]))
        return cls(moments.mean[slot], std, moments.min[slot], moments.max[slot], quantiles)


class Spreads(NamedTuple):
    old: Spread
    new: Spread


class CategoryShares(NamedTuple):
    """The share of the rows that each label has, from the most frequent of the old ones down."""

    labels: list[str]
    old: Floats
    new: Floats


Distributions = Spreads | CategoryShares
