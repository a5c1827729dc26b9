"""The statistic of `RobustScaler`: moments, and a quantile sketch of each column."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from streamscale import threads
from streamscale.arrays import NONE, Floats, Ints, Records
from streamscale.errors import CellError
from streamscale.inputs.block import Block, Names
from streamscale.inputs.features import Match
from streamscale.native.compiler import helper, kernel, method
from streamscale.stats import sketch as sketches
from streamscale.stats.moments import add_chunk, add_statistic
from streamscale.stats.numeric import Description, NumericStatistic
from streamscale.stats.rowwise import (
    StagedRow,
    Summary,
    commit_moments,
    stage_moments,
    summary,
    summary_of,
)
from streamscale.stats.sketch import HEADER, MOST_KNOTS, Sketch
from streamscale.stats.welford import empty_table, fields_of, read
from streamscale.storage import Document, require, saved_floats

_VALUES_WORTH_THREADS = 20_000
_FIRST_ROOM = 128
_MOST_WEIGHT = 1_000_000
_TRACKED = np.dtype([("lower", np.float64), ("median", np.float64), ("upper", np.float64)])


class SketchArrays(NamedTuple):
    table: Floats
    rows: Ints
    values: Floats  # These four hold each slot's `Sketch`.
    at: Ints
    between: Ints
    headers: Records
    tracked: Records  # Each slot's three quantiles, kept so that reading them moves no cursor.
    lower_share: float
    upper_share: float
    spare: Any = None  # A `Sketch` for `peek` to work in.

    def sketch(self, slot: int) -> Sketch:
        header = self.headers[slot : slot + 1]
        return Sketch(self.values[slot], self.at[slot], self.between[slot], header)

    def stage(self, row: StagedRow) -> int:
        for position in range(len(row.slots)):
            if self.headers[row.slots[position]].knots == self.values.shape[1] < MOST_KNOTS:
                return position  # `reserve` has to make room first.
        return stage_moments(self.table, row)

    def commit(self, row: StagedRow) -> None:
        commit_moments(self.table, row.slots, row.staged)
        self.rows[0] += 1
        for position in range(len(row.slots)):
            slot, value = row.slots[position], row.values[position]
            if not math.isnan(value):
                sketches.insert(_sketch(self, slot), value, int(row.weight))
                _track(self, slot)

    def summary(self, slot: int) -> Summary:
        return summary(TrackedArrays(self.table, self.tracked), slot)

    def peek(self, row: StagedRow, position: int) -> Summary:
        slot, value, moments = row.slots[position], row.values[position], read(row.staged, position)
        if math.isnan(value):
            tracked = self.tracked[slot]
            return summary_of(moments, tracked.lower, tracked.median, tracked.upper)
        sketch = _sketch(self, slot)
        will_thin = sketch.header[0].knots == MOST_KNOTS
        if will_thin:  # That cannot be undone, so it is done on a copy.
            sketches.copy(sketch, self.spare)
            sketch = self.spare
        else:
            self.spare.header[0] = sketch.header[0]
        knot = sketches.insert(sketch, value, int(row.weight))
        lower, median, upper = _three_quantiles(self, sketch)
        if not will_thin:
            sketches.undo_insert(sketch, value, int(row.weight), knot, self.spare.header)
        return summary_of(moments, lower, median, upper)


class TrackedArrays(NamedTuple):
    table: Floats
    tracked: Records

    def summary(self, slot: int) -> Summary:
        tracked = self.tracked[slot]
        return summary_of(read(self.table, slot), tracked.lower, tracked.median, tracked.upper)


_sketch = method(SketchArrays.sketch)  # This lets kernels call it too.


@helper
def _three_quantiles(arrays: SketchArrays, sketch: Sketch) -> tuple[float, float, float]:
    lower = sketches.quantile(sketch, 0, arrays.lower_share)
    upper = sketches.quantile(sketch, 2, arrays.upper_share)
    return lower, sketches.quantile(sketch, 1, 0.5), upper


@helper
def _track(arrays: SketchArrays, slot: int) -> None:
    tracked = arrays.tracked[slot]
    tracked.lower, tracked.median, tracked.upper = _three_quantiles(arrays, _sketch(arrays, slot))


@kernel
def _learn_column(arrays: SketchArrays, slot: int, column: Floats, weights: Floats) -> None:
    sketch = _sketch(arrays, slot)
    for row in range(len(column)):
        if not math.isnan(column[row]) and weights[row] > 0.0:
            sketches.insert(sketch, column[row], int(weights[row]))
    if sketch.header[0].knots:
        _track(arrays, slot)


@kernel
def _replace_by_quantiles(sketch: Sketch, shares: Floats) -> None:
    for i in range(len(shares)):
        shares[i] = sketches.quantile(sketch, 0, shares[i])


def _put(arrays: SketchArrays, slot: int, sketch: Sketch) -> None:
    for target, knots in zip(arrays.sketch(slot), sketches.knots_of(sketch), strict=False):
        target[: len(knots)] = knots
    arrays.headers[slot] = sketch.header[0]
    _learn_column(arrays, slot, np.empty(0), np.empty(0))  # This tracks its quantiles.


class QuantileSketches(NumericStatistic):
    """It takes two shares, and tracks their quantiles and the median. A row of weight 3 counts as
    three rows. The arrays have room for as many knots as the fullest sketch needs."""

    arrays: SketchArrays

    def _allocate(self, capacity: int, knots: int = 0) -> SketchArrays:
        moments = empty_table(capacity), np.zeros(1, np.int64)
        values, (at, between) = np.zeros((capacity, knots)), np.zeros((2, capacity, knots), int)
        records = np.zeros(capacity, HEADER), np.zeros(capacity, _TRACKED)
        lower, upper = self.parameters
        return SketchArrays(*moments, values, at, between, *records, lower, upper)

    @property
    def summary_arrays(self) -> TrackedArrays:
        return TrackedArrays(self.arrays.table, self.arrays.tracked)

    def arrays_for_peeking(self) -> SketchArrays:
        spare = sketches.from_knots(np.zeros(MOST_KNOTS), *np.zeros((2, MOST_KNOTS), np.int64))
        return self.arrays._replace(spare=spare)

    def _room_for(self, slots: Ints, more_knots: int) -> int:
        """Return the room for knots that is enough for some more in these slots."""
        knots, room = self.arrays.headers["knots"], self.arrays.values.shape[1]
        most = knots[slots[slots < len(knots)]].max(initial=0)
        return int(max(min(most + more_knots, MOST_KNOTS), room))

    def reserve(self, match: Match, n_rows: int) -> None:
        (capacity, room), needed = self.arrays.values.shape, self._room_for(match.slots, n_rows)
        if needed > room or match.width > capacity:
            doubled = min(max(2 * room, _FIRST_ROOM), MOST_KNOTS) if needed > room else 0
            self.arrays = self._copy(match.width, max(needed, doubled))

    def check_weights(self, weights: Any) -> None:
        if len(rows := np.flatnonzero((weights % 1 != 0) | (weights > _MOST_WEIGHT))):
            problem = (
                f"RobustScaler counts rows, so a sample weight must be a whole number up to "
                f"{_MOST_WEIGHT:,}, got {np.ravel(weights)[rows[0]]}"
            )
            raise CellError(problem, None, int(rows[0]) if np.ndim(weights) else None)

    def _update_at_once(self, block: Block, match: Match, weights: Floats | None) -> bool:
        draft = self._copy(match.width, self._room_for(match.slots, block.n_rows))
        if add_chunk(draft, block, match.slots, weights) != NONE:
            return False
        counts = np.ones(block.n_rows) if weights is None else weights.copy()
        threads.run_all(
            lambda task: _learn_column(draft, task[0], task[1].astype(np.float64), counts),
            list(zip(match.slots.tolist(), block.columns(), strict=True)),
            share=block.width * block.n_rows > _VALUES_WORTH_THREADS,
        )
        self.arrays = draft
        return True

    def merge(self, other: Self, match: Match, names: Names) -> None:
        their_knots = other.arrays.headers["knots"].max(initial=0)
        draft = self._copy(match.width, self._room_for(match.slots, their_knots))
        add_statistic(draft, other, match.slots, names)
        for theirs, ours in enumerate(match.slots.tolist()):
            _put(draft, ours, sketches.union(draft.sketch(ours), other.arrays.sketch(theirs)))
        self.arrays = draft

    def at(self, shares: Sequence[float], width: int) -> Floats:
        """Return a row for each slot with these quantiles, or with NaN if it has had no value."""
        result = np.full((width, len(shares)), np.nan)
        for slot in np.flatnonzero(self.has_values(width)).tolist():
            result[slot] = shares
            sketch = sketches.from_knots(*sketches.knots_of(self.arrays.sketch(slot)))
            _replace_by_quantiles(sketch, result[slot])
        return result

    def describe(self, width: int) -> Description:
        tracked, has_values = self.arrays.tracked[:width], self.has_values(width)
        spread = tracked["upper"] - tracked["lower"]
        median, iqr = np.where(has_values, [tracked["median"], spread], np.nan)
        return super().describe(width)._replace(others={"median": median, "iqr": iqr})

    def export(self, width: int) -> Document:
        knots = (sketches.knots_of(self.arrays.sketch(slot)) for slot in range(width))
        saved = [{"values": values, "at": at, "between": between} for values, at, between in knots]
        return super().export(width) | {"sketches": saved}

    def restore(self, saved: Document, width: int) -> None:
        super().restore(saved, width)
        require(len(saved["sketches"]) == width, "a column lacks its sketch")
        longest = max((len(knots["values"]) for knots in saved["sketches"]), default=0)
        require(longest <= MOST_KNOTS, "a sketch is too long")
        self.arrays = self._copy(width, longest)
        for slot, knots in enumerate(saved["sketches"]):
            _put(self.arrays, slot, _checked_sketch(knots, fields_of(self.arrays.table)[slot]))


def _checked_sketch(saved: Document, moments: Any) -> Sketch:
    values = saved_floats(saved, "values", None)
    at, between = (saved_floats(saved, key, len(values)) for key in ("at", "between"))
    require((values[1:] > values[:-1]).all(), "a sketch is out of order")
    are_counts = (at % 1 == 0) & (between % 1 == 0) & (at >= 1) & (between >= 0)
    require(are_counts.all() and not between[:1].any(), "a sketch has a wrong count")
    total = at.sum() + between.sum()
    require(total == moments["weight"] < 2**62, "a sketch and its weight disagree")
    ends = values.min(initial=np.inf), values.max(initial=-np.inf)
    require(ends == (moments["min"], moments["max"]), "a sketch and its range disagree")
    return sketches.from_knots(values, at.astype(np.int64), between.astype(np.int64))
