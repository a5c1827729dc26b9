"""The moments of a sparse chunk, from its stored values alone."""

from typing import Any

import numpy as np

from streamscale.arrays import Floats, Ints
from streamscale.native.compiler import kernel
from streamscale.stats.welford import Moment, add, combine, empty_table, read, single, write


def summarize_sparse(matrix: Any, weights: Floats | None) -> Floats:
    """Return the table of a CSR matrix's moments. What is not stored counts as 0."""
    rows, width = matrix.shape
    table = empty_table(width)
    weights = np.ones(rows) if weights is None else weights.copy()
    _summarize(matrix.indptr, matrix.indices, matrix.data, weights, np.zeros((width, 3)), table)
    return table


@kernel
def _summarize(
    starts: Ints, columns: Ints, values: Floats, weights: Floats, stored: Floats, table: Floats
) -> None:
    """`stored` collects, for each column, the weight (two floats) and count of stored cells."""
    total, total_low, rows = 0.0, 0.0, 0.0
    for row in range(len(weights)):
        weight = weights[row]
        if weight == 0.0:
            continue
        total, total_low = add(total, total_low, weight)
        rows += 1.0
        for index in range(starts[row], starts[row + 1]):
            slot, value = columns[index], np.float64(values[index])
            stored[slot, 0], stored[slot, 1] = add(stored[slot, 0], stored[slot, 1], weight)
            stored[slot, 2] += 1.0
            if value == value:
                write(table, slot, combine(read(table, slot), single(value, weight)))
    for slot in range(len(table)):
        if stored[slot, 2] < rows:
            weight, low = add(total - stored[slot, 0], 0.0, total_low - stored[slot, 1])
            weight = weight if weight > 0.0 else 5e-324  # The zeros must still reach min and max.
            zeros = Moment(weight, low, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, rows - stored[slot, 2])
            write(table, slot, combine(read(table, slot), zeros))
