"""Dict rows: one at a time through a kept plan, or a list of them as a chunk."""

import math
import struct
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np

from streamscale.errors import CellError, DataError
from streamscale.inputs.block import Block, Chunk, Names
from streamscale.inputs.numbers import as_float

Row = Mapping[Any, Any]

_MOST_PLANS = 128


def _getter(names: Names) -> Callable[[Row], Sequence[Any]]:
    return itemgetter(*names) if len(names) > 1 else lambda row: [row[name] for name in names]


class RowPlan:
    """How to move the values `names` of rows with the same `keys` into an array, and back."""

    def __init__(self, keys: Names, names: Names) -> None:
        layout = struct.Struct(f"{len(names)}d")
        self.keys, self.names, self.buffer = list(keys), names, bytearray(layout.size)
        self.values = np.frombuffer(self.buffer)
        self.pack, self.unpack = partial(layout.pack_into, self.buffer, 0), layout.unpack
        self.get: Callable[[Any], Iterable[Any]] = _getter(names)  # For a plain dict.
        if self.keys == names:
            self.get = dict.values
        elif not set(names) <= set(keys):
            self.get = lambda row: [row.get(name, math.nan) for name in names]

    def load(self, row: Row) -> None:
        try:
            self.pack(*self.get(row if type(row) is dict else dict(row.items())))
        except struct.error:
            self.values[:] = [as_float(row.get(name), name, None) for name in self.names]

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
        self._rows: Sequence[Row] = [data] if isinstance(data, Mapping) else data
        for row in self._rows:
            if type(row) is not dict:
                keys_of(row)
        self.names = list(dict.fromkeys(chain.from_iterable(self._rows)))
        self.n_rows, self.width = len(self._rows), len(self.names)

    def numbers(self, positions: list[int] | None) -> Block:
        names = self.names_at(positions) or []
        get, pack = _getter(names), struct.Struct(f"{len(names)}d").pack
        packed = []
        for index, row in enumerate(self._rows):
            try:
                # A dict subclass may invent values for absent keys.
                packed.append(pack(*get(row if type(row) is dict else dict(row))))
            except (struct.error, KeyError):
                packed.append(pack(*[as_float(row.get(name), name, index) for name in names]))
        matrix = np.frombuffer(b"".join(packed)).reshape(self.n_rows, len(names))
        return Block.of_matrix(names, matrix)

    def replaced(self, positions: list[int] | None, block: Block) -> Any:
        names = self.names_at(positions) or []
        rows = [
            {**row, **{name: new for name, new in zip(names, values, strict=True) if name in row}}
            for row, values in zip(self._rows, block.matrix().tolist(), strict=True)
        ]
        return rows[0] if self._is_single else rows
