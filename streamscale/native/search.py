"""Binary search for kernels. numba's own has a branch that is mispredicted at every other step."""

from typing import Any

import numpy as np

from streamscale.arrays import Floats, Ints
from streamscale.native.compiler import helper

SEARCHES_AT_ONCE = 32


@helper
def count_below(ordered: Floats, size: int, value: float) -> int:
    """Return how many of the first `size` numbers, which rise, are below `value`."""
    if size == 0:
        return 0
    start: Any = 0
    while size > 1:
        half = size >> 1
        start += half & -np.int64(ordered[np.uint64(start + half - 1)] < value)
        size -= half
    return int(start + (ordered[start] < value))


@helper
def count_below_each(ordered: Floats, size: int, values: Floats, counts: Ints) -> None:
    """Search for several values in step, so that the processor overlaps their waits for memory.
    A count may be one too low."""
    for k in range(len(values)):
        counts[k] = 0
    while size > 1:
        half = size >> 1
        for k in range(len(values)):
            counts[k] += half & -np.int64(ordered[np.uint64(counts[k] + half - 1)] < values[k])
        size -= half
