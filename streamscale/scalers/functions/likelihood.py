"""The most likely power of a Yeo-Johnson or Box-Cox transform, from a column's quantile sketch.

With t for the transformed values and L for their logarithms, the log-likelihood of a power p is
p * mean(L) - log(var(t)) / 2, but for a constant. It is concave, so its slope has one root.
"""

import math
from typing import NamedTuple

import numpy as np

from streamscale.arrays import Floats
from streamscale.native.compiler import helper, kernel
from streamscale.scalers.functions.power import log_ratio, raised
from streamscale.stats.quantiles import Knots

# No power is tried that changes an exponent by more than this, or else squares would overflow.
_MOST_EXPONENT = 300.0
_MOST_STEPS = 100


class Fit(NamedTuple):
    """Each array has a value for each slot."""

    power: Floats
    origin: Floats  # The transform is taken relative to this value.
    mean: Floats  # These two are of the transformed values.
    std: Floats


class _Points(NamedTuple):
    """Values that stand in for a column."""

    logs: Floats  # Relative to the origin.
    shares: Floats  # They add up to 1.
    is_split: bool  # Some values are below 0, where Yeo-Johnson is mirrored. Their logs are too.


def fit_powers(knots: Knots, medians: Floats, shift: float) -> Fit:
    """`shift` is 1 for Yeo-Johnson, and 0 for Box-Cox. An empty slot gets NaN."""
    fit = Fit(*np.full((len(Fit._fields), len(medians)), np.nan))
    logs, shares = np.empty((2, 3 * np.diff(knots.starts).max(initial=0)))
    _fit_each(knots, medians, shift, logs, shares, fit)
    return fit


@kernel
def _fit_each(
    knots: Knots, medians: Floats, shift: float, logs: Floats, shares: Floats, fit: Fit
) -> None:
    for slot in range(len(medians)):
        first, stop = knots.starts[slot], knots.starts[slot + 1]
        if first == stop:
            continue
        least, most = knots.values[first], knots.values[stop - 1]
        origin = 0.0 if least < 0.0 < most else medians[slot]
        count = _spread_out(knots, first, stop, logs, shares)
        sign = -1.0 if origin < 0.0 else 1.0  # A column below 0 is the mirror of one above.
        for i in range(count):  # `logs` holds the values so far, and now gets their logarithms.
            x = sign * logs[i]
            logs[i] = log_ratio(x, sign * origin, shift) if x >= 0.0 else -math.log1p(-x)
        points = _Points(logs[:count], shares[:count], origin == 0.0 and least < 0.0)
        power = _most_likely(points) if least < most else 1.0
        mean, variance, _ = _moments(points, power)
        fit.power[slot], fit.origin[slot] = power if sign > 0.0 else 2.0 - power, origin
        fit.mean[slot], fit.std[slot] = sign * mean, math.sqrt(variance) if variance > 0.0 else 1.0


@helper
def _spread_out(knots: Knots, first: int, stop: int, values: Floats, shares: Floats) -> int:
    """Write each knot, and for each gap two values with the mean and variance of those in it."""
    count, total = 0, 0.0
    for i in range(first, stop):
        between = knots.between[i]
        if between > 0:
            width = knots.values[i] - knots.values[i - 1]
            reach = math.sqrt((between - 1) / (12 * (between + 1)))
            for place in 0.5 - reach, 0.5 + reach:
                values[count], shares[count] = knots.values[i - 1] + place * width, between / 2
                count += 1
        values[count], shares[count] = knots.values[i], knots.at[i]
        count, total = count + 1, total + knots.at[i] + between
    for i in range(count):
        shares[i] /= total
    return count


@helper
def _value_and_slope(log: float, power: float) -> tuple[float, float]:
    """Return Box-Cox of the value with this logarithm, and its derivative by the power."""
    t, u = raised(log, power), power * log
    if abs(u) < 1e-3:  # The formula below would cancel.
        return t, log * log * (1 / 2 + u * (1 / 3 + u * (1 / 8 + u / 30)))
    return t, (log * (1.0 + power * t) - t) / power


@kernel
def _moments(points: _Points, power: float) -> tuple[float, float, float]:
    """Return the mean and variance of the transformed values, and the log-likelihood's slope."""
    weight = mean = mean_slope = mean_log = variance = covariance = 0.0
    for i in range(len(points.logs)):
        log, share = points.logs[i], points.shares[i]
        if points.is_split and log < 0.0:
            t, slope = _value_and_slope(-log, 2.0 - power)
            t = -t
        else:
            t, slope = _value_and_slope(log, power)
        weight, mean_log, delta = weight + share, mean_log + share * log, t - mean
        mean += delta * (share / weight)
        mean_slope += (slope - mean_slope) * (share / weight)
        variance += share * delta * (t - mean)
        covariance += share * delta * (slope - mean_slope)
    return mean, variance, mean_log - covariance / variance


@helper
def _most_likely(points: _Points) -> float:
    """Step uphill until the slope changes its sign, then close in by the Illinois method.

    The root lies between the powers `near` and `far`. Steps are in units of the power that changes
    the most extreme value by a factor of e.
    """
    unit = 1.0 / max(abs(points.logs[0]), abs(points.logs[len(points.logs) - 1]))
    near = far = 1.0 if points.is_split else 0.0
    near_slope = far_slope = _moments(points, near)[2]
    if not (abs(near_slope) > 0.0 and math.isfinite(unit)):
        return near if near_slope == 0.0 else 1.0
    start, step, direction = near, 0.5, math.copysign(unit, near_slope)
    while far_slope * direction > 0.0:
        if step == _MOST_EXPONENT:
            return far
        near, near_slope, step = far, far_slope, min(2 * step, _MOST_EXPONENT)
        far = start + direction * step
        far_slope = _moments(points, far)[2]
    for _ in range(_MOST_STEPS):
        if not math.isfinite(far_slope):
            return near
        if far_slope == 0.0 or abs(far - near) < 1e-12 * step * unit:
            break
        power = far - far_slope * ((far - near) / (far_slope - near_slope))
        slope = _moments(points, power)[2]
        if (slope > 0.0) != (far_slope > 0.0):
            near, near_slope = far, far_slope
        else:
            near_slope /= 2
        far, far_slope = power, slope
    return far
