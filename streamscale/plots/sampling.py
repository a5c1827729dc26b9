"""From what a user has at hand to named blocks, a sample of them, and their scaled values."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from streamscale.arrays import Floats
from streamscale.containers.dispatch import as_table, chunks_of
from streamscale.errors import DataError, listing
from streamscale.jobs.common import loaded, scaler_of
from streamscale.scalers.functions.numeric import NumericFunction
from streamscale.settings import checked_columns
from streamscale.steps.function import Function
from streamscale.table.block import Block
from streamscale.table.features import Features, GrowingFeatures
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


def scaled_by(mapping: Function) -> list[Hashable]:
    """Return the numeric columns that a mapping has learned."""
    if isinstance(mapping, NumericFunction):
        return list(mapping.inputs.features.labels())
    return list(filter(mapping.needs.is_numeric, mapping.input_names))


def _mapped(mapping: Any, chunk: Table, names: Names) -> Block:
    """Return some numeric columns as mapped, with NaN for a missing value even if it is imputed."""
    table = mapping.table_of(chunk)
    names = [name for name in names if name in table]
    values = mapping.feature_rows(table, names, strict=False).values
    raw = table.with_only(names).numbers(None).matrix()
    return Block.of_matrix(names, np.where(np.isnan(raw), np.nan, values))


class ColumnReader:
    """Reads `columns`, or else the first `most` of the scaler's columns or of the data's."""

    def __init__(self, columns: list[Hashable] | None, owner: Any, most: int) -> None:
        """`owner` is a scaler, a model that has one, or None. Arrays are in its order."""
        self._owner = owner = loaded(owner)
        scaler = None if owner is None else scaler_of(owner)
        mapping = self.whole_mapping = None if scaler is None else scaler.state.function()
        # The blocks are still to be scaled by this. Any other mapping has been applied to them.
        self.mapping = mapping if isinstance(mapping, NumericFunction) else None
        self._is_open = columns is None and scaler is None
        self._most = most if columns is None else len(columns)
        self.candidates = dict.fromkeys(columns or ([] if mapping is None else scaled_by(mapping)))
        if mapping is not None:
            lack = "the scaler never learned" if self.mapping else "the scaler does not scale"
            positions(list(self.candidates), scaled_by(mapping), lack)

    @property
    def names(self) -> list[Hashable]:
        return list(self.candidates)[: self._most]

    def blocks(self, data: Any) -> Iterator[Block]:
        for chunk in map(as_table, chunks_of(data)):
            if chunk.n_rows and self.whole_mapping is not self.mapping:
                yield _mapped(self.whole_mapping, chunk, self.names)
            elif chunk.n_rows:
                chunk = self._named(chunk)
                if self._is_open:
                    self.candidates.update(dict.fromkeys(chunk.names or ()))
                block = chunk.select(Schema(tuple(self.names)))
                if block.sparse is not None:
                    block = Block.of_matrix(block.names, block.sparse.toarray())
                yield block

    def _named(self, chunk: Table) -> Table:
        owner = self._owner
        features = Features() if owner is None else owner.state.features
        if chunk.names is not None and features.names is not None:
            return chunk
        block = chunk.numbers(None)
        slots = features.match(block, owner).slots.tolist()
        names = [features.names[slot] for slot in slots] if features.names else slots
        return Table.of_block(block.renamed(names))


class Sample:
    """Rows drawn evenly from a stream: each gets a random key, and the lowest keys stay."""

    def __init__(self) -> None:
        self.seen = 0
        self._random, self._features = np.random.default_rng(0), GrowingFeatures()
        self._keys, self._rows = np.empty(0), np.empty((0, 0))

    def add(self, block: Block) -> None:
        match = self._features.match(block, "the sample")
        self._features.add(match)
        self.seen += block.n_rows
        keys = self._random.random(block.n_rows)
        bar = self._keys[-1] if len(self._keys) == SAMPLE_ROWS else 1.0
        new, old = np.flatnonzero(keys < bar), len(self._rows)
        new = new[np.argsort(keys[new])[:SAMPLE_ROWS]]
        if not len(new) and match.width == self._rows.shape[1]:
            return
        rows = np.full((old + len(new), match.width), np.nan)
        rows[:old, : self._rows.shape[1]] = self._rows
        rows[old:, match.slots] = block.matrix()[new]
        keys = np.concatenate([self._keys, keys[new]])
        kept = np.argsort(keys)[:SAMPLE_ROWS]
        self._keys, self._rows = keys[kept], rows[kept]

    @property
    def names(self) -> Names:
        return self._features.labels()

    def columns(self, names: Names, lack: str) -> Floats:
        return self._rows[:, positions(names, self.names, lack)]


def scaled(mapping: NumericFunction, names: Names, rows: Floats) -> Floats:
    """Return the rows scaled, with NaN for a missing value and for a column that learned none."""
    slots = np.array(positions(names, mapping.inputs.features.labels(), "the scaler never learned"))
    result = mapping.apply(Block.of_matrix(names, rows), slots).matrix()
    return np.where(np.isnan(rows) | ~mapping.inputs.has_values[slots], np.nan, result)
