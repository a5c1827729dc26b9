"""Values to floats. Text is refused, even where it spells a number."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import Floats, read_only
from streamscale.errors import CellError, DataError, NotNumberError, brief
from streamscale.table.schema import Names

# scikit-learn's checks look for these words in the error about a value that is no number.
WORDS_FOR_SKLEARN = (
    " (the argument must be numeric; a string or another object is never read as a number)"
)

_MISSING_TYPES = {"NoneType", "NAType", "NaTType", "MaskedConstant"}
_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_NOT_NUMBERS = (str, bytes, complex, np.complexfloating, np.datetime64, np.timedelta64, np.ndarray)


def is_missing(value: object) -> bool:
    return type(value).__name__ in _MISSING_TYPES or (
        isinstance(value, float | np.floating) and bool(value != value)
    )


def as_float(value: Any, column: Hashable | None, row: int | None) -> float:
    if type(value) is float:
        return value
    if is_missing(value):
        return math.nan
    if hasattr(value, "__float__") and not isinstance(value, _NOT_NUMBERS):
        try:
            return float(value)
        except OverflowError:
            raise CellError("the value is too large for float64", column, row) from None
        except (TypeError, ValueError):
            pass
    raise NotNumberError(f"{brief.repr(value)} is not a number{WORDS_FOR_SKLEARN}", column, row)


def as_array(data: Any, what: str) -> NDArray[Any]:
    """Return `data` as an array in which no number has been turned into text."""
    is_list = isinstance(data, list | tuple)
    types = {*map(type, data)} if is_list else set()
    convert: Any = np.ma.array if np.ma.MaskedArray in types else np.asanyarray
    try:
        array: NDArray[Any] = convert(data)
    except ValueError as error:
        raise DataError(f"{what} do not form a table: {error}") from None
    if array.dtype.kind in "US" and is_list and types != {str}:
        return np.array(data, dtype=object)
    return array


def as_floats(array: NDArray[Any], names: Names | None) -> NDArray[Any]:
    """Return a matrix as float64, or as float32 if it is that, without a needless copy."""
    if isinstance(array, np.ma.MaskedArray):
        filled = as_floats(np.asarray(array.filled(0)), names)
        return np.where(np.ma.getmaskarray(array), np.nan, filled)
    if array.dtype in _FLOATS and array.flags.aligned:
        return array
    if array.dtype.kind in "biuf":
        with np.errstate(over="ignore"):  # What overflows is refused later, with its place.
            return array.astype(np.float32 if array.dtype.char == "f" else np.float64)
    if array.dtype.kind == "c":
        raise DataError("Complex data not supported: scale the real and imaginary parts apart")
    floats = np.empty(array.shape, order="F")
    for position, column in enumerate(array.T):
        name = position if names is None else names[position]
        floats[:, position] = [as_float(value, name, row) for row, value in enumerate(column)]
    return floats


def as_weight(weight: Any) -> float:
    number = as_float(weight, "sample weight", None)
    if not 0.0 <= number < math.inf:
        raise _bad_weight(number, None)
    return number


def as_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    """Return a weight for each row, or None if the rows are unweighted."""
    if sample_weight is None:
        return None
    given = as_array(sample_weight, "the sample weights")
    if given.ndim == 0:
        weight = as_weight(given.item())
        return None if weight == 1.0 else read_only(np.full(n_rows, weight))
    check_weight_count(given.shape, n_rows)
    column = as_floats(given[:, None], ["sample weight"])[:, 0]
    weights = np.ascontiguousarray(column, dtype=np.float64)
    if n_rows and not (weights.min() >= 0.0 and weights.max() < math.inf):
        row = int(np.argmin((weights >= 0.0) & np.isfinite(weights)))
        raise _bad_weight(float(weights[row]), row)
    return read_only(weights)


def check_weight_count(shape: tuple[int, ...], n_rows: int) -> None:
    if shape != (n_rows,):
        raise DataError(
            f"sample_weight has shape {shape}; it needs one weight for each of {n_rows} samples"
        )


def _bad_weight(weight: float, row: int | None) -> CellError:
    return CellError(f"a sample weight must be finite and not negative, got {weight}", None, row)
