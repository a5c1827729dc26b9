"""The distribution of one column, in bounded memory.

A sketch is a sorted list of knots. Each knot is a value of the data, with the count of values
`AT` it, and the count `BETWEEN` it and the knot before, which are taken to be evenly spread. Until
the list is full, every distinct value is a knot and quantiles are exact. After that, knots are
dropped so that about a thousandth of the values lies between two, and less towards the ends. A
value that is more frequent than that stays a knot, so ties are never smeared into a false spread.

Values go in one at a time, so the result cannot depend on chunks.
"""

from typing import NamedTuple

import numpy as np
from numba import types

from streamscale.arrays import Floats, Ints
from streamscale.native.compiler import helper, kernel

CAPACITY = 2048
AT, BETWEEN = range(2)  # The rows of `counts`.
# In `head`. Each of three cursors remembers a knot and the count before it, so that a quantile
# is found in a step or two from where it was.
KNOTS, TOTAL, IS_LOSSY, _CURSOR = range(4)
_BELOW, HEAD_FIELDS = _CURSOR + 3, _CURSOR + 6

_BINS = 1000
_FINER_BINS = 24
_memmove = types.ExternalFunction("memmove", types.uintp(types.uintp, types.uintp, types.intp))


class Sketch(NamedTuple):
    values: Floats
    counts: Ints
    head: Ints


@helper
def _room(total: int, from_end: int) -> float:
    return total * (from_end if from_end < _FINER_BINS else _FINER_BINS) / (_BINS * _FINER_BINS)


@helper
def _search(values: Floats, size: int, value: float) -> int:
    """Return how many knots are below `value`, without a branch to mispredict."""
    if size == 0:
        return 0
    start = 0
    while size > 1:
        half = size >> 1
        start += half & -np.int64(values[np.uint64(start + half - 1)] < value)  # type: ignore[assignment]
        size -= half
    return start + int(values[start] < value)


@helper
def insert(sketch: Sketch, value: float, count: int) -> int:
    """Return the knot that took the value. Only it and the next one change their counts."""
    values, counts, head = sketch
    at, between = counts[AT], counts[BETWEEN]
    if head[KNOTS] == CAPACITY:
        _thin(sketch)
    size, is_knot = head[KNOTS], 0
    i = _search(values, size, value)
    head[TOTAL] += count
    room = _room(head[TOTAL], i if i < size - i else size - i) if head[IS_LOSSY] else 0.0
    if i < size and values[i] == value:
        at[i] += count
    elif room > 0.0 and between[i] + count <= room:
        between[i] += count
    else:
        left, is_knot = 0, 1
        if 0 < i < size:
            left = int(between[i] * ((value - values[i - 1]) / (values[i] - values[i - 1])) + 0.5)
            left = left if left < between[i] else between[i]
            between[i] -= left
        _move(sketch, i, sketch, i + 1, size - i)
        values[i], at[i], between[i], head[KNOTS] = value, count, left, size + 1
    for cursor in range(3):
        is_past = head[_CURSOR + cursor] > i
        head[_CURSOR + cursor] += is_past * is_knot
        head[_BELOW + cursor] += is_past * count
    return i


@helper
def take_back(sketch: Sketch, value: float, count: int, i: int, before: Ints) -> None:
    """Undo an `insert` that did not thin, given its result and the `head` from before it."""
    values, counts, head = sketch
    if head[KNOTS] == before[KNOTS]:
        counts[AT if values[i] == value else BETWEEN, i] -= count
    elif i < before[KNOTS]:
        counts[BETWEEN, i + 1] += counts[BETWEEN, i]
        _move(sketch, i + 1, sketch, i, before[KNOTS] - i)
    copy_head(before, head)


@helper
def copy_head(source: Ints, target: Ints) -> None:
    for field in range(HEAD_FIELDS):
        target[field] = source[field]


@helper
def copy_knots(source: Sketch, target: Sketch) -> None:
    _move(source, 0, target, 0, source.head[KNOTS])


@helper
def _move(source: Sketch, start: int, target: Sketch, to: int, length: int) -> None:
    _memmove(target.values[to:].ctypes.data, source.values[start:].ctypes.data, 8 * length)
    for row in range(2):
        origin = source.counts[row][start:].ctypes.data
        _memmove(target.counts[row][to:].ctypes.data, origin, 8 * length)


@helper
def _thin(sketch: Sketch) -> None:
    values, counts, head = sketch
    at, between = counts[AT], counts[BETWEEN]
    size, slack = head[KNOTS], 1.0
    while size > CAPACITY - CAPACITY // 8:
        kept, carried = 1, 0
        for i in range(1, size):
            carried += between[i]
            room = slack * _room(head[TOTAL], kept if kept < size - i else size - i)
            if i < size - 1 and carried + at[i] + between[i + 1] <= room:
                carried += at[i]
            else:
                values[kept], at[kept], between[kept] = values[i], at[i], carried
                kept, carried = kept + 1, 0
        size, slack = kept, 1.25 * slack
    head[KNOTS], head[IS_LOSSY] = size, 1
    for field in range(_CURSOR, HEAD_FIELDS):
        head[field] = 0


@kernel
def thin(sketch: Sketch) -> None:
    _thin(sketch)


@helper
def _ranked(sketch: Sketch, cursor: int, rank: int) -> float:
    """Return the value that has `rank` others before it."""
    values, counts, head = sketch
    at, between = counts[AT], counts[BETWEEN]
    i, below = head[_CURSOR + cursor], head[_BELOW + cursor]
    while rank < below:
        i -= 1
        below -= between[i] + at[i]
    while rank >= below + between[i] + at[i]:
        below += between[i] + at[i]
        i += 1
    head[_CURSOR + cursor], head[_BELOW + cursor] = i, below
    if rank >= below + between[i]:
        return float(values[i])
    share = (rank - below + 1) / (between[i] + 1)
    return float(values[i - 1] + (values[i] - values[i - 1]) * share)


@helper
def quantile(sketch: Sketch, cursor: int, share: float) -> float:
    """Return what NumPy's `quantile` would. The sketch must not be empty."""
    last = sketch.head[TOTAL] - 1
    rank = int(share * last)
    low = _ranked(sketch, cursor, rank if rank < last else last)
    fraction: float = share * last - rank
    if fraction == 0.0:
        return low
    high = _ranked(sketch, cursor, rank + 1 if rank < last else last)
    return low + (high - low) * fraction if fraction < 0.5 else high - (high - low) * (1 - fraction)


def of_knots(values: Floats, counts: Ints) -> Sketch:
    head = np.zeros(HEAD_FIELDS, np.int64)
    head[KNOTS], head[TOTAL], head[IS_LOSSY] = len(values), counts.sum(), counts[BETWEEN].any()
    return Sketch(values, counts, head)


def knots_of(sketch: Sketch) -> tuple[Floats, Ints]:
    size = sketch.head[KNOTS]
    return sketch.values[:size].copy(), sketch.counts[:, :size].copy()


def union(first: Sketch, second: Sketch) -> Sketch:
    parts = [knots_of(sketch) for sketch in (first, second)]
    points = np.union1d(parts[0][0], parts[1][0])
    counts = np.zeros((2, len(points)), np.int64)
    for values, (at, between) in parts:
        if len(values):
            counts[AT, np.searchsorted(points, values)] += at
            # How much of `between` lies below each point.
            after = np.searchsorted(values, points).clip(max=len(values) - 1)
            low, high = values[(after - 1).clip(min=0)], values[after]
            shares = (points.clip(low, high) - low) / np.where(high > low, high - low, 1.0)
            inside = np.minimum(np.rint(between[after] * shares).astype(np.int64), between[after])
            counts[BETWEEN] += np.diff((between.cumsum() - between)[after] + inside, prepend=0)
    merged = of_knots(points, counts)
    if len(points) > CAPACITY:
        thin(merged)
    return merged
