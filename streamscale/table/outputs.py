"""What a function makes of one input column, before it is put into a container or a model."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import NONE, Flags, Floats, Ints
from streamscale.errors import DataError, listing
from streamscale.lazy import LazyNames
from streamscale.table.crossed import CrossedCells

MOST_DENSE_COLUMNS = 10_000  # For one feature.
HASHED = "#"  # The name of a hashed feature is this and its number.


class Column(NamedTuple):
    name: Hashable
    values: NDArray[Any]  # Floats, the integers of an encoder, or categories as objects.
    is_category: bool = False  # If so, a dict that lacks the input still gets this output.

    @property
    def names(self) -> Sequence[Hashable]:
        return [self.name]

    def matrix(self, dtype: Any = np.float64) -> NDArray[Any]:
        return self.values[:, None]

    def take(self, rows: slice) -> "Column":
        return self._replace(values=self.values[rows])


class Indicators(NamedTuple):
    """Columns of 0 and 1, with at most one 1 in a row. Without names, the input is just dropped."""

    names: Sequence[Hashable]
    hot: Ints  # For each row, the column that is 1, or NONE.

    def matrix(self, dtype: Any = np.float64) -> NDArray[Any]:
        refuse_wide(self.names)
        columns = np.zeros((len(self.names) + 1, len(self.hot)), dtype)  # NONE is the last.
        columns[self.hot, np.arange(len(self.hot))] = 1
        return columns[:-1].T

    def take(self, rows: slice) -> "Indicators":
        return Indicators(self.names, self.hot[rows])


class CategoryColumn(NamedTuple):
    """Categories that a step has made, and that an encoder can take."""

    name: Hashable
    cells: Any  # An Arrow array of integers, or `CrossedCells`.

    @classmethod
    def of_integers(cls, name: Hashable, values: Any, is_missing: Flags) -> "CategoryColumn":
        import pyarrow as pa

        valid = pa.py_buffer(np.packbits(~is_missing, bitorder="little"))
        buffers = [valid, pa.py_buffer(np.ascontiguousarray(values, np.int64))]
        return cls(name, pa.Array.from_buffers(pa.int64(), len(values), buffers))

    @property
    def names(self) -> Sequence[Hashable]:
        return [self.name]

    def arrow(self) -> Any:
        return self.cells.arrow() if isinstance(self.cells, CrossedCells) else self.cells

    def matrix(self, dtype: Any = np.float64) -> NDArray[Any]:
        if isinstance(self.cells, CrossedCells):
            return np.fromiter(self.cells, object, len(self.cells))[:, None]
        return np.array(self.cells.to_numpy(zero_copy_only=False), np.float64)[:, None]

    def take(self, rows: slice) -> "CategoryColumn":
        return CategoryColumn(self.name, self.cells[rows])


class Several(NamedTuple):
    """The outputs that together take one column's place."""

    parts: Sequence["Output"]

    @property
    def names(self) -> Sequence[Hashable]:
        return joined_names([part.names for part in self.parts])

    def matrix(self, dtype: Any = np.float64) -> NDArray[Any]:
        return np.hstack([part.matrix(dtype) for part in self.parts])

    def take(self, rows: slice) -> "Several":
        return Several([part.take(rows) for part in self.parts])


def parts_of(output: "Output") -> Sequence["Output"]:
    return output.parts if isinstance(output, Several) else [output]


def joined_names(parts: Sequence[Sequence[Hashable]]) -> Sequence[Hashable]:
    is_lazy = any(isinstance(part, LazyNames) for part in parts)
    return LazyNames(parts) if is_lazy else list(chain.from_iterable(parts))


def is_hashed(name: Hashable) -> bool:
    return isinstance(name, str) and name.startswith(HASHED) and name[1:].isdecimal()


def dropped(n_rows: int) -> Indicators:
    return Indicators([], np.full(n_rows, NONE))


def refuse_wide(names: Sequence[Hashable]) -> None:
    """Raise an error if one feature has too many one-hot columns to write out their zeros."""
    if len(names) > MOST_DENSE_COLUMNS and is_hashed(names[0]):
        raise DataError(
            f"hashing would make {len(names):,} columns, and the limit for a dense result is "
            f"{MOST_DENSE_COLUMNS:,}; lower n_features (--n-features). A model has no limit, and "
            "nor have dicts, records of JSON and the matrix from transform"
        )
    if len(names) > MOST_DENSE_COLUMNS:
        raise DataError(
            f"one-hot encoding would make {len(names):,} columns of one feature "
            f"({names[0]!r} and so on), and the limit for a dense result is "
            f"{MOST_DENSE_COLUMNS:,}; lower max_categories (--max-categories), or encode it as "
            "ordinal. A model has no limit, and nor has the matrix from sparse_output=True"
        )


def refuse_collisions(names: Iterable[Hashable], outputs: Mapping[Hashable, "Output"]) -> None:
    """Raise an error if an output has the name of one of the input columns that stay."""
    staying = {name for name in names if name not in outputs}
    if not staying:  # This spares going through a million one-hot names.
        return
    parts = [part for output in outputs.values() for part in parts_of(output)]
    taken = [
        x for part in parts if type(part) is not FeatureRows for x in part.names if x in staying
    ]
    if any(type(part) is FeatureRows for part in parts):  # Its names are too many to go through.
        taken += filter(is_hashed, staying)
    if taken:
        raise DataError(f"the data already has a column {listing(taken)}; rename it")


class FeatureRows(NamedTuple):
    """Rows of a sparse matrix, which all store the same number of values."""

    names: Sequence[Hashable]
    values: Floats
    slots: NDArray[np.int32]  # Where each value is among the names. They rise within a row.

    @classmethod
    def of(cls, outputs: Iterable["Output"], n_rows: int) -> "FeatureRows":
        kept = [part for output in outputs for part in parts_of(output) if len(part.names)]
        if len(kept) == 1 and isinstance(kept[0], FeatureRows):
            return kept[0]
        sizes = [part.values.shape[1] if isinstance(part, FeatureRows) else 1 for part in kept]
        values, slots = np.empty((sum(sizes), n_rows)), np.empty((sum(sizes), n_rows), np.int32)
        width = 0
        for part, start, size in zip(kept, accumulate(sizes, initial=0), sizes, strict=False):
            at = slice(start, start + size)
            if isinstance(part, Column):
                values[at], slots[at] = part.values, width
            elif isinstance(part, Indicators):
                values[at], slots[at] = part.hot != NONE, part.hot.clip(0) + width
            elif isinstance(part, FeatureRows):
                values[at], slots[at] = part.values.T, part.slots.T + width
            else:
                raise not_encoded_error(part.names[0])
            width += len(part.names)
        names = joined_names([part.names for part in kept])
        return cls(names, np.ascontiguousarray(values.T), np.ascontiguousarray(slots.T))

    def sparse(self) -> Any:
        """Return a CSR matrix, in which some stored values may be 0."""
        from scipy import sparse

        (n_rows, stored), width = self.values.shape, len(self.names)
        parts = self.values.ravel(), self.slots.ravel(), np.arange(n_rows + 1) * stored
        return sparse.csr_matrix(parts, shape=(n_rows, width))

    def matrix(self, dtype: Any = np.float64) -> NDArray[Any]:
        refuse_wide(self.names)
        matrix = np.zeros((len(self.values), len(self.names)))
        np.put_along_axis(matrix, self.slots, self.values, axis=1)
        return matrix

    def take(self, rows: slice) -> "FeatureRows":
        return FeatureRows(self.names, self.values[rows], self.slots[rows])


def not_encoded_error(name: Hashable) -> DataError:
    return DataError(
        f"{name!r} holds categories, which must be encoded to become features; put a "
        "Preprocessor() or an encoder after the step that makes it, in a Chain"
    )


Output = Column | Indicators | CategoryColumn | FeatureRows | Several
# By the name of the input column. An output that replaces none has a name of its own there.
Outputs = dict[Hashable, Output]
