"""Learning one row, in two steps that each statistic may define for itself.

`stage` works out what the row would make of the table, and changes nothing. `commit` then cannot
fail. Between them a model can scale the row and take its step, or back out. Both get the
statistic's `memory`, a named tuple of arrays, and `rows`, the count of rows before this one.
"""

from typing import Any, NamedTuple

from streamscale.arrays import Floats, Ints
from streamscale.native.compiler import helper, kernel, method, row_kernel
from streamscale.stats.welford import combine, is_sound, read, single, write


class Plain(NamedTuple):
    table: Floats


@method
def stage(
    memory: Any, rows: int, values: Floats, slots: Ints, weight: float, staged: Floats
) -> int:
    """Welford's update. Return the position of a value that is refused, or -1."""
    for position in range(len(slots)):
        moment, value = read(memory.table, slots[position]), values[position]
        if value == value:
            moment = combine(moment, single(value, weight))
            if not is_sound(moment):
                return position
        write(staged, position, moment)
    return -1


@method
def preview(memory: Any, values: Floats, slots: Ints, weight: float, staged: Floats) -> None:
    """Stage the fields beyond the moments. Only a model needs them before the commit."""


@method
def commit(
    memory: Any, rows: int, values: Floats, slots: Ints, weight: float, staged: Floats
) -> None:
    keep(memory.table, slots, staged)


@helper
def keep(table: Floats, slots: Ints, staged: Floats) -> None:
    for position in range(len(slots)):
        write(table, slots[position], read(staged, position))


@row_kernel
def learn_row(
    memory: Any, rows: int, values: Floats, slots: Ints, weight: float, staged: Floats
) -> int:
    position = stage(memory, rows, values, slots, weight, staged)
    if position < 0:
        commit(memory, rows, values, slots, weight, staged)
    return position


@kernel
def learn_rows(
    memory: Any, rows: int, matrix: Floats, slots: Ints, weights: Floats, staged: Floats
) -> tuple[int, int]:
    """Return the row and the position of a value that is refused, or -1 twice."""
    for row in range(len(matrix)):
        if weights[row] > 0.0:
            position = stage(memory, rows, matrix[row], slots, weights[row], staged)
            if position >= 0:
                return row, position
            commit(memory, rows, matrix[row], slots, weights[row], staged)
            rows += 1
    return -1, -1
