"""Moments in which a row's weight halves with every `halflife` later rows.

Ageing changes neither a mean nor a variance, only the weight that the next value meets. So a
column is aged when it next gets a value, and a row costs only what its own values cost.
"""

import math
from typing import NamedTuple

import numpy as np

from streamscale.arrays import NONE, Floats, Ints
from streamscale.native.compiler import helper
from streamscale.stats.numeric import Description, NumericStatistic
from streamscale.stats.rowwise import StagedRow, commit_moments
from streamscale.stats.welford import Moments, add, empty_table, including, is_finite, read, write
from streamscale.storage import Document, require, saved_floats

_LOG_HALF = math.log(0.5)


class DecayArrays(NamedTuple):
    table: Floats
    rows: Ints
    last_row: Ints  # For each slot, what `rows` was after its last value.
    halflife: float
    change_in_one_row: float  # Each row multiplies a weight by 1 plus this negative number.

    def stage(self, row: StagedRow) -> int:
        for position in range(len(row.slots)):
            slot, value = row.slots[position], row.values[position]
            moments = read(self.table, slot)
            if not math.isnan(value):
                aged = _aged(self, moments, self.rows[0] + 1 - self.last_row[slot])
                moments = including(aged, value, row.weight)
                if not is_finite(moments):
                    return position
            write(row.staged, position, moments)
        return NONE

    def commit(self, row: StagedRow) -> None:
        commit_moments(self.table, row.slots, row.staged)
        self.rows[0] += 1
        for position in range(len(row.slots)):
            if not math.isnan(row.values[position]):
                self.last_row[row.slots[position]] = self.rows[0]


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


class DecayedMoments(NumericStatistic):
    """`DecayedMoments(halflife)`. Min, max and the count of missing values do not fade."""

    forgets = True

    def _allocate(self, capacity: int) -> DecayArrays:
        (halflife,), last_row = self.parameters, np.zeros(capacity, np.int64)
        change = math.expm1(_LOG_HALF / halflife)
        return DecayArrays(empty_table(capacity), np.zeros(1, np.int64), last_row, halflife, change)

    def describe(self, width: int, rows: Ints | None = None) -> Description:
        plain, halflife = super().describe(width, rows), self.arrays.halflife
        ages = (self.rows if rows is None else rows) - self.arrays.last_row[:width]
        with np.errstate(all="ignore"):
            weight = plain.weight * np.exp2(-ages / halflife)
        # This is Kish's effective size, (sum of weights)**2 / sum of squared weights, at its limit.
        most = 1 / math.tanh(-_LOG_HALF / halflife / 2)
        return plain._replace(weight=weight, sample_size=plain.sample_size.clip(max=most))

    def export(self, width: int) -> Document:
        return super().export(width) | {"last_row": self.arrays.last_row[:width]}

    def restore(self, saved: Document, width: int) -> None:
        super().restore(saved, width)
        last_row = saved_floats(saved, "last_row", width)
        require(((last_row % 1 == 0) & (last_row <= self.rows)).all(), "a last_row is no row")
        require((last_row >= saved["present"]).all(), "a last_row and a count disagree")
        self.arrays.last_row[:] = last_row
