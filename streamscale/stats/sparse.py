"""The moments of a sparse chunk, from its stored values alone."""

import numpy as np

from streamscale.arrays import Floats, Ints, Records
from streamscale.native.compiler import kernel
from streamscale.stats.welford import Moments, add, combine, empty_table, including, read, write
from streamscale.table.block import Block

# The rows in which a column has a stored cell: their weight, as two floats, and their count.
_STORED = np.dtype([("weight", np.float64), ("weight_low", np.float64), ("rows", np.float64)])


def summarize_sparse(block: Block, weights: Floats | None) -> Floats:
    """Return the table of a sparse chunk's moments. What is not stored counts as 0."""
    matrix, table, stored = block.sparse, empty_table(block.width), np.zeros(block.width, _STORED)
    weights = np.ones(block.n_rows) if weights is None else weights.copy()
    _summarize(matrix.indptr, matrix.indices, matrix.data, weights, stored, table)
    return table


@kernel
def _summarize(
    starts: Ints, columns: Ints, values: Floats, weights: Floats, stored: Records, table: Floats
) -> None:
    total, total_low, rows = 0.0, 0.0, 0.0
    for row in range(len(weights)):
        weight = weights[row]
        if weight == 0.0:
            continue
        total, total_low = add(total, total_low, weight)
        rows += 1.0
        for index in range(starts[row], starts[row + 1]):
            slot = columns[index]
            cells = stored[slot]
            cells.weight, cells.weight_low = add(cells.weight, cells.weight_low, weight)
            cells.rows += 1.0
            write(table, slot, including(read(table, slot), np.float64(values[index]), weight))
    for slot in range(len(table)):
        cells = stored[slot]
        if cells.rows < rows:
            weight, low = add(total - cells.weight, 0.0, total_low - cells.weight_low)
            weight = weight if weight > 0.0 else 5e-324  # The zeros must still reach min and max.
            zeros = Moments(weight, low, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, rows - cells.rows)
            write(table, slot, combine(read(table, slot), zeros))
