"""A chunk of mixed columns, each of which can be read as numbers or as categories."""

import contextlib
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import Ints
from streamscale.errors import CellError, DataError
from streamscale.table.block import Block, Chunk, Names
from streamscale.table.categories import Categories, Cells, categories_of
from streamscale.table.features import Features
from streamscale.table.numbers import as_floats
from streamscale.table.schema import EVERY_COLUMN, Schema


class Table(Chunk):
    """It fetches a column only when that is asked for, so those that pass through cost nothing."""

    schema = EVERY_COLUMN  # What the columns are for, where a statistic chooses among them.
    missing_words: frozenset[str] = frozenset()  # The source writes these for a missing value.

    def __init__(self, names: Names | None, width: int, n_rows: int, fetch: Callable[[int], Cells]):
        self.names, self.width, self.n_rows, self._fetch = names, width, n_rows, fetch
        self._fetched: dict[int, Cells] = {}
        self.positions = {name: position for position, name in enumerate(names or ())}

    @classmethod
    def of(cls, chunk: Chunk, schema: Schema = EVERY_COLUMN) -> "Table":
        """Return all columns of a chunk."""
        chunk.refuse_repeated([name for name in chunk.names or () if schema.is_used(name)])
        table = cls(chunk.names, chunk.width, chunk.n_rows, chunk.cells)
        table.schema, table.is_ordered = schema, chunk.is_ordered
        table.missing_words = getattr(chunk, "missing_words", cls.missing_words)
        return table

    @classmethod
    def of_columns(cls, columns: Mapping[Hashable, Cells], n_rows: int) -> "Table":
        return cls(list(columns), len(columns), n_rows, list(columns.values()).__getitem__)

    def _like(self, names: Names | None, n_rows: int, fetch: Callable[[int], Cells]) -> "Table":
        table = Table(names, self.width if names is None else len(names), n_rows, fetch)
        table.schema, table.is_ordered = self.schema, self.is_ordered
        table.missing_words = self.missing_words
        return table

    def __reduce__(self) -> tuple[Any, ...]:
        traits = {"is_ordered": self.is_ordered, "missing_words": self.missing_words}
        return Table.of_columns, ({name: self[name] for name in self}, self.n_rows), traits

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.positions)

    def __contains__(self, name: Hashable) -> bool:
        return name in self.positions

    def __getitem__(self, name: Hashable) -> Cells:
        """Return a column's cells. Those of a column that is absent are all missing."""
        return self.cells(self.positions[name]) if name in self else np.full(self.n_rows, np.nan)

    def cells(self, position: int) -> Cells:
        if position not in self._fetched:
            self._fetched[position] = self._fetch(position)
        return self._fetched[position]

    def named_as(self, features: Features, owner: object) -> "Table":
        """Return the table with the names of these features. Positions stand in for no names."""
        if self.names is not None and features.names is not None:
            return self
        slots = features.match(self, owner).slots.tolist()
        return self._like(features.names or slots, self.n_rows, self.cells)

    def with_only(self, names: Names) -> "Table":
        """Return a table of just these columns, whether this one has them or not."""
        return self._like(names, self.n_rows, lambda position: self[names[position]])

    def with_columns(self, columns: Mapping[Hashable, Cells]) -> "Table":
        """Return a table that has these columns too, in place of any of the same name."""
        names = list(dict.fromkeys([*self, *columns]))

        def fetch(position: int) -> Cells:
            return columns[name] if (name := names[position]) in columns else self[name]

        return self._like(names, self.n_rows, fetch)

    def take(self, rows: slice | Ints) -> "Table":
        def fetch(position: int) -> Cells:
            cells = self.cells(position)
            if isinstance(rows, slice):
                return cells[rows]
            return [cells[row] for row in rows] if isinstance(cells, list) else cells.take(rows)

        n_rows = len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows)
        return self._like(self.names, n_rows, fetch)

    def floats(self, name: Hashable) -> NDArray[Any]:
        return _floats(self[name], name)

    def categories(self, name: Hashable) -> Categories:
        try:
            return categories_of(self[name])
        except CellError as error:
            raise error.at(name, error.row) from None

    def numbers(self, positions: list[int] | None) -> Block:
        names, chosen = (
            self.names_at(positions),
            range(self.width) if positions is None else positions,
        )
        columns = [
            _floats(self.cells(p), p if self.names is None else self.names[p]) for p in chosen
        ]
        block = Block.of_columns(names, self.n_rows, columns)
        block.is_ordered = self.is_ordered
        return block

    def replaced(self, positions: list[int] | None, block: Block) -> "Table":
        names = self.names_at(positions) or ()
        return self.with_columns(dict(zip(names, block.columns(), strict=True)))


def rows_between(chunk: Chunk, start: int, stop: int) -> Block | Table:
    """Return a range of the rows of any chunk."""
    if isinstance(chunk, Block):
        return chunk.rows(start, stop)
    return Table.of(chunk).take(slice(start, stop))


def _floats(cells: Cells, name: Hashable) -> NDArray[Any]:
    if isinstance(cells, list):
        cells = np.fromiter(cells, dtype=object, count=len(cells))
    elif hasattr(cells, "to_pylist"):
        cells = cells.to_numpy(zero_copy_only=False)
    column = np.asanyarray(cells)
    if column.ndim != 1:
        raise DataError(f"column {name!r} holds lists, not numbers")
    return as_floats(column[:, None], [name])[:, 0]


@contextlib.contextmanager
def numbering_rows(rows: range | Ints) -> Iterator[None]:
    """Restate an error in some rows that were taken from a table with its row in the whole."""
    try:
        yield
    except CellError as error:
        raise error.at(error.column, None if error.row is None else int(rows[error.row])) from None
