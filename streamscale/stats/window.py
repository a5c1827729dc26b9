"""The moments of the last `size` rows, built by merging alone: subtracting would lose digits.

This is the two-stacks method of sliding windows. Row n is kept at place n % size of a ring:

    | head: the rows of this lap  ->  | tail: the rows that are left from the last lap |

The head's moments grow row by row. Those of every possible tail are worked out backwards once a
lap. To save memory, only those at the end of each stretch of about sqrt(size) places are kept, and
the ones inside a stretch are filled in as the head reaches it.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from streamscale.arrays import NONE, Floats, Ints
from streamscale.errors import SettingsError
from streamscale.native.compiler import helper, kernel
from streamscale.rollback import Rollback, Undo, in_turn, restoring
from streamscale.stats import welford
from streamscale.stats.numeric import Description, NumericStatistic
from streamscale.stats.rowwise import Run, StagedRow
from streamscale.stats.summarize import summarize
from streamscale.stats.welford import EMPTY, Moments, fields_of, including, is_finite, read, write
from streamscale.storage import Document, checked_floats, require, saved_count, saved_floats
from streamscale.table.block import Block
from streamscale.table.features import Match
from streamscale.table.schema import Names

# If max - min is below this, no subset of the values has a variance past float64. So once a row is
# in, it cannot make a later window overflow.
_WIDEST = 2.6e154


@helper
def is_safe(moments: Moments) -> bool:
    return is_finite(moments) and moments.max - moments.min <= _WIDEST


def are_safe(table: Floats) -> bool:
    fields = fields_of(table)
    are_finite = np.isfinite([fields["weight"], fields["mean"], fields["var"]])
    return bool((fields["max"] <= fields["min"] + _WIDEST).all() and are_finite.all())


class Ring(NamedTuple):
    table: Floats  # The moments of the whole window.
    rows: Ints
    values: Floats  # By place, and then by slot.
    weights: Floats  # By place.
    head: Floats  # The moments of the ring's head.
    after_stretch: Floats  # For each stretch, the moments of the places after it.
    after_place: Floats  # The same for each place of the present stretch.

    def stage(self, row: StagedRow) -> int:
        for position in range(len(row.slots)):
            slot, value = row.slots[position], row.values[position]
            head, whole = _with_value(self, self.rows[0], slot, value, row.weight)
            if not (is_finite(head) and is_safe(whole)):
                return position
            write(row.staged, position, whole)
        return NONE

    def commit(self, row: StagedRow) -> None:
        place = self.rows[0] % len(self.weights)
        kept, self.weights[place] = self.values[place], row.weight
        for slot in range(len(kept)):
            kept[slot] = math.nan
        for position in range(len(row.slots)):
            kept[row.slots[position]] = row.values[position]
        _advance(self, self.rows[0])
        self.rows[0] += 1


@helper
def _with_value(
    ring: Ring, rows: int, slot: int, value: float, weight: float
) -> tuple[Moments, Moments]:
    """Return the moments of the head and of the whole window, with one more value."""
    place = rows % len(ring.weights)
    head = including(read(ring.head, slot) if place else EMPTY, value, weight)
    if rows < len(ring.weights):
        return head, head
    return head, welford.combine(read(ring.after_place[place % len(ring.after_place)], slot), head)


@helper
def _advance(ring: Ring, rows: int) -> None:
    """Take in the row that was just put in the ring, and get the next row's tail ready."""
    size = len(ring.weights)
    row, weight = ring.values[rows % size], ring.weights[rows % size]
    for slot in range(len(row)):
        head, whole = _with_value(ring, rows, slot, row[slot], weight)
        write(ring.head, slot, head)
        write(ring.table, slot, whole)
    place = (rows + 1) % size
    if rows + 1 >= size and place % len(ring.after_place) == 0:
        _fill_in_tails(ring, place, place == 0)


@helper
def _fill_in_tails(ring: Ring, place: int, anew: bool) -> None:
    """Fill in the tails of the stretch that holds `place`; with `anew`, of all later ones first."""
    size, length = len(ring.weights), len(ring.after_place)
    first, last = place // length, len(ring.after_stretch) - 1
    for stretch in range(last if anew else first, first - 1, -1):
        start = stretch * length
        for slot in range(len(ring.table)):
            tail = EMPTY if stretch == last else read(ring.after_stretch[stretch], slot)
            for at in range((size if stretch == last else start + length) - 1, start - 1, -1):
                write(ring.after_place[at - start], slot, tail)
                tail = including(tail, ring.values[at, slot], ring.weights[at])
            if stretch > first:
                write(ring.after_stretch[stretch - 1], slot, tail)


@helper
def rebuild(ring: Ring) -> None:
    """Derive all moments from the ring's rows, to the same bits as learning them in turn."""
    rows = ring.rows[0]
    for slot in range(len(ring.table)):
        write(ring.head, slot, EMPTY)
        write(ring.table, slot, EMPTY)
    if rows == 0:
        return
    last = (rows - 1) % len(ring.weights)
    for at in range(last):
        for slot in range(len(ring.table)):
            head = including(read(ring.head, slot), ring.values[at, slot], ring.weights[at])
            write(ring.head, slot, head)
    if rows > len(ring.weights):
        _fill_in_tails(ring, last, True)
    _advance(ring, rows - 1)


@helper
def learn_run_in(ring: Ring, run: Run, trace: Floats) -> int:
    """Do `rowwise.learn_run` for a ring of one slot. There is room for all tails of a lap."""
    size, position = len(ring.weights), 0
    head, tails = read(ring.head, 0), run.room
    while position < len(run.values):
        first, has_tail, tail = ring.rows[0] % size, ring.rows[0] >= size, EMPTY
        for place in range(size - 1, first - 1 if has_tail else size, -1):
            write(tails, place, tail)
            tail = including(tail, ring.values[place, 0], ring.weights[place])
        head = head if first else EMPTY
        for place in range(first, min(size, first + len(run.values) - position)):
            value, weight = run.values[position], run.weights[position]
            ring.values[place, 0], ring.weights[place] = value, weight
            whole = head = including(head, value, weight)
            if has_tail:
                whole = welford.combine(read(tails, place), head)
            if not (is_finite(head) and is_safe(whole)):
                return position
            write(trace, position, whole)
            position, ring.rows[0] = position + 1, ring.rows[0] + 1
    rebuild(ring)
    return NONE


@kernel
def _rebuild(ring: Ring) -> None:
    rebuild(ring)


class WindowMoments(NumericStatistic):
    """`WindowMoments(size)` keeps the last rows, and the moments of just those."""

    forgets = needs_order = True
    arrays: Ring

    def __init__(self, size: int) -> None:
        self._size = self.most_values = size
        super().__init__(size)

    def _allocate(self, capacity: int) -> Ring:
        size, length = self._size, math.isqrt(self._size)
        try:
            values, weights = np.zeros((size, capacity)), np.zeros(size)
            tails = [np.zeros((n, capacity, len(EMPTY))) for n in (-(-size // length), length)]
        except MemoryError:
            raise SettingsError(
                f"a window of {size:,} rows does not fit in memory; lower window_size, "
                "or use halflife, which keeps no rows"
            ) from None
        table, head = welford.empty_table(capacity), welford.empty_table(capacity)
        return Ring(table, np.zeros(1, np.int64), values, weights, head, *tails)

    def _copy_into(self, larger: Ring) -> None:
        # Places that were never filled stay untouched, and so take no memory.
        old, filled = self.arrays, slice(min(self.rows, self._size))
        larger.rows[0], larger.weights[filled] = self.rows, old.weights[filled]
        larger.values[filled] = np.nan
        larger.values[filled, : len(old.table)] = old.values[filled]
        if self.rows:
            _rebuild(larger)

    def snapshot(self, slots: Ints, n_rows: int) -> Undo:
        ring, places = self.arrays, (self.rows + np.arange(min(n_rows, self._size))) % self._size
        steps = restoring(ring.rows), *(restoring(a, places) for a in (ring.values, ring.weights))
        return in_turn(*steps, lambda: _rebuild(ring), lambda: setattr(self, "arrays", ring))

    def _update_at_once(
        self, block: Block, match: Match, weights: Floats | None, rollback: Rollback
    ) -> bool:
        """Take only the last rows of a chunk that fills the window, if no other can overflow."""
        counted = np.arange(block.n_rows) if weights is None else np.flatnonzero(weights)
        if len(counted) < self._size or not block.width:
            return False
        self.reserve_within(rollback, match, block.n_rows)
        both = fields_of(np.stack([summarize(block, weights), self.arrays.table[match.slots]]))
        with np.errstate(all="ignore"):
            ranges = both["max"].max(axis=0) - both["min"].min(axis=0)
        if not ((ranges <= _WIDEST) & (both["weight"] < 1e300)).all():
            return False
        last = counted[-self._size :]
        matrix = np.hstack([part[last] for part in block.matrices()])
        kept = np.ones(self._size) if weights is None else weights[last]
        self._fill(self.rows + len(counted), matrix, match.slots, kept)
        return True

    def _places(self) -> Ints:
        """Return the places of the window's rows, oldest first."""
        return np.arange(max(self.rows - self._size, 0), self.rows) % self._size

    def _fill(self, rows: int, matrix: Floats, slots: Ints, weights: Floats) -> None:
        ring = self.arrays
        ring.rows[0] = rows
        places = self._places()
        ring.values[places] = np.nan
        ring.values[places[:, None], slots], ring.weights[places] = matrix, weights
        _rebuild(ring)

    def keep(self, slots: Ints) -> None:
        ring, places, rows = self.arrays, self._places(), self.rows
        self.arrays = self._allocate(len(slots))
        self._fill(rows, ring.values[places][:, slots], np.arange(len(slots)), ring.weights[places])

    def append(self, other: Self, match: Match, names: Names) -> None:
        self.reserve(match, 0)
        ours, theirs = self._places(), other._places()
        matrix = np.full((len(ours) + len(theirs), match.width), np.nan)
        matrix[: len(ours)] = self.arrays.values[ours, : match.width]
        matrix[len(ours) :, match.slots] = other.arrays.values[theirs, : len(match.slots)]
        weights = np.append(self.arrays.weights[ours], other.arrays.weights[theirs])
        last = slice(-self._size, None)
        self._fill(self.rows + other.rows, matrix[last], np.arange(match.width), weights[last])

    def describe(self, width: int, rows: Ints | None = None) -> Description:
        plain = super().describe(width)
        return plain._replace(missing=plain.missing - max(self.rows - self._size, 0))

    def export(self, width: int) -> Document:
        places = self._places()
        columns, weights = self.arrays.values[places, :width].T, self.arrays.weights[places]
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
        self.arrays = self._allocate(width)
        self._fill(rows, matrix, np.arange(width), weights)
        require(are_safe(self.arrays.table), "a variance is past float64")
