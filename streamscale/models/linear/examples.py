"""Rows with their targets and weights, and how they reach the kernels."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import Floats, Ints
from streamscale.errors import CellError, overflow_error
from streamscale.models.linear.sgd import DenseRows, SparseRows
from streamscale.table.block import Block
from streamscale.table.outputs import FeatureRows

STEP_OVERFLOWS = (
    "would take a weight past float64, so training has diverged; "
    "scale the data or lower learning_rate (--learning-rate)"
)


class Examples(NamedTuple):
    """The rows of a block from `first` up to `last`, to train on. Those of weight 0 are skipped."""

    block: Block
    slots: Ints  # Of the block's columns.
    targets: NDArray[Any]  # Numbers or booleans.
    weights: Floats | None
    first: int
    last: int

    @property
    def n_steps(self) -> int:
        if self.weights is None:
            return self.last - self.first
        return int(np.count_nonzero(self.weights[self.first : self.last]))

    def outcomes(self, start: int, stop: int) -> tuple[Floats, Floats]:
        """Return the targets and the weights of some rows, as new arrays of floats."""
        weights = np.ones(stop - start) if self.weights is None else self.weights[start:stop].copy()
        return self.targets[start:stop].astype(np.float64), weights


def block_of(rows: FeatureRows) -> Block:
    """Return rows as a layer takes them. They are sparse unless every feature is stored."""
    if rows.values.shape[1] == len(rows.names):
        return Block.of_matrix(rows.names, rows.values)
    return Block(rows.names, len(rows.values), [], rows.sparse())


def pieces(
    block: Block, slots: Ints, first: int, last: int, may_cut: bool
) -> Iterator[tuple[slice, DenseRows | SparseRows]]:
    """Yield a range of rows as the kernels take them: whole, unless they must be converted."""
    if (matrix := block.sparse) is not None:
        values = matrix.data.astype(np.float64, copy=False)
        yield slice(first, last), SparseRows(matrix.indptr[first:], matrix.indices, values)
        return
    is_ready = [(len(panel), panel.dtype) for panel in block.panels] == [(1, np.dtype(float))]
    for start, stop in block.batches(first, last) if may_cut and not is_ready else [(first, last)]:
        yield slice(start, stop), dense_rows(block, slots, start, stop)


def dense_rows(block: Block, slots: Ints, start: int, stop: int) -> DenseRows:
    """Return some rows of a block, with their columns in the order of the slots."""
    columns = None if (slots[1:] > slots[:-1]).all() else np.argsort(slots)
    return DenseRows(block.row_major(start, stop, columns), np.sort(slots))


def error_in_row(block: Block, row: int, effect: str) -> CellError:
    """Return the error for a row that overflows, which blames its largest value."""
    values = np.nan_to_num(block.row_major(row, row + 1)[0], posinf=np.inf, neginf=-np.inf)
    if not len(values):
        return CellError(f"its sample weight {effect}", None, row)
    position = int(np.argmax(np.abs(values)))
    return overflow_error(values[position], effect, block.name_at(position), row)
