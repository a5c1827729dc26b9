"""Kernels that read and write dicts through CPython's stable API, with the GIL held.

Objects are passed by `id`, which is their address, so the caller must keep them alive.
"""

import math
from typing import Any

import numpy as np
from numba import types

from streamscale.arrays import Floats, Ints
from streamscale.inputs.block import Names
from streamscale.native.compiler import Direct, helper, row_kernel


def _api(name: str, result: Any, *arguments: Any) -> Any:
    return types.ExternalFunction(name, result(*arguments))


_object = types.intp
_as_double = _api("PyFloat_AsDouble", types.float64, _object)
_clear_error = _api("PyErr_Clear", types.void)
_delete_item = _api("PyDict_DelItem", types.intc, _object, _object)
_error = _api("PyErr_Occurred", _object)
_get_item = _api("PyDict_GetItem", _object, _object, _object)
_list_item = _api("PyList_GetItem", _object, _object, types.intp)
_new_float = _api("PyFloat_FromDouble", _object, types.float64)
_release = _api("Py_DecRef", types.void, _object)
_set_item = _api("PyDict_SetItem", types.intc, _object, _object, _object)
_size = _api("PyDict_Size", types.intp, _object)
_type_of = _api("PyObject_Type", _object, _object)

# Only these are read here. Dates and complex numbers convert to float too, but must be refused.
_NUMBERS = (float, int, np.float64, bool, np.float32, np.int64, np.int32, np.uint8, np.bool_)
_N_NAMES, _N_KEYS, _DICT, _NONE, _FIRST_NUMBER = range(5)
_FIRST_KEY = _FIRST_NUMBER + len(_NUMBERS)


def addresses_of(names: Names, others: Names = (), n_keys: int = 0) -> Ints:
    """Describe rows whose `names` are read, and which have `others` among their `n_keys`."""
    objects = (dict, None, *_NUMBERS, *names, *others)
    return np.array([len(names), n_keys, *map(id, objects)], np.int64)


@helper
def _kind(item: int) -> int:
    kind: int = _type_of(item)
    _release(kind)
    return kind


@helper
def _read(row: int, addresses: Ints, values: Floats) -> int:
    """Return how many names a row has, or -1 if it needs more care."""
    if _kind(row) != addresses[_DICT]:
        return -1
    found = 0
    for position in range(addresses[_N_NAMES]):
        item, value = _get_item(row, addresses[_FIRST_KEY + position]), math.nan
        if item and item != addresses[_NONE]:
            kind, at = _kind(item), _FIRST_NUMBER
            while at < _FIRST_KEY and addresses[at] != kind:
                at += 1
            if at == _FIRST_KEY:
                return -1
            value = _as_double(item)
            if value == -1.0 and _error():
                _clear_error()
                return -1
        values[position], found = value, found + (item != 0)
    return found


@Direct
@row_kernel
def read_row(row: int, addresses: Ints, values: Floats) -> bool:
    """Fill in `values`, and tell whether the row is plain and has just the expected keys."""
    found = _read(row, addresses, values)
    if found < 0:
        return False
    for at in range(_FIRST_KEY + addresses[_N_NAMES], len(addresses)):
        if not _get_item(row, addresses[at]):
            return False
        found += 1
    return bool(found == addresses[_N_KEYS] == _size(row))


@row_kernel
def read_rows(rows: int, start: int, addresses: Ints, matrix: Floats) -> int:
    """Fill in `matrix` from a list, and return the first row that needs more care."""
    for index in range(start, len(matrix)):
        row = _list_item(rows, index)
        if _read(row, addresses, matrix[index]) < 0:
            return index
    return len(matrix)


@helper
def write_row(row: int, addresses: Ints, values: Floats) -> None:
    """Replace the values of a dict that has all the names. NaN takes its key away."""
    for position in range(len(values)):
        key = addresses[_FIRST_KEY + position]
        if values[position] != values[position]:
            failed = _delete_item(row, key)
        else:
            item = _new_float(values[position])
            failed = _set_item(row, key, item) if item else -1
            _release(item)
        if failed:
            raise MemoryError
