"""What every statistic offers, and the table of moments that they all keep."""

import abc
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from streamscale.arrays import Floats, Ints
from streamscale.errors import INFINITE, CellError
from streamscale.native.compiler import Direct
from streamscale.stats import rowwise, welford
from streamscale.stats.panels import Panel
from streamscale.storage import Document, require, saved_count, saved_floats

_SAVED_FIELDS = {
    "weight": welford.WEIGHT,
    "weight_low": welford.WEIGHT_LOW,
    "mean": welford.MEAN,
    "mean_low": welford.MEAN_LOW,
    "var": welford.VAR,
    "var_low": welford.VAR_LOW,
    "min": welford.MIN,
    "max": welford.MAX,
    "present": welford.PRESENT,
}
_NULLS = {"min": math.inf, "max": -math.inf}


class Statistic(abc.ABC):
    """State that learns from chunks and rows, and sums itself up in `table`.

    Each column of the data has a slot, its row in the table. Slots past those in use are empty.
    An update that fails changes nothing. Its `CellError` gives the column as a position in the
    chunk or row.
    """

    fields = welford.FIELDS
    takes_sparse = False
    learn_row: Direct  # Takes what `rowwise.stage` takes. The caller adds 1 to `rows`.

    def __init_subclass__(cls) -> None:
        cls.learn_row = Direct(rowwise.learn_row)

    def __init__(self) -> None:
        self.table = welford.empty_table(0, self.fields)
        self.rows = 0
        self.memory: Any = None  # All arrays, as the kernels of `rowwise` take them.
        self._grow(0)

    def reserve(self, width: int) -> None:
        """Make room for `width` slots, doubling so that new columns cost constant time each."""
        if width > len(self.table):
            self._grow(max(width, 2 * len(self.table)))

    def _grow(self, capacity: int) -> None:
        self.table = extended(self.table, welford.empty_table(capacity, self.fields))
        self.memory = rowwise.Plain(self.table)

    @abc.abstractmethod
    def learn(self, panels: Sequence[Panel], slots: Ints, weights: Floats | None) -> None:
        """Learn a chunk that has at least one row of positive weight."""

    def learn_sparse(self, matrix: Any, slots: Ints, weights: Floats | None) -> None:
        """Learn a CSR matrix. Only called if `takes_sparse`."""
        raise NotImplementedError

    def stage_for(self, width: int) -> Floats:
        return np.zeros((width, self.fields))

    @abc.abstractmethod
    def merge(self, other: Self, slots: Ints) -> None:
        """Take in `other`, whose columns belong in `slots`."""

    def weights(self, width: int) -> Floats:
        return self.table[:width, welford.WEIGHT].copy()

    def sample_sizes(self, width: int) -> Floats:
        """Return how many values the moments rest on, whatever their weights."""
        return self.table[:width, welford.PRESENT].copy()

    def missing(self, width: int) -> Ints:
        return self.rows - self.table[:width, welford.PRESENT].astype(np.int64)

    def export(self, width: int) -> Document:
        fields = {key: self.table[:width, field].copy() for key, field in _SAVED_FIELDS.items()}
        return {"rows": self.rows, **fields}

    def restore(self, saved: Document, width: int) -> None:
        self.reserve(width)
        self.rows = saved_count(saved, "rows")
        fields = {
            key: saved_floats(saved, key, width, null=_NULLS.get(key)) for key in _SAVED_FIELDS
        }
        for key, field in _SAVED_FIELDS.items():
            self.table[:width, field] = fields[key]
        seen = fields["present"] > 0
        require((fields["var"] >= 0).all(), "a variance is negative")
        require((fields["weight"] >= 0).all(), "a weight is negative")
        require((seen == (fields["weight"] > 0)).all(), "a weight and a count disagree")
        require((seen == (fields["min"] <= fields["max"])).all(), "a min and a max disagree")
        require((self.missing(width) >= 0).all(), "a column has more values than there are rows")


def extended(old: Floats, blank: Floats) -> Floats:
    blank[: len(old)] = old
    return blank


def unsound(value: float, position: int, row: int | None = None) -> CellError:
    """Return the error for a value that would make the moments unsound."""
    overflow = f"{value:.6g} takes the variance or the total weight past float64; use larger units"
    return CellError(INFINITE if math.isinf(value) else overflow, position, row)
