"""The moments of the last `size` rows, built by merging alone: subtracting would lose digits.

Row n is kept at place n % size of a ring. The window is then the ring's head, whose moments grow
row by row, and its tail, which is left from the last lap. The moments of every tail are worked out
backwards once a lap. To save memory, only those at the end of each stretch of about sqrt(size)
places are kept, and the ones inside a stretch are filled in as the head reaches it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamscale.arrays import Floats, Ints
from streamscale.errors import SettingsError
from streamscale.native.compiler import helper, kernel
from streamscale.stats.forgetting import Forgetting
from streamscale.stats.panels import Panel, rows_of
from streamscale.stats.summarize import summarize
from streamscale.stats.welford import (
    FIELDS,
    MAX,
    MIN,
    WEIGHT,
    Moment,
    combine,
    empty_table,
    is_sound,
    nothing,
    read,
    single,
    write,
)
from streamscale.storage import Document, checked_floats, require, saved_count, saved_floats

# No part of values within this range can have a variance past float64. So once a row is in, it
# cannot make a later window overflow.
_WIDEST = 2.6e154


class Ring(NamedTuple):
    table: Floats
    values: Floats  # By place, then slot.
    weights: Floats
    head: Floats
    after_stretch: Floats  # A table for each stretch: of the places after it.
    after_place: Floats  # A table for each place of the present stretch.

    def stage(self, rows: int, values: Floats, slots: Ints, weight: float, staged: Floats) -> int:
        for position in range(len(slots)):
            head, moment = _joined(self, rows, slots[position], values[position], weight)
            if not (is_sound(head) and is_sound(moment)) or moment.max - moment.min > _WIDEST:
                return position
            write(staged, position, moment)
        return -1

    def commit(self, rows: int, values: Floats, slots: Ints, weight: float, staged: Floats) -> None:
        place = rows % len(self.weights)
        row, self.weights[place] = self.values[place], weight
        for slot in range(len(row)):
            row[slot] = math.nan
        for position in range(len(slots)):
            row[slots[position]] = values[position]
        _advance(self, rows)


@helper
def _including(moment: Moment, value: float, weight: float) -> Moment:
    return combine(moment, single(value, weight)) if value == value else moment


@helper
def _joined(ring: Ring, rows: int, slot: int, value: float, weight: float) -> tuple[Moment, Moment]:
    """Return the moments of the head and of the whole window, with one more value."""
    place = rows % len(ring.weights)
    head = _including(read(ring.head, slot) if place else nothing(), value, weight)
    if rows < len(ring.weights):
        return head, head
    return head, combine(read(ring.after_place[place % len(ring.after_place)], slot), head)


@helper
def _advance(ring: Ring, rows: int) -> None:
    """Take in the row that was just put in the ring, and get the next row's tail ready."""
    size = len(ring.weights)
    row, weight = ring.values[rows % size], ring.weights[rows % size]
    for slot in range(len(row)):
        head, whole = _joined(ring, rows, slot, row[slot], weight)
        write(ring.head, slot, head)
        write(ring.table, slot, whole)
    place = (rows + 1) % size
    if rows + 1 >= size and place % len(ring.after_place) == 0:
        _look_ahead(ring, place, place == 0)


@helper
def _look_ahead(ring: Ring, place: int, anew: bool) -> None:
    """Fill in the tails of the stretch that holds `place`; with `anew`, of all later ones first."""
    size, length = len(ring.weights), len(ring.after_place)
    first, last = place // length, len(ring.after_stretch) - 1
    for stretch in range(last if anew else first, first - 1, -1):
        start = stretch * length
        for slot in range(len(ring.table)):
            tail = nothing() if stretch == last else read(ring.after_stretch[stretch], slot)
            for at in range((size if stretch == last else start + length) - 1, start - 1, -1):
                write(ring.after_place[at - start], slot, tail)
                tail = _including(tail, ring.values[at, slot], ring.weights[at])
            if stretch > first:
                write(ring.after_stretch[stretch - 1], slot, tail)


@kernel
def _rebuild(ring: Ring, rows: int) -> None:
    """Derive everything from the ring's rows, to the same bits as learning them in turn."""
    last = (rows - 1) % len(ring.weights)
    for slot in range(len(ring.table)):
        write(ring.head, slot, nothing())
    for at in range(last):
        for slot in range(len(ring.table)):
            head = _including(read(ring.head, slot), ring.values[at, slot], ring.weights[at])
            write(ring.head, slot, head)
    if rows > len(ring.weights):
        _look_ahead(ring, last, True)
    _advance(ring, rows - 1)


class Window(Forgetting):
    memory: Ring

    def __init__(self, size: int) -> None:
        self._size = size
        super().__init__()

    def _grow(self, capacity: int) -> None:
        size, filled, old = self._size, min(self.rows, self._size), self.memory
        length = math.isqrt(size)
        try:
            shapes = (), (-(-size // length),), (length,)
            tables = [np.zeros((*shape, capacity, FIELDS)) for shape in shapes]
            values, weights = np.zeros((size, capacity)), old.weights if old else np.zeros(size)
        except MemoryError:
            raise SettingsError(
                f"a window of {size:,} rows does not fit in memory; lower window_size, "
                "or use halflife, which keeps no rows"
            ) from None
        super()._grow(capacity)
        self.memory = Ring(self.table, values, weights, *tables)
        if filled:
            values[:filled] = np.nan
            values[:filled, : len(old.table)] = old.values[:filled]
            _rebuild(self.memory, self.rows)

    def learn(self, panels: Sequence[Panel], slots: Ints, weights: Floats | None) -> None:
        counted = np.arange(panels[0].shape[1]) if weights is None else np.flatnonzero(weights)
        ring, rows = self.memory, self.rows
        places = (rows + np.arange(min(len(counted), self._size))) % self._size
        overwritten = ring.values[places], ring.weights[places]
        try:
            if len(counted) >= self._size and self._is_safe(panels, slots, weights):
                last = counted[-self._size :]
                kept = np.ones(self._size) if weights is None else weights[last]
                self._fill(rows + len(counted), rows_of(panels, last), slots, kept)
            else:
                self._learn_in_turn(panels, slots, weights)
        except BaseException:
            self.rows, (ring.values[places], ring.weights[places]) = rows, overwritten
            self._derive()
            raise

    def _is_safe(self, panels: Sequence[Panel], slots: Ints, weights: Floats | None) -> bool:
        """Tell whether no row of a chunk can be refused, so that only its last rows matter."""
        both = np.stack([summarize(panels, weights, len(slots)), self.table[slots]])
        with np.errstate(all="ignore"):
            ranges = both[..., MAX].max(axis=0) - both[..., MIN].min(axis=0)
        return bool((ranges <= _WIDEST).all() and (both[..., WEIGHT] < 1e300).all())

    def _places(self) -> Ints:
        """Return the places of the window's rows, oldest first."""
        return np.arange(max(self.rows - self._size, 0), self.rows) % self._size

    def _fill(self, rows: int, matrix: Floats, slots: Ints, weights: Floats) -> None:
        self.rows = rows
        places = self._places()
        self.memory.values[places] = np.nan
        self.memory.values[places[:, None], slots], self.memory.weights[places] = matrix, weights
        self._derive()

    def _derive(self) -> None:
        if self.rows:
            _rebuild(self.memory, self.rows)
        else:
            self.table[:] = empty_table(1)

    def missing(self, width: int) -> Ints:
        return super().missing(width) - max(self.rows - self._size, 0)

    def export(self, width: int) -> Document:
        places = self._places()
        columns, weights = self.memory.values[places, :width].T, self.memory.weights[places]
        return {"rows": self.rows, "window": list(columns), "window_weights": weights}

    def restore(self, saved: Document, width: int) -> None:
        rows = saved_count(saved, "rows")
        weights = saved_floats(saved, "window_weights", min(rows, self._size))
        require((weights > 0).all(), "a weight is not positive")
        require(len(saved["window"]) == width, "window has the wrong number of columns")
        columns = [checked_floats(c, "window", len(weights), null=np.nan) for c in saved["window"]]
        matrix = np.reshape(columns, (width, len(weights))).T
        with np.errstate(over="ignore"):
            require(np.isfinite(weights @ ~np.isnan(matrix)).all(), "a weight is past float64")
        self.reserve(width)
        self._fill(rows, matrix, np.arange(width), weights)
        is_narrow = (self.table[:, MAX] <= self.table[:, MIN] + _WIDEST).all()
        require(is_narrow and np.isfinite(self.table[:, :MIN]).all(), "a variance is past float64")
