"""Names for the types of arrays, and what several folders do with them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Records = NDArray[Any]  # A structured array: its fields have names, in Python and in kernels.

NONE = -1  # A kernel returns this in place of a row or a position, if it has none to report.


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Return a read-only view, so that writable input does not compile a second kernel."""
    view = array.view()
    view.setflags(write=False)
    return view


def copied_into(larger: NDArray[Any], array: NDArray[Any]) -> NDArray[Any]:
    """Copy an array into the first corner of one that is at least as large, and return that."""
    larger[tuple(map(slice, array.shape))] = array
    return larger
