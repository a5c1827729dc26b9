"""Drift of numeric columns: in mean, spread and range, and with a sketch also in shape."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import Floats, Ints
from streamscale.drift import base
from streamscale.drift.base import Comparison, Learned, Thresholds, share_used
from streamscale.drift.distributions import Spread, Spreads
from streamscale.errors import DataError
from streamscale.rollback import Rollback
from streamscale.stats.moments import RunningMoments
from streamscale.stats.numeric import Description, NumericStatistic
from streamscale.stats.turns import Rows
from streamscale.table.block import Block
from streamscale.table.features import Features
from streamscale.table.overview import Overview
from streamscale.table.table import Table

_MOST_NEW_REACH = 20
# A Kolmogorov-Smirnov distance of this share of the noise is as unlikely as 4 standard errors.
_KS_BY_CHANCE = 0.57


class Sample(NamedTuple):
    size: Floats  # The values that the moments rest on.
    rows: Floats
    missing: Floats  # A share of `rows`.
    mean: Floats
    mean_low: Floats
    std: Floats
    min: Floats
    max: Floats

    @classmethod
    def of(cls, description: Description) -> "Sample":
        moments, _, size, missing, _ = description
        rows = np.nan_to_num(moments.present) + missing
        counts = size, rows, missing / np.maximum(rows, 1)
        center = moments.mean, moments.mean_low
        return cls(*counts, *center, np.sqrt(moments.var), moments.min, moments.max)

    def at(self, slots: Any, rows: Any = 0) -> "Sample":
        """Return some slots. The slot -1 stands for a column that is absent from these rows."""
        blanks = zip(self, [0, rows, 1, *[np.nan] * 5], strict=True)
        return Sample(*[np.where(slots < 0, b, np.append(a, 0)[slots]) for a, b in blanks])

    def reach(self) -> Floats:
        """Return how far the farthest value lies from the mean."""
        reach = np.maximum(self.max - self.mean, self.mean - self.min)
        # An imported scaler has no min and max. So many normal values would reach about this far.
        return np.where(np.isnan(reach), self.std * np.sqrt(2 * np.log1p(self.size)), reach)

    def count_outside(self, old: "Sample") -> Floats:
        """Return how many values are beyond the old range, or NaN if the ranges do not tell."""
        is_within = (self.min >= old.min) & (self.max <= old.max)
        is_beyond = (self.min > old.max) | (self.max < old.min)
        return np.select([is_within, is_beyond], [0.0, self.size], np.nan)


def statistic_for_new_rows(old: NumericStatistic) -> NumericStatistic:
    """Return a statistic that forgets nothing and refuses nothing, with sketches if `old` has."""
    if not old.has_sketches:
        return RunningMoments()
    from streamscale.stats.quantiles import QuantileSketches, SketchSettings

    return QuantileSketches(SketchSettings())


def distances(old: Any, old_slots: Any, new: Any, new_slots: Any) -> Floats:
    """Return the Kolmogorov-Smirnov distance of each pair of slots, where both have a sketch."""
    if not (old.has_sketches and new.has_sketches):
        return np.full(len(old_slots), np.nan)
    pairs = zip(old_slots.tolist(), new_slots.tolist(), strict=True)
    return np.array([old.distance(a, new, b) if b >= 0 else np.nan for a, b in pairs])


class NumericComparison(Comparison):
    def __init__(self, statistic: NumericStatistic, features: Features, owner: str) -> None:
        self._statistic, self._features, self._owner = statistic, features, owner
        self.names, width = features.labels(), features.width
        self._old, self._outside = Sample.of(statistic.describe(width)), np.zeros(width)
        self._new = statistic_for_new_rows(statistic)
        self._new.widen(width)
        self._sources = [Learned(self._new, features)]

    def add(self, chunk: Table) -> None:
        block = chunk.select(self._features.schema)
        match = self._features.match(block, self._owner)
        with Rollback() as rollback:
            self._new.update(block, match, Rows(), rollback)
        slots = match.slots
        self._outside[slots] += _count_outside(block, self._old.min[slots], self._old.max[slots])

    def add_learned(self, others: Sequence[Learned]) -> None:
        self._sources = [one for one in others if isinstance(one.statistic, NumericStatistic)]
        if not self._sources:
            raise DataError(f"cannot compare {self._owner} with a transformer that has no numbers")

    def measures(self, limits: Thresholds) -> Overview:
        width, rows = self._features.width, 0
        new, ks = self._old.at(np.full(width, -1)), np.full(width, np.nan)
        for statistic, features in self._sources:
            slots = np.array(base.slots_in(features, self._features), np.int64)
            sample = Sample.of(statistic.describe(features.width))
            rows = max(rows, sample.rows.max(initial=0))
            new = Sample(*np.where(slots >= 0, sample.at(slots), new))
            ks = np.fmax(ks, distances(self._statistic, np.arange(width), statistic, slots))
        new = new._replace(rows=np.where(new.rows > 0, new.rows, rows))
        # Of another transformer, only the range is known, and not each row.
        has_seen_rows = self._sources[0].statistic is self._new
        outside = self._outside if has_seen_rows else new.count_outside(self._old)
        shape = ks if self._statistic.has_sketches else None
        return Overview(self.names, measures_of(self._old, new, outside, shape, limits))

    def distributions(self, name: Hashable, group: Hashable) -> Spreads | None:
        slot = list(self.names).index(name)
        old = Spread.of(self._statistic, slot, self._features.width)
        for statistic, features in self._sources:
            if (their_slot := base.slots_in(features, self._features)[slot]) >= 0:
                return Spreads(old, Spread.of(statistic, their_slot, features.width))
        return None


def measures_of(
    old: Sample,
    new: Sample,
    n_outside: Floats,
    ks: Floats | None,
    limits: Thresholds,
    tail_shift: Floats | float = 0.0,
) -> dict[str, Any]:
    """`tail_shift` is how far one value from a long tail could move a mean, beyond normal noise."""
    outside = np.where(old.min <= old.max, n_outside / new.size, np.nan)
    delta = (new.mean - old.mean) + (new.mean_low - old.mean_low)
    noise = base.noise_of(old.size, new.size, limits)

    # Chance moves the difference of the means in proportion to the deviation of the pooled samples.
    share = new.size / (old.size + new.size)
    within = np.hypot(np.sqrt(1 - share) * old.std, np.sqrt(share) * new.std)
    pooled = np.hypot(within, np.sqrt(share * (1 - share)) * delta)
    chance = noise * pooled + tail_shift
    used = [share_used(np.abs(delta), limits.max_shift * old.std, chance)]

    # Kurtosis is at most (reach / std)**2, which bounds a deviation's error for any distribution.
    # The new reach is capped, so that an outlier cannot widen its own tolerance.
    # Two or three old values can lie very close by chance, so their cap is higher.
    factor = np.maximum(_MOST_NEW_REACH, np.exp(limits.sigmas**2 / (2 * (old.size - 1))))
    most = np.where(old.std > 0, old.reach() * factor, np.inf)
    reach = new.reach().clip(old.reach(), most)
    room = np.where(new.std > old.std, limits.max_spread - 1, 1 - 1 / limits.max_spread)
    room = np.where(limits.max_spread < np.inf, room, np.inf)
    used.append(share_used(np.abs(new.std - old.std), room * old.std, noise * reach / 2))

    # By chance, 2 values in n + 1 fall outside the range of n.
    chance = base.rare_share_by_chance(2 / (old.size + 1), noise)
    used.append(share_used(outside, limits.max_outside, chance))
    used.append(base.missing_severity((old.rows, old.missing), (new.rows, new.missing), limits))
    if ks is not None:
        used.append(share_used(ks, limits.max_ks, _KS_BY_CHANCE * noise))
    return {
        "count": np.rint(new.size).astype(np.int64),
        "shift": np.where(delta == 0, 0.0, delta / old.std),
        "spread_ratio": np.where(new.std == old.std, 1.0, new.std / old.std),
        "outside": outside,
        "missing_change": new.missing - old.missing,
        "severity": np.fmax.reduce(used),
    } | ({} if ks is None else {"ks": ks})


def _count_outside(block: Block, low: Floats, high: Floats) -> Ints:
    if (matrix := block.sparse) is not None:
        columns, values = matrix.indices, matrix.data
        stored = np.bincount(columns, (values < low[columns]) | (values > high[columns]), len(low))
        zeros = block.n_rows - np.bincount(columns, minlength=len(low))
        return (stored + zeros * ((low > 0) | (high < 0))).astype(np.int64)
    counts, start = np.zeros(len(low), np.int64), 0
    for matrix in block.matrices():
        own = slice(start, start + matrix.shape[1])
        counts[own] = np.count_nonzero((matrix < low[own]) | (matrix > high[own]), axis=0)
        start = own.stop
    return counts
