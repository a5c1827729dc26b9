"""Where an array has its features, and how it becomes rows of them."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamscale.errors import DataError, SettingsError


def is_array(data: Any) -> bool:
    """Tell whether this is a NumPy array, or is sliced like one, as those of h5py and zarr are."""
    if (kind := type(data)) is np.ndarray:
        return True
    if not hasattr(kind, "__array__") or hasattr(kind, "columns"):  # The second is a frame.
        return False
    has_shape = isinstance(shape := getattr(data, "shape", None), tuple) and len(shape) > 1
    return has_shape and isinstance(getattr(data, "dtype", None), np.dtype)


class Axis(NamedTuple):
    """The axis of a scaler's features."""

    setting: int = -1
    n_axes: int = 0  # Of the first array of three or more axes that was learned.

    def position_in(self, shape: tuple[int, ...]) -> int:
        if self.setting > 0 and len(shape) == self.n_axes - 1:
            raise DataError(
                f"the scaler learned arrays of {self.n_axes} axes, so axis={self.setting} would "
                f"mean another one in the shape {shape}. Give one sample a batch axis with "
                f"X[None], or count from the end with axis={self.setting - self.n_axes}"
            )
        if not -len(shape) <= self.setting < len(shape):
            raise DataError(f"an array of shape {shape} has no axis={self.setting}")
        return self.setting % len(shape)

    def check_table(self, what: str = "a frame, a list, a dict or a file") -> None:
        """Refuse an axis that does not mean the columns, where just those can be the features."""
        if self.setting not in (-1, 1):
            raise SettingsError(
                f"{what} has its features in columns, but the scaler has axis={self.setting}; "
                "set axis=-1, since only a scaler's own NumPy arrays can have them elsewhere"
            )


def rows_of(array: NDArray[Any], position: int) -> NDArray[Any]:
    """Return a row of features for each place on the other axes, uncopied where possible."""
    width, n_rows = array.shape[position], math.prod(other_axes(array.shape, position))
    if position == array.ndim - 1:
        return array.reshape(n_rows, width)
    # Copying whole planes is much faster than interleaving them.
    return np.moveaxis(array, position, 0).reshape(width, n_rows).T


def shaped_as(rows: NDArray[Any], shape: tuple[int, ...], position: int) -> NDArray[Any]:
    """Undo `rows_of`, with a view."""
    return np.moveaxis(rows.reshape(*other_axes(shape, position), shape[position]), -1, position)


def other_axes(shape: tuple[int, ...], position: int) -> tuple[int, ...]:
    return shape[:position] + shape[position + 1 :]
