"""The quantile sketch: the distribution of one column, in bounded memory.

A sketch is a sorted list of knots. Each knot is a value of the data, with the count of values `at`
it, and the count `between` it and the knot before, which are taken to be evenly spread. Until the
list is full, every distinct value is a knot and quantiles are exact. After that, knots are dropped
so that about a thousandth of the values lies between two, and less towards the ends. A value that
is more frequent than that stays a knot, so ties are never smeared into a false spread.

Values go in as if one at a time, so the result cannot depend on chunks.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import Floats, Ints, Records
from streamscale.native.compiler import helper, kernel
from streamscale.native.search import count_below, count_below_each

MOST_KNOTS = 2048
CURSORS = 3
# Each cursor remembers a knot and the count of values below it, so that its quantile is found in a
# step or two from where it was.
_CURSOR_FIELDS = [(name, np.int64, CURSORS) for name in ("cursor_knot", "cursor_below")]
HEADER = np.dtype([*((name, np.int64) for name in ("knots", "total", "is_lossy")), *_CURSOR_FIELDS])

_BINS = 1000
# Over so many knots from either end, the gaps widen to their full size.
_TAIL_KNOTS, _FINE_TAIL_KNOTS = 24, 128


class Resolution(NamedTuple):
    """A sketch of half as many knots has gaps that are twice as wide."""

    most_knots: int
    fine_tails: bool  # The gaps shrink to single values towards the ends, as far tails need.


class Sketch(NamedTuple):
    """The arrays need room for one more knot than there is, unless there are `most_knots`."""

    values: Floats
    at: Ints
    between: Ints
    header: Records  # One record of `HEADER`.
    resolution: Resolution


@helper
def _most_between(resolution: Resolution, total: int, knots_from_end: int) -> float:
    """Return how many values a gap may hold."""
    size = resolution.most_knots / MOST_KNOTS
    ramp = size * (_FINE_TAIL_KNOTS if resolution.fine_tails else _TAIL_KNOTS)
    steps = knots_from_end if knots_from_end < ramp else ramp
    most = total * steps / (_BINS * size * ramp)
    return most * (steps / ramp) ** 3 if resolution.fine_tails and steps < ramp else most


@helper
def _shift(array: Any, start: int, stop: int, by: int) -> None:
    """Move a part of an array by 1 or -1. In this form the compiler turns the loop into memmove."""
    for turn in range(stop - start):
        index = stop - 1 - turn if by > 0 else start + turn
        array[np.uint64(index + by)] = array[np.uint64(index)]


@helper
def _insert_at(sketch: Sketch, i: int, value: float, count: int) -> bool:
    """Add a value that has `i` knots below it, and tell whether it became a new knot."""
    values, at, between, header = sketch.values, sketch.at, sketch.between, sketch.header[0]
    size, knot = header.knots, np.uint64(i)
    header.total += count
    if i < size and values[knot] == value:
        at[knot] += count
        return False
    if header.is_lossy and 0 < i < size:
        from_end = i if i < size - i else size - i
        if between[knot] + count <= _most_between(sketch.resolution, header.total, from_end):
            between[knot] += count
            return False
    left = 0
    if 0 < i < size:
        left = int(between[i] * ((value - values[i - 1]) / (values[i] - values[i - 1])) + 0.5)
        left = left if left < between[i] else between[i]
        between[i] -= left
    _shift(values, i, size, 1)
    _shift(at, i, size, 1)
    _shift(between, i, size, 1)
    values[i], at[i], between[i], header.knots = value, count, left, size + 1
    return True


@helper
def is_full(sketch: Sketch) -> bool:
    return bool(sketch.header[0].knots >= sketch.resolution.most_knots)


@helper
def insert(sketch: Sketch, value: float, count: int) -> int:
    """Return the knot that took the value. Only it and the next one change their counts."""
    if is_full(sketch):
        _thin(sketch)
    header = sketch.header[0]
    i = count_below(sketch.values, header.knots, value)
    is_new_knot = _insert_at(sketch, i, value, count)
    for cursor in range(CURSORS):
        is_past = header.cursor_knot[cursor] > i
        header.cursor_knot[cursor] += is_past * is_new_knot
        header.cursor_below[cursor] += is_past * count
    return i


@helper
def insert_all(sketch: Sketch, column: Floats, weights: Floats, found: Ints) -> None:
    """Do what `insert` would do for each value in turn, but search for `len(found)` at once."""
    header, start = sketch.header[0], 0
    while start < len(column):
        values, counts = column[start : start + len(found)], weights[start:]
        count_below_each(sketch.values, header.knots, values, found)
        for k in range(len(values)):
            if not math.isnan(values[k]) and counts[k] > 0.0:
                if is_full(sketch):
                    _thin(sketch)
                    break  # The knots have moved, so the rest must be searched for again.
                i = found[k]
                while i < header.knots and sketch.values[np.uint64(i)] < values[k]:
                    i += 1  # Knots added since the search can only move the right place up.
                _insert_at(sketch, i, values[k], int(counts[k]))
            start += 1
    _rewind(sketch)


@helper
def _rewind(sketch: Sketch) -> None:
    for cursor in range(CURSORS):
        sketch.header[0].cursor_knot[cursor] = sketch.header[0].cursor_below[cursor] = 0


@helper
def undo_insert(sketch: Sketch, value: float, count: int, i: int, before: Records) -> None:
    """Undo an `insert` that did not thin, given its result and the header from before it."""
    values, at, between, header, _ = sketch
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
    size, slack, most_knots = header.knots, 1.0, sketch.resolution.most_knots
    while size > most_knots - most_knots // 8:
        kept, carried = 1, 0
        for i in range(1, size):
            carried += between[i]
            from_end = kept if kept < size - i else size - i
            most = slack * _most_between(sketch.resolution, header.total, from_end)
            if i < size - 1 and carried + at[i] + between[i + 1] <= most:
                carried += at[i]
            else:
                values[kept], at[kept], between[kept] = values[i], at[i], carried
                kept, carried = kept + 1, 0
        size, slack = kept, 1.25 * slack
    header.knots, header.is_lossy = size, 1
    _rewind(sketch)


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
def count_before(sketch: Sketch, knot: int) -> int:
    """Return how many values belong to the knots before this one. It counts from the nearest
    cursor, and moves none."""
    header, start, count = sketch.header[0], 0, 0
    for cursor in range(CURSORS):
        if abs(header.cursor_knot[cursor] - knot) < abs(start - knot):
            start, count = header.cursor_knot[cursor], header.cursor_below[cursor]
    between, at = sketch.between[min(start, knot) :], sketch.at[min(start, knot) :]
    passed = 0
    for i in range(abs(knot - start)):
        passed += between[i] + at[i]
    return int(count + passed if start < knot else count - passed)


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


def from_knots(values: Floats, at: Ints, between: Ints, resolution: Resolution) -> Sketch:
    """Return a sketch of these knots, with cursors of its own. Too many are thinned."""
    header = np.zeros(1, HEADER)
    header["knots"], header["total"] = len(values), at.sum() + between.sum()
    header["is_lossy"] = between.any()
    if len(values) <= resolution.most_knots:
        return Sketch(values, at, between, header, resolution)
    _thin(sketch := Sketch(values.copy(), at.copy(), between.copy(), header, resolution))
    return sketch


def knots_of(sketch: Sketch) -> tuple[Floats, Ints, Ints]:
    size = sketch.header["knots"][0]
    return sketch.values[:size], sketch.at[:size], sketch.between[:size]


def union(first: Sketch, second: Sketch) -> Sketch:
    """Return the sketch of the values of both, at the resolution of the first."""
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
    return from_knots(points, all_at, all_between, first.resolution)


def largest_distance(first: Sketch, second: Sketch) -> float:
    """Return the Kolmogorov-Smirnov distance: how far the two distribution functions get apart."""
    parts = knots_of(first), knots_of(second)
    points, shares = np.union1d(parts[0][0], parts[1][0]), []
    for values, at, between in parts:
        up_to = (at + between).cumsum()
        after = np.searchsorted(values, points).clip(max=len(values) - 1)
        low, high = values[(after - 1).clip(min=0)], values[after]
        ahead = (high - points.clip(low, high)) / np.where(high > low, high - low, 1.0)
        below = up_to[after] - at[after] * (points <= high) - between[after] * ahead
        shares.append(np.array([below, below + at[after] * (points == high)]) / up_to[-1])
    return float(np.abs(shares[0] - shares[1]).max())
