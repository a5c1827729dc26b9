"""How an affine scaler takes one small array after another, as in reinforcement learning.

On a few rows, the general path spends far longer on choosing its way than on arithmetic. This one
chooses once for each shape. It gives the same bits, and declines whatever would be an error.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import NONE, Floats, Ints
from streamscale.native.compiler import row_kernel
from streamscale.scalers.formula import AffineStep, Scaling, derive
from streamscale.scalers.functions.affine import forward
from streamscale.stats import rowwise
from streamscale.stats.moments import merge_in
from streamscale.stats.summarize import room_to_summarize, summarize_groups
from streamscale.stats.welford import EMPTY, empty_table, write

_MOST_VALUES = 4096


def is_small_array(X: Any) -> bool:
    is_matrix = type(X) is np.ndarray and X.ndim == 2 and X.dtype in (np.float64, np.float32)
    return is_matrix and 0 < X.size <= _MOST_VALUES and X.flags.c_contiguous and X.flags.aligned


class ArrayPlan:
    """Kernels that are bound to a statistic's arrays, for arrays of one shape and type."""

    def __init__(self, like: NDArray[Any], step: AffineStep) -> None:
        scaling, statistic = step.scaling, step.statistic
        (n_rows, width), (table, rows) = like.shape, statistic.arrays
        example = np.empty_like(like)
        room = room_to_summarize(width, n_rows), empty_table(width), np.arange(width)
        self._learn = _learn.bind(table, rows, *room, n_rows, examples=(example.reshape(1, -1),))
        self._scale = _scale.bind(scaling, statistic.summary_arrays, examples=(example, example))

    def learn(self, X: NDArray[Any]) -> bool:
        # The general path learns a single row by other arithmetic.
        return len(X) > 1 and self._learn(X.reshape(1, -1))

    def transform(self, X: NDArray[Any]) -> NDArray[Any] | None:
        result = np.empty(X.shape, X.dtype)
        return result if self._scale(X, result) else None


@row_kernel
def _learn(
    table: Floats, rows: Ints, room: Floats, staged: Floats, slots: Ints, n_rows: int, flat: Any
) -> bool:
    for slot in slots:
        write(staged, slot, EMPTY)
    summarize_groups(flat, None, 0, n_rows, room, staged)
    return merge_in(table, rows, slots, staged, n_rows) == NONE


@row_kernel
def _scale(scaling: Scaling, arrays: Any, X: Any, result: Any) -> bool:
    for slot in range(X.shape[1]):
        column = rowwise.summary(arrays, slot)
        coefficients = derive(scaling, column)
        for row in range(len(X)):
            result[row, slot] = forward(np.float64(X[row, slot]), coefficients)
            if column.weight == 0.0 or math.isinf(X[row, slot]) or math.isinf(result[row, slot]):
                return False
    return True
