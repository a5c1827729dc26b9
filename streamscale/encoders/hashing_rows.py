"""Hashes one dict in compiled code, if each of its cells is a whole number or a plain text.

It gives what `hash_of` does. In Python, one call of that takes as long as this takes for a row.
"""

import zlib
from typing import Any

import numpy as np

from streamscale.arrays import Ints
from streamscale.native import dicts
from streamscale.native.compiler import helper, row_kernel
from streamscale.table.outputs import HASHED
from streamscale.table.schema import Names
from streamscale.table.text_labels import HASH_FACTOR, LONGEST_LABEL, checksum_of

_ALL_BITS = 0xFFFFFFFF
# What zlib's CRC-32 adds for each value of a byte.
_CRC_STEPS = np.array([zlib.crc32(bytes([byte]), _ALL_BITS) ^ _ALL_BITS for byte in range(256)])
# What a byte says of its text. Signs and points may be those of a number, which has several
# spellings, unless the text also has a letter that no number has.
_WORD, _SIGN, _ODD = 1, 2, 4
_TRAITS = np.full(256, _ODD)
_TRAITS[ord("!") : ord("~") + 1] = _WORD
_TRAITS[list(b"0123456789eE")], _TRAITS[list(b"+-.")], _TRAITS[list(b"*:")] = 0, _SIGN, _ODD
_PREFIX, _ZERO, _LOWER_CASE, _T, _F = ord(HASHED), ord("0"), 32, ord("t"), ord("f")


class PlainHasher:
    """`count` takes the ids of a row that has the `names`, and of an empty dict for the result."""

    def __init__(self, names: Names, n_features: int) -> None:
        self._names, self.seeds = list(names), [checksum_of(str(name)) for name in names]
        columns = np.array([list(map(id, self._names)), self.seeds], np.int64)
        fixed = columns, np.zeros(16, np.uint8), np.array([id(str), id(int), n_features, 0])
        self.count = _count.bind(*fixed, examples=(0, 0))


@helper
def _checksum(text: Any, size: int) -> int:
    """Return the CRC-32 of a text, or -1 if its label may be another text."""
    crc, traits = _ALL_BITS, 0
    for at in range(size):
        crc = _CRC_STEPS[(crc ^ text[at]) & 255] ^ (crc >> 8)
        traits |= _TRAITS[text[at]]
    if not 0 < size <= LONGEST_LABEL or traits >= _ODD or traits == _SIGN:
        return -1
    first = text[0] | _LOWER_CASE
    may_be_boolean = (size, first) == (4, _T) or (size, first) == (5, _F)
    return -1 if may_be_boolean else crc ^ _ALL_BITS


@row_kernel
def _count(columns: Ints, digits: Any, numbers: Ints, row: int, counts: int) -> bool:
    str_type, int_type, n_features, size = numbers[0], numbers[1], numbers[2], numbers[3:]
    for at in range(columns.shape[1]):
        if not (text := dicts.new_text_of(row, columns[0, at], str_type, int_type)):
            return False
        utf8 = dicts.utf8_of(text, size)
        crc = _checksum(utf8, size[0])
        dicts.release(text)
        if crc < 0:
            return False
        slot, start = ((columns[1, at] ^ crc) * HASH_FACTOR & _ALL_BITS) * n_features >> 32, 16
        while slot or start == 16:
            start -= 1
            digits[start], slot = _ZERO + slot % 10, slot // 10
        digits[start - 1] = _PREFIX
        dicts.count_text(counts, digits[start - 1 :])
    return True
