"""From what a user has at hand to named tables, a sample of them, and their scaled values."""

from collections.abc import Hashable, Iterator
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import Floats
from streamscale.containers.arrays import SparseTable
from streamscale.containers.dispatch import as_table, chunks_of
from streamscale.errors import DataError, listing
from streamscale.jobs.common import loaded, scaler_of
from streamscale.settings import checked_columns
from streamscale.steps.function import Function
from streamscale.table.block import Block
from streamscale.table.categories import Cells, python_values
from streamscale.table.features import Features
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table

SAMPLE_ROWS = 1000


def names_in(estimator: Any) -> list[Hashable]:
    return list(estimator.state.features.labels())


def chosen(columns: Any) -> list[Hashable] | None:
    names = checked_columns([columns] if isinstance(columns, str) else columns)
    return None if names is None else list(names)


def positions(names: Names, known: Names, lack: str) -> list[int]:
    places = {name: index for index, name in enumerate(known)}
    if absent := [name for name in names if name not in places]:
        raise DataError(f"{lack} {listing(absent)}; its columns are {listing(known) or 'none'}")
    return [places[name] for name in names]


def scaled_by(function: Function) -> list[Hashable]:
    """Return the numeric columns that a function has learned."""
    needs, names = function.needs, function.inputs.features.labels()
    numeric = (name for name in names if needs.by_position or needs.is_numeric(name))
    return [name for name in numeric if function.output_names(name) == [name]]


def scaled(function: Function | None, table: Table, names: Names) -> Floats:
    """Return some numeric columns, scaled if there is a function. A missing value is NaN even if it
    is imputed, and so is any value in a column that learned none."""
    raw = table.with_only(names).numbers(None).matrix()
    if function is None:
        return raw
    features = function.inputs.features
    given = list(features.labels()) if features.requires_order else names
    keys = [key for key in function.needs.keys if key in table and key not in given]
    outputs = function.outputs(table.with_only([*given, *keys]), strict=False)
    values = [outputs[name].matrix() if name in outputs else table.floats(name) for name in names]
    empty = set(compress(features.labels(), ~function.inputs.has_values))
    is_missing = np.isnan(raw) | [name in empty for name in names]
    return np.where(is_missing, np.nan, np.column_stack(values) if names else raw)


class ColumnReader:
    """Reads `columns`, or else the first `most` of the scaler's columns or of the data's."""

    def __init__(self, columns: list[Hashable] | None, owner: Any, most: int) -> None:
        """`owner` is a scaler, a model that has one, or None. Arrays are in its order."""
        self._owner = owner = loaded(owner)
        self.function = function = None if owner is None else scaler_of(owner).state.function()
        # The rows are scaled by these.
        self.keys = () if function is None else function.needs.group_keys
        self._is_open = columns is None and function is None
        self._most = most if columns is None else len(columns)
        known = [] if function is None else scaled_by(function)
        self.candidates = dict.fromkeys(columns or known)
        if function is not None:
            is_learned = set(function.inputs.features.labels()).issuperset(self.candidates)
            lack = "the scaler does not scale" if is_learned else "the scaler never learned"
            positions(list(self.candidates), known, lack)

    @property
    def names(self) -> list[Hashable]:
        return list(self.candidates)[: self._most]

    def tables(self, data: Any) -> Iterator[Table]:
        """Yield those of the columns and the keys that each chunk has."""
        features = Features() if self._owner is None else self._owner.state.features
        for chunk in map(as_table, chunks_of(data)):
            if not chunk.n_rows:
                continue
            table = self.function.cleaned(chunk) if self.function else chunk
            table = table.named_as(features, self._owner, Schema(tuple(self.names)))
            if self._is_open:
                self.candidates.update(dict.fromkeys(table))
            wanted = Schema(tuple(self.names))
            if isinstance(chunk, SparseTable):
                block = chunk.numbers(None).renamed(table.names).select(wanted)
                block = Block.of_matrix(block.names, block.sparse.toarray())
            else:
                block = table.select(wanted)
            numbers = Table.of_block(block)
            keys = {key: table[key] for key in self.keys if key in table}
            yield numbers.with_columns(keys) if keys else numbers


class RowSample:
    """Rows drawn evenly from a stream: each gets a random key, and the lowest keys stay."""

    def __init__(self) -> None:
        self.seen = 0
        self._random, self._keys = np.random.default_rng(0), np.empty(0)
        self._columns: dict[Hashable, NDArray[Any]] = {}
        self._is_interpreted = False

    def add(self, table: Table) -> None:
        """Take in a table whose columns have names."""
        self.seen, self._is_interpreted = self.seen + table.n_rows, table.is_interpreted
        keys = self._random.random(table.n_rows)
        bar = self._keys[-1] if len(self._keys) == SAMPLE_ROWS else 1.0
        new = np.flatnonzero(keys < bar)
        new = new[np.argsort(keys[new])[:SAMPLE_ROWS]]
        keys = np.concatenate([self._keys, keys[new]])
        kept, old, taken = np.argsort(keys)[:SAMPLE_ROWS], self.table(), table.take(new)
        for name in dict.fromkeys([*old, *taken]):
            self._columns[name] = np.concatenate([old[name], _as_array(taken[name])])[kept]
        self._keys = keys[kept]

    def table(self) -> Table:
        table = Table.of_columns(self._columns, len(self._keys))
        table.is_interpreted = self._is_interpreted
        return table


def _as_array(cells: Cells) -> NDArray[Any]:
    return cells if isinstance(cells, np.ndarray) else np.fromiter(python_values(cells), object)
