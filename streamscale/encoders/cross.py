"""`Cross`: an added category for each pair of values."""

from collections.abc import Container, Hashable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np

from streamscale.errors import CellError, DataError, SettingsError
from streamscale.steps.fixed import FixedStep
from streamscale.steps.function import Function
from streamscale.steps.rows import Dict, RowParts, RowRequest
from streamscale.steps.step import Context
from streamscale.steps.transformer import Transformer
from streamscale.table.categories import Categories, is_arrow, label_of, python_values
from streamscale.table.crossed import CrossedCells
from streamscale.table.kinds import ColumnFacts, Kind, kind_of_column
from streamscale.table.label_rule import USUAL_RULE
from streamscale.table.missing import Na
from streamscale.table.outputs import CategoryColumn, Outputs
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table
from streamscale.table.text_labels import as_piece
from streamscale.wording import with_value


def is_fraction(cell: Any) -> bool:
    """Tell whether a cell is a number that is neither whole nor missing."""
    return (
        isinstance(cell, float | np.floating | Decimal)
        and cell == cell
        and not float(cell).is_integer()
    )


def fraction_error(value: Any, name: Hashable, row: int | None) -> CellError:
    return CellError(
        f"{value} is not a whole number, so the column has no categories; put it into bins first, "
        f"with {with_value('--method', f'bins:{name}')} or a KBinsDiscretizer",
        name,
        row,
    )


def refuse_fractions(table: Table, name: Hashable, *, judges_text: bool = False) -> None:
    """Refuse a column that has no categories, such as quantities, of which hardly two are equal.

    A file delivers its numbers as text. With `judges_text`, such a column is refused too.
    """
    cells, judges_text = table[name], judges_text and table.is_interpreted
    kind = str(cells.type) if is_arrow(cells) else ""
    if kind in ("string", "large_string", "string_view", "int64") and not judges_text:
        return  # Each cell of these types is a category.
    column = table.categories(name, USUAL_RULE)
    labels = list(filter(None, column.labels))
    if "." not in "".join(labels):
        return
    if judges_text and kind_of_column(ColumnFacts("", labels)) in (Kind.NUMBER, Kind.AMOUNT):
        row = int(column.lookup({x: True for x in labels if "." in x}, False).argmax())
        raise fraction_error(column.labels[column.codes[row]], name, row)
    if "string" not in kind and not hasattr(cells, "categories"):
        for row, cell in enumerate(python_values(cells)):
            if is_fraction(cell):
                raise fraction_error(cell, name, row)


def whole_categories(table: Table, name: Hashable) -> Categories:
    if table.known_categories is None:
        table = table.with_only([name])
        table.known_categories = {}
    refuse_fractions(table, name)
    return table.categories(name, USUAL_RULE)


@dataclass(frozen=True, eq=False)
class Crossing(Function):
    names: tuple[Hashable, ...]
    encoded: Container[Hashable]  # As in the step.

    @property
    def needs(self) -> Schema:
        return Schema((), keys=self.names, crossed=self.names)

    @property
    def added(self) -> tuple[Hashable, ...]:
        return ("*".join(map(str, self.names)),)

    def outputs(self, table: Table, *, strict: bool = True) -> Outputs:
        if len(self.names) < 2:
            raise SettingsError("a Cross needs at least two columns, as in columns=['a', 'b']")
        if (name := self.added[0]) in table:
            raise DataError(f"the data already has a column {name!r}; rename it")
        if strict:
            self.refuse_absent(table, self.names)
        parts = [
            table.categories(one, USUAL_RULE)
            if one in self.encoded
            else whole_categories(table, one)
            for one in self.names
        ]
        return {name: CategoryColumn(name, CrossedCells(parts))}

    def row_parts(self, request: RowRequest) -> RowParts | None:
        (added,), names = self.added, self.names
        if request.for_model or added in request.keys or len(names) < 2:
            return None

        def piece_of(name: Hashable, cell: Any) -> str:
            if type(cell) not in (str, int) and is_fraction(cell) and name not in self.encoded:
                raise fraction_error(cell, name, None)
            return as_piece(label_of(cell))

        def cross(row: Dict) -> Dict:
            return {added: "*".join(map(piece_of, names, map(row.get, names)))}

        return RowParts(additions=[cross])


@dataclass(eq=False, repr=False)
class CrossStep(FixedStep):
    makes_categories, makes_numbers = True, False
    # The columns that a later step of a chain names as categories, whatever numbers they hold.
    encoded = frozenset[Hashable]()

    def makes(self, name: Hashable) -> bool:
        return name in self.made_categories() if self.columns else "*" in str(name)

    def made_categories(self) -> Names:
        return ["*".join(map(str, self.names))]

    def drop(self, names: Names) -> None:
        """It crosses the columns that it was given, whatever they hold."""

    def _check(self, table: Table) -> None:
        for name in table:
            if name not in self.encoded:
                refuse_fractions(table, name, judges_text=not self.rows)

    def derive(self, context: Context) -> Crossing:
        return Crossing(self._inputs(context), tuple(self.names), self.encoded)


class Cross(Transformer):
    """Add a category `a*b` for each pair of values, with which a linear model can learn that the
    effect of one column depends on another. It learns nothing, so it needs no `fit`.

    Whole numbers are categories here. Other numbers must be put into bins first. In the label of a
    pair, a missing value is empty, and a star within a value is written as %2A.

    Parameters
    ----------
    columns : The two or more columns to cross. They stay as they are.
    na : Values that mean missing, such as -999: one, a list, or a dict of them by column.

    Examples
    --------
    >>> Cross(columns=["hour", "town"]).transform_one({"hour": 17, "town": "Graz"})
    {'hour': 17, 'town': 'Graz', 'hour*town': '17*Graz'}
    """

    def __init__(self, *, columns: Names | None = None, na: Na = None) -> None:
        self.columns = columns
        self.na = na

    def _step(self) -> CrossStep:
        if isinstance(self.columns, list | tuple) and len(self.columns) == 1:
            raise SettingsError(f"a cross needs at least two columns, got only {self.columns[0]!r}")
        return CrossStep()
