"""The statistics of a column in rational arithmetic, and the accuracy promised against them."""

import decimal
import functools
import math
from fractions import Fraction

import numpy as np

TOLERANCE = Fraction(1, 10**13)
DECAY_TOLERANCE = Fraction(1, 10**12)
SMALLEST_NORMAL = Fraction(float(np.finfo(np.float64).smallest_normal))


@functools.cache
def faded(age, halflife):
    """Return 2 ** (-age / halflife) to 40 digits."""
    with decimal.localcontext(prec=40):
        return Fraction(2 ** (-age / decimal.Decimal(halflife)))


class Column:
    def __init__(self, values, weights=None, *, halflife=None, window_size=None):
        weights = [1] * len(values) if weights is None else weights
        weights = [w if isinstance(w, Fraction) else Fraction(float(w)) for w in weights]
        rows = [(float(x), w) for x, w in zip(values, weights, strict=True) if w]
        rows = rows[-window_size:] if window_size else rows
        if halflife:
            rows = [(x, w * faded(age, halflife)) for age, (x, w) in enumerate(reversed(rows))]
        self.tolerance = DECAY_TOLERANCE if halflife else TOLERANCE
        self.weight_tolerance = DECAY_TOLERANCE if halflife else 0
        self.present = present = [(Fraction(x), w) for x, w in rows if not math.isnan(x)]
        self.values = [x for x, _ in present]
        self.missing = len(rows) - len(present)
        self.weight = sum(w for _, w in present)
        if present:
            self.min, self.max = min(self.values), max(self.values)
            self.mean = sum(x * w for x, w in present) / self.weight
            var = sum(x * x * w for x, w in present) / self.weight - self.mean**2
            self.var = var if var >= SMALLEST_NORMAL else Fraction(0)
            self.std = Fraction(math.sqrt(self.var))

    @functools.cached_property
    def quartiles(self):
        """What NumPy gives when each value is repeated as often as its whole weight says."""
        values, counts = np.array(sorted(self.present), dtype=float).T
        found = []
        for share in (0.25, 0.5, 0.75):
            rank, fraction = divmod(share * (counts.sum() - 1), 1)
            around = np.searchsorted(counts.cumsum(), [rank, rank + (fraction > 0)], "right")
            found.append(Fraction(np.quantile(values[around], fraction)))
        return found


def columns_of(rows, weights=None, **forgetting):
    return [Column(values, weights, **forgetting) for values in np.asarray(rows, dtype=float).T]


def assert_exact(scaler, columns):
    """Check a scaler's readings against a `Column` for each of its features."""
    assert scaler.n_missing_.tolist() == [column.missing for column in columns]
    for column, weight in zip(columns, scaler.n_samples_seen_, strict=True):
        assert abs(Fraction(weight) - column.weight) <= column.weight_tolerance * column.weight
    readings = zip(scaler.mean_, scaler.var_, scaler.data_min_, scaler.data_max_, strict=True)
    for column, (mean, var, least, most) in zip(columns, readings, strict=True):
        if not column.weight:
            assert np.isnan([mean, var, least, most]).all()
            continue
        assert (Fraction(least), Fraction(most)) == (column.min, column.max)
        size, bound = max(abs(column.mean), column.std), column.tolerance
        assert abs(Fraction(mean) - column.mean) <= bound * size, (mean, float(column.mean))
        assert abs(Fraction(var) - column.var) <= bound * column.var, (var, float(column.var))
        if getattr(scaler, "center_", None) is not None:
            low, median, high = column.quartiles
            at = columns.index(column)
            assert (scaler.center_[at], scaler.scale_[at]) == (median, float(high - low) or 1)


def rank_error(values, estimate, share):
    """Return how far `share` lies from the shares of sorted `values` that `estimate` stands for."""
    below, up_to = (np.searchsorted(values, estimate, side) for side in ("left", "right"))
    return max(below / len(values) - share, share - up_to / len(values), 0)
