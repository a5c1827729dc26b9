"""Moments, and beside them a median and a quantile range, from a sketch of each column."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from streamscale import threads
from streamscale.arrays import Floats, Ints
from streamscale.native.compiler import helper, kernel
from streamscale.stats import sketch as sketches
from streamscale.stats.moments import Moments
from streamscale.stats.panels import Panel, columns_of
from streamscale.stats.rowwise import keep
from streamscale.stats.sketch import AT, BETWEEN, CAPACITY, HEAD_FIELDS, KNOTS, Sketch
from streamscale.stats.welford import (
    FIELDS_WITH_QUANTILES,
    MAX,
    MEDIAN,
    MIN,
    QUANTILE_RANGE,
    WEIGHT,
)
from streamscale.storage import Document, require, saved_floats

_VALUES_WORTH_THREADS = 20_000


class Sketches(NamedTuple):
    """Past the last slot, each array has a spare sketch for `preview`."""

    table: Floats
    values: Floats
    counts: Ints
    heads: Ints
    low: float
    high: float

    def preview(self, values: Floats, slots: Ints, weight: float, staged: Floats) -> None:
        spare = _sketch(self, len(self.table))
        for position in range(len(slots)):
            sketch, value = _sketch(self, slots[position]), values[position]
            if value != value:
                _note(self, sketch, staged[position])
                continue
            sketches.copy_head(sketch.head, spare.head)
            is_full = sketch.head[KNOTS] == CAPACITY
            if is_full:  # Thinning cannot be taken back.
                sketches.copy_knots(sketch, spare)
                sketch = spare
            knot = sketches.insert(sketch, value, int(weight))
            _note(self, sketch, staged[position])
            if not is_full:
                sketches.take_back(sketch, value, int(weight), knot, spare.head)

    def commit(self, rows: int, values: Floats, slots: Ints, weight: float, staged: Floats) -> None:
        keep(self.table, slots, staged)
        for position in range(len(slots)):
            if values[position] == values[position]:
                sketch = _sketch(self, slots[position])
                sketches.insert(sketch, values[position], int(weight))
                _note(self, sketch, self.table[slots[position]])


@helper
def _sketch(memory: Sketches, slot: int) -> Sketch:
    return Sketch(memory.values[slot], memory.counts[slot], memory.heads[slot])


@helper
def _note(memory: Sketches, sketch: Sketch, fields: Floats) -> None:
    if sketch.head[KNOTS]:
        fields[MEDIAN] = sketches.quantile(sketch, 1, 0.5)
        low = sketches.quantile(sketch, 0, memory.low)
        fields[QUANTILE_RANGE] = sketches.quantile(sketch, 2, memory.high) - low


@kernel
def _learn_column(memory: Sketches, slot: int, column: Floats, weights: Floats) -> None:
    sketch = _sketch(memory, slot)
    for row in range(len(column)):
        if column[row] == column[row] and weights[row] > 0.0:
            sketches.insert(sketch, column[row], int(weights[row]))
    _note(memory, sketch, memory.table[slot])


@kernel
def _quantiles(sketch: Sketch, shares: Floats) -> None:
    for i in range(len(shares)):
        shares[i] = sketches.quantile(sketch, 0, shares[i])


class Quantiles(Moments):
    """Weights must be whole numbers: a row of weight 3 counts as three rows."""

    fields = FIELDS_WITH_QUANTILES
    takes_sparse = False
    memory: Sketches

    def __init__(self, low: float, high: float) -> None:
        self._shares = low, high
        super().__init__()

    def _grow(self, capacity: int) -> None:
        old, size = self.memory, capacity + 1
        values, counts = np.zeros((size, CAPACITY)), np.zeros((size, 2, CAPACITY), np.int64)
        heads = np.zeros((size, HEAD_FIELDS), np.int64)
        if old:
            known = len(old.table)
            values[:known], counts[:known] = old.values[:known], old.counts[:known]
            heads[:known] = old.heads[:known]
        super()._grow(capacity)
        self.memory = Sketches(self.table, values, counts, heads, *self._shares)

    def learn(self, panels: Sequence[Panel], slots: Ints, weights: Floats | None) -> None:
        # The sketches learn as copies, so that an interrupt leaves them in step with the moments.
        memory, before = self.memory, (self.rows, self.table[slots])
        counts = np.ones(panels[0].shape[1]) if weights is None else weights.copy()

        def work(task: tuple[int, Floats]) -> None:
            _learn_column(draft, task[0], task[1].astype(np.float64), counts)

        try:
            super().learn(panels, slots, weights)  # Only this can refuse a value.
            arrays = memory.table, memory.values, memory.counts, memory.heads
            draft = Sketches._make([*(array[slots] for array in arrays), *self._shares])
            tasks = list(enumerate(columns_of(panels)))
            if len(slots) * len(counts) > _VALUES_WORTH_THREADS:
                threads.run_all(work, tasks)
            else:
                list(map(work, tasks))
        except BaseException:
            self.rows, self.table[slots] = before
            raise
        memory.table[slots], memory.values[slots] = draft.table, draft.values
        memory.counts[slots], memory.heads[slots] = draft.counts, draft.heads

    def _sketch(self, slot: int) -> Sketch:
        return Sketch(self.memory.values[slot], self.memory.counts[slot], self.memory.heads[slot])

    def _put(self, slot: int, sketch: Sketch) -> None:
        values, counts = sketches.knots_of(sketch)
        own = self._sketch(slot)
        own.values[: len(values)], own.counts[:, : len(values)] = values, counts
        own.head[:] = sketch.head
        _learn_column(self.memory, slot, np.empty(0), np.empty(0))

    def merge(self, other: Self, slots: Ints) -> None:
        super().merge(other, slots)
        for theirs, slot in enumerate(slots.tolist()):
            self._put(slot, sketches.union(self._sketch(slot), other._sketch(theirs)))

    def at(self, shares: Sequence[float], width: int) -> Floats:
        """Return a row for each column with its quantiles, or NaN if it has had no value."""
        result = np.tile(np.array(shares, dtype=np.float64), (width, 1))
        for slot, row in enumerate(result):
            if self.table[slot, WEIGHT]:
                _quantiles(sketches.of_knots(*sketches.knots_of(self._sketch(slot))), row)
            else:
                row[:] = np.nan
        return result

    def export(self, width: int) -> Document:
        knots = (sketches.knots_of(self._sketch(slot)) for slot in range(width))
        saved = [{"values": v, "at": counts[AT], "between": counts[BETWEEN]} for v, counts in knots]
        return super().export(width) | {"sketches": saved}

    def restore(self, saved: Document, width: int) -> None:
        super().restore(saved, width)
        require(len(saved["sketches"]) == width, "a column lacks its sketch")
        for slot, knots in enumerate(saved["sketches"]):
            values = saved_floats(knots, "values", None)
            counts = np.array([saved_floats(knots, key, len(values)) for key in ("at", "between")])
            require(len(values) <= CAPACITY, "a sketch is too long")
            require((values[1:] > values[:-1]).all(), "a sketch is out of order")
            is_whole = (counts % 1 == 0).all() and (counts >= [[1], [0]]).all()
            require(is_whole and not counts[BETWEEN, :1].any(), "a sketch has a wrong count")
            total = self.table[slot, WEIGHT]
            require(counts.sum() == total < 2**62, "a sketch and its weight disagree")
            ends = values.min(initial=np.inf), values.max(initial=-np.inf)
            require(ends == tuple(self.table[slot, [MIN, MAX]]), "a sketch and its range disagree")
            self._put(slot, sketches.of_knots(values, counts.astype(np.int64)))
