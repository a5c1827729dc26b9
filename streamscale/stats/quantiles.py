"""Moments and a quantile sketch of each column, for the robust, quantile and power scalers."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from streamscale import threads
from streamscale.arrays import NONE, Floats, Ints, Records, copied_into
from streamscale.errors import CellError, not_positive
from streamscale.native.compiler import helper, kernel, method
from streamscale.native.search import SEARCHES_AT_ONCE
from streamscale.rollback import Rollback, restoring_attributes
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
from streamscale.stats.sketch import HEADER, MOST_KNOTS, Resolution, Sketch
from streamscale.stats.welford import EMPTY, empty_table, fields_of, read, write
from streamscale.storage import Document, require, saved_floats
from streamscale.table.block import Block
from streamscale.table.features import Match
from streamscale.table.schema import Names

_VALUES_WORTH_THREADS = 20_000
_FIRST_ROOM = 128
_TILE_ROWS = 1 << 14  # So many rows of a row-major matrix stay in the cache for all its columns.
_MOST_WEIGHT = 1_000_000
_TRACKED = np.dtype([("lower", np.float64), ("median", np.float64), ("upper", np.float64)])


class SketchSettings(NamedTuple):
    lower_share: float = 0.25  # The quantiles at these two shares, and the median, are tracked.
    upper_share: float = 0.75
    fine_tails: bool = False
    is_positive: bool = False  # If so, a value of 0 or less is refused.


class Knots(NamedTuple):
    """The knots of several sketches end to end. Those of slot i begin at `starts[i]`."""

    starts: Ints
    values: Floats
    at: Ints
    between: Ints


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
    resolution: Resolution
    bound: float  # Every value must be above this.
    spare: Any = None  # A `Sketch` for `peek` to work in.

    def sketch(self, slot: int) -> Sketch:
        header = self.headers[slot : slot + 1]
        return Sketch(self.values[slot], self.at[slot], self.between[slot], header, self.resolution)

    def stage(self, row: StagedRow) -> int:
        for position in range(len(row.slots)):
            knots = self.headers[row.slots[position]].knots
            if knots == self.values.shape[1] < self.resolution.most_knots:
                return position  # `reserve` has to make room first.
            if row.values[position] <= self.bound:
                return position
        return stage_moments(self.table, row)

    def commit(self, row: StagedRow) -> None:
        commit_moments(self.table, row.slots, row.staged)
        self.rows[0] += 1
        for position in range(len(row.slots)):
            slot, value = row.slots[position], row.values[position]
            if not math.isnan(value):
                sketches.insert(sketch_at(self, slot), value, int(row.weight))
                _track(self, slot)

    def clear(self, slot: int) -> None:
        write(self.table, slot, EMPTY)
        header = self.headers[slot]
        header.knots = header.total = header.is_lossy = 0
        for cursor in range(sketches.CURSORS):
            header.cursor_knot[cursor] = header.cursor_below[cursor] = 0

    def summary(self, slot: int) -> Summary:
        return summary(TrackedArrays(self.table, self.tracked), slot)

    def peek(self, row: StagedRow, position: int) -> Summary:
        slot, value, moments = row.slots[position], row.values[position], read(row.staged, position)
        if math.isnan(value):
            tracked = self.tracked[slot]
            return summary_of(moments, tracked.lower, tracked.median, tracked.upper)
        sketch = sketch_at(self, slot)
        will_thin = sketches.is_full(sketch)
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
        own = self.tracked[slot]
        return summary_of(read(self.table, slot), own["lower"], own["median"], own["upper"])


sketch_at = method(SketchArrays.sketch)  # This lets kernels call it too.


@helper
def _three_quantiles(arrays: SketchArrays, sketch: Sketch) -> tuple[float, float, float]:
    lower = sketches.quantile(sketch, 0, arrays.lower_share)
    upper = sketches.quantile(sketch, 2, arrays.upper_share)
    return lower, sketches.quantile(sketch, 1, 0.5), upper


@helper
def _track(arrays: SketchArrays, slot: int) -> None:
    tracked = arrays.tracked[slot]
    tracked.lower, tracked.median, tracked.upper = _three_quantiles(arrays, sketch_at(arrays, slot))


@kernel
def _learn_column(
    arrays: SketchArrays, slot: int, column: Floats, weights: Floats, found: Ints
) -> None:
    sketch = sketch_at(arrays, slot)
    sketches.insert_all(sketch, column, weights, found)
    if sketch.header[0].knots:
        _track(arrays, slot)


@kernel
def _replace_by_quantiles(sketch: Sketch, shares: Floats) -> None:
    for i in range(len(shares)):
        shares[i] = sketches.quantile(sketch, 0, shares[i])


def _put(arrays: SketchArrays, slot: int, sketch: Sketch) -> None:
    for target, knots in zip(arrays.sketch(slot)[:3], sketches.knots_of(sketch), strict=True):
        target[: len(knots)] = knots
    arrays.headers[slot] = sketch.header[0]
    nothing = np.empty(0), np.empty(0), np.empty(0, np.int64)
    _learn_column(arrays, slot, *nothing)  # This tracks its quantiles.


class QuantileSketches(NumericStatistic):
    """`QuantileSketches(SketchSettings(...))`. A row of weight 3 counts as three rows. The arrays
    have room for as many knots as the fullest sketch may need."""

    arrays: SketchArrays
    has_sketches = True
    is_from_format_1 = False
    takes_any_weight = False

    def _most_knots(self, width: int) -> int:
        """Return how many knots each of `width` sketches may have."""
        return MOST_KNOTS

    def _allocate(self, capacity: int, knots: int = 0, most: int = MOST_KNOTS) -> SketchArrays:
        moments = empty_table(capacity), np.zeros(1, np.int64)
        values, (at, between) = np.zeros((capacity, knots)), np.zeros((2, capacity, knots), int)
        records = np.zeros(capacity, HEADER), np.zeros(capacity, _TRACKED)
        lower, upper, fine_tails, is_positive = self.parameters[0]
        rules = Resolution(most, fine_tails), 0.0 if is_positive else -math.inf
        return SketchArrays(*moments, values, at, between, *records, lower, upper, *rules)

    def _copy_into(self, larger: SketchArrays) -> None:
        # Room that was never used stays untouched, and so takes no memory.
        old, knots = self.arrays, self.arrays.headers["knots"]
        most = larger.resolution.most_knots
        used = np.s_[
            : np.max(np.flatnonzero(knots), initial=-1) + 1, : min(knots.max(initial=0), most)
        ]
        for name in ("values", "at", "between"):
            copied_into(getattr(larger, name), getattr(old, name)[used])
        for name in ("table", "rows", "headers", "tracked"):
            copied_into(getattr(larger, name), getattr(old, name))
        for slot in np.flatnonzero(knots > most).tolist():
            fewer = sketches.from_knots(*sketches.knots_of(old.sketch(slot)), larger.resolution)
            _put(larger, slot, fewer)

    @property
    def summary_arrays(self) -> TrackedArrays:
        return TrackedArrays(self.arrays.table, self.arrays.tracked)

    def arrays_for_peeking(self) -> SketchArrays:
        room = np.zeros(MOST_KNOTS), np.zeros(MOST_KNOTS, np.int64), np.zeros(MOST_KNOTS, np.int64)
        return self.arrays._replace(
            spare=Sketch(*room, np.zeros(1, HEADER), self.arrays.resolution)
        )

    def _room_for(self, match: Match, more_knots: int) -> tuple[int, int]:
        """Return the room a slot needs once the matched ones gain `more_knots`, and its limit."""
        knots, room = self.arrays.headers["knots"], self.arrays.values.shape[1]
        needed = int(knots[match.slots[match.slots < len(knots)]].max(initial=0)) + more_knots
        room = room if needed <= room else max(needed, 2 * room, _FIRST_ROOM)
        most = self._most_knots(match.width)
        return min(room, most), most

    def reserve(self, match: Match, n_rows: int) -> None:
        (capacity, room), needed = self.arrays.values.shape, self._room_for(match, n_rows)
        if needed != (room, self.arrays.resolution.most_knots) or match.width > capacity:
            self.arrays = self._copy(match.width, *needed)

    def has_room(self, width: int) -> bool:
        is_as_fine = self._most_knots(width) == self.arrays.resolution.most_knots
        return is_as_fine and super().has_room(width)

    def check_weights(self, weights: Any) -> None:
        if len(rows := np.flatnonzero((weights % 1 != 0) | (weights > _MOST_WEIGHT))):
            problem = (
                "quantiles are found by counting rows, so a sample weight must be a whole number "
                f"up to {_MOST_WEIGHT:,}, got {np.ravel(weights)[rows[0]]}"
            )
            raise CellError(problem, None, int(rows[0]) if np.ndim(weights) else None)

    def make_room_or_raise(self, row: StagedRow, position: int) -> None:
        if -math.inf < row.values[position] <= self.arrays.bound:
            raise CellError(not_positive(row.values[position]), position, None)
        super().make_room_or_raise(row, position)

    def _update_at_once(
        self, block: Block, match: Match, weights: Floats | None, rollback: Rollback
    ) -> bool:
        draft = self._copy(match.width, *self._room_for(match, block.n_rows))
        if add_chunk(draft, block, match.slots, weights) != NONE:
            return False
        if (fields_of(draft.table)["min"][match.slots] <= draft.bound).any():
            return False
        counts = np.ones(block.n_rows) if weights is None else weights.copy()
        columns = list(zip(match.slots.tolist(), block.columns(), strict=True))

        def work(share: list[tuple[int, Any]]) -> None:
            found = np.empty(SEARCHES_AT_ONCE, np.int64)
            for start in range(0, block.n_rows, _TILE_ROWS):
                tile = slice(start, start + _TILE_ROWS)
                for slot, column in share:
                    _learn_column(draft, slot, column[tile].astype(np.float64), counts[tile], found)

        # Neighboring slots go to the same thread, because their headers share cache lines.
        size = -(-len(columns) // threads.thread_count()) or 1
        shares = [columns[start : start + size] for start in range(0, len(columns), size)]
        threads.run_all(work, shares, share=block.width * block.n_rows > _VALUES_WORTH_THREADS)
        rollback.add(restoring_attributes(self, "arrays"))
        self.arrays = draft
        return True

    def merge(self, other: Self, match: Match, names: Names) -> None:
        their_knots = int(other.arrays.headers["knots"].max(initial=0))
        draft = self._copy(match.width, *self._room_for(match, their_knots))
        add_statistic(draft, other, match.slots, names)
        for theirs, ours in enumerate(match.slots.tolist()):
            _put(draft, ours, sketches.union(draft.sketch(ours), other.arrays.sketch(theirs)))
        self.arrays = draft
        self.is_from_format_1 |= other.is_from_format_1

    def adopt(self, other: Self, slots: Ints) -> None:
        self.merge(other, Match(slots, (), int(slots.max(initial=-1)) + 1), slots.tolist())

    def at(self, shares: Sequence[float], width: int) -> Floats:
        """Return a row for each slot with these quantiles, or with NaN if it has had no value."""
        result = np.full((width, len(shares)), np.nan)
        for slot in np.flatnonzero(self.has_values(width)).tolist():
            result[slot] = self.quantiles(slot, shares)
        return result

    def quantiles(self, slot: int, shares: Sequence[float]) -> Floats:
        """Return these quantiles of a slot that has had values."""
        result, knots = np.array(shares, np.float64), sketches.knots_of(self.arrays.sketch(slot))
        _replace_by_quantiles(sketches.from_knots(*knots, self.arrays.resolution), result)
        return result

    def distance(self, slot: int, other: "QuantileSketches", their_slot: int) -> float:
        """Return the Kolmogorov-Smirnov distance of two columns, or NaN if one has no value."""
        pair = self.arrays.sketch(slot), other.arrays.sketch(their_slot)
        has_values = all(sketch.header["knots"][0] for sketch in pair)
        return sketches.largest_distance(*pair) if has_values else math.nan

    def knots(self, width: int) -> Knots:
        """Return a copy of the knots of the first `width` slots."""
        arrays, sizes = self.arrays, self.arrays.headers["knots"][:width]
        is_used = np.arange(sizes.max(initial=0)) < sizes[:, None]
        place = np.s_[:width, : is_used.shape[1]]
        counts = arrays.at[place][is_used], arrays.between[place][is_used]
        return Knots(np.append(0, sizes.cumsum()), arrays.values[place][is_used], *counts)

    def describe(self, width: int, rows: Ints | None = None) -> Description:
        tracked, has_values = self.arrays.tracked[:width], self.has_values(width)
        spread = tracked["upper"] - tracked["lower"]
        median, iqr = np.where(has_values, [tracked["median"], spread], np.nan)
        return super().describe(width, rows)._replace(others={"median": median, "iqr": iqr})

    def export(self, width: int) -> Document:
        knots = (sketches.knots_of(self.arrays.sketch(slot)) for slot in range(width))
        saved = [{"values": values, "at": at, "between": between} for values, at, between in knots]
        age = {"is_from_format_1": True} if self.is_from_format_1 else {}
        return super().export(width) | {"sketches": saved} | age

    def restore(self, saved: Document, width: int) -> None:
        super().restore(saved, width)
        self.is_from_format_1 = saved.get("is_from_format_1") is True
        require(len(saved["sketches"]) == width, "a column lacks its sketch")
        longest = max((len(knots["values"]) for knots in saved["sketches"]), default=0)
        require(longest <= self._most_knots(width), "a sketch is too long")
        self.arrays = arrays = self._copy(width, longest, self._most_knots(width))
        moments = fields_of(arrays.table)
        require((moments["min"] > arrays.bound).all(), "a value is not above 0")
        for slot, knots in enumerate(saved["sketches"]):
            _put(arrays, slot, _checked_sketch(knots, moments[slot], arrays.resolution))


def _checked_sketch(saved: Document, moments: Any, resolution: Resolution) -> Sketch:
    values = saved_floats(saved, "values", None)
    at, between = (saved_floats(saved, key, len(values)) for key in ("at", "between"))
    require((values[1:] > values[:-1]).all(), "a sketch is out of order")
    are_counts = (at % 1 == 0) & (between % 1 == 0) & (at >= 1) & (between >= 0)
    require(are_counts.all() and not between[:1].any(), "a sketch has a wrong count")
    total = at.sum() + between.sum()
    require(total == moments["weight"] < 2**62, "a sketch and its weight disagree")
    ends = values.min(initial=np.inf), values.max(initial=-np.inf)
    require(ends == (moments["min"], moments["max"]), "a sketch and its range disagree")
    return sketches.from_knots(values, at.astype(np.int64), between.astype(np.int64), resolution)
