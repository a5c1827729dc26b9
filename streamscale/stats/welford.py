"""The moments of one column, and the one formula that combines them.

Weight, mean and variance are each carried as two floats, the rounded value and what rounding left
out, so that neither a large offset nor a long stream costs digits. A table of moments is an array
with one row for each column of the data; `read` and `write` give that row its names.
"""

import math
from typing import NamedTuple

import numpy as np

from streamscale.arrays import Floats, Records
from streamscale.native.compiler import helper

SMALLEST_NORMAL = float(np.finfo(np.float64).smallest_normal)  # A lower variance counts as 0.


class Moments(NamedTuple):
    weight: float
    weight_low: float
    mean: float
    mean_low: float
    var: float
    var_low: float
    min: float
    max: float
    present: float  # The rows that had a value, whatever their weight.


EMPTY = Moments(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, math.inf, -math.inf, 0.0)
_EMPTY_ROW = np.array([EMPTY])
_NAMED_FIELDS = np.dtype([(name, np.float64) for name in Moments._fields])


def empty_table(width: int) -> Floats:
    return _EMPTY_ROW.repeat(width, axis=0)


def fields_of(table: Floats) -> Records:
    """Return a view of a table, in which `["mean"]` holds the mean of every column."""
    return table.view(_NAMED_FIELDS)[..., 0]


@helper
def read(table: Floats, slot: int) -> Moments:
    t = table[slot]
    return Moments(t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7], t[8])


@helper
def write(table: Floats, slot: int, moments: Moments) -> None:
    t = table[slot]
    t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7], t[8] = moments


@helper
def add(high: float, low: float, term: float) -> tuple[float, float]:
    """Add to a number held as two floats (Knuth's two-sum, then renormalised)."""
    total = high + term
    taken = total - high
    low += (high - (total - taken)) + (term - taken)
    high = total + low
    return high, low - (high - total)


@helper
def combine(a: Moments, b: Moments) -> Moments:
    """Return the moments of the values behind `a` and `b` together.

    This is the formula of Chan, Golub and LeVeque; with a single value as `b` it is Welford's:

        share = b.weight / (a.weight + b.weight)        delta = b.mean - a.mean
        mean  = a.mean + share * delta
        var   = a.var + share * (b.var - a.var) + share * (1 - share) * delta**2

    Keeping the variance, not the sum of squares, means that only a true overflow overflows.
    """
    if b.weight > a.weight:
        a, b = b, a  # With share <= 1/2, no subtraction below can cancel.
    if a.weight == 0.0:
        return a
    weight, weight_low = add(a.weight, a.weight_low + b.weight_low, b.weight)
    share = b.weight / weight
    delta = (b.mean - a.mean) + (b.mean_low - a.mean_low)
    step = share * delta
    mean, mean_low = add(a.mean, a.mean_low, step)
    var, var_low = add(a.var, a.var_low, share * (b.var - a.var) + step * (delta - step))
    least = b.min if b.min < a.min else a.min
    most = b.max if b.max > a.max else a.max
    present = a.present + b.present
    return Moments(weight, weight_low, mean, mean_low, var, var_low, least, most, present)


@helper
def including(moments: Moments, value: float, weight: float) -> Moments:
    """Return the moments with one more value, unless that is missing."""
    single = Moments(weight, 0.0, value, 0.0, 0.0, 0.0, value, value, 1.0)
    return moments if math.isnan(value) else combine(moments, single)


@helper
def is_finite(moments: Moments) -> bool:
    """Tell whether the moments are free of infinite values and of overflow."""
    # x - x is 0 for a finite x, and NaN for any other.
    return (moments.var - moments.var) + (moments.mean - moments.mean) + moments.weight < math.inf
