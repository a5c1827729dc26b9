"""The most likely power of a Yeo-Johnson or Box-Cox transform, from a column's quantile sketch.

With t for the transformed values and L for their logarithms, the log-likelihood of a power p is
p * mean(L) - log(var(t)) / 2, but for a constant. It is concave, so its slope has one root.

A strong power flattens one end of the column, until rounding gives different values there the same
result. Such a power is weakened.
"""

import math
from typing import NamedTuple

import numpy as np

from streamscale.arrays import Floats
from streamscale.native.compiler import helper, kernel
from streamscale.scalers.functions.power import log_ratio, raised, transformed
from streamscale.stats.quantiles import Knots

# No power is tried that changes an exponent by more than this, or else squares would overflow.
_MOST_EXPONENT = 300.0
_MOST_STEPS = 100

# The most likely power stands if it costs at most 7 of float64's 16 digits. A few outliers may lose
# more, so that they do not decide the power of a long column. A power that has to give way is
# weakened until it costs as few as 3 digits, so that results in float32 stay distinct too.
_MOST_DIGITS_LOST = 7.0
_OUTLIER_SHARE, _MOST_OUTLIER_DIGITS_LOST = 0.001, 13.0
_FEW_DIGITS_LOST = 3.0
_LARGEST_RESULT = 1e38  # This still fits in float32.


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


class _Column(NamedTuple):
    """What decides how much rounding harms a column's results."""

    least: float
    most: float
    center: float  # The results are centered at about this value's.
    origin: float
    shift: float


def fit_powers(knots: Knots, medians: Floats, shift: float, standardize: bool, bounds: bool) -> Fit:
    """`shift` is 1 for Yeo-Johnson, and 0 for Box-Cox. An empty slot gets NaN."""
    fit = Fit(*np.full((len(Fit._fields), len(medians)), np.nan))
    logs, shares = np.empty((2, 3 * np.diff(knots.starts).max(initial=0)))
    _fit_each(knots, medians, shift, standardize, bounds, _Points(logs, shares, False), fit)
    return fit


@kernel
def _fit_each(
    knots: Knots,
    medians: Floats,
    shift: float,
    standardize: bool,
    bounds: bool,
    room: _Points,
    fit: Fit,
) -> None:
    for slot in range(len(medians)):
        first, stop = knots.starts[slot], knots.starts[slot + 1]
        if first == stop:
            continue
        least, most, center = knots.values[first], knots.values[stop - 1], medians[slot]
        origin = 0.0 if least < 0.0 < most else center
        points = _points(knots, first, stop, origin, shift, room)
        power = _mirrored(_most_likely(points), origin) if least < most else 1.0
        if not standardize:  # The plain transform takes 0 (Yeo-Johnson) or 1 (Box-Cox) to 0.
            origin = center = 1.0 - shift
            points = _points(knots, first, stop, origin, shift, room)
        if bounds and least < most:
            inner = _last_before_outliers(knots, first, stop, power < 1.0)
            power = _bounded(power, inner, _Column(least, most, center, origin, shift))
        mean, variance, _ = _moments(points, _mirrored(power, origin))
        fit.power[slot], fit.origin[slot] = power, origin
        fit.mean[slot] = -mean if origin < 0.0 else mean
        fit.std[slot] = math.sqrt(variance) if variance > 0.0 else 1.0


@helper
def _mirrored(power: float, x: float) -> float:
    """Return the power that Yeo-Johnson applies on the side of 0 where x is."""
    return 2.0 - power if x < 0.0 else power


@helper
def _last_before_outliers(knots: Knots, first: int, stop: int, is_upper: bool) -> float:
    rows = 0.0
    for i in range(first, stop):
        rows += knots.at[i] + knots.between[i]
    i, outliers = stop - 1 if is_upper else first, _OUTLIER_SHARE * rows
    while outliers > knots.at[i]:
        outliers -= knots.at[i] + knots.between[i if is_upper else i + 1]
        i += -1 if is_upper else 1
    return float(knots.values[i])


@helper
def _bounded(power: float, inner: float, column: _Column) -> float:
    """Return the power, or if it costs too many digits, a weaker one found by bisection."""
    lost = _digits_lost(power, _flat_end(power, column), column)
    excess = max(
        lost - _MOST_OUTLIER_DIGITS_LOST, _digits_lost(power, inner, column) - _MOST_DIGITS_LOST
    )
    if excess <= 0.0:
        return power
    # The limit tightens by degrees, so that the power does not jump where the bound sets in.
    limit = max(_FEW_DIGITS_LOST, min(lost - excess, _MOST_OUTLIER_DIGITS_LOST) - excess)
    safe = column.shift  # Yeo-Johnson with 1 changes nothing, and Box-Cox with 0 is the logarithm.
    while abs(power - safe) > 1e-12 * max(1.0, abs(safe)):
        middle = safe + (power - safe) / 2
        if _digits_lost(middle, _flat_end(middle, column), column) <= limit:
            safe = middle
        else:
            power = middle
    return safe


@helper
def _flat_end(power: float, column: _Column) -> float:
    return column.most if power < 1.0 else column.least


@helper
def _digits_lost(power: float, x: float, column: _Column) -> float:
    """Return by how many digits the inverse magnifies the rounding of x's result.

    The error is taken as a share of the column's range. A column whose results near
    `_LARGEST_RESULT` counts as losing digits too, so that one limit serves both.
    """
    least, most, center, origin, shift = column
    size = abs(transformed(x, power, origin, shift))
    size = max(size, abs(transformed(center, power, origin, shift)))
    exponent = _mirrored(power, min(x, origin)) * log_ratio(abs(x), abs(origin), shift)
    slope = math.exp(exponent) / (abs(x) + shift)
    # Values that are close together and far from the origin lack digits that no power restores.
    width = max(most - least, min(abs(x), abs(x - origin)) / 10**_FEW_DIGITS_LOST)
    largest = max(
        -transformed(least, power, origin, shift), transformed(most, power, origin, shift)
    )
    ample = max(_LARGEST_RESULT / 10**_MOST_DIGITS_LOST, abs(least), abs(most))
    return math.log10(max(largest / ample, size / (slope * width)))


@helper
def _points(
    knots: Knots, first: int, stop: int, origin: float, shift: float, room: _Points
) -> _Points:
    """Return the points of these knots, written into the arrays of `room`."""
    count = _spread_out(knots, first, stop, room.logs, room.shares)
    logs = room.logs[:count]
    for i in range(count):  # `logs` holds the values so far, and now gets their logarithms.
        x = -logs[i] if origin < 0.0 else logs[i]  # A column below 0 is the mirror of one above.
        logs[i] = log_ratio(x, abs(origin), shift) if x >= 0.0 else -math.log1p(-x)
    return _Points(logs, room.shares[:count], origin == 0.0 and knots.values[first] < 0.0)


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
