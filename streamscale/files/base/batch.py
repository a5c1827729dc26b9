"""Consecutive rows of a file."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa

from streamscale.arrays import Flags, Floats
from streamscale.files.base.faults import Fault

# This maps a column's position to a mask of its bad cells and to the column as written.
BadCells = dict[int, tuple[Flags, Any]]


@dataclass
class FileBatch:
    numbers: Floats  # It has one row for each column that was asked for as numbers.
    cells: dict[int, Any]  # The columns asked for as cells are Arrow arrays, keyed by position.
    place: Callable[[int], str] = str  # It says where in the file a row is, for messages.
    bad_cells: BadCells = field(default_factory=dict)
    is_last: bool = False
    # A row with a bad cell may be no data at all, but a comment or a footer. This takes the row,
    # the mask of all bad rows and the cell's fault, and returns the fault with better advice.
    diagnose_row: Callable[[int, Flags, Fault], Fault] | None = None

    @property
    def n_rows(self) -> int:
        return int(self.numbers.shape[1])

    def has_bad_cell(self) -> Flags:
        is_bad = np.zeros(self.n_rows, bool)
        for bad, _ in self.bad_cells.values():
            is_bad |= bad
        return is_bad

    def replace_by(self, other: Self) -> None:
        """Become another batch, for all who hold this one."""
        vars(self).update(vars(other))

    def without(self, dropped: Flags) -> Self:
        kept, place = np.flatnonzero(~dropped), self.place
        return type(self)(
            np.ascontiguousarray(self.numbers[:, kept]),
            {position: cells.take(pa.array(kept)) for position, cells in self.cells.items()},
            lambda row: place(int(kept[row])),
            is_last=self.is_last,
        )
