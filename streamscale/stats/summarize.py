"""The moments of a chunk, in one pass over memory.

Each cache-sized stretch is summed around a center near its own mean, which keeps the sums free of
cancellation. The mean so far is nearly always near enough; if it is not, the stretch is summed
again from the cache. What even that cannot do exactly is done value by value.
"""

import math
from typing import NamedTuple

import numpy as np

from streamscale import threads
from streamscale.arrays import Floats
from streamscale.native import startup
from streamscale.native.compiler import helper, kernel
from streamscale.stats import welford
from streamscale.stats.sparse import summarize_sparse
from streamscale.stats.welford import EMPTY, Moments, combine, empty_table, including, read, write
from streamscale.table.block import Block
from streamscale.table.panels import Panel, Task, divide, flat_groups, is_large, lanes_for

# A lane sums at most this many values. That bounds the rounding error at 256 * 2**-53 = 3e-14.
_DEPTH = 256
# Below this, squares may have lost digits to underflow.
_SMALLEST_SQUARES = 1e-250
_RUNS = 4


class _Sums(NamedTuple):
    """The sums of one lane, around its center."""

    present: float
    weight: float
    total: float
    squares: float
    least: float
    most: float


class _Lanes(NamedTuple):
    """The `_Sums` of all lanes. Lane k takes every value whose index is k modulo their number."""

    present: Floats
    weight: Floats
    total: Floats
    squares: Floats
    least: Floats
    most: Floats
    center: Floats
    run_weights: Floats  # For each run, the sample weight of the value that a lane takes next.


_LANE_ARRAYS = len(_Lanes._fields) - 1 + _RUNS


def summarize(block: Block, weights: Floats | None) -> Floats:
    """Return the table of a chunk's moments. Rows of weight 0 are passed over."""
    if block.sparse is not None:
        return summarize_sparse(block, weights)

    def work(task: Task) -> Floats:
        panel = block.panels[task.panel]
        part = empty_table(task.columns.stop - task.columns.start)
        room = room_to_summarize(panel.shape[2], task.stop - task.start)
        seconds = 5e-6 * len(part) * (task.stop - task.start + 100)
        run = startup.quickest(summarize_groups, seconds)
        run(flat_groups(panel, task), weights, task.start, task.stop, room, part)
        return part

    tasks = divide(block.panels)
    if len(tasks) == 1:
        return work(tasks[0])
    parts = threads.run_all(work, tasks, is_large(block.panels))
    table = empty_table(block.width)
    for task, part in zip(tasks, parts, strict=True):
        startup.quickest(_combine_tables, 5e-5 * len(part))(table[task.columns], part)
    return table


def room_to_summarize(width: int, n_rows: int) -> Floats:
    return np.empty((_LANE_ARRAYS, lanes_for(width, n_rows)))


@kernel
def _combine_tables(table: Floats, other: Floats) -> None:
    for slot in range(len(table)):
        write(table, slot, combine(read(table, slot), read(other, slot)))


@helper
def _sums_of(lanes: _Lanes, k: int) -> _Sums:
    present, weight, total, squares, least, most, _, _ = lanes
    return _Sums(present[k], weight[k], total[k], squares[k], least[k], most[k])


@helper
def _added(sums: _Sums, value: float, weight: float, center: float) -> _Sums:
    value = value if weight > 0.0 else math.nan
    counts = not math.isnan(value)
    offset = value - center if counts else 0.0
    return _Sums(
        sums.present + (1.0 if counts else 0.0),
        sums.weight + (weight if counts else 0.0),
        sums.total + weight * offset,
        sums.squares + weight * offset * offset,
        value if value < sums.least else sums.least,
        value if value > sums.most else sums.most,
    )


@helper
def _sum_in_lanes(flat: Panel, weights: Floats | None, width: int, lanes: _Lanes) -> None:
    present, weight, total, squares, least, most, center, run_weights = lanes
    n_lanes = len(center)
    for k in range(n_lanes):
        present[k], weight[k], total[k], squares[k] = 0.0, 0.0, 0.0, 0.0
        least[k], most[k] = math.inf, -math.inf
    # Four far-apart runs are summed at once. So the sums are loaded and stored a quarter as often,
    # and the processor prefetches each run as a stream of its own.
    quarter = len(flat) // (_RUNS * n_lanes) * n_lanes
    for start in range(0, quarter, n_lanes):
        a, b = flat[start:], flat[start + quarter :]
        c, d = flat[start + 2 * quarter :], flat[start + 3 * quarter :]
        if weights is not None:
            for run in range(_RUNS):
                row = (start + run * quarter) // width
                for repeat in range(n_lanes // width):
                    for column in range(width):
                        run_weights[run, repeat * width + column] = weights[row + repeat]
        for k in range(n_lanes):
            wa = wb = wc = wd = 1.0
            if weights is not None:
                wa, wb = run_weights[0, k], run_weights[1, k]
                wc, wd = run_weights[2, k], run_weights[3, k]
            sums = _added(_sums_of(lanes, k), np.float64(a[k]), wa, center[k])
            sums = _added(sums, np.float64(b[k]), wb, center[k])
            sums = _added(sums, np.float64(c[k]), wc, center[k])
            sums = _added(sums, np.float64(d[k]), wd, center[k])
            present[k], _, total[k], squares[k], least[k], most[k] = sums
            if weights is not None:
                weight[k] = sums.weight
    for start in range(_RUNS * quarter, len(flat), n_lanes):
        rest = flat[start : start + n_lanes]
        for k in range(len(rest)):
            w = 1.0 if weights is None else weights[(start + k) // width]
            sums = _added(_sums_of(lanes, k), np.float64(rest[k]), w, center[k])
            present[k], weight[k], total[k], squares[k], least[k], most[k] = sums


@helper
def _column_moments(lanes: _Lanes, weighted: bool, column: int, width: int) -> tuple[Moments, bool]:
    """Return a column's moments from its lanes, and whether they are exact enough to keep."""
    present, weight, total, squares, least, most = 0.0, 0.0, 0.0, 0.0, math.inf, -math.inf
    for k in range(column, len(lanes.center), width):
        present += lanes.present[k]
        weight += lanes.weight[k]
        total += lanes.total[k]
        squares += lanes.squares[k]
        least = lanes.least[k] if lanes.least[k] < least else least
        most = lanes.most[k] if lanes.most[k] > most else most
    weight = weight if weighted else present
    if present == 0.0:
        return EMPTY, True
    if least == most:
        return Moments(weight, 0.0, least, 0.0, 0.0, 0.0, least, most, present), True
    shift, spread = total / weight, squares / weight
    mean, mean_low = welford.add(lanes.center[column], 0.0, shift)
    var = spread - shift * shift
    is_exact = _SMALLEST_SQUARES < squares < math.inf and 0.5 * spread <= var < math.inf
    return Moments(weight, 0.0, mean, mean_low, var, 0.0, least, most, present), is_exact


@kernel
def summarize_groups(
    groups: Panel, weights: Floats | None, first: int, last: int, room: Floats, table: Floats
) -> None:
    lanes = _Lanes(room[0], room[1], room[2], room[3], room[4], room[5], room[6], room[7:])
    width = len(table) // len(groups)
    stretch_rows = _DEPTH * (len(lanes.center) // width)
    for group in range(len(groups)):
        for start in range(first, last, stretch_rows):
            stop = start + stretch_rows if start + stretch_rows < last else last
            flat = groups[group][start * width : stop * width]
            for column in range(width):
                so_far = read(table, group * width + column)
                center = so_far.mean if so_far.weight > 0.0 else _first_center(flat, column, width)
                for k in range(column, len(lanes.center), width):
                    lanes.center[k] = center
            for attempt in range(2):
                _sum_in_lanes(flat, None if weights is None else weights[start:], width, lanes)
                if attempt == 1 or not _recenter(lanes, weights is not None, width):
                    break
            for column in range(width):
                moments, is_exact = _column_moments(lanes, weights is not None, column, width)
                if not is_exact:
                    moments = EMPTY
                    for row in range(stop - start):
                        weight = 1.0 if weights is None else weights[start + row]
                        if weight > 0.0:
                            value = np.float64(flat[row * width + column])
                            moments = including(moments, value, weight)
                slot = group * width + column
                write(table, slot, combine(read(table, slot), moments))


@helper
def _first_center(flat: Panel, column: int, width: int) -> float:
    """Return the mean of a column's first few values, as a center to begin with."""
    count, total = 0.0, 0.0
    for index in range(column, len(flat) if len(flat) < 16 * width else 16 * width, width):
        if not math.isnan(flat[index]):
            count, total = count + 1.0, total + np.float64(flat[index])
    return total / count if count > 0.0 and math.isfinite(total) else 0.0


@helper
def _recenter(lanes: _Lanes, weighted: bool, width: int) -> bool:
    """Move each center that was too far off to its column's mean, and tell whether any was."""
    moved = False
    for column in range(width):
        moments, is_exact = _column_moments(lanes, weighted, column, width)
        if not is_exact:
            moved = True
            for k in range(column, len(lanes.center), width):
                lanes.center[k] = moments.mean
    return moved
