"""The power function: Yeo-Johnson or Box-Cox, and then (y - mean) / std.

Box-Cox is (x**p - 1) / p. Yeo-Johnson is that of x + 1 where x >= 0, and mirrors it, with the power
2 - p, below 0. For large, close values such as years, x**p leaves no digit of their differences.
So x is first divided by an `origin` among the values. That changes the result only by a shift and
a factor, which standardizing takes out again.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from streamscale.arrays import Floats
from streamscale.errors import not_positive
from streamscale.native.compiler import helper
from streamscale.scalers.functions.numeric import NumericFunction


@helper
def log_ratio(x: float, origin: float, shift: float) -> float:
    """Return log((x + shift) / (origin + shift)), also where the two are close."""
    change = (x - origin) / (origin + shift)
    if -0.5 < change < 1.0:
        return math.log1p(change)
    return math.log(x + shift) - math.log(origin + shift)


@helper
def raised(log: float, power: float) -> float:
    """Return Box-Cox of the value that has this logarithm."""
    return log if abs(power * log) < 1e-17 else math.expm1(power * log) / power


@helper
def _lowered(y: float, power: float) -> float:
    """Return the logarithm of the value whose Box-Cox is `y`, or NaN if there is none."""
    if power * y <= -1.0:
        return math.nan
    return y if abs(power * y) < 1e-17 else math.log1p(power * y) / power


@helper
def transformed(x: float, power: float, origin: float, shift: float) -> float:
    """Return the transform relative to `origin`. `shift` is 1 for Yeo-Johnson, 0 for Box-Cox."""
    sign = -1.0 if origin < 0.0 else 1.0
    x, origin, power = sign * x, sign * origin, power if sign > 0.0 else 2.0 - power
    if x > 0.0 or (x == 0.0 and shift > 0.0):
        return sign * raised(log_ratio(x, origin, shift), power)
    if shift == 0.0:
        return math.nan
    log_origin = math.log1p(origin)
    below_zero = raised(math.log1p(-x), 2.0 - power) * math.exp(-power * log_origin)
    return sign * (raised(-log_origin, power) - below_zero)


@helper
def untransformed(y: float, power: float, origin: float, shift: float) -> float:
    sign = -1.0 if origin < 0.0 else 1.0
    y, origin, power = sign * y, sign * origin, power if sign > 0.0 else 2.0 - power
    log_origin = math.log(origin + shift) if shift == 0.0 else math.log1p(origin)
    at_zero = raised(-log_origin, power)
    if shift > 0.0 and y < at_zero:
        below_zero = (at_zero - y) * math.exp(power * log_origin)
        return -sign * math.expm1(_lowered(below_zero, 2.0 - power))
    log = _lowered(y, power)
    if abs(log) < 0.5:
        return sign * (origin + (origin + shift) * math.expm1(log))
    return sign * (math.exp(log + log_origin) if shift == 0.0 else math.expm1(log + log_origin))


class Powers(NamedTuple):
    """Each array has a value for each slot."""

    shift: float
    power: Floats
    origin: Floats
    mean: Floats
    std: Floats
    fill: Floats  # The result for a missing value.
    min: Floats  # These two are of the values learned.
    max: Floats

    def mapped(self, slot: int, x: float) -> float:
        if math.isnan(x):
            return float(self.fill[slot])
        y = transformed(x, self.power[slot], self.origin[slot], self.shift)
        return float((y - self.mean[slot]) / self.std[slot])

    def unmapped(self, slot: int, y: float) -> float:
        power, origin = self.power[slot], self.origin[slot]
        y = y * self.std[slot] + self.mean[slot]
        x = untransformed(y, power, origin, self.shift)
        # The result for a min or max that is tiny beside the origin can round to just outside the
        # range of the transform, where there is no inverse. Return that min or max instead of NaN.
        for end in self.min[slot], self.max[slot]:
            if math.isnan(x) and abs(
                transformed(end, power, origin, self.shift) - y
            ) <= 1e-12 * abs(y):
                return float(end)
        return x


@dataclass(frozen=True, eq=False)
class PowerFunction(NumericFunction):
    parameters: Powers

    def outside_domain(self, value: float, inverse: bool) -> str:
        if inverse:
            return f"{value:.6g} is beyond the range of the power transform, so no value gives it"
        is_box_cox = self.parameters.shift == 0
        return not_positive(value) if is_box_cox else super().outside_domain(value, inverse)
