"""The numbers of a chunk, and the interface of the containers that they come from."""

import abc
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import Floats, Ints, read_only
from streamscale.errors import DataError, listing
from streamscale.table.outputs import Output
from streamscale.table.schema import Schema

Names = Sequence[Hashable]
# An input column's position, or None if the data lacks it; and its output, or None if it stays.
Piece = tuple[int | None, Output | None]

NOT_SPARSE = "sparse input has no categories or groups; pass a frame, or call .toarray()"

_BATCH_VALUES = 1 << 16  # So many fit in the processor's cache.


class Chunk(abc.ABC):
    """Rows in the container that the user passed. `names` is None for unnamed columns."""

    names: Names | None
    n_rows: int
    width: int
    is_ordered = True  # Not so for dicts: the order of their keys means nothing.

    def positions_of(self, schema: Schema) -> list[int] | None:
        """Return where the schema's numeric columns are, or None if that is all of them."""
        if self.names is None:
            return None
        positions, names = None, self.names
        if not schema.takes_every_column:
            positions = [index for index, name in enumerate(names) if schema.is_numeric(name)]
            names = [names[index] for index in positions]
        self.refuse_repeated(names)
        return None if len(names) == self.width else positions

    @staticmethod
    def refuse_repeated(names: Names) -> None:
        if len(set(names)) < len(names):
            repeated = dict.fromkeys(name for name in names if names.count(name) > 1)
            raise DataError(f"more than one column is named {listing(repeated)}; rename them")

    def select(self, schema: Schema) -> "Block":
        """Return the schema's numeric columns, as far as the chunk has them."""
        return self.numbers(self.positions_of(schema))

    def names_at(self, positions: list[int] | None) -> Names | None:
        if self.names is None or positions is None:
            return self.names
        return [self.names[index] for index in positions]

    @abc.abstractmethod
    def numbers(self, positions: list[int] | None) -> "Block":
        """Return the columns at `positions` (None: all) as floats, uncopied where possible."""

    @abc.abstractmethod
    def replaced(self, positions: list[int] | None, block: "Block") -> Any:
        """Return a container like the user's, with `block` in place of those columns."""

    @abc.abstractmethod
    def cells(self, position: int) -> Any:
        """Return a column of any type, in one of the forms that `categories.Cells` lists."""

    def assembled(self, pieces: Sequence[Piece]) -> Any:
        """Return a container like the user's, made of new columns and some of its own."""
        raise NotImplementedError


class Block(Chunk):
    """Columns of floats, with NaN where a value is missing: either panels or a CSR matrix."""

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

    def cells(self, position: int) -> NDArray[Any]:
        if self.sparse is not None:
            raise DataError(NOT_SPARSE)
        return self.columns()[position]

    def numbers(self, positions: list[int] | None) -> "Block":
        if positions is None:
            return self
        if self.sparse is not None:
            return Block(self.names_at(positions), self.n_rows, [], self.sparse[:, positions])
        columns = self.columns()
        chosen = [columns[index] for index in positions]
        return Block.of_columns(self.names_at(positions), self.n_rows, chosen)

    def replaced(self, positions: list[int] | None, block: "Block") -> "Block":
        if positions is None:
            return block
        columns = self.columns()
        for index, column in zip(positions, block.columns(), strict=True):
            columns[index] = column
        return Block.of_columns(self.names, self.n_rows, columns)
