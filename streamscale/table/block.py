"""The numeric columns of a table, as the kernels take them."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import Floats, Ints, read_only
from streamscale.table.schema import Names, Schema

NOT_SPARSE = "sparse input has no categories or groups; pass a frame, or call .toarray()"

_BATCH_VALUES = 1 << 16  # So many fit in the processor's cache.


class Block:
    """Columns of floats, with NaN where a value is missing: either panels or a CSR matrix."""

    requires_all_columns = True  # As in the `Table` that it comes from.

    def __init__(
        self, names: Names | None, n_rows: int, panels: list[NDArray[Any]], sparse: Any = None
    ) -> None:
        self.names, self.n_rows, self.panels, self.sparse = names, n_rows, panels, sparse
        if sparse is None:
            self.width = sum([panel.shape[0] * panel.shape[2] for panel in panels])
        else:
            self.width = sparse.shape[1]

    @classmethod
    def of_matrix(cls, names: Names | None, matrix: NDArray[Any]) -> "Block":
        rows, width = matrix.shape
        if matrix.flags.c_contiguous:
            panel = matrix[None]
        elif abs(matrix.strides[0]) < abs(matrix.strides[1]):
            if (
                matrix.strides[0] == matrix.itemsize
                and not matrix.flags.f_contiguous
                and rows > 4096
            ):
                return cls.of_columns(names, rows, list(matrix.T))
            panel = np.ascontiguousarray(matrix.T)[:, :, None]
        else:
            panel = np.ascontiguousarray(matrix)[None]
        panel.setflags(write=False)
        return cls(names, rows, [panel] if width else [])

    @classmethod
    def of_columns(cls, names: Names | None, n_rows: int, columns: list[NDArray[Any]]) -> "Block":
        panels = [read_only(np.ascontiguousarray(column))[None, :, None] for column in columns]
        return cls(names, n_rows, panels)

    @classmethod
    def of_results(cls, names: Names | None, matrix: Floats) -> "Block":
        """Return a block of a new matrix, which stays writable for the user who gets it."""
        panel = matrix[None] if matrix.flags.c_contiguous else matrix.T[:, :, None]
        return cls(names, len(matrix), [panel] if matrix.shape[1] else [])

    def matrices(self) -> list[NDArray[Any]]:
        """Return each panel as a view of shape (rows, columns)."""
        return [panel[0] if len(panel) == 1 else panel[:, :, 0].T for panel in self.panels]

    def columns(self) -> list[NDArray[Any]]:
        return [column for matrix in self.matrices() for column in matrix.T]

    def matrix(self) -> NDArray[Any]:
        """Return all columns as one matrix, which is a view if there is one panel."""
        matrices = self.matrices()
        if len(matrices) == 1:
            return matrices[0]
        return np.hstack(matrices) if matrices else np.empty((self.n_rows, 0))

    def row_major(self, start: int, stop: int, order: Ints | None = None) -> Floats:
        """Return some rows as read-only, C-ordered float64, with the columns in `order`."""
        if self.sparse is not None:
            parts = [self.sparse[start:stop].toarray()]
        else:
            parts = [matrix[start:stop] for matrix in self.matrices()]
        if len(parts) == 1:
            rows = parts[0]
        else:
            rows = np.hstack(parts) if parts else np.empty((min(stop, self.n_rows) - start, 0))
        if order is not None:
            rows = rows.take(order, axis=1)
        return read_only(np.ascontiguousarray(rows, dtype=np.float64))

    def batches(self, first: int, last: int) -> Iterator[tuple[int, int]]:
        """Cut a range of rows into parts small enough to be made row-major inside the cache."""
        size = max(_BATCH_VALUES // max(self.width, 1), 64)
        for start in range(first, last, size):
            yield start, min(start + size, last)

    def first_value(self, positions: Ints) -> tuple[int, int] | None:
        """Return the position and row of a value in these columns. Sparse zeros do not count."""
        if self.sparse is not None:
            stored = self.sparse[:, positions].tocoo()
            found = np.flatnonzero(np.abs(stored.data) > 0)[:1]
            return next(((int(positions[stored.col[i]]), int(stored.row[i])) for i in found), None)
        columns = self.columns()
        for position in positions.tolist():
            if len(rows := np.flatnonzero(~np.isnan(columns[position]))):
                return position, int(rows[0])
        return None

    def rows(self, start: int, stop: int) -> "Block":
        if self.sparse is not None:
            return Block(self.names, stop - start, [], self.sparse[start:stop])
        panels = [read_only(np.ascontiguousarray(panel[:, start:stop])) for panel in self.panels]
        return Block(self.names, stop - start, panels)

    def as_float64(self) -> "Block":
        if self.sparse is not None:
            return Block(self.names, self.n_rows, [], self.sparse.astype(np.float64, copy=False))
        panels = [read_only(panel.astype(np.float64, copy=False)) for panel in self.panels]
        return Block(self.names, self.n_rows, panels)

    def renamed(self, names: Names | None) -> "Block":
        return Block(names, self.n_rows, self.panels, self.sparse)

    def name_at(self, position: int) -> Hashable:
        """Return what an error calls a column: its name, or else its position."""
        return position if self.names is None else self.names[position]

    def at(self, positions: list[int] | None) -> "Block":
        """Return the columns at these positions, or with None all of them."""
        if positions is None:
            return self
        names = self.names and [self.names[index] for index in positions]
        if self.sparse is not None:
            return Block(names, self.n_rows, [], self.sparse[:, positions])
        columns = self.columns()
        return Block.of_columns(names, self.n_rows, [columns[index] for index in positions])

    def select(self, schema: Schema) -> "Block":
        return self.at(schema.numeric_positions(self.names))
