"""Learning a long chunk by group: a column at a time, and in each column a group at a time.

A cell's moments then stay in the processor's registers, and threads can share the columns. The
results have the same bits as those of learning row by row.
"""

from typing import Any, NamedTuple

import numpy as np

from streamscale import threads
from streamscale.arrays import NONE, Flags, Floats, Ints, read_only
from streamscale.errors import TOO_LARGE, overflow_error
from streamscale.native.compiler import kernel
from streamscale.stats import rowwise
from streamscale.stats.numeric import NumericStatistic, SummaryArrays, variance_error
from streamscale.stats.rowwise import Run, StagedRow
from streamscale.stats.turns import Rows, order_by_group
from streamscale.stats.welford import empty_table, read, write
from streamscale.table.block import Block
from streamscale.table.panels import is_large

_LONGEST_RUN = 2048  # The moments after each value of such a run still fit in the cache.


class _Runs(NamedTuple):
    """The rows of a chunk, group by group."""

    order: Ints
    weights: Floats  # These two are in that order. They are one run long if the rows have none.
    times: Ints
    bounds: Ints  # Where each run begins, and where the last one ends.
    groups: Ints  # These two have an entry for each run.
    restarts: Flags


class _Room(NamedTuple):
    """Arrays for one run."""

    values: Floats
    results: Floats
    places: Ints  # It counts from 0.
    trace: Floats  # The moments before the run, and after each of its values.
    spare: Floats


def _runs_of(rows: Rows, n_groups: int, longest: int) -> _Runs:
    order, codes = order_by_group(rows, n_groups), np.asarray(rows.codes)
    restarts = np.zeros(len(order), bool) if rows.restarts is None else rows.restarts[order]
    counted = codes if rows.weights is None else codes[order]
    is_first = np.append(restarts, True)
    is_first[::longest] = is_first[np.bincount(counted).cumsum()] = True
    bounds = np.flatnonzero(is_first)
    weights = np.ones(longest) if rows.weights is None else rows.weights[order]
    times = np.zeros(longest, np.int64) if rows.times is None else rows.times[order]
    return _Runs(order, weights, times, bounds, codes[order[bounds[:-1]]], restarts[bounds[:-1]])


def learn_in_runs(
    statistic: NumericStatistic, block: Block, cells: Ints, counts: Ints, rows: Rows
) -> None:
    """Do what `turns.learn_by_group` does."""
    shortest = int(statistic.shortest_run)
    longest, before, columns = max(_LONGEST_RUN, 4 * shortest), counts.copy(), block.columns()
    runs = _runs_of(rows, len(cells), longest)

    def work(position: int) -> tuple[int, bool]:
        values = read_only(np.ascontiguousarray(columns[position], np.float64))
        results = None if rows.results is None else rows.results[:, position]
        tables = empty_table(longest + 1), empty_table(shortest)
        room = _Room(np.empty(longest), np.empty(longest), np.arange(longest), *tables)
        own = cells[:, position].copy(), before.copy() if position else counts
        return _learn_runs(statistic.arrays, runs, *own, values, rows.observer, results, room)

    refusals = threads.run_all(work, range(block.width), is_large(block.panels))
    for position, (row, is_for_result) in enumerate(refusals):
        if row != NONE:
            value, name = columns[position][row], block.name_at(position)
            if is_for_result:
                raise overflow_error(value, TOO_LARGE, name, row)
            raise variance_error(value, name, row)


@kernel
def _learn_runs(
    arrays: Any,
    runs: _Runs,
    slots: Ints,
    counts: Ints,
    column: Floats,
    observer: Any,
    results: Floats | None,
    room: _Room,
) -> tuple[int, bool]:
    """Return a row that was refused, or NONE, and whether that was for its result."""
    for index in range(len(runs.groups)):
        group, start, stop = runs.groups[index], runs.bounds[index], runs.bounds[index + 1]
        order, values, slot = runs.order[start:stop], room.values[: stop - start], slots[group]
        for position in range(len(order)):
            values[position] = column[np.uint64(order[position])]
        if runs.restarts[index]:
            rowwise.clear(arrays, slot)
            counts[group] = 0
        write(room.trace, 0, read(arrays.table, slot))
        weights = runs.weights[start if len(runs.weights) == len(runs.order) else 0 :]
        times = runs.times[start if len(runs.times) == len(runs.order) else 0 :]
        run = Run(slot, counts[group], values, weights, times, room.spare)
        refused = rowwise.learn_run(arrays, run, room.trace[1:])
        if refused != NONE:
            return order[refused], False
        counts[group] += len(order)
        if results is not None:
            # To an observer the run is one wide row, whose slots hold the moments before it.
            row, own = (
                StagedRow(values, room.places, 1.0, room.trace[1:], 0),
                room.results[: len(order)],
            )
            refused = rowwise.observe(observer, SummaryArrays(room.trace), row, own)
            if refused != NONE:
                return order[refused], True
            for position in range(len(order)):
                results[np.uint64(order[position])] = own[position]
    return NONE, False
