"""What the statistics of numeric columns share: a table of moments, and learning row by row."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np

from streamscale.arrays import Flags, Floats, Ints, copied_into
from streamscale.errors import CellError, DataError, overflow_error
from streamscale.rollback import Rollback, Undo, in_turn, restoring, restoring_attributes
from streamscale.stats.rowwise import StagedRow
from streamscale.stats.turns import Rows, learn_in_turn
from streamscale.stats.welford import EMPTY, SMALLEST_NORMAL, Moments, fields_of
from streamscale.storage import Document, require, saved_count, saved_floats
from streamscale.table.block import Block
from streamscale.table.features import Match
from streamscale.table.schema import Names

_SMALL_BYTES = 1 << 20


class Description(NamedTuple):
    """New arrays with a value for each slot."""

    moments: Any  # `Moments` whose fields are arrays, with NaN where a slot has had no value.
    weight: Floats  # The sum of its values' weights, as they count now.
    sample_size: Floats  # How many values the moments rest on, whatever their weights.
    missing: Ints
    others: dict[str, Floats]  # What else a summary should show.

    def variance(self, ddof: float) -> Floats:
        """Return the variance that divides by count - `ddof`, or NaN unless that is above 0."""
        moments = self.moments
        if not ddof:
            return np.array(moments.var)
        freedom = (moments.weight - ddof) + moments.weight_low
        with np.errstate(over="ignore"):
            factor = moments.weight / np.where(moments.weight > ddof, freedom, np.nan)
            return np.array(moments.var * factor)

    def summary(self, ddof: float = 0.0) -> dict[str, Any]:
        """Return the columns of a scaler's `summary()`."""
        return {
            "count": self.weight,
            "missing": self.missing,
            "mean": self.moments.mean,
            "std": np.sqrt(self.variance(ddof)),
            "min": self.moments.min,
            "max": self.moments.max,
        } | self.others


class SummaryArrays(NamedTuple):
    table: Floats


class NumericStatistic:
    """What is remembered of the rows so far, for each slot. A slot that was only reserved is empty.

    Its state is `arrays`, the named tuple that the functions of `rowwise` take. That has a `table`
    of moments, and `rows`, an array of one count. Its other arrays have a first axis of slots. A
    chunk may replace the tuple, so code that holds it must then take it again.
    """

    has_sketches = False
    forgets = False  # If so, old rows count less than new ones, or not at all.
    needs_order = False  # If so, the order of the rows matters, and parts cannot be merged.
    is_timed = False  # If so, each row must have a time.
    # From so many rows for each group on, `rowwise.learn_run` is faster than learning each row.
    shortest_run = math.inf
    most_values = math.inf  # No slot ever remembers more.
    takes_sparse = False
    takes_any_weight = True  # If not, a sample weight must be a whole number.

    def __init__(self, *parameters: Any) -> None:
        self.parameters: tuple[Any, ...] = parameters
        self.arrays = self._allocate(0)

    def empty_copy(self) -> Self:
        return type(self)(*self.parameters)

    def for_all_groups(self) -> "NumericStatistic":
        """Return the empty statistic for all rows, where each group has one like this."""
        return self.empty_copy()

    def is_like(self, other: "NumericStatistic") -> bool:
        """Tell whether the other statistic learns in the same way."""
        return type(self) is type(other) and self.parameters == other.parameters

    def _allocate(self, capacity: int) -> Any:
        """Return empty `arrays` for this many slots."""
        raise NotImplementedError

    @property
    def rows(self) -> int:
        return int(self.arrays.rows[0])

    @property
    def summary_arrays(self) -> Any:
        """The part of `arrays` that `rowwise.summary` reads. Fewer arrays make a faster call."""
        return SummaryArrays(self.arrays.table)

    @property
    def weights(self) -> Floats:
        """A view of each slot's weight, which is 0 if it has no value."""
        return fields_of(self.arrays.table)["weight"]

    def arrays_for_peeking(self) -> Any:
        """Return `arrays`, with any room that `rowwise.peek` needs."""
        return self.arrays

    def widen(self, width: int) -> None:
        """Make room for this many slots."""
        self.reserve(Match(np.arange(width), (), width), 0)

    def reserve(self, match: Match, n_rows: int) -> None:
        """Make room for these columns, and `n_rows` more rows. Nothing that was learned changes."""
        if match.width > len(self.arrays.table):
            self.arrays = self._copy(match.width)

    def has_room(self, width: int) -> bool:
        """Tell whether `arrays` can hold this many slots as it is."""
        return width <= len(self.arrays.table)

    def _copy(self, width: int, *room: int) -> Any:
        """Return a copy of `arrays` with room for `width` slots."""
        capacity = len(self.arrays.table)
        if width > capacity:  # Growing by a share lets each new column cost constant time.
            is_small = sum(array.nbytes for array in self._by_slot().values()) < _SMALL_BYTES
            capacity = max(width, capacity + (capacity if is_small else capacity // 4))
        larger = self._allocate(capacity, *room)
        self._copy_into(larger)
        return larger

    def _copy_into(self, larger: Any) -> None:
        for target, array in zip(larger, self.arrays, strict=True):
            if isinstance(array, np.ndarray):
                copied_into(target, array)

    def check_weights(self, weights: Any) -> None:
        """Refuse a sample weight, or one in an array, that this statistic cannot take."""

    def update(self, block: Block, match: Match, rows: Rows, rollback: Rollback) -> None:
        """Learn rows, of which some weigh more than 0, so that `rollback` can undo it."""
        if rows.weights is not None:
            self.check_weights(rows.weights)
        is_plain = block.n_rows > 1 and rows.observer is None
        if is_plain and self._update_at_once(block, match, rows.weights, rollback):
            return
        if block.n_rows == 1 and rollback.has_one_statistic:
            # One call of the kernel is atomic by itself, which spares the copies for undoing it.
            rows_before = self.rows
            rollback.is_complete = lambda: self.rows > rows_before
            self.reserve(match, 1)
        else:
            self.reserve_within(rollback, match, block.n_rows)
        self.review_order(match.slots[None], rows)
        learn_in_turn(
            self, block, match.slots, rows if self.is_timed else rows._replace(times=None)
        )

    def review_order(self, cells: Ints, rows: Rows) -> None:
        """Look at rows before they are learned. `cells` has for each group its columns' slots."""

    def reserve_within(self, rollback: Rollback, match: Match, n_rows: int) -> None:
        """Make room for some rows in these columns, and let the rollback undo their learning."""
        rollback.add(restoring_attributes(self, "arrays"))
        before = self.arrays
        self.reserve(match, n_rows)
        if self.arrays is before:  # Otherwise the old arrays are all the copy that is needed.
            rollback.add(self.snapshot(match.slots, n_rows))

    def make_room_or_raise(self, row: StagedRow, position: int) -> None:
        """Deal with a value that `rowwise.stage` has refused. The caller adds the error's place."""
        raise variance_error(row.values[position], position, None)

    def _update_at_once(
        self, block: Block, match: Match, weights: Floats | None, rollback: Rollback
    ) -> bool:
        """Learn a chunk faster than row by row, or return False and change nothing. Its rows are
        then learned in turn, which also finds the one that is at fault."""
        return False

    def _by_slot(self) -> dict[str, Any]:
        """Return those of `arrays` whose first axis is the slots."""
        fields = self.arrays._asdict().items()
        return {name: a for name, a in fields if isinstance(a, np.ndarray) and name != "rows"}

    def snapshot(self, slots: Ints, n_rows: int) -> Undo:
        """Return a function that undoes the learning of up to `n_rows` rows in these slots. It
        copies only what those rows can change, so it serves where a whole copy would be slow."""
        steps = [restoring(array, slots) for array in self._by_slot().values()]
        return in_turn(*steps, restoring(self.arrays.rows), restoring_attributes(self, "arrays"))

    def arrays_at(self, slots: Ints | slice) -> Any:
        """Return `arrays` with just these slots, in this order."""
        return self.arrays._replace(**{name: a[slots] for name, a in self._by_slot().items()})

    def keep(self, slots: Ints) -> None:
        """Forget all slots but these."""
        self.arrays = self.arrays_at(slots)

    def adopt(self, other: Self, slots: Ints) -> None:
        """Let empty slots, for which there is room, take over what the other has learned."""
        for name, array in self._by_slot().items():
            array[slots] = getattr(other.arrays, name)[: len(slots)]
        self.arrays.rows[0] += other.rows

    def merge(self, other: Self, match: Match, names: Names) -> None:
        raise DataError(
            "scalers that forget by window_size, or by a halflife in rows, cannot be merged: "
            "the order of their rows is unknown"
        )

    def append(self, other: Self, match: Match, names: Names) -> None:
        """Take in the other's rows as if they had come after these."""
        self.merge(other, match, names)

    def has_values(self, width: int) -> Flags:
        return np.array(self.weights[:width] > 0)

    def ranges(self, width: int) -> Floats:
        moments = self.describe(width).moments
        return np.column_stack([moments.min, moments.max])

    def describe(self, width: int, rows: Ints | None = None) -> Description:
        """`rows` says how many rows each slot has met, where the slots belong to several groups."""
        table = self.arrays.table[:width]
        weight, present = (fields_of(table)[name].copy() for name in ("weight", "present"))
        moments: Any = Moments(*np.where(weight > 0, table.T, np.nan))
        moments.var[moments.var < SMALLEST_NORMAL] = 0.0
        missing = (self.rows if rows is None else rows) - present.astype(np.int64)
        if (is_imported := moments.max == np.inf).any():
            moments.min[is_imported] = moments.max[is_imported] = np.nan
            missing = np.where(is_imported, np.nan, missing)
        return Description(moments, weight, present, missing, {})

    def export(self, width: int) -> Document:
        fields = fields_of(self.arrays.table[:width].copy())
        unknown = {"has_unknown_ranges": True} if (fields["max"] == np.inf).any() else {}
        return {"rows": self.rows, **{key: fields[key] for key in Moments._fields}, **unknown}

    def restore(self, saved: Document, width: int) -> None:
        nulls = {"min": EMPTY.min, "max": EMPTY.max}
        saved_floats(saved, "weight", width)  # A wrong width must be found before it is allocated.
        self.arrays = self._allocate(width)
        self.arrays.rows[0] = saved_count(saved, "rows")
        for key, column in zip(Moments._fields, self.arrays.table.T, strict=True):
            column[:] = saved_floats(saved, key, width, null=nulls.get(key))
        moments: Any = Moments(*self.arrays.table.T)
        seen = moments.present > 0
        if saved.get("has_unknown_ranges"):
            # The other library kept no min and max. Infinite ends stay so, whatever is learned.
            is_unknown = seen & (moments.min > moments.max)
            moments.min[is_unknown], moments.max[is_unknown] = -np.inf, np.inf
        require((moments.var >= 0).all(), "a variance is negative")
        require((np.sign(moments.weight) == seen).all(), "a weight and a count disagree")
        require((seen == (moments.min <= moments.max)).all(), "a min and a max disagree")
        are_counts = (moments.present >= 0) & (moments.present <= self.rows)
        require(are_counts.all(), "a column has more values than there are rows")


def variance_error(value: float, column: Hashable, row: int | None) -> CellError:
    effect = "takes the variance or the total weight past float64; use larger units"
    return overflow_error(value, effect, column, row)
