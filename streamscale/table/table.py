"""Named columns of some rows, each of which can be read as numbers or as categories.

Every array, frame, list of dicts, file and topic becomes a table at the door. A table fetches a
column only when that is asked for, so those that pass through cost nothing.
"""

import abc
import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import Ints
from streamscale.errors import CellError, DataError
from streamscale.table.block import NOT_SPARSE, Block
from streamscale.table.categories import Categories, Cells, categories_of, is_arrow
from streamscale.table.features import Features
from streamscale.table.label_rule import LabelRule
from streamscale.table.numbers import as_floats
from streamscale.table.outputs import CategoryColumn, Output, parts_of
from streamscale.table.schema import Names, Schema

# An input column's position, or None if the data lacks it; and its output, or None if it stays.
Piece = tuple[int | None, Output | None]


def flattened(pieces: Sequence[Piece]) -> list[Piece]:
    """Return a piece for each part of `Several` outputs."""
    return [(at, one) for at, new in pieces for one in ([None] if new is None else parts_of(new))]


class Table(abc.ABC):
    names: Names | None  # It is None if the columns have no names.
    n_rows: int
    width: int
    requires_all_columns = True  # Dicts do not: each may lack any key, and has them in any order.
    is_sparse = False
    is_selection = False  # If so, the user's data may have more columns, which were left out.
    # If so, a file or a topic has applied `na`, and chosen the numbers: just those are floats.
    is_interpreted = False
    # If set, this table and its views find the categories of each column only once.
    known_categories: dict[tuple[int, LabelRule], tuple[Cells, Categories]] | None = None

    @staticmethod
    def of_columns(columns: Mapping[Hashable, Cells], n_rows: int) -> "Table":
        return _View(list(columns), len(columns), n_rows, list(columns.values()).__getitem__)

    @staticmethod
    def of_block(block: Block) -> "Table":
        return _Numbers(block)

    @abc.abstractmethod
    def _cells(self, position: int) -> Cells:
        """Return a column of any type, in one of the forms that `categories.Cells` lists."""

    @abc.abstractmethod
    def numbers(self, positions: list[int] | None) -> Block:
        """Return the columns at `positions` (None: all) as floats, uncopied where possible."""

    @abc.abstractmethod
    def replaced(self, positions: list[int] | None, block: Block) -> Any:
        """Return a container like the user's, with `block` in place of those columns."""

    def assembled(self, pieces: Sequence[Piece]) -> Any:
        """Return a container like the user's, made of new columns and some of its own."""
        columns: dict[Hashable, Cells] = {}
        for position, output in flattened(pieces):
            if isinstance(output, CategoryColumn):
                columns[output.name] = output.cells
            elif output is not None:
                columns.update(zip(output.names, output.matrix().T, strict=True))
            elif position is not None and self.names is not None:
                columns[self.names[position]] = self.cells(position)
        return Table.of_columns(columns, self.n_rows)

    def leaves_out(self, names: Names) -> bool:
        """Tell whether some row may leave out one of these columns, as sparse rows do."""
        return not self.requires_all_columns

    def as_interpreted(self) -> "Table":
        self.is_interpreted = True
        return self

    @functools.cached_property
    def positions(self) -> dict[Hashable, int]:
        return {name: position for position, name in enumerate(self.names or ())}

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.positions)

    def __contains__(self, name: Hashable) -> bool:
        return name in self.positions

    def __getitem__(self, name: Hashable) -> Cells:
        """Return a column's cells. Those of a column that is absent are all missing."""
        return self.cells(self.positions[name]) if name in self else np.full(self.n_rows, np.nan)

    def __reduce__(self) -> tuple[Any, ...]:
        return Table.of_columns, ({name: self[name] for name in self}, self.n_rows), self._traits()

    def cells(self, position: int) -> Cells:
        fetched = vars(self).setdefault("_fetched", {})
        if position not in fetched:
            fetched[position] = self._cells(position)
        return fetched[position]

    def floats(self, name: Hashable) -> NDArray[Any]:
        return floats_of(self[name], name)

    def categories(self, name: Hashable, rule: LabelRule) -> Categories:
        known = {} if self.known_categories is None else self.known_categories
        if (key := (id(cells := self[name]), rule)) not in known:
            try:  # An id is that of the cells only while they live, so they are kept too.
                known[key] = cells, categories_of(cells, rule)
            except CellError as error:
                raise error.at(name, error.row) from None
        return known[key][1]

    def select(self, schema: Schema) -> Block:
        """Return the schema's numeric columns, as far as the table has them."""
        return self.numbers(schema.numeric_positions(self.names))

    def names_at(self, positions: list[int] | None) -> Names | None:
        if self.names is None or positions is None:
            return self.names
        return [self.names[index] for index in positions]

    def named_as(self, features: Features, owner: object, schema: Schema | None = None) -> "Table":
        """Return the table with the names of these features. Positions stand in for no names.

        No two columns may have one name, unless the `schema` has no use for it.
        """
        (schema or Schema()).refuse_repeated(self.names or ())
        if self.names is not None and features.names is not None:
            return self
        slots = features.match(self, owner).slots.tolist()
        return self._view(features.names or slots, self.n_rows, self.cells)

    def with_only(self, names: Names) -> "Table":
        """Return a table of just these columns, whether this one has them or not."""
        return self._view(names, self.n_rows, lambda position: self[names[position]])

    def with_columns(self, columns: Mapping[Hashable, Cells]) -> "Table":
        """Return a table that has these columns too, in place of any of the same name."""
        names = list(dict.fromkeys([*self, *columns]))

        def fetch(position: int) -> Cells:
            return columns[name] if (name := names[position]) in columns else self[name]

        return self._view(names, self.n_rows, fetch)

    def mapped(self, change: Callable[[int, Cells], Cells]) -> "Table":
        """Return a table whose columns are `change(position, cells)`."""
        view = self._view(self.names, self.n_rows, lambda at: change(at, self.cells(at)))
        view.is_selection = self.is_selection
        return view

    def take(self, rows: slice | Ints) -> "Table":
        def fetch(position: int) -> Cells:
            cells = self.cells(position)
            if isinstance(rows, slice):
                return cells[rows]
            return [cells[row] for row in rows] if isinstance(cells, list) else cells.take(rows)

        n_rows = len(range(self.n_rows)[rows] if isinstance(rows, slice) else rows)
        return self._view(self.names, n_rows, fetch)

    def _traits(self) -> dict[str, Any]:
        """Return what a table passes on to those that are made from it."""
        return {name: getattr(self, name) for name in ("requires_all_columns", "is_interpreted")}

    def _view(self, names: Names | None, n_rows: int, fetch: Callable[[int], Cells]) -> "Table":
        view = _View(names, self.width if names is None else len(names), n_rows, fetch)
        vars(view).update(self._traits(), known_categories=self.known_categories)
        return view


class _View(Table):
    """Columns that a function fetches."""

    is_selection = True

    def __init__(self, names: Names | None, width: int, n_rows: int, fetch: Callable[[int], Cells]):
        self.names, self.width, self.n_rows, self._fetch = names, width, n_rows, fetch

    def _cells(self, position: int) -> Cells:
        return self._fetch(position)

    def numbers(self, positions: list[int] | None) -> Block:
        labels = self.names or range(self.width)
        chosen = range(self.width) if positions is None else positions
        columns = [floats_of(self.cells(position), labels[position]) for position in chosen]
        block = Block.of_columns(self.names_at(positions), self.n_rows, columns)
        block.requires_all_columns = self.requires_all_columns
        return block

    def replaced(self, positions: list[int] | None, block: Block) -> Table:
        names = self.names_at(positions) or ()
        return self.with_columns(dict(zip(names, block.columns(), strict=True)))


class _Numbers(Table):
    """Columns that are all floats already."""

    is_selection = True

    def __init__(self, block: Block) -> None:
        self.names, self.width, self.n_rows = block.names, block.width, block.n_rows
        self._block, self.requires_all_columns = block, block.requires_all_columns

    @functools.cached_property
    def _columns(self) -> list[NDArray[Any]]:
        if self._block.sparse is not None:
            raise DataError(NOT_SPARSE)
        return self._block.columns()

    def _cells(self, position: int) -> Cells:
        return self._columns[position]

    def numbers(self, positions: list[int] | None) -> Block:
        return self._block.at(positions)

    def replaced(self, positions: list[int] | None, block: Block) -> Block:
        if positions is None:
            return block
        columns = self._block.columns()
        for index, column in zip(positions, block.columns(), strict=True):
            columns[index] = column
        return Block.of_columns(self.names, self.n_rows, columns)

    def take(self, rows: slice | Ints) -> Table:
        if isinstance(rows, slice):
            part = _Numbers(self._block.rows(*rows.indices(self.n_rows)[:2]))
            vars(part).update(self._traits())
            return part
        return super().take(rows)


def floats_of(cells: Cells, name: Hashable) -> NDArray[Any]:
    if isinstance(cells, list):
        cells = np.fromiter(cells, dtype=object, count=len(cells))
    elif is_arrow(cells):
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
