"""The values of a dict row to an array, and back.

The shortcut calls CPython's stable API from a kernel, with the GIL held. In Python, checking the
type of each value and building the result cost more than all the arithmetic on a row.
"""

import functools
import math
import operator
import struct
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types

from streamscale.arrays import Floats, Ints
from streamscale.native import shortcuts
from streamscale.native.compiler import helper, row_kernel

# Only these are read here. Dates and complex numbers convert to float too, but must be refused.
_NUMBERS = (float, int, np.float64, bool, np.float32, np.int64, np.int32, np.uint8, np.bool_)
_NUMBER_SET = frozenset(_NUMBERS)
_NUMBER_ADDRESSES = np.array(list(map(id, _NUMBERS)))


class PlainDictAccess:
    """Moves the values called `names` between the array `values` and dicts with just `keys`."""

    def __init__(self, keys: Sequence[Hashable], names: Sequence[Hashable]) -> None:
        self.values, self._names, self._n_keys = np.zeros(len(names)), names, len(keys)
        wanted = [*names, *set(keys).difference(names)]
        # With fewer than two keys, `itemgetter` would not return a tuple.
        self._get: Any = (
            operator.itemgetter(*wanted) if wanted[1:] else lambda row: [row[k] for k in wanted]
        )
        self._pack = struct.Struct(f"{len(names)}d").pack_into

    def read(self, row: Any) -> bool:
        """Fill in `values`, or return False if the row has other keys or needs more care."""
        if type(row) is not dict or len(row) != self._n_keys:
            return False
        try:
            values = self._get(row)[: len(self._names)]
            if is_plain := _NUMBER_SET.issuperset(map(type, values)):
                self._pack(self.values.data, 0, *values)
        except (KeyError, struct.error):
            return False
        return is_plain

    def written(self, row: Any) -> dict[Any, Any]:
        """Return a copy of the row with `values` under the names. NaN takes its key away."""
        result, values = {**row}, self.values.tolist()
        result.update(zip(self._names, values, strict=True))
        if math.isnan(sum(values)):
            for name, value in zip(self._names, values, strict=True):
                if math.isnan(value):
                    del result[name]
        return result


class _Layout(NamedTuple):
    """The rows that a kernel expects. Objects are given by `id`, which is their address."""

    keys: Ints  # First those that have a place in the values, and then the others.
    n_keys: int  # A row has this many. Those with a place in the values may be absent.
    number_types: Ints
    none: int


class CompiledDictAccess:
    """Does what `PlainDictAccess` does, and also reads None and an absent name as NaN."""

    def __init__(self, keys: Sequence[Hashable], names: Sequence[Hashable]) -> None:
        self.values = values = np.zeros(len(names))
        self._keys = [*names, *set(keys).difference(names)]  # The addresses need them alive.
        addresses = np.array(list(map(id, self._keys)), np.int64)
        layout = _Layout(addresses, len(keys), _NUMBER_ADDRESSES, id(None))
        self._read = functools.partial(_read.entry_for(layout, values, 0), layout, values)
        self._addresses = addresses

    @functools.cached_property
    def _write(self) -> Any:
        arguments = self._addresses, self.values
        return functools.partial(_write.entry_for(*arguments, 0), *arguments)

    def read(self, row: Any) -> bool:
        return type(row) is dict and self._read(id(row))

    def written(self, row: Any) -> dict[Any, Any]:
        result = {**row}
        self._write(id(result))
        return result


DictAccess = CompiledDictAccess if shortcuts.is_on("cpython-dicts") else PlainDictAccess


def _api(name: str, result: Any, *arguments: Any) -> Any:
    return types.ExternalFunction(name, result(*arguments))


_object = types.intp
_as_double = _api("PyFloat_AsDouble", types.float64, _object)
_clear_error = _api("PyErr_Clear", types.void)
_delete_item = _api("PyDict_DelItem", types.intc, _object, _object)
_error = _api("PyErr_Occurred", _object)
_get_item = _api("PyDict_GetItem", _object, _object, _object)
_new_float = _api("PyFloat_FromDouble", _object, types.float64)
_release = _api("Py_DecRef", types.void, _object)
_set_item = _api("PyDict_SetItem", types.intc, _object, _object, _object)
_size = _api("PyDict_Size", types.intp, _object)
_type_of = _api("PyObject_Type", _object, _object)


@helper
def _is_number(item: int, number_types: Ints) -> bool:
    kind = _type_of(item)
    _release(kind)
    index = 0
    while index < len(number_types) and number_types[index] != kind:
        index += 1
    return index < len(number_types)


@row_kernel
def _read(layout: _Layout, values: Floats, row: int) -> bool:
    found = 0
    for position in range(len(values)):
        item, value = _get_item(row, layout.keys[position]), math.nan
        if item and item != layout.none:
            if not _is_number(item, layout.number_types):
                return False
            value = _as_double(item)
            if value == -1.0 and _error():
                _clear_error()
                return False
        values[position] = value
        found += item != 0
    for position in range(len(values), len(layout.keys)):
        if not _get_item(row, layout.keys[position]):
            return False
        found += 1
    return bool(found == layout.n_keys == _size(row))


@row_kernel
def _write(keys: Ints, values: Floats, row: int) -> None:
    for position in range(len(values)):
        if math.isnan(values[position]):
            failed = _delete_item(row, keys[position])
        else:
            item = _new_float(values[position])
            failed = _set_item(row, keys[position], item) if item else -1
            _release(item)
        if failed:
            raise MemoryError
