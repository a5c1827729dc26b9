"""How compiled code learns one row in a numeric statistic, and reads a column's summary.

Each function takes the statistic's `arrays`, a named tuple. A statistic overrides a function by
giving its tuple a method of that name. Learning has two steps: `stage` works out the row's moments
and changes nothing, and `commit` then cannot fail. Between them a model can take its step.

An *observer* gives each value of a row a result while the row is learned. It is a named tuple with
the method `before_commit`, and perhaps `after_commit`.
"""

import math
from typing import Any, NamedTuple

from streamscale.arrays import NONE, Floats, Ints
from streamscale.native.compiler import helper, method
from streamscale.stats.welford import (
    EMPTY,
    SMALLEST_NORMAL,
    Moments,
    including,
    is_finite,
    read,
    write,
)


class StagedRow(NamedTuple):
    values: Floats
    slots: Ints
    weight: float
    staged: Floats  # A table of moments, with a row for each value.
    time: int  # It is 0 if the rows have no times.


class Run(NamedTuple):
    """Values that follow each other in one slot."""

    slot: int
    n_before: int  # The rows that the slot's group has learned before these.
    values: Floats
    weights: Floats
    times: Ints
    room: Floats  # A table of moments to work in, of as many rows as `shortest_run`.


class Summary(NamedTuple):
    """What a statistic knows of one column. The last three are NaN unless it keeps quantiles."""

    weight: float  # Without sample weights, this is the count of values.
    weight_low: float  # What rounding left out of the weight.
    mean: float
    mean_low: float  # What rounding left out of the mean.
    std: float  # Of the population.
    min: float
    max: float
    present: float  # The count of values, whatever their weights.
    lower_quantile: float
    median: float
    upper_quantile: float


@helper
def summary_of(m: Moments, lower: float, median: float, upper: float) -> Summary:
    std = math.sqrt(m.var) if m.var >= SMALLEST_NORMAL else 0.0
    moments = m.weight, m.weight_low, m.mean, m.mean_low, std, m.min, m.max, m.present
    return Summary(*moments, lower, median, upper)


@helper
def summary_without_quantiles(moments: Moments) -> Summary:
    return summary_of(moments, math.nan, math.nan, math.nan)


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
    return summary_without_quantiles(read(arrays.table, slot))


@method
def peek(arrays: Any, row: StagedRow, position: int) -> Summary:
    """Return the summary that a column of the staged row will have after the commit."""
    return summary_without_quantiles(read(row.staged, position))


@method
def preceding(arrays: Any, row: StagedRow, position: int) -> Summary:
    """Return the summary of a column's earlier values, as they count at the staged row's time."""
    return summary(arrays, row.slots[position])


@helper
def seen_by(arrays: Any, row: StagedRow, position: int, is_left: bool) -> Summary:
    """Return the summary that a staged value is scaled by, which lacks that value if `is_left`."""
    return preceding(arrays, row, position) if is_left else peek(arrays, row, position)


@method
def clear(arrays: Any, slot: int) -> None:
    """Forget all that a slot has learned."""
    write(arrays.table, slot, EMPTY)


@method
def learn_run(arrays: Any, run: Run, trace: Floats) -> int:
    """Learn a run as `stage` and `commit` would, and write the moments after each of its values
    into `trace`. Return the position of a value that stopped it, or NONE."""
    moments = read(arrays.table, run.slot)
    for position in range(len(run.values)):
        moments = including(moments, run.values[position], run.weights[position])
        if not is_finite(moments):
            return position
        write(trace, position, moments)
    write(arrays.table, run.slot, moments)
    return NONE


@method
def before_commit(observer: Any, arrays: Any, row: StagedRow, results: Any) -> None:
    """Fill in the results of a staged row. An infinite one keeps the row from being learned."""


@method
def after_commit(observer: Any, arrays: Any, row: StagedRow, results: Any) -> None:
    """Fill in those results that can be known only now."""


@helper
def observe(observer: Any, arrays: Any, row: StagedRow, results: Any) -> int:
    """Return the position of a result that is infinite, or NONE."""
    before_commit(observer, arrays, row, results)
    for position in range(len(results)):
        if math.isinf(results[position]):
            return position
    return NONE


@helper
def stage_observed(arrays: Any, row: StagedRow, observer: Any, results: Any) -> int:
    """Do `stage`, and tell the observer if there is one."""
    refused = stage(arrays, row)
    if observer is not None:
        if refused == NONE:
            return observe(observer, arrays, row, results)
        results[refused] = math.nan  # An infinity that was there would blame the result.
    return refused


@helper
def commit_observed(arrays: Any, row: StagedRow, observer: Any, results: Any) -> None:
    commit(arrays, row)
    if observer is not None:
        after_commit(observer, arrays, row, results)
