"""The quantile sketch: the distribution of one column, in bounded memory.

A sketch is a sorted list of knots. Each knot is a value of the data, with the count of values `at`
it, and the count `between` it and the knot before, which are taken to be evenly spread. Until the
list is full, every distinct value is a knot and quantiles are exact. After that, knots are dropped
so that about a thousandth of the values lies between two, and less towards the ends. A value that
is more frequent than that stays a knot, so ties are never smeared into a false spread.

Values go in one at a time, so the result cannot depend on chunks.
"""

from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import Floats, Ints, Records
from streamscale.native.compiler import helper, kernel

MOST_KNOTS = 2048
CURSORS = 3
# Each cursor remembers a knot and the count of values below it, so that its quantile is found in a
# step or two from where it was.
_CURSOR_FIELDS = [(name, np.int64, CURSORS) for name in ("cursor_knot", "cursor_below")]
HEADER = np.dtype([*((name, np.int64) for name in ("knots", "total", "is_lossy")), *_CURSOR_FIELDS])

_BINS = 1000
_FINER_BINS = 24


class Sketch(NamedTuple):
    """The arrays need room for one more knot than there is, unless there are `MOST_KNOTS`."""

    values: Floats
    at: Ints
    between: Ints
    header: Records  # One record of `HEADER`.


@helper
def _most_between(total: int, knots_from_end: int) -> float:
    bins = knots_from_end if knots_from_end < _FINER_BINS else _FINER_BINS
    return total * bins / (_BINS * _FINER_BINS)


@helper
def _search(values: Floats, size: int, value: float) -> int:
    """Return how many knots are below `value`, without a branch to mispredict."""
    if size == 0:
        return 0
    start: Any = 0
    while size > 1:
        half = size >> 1
        start += half & -np.int64(values[np.uint64(start + half - 1)] < value)
        size -= half
    return int(start + (values[start] < value))


@helper
def _shift(array: Any, start: int, stop: int, by: int) -> None:
    """Move a part of an array by 1 or -1. In this form the compiler turns the loop into memmove."""
    for turn in range(stop - start):
        index = stop - 1 - turn if by > 0 else start + turn
        array[np.uint64(index + by)] = array[np.uint64(index)]


@helper
def insert(sketch: Sketch, value: float, count: int) -> int:
    """Return the knot that took the value. Only it and the next one change their counts."""
    values, at, between, header = sketch.values, sketch.at, sketch.between, sketch.header[0]
    if header.knots == MOST_KNOTS:
        _thin(sketch)
    size, is_new_knot = header.knots, 0
    i = _search(values, size, value)
    header.total += count
    most = _most_between(header.total, i if i < size - i else size - i) if header.is_lossy else 0.0
    if i < size and values[i] == value:
        at[i] += count
    elif most > 0.0 and between[i] + count <= most:
        between[i] += count
    else:
        left, is_new_knot = 0, 1
        if 0 < i < size:
            left = int(between[i] * ((value - values[i - 1]) / (values[i] - values[i - 1])) + 0.5)
            left = left if left < between[i] else between[i]
            between[i] -= left
        _shift(values, i, size, 1)
        _shift(at, i, size, 1)
        _shift(between, i, size, 1)
        values[i], at[i], between[i], header.knots = value, count, left, size + 1
    for cursor in range(CURSORS):
        is_past = header.cursor_knot[cursor] > i
        header.cursor_knot[cursor] += is_past * is_new_knot
        header.cursor_below[cursor] += is_past * count
    return i


@helper
def undo_insert(sketch: Sketch, value: float, count: int, i: int, before: Records) -> None:
    """Undo an `insert` that did not thin, given its result and the header from before it."""
    values, at, between, header = sketch
    size = header[0].knots
    if size == before[0].knots:
        (at if values[i] == value else between)[i] -= count
    elif i + 1 < size:
        between[i + 1] += between[i]
        _shift(values, i + 1, size, -1)
        _shift(at, i + 1, size, -1)
        _shift(between, i + 1, size, -1)
    header[0] = before[0]


@helper
def copy(source: Sketch, target: Sketch) -> None:
    target.header[0] = source.header[0]
    for i in range(source.header[0].knots):
        target.values[i], target.at[i] = source.values[i], source.at[i]
        target.between[i] = source.between[i]


@kernel
def _thin(sketch: Sketch) -> None:
    values, at, between, header = sketch.values, sketch.at, sketch.between, sketch.header[0]
    size, slack = header.knots, 1.0
    while size > MOST_KNOTS - MOST_KNOTS // 8:
        kept, carried = 1, 0
        for i in range(1, size):
            carried += between[i]
            most = slack * _most_between(header.total, kept if kept < size - i else size - i)
            if i < size - 1 and carried + at[i] + between[i + 1] <= most:
                carried += at[i]
            else:
                values[kept], at[kept], between[kept] = values[i], at[i], carried
                kept, carried = kept + 1, 0
        size, slack = kept, 1.25 * slack
    header.knots, header.is_lossy = size, 1
    for cursor in range(CURSORS):
        header.cursor_knot[cursor] = header.cursor_below[cursor] = 0


@helper
def _value_of_rank(sketch: Sketch, cursor: int, rank: int) -> float:
    """Return the value that has `rank` others before it."""
    values, at, between, header = sketch.values, sketch.at, sketch.between, sketch.header[0]
    i, below = header.cursor_knot[cursor], header.cursor_below[cursor]
    while rank < below:
        i -= 1
        below -= between[i] + at[i]
    while rank >= below + between[i] + at[i]:
        below += between[i] + at[i]
        i += 1
    header.cursor_knot[cursor], header.cursor_below[cursor] = i, below
    if rank >= below + between[i]:
        return float(values[i])
    share = (rank - below + 1) / (between[i] + 1)
    return float(values[i - 1] + (values[i] - values[i - 1]) * share)


@helper
def quantile(sketch: Sketch, cursor: int, share: float) -> float:
    """Return what NumPy's `quantile` would. The sketch must not be empty."""
    last = sketch.header[0].total - 1
    rank = int(share * last)
    low = _value_of_rank(sketch, cursor, rank if rank < last else last)
    fraction: float = share * last - rank
    if fraction == 0.0:
        return low
    high = _value_of_rank(sketch, cursor, rank + 1 if rank < last else last)
    return low + (high - low) * fraction if fraction < 0.5 else high - (high - low) * (1 - fraction)


def from_knots(values: Floats, at: Ints, between: Ints) -> Sketch:
    """Return a sketch of just these knots, with cursors of its own."""
    header = np.zeros(1, HEADER)
    header["knots"], header["total"] = len(values), at.sum() + between.sum()
    header["is_lossy"] = between.any()
    return Sketch(values, at, between, header)


def knots_of(sketch: Sketch) -> tuple[Floats, Ints, Ints]:
    size = sketch.header["knots"][0]
    return sketch.values[:size], sketch.at[:size], sketch.between[:size]


def union(first: Sketch, second: Sketch) -> Sketch:
    parts = knots_of(first), knots_of(second)
    points = np.union1d(parts[0][0], parts[1][0])
    all_at, all_between = np.zeros((2, len(points)), np.int64)
    for values, at, between in parts:
        if len(values):
            all_at[np.searchsorted(points, values)] += at
            # Work out how much of `between` lies below each point.
            after = np.searchsorted(values, points).clip(max=len(values) - 1)
            low, high = values[(after - 1).clip(min=0)], values[after]
            shares = (points.clip(low, high) - low) / np.where(high > low, high - low, 1.0)
            inside = np.minimum(np.rint(between[after] * shares).astype(np.int64), between[after])
            all_between += np.diff((between.cumsum() - between)[after] + inside, prepend=0)
    merged = from_knots(points, all_at, all_between)
    if len(points) > MOST_KNOTS:
        _thin(merged)
    return merged
