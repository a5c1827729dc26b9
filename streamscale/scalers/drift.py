"""Drift: how far new data has moved from what a scaler learned.

Each measure has a limit: its threshold, or what chance alone could do to samples of these sizes,
whichever is larger. A column's severity is the largest share of a limit that it uses.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamscale import settings
from streamscale.arrays import Floats, Ints
from streamscale.errors import DataError, SettingsError, listing
from streamscale.estimator import fitted_state
from streamscale.inputs.block import Block
from streamscale.inputs.dispatch import as_chunk
from streamscale.inputs.features import Match
from streamscale.stats.moments import RunningMoments
from streamscale.transformers.state import AnyTransformer

if TYPE_CHECKING:
    import pandas as pd

_MOST_NEW_REACH = 20


@dataclass(frozen=True)
class Thresholds:
    max_shift: float = 0.25
    max_spread: float = 1.25
    max_outside: float = 0.05
    max_missing: float = 0.05
    sigmas: float = 4.0

    def __post_init__(self) -> None:
        for name in ("max_shift", "max_spread", "max_outside", "max_missing"):
            if (value := getattr(self, name)) != np.inf:  # Infinity turns a measure off.
                settings.positive(name, value)
        if self.max_spread <= 1:
            raise SettingsError(f"max_spread must be a ratio above 1, got {self.max_spread!r}")
        settings.non_negative("sigmas", self.sigmas)


class _Sample(NamedTuple):
    size: Floats  # The values that the moments rest on.
    rows: Floats
    missing: Floats  # A share of `rows`.
    mean: Floats
    mean_low: Floats
    std: Floats
    min: Floats
    max: Floats

    @classmethod
    def of(cls, statistic: Any, width: int) -> "_Sample":
        moments, _, size, missing, _ = statistic.describe(width)
        rows = np.nan_to_num(moments.present) + missing
        counts = size, rows, missing / np.maximum(rows, 1)
        center = moments.mean, moments.mean_low
        return cls(*counts, *center, np.sqrt(moments.var), moments.min, moments.max)

    def reach(self) -> Floats:
        """Return how far the farthest value lies from the mean."""
        return np.maximum(self.max - self.mean, self.mean - self.min)


class Comparison:
    """New rows, summed up beside a scaler's own columns. Their other columns are ignored."""

    def __init__(self, scaler: AnyTransformer) -> None:
        state = fitted_state(scaler)
        self._owner, self._features = str(scaler), state.features.copy()
        self._width = state.features.width
        self._old = _Sample.of(state.statistic, self._width)
        self._new = RunningMoments()
        self._new.reserve(Match(np.arange(self._width), (), self._width), 0)
        self._outside = np.zeros(self._width)
        self._other: _Sample | None = None

    def add(self, data: Any) -> None:
        chunk = as_chunk(data)
        if not chunk.n_rows:
            return
        block = chunk.select(self._features.schema)
        match = self._features.match(block, self._owner)
        self._new.update(block, match, None)
        slots = match.slots
        self._outside[slots] += _count_outside(block, self._old.min[slots], self._old.max[slots])

    def add_scaler(self, other: AnyTransformer) -> None:
        state, names = fitted_state(other), self._features.names
        if names is None or state.features.names is None:
            if state.features.width != self._width:
                raise DataError(
                    f"cannot compare {self._width} columns with {state.features.width}: "
                    "columns without names are matched by position"
                )
            slots = list(range(self._width))
        else:
            slots = [state.features.slots.get(name, -1) for name in names]
        fields = _Sample.of(state.statistic, state.features.width)
        absent = _Sample(*np.array([0, fields.rows.max(initial=0), 1, *[np.nan] * 5]))
        self._other = new = _Sample(
            *[np.append(field, blank)[slots] for field, blank in zip(fields, absent, strict=True)]
        )
        is_within = (new.min >= self._old.min) & (new.max <= self._old.max)
        is_beyond = (new.min > self._old.max) | (new.max < self._old.min)
        self._outside = np.select([is_within, is_beyond], [0.0, new.size], np.nan)

    def table(self, limits: Thresholds | None = None) -> "pd.DataFrame":
        import pandas as pd

        old, new = self._old, self._other or _Sample.of(self._new, self._width)
        names = list(self._features.labels())
        if not new.size.any():
            raise DataError(f"there is nothing to compare: the data has no {listing(names)}")
        with np.errstate(all="ignore"):
            outside = np.where(old.size > 0, self._outside / new.size, np.nan)
            delta = (new.mean - old.mean) + (new.mean_low - old.mean_low)
            severity = _severity(old, new, delta, outside, limits or Thresholds())
            measures = {
                "count": np.rint(new.size).astype(np.int64),
                "shift": np.where(delta == 0, 0.0, delta / old.std),
                "spread_ratio": np.where(new.std == old.std, 1.0, new.std / old.std),
                "outside": outside,
                "missing_change": new.missing - old.missing,
                "severity": severity,
                "drifted": severity > 1,
            }
        return pd.DataFrame(measures, pd.Index(names, name="column", tupleize_cols=False))


def _severity(
    old: _Sample, new: _Sample, delta: Floats, outside: Floats, limits: Thresholds
) -> Floats:
    def used(change: Floats, threshold: Floats | float, chance: Floats) -> Floats:
        return np.where(change == 0, 0.0, change / np.maximum(threshold, chance))

    noise = limits.sigmas * np.sqrt(1 / old.size + 1 / new.size)
    # The deviation of both samples together, by which shuffling their rows would move the delta.
    share = new.size / (old.size + new.size)
    within = np.hypot(np.sqrt(1 - share) * old.std, np.sqrt(share) * new.std)
    pooled = np.hypot(within, np.sqrt(share * (1 - share)) * delta)
    shift = used(np.abs(delta), limits.max_shift * old.std, noise * pooled)

    # Kurtosis is at most (reach / std)**2, which bounds a deviation's error for any distribution.
    # The new reach is capped, so that an outlier cannot widen its own tolerance.
    most = np.where(old.std > 0, old.reach() * _MOST_NEW_REACH, np.inf)
    reach = new.reach().clip(old.reach(), most)
    room = np.where(new.std > old.std, limits.max_spread - 1, 1 - 1 / limits.max_spread)
    room = np.where(limits.max_spread < np.inf, room, np.inf)
    spread = used(np.abs(new.std - old.std), room * old.std, noise * reach / 2)

    # By chance, 2 values in n + 1 fall outside the range of n. The square root of a share has
    # about the same variance whatever the share is.
    beyond = used(outside, limits.max_outside, (np.sqrt(2 / (old.size + 1)) + noise / 2) ** 2)

    overall = (old.missing * old.rows + new.missing * new.rows) / (old.rows + new.rows)
    error = np.sqrt(overall * (1 - overall) * (1 / old.rows + 1 / new.rows))
    missing = used(np.abs(new.missing - old.missing), limits.max_missing, limits.sigmas * error)
    return np.asarray(np.fmax.reduce([shift, spread, beyond, missing]))


def _count_outside(block: Block, low: Floats, high: Floats) -> Ints:
    if (matrix := block.sparse) is not None:
        columns, values = matrix.indices, matrix.data
        stored = np.bincount(columns, (values < low[columns]) | (values > high[columns]), len(low))
        zeros = block.n_rows - np.bincount(columns, minlength=len(low))
        return (stored + zeros * ((low > 0) | (high < 0))).astype(np.int64)
    counts, start = np.zeros(len(low), np.int64), 0
    for matrix in block.matrices():
        own = slice(start, start := start + matrix.shape[1])
        counts[own] = np.count_nonzero((matrix < low[own]) | (matrix > high[own]), axis=0)
    return counts
