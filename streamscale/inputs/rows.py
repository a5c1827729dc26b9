"""Dict rows: one at a time through a kept plan, or a list of them as a chunk."""

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from streamscale.errors import CellError, DataError
from streamscale.inputs.block import Block, Chunk, Names
from streamscale.inputs.numbers import as_float
from streamscale.native.dicts import addresses_of, read_row, read_rows

Row = Mapping[Any, Any]

_MOST_PLANS = 128


def _with_care(row: Row, names: Names, index: int | None) -> list[float]:
    # `get` never invents a value, as a dict subclass may when indexed.
    return [as_float(row.get(name), name, index) for name in names]


class RowPlan:
    """How to move the values `names` of rows with the same `keys` into an array, and back."""

    def __init__(self, keys: Names, names: Names) -> None:
        own = set(names)
        self.names, self._others = list(names), [key for key in keys if key not in own]
        self.addresses = addresses_of(self.names, self._others, len(keys))
        self.values = np.zeros(len(names))

    def load(self, row: Row) -> None:
        plain = row if type(row) is dict else dict(row.items())
        if not read_row.call(id(plain), self.addresses, self.values):
            self.values[:] = _with_care(plain, self.names, None)

    def named(self, error: CellError) -> CellError:
        """Restate an error whose column is a position in this plan."""
        position = error.column
        return error.at(self.names[position], None) if isinstance(position, int) else error


class Plans(threading.local):
    """Plans by their rows' keys. Each thread has its own, because a plan holds buffers."""

    def __init__(self) -> None:
        self.last: list[Any] = [None, None]  # For reading, and for learning.
        self._kept: dict[tuple[Hashable, ...], RowPlan] = {}

    def find(self, row: Row, learns: bool, make: Callable[[Names, bool], RowPlan]) -> RowPlan:
        keys = keys_of(row)
        plan = self._kept.get(key := (learns, *keys))
        if plan is None:
            if len(self._kept) >= _MOST_PLANS:
                self._kept.clear()
            plan = self._kept[key] = make(keys, learns)
        self.last[learns] = plan
        return plan


def keys_of(row: object) -> list[Hashable]:
    if type(row) is not dict and not isinstance(row, Mapping):
        raise DataError(f"a row must be a dict of features, got {type(row).__name__}")
    return list(row)


class RowsChunk(Chunk):
    """A list of dicts, or one dict. An absent key is a missing value, and stays absent."""

    names: Names

    def __init__(self, data: Row | Sequence[Row]) -> None:
        self._is_single = isinstance(data, Mapping)
        self._rows: list[Row] = [data] if isinstance(data, Mapping) else list(data)
        for row in self._rows:
            if type(row) is not dict:
                keys_of(row)
        self.names = list(dict.fromkeys(chain.from_iterable(self._rows)))
        self.n_rows, self.width = len(self._rows), len(self.names)

    def numbers(self, positions: list[int] | None) -> Block:
        names = self.names_at(positions) or []
        rows, addresses = self._rows, addresses_of(names)
        matrix, index = np.empty((self.n_rows, len(names))), 0
        while (index := read_rows(id(rows), index, addresses, matrix)) < self.n_rows:
            matrix[index] = _with_care(rows[index], names, index)
            index += 1
        block = Block.of_matrix(names, matrix)
        block.is_ordered = False
        return block

    def replaced(self, positions: list[int] | None, block: Block) -> Any:
        names = self.names_at(positions) or []
        rows = [
            {**row, **{name: new for name, new in zip(names, values, strict=True) if name in row}}
            for row, values in zip(self._rows, block.matrix().tolist(), strict=True)
        ]
        return rows[0] if self._is_single else rows
