"""Moments in which a row's weight halves with every `halflife` later rows.

Ageing changes neither a mean nor a variance, only the weight that the next value meets. So a
column is aged when it next gets a value, and a row costs only what its own values cost.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamscale.arrays import Floats, Ints
from streamscale.native.compiler import helper
from streamscale.stats.forgetting import Forgetting
from streamscale.stats.panels import Panel
from streamscale.stats.rowwise import keep
from streamscale.stats.statistic import extended
from streamscale.stats.welford import PRESENT, Moment, add, combine, is_sound, read, single, write
from streamscale.storage import Document, require, saved_floats

_LOG_HALF = math.log(0.5)


class Fading(NamedTuple):
    table: Floats
    stamps: Floats  # For each slot, the count of rows up to its last value.
    halflife: float
    loss: float  # The change of a weight of 1 in one row.

    def stage(self, rows: int, values: Floats, slots: Ints, weight: float, staged: Floats) -> int:
        for position in range(len(slots)):
            moment, value = read(self.table, slots[position]), values[position]
            if value == value:
                age = rows + 1 - self.stamps[slots[position]]
                moment = combine(_aged(self, moment, age), single(value, weight))
                if not is_sound(moment):
                    return position
            write(staged, position, moment)
        return -1

    def commit(self, rows: int, values: Floats, slots: Ints, weight: float, staged: Floats) -> None:
        keep(self.table, slots, staged)
        for position in range(len(slots)):
            if values[position] == values[position]:
                self.stamps[slots[position]] = rows + 1


@helper
def _aged(fading: Fading, m: Moment, age: float) -> Moment:
    if age > fading.halflife:
        factor = 2.0 ** (-age / fading.halflife)
        weight, low = m.weight * factor, m.weight_low * factor
    else:
        # The rounding error of a factor near 1 would build up over a long halflife.
        loss = fading.loss if age == 1.0 else math.expm1(_LOG_HALF * age / fading.halflife)
        weight, low = add(m.weight, m.weight_low + m.weight_low * loss, m.weight * loss)
    return Moment(weight, low, m.mean, m.mean_low, m.var, m.var_low, m.min, m.max, m.present)


class Decay(Forgetting):
    """Min, max and the count of missing values do not fade."""

    def __init__(self, halflife: float) -> None:
        self._halflife, self._stamps = halflife, np.zeros(0)
        super().__init__()

    def _grow(self, capacity: int) -> None:
        super()._grow(capacity)
        self._stamps = extended(self._stamps, np.zeros(capacity))
        loss = math.expm1(_LOG_HALF / self._halflife)
        self.memory = Fading(self.table, self._stamps, self._halflife, loss)

    def learn(self, panels: Sequence[Panel], slots: Ints, weights: Floats | None) -> None:
        before = self.rows, self.table[slots], self._stamps[slots]
        try:
            self._learn_in_turn(panels, slots, weights)
        except BaseException:
            self.rows, self.table[slots], self._stamps[slots] = before
            raise

    def weights(self, width: int) -> Floats:
        with np.errstate(all="ignore"):
            factors = np.exp2((self._stamps[:width] - self.rows) / self._halflife)
            return super().weights(width) * factors

    def sample_sizes(self, width: int) -> Floats:
        # Kish's effective size: (sum of weights)**2 / sum of squared weights, in an endless stream.
        most = 1 / math.tanh(-_LOG_HALF / self._halflife / 2)
        return np.minimum(super().sample_sizes(width), most)

    def export(self, width: int) -> Document:
        return super().export(width) | {"last_row": self._stamps[:width].astype(np.int64)}

    def restore(self, saved: Document, width: int) -> None:
        super().restore(saved, width)
        self._stamps[:width] = stamps = saved_floats(saved, "last_row", width)
        require(((stamps % 1 == 0) & (stamps <= self.rows)).all(), "a last_row is no row")
        require((stamps >= self.table[:width, PRESENT]).all(), "a last_row and a count disagree")
