"""Moments in which a row's weight halves with every `halflife` later rows, or units of time.

Ageing changes neither a mean nor a variance, only the weight that the next value meets. So a
column is aged when it next gets a value, and a row costs only what its own values cost.
"""

import functools
import math
from typing import NamedTuple, Self

import numpy as np

from streamscale.arrays import NONE, Floats, Ints
from streamscale.native.compiler import helper
from streamscale.rollback import Rollback
from streamscale.stats.lateness import Lateness
from streamscale.stats.moments import add_table
from streamscale.stats.numeric import Description, NumericStatistic
from streamscale.stats.rowwise import Run, StagedRow, commit_moments
from streamscale.stats.summarize import summarize
from streamscale.stats.turns import Rows
from streamscale.stats.welford import (
    EMPTY,
    Moments,
    add,
    empty_table,
    fields_of,
    including,
    is_finite,
    read,
    write,
)
from streamscale.storage import Document, require, saved_floats
from streamscale.table.block import Block
from streamscale.table.features import Match
from streamscale.table.schema import Names
from streamscale.table.times import FARTHEST, NEVER

_LOG_HALF = math.log(0.5)
_LONG_CHUNK = 4096
_FADED_AWAY = 1075  # After so many half-lives, a weight is less than any float.


class DecayArrays(NamedTuple):
    """Its clock is the rows' time if it `is_timed`, and otherwise the count of rows."""

    table: Floats
    rows: Ints
    last: Ints  # For each slot, the clock at its newest value. Its weight is as of then.
    halflife: float
    change_in_one_row: float  # Each row multiplies a weight by 1 plus this negative number.
    is_timed: bool

    def stage(self, row: StagedRow) -> int:
        now = row.time if self.is_timed else self.rows[0] + 1
        for position in range(len(row.slots)):
            slot, value = row.slots[position], row.values[position]
            moments = _with_value(
                self, read(self.table, slot), now - self.last[slot], value, row.weight
            )
            if not is_finite(moments):
                return position
            write(row.staged, position, moments)
        return NONE

    def commit(self, row: StagedRow) -> None:
        commit_moments(self.table, row.slots, row.staged)
        self.rows[0] += 1
        now = row.time if self.is_timed else self.rows[0]
        for position in range(len(row.slots)):
            if not math.isnan(row.values[position]):
                self.last[row.slots[position]] = max(self.last[row.slots[position]], now)

    def learn_run(self, run: Run, trace: Floats) -> int:
        moments, last = read(self.table, run.slot), self.last[run.slot]
        for position in range(len(run.values)):
            now = run.times[position] if self.is_timed else run.n_before + position + 1
            value = run.values[position]
            moments = _with_value(self, moments, now - last, value, run.weights[position])
            if not is_finite(moments):
                return position
            write(trace, position, moments)
            last = last if math.isnan(value) else max(last, now)
        write(self.table, run.slot, moments)
        self.last[run.slot] = last
        return NONE

    def clear(self, slot: int) -> None:
        write(self.table, slot, EMPTY)
        self.last[slot] = NEVER if self.is_timed else 0


@helper
def _aged(decay: DecayArrays, m: Moments, age: int) -> Moments:
    if age > decay.halflife:
        factor = 2.0 ** (-age / decay.halflife)
        weight, low = m.weight * factor, m.weight_low * factor
    else:
        # The rounding error of a factor near 1 would build up over a long halflife.
        change = decay.change_in_one_row
        if age != 1:
            change = math.expm1(_LOG_HALF * age / decay.halflife)
        weight, low = add(m.weight, m.weight_low + m.weight_low * change, m.weight * change)
    return Moments(weight, low, m.mean, m.mean_low, m.var, m.var_low, m.min, m.max, m.present)


@helper
def _with_value(decay: DecayArrays, m: Moments, age: int, value: float, weight: float) -> Moments:
    """Return moments with one more value, which is `age` newer than they are."""
    if math.isnan(value):
        return m
    if age < 0:  # A row that comes late has faded already.
        return including(m, value, weight * 2.0 ** (age / decay.halflife))
    return including(_aged(decay, m, age), value, weight)


class DecayedMoments(NumericStatistic):
    """`DecayedMoments(halflife)`. Min, max and the count of missing values do not fade."""

    forgets = needs_order = True
    shortest_run = 2

    def _allocate(self, capacity: int) -> DecayArrays:
        halflife, last = float(self.parameters[0]), np.full(capacity, NEVER if self.is_timed else 0)
        rules = halflife, math.expm1(_LOG_HALF / halflife), self.is_timed
        return DecayArrays(empty_table(capacity), np.zeros(1, np.int64), last, *rules)

    def _fading(self, ages: Ints) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(np.exp2(-ages / self.arrays.halflife))

    def _update_at_once(
        self, block: Block, match: Match, weights: Floats | None, rollback: Rollback
    ) -> bool:
        """Summarize a long chunk by the weights that its rows have at its end."""
        if self.is_timed or weights is not None or block.n_rows < _LONG_CHUNK or not block.width:
            return False
        n_recent = math.ceil(min(block.n_rows, _FADED_AWAY * self.arrays.halflife))
        recent = block.rows(block.n_rows - n_recent, block.n_rows)
        faded = summarize(recent, self._fading(np.arange(n_recent)[::-1]))
        ours, whole = fields_of(faded), fields_of(summarize(block, None))
        # Row by row, a column keeps its digits if its last value is old, and an overflow is found.
        old = fields_of(self.arrays.table)["mean"]
        if not (
            (ours["weight"] > 1e-10).all()
            and abs(np.r_[whole["min"], whole["max"], old]).max() < 1e100
        ):
            return False
        for key in "min", "max", "present":
            ours[key] = whole[key]
        chunk = self.empty_copy()
        last, rows = np.full(block.width, block.n_rows), np.array([block.n_rows])
        chunk.arrays = chunk.arrays._replace(table=faded, rows=rows, last=last)
        self.reserve_within(rollback, match, block.n_rows)
        self.append(chunk, match, block.names or range(block.width))
        return True

    def append(self, other: Self, match: Match, names: Names) -> None:
        self.reserve(match, 0)
        ours, theirs = self.arrays.last[match.slots], other.arrays.last[: len(match.slots)]
        if not self.is_timed:
            theirs = np.where(theirs > 0, theirs + self.rows, 0)
        last, table = np.maximum(ours, theirs), other.arrays.table[: len(theirs)].copy()
        for key in "weight", "weight_low":
            fields_of(self.arrays.table)[key][match.slots] *= self._fading(last - ours)
            fields_of(table)[key] *= self._fading(last - theirs)
        add_table(self.arrays, table, other.rows, match.slots, names)
        self.arrays.last[match.slots] = last

    def describe(self, width: int, rows: Ints | None = None) -> Description:
        plain, halflife = super().describe(width, rows), self.arrays.halflife
        ages = (self.rows if rows is None else rows) - self.arrays.last[:width]
        # This is Kish's effective size, (sum of weights)**2 / sum of squared weights, at its limit.
        most = 1 / math.tanh(-_LOG_HALF / halflife / 2)
        weight, size = plain.weight * self._fading(ages), plain.sample_size.clip(max=most)
        return plain._replace(weight=weight, sample_size=size)

    def export(self, width: int) -> Document:
        return super().export(width) | {"last_row": self.arrays.last[:width]}

    def restore(self, saved: Document, width: int) -> None:
        super().restore(saved, width)
        last_row = saved_floats(saved, "last_row", width)
        require(((last_row % 1 == 0) & (last_row <= self.rows)).all(), "a last_row is no row")
        require((last_row >= saved["present"]).all(), "a last_row and a count disagree")
        self.arrays.last[:] = last_row


class TimeDecayedMoments(DecayedMoments):
    """`TimeDecayedMoments(microseconds)`. A row's weight follows from its time alone, so the order
    of the rows does not matter."""

    needs_order, is_timed = False, True

    @functools.cached_property
    def _lateness(self) -> Lateness:
        return Lateness(self.arrays.halflife)

    def review_order(self, cells: Ints, rows: Rows) -> None:
        if rows.observer is not None:  # Only a row's result depends on the order.
            self._lateness.review(self.arrays.last[cells].max(axis=1, initial=NEVER), rows)

    def merge(self, other: Self, match: Match, names: Names) -> None:
        self.append(other, match, names)

    def describe(self, width: int, rows: Ints | None = None) -> Description:
        plain, last = NumericStatistic.describe(self, width, rows), self.arrays.last[:width]
        weight = plain.weight * self._fading(last.max(initial=NEVER) - last)
        # At a steady rate of rows, Kish's effective size is twice the sum of their weights.
        size = np.minimum(plain.sample_size, np.maximum(2 * plain.weight, 1))
        return plain._replace(weight=weight, sample_size=size)

    def export(self, width: int) -> Document:
        last = np.where(self.has_values(width), self.arrays.last[:width], 0)
        return NumericStatistic.export(self, width) | {"last_time": last}

    def restore(self, saved: Document, width: int) -> None:
        NumericStatistic.restore(self, saved, width)
        last = saved_floats(saved, "last_time", width)
        require((abs(last) < FARTHEST).all(), "a last_time is no time")
        self.arrays.last[:] = np.where(self.has_values(width), last, NEVER)
