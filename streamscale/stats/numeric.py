"""What the statistics of numeric columns share: a table of moments, and learning row by row."""

import abc
from collections.abc import Hashable
from typing import Any, Self

import numpy as np

from streamscale.arrays import NONE, Flags, Floats, Ints, copied_into
from streamscale.errors import CellError, DataError, overflow_error
from streamscale.inputs.block import Block, Names
from streamscale.inputs.features import Match
from streamscale.rollback import Rollback, Undo
from streamscale.stats import rowwise
from streamscale.stats.statistic import Statistic
from streamscale.stats.welford import EMPTY, SMALLEST_NORMAL, Moments, empty_table, fields_of
from streamscale.storage import Document, require, saved_count, saved_floats


class NumericStatistic(Statistic):
    """Keeps all of its state in `arrays`, the named tuple that the functions of `rowwise` take.

    That has a `table` of moments, and `rows`, an array of one count. Its other arrays have a first
    axis of slots. A chunk may replace the tuple, so code that holds it must then take it again.
    """

    def __init__(self) -> None:
        self.arrays = self._allocate(0)

    @abc.abstractmethod
    def _allocate(self, capacity: int) -> Any:
        """Return empty `arrays` for this many slots."""

    @property
    def rows(self) -> int:
        return int(self.arrays.rows[0])

    def reserve(self, match: Match, n_rows: int) -> None:
        if (capacity := self._capacity_for(match.width)) > len(self.arrays.table):
            self.arrays = self._copied_into(self._allocate(capacity))

    def _capacity_for(self, width: int) -> int:
        # Doubling lets each new column cost constant time.
        capacity = len(self.arrays.table)
        return capacity if width <= capacity else max(width, 2 * capacity)

    def _copied_into(self, larger: Any) -> Any:
        for target, array in zip(larger, self.arrays, strict=True):
            if isinstance(array, np.ndarray):
                copied_into(target, array)
        return larger

    def check_weights(self, weights: Any) -> None:
        """Refuse a sample weight, or one in an array, that this statistic cannot take."""

    def update(self, block: Block, match: Match, weights: Floats | None) -> None:
        if weights is not None:
            self.check_weights(weights)
        if block.n_rows == 1:  # One call of the kernel is atomic by itself.
            self.reserve(match, 1)
            self._update_in_turn(block, match.slots, weights)
        else:
            self._update_chunk(block, match, weights)

    def _update_chunk(self, block: Block, match: Match, weights: Floats | None) -> None:
        self.reserve(match, block.n_rows)
        with Rollback(self.snapshot(match.slots, block.n_rows)):
            self._update_in_turn(block, match.slots, weights)

    def _update_in_turn(self, block: Block, slots: Ints, weights: Floats | None) -> None:
        staged = empty_table(len(slots))
        for start, stop in block.batches(0, block.n_rows):
            matrix = block.row_major(start, stop)
            part = np.ones(stop - start) if weights is None else weights[start:stop].copy()
            row, position = rowwise.learn_rows(self.arrays, matrix, slots, part, staged)
            if row != NONE:
                raise variance_error(matrix[row, position], block.name_at(position), start + row)

    def snapshot(self, slots: Ints, n_rows: int) -> Undo:
        arrays, rows = self.arrays, self.rows
        by_slot = [a for a in arrays if isinstance(a, np.ndarray) and a is not arrays.rows]
        copies = [array[slots] for array in by_slot]

        def undo() -> None:
            for array, copy in zip(by_slot, copies, strict=True):
                array[slots] = copy
            arrays.rows[0], self.arrays = rows, arrays

        return undo

    def merge(self, other: Self, match: Match, names: Names) -> None:
        raise DataError(
            "scalers that forget (halflife or window_size) cannot be merged: "
            "the order of their rows is unknown"
        )

    def _field(self, name: str, width: int) -> Floats:
        return fields_of(self.arrays.table)[name][:width].copy()

    def has_values(self, width: int) -> Flags:
        return self._field("weight", width) > 0

    def moments(self, width: int) -> Any:
        """Return `Moments` whose fields are arrays, with NaN where a slot has had no value."""
        table = np.where(self.has_values(width)[:, None], self.arrays.table[:width], np.nan)
        variances = fields_of(table)["var"]
        variances[variances < SMALLEST_NORMAL] = 0.0
        return Moments(*table.T.copy())

    def weights(self, width: int) -> Floats:
        """Return the sum of the weights of each slot's values."""
        return self._field("weight", width)

    def sample_sizes(self, width: int) -> Floats:
        """Return how many values each slot's moments rest on, whatever their weights."""
        return self._field("present", width)

    def missing(self, width: int) -> Ints:
        return self.rows - self._field("present", width).astype(np.int64)

    def other_summaries(self, width: int) -> dict[str, Floats]:
        """Return what else there is to tell of each slot, beside its moments."""
        return {}

    def export(self, width: int) -> Document:
        return {"rows": self.rows, **{key: self._field(key, width) for key in Moments._fields}}

    def restore(self, saved: Document, width: int) -> None:
        nulls = {"min": EMPTY.min, "max": EMPTY.max}
        columns = [saved_floats(saved, key, width, null=nulls.get(key)) for key in Moments._fields]
        self.reserve(Match(np.arange(width), (), width), 0)
        self.arrays.rows[0] = saved_count(saved, "rows")
        self.arrays.table[:width] = np.transpose(columns)
        fields = fields_of(self.arrays.table)
        seen = fields["present"] > 0
        require((fields["var"] >= 0).all(), "a variance is negative")
        require((fields["weight"] >= 0).all(), "a weight is negative")
        require((seen == (fields["weight"] > 0)).all(), "a weight and a count disagree")
        require((seen == (fields["min"] <= fields["max"])).all(), "a min and a max disagree")
        are_counts = (fields["present"] >= 0) & (fields["present"] <= self.rows)
        require(are_counts.all(), "a column has more values than there are rows")


def variance_error(value: float, column: Hashable, row: int | None) -> CellError:
    effect = "takes the variance or the total weight past float64; use larger units"
    return overflow_error(value, effect, column, row)
