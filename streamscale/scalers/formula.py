"""The one formula behind every scaler: y = place((x - centre) / divisor).

A recipe says which statistics serve as centre and divisor. With a column's row of the table it
gives that column's coefficients. Rows, chunks and models all scale through `forward`.
"""

import math
from typing import NamedTuple

import numpy as np

from streamscale.arrays import Floats, Ints
from streamscale.native.compiler import Direct, helper, kernel, row_kernel
from streamscale.native.dicts import write_row
from streamscale.stats import welford

NONE, MEAN, MIN, MEDIAN, STD, RANGE, MAX_ABS, QUANTILE_RANGE = range(8)
PASS_THROUGH = -1  # In place of a slot: the column is not scaled.

_CENTRE, _DIVISOR, _DDOF, _LOW, _HIGH, _FLOOR, _CEILING, _IMPUTE = range(8)


class Recipe(NamedTuple):
    centre: int
    divisor: int
    ddof: float = 0.0
    low: float = 0.0  # Where 0 goes.
    high: float = 1.0  # Where 1 goes.
    floor: float = -math.inf
    ceiling: float = math.inf
    imputed: int = MEAN  # What stands in for a missing value, if anything is to.


def packed(recipe: Recipe, impute: bool) -> Floats:
    return np.array(recipe if impute else recipe._replace(imputed=NONE), dtype=np.float64)


class Coefficients(NamedTuple):
    centre: float
    centre_low: float
    divisor: float
    low: float
    high: float
    floor: float
    ceiling: float
    fill: float  # The result for a missing value.


COEFFICIENTS = len(Coefficients._fields)


@helper
def _place(z: float, k: Coefficients) -> float:
    span = k.high - k.low
    # Measuring from the nearer end makes both ends exact.
    y = z
    if k.low != 0.0 or k.high != 1.0:
        y = k.low + z * span if z < 0.5 else k.high + (z - 1.0) * span
    y = k.floor if y < k.floor else y
    return k.ceiling if y > k.ceiling else y


@helper
def centred(x: float, k: Coefficients) -> float:
    return ((x - k.centre) - k.centre_low) / k.divisor


@helper
def is_bare(k: Coefficients) -> bool:
    """Tell whether `forward` is no more than `centred`."""
    is_free = k.floor == -math.inf and k.ceiling == math.inf
    return is_free and k.low == 0.0 and k.high == 1.0 and k.fill != k.fill


@helper
def forward(x: float, k: Coefficients) -> float:
    y = _place(centred(x, k), k)
    return y if x == x else k.fill


@helper
def backward(y: float, k: Coefficients) -> float:
    return ((y - k.low) / (k.high - k.low) * k.divisor + k.centre_low) + k.centre


@helper
def _in_registers(r: Floats) -> tuple[float, ...]:
    """Read a recipe once. The compiler would read it again after each write to another array."""
    return r[0], r[1], r[2], r[3], r[4], r[5], r[6], r[7]


@helper
def derive(table: Floats, slot: int, recipe: tuple[float, ...]) -> Coefficients:
    if slot == PASS_THROUGH:
        return Coefficients(0.0, 0.0, 1.0, 0.0, 1.0, -math.inf, math.inf, math.nan)
    if slot >= len(table) or table[slot, welford.WEIGHT] == 0.0:
        # Nothing is known of this column, so every value becomes 0.
        return Coefficients(0.0, 0.0, 1.0, 0.0, 1.0, 0.0, 0.0, 0.0 if recipe[_IMPUTE] else math.nan)
    m = welford.read(table, slot)
    centre, centre_low, divisor = 0.0, 0.0, 1.0
    if recipe[_CENTRE] == MEAN:
        centre, centre_low = m.mean, m.mean_low
    elif recipe[_CENTRE] == MIN:
        centre = m.min
    elif recipe[_CENTRE] == MEDIAN:
        centre = table[slot, welford.MEDIAN]
    if recipe[_DIVISOR] == STD:
        if m.var >= welford.SMALLEST_NORMAL and m.weight > recipe[_DDOF]:
            divisor = math.sqrt(m.var)
            if recipe[_DDOF] != 0.0:
                divisor *= math.sqrt(m.weight / ((m.weight - recipe[_DDOF]) + m.weight_low))
    elif recipe[_DIVISOR] == RANGE:
        divisor = m.max - m.min
    elif recipe[_DIVISOR] == MAX_ABS:
        divisor = m.max if m.max > -m.min else -m.min
    elif recipe[_DIVISOR] == QUANTILE_RANGE:
        divisor = table[slot, welford.QUANTILE_RANGE]
    divisor = divisor if divisor > 0.0 else 1.0
    low, high, floor, ceiling = recipe[_LOW], recipe[_HIGH], recipe[_FLOOR], recipe[_CEILING]
    k = Coefficients(centre, centre_low, divisor, low, high, floor, ceiling, math.nan)
    if not recipe[_IMPUTE]:
        return k
    offset = (m.mean - centre) + (m.mean_low - centre_low)
    if recipe[_IMPUTE] == MEDIAN:
        offset = table[slot, welford.MEDIAN] - centre
    fill = _place(offset / divisor, k)
    return Coefficients(centre, centre_low, divisor, low, high, floor, ceiling, fill)


def coefficients(table: Floats, slots: Ints, recipe: Floats) -> Floats:
    """Return an array with a row for each field of `Coefficients` and a column for each slot."""
    k = np.empty((COEFFICIENTS, len(slots)))
    _coefficients(table, slots, recipe, k)
    return k


@kernel
def _coefficients(table: Floats, slots: Ints, recipe: Floats, k: Floats) -> None:
    for i in range(len(slots)):
        found = derive(table, slots[i], _in_registers(recipe))
        k[0, i], k[1, i], k[2, i], k[3, i], k[4, i], k[5, i], k[6, i], k[7, i] = found


@helper
def column(k: Floats, i: int) -> Coefficients:
    return Coefficients(k[0, i], k[1, i], k[2, i], k[3, i], k[4, i], k[5, i], k[6, i], k[7, i])


@helper
def scale_row(table: Floats, slots: Ints, recipe: Floats, values: Floats, scaled: Floats) -> int:
    """Return 0, or -1 - position if a result cannot be computed."""
    fixed = _in_registers(recipe)
    for i in range(len(slots)):
        x = values[i]
        y = forward(x, derive(table, slots[i], fixed))
        if abs(x) == math.inf or abs(y) == math.inf:
            return -1 - i
        scaled[i] = y
    return 0


@Direct
@row_kernel
def scale_into_dict(
    table: Floats, slots: Ints, recipe: Floats, values: Floats, addresses: Ints, row: int
) -> int:
    """Put the scaled values in the dict whose `id` is `row`. Return what `scale_row` does."""
    outcome = scale_row(table, slots, recipe, values, values)
    if outcome >= 0:
        write_row(row, addresses, values)
    return outcome
