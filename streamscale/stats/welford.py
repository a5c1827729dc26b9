"""The moments of one column, and the one formula that combines them.

A table has a row of `FIELDS` floats for each column of the data. Weight, mean and variance are
each carried as two floats, the rounded value and what rounding left out, so that neither a large
offset nor a long stream costs digits.
"""

import math
from typing import NamedTuple

import numpy as np

from streamscale.arrays import Floats
from streamscale.native.compiler import helper

WEIGHT, WEIGHT_LOW, MEAN, MEAN_LOW, VAR, VAR_LOW, MIN, MAX, PRESENT = range(9)
FIELDS = 9
MEDIAN, QUANTILE_RANGE, FIELDS_WITH_QUANTILES = range(9, 12)  # Only in a table of `Quantiles`.
SMALLEST_NORMAL = float(np.finfo(np.float64).smallest_normal)


class Moment(NamedTuple):
    weight: float
    weight_low: float
    mean: float
    mean_low: float
    var: float
    var_low: float
    min: float
    max: float
    present: float  # Rows that had a value, whatever their weight.


_EMPTY = np.zeros((1, FIELDS_WITH_QUANTILES))
_EMPTY[0, MIN], _EMPTY[0, MAX] = np.inf, -np.inf


def empty_table(width: int, fields: int = FIELDS) -> Floats:
    return _EMPTY[:, :fields].repeat(width, axis=0)


@helper
def nothing() -> Moment:
    return Moment(0.0, 0.0, 0.0, 0.0, 0.0, 0.0, math.inf, -math.inf, 0.0)


@helper
def single(value: float, weight: float) -> Moment:
    return Moment(weight, 0.0, value, 0.0, 0.0, 0.0, value, value, 1.0)


@helper
def read(table: Floats, slot: int) -> Moment:
    t = table[slot]
    return Moment(t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7], t[8])


@helper
def write(table: Floats, slot: int, moment: Moment) -> None:
    t = table[slot]
    t[0], t[1], t[2], t[3], t[4], t[5], t[6], t[7], t[8] = moment


@helper
def add(high: float, low: float, term: float) -> tuple[float, float]:
    """Add to a number held as two floats (Knuth's two-sum, then renormalised)."""
    total = high + term
    taken = total - high
    low += (high - (total - taken)) + (term - taken)
    high = total + low
    return high, low - (high - total)


@helper
def combine(a: Moment, b: Moment) -> Moment:
    """Return the moments of the values behind `a` and `b` together.

    This is the formula of Chan, Golub and LeVeque; with a single value as `b` it is Welford's:

        share = b.weight / (a.weight + b.weight)        gap = b.mean - a.mean
        mean  = a.mean + share * gap
        var   = a.var + share * (b.var - a.var) + share * (1 - share) * gap**2

    Keeping the variance, not the sum of squares, means that only a true overflow overflows.
    """
    if b.weight > a.weight:
        a, b = b, a  # With share <= 1/2, no subtraction below can cancel.
    if a.weight == 0.0:
        return a
    weight, weight_low = add(a.weight, a.weight_low + b.weight_low, b.weight)
    share = b.weight / weight
    gap = (b.mean - a.mean) + (b.mean_low - a.mean_low)
    step = share * gap
    mean, mean_low = add(a.mean, a.mean_low, step)
    var, var_low = add(a.var, a.var_low, share * (b.var - a.var) + step * (gap - step))
    least = b.min if b.min < a.min else a.min
    most = b.max if b.max > a.max else a.max
    present = a.present + b.present
    return Moment(weight, weight_low, mean, mean_low, var, var_low, least, most, present)


@helper
def is_sound(moment: Moment) -> bool:
    """Tell whether the moments are free of infinite values and of overflow."""
    return (moment.var - moment.var) + (moment.mean - moment.mean) + moment.weight < math.inf
