"""A list of dicts, or one dict, as a table."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

import numpy as np

from streamscale.native.dicts import DictReader
from streamscale.table.block import Block
from streamscale.table.categories import python_values
from streamscale.table.numbers import as_float
from streamscale.table.outputs import CategoryColumn, Column, FeatureRows, Output, Outputs, Several
from streamscale.table.rows import Row, as_dict
from streamscale.table.schema import Names
from streamscale.table.table import Piece, Table

_Items = Iterable[tuple[Hashable, Any]]


class DictTable(Table):
    """A list of dicts, or one dict. An absent key is a missing value, and stays absent."""

    names: Names
    requires_all_columns = False

    def __init__(self, data: Row | Sequence[Row]) -> None:
        self._is_single = isinstance(data, Mapping)
        rows = [data] if isinstance(data, Mapping) else data
        self._rows = [row if type(row) is dict else as_dict(row) for row in rows]
        self.names = list(dict.fromkeys(chain.from_iterable(self._rows)))
        self.n_rows, self.width = len(self._rows), len(self.names)

    def leaves_out(self, names: Names) -> bool:
        return not all(name in row for row in self._rows for name in names)

    def numbers(self, positions: list[int] | None) -> Block:
        names = self.names_at(positions) or []
        matrix, reader = np.full((self.n_rows, len(names)), np.nan), DictReader(self.names, names)
        position_of = {name: position for position, name in enumerate(names)}
        for index, row in enumerate(self._rows):
            if reader.read(row):
                matrix[index] = reader.values
                continue
            for name, value in row.items():
                if name in position_of:
                    matrix[index, position_of[name]] = as_float(value, name, index)
        block = Block.of_matrix(names, matrix)
        block.requires_all_columns = False
        return block

    def replaced(self, positions: list[int] | None, block: Block) -> Any:
        names = self.names_at(positions) or []
        rows = [
            {**row, **{name: new for name, new in zip(names, values, strict=True) if name in row}}
            for row, values in zip(self._rows, block.matrix().tolist(), strict=True)
        ]
        return rows[0] if self._is_single else rows

    def _cells(self, position: int) -> list[Any]:
        name = self.names[position]
        return [row.get(name) for row in self._rows]

    def assembled(self, pieces: Sequence[Piece]) -> Any:
        outputs: Outputs = {}
        for at, new in pieces:
            if new is not None:
                absent = new.name if isinstance(new, Column) else object()
                outputs[absent if at is None else self.names[at]] = new
        rows = with_outputs(self._rows, outputs)
        return rows[0] if self._is_single else rows


def with_outputs(
    rows: Sequence[Row], outputs: Outputs, *, for_json: bool = False
) -> list[dict[Any, Any]]:
    """Return dicts in which each output stands where its input stood.

    An absent category is a missing one, which has outputs. An absent number stays absent, but
    `for_json` it appears if it was imputed. NaN is then None, and indicators are integers.
    """
    columns: dict[Hashable, Column] = {}  # The outputs that keep their input's name.
    others: dict[Hashable, Iterator[_Items]] = {}
    for name, output in outputs.items():
        if isinstance(output, Column) and output.name == name:
            columns[name] = output
        else:
            others[name] = _items_of(output, for_json)
    results = [dict(row) for row in rows]
    for name, column in columns.items():
        is_added = for_json or column.is_category
        for result, value in zip(results, column.values.tolist(), strict=True):
            if name in result or (is_added and value == value):
                result[name] = None if for_json and value != value else value
    for index, row in enumerate(results if others else ()):
        results[index] = result = {}
        for name in row | others:
            if name in others:
                result.update(next(others[name]))
            else:
                result[name] = row[name]
    return results


def _items_of(output: Output, for_json: bool) -> Iterator[_Items]:
    """Yield the keys and values of each row. Hashed features that are 0 are left out."""
    if isinstance(output, Several):
        return map(chain, *(_items_of(part, for_json) for part in output.parts))
    if isinstance(output, FeatureRows):
        rows = map(
            zip, output.slots.tolist(), output.values.astype(int if for_json else float).tolist()
        )
        return ([(output.names[slot], x) for slot, x in row if x] for row in rows)
    if isinstance(output, CategoryColumn):
        return ([(output.name, x)] for x in python_values(output.cells))
    if isinstance(output, Column):
        return ([(output.name, None if for_json and x != x else x)] for x in output.values.tolist())
    return map(zip, repeat(output.names), output.matrix(np.uint8 if for_json else float).tolist())
