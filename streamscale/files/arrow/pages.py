"""Reads the headers of a Parquet column's pages, to see how large its values can be.

Arrow unpacks a whole page at once, and offers no way to ask for its size beforehand.
"""

from collections.abc import Iterator
from typing import IO, Any, NamedTuple

_DICTIONARY_PAGE = 2
# The numbers of the fields of a header, and the types of Thrift's compact protocol.
_PAGE_TYPE, _SIZE, _PACKED_SIZE, _DATA_HEADER, _DATA_HEADER_V2, _N_VALUES = 1, 2, 3, 5, 8, 1
_INTEGERS, _BYTES, _STRUCT = (4, 5, 6), 8, 12


class Page(NamedTuple):
    is_dictionary: bool
    size: int  # In bytes, once it is unpacked.
    n_values: int


def pages_of(file: IO[bytes], chunk: Any) -> Iterator[Page]:
    """Yield the pages of one column in one row group. A damaged header raises `LookupError`."""
    at = chunk.data_page_offset
    if chunk.has_dictionary_page and chunk.dictionary_page_offset:
        at = min(at, chunk.dictionary_page_offset)
    end = at + chunk.total_compressed_size
    while at < end:
        file.seek(at)
        header = _fields(file, 0)
        data = header.get(_DATA_HEADER) or header.get(_DATA_HEADER_V2) or {_N_VALUES: 0}
        at = file.tell() + header[_PACKED_SIZE]
        yield Page(header[_PAGE_TYPE] == _DICTIONARY_PAGE, header[_SIZE], data[_N_VALUES])


def _fields(file: IO[bytes], depth: int) -> dict[int, Any]:
    """Return the integers and the structs of a struct, by the numbers of their fields."""
    fields: dict[int, Any] = {}
    number = 0
    while byte := file.read(1)[0]:
        number, kind = number + (byte >> 4), byte & 15
        if kind in _INTEGERS:
            fields[number] = _unsigned(file) >> 1  # The last bit is the sign.
        elif kind == _BYTES:
            file.seek(_unsigned(file), 1)
        elif kind == _STRUCT and depth < 3:
            fields[number] = _fields(file, depth + 1)
    return fields


def _unsigned(file: IO[bytes]) -> int:
    value = 0
    for shift in range(0, 70, 7):
        value |= ((byte := file.read(1)[0]) & 127) << shift
        if byte < 128:
            break
    return value
