"""What a function makes of one input column, before it is put into a container or a model."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import NONE, Floats, Ints
from streamscale.errors import DataError, listing
from streamscale.lazy import LazyNames

MOST_DENSE_COLUMNS = 10_000  # For one feature.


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


Output = Column | Indicators
Outputs = dict[Hashable, Output]  # By the name of the input column.


def dropped(n_rows: int) -> Indicators:
    return Indicators([], np.full(n_rows, NONE))


def refuse_wide(names: Sequence[Hashable]) -> None:
    """Raise an error if one feature has too many one-hot columns to write out their zeros."""
    if len(names) > MOST_DENSE_COLUMNS:
        raise DataError(
            f"one-hot encoding would make {len(names):,} columns of one feature "
            f"({names[0]!r} and so on), and the limit for a dense result is "
            f"{MOST_DENSE_COLUMNS:,}; lower max_categories (--max-categories), or encode it as "
            "ordinal. A model has no limit, and nor has the matrix from sparse_output=True"
        )


def refuse_collisions(names: Iterable[Hashable], outputs: Mapping[Hashable, Output]) -> None:
    """Raise an error if an output has the name of one of the input columns that stay."""
    staying = {name for name in names if name not in outputs}
    if taken := [name for output in outputs.values() for name in output.names if name in staying]:
        raise DataError(f"the data already has a column {listing(taken)}; rename it")


class FeatureRows(NamedTuple):
    """Rows of a sparse matrix, which store one value for each input column."""

    names: Sequence[Hashable]
    values: Floats
    slots: NDArray[np.int32]  # Where each value is among the names. They rise within a row.

    @classmethod
    def of(cls, outputs: Iterable[Output], n_rows: int) -> "FeatureRows":
        kept = [output for output in outputs if len(output.names)]
        width, parts = 0, [output.names for output in kept]
        values, slots = np.empty((len(kept), n_rows)), np.empty((len(kept), n_rows), np.int32)
        for index, output in enumerate(kept):
            if isinstance(output, Column):
                values[index], slots[index] = output.values, width
            else:
                values[index], slots[index] = output.hot != NONE, output.hot.clip(0) + width
            width += len(output.names)
        is_lazy = any(isinstance(part, LazyNames) for part in parts)
        names = LazyNames(parts) if is_lazy else list(chain.from_iterable(parts))
        return cls(names, np.ascontiguousarray(values.T), np.ascontiguousarray(slots.T))

    def matrix(self) -> Any:
        """Return a CSR matrix, in which some stored values may be 0."""
        from scipy import sparse

        (n_rows, stored), width = self.values.shape, len(self.names)
        parts = self.values.ravel(), self.slots.ravel(), np.arange(n_rows + 1) * stored
        return sparse.csr_matrix(parts, shape=(n_rows, width))
