"""The statistics of a column in rational arithmetic, and the accuracy promised against them."""

import math
from fractions import Fraction

import numpy as np

TOLERANCE = Fraction(1, 10**13)
SMALLEST_NORMAL = Fraction(float(np.finfo(np.float64).smallest_normal))


class Column:
    def __init__(self, values, weights=None):
        weights = [1] * len(values) if weights is None else weights
        rows = [(float(x), Fraction(float(w))) for x, w in zip(values, weights, strict=True) if w]
        present = [(Fraction(x), w) for x, w in rows if not math.isnan(x)]
        self.values = [x for x, _ in present]
        self.missing = len(rows) - len(present)
        self.weight = sum(w for _, w in present)
        if present:
            self.min, self.max = min(self.values), max(self.values)
            self.mean = sum(x * w for x, w in present) / self.weight
            var = sum((x - self.mean) ** 2 * w for x, w in present) / self.weight
            self.var = var if var >= SMALLEST_NORMAL else Fraction(0)
            self.std = Fraction(math.sqrt(self.var))


def columns_of(rows, weights=None):
    return [Column(values, weights) for values in np.asarray(rows, dtype=float).T]


def assert_exact(scaler, columns):
    """Check a scaler's readings against a `Column` for each of its features."""
    assert scaler.n_missing_.tolist() == [column.missing for column in columns]
    assert scaler.n_samples_seen_.tolist() == [column.weight for column in columns]
    readings = zip(scaler.mean_, scaler.var_, scaler.data_min_, scaler.data_max_, strict=True)
    for column, (mean, var, least, most) in zip(columns, readings, strict=True):
        if not column.weight:
            assert np.isnan([mean, var, least, most]).all()
            continue
        assert (Fraction(least), Fraction(most)) == (column.min, column.max)
        size = max(abs(column.mean), column.std)
        assert abs(Fraction(mean) - column.mean) <= TOLERANCE * size, (mean, float(column.mean))
        assert abs(Fraction(var) - column.var) <= TOLERANCE * column.var, (var, float(column.var))
