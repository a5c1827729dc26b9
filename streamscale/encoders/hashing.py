"""`FeatureHasher`: an indicator for each category, whose place follows from a hash."""

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamscale import settings
from streamscale.arrays import NONE
from streamscale.encoders.cross import (
    fraction_error,
    is_fraction,
    refuse_fractions,
    whole_categories,
)
from streamscale.encoders.function import map_columns
from streamscale.encoders.hashing_rows import plain_hasher
from streamscale.lazy import LazyNames
from streamscale.steps.fixed import FixedStep
from streamscale.steps.function import Function
from streamscale.steps.rows import Dict, RowParts, RowRequest
from streamscale.steps.step import Context
from streamscale.steps.transformer import Transformer
from streamscale.table.categories import Categories, label_of
from streamscale.table.crossed import CrossedCells
from streamscale.table.missing import Na
from streamscale.table.outputs import HASHED, FeatureRows, Outputs, dropped, is_hashed
from streamscale.table.rows import Row
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table
from streamscale.table.text_labels import (
    HASH_FACTOR,
    LONGEST_LABEL,
    as_piece,
    checksum_of,
    hash_of,
)

_MOST_FEATURES = 2**22  # A model keeps several floats, and saves a name, for each.
_KEY = "(hashed)"  # All columns share their outputs, which go under this key.


@dataclass(frozen=True)
class _Names(Sequence[str]):
    count_: int

    def __len__(self) -> int:
        return self.count_

    def __iter__(self) -> Iterator[str]:
        return (f"{HASHED}{number}" for number in range(self.count_))

    def __getitem__(self, place: Any) -> Any:
        return f"{HASHED}{range(self.count_)[place]}"


class _Checksums:
    """Those of a column's labels, as the pieces of a cross."""

    def __init__(self, column: Categories) -> None:
        self._column, pieces = column, [label or "" for label in column.labels]
        self.escaped = [at for at, x in enumerate(pieces) if not x or "*" in x or "%" in x]
        for at in self.escaped:
            pieces[at] = as_piece(pieces[at])
        self.longest = max(map(len, pieces), default=0)
        self.of_labels = np.fromiter(map(checksum_of, pieces), np.uint32, len(pieces))

    @functools.cached_property
    def of_rows(self) -> NDArray[np.uint32]:
        return self.of_labels.take(self._column.codes)


@dataclass(frozen=True, eq=False)
class Hashing(Function):
    names: Names  # Those that it was given or has met. If it was given none, it takes any column.
    n_features: int
    is_sparse, added = True, (_KEY,)

    @property
    def needs(self) -> Schema:
        return Schema((), tuple(self.names), takes_text=not self.names)

    def sparse_inputs(self, table: Table) -> Names:
        is_open = self.inputs.schema.is_open or not self.inputs.all_names
        given = list(table) if is_open else self.input_names
        return list(dict.fromkeys([*given, *self.inputs.schema.categorical]))

    @functools.cached_property
    def _names(self) -> LazyNames:
        return LazyNames([_Names(self.n_features)])

    def output_names(self, name: Hashable) -> Names:
        if name == _KEY:
            return self._names
        return [] if self.inputs.schema.is_feature(name) else [name]

    def outputs(self, table: Table, *, strict: bool = True) -> Outputs:
        names = list(filter(self.inputs.schema.is_feature, table))
        if strict:
            self.refuse_absent(table, self.inputs.schema.categorical)
        slots = np.empty((len(names), table.n_rows), np.int32)
        places = dict(zip(names, slots, strict=True))
        checksums: dict[int, _Checksums] = {}

        def fill(name: Hashable) -> None:
            places[name][:] = self._slots_of(table, name, checksums)

        map_columns(fill, names, table.n_rows)
        rows = _counted(np.ascontiguousarray(slots.T), self._names)
        return {**dict.fromkeys(names, dropped(table.n_rows)), _KEY: rows}

    def _slots_of(self, table: Table, name: Hashable, known: dict[int, _Checksums]) -> NDArray[Any]:
        """`known` keeps the checksums of the columns that several crosses share."""

        def checksums_of(column: Categories) -> _Checksums:
            return known.get(id(column)) or known.setdefault(id(column), _Checksums(column))

        seed, cells = checksum_of(str(name)), table[name]
        if isinstance(cells, CrossedCells):
            parts = list(map(checksums_of, cells.parts))
            # Otherwise the label of a pair may have to be cut.
            if all(part.longest < LONGEST_LABEL // len(parts) for part in parts):
                return self._mixed(seed, [part.of_rows for part in parts])
        labels, codes = column = whole_categories(table, name)
        own = checksums_of(column)
        slots = self._mixed(seed, [own.of_labels])
        for at in own.escaped:  # These labels are not just one piece.
            label = labels[at]
            slots[at] = NONE if label is None else self._slot_of(label, seed)
        return slots.take(codes)

    def _slot_of(self, label: str, seed: int) -> int:
        return hash_of(label, seed) * self.n_features >> 32

    def _mixed(self, seed: int, pieces: Sequence[NDArray[np.uint32]]) -> NDArray[np.int32]:
        """Return the slots that `hash_of` gives, from the checksums of the labels' pieces."""
        hashes = np.full(len(pieces[0]), seed, np.uint32)
        for checksums in pieces:
            hashes ^= checksums
            hashes *= np.uint32(HASH_FACTOR)
        return (hashes.astype(np.int64) * self.n_features >> 32).astype(np.int32)

    def row_parts(self, request: RowRequest) -> RowParts | None:
        if request.for_model or any(map(is_hashed, request.keys)):
            return None
        present = set(request.keys)
        names = [n for n in request.columns if n in present and self.inputs.schema.is_feature(n)]
        hash_plainly = request.kept(self, lambda: plain_hasher(self.n_features))

        def hashed(row: Dict) -> Dict:
            cells, counts = {name: row[name] for name in names}, Dict()
            if hash_plainly(id(cells), id(counts)):
                return counts
            counts.clear()
            for name, cell in cells.items():
                if is_fraction(cell):
                    raise fraction_error(cell, name, None)
                if (label := label_of(cell)) is not None:
                    key = f"{HASHED}{self._slot_of(label, checksum_of(str(name)))}"
                    counts[key] = counts.get(key, 0.0) + 1.0
            return counts

        return RowParts(removed=names, additions=[hashed])


def _counted(slots: NDArray[np.int32], names: Names) -> FeatureRows:
    """Return how often each row has each slot. NONE is no slot.

    The slots of a row must rise. So what is missing, or repeats another, gives way to a slot that
    the row does not use, with the value 0.
    """
    slots.sort(axis=1)
    values, stored = np.ones(slots.shape), min(slots.shape[1], len(names))
    is_spare = slots == NONE
    is_spare[:, 1:] |= slots[:, 1:] == slots[:, :-1]
    if len(rows := np.flatnonzero(is_spare.any(axis=1))):
        own, spare, within = slots[rows], is_spare[rows], np.arange(len(rows))[:, None]
        counts = np.zeros(own.shape)
        firsts = np.maximum.accumulate(np.where(spare, 0, np.arange(own.shape[1])), axis=1)
        np.add.at(counts, (within, firsts), own != NONE)
        is_used = np.zeros((len(rows), own.shape[1] + 1), bool)  # The last stands for all others.
        is_used[within, own.clip(max=own.shape[1])] = True
        free = is_used[:, :-1].argsort(axis=1, kind="stable")
        own[spare] = free[within, spare.cumsum(axis=1) - 1][spare]
        order = own.argsort(axis=1)
        slots[rows], values[rows] = own[within, order], counts[within, order]
    kept = np.s_[:, :stored]
    return FeatureRows(names, np.ascontiguousarray(values[kept]), np.ascontiguousarray(slots[kept]))


@dataclass(eq=False, repr=False)
class HashStep(FixedStep):
    n_features: int

    is_sparse = True

    @functools.cached_property
    def hash_whole_row(self) -> Callable[[int, int], bool] | None:
        """The `plain_hasher`, if every cell of a row is to be hashed as it is."""
        return plain_hasher(self.n_features) if self.columns is None and not self.na else None

    def _check(self, table: Table) -> None:
        for name in table:
            if not isinstance(table[name], CrossedCells):
                refuse_fractions(table, name, judges_text=not self.rows)

    def derive(self, context: Context) -> Hashing:
        return Hashing(self._inputs(context), self.names, self.n_features)


class FeatureHasher(Transformer):
    """Give each category a 1 in one of `n_features` columns, `#0`, `#1` and so on, which a hash of
    its column and its value chooses. It learns nothing, so it needs no `fit` and no memory.

    `transform` returns a SciPy CSR matrix. Categories that meet in one column add up, and a missing
    value gives nothing. The hash is the same in every process and release. Whole numbers are
    categories here, and other numbers must be put into bins first.

    Parameters
    ----------
    n_features : The number of columns that all the hashed ones share, up to 4,194,304.
    columns : The features to hash. The other columns of a frame or dict pass through.
    na : Values that mean missing, such as -999: one, a list, or a dict of them by column.

    Examples
    --------
    >>> FeatureHasher().transform_one({"user": "u17", "ad": 4711})
    {'#206860': 1.0, '#204476': 1.0}
    """

    def __init__(
        self, *, n_features: int = 2**18, columns: Names | None = None, na: Na = None
    ) -> None:
        self.n_features = n_features
        self.columns = columns
        self.na = na

    def _step(self) -> HashStep:
        return HashStep(settings.whole("n_features", self.n_features, 1, _MOST_FEATURES))

    def transform_one(self, x: Row) -> Dict:
        """Return the indicators of one row that are not 0."""
        # Finding a plan for the row's keys would take as long as hashing it.
        template: Any = self._checked or self.checked
        result: Dict = {}
        if type(x) is dict and (run := template.hash_whole_row) and run(id(x), id(result)):
            return result
        return super().transform_one(x)
