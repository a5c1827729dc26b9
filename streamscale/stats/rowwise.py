"""How compiled code learns one row in a numeric statistic, and reads a column's summary.

Each function takes the statistic's `arrays`, a named tuple. A statistic overrides a function by
giving its tuple a method of that name. Learning has two steps: `stage` works out the row's moments
and changes nothing, and `commit` then cannot fail. Between them a model can take its step.
"""

import math
from typing import Any, NamedTuple

from streamscale.arrays import NONE, Floats, Ints
from streamscale.native.compiler import helper, method, row_kernel
from streamscale.stats.welford import SMALLEST_NORMAL, Moments, including, is_finite, read, write


class StagedRow(NamedTuple):
    values: Floats
    slots: Ints
    weight: float
    staged: Floats  # A table of moments, with a row for each value.


class Summary(NamedTuple):
    """What a statistic knows of one column. The last three are NaN unless it keeps quantiles."""

    weight: float  # Without sample weights, this is the count of values.
    weight_low: float  # What rounding left out of the weight.
    mean: float
    mean_low: float  # What rounding left out of the mean.
    std: float  # Of the population.
    min: float
    max: float
    lower_quantile: float
    median: float
    upper_quantile: float


@helper
def summary_of(m: Moments, lower: float, median: float, upper: float) -> Summary:
    std = math.sqrt(m.var) if m.var >= SMALLEST_NORMAL else 0.0
    return Summary(
        m.weight, m.weight_low, m.mean, m.mean_low, std, m.min, m.max, lower, median, upper
    )


@helper
def stage_moments(table: Floats, row: StagedRow) -> int:
    for position in range(len(row.slots)):
        moments = including(read(table, row.slots[position]), row.values[position], row.weight)
        if not is_finite(moments):
            return position
        write(row.staged, position, moments)
    return NONE


@helper
def commit_moments(table: Floats, slots: Ints, staged: Floats) -> None:
    for position in range(len(slots)):
        write(table, slots[position], read(staged, position))


@method
def stage(arrays: Any, row: StagedRow) -> int:
    """Fill in `row.staged`. Return the position of a value that cannot be learned, or NONE."""
    return stage_moments(arrays.table, row)


@method
def commit(arrays: Any, row: StagedRow) -> None:
    """Learn the row that was staged, and count it."""
    commit_moments(arrays.table, row.slots, row.staged)
    arrays.rows[0] += 1


@method
def summary(arrays: Any, slot: int) -> Summary:
    return summary_of(read(arrays.table, slot), math.nan, math.nan, math.nan)


@method
def peek(arrays: Any, row: StagedRow, position: int) -> Summary:
    """Return the summary that a column of the staged row will have after the commit."""
    return summary_of(read(row.staged, position), math.nan, math.nan, math.nan)


@row_kernel
def learn_row(arrays: Any, values: Floats, slots: Ints, staged: Floats, weight: float) -> int:
    """Learn one row. Return the position of a value that stopped it, or NONE."""
    if weight == 0.0:
        return NONE
    row = StagedRow(values, slots, weight, staged)
    position = stage(arrays, row)
    if position == NONE:
        commit(arrays, row)
    return position


_learn_row = learn_row.compiled


@row_kernel
def learn_rows(
    arrays: Any, matrix: Floats, slots: Ints, weights: Floats, staged: Floats
) -> tuple[int, int]:
    """Learn rows in turn. Return the row and position of a value that stopped it, or NONE twice."""
    for index in range(len(matrix)):
        position = _learn_row(arrays, matrix[index], slots, staged, weights[index])
        if position != NONE:
            return index, position
    return NONE, NONE
