"""The moments of the rows of the last so long, by the two-stacks method of window.py.

The number of rows in such a window is not known beforehand, and differs from slot to slot. So all
slots share one *pool* of entries, in which each has a stretch that only grows at its end:

    first      start               split                 end       limit
      | at edge  | tail: older rows  | head: newer rows    | room    |

The rows at the edge are exactly as old as the window is long. They are out of the window, but count
for a row that is scaled by those before it. When the tail is used up, or the room, the entries move
to a new stretch. Nothing in use is ever overwritten, so restoring the bounds undoes an update.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from streamscale.arrays import NONE, Floats, Ints, Records
from streamscale.errors import CellError, OrderError
from streamscale.native.compiler import helper, kernel
from streamscale.stats.moments import RunningMoments
from streamscale.stats.numeric import Description, NumericStatistic
from streamscale.stats.rowwise import StagedRow, Summary, summary_without_quantiles
from streamscale.stats.welford import EMPTY, Moments, combine, empty_table, including, read, write
from streamscale.stats.window import are_safe, is_safe
from streamscale.storage import Document, require, saved_count, saved_counts, saved_floats
from streamscale.table.times import FARTHEST, written

MOST_ROWS = 1_000_000  # In one window.
MOST_VALUES = 20_000_000  # In all windows together. They take about 2 GB.

_STRIDE = 4  # The moments of the tail are kept from every so many entries on.
_ENTRY = np.dtype([("time", np.int64), ("value", np.float64), ("weight", np.float64)])
_BOUNDS = np.dtype([(name, np.int64) for name in ("first", "start", "split", "end", "limit")])


class Pool(NamedTuple):
    entries: Records
    tails: Floats  # At index i // _STRIDE, the moments of the entries from i up to their split.
    used: Ints  # One count.


def _empty_pool(size: int) -> Pool:
    tails = np.zeros((size // _STRIDE + 1, len(EMPTY)))
    return Pool(np.zeros(size, _ENTRY), tails, np.zeros(1, np.int64))


class Stretches(NamedTuple):
    table: Floats  # The moments of each whole window.
    rows: Ints
    head: Floats
    bounds: Records
    pool: Pool
    length: int

    def stage(self, row: StagedRow) -> int:
        free = len(self.pool.entries) - self.pool.used[0]
        for position in range(len(row.slots)):
            slot = row.slots[position]
            at, start = self.bounds[slot], _first_after(self, slot, row.time - self.length)
            if start > at.split or at.end == at.limit:
                free -= _room_for(at.end - at.first)
            if free < 0 or at.end - start >= MOST_ROWS:
                return position
            if at.end > at.first and row.time < self.pool.entries[at.end - 1].time:
                return position
            tail, head = _parts_from(self, slot, start)
            whole = combine(tail, including(head, row.values[position], row.weight))
            if not is_safe(whole):
                return position
            write(row.staged, position, whole)
        return NONE

    def commit(self, row: StagedRow) -> None:
        for position in range(len(row.slots)):
            slot, value = row.slots[position], row.values[position]
            at, edge = self.bounds[slot], row.time - self.length
            at.start, at.first = _first_after(self, slot, edge), _first_after(self, slot, edge - 1)
            is_used_up = at.start > at.split
            if is_used_up:
                at.split = at.end
                write(self.head, slot, EMPTY)
            if is_used_up or at.end == at.limit:
                _move(self.pool.entries, self.pool, at)
            entry = self.pool.entries[at.end]
            entry.time, entry.value, entry.weight = row.time, value, row.weight
            at.end += 1
            write(self.head, slot, including(read(self.head, slot), value, row.weight))
            write(self.table, slot, read(row.staged, position))
        self.rows[0] += 1

    def preceding(self, row: StagedRow, position: int) -> Summary:
        slot = row.slots[position]
        tail, head = _parts_from(self, slot, _first_after(self, slot, row.time - self.length - 1))
        return summary_without_quantiles(combine(tail, head))

    def clear(self, slot: int) -> None:
        at = self.bounds[slot]
        at.first = at.start = at.split = at.end
        write(self.head, slot, EMPTY)
        write(self.table, slot, EMPTY)


@helper
def _room_for(n_entries: Any) -> Any:
    return 2 * n_entries + _STRIDE


@helper
def _first_after(stretches: Stretches, slot: int, time: int) -> int:
    """Search in growing steps, since most often the answer is next to `first`."""
    entries, at = stretches.pool.entries, stretches.bounds[slot]
    index, step = at.first, 1
    while index < at.end and entries[index].time <= time:
        if index + step < at.end and entries[index + step].time <= time:
            index, step = index + step, 2 * step
        else:
            index, step = index + 1, 1
    return int(index)


@helper
def _with_older(moments: Moments, entries: Records, start: int, stop: int) -> Moments:
    for index in range(stop - 1, start - 1, -1):
        moments = including(moments, entries[index].value, entries[index].weight)
    return moments


@helper
def _parts_from(stretches: Stretches, slot: int, start: int) -> tuple[Moments, Moments]:
    """Return the moments of the tail and of the head, for a window that begins at `start`."""
    pool, at = stretches.pool, stretches.bounds[slot]
    if start > at.split:  # All entries are about to become the tail.
        return _with_older(EMPTY, pool.entries, start, at.end), EMPTY
    kept = start + (at.split - start) % _STRIDE
    tail = EMPTY if kept == at.split else read(pool.tails, kept // _STRIDE)
    return _with_older(tail, pool.entries, start, kept), read(stretches.head, slot)


@helper
def _move(entries: Records, pool: Pool, at: Any) -> None:
    """Copy a slot's entries to a new stretch of the pool, and work out the moments of its tail."""
    shift = pool.used[0] - at.first
    for index in range(at.first, at.end):
        pool.entries[index + shift] = entries[index]
    pool.used[0] += _room_for(at.end - at.first)
    at.first, at.start, at.split = at.first + shift, at.start + shift, at.split + shift
    at.end, at.limit = at.end + shift, pool.used[0]
    tail = EMPTY
    for index in range(at.split - _STRIDE, at.first - 1, -_STRIDE):
        tail = _with_older(tail, pool.entries, index, index + _STRIDE)
        write(pool.tails, index // _STRIDE, tail)


@kernel
def _move_all(entries: Records, stretches: Stretches) -> None:
    """Move all slots into the pool, and derive their moments to the same bits as learning did."""
    for slot in range(len(stretches.bounds)):
        at, head = stretches.bounds[slot], EMPTY
        if at.end == at.first:
            at.first = at.start = at.split = at.end = at.limit = 0
            continue
        for index in range(at.split, at.end):
            head = including(head, entries[index].value, entries[index].weight)
        write(stretches.head, slot, head)
        _move(entries, stretches.pool, at)
        at.start = _first_after(
            stretches, slot, stretches.pool.entries[at.end - 1].time - stretches.length
        )
        write(stretches.table, slot, combine(_parts_from(stretches, slot, at.start)[0], head))


class TimeWindowMoments(NumericStatistic):
    """`TimeWindowMoments(microseconds)`. Each row must be given to every slot, of its group."""

    forgets = needs_order = is_timed = True
    arrays: Stretches

    def for_all_groups(self) -> NumericStatistic:
        return RunningMoments()  # The rows of different groups need not be in order.

    def _allocate(self, capacity: int) -> Stretches:
        moments = empty_table(capacity), np.zeros(1, np.int64), empty_table(capacity)
        return Stretches(*moments, np.zeros(capacity, _BOUNDS), _empty_pool(0), self.parameters[0])

    def _copy(self, width: int, *room: int) -> Any:
        return super()._copy(width)._replace(pool=self.arrays.pool)

    def _fill_pool(self, entries: Records) -> None:
        """Put the entries that the bounds refer to into a new pool, which has room to spare."""
        bounds = self.arrays.bounds.copy()
        sizes = bounds["end"] - bounds["first"]
        size = 2 * int(_room_for(sizes).sum()) + 1024
        arrays = self.arrays._replace(bounds=bounds, pool=_empty_pool(size))
        _move_all(entries, arrays)
        self.arrays = arrays

    def make_room_or_raise(self, row: StagedRow, position: int) -> None:
        pool, bounds = self.arrays.pool, self.arrays.bounds
        sizes, at = bounds["end"] - bounds["first"], bounds[row.slots[position]]
        times = pool.entries["time"][at["first"] : at["end"]]
        shorter = "shorten window_size, or use halflife, which keeps no rows"
        if len(times) and row.time < times[-1]:
            problem = (
                f"its time {written(row.time)} is before the {written(times[-1])} of an earlier "
                "row, and a window needs the rows of each group in order; sort them by time, or "
                "correct the time that is wrong"
            )
            raise OrderError(problem, None, None)
        if np.count_nonzero(times > row.time - self.arrays.length) >= MOST_ROWS:
            problem = f"a window in time may hold {MOST_ROWS:,} rows, and is full; {shorter}"
        elif pool.used[0] + _room_for(sizes[row.slots]).sum() <= len(pool.entries):
            return super().make_room_or_raise(row, position)
        elif sizes.sum() > MOST_VALUES:
            problem = f"all windows together may hold {MOST_VALUES:,} values; {shorter}"
        else:
            return self._fill_pool(pool.entries)
        raise CellError(problem, None, None)

    def adopt(self, other: Self, slots: Ints) -> None:
        ours, theirs = (one.arrays.pool.entries[: one.arrays.pool.used[0]] for one in (self, other))
        super().adopt(other, slots)
        for name in _BOUNDS.names or ():
            self.arrays.bounds[name][slots] += len(ours)
        self._fill_pool(np.concatenate([ours, theirs]))

    def describe(self, width: int, rows: Ints | None = None) -> Description:
        bounds = self.arrays.bounds[:width]
        return super().describe(width, bounds["end"] - bounds["start"])

    def export(self, width: int) -> Document:
        bounds = self.arrays.bounds[:width]
        first, sizes = bounds["first"], bounds["end"] - bounds["first"]
        places = np.arange(sizes.sum()) + (first - (sizes.cumsum() - sizes)).repeat(sizes)
        entries = {
            f"{name}s": self.arrays.pool.entries[name][places] for name in _ENTRY.names or ()
        }
        return {"rows": self.rows, "sizes": sizes, "older": bounds["split"] - first} | entries

    def restore(self, saved: Document, width: int) -> None:
        sizes, older = (saved_counts(saved, key, width) for key in ("sizes", "older"))
        times = saved_floats(saved, "times", total := int(sizes.sum()))
        entries, first = np.zeros(total, _ENTRY), sizes.cumsum() - sizes
        is_in_order = (np.diff(times) >= 0) | np.isin(np.arange(1, total), first)
        require(is_in_order.all() and (abs(times) < FARTHEST).all(), "a time is out of order")
        entries["time"], entries["weight"] = times, saved_floats(saved, "weights", total)
        entries["value"] = saved_floats(saved, "values", total, null=np.nan)
        require((entries["weight"] > 0).all(), "a weight is not positive")
        require((older <= sizes).all(), "a window has too few rows")
        self.arrays = self._allocate(width)
        self.arrays.rows[0], bounds = saved_count(saved, "rows"), self.arrays.bounds
        bounds["first"], bounds["split"], bounds["end"] = first, first + older, first + sizes
        self._fill_pool(entries)
        bounds = self.arrays.bounds
        require((bounds["start"] <= bounds["split"]).all(), "a window has rows that are too old")
        require(are_safe(self.arrays.table), "a variance is past float64")
