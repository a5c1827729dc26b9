"""The values of a dict row to an array and back, by CPython's stable API, with the GIL held.

In Python, checking the type of each value and building the result cost more than all the arithmetic
on a row. `RowPlan.load` and the path for chunks do the same in plain Python, and take the
rows that are declined here. Kernels get each object by its `id`, which is its address.
"""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numba import types

from streamscale.arrays import Floats, Ints
from streamscale.native.compiler import helper, row_kernel

# Only these are read here. Dates and complex numbers convert to float too, but must be refused.
_NUMBERS = (float, int, np.float64, bool, np.float32, np.int64, np.int32, np.uint8, np.bool_)
_FIRST_KEY = 1 + len(_NUMBERS)


class DictReader:
    """Reads the values called `names` into the array `values`, from dicts with just `keys`."""

    def __init__(self, keys: Sequence[Hashable], names: Sequence[Hashable]) -> None:
        self.values = np.zeros(len(names))
        self._keys = [*names, *set(keys).difference(names)]  # The addresses need them alive.
        # One array holds all addresses, since each further one would slow the kernel's call.
        known = np.array(list(map(id, [None, *_NUMBERS, *self._keys])), np.int64)
        self.addresses = known[_FIRST_KEY:]
        fixed = known, len(keys), self.values
        self._read = _read.bind(*fixed, examples=(0,))

    def read(self, row: Any) -> bool:
        """Fill in `values`, or return False if the row has other keys or needs more care."""
        return type(row) is dict and self._read(id(row))


def _api(name: str, result: Any, *arguments: Any) -> Any:
    return types.ExternalFunction(name, result(*arguments))


_object = types.intp
_as_double = _api("PyFloat_AsDouble", types.float64, _object)
_clear_error = _api("PyErr_Clear", types.void)
_delete_item = _api("PyDict_DelItem", types.intc, _object, _object)
_error = _api("PyErr_Occurred", _object)
_get_item = _api("PyDict_GetItem", _object, _object, _object)
list_item = _api("PyList_GetItem", _object, _object, types.intp)
_new_float = _api("PyFloat_FromDouble", _object, types.float64)
release = _api("Py_DecRef", types.void, _object)
_set_item = _api("PyDict_SetItem", types.intc, _object, _object, _object)
_size = _api("PyDict_Size", types.intp, _object)
_as_text = _api("PyObject_Str", _object, _object)
_as_utf8 = _api("PyUnicode_AsUTF8AndSize", types.CPointer(types.uint8), _object, _object)
_new_text = _api("PyUnicode_FromStringAndSize", _object, _object, types.intp)
_next = _api("PyDict_Next", types.intc, _object, _object, _object, _object)
_set_list_item = _api("PyList_SetItem", types.intc, _object, types.intp, _object)
_type_of = _api("PyObject_Type", _object, _object)


@row_kernel
def _read(known: Ints, n_keys: int, values: Floats, row: int) -> bool:
    none, number_types, keys, found = known[0], known[1:_FIRST_KEY], known[_FIRST_KEY:], 0
    for position in range(len(values)):
        item, value = _get_item(row, keys[position]), math.nan
        if item and item != none:
            kind, index = _type_of(item), 0
            release(kind)
            while index < len(number_types) and number_types[index] != kind:
                index += 1
            if index == len(number_types):
                return False
            value = _as_double(item)
            if value == -1.0 and _error():
                _clear_error()
                return False
        values[position] = value
        found += item != 0
    for position in range(len(values), len(keys)):
        if not _get_item(row, keys[position]):
            return False
        found += 1
    return bool(found == n_keys == _size(row))


@helper
def write_dict(keys: Ints, values: Floats, row: int) -> None:
    """Set the values under a reader's `addresses`, in a `row_kernel`. NaN takes its key away."""
    for position in range(len(values)):
        if math.isnan(values[position]):
            failed = _delete_item(row, keys[position])
        else:
            item = _new_float(values[position])
            failed = _set_item(row, keys[position], item) if item else -1
            release(item)
        if failed:
            raise MemoryError


@helper
def add_to_item(counts: int, key: int, amount: float) -> None:
    """Add to a float in a dict, in a `row_kernel`. One that is absent counts as 0."""
    old = _get_item(counts, key)
    item = _new_float((_as_double(old) if old else 0.0) + amount)
    failed = _set_item(counts, key, item) if item else -1
    release(item)
    if failed:
        raise MemoryError


@helper
def new_text_of(item: int, str_type: int, int_type: int) -> int:
    """Return a text or an integer as a text, to `release`. Otherwise return 0."""
    kind, text = _type_of(item), 0
    release(kind)
    if kind in (str_type, int_type):
        text = _as_text(item)
    if not text:
        _clear_error()  # Python refuses to write an integer of thousands of digits.
    return text


@helper
def next_item(row: int, cursor: Ints) -> bool:
    """Move `cursor[0]`, which starts at 0, to a dict's next item. Its key and its value follow."""
    address = cursor.ctypes.data
    return bool(_next(row, address, address + 8, address + 16))


@helper
def utf8_of(text: int, size: Ints) -> Any:
    """Return the bytes of a text, and put their number into `size`. That is 0 if it has none."""
    size[0] = 0
    utf8 = _as_utf8(text, size.ctypes.data)
    if size[0] <= 0:
        _clear_error()
    return utf8


@helper
def put_text(texts: int, index: int, utf8: Any) -> int:
    """Put the text that has these bytes into a list, and return it."""
    text = _new_text(utf8.ctypes.data, len(utf8))
    if text == 0 or _set_list_item(texts, index, text):
        raise MemoryError
    return int(text)


@helper
def size_with(row: int, key: int, item: int) -> int:
    """Give a dict an item, and return its new size."""
    if _set_item(row, key, item):
        raise MemoryError
    return int(_size(row))
