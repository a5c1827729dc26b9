"""The moments of a chunk, in one pass over memory.

Each cache-sized block is summed around a centre near its own mean, which keeps the sums free of
cancellation. The mean so far is nearly always near enough; if it is not, the block is summed
again from the cache. What even that cannot do exactly is done value by value.
"""

import math
from collections.abc import Sequence

import numpy as np

from streamscale import threads
from streamscale.arrays import Floats
from streamscale.native.compiler import helper, kernel
from streamscale.stats.panels import Panel, Task, divide, flat_groups, is_large, lanes_for
from streamscale.stats.welford import (
    MEAN,
    WEIGHT,
    Moment,
    add,
    combine,
    empty_table,
    nothing,
    read,
    single,
    write,
)

# Values summed in a lane before folding. It bounds the rounding error at 256 * 2**-53 = 3e-14.
_DEPTH = 256
# Below this, squares may have lost digits to underflow.
_SMALLEST_SQUARES = 1e-250
_CENTRE, _PRESENT, _WEIGHT, _SUM, _SQUARES, _MIN, _MAX, _LANE_WEIGHTS = range(8)

_Tally = tuple[float, float, float, float, float, float]


def summarize(panels: Sequence[Panel], weights: Floats | None, width: int) -> Floats:
    """Return the table of a chunk's moments. Rows of weight 0 are passed over."""

    def work(task: Task) -> Floats:
        panel = panels[task.panel]
        lanes = lanes_for(panel.shape[2], task.stop - task.start)
        part = empty_table(task.columns.stop - task.columns.start)
        sums = np.empty((_LANE_WEIGHTS + (0 if weights is None else 4), lanes))
        _summarize(flat_groups(panel, task), weights, task.start, task.stop, sums, part)
        return part

    tasks = divide(panels)
    if len(tasks) == 1:
        return work(tasks[0])
    parts = threads.run_all(work, tasks) if is_large(panels) else list(map(work, tasks))
    table = empty_table(width)
    for task, part in zip(tasks, parts, strict=True):
        absorb(table[task.columns], part)
    return table


@kernel
def absorb(table: Floats, other: Floats) -> None:
    for slot in range(len(table)):
        write(table, slot, combine(read(table, slot), read(other, slot)))


@helper
def _tally(tally: _Tally, value: float, weight: float, centre: float) -> _Tally:
    present, total_weight, total, squares, least, most = tally
    value = value if weight > 0.0 else math.nan
    counts = value == value
    offset = value - centre if counts else 0.0
    return (
        present + (1.0 if counts else 0.0),
        total_weight + (weight if counts else 0.0),
        total + weight * offset,
        squares + weight * offset * offset,
        value if value < least else least,
        value if value > most else most,
    )


@helper
def _sweep(flat: Panel, weights: Floats | None, width: int, sums: Floats) -> None:
    """Sum a block in lanes: lane k takes every value whose index is k modulo the lane count."""
    lanes = sums.shape[1]
    centre, present, weight = sums[_CENTRE], sums[_PRESENT], sums[_WEIGHT]
    total, squares, least, most = sums[_SUM], sums[_SQUARES], sums[_MIN], sums[_MAX]
    for k in range(lanes):
        present[k], weight[k], total[k], squares[k] = 0.0, 0.0, 0.0, 0.0
        least[k], most[k] = math.inf, -math.inf
    # Four far-apart runs at once: the sums are loaded and stored a quarter as often, and the
    # processor prefetches each run as a stream of its own.
    quarter = len(flat) // (4 * lanes) * lanes
    for start in range(0, quarter, lanes):
        a, b = flat[start:], flat[start + quarter :]
        c, d = flat[start + 2 * quarter :], flat[start + 3 * quarter :]
        if weights is not None:
            for run in range(4):
                row, spread = (start + run * quarter) // width, sums[_LANE_WEIGHTS + run]
                for repeat in range(lanes // width):
                    for column in range(width):
                        spread[repeat * width + column] = weights[row + repeat]
        for k in range(lanes):
            wa = wb = wc = wd = 1.0
            if weights is not None:
                wa, wb = sums[_LANE_WEIGHTS, k], sums[_LANE_WEIGHTS + 1, k]
                wc, wd = sums[_LANE_WEIGHTS + 2, k], sums[_LANE_WEIGHTS + 3, k]
            t = (present[k], weight[k], total[k], squares[k], least[k], most[k])
            t = _tally(_tally(t, np.float64(a[k]), wa, centre[k]), np.float64(b[k]), wb, centre[k])
            t = _tally(_tally(t, np.float64(c[k]), wc, centre[k]), np.float64(d[k]), wd, centre[k])
            present[k], _, total[k], squares[k], least[k], most[k] = t
            if weights is not None:
                weight[k] = t[1]
    for start in range(4 * quarter, len(flat), lanes):
        rest = flat[start : start + lanes]
        for k in range(len(rest)):
            w = 1.0 if weights is None else weights[(start + k) // width]
            t = (present[k], weight[k], total[k], squares[k], least[k], most[k])
            t = _tally(t, np.float64(rest[k]), w, centre[k])
            present[k], weight[k], total[k], squares[k], least[k], most[k] = t


@helper
def _fold(sums: Floats, weighted: bool, column: int, width: int) -> tuple[Moment, bool]:
    """Return a column's moments from its lanes, and whether they are exact enough to keep."""
    present, weight, total, squares, least, most = 0.0, 0.0, 0.0, 0.0, math.inf, -math.inf
    for k in range(column, sums.shape[1], width):
        present += sums[_PRESENT, k]
        weight += sums[_WEIGHT, k]
        total += sums[_SUM, k]
        squares += sums[_SQUARES, k]
        least = sums[_MIN, k] if sums[_MIN, k] < least else least
        most = sums[_MAX, k] if sums[_MAX, k] > most else most
    weight = weight if weighted else present
    if present == 0.0:
        return nothing(), True
    if least == most:
        return Moment(weight, 0.0, least, 0.0, 0.0, 0.0, least, most, present), True
    shift, spread = total / weight, squares / weight
    mean, mean_low = add(sums[_CENTRE, column], 0.0, shift)
    var = spread - shift * shift
    exact = _SMALLEST_SQUARES < squares < math.inf and 0.5 * spread <= var < math.inf
    return Moment(weight, 0.0, mean, mean_low, var, 0.0, least, most, present), exact


@kernel
def _summarize(
    groups: Panel, weights: Floats | None, first: int, last: int, sums: Floats, table: Floats
) -> None:
    width, lanes = len(table) // len(groups), sums.shape[1]
    block_rows = _DEPTH * (lanes // width)
    for group in range(len(groups)):
        for start in range(first, last, block_rows):
            stop = start + block_rows if start + block_rows < last else last
            flat = groups[group][start * width : stop * width]
            for column in range(width):
                slot = group * width + column
                known = table[slot, WEIGHT] > 0.0
                guess = table[slot, MEAN] if known else _guess(flat, column, width)
                for k in range(column, lanes, width):
                    sums[_CENTRE, k] = guess
            for attempt in range(2):
                _sweep(flat, None if weights is None else weights[start:], width, sums)
                if attempt == 1 or not _recentred(sums, weights is not None, width):
                    break
            for column in range(width):
                moment, exact = _fold(sums, weights is not None, column, width)
                if not exact:
                    moment = nothing()
                    for row in range(stop - start):
                        value = np.float64(flat[row * width + column])
                        weight = 1.0 if weights is None else weights[start + row]
                        if value == value and weight > 0.0:
                            moment = combine(moment, single(value, weight))
                slot = group * width + column
                write(table, slot, combine(read(table, slot), moment))


@helper
def _guess(flat: Panel, column: int, width: int) -> float:
    """Return the mean of a column's first few values, as a centre to begin with."""
    count, total = 0.0, 0.0
    for index in range(column, len(flat) if len(flat) < 16 * width else 16 * width, width):
        if flat[index] == flat[index]:
            count, total = count + 1.0, total + flat[index]
    return total / count if count > 0.0 and total - total == 0.0 else 0.0


@helper
def _recentred(sums: Floats, weighted: bool, width: int) -> bool:
    """Move each centre that was too far off to its column's mean, and tell whether any was."""
    moved = False
    for column in range(width):
        moment, exact = _fold(sums, weighted, column, width)
        if not exact:
            moved = True
            for k in range(column, sums.shape[1], width):
                sums[_CENTRE, k] = moment.mean
    return moved
