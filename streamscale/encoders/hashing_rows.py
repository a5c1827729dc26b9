"""Hashes one dict in compiled code, if each of its cells is a whole number or a plain text.

It gives what `hash_of` does. In Python, one call of that takes as long as this takes for a row.
"""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from streamscale.arrays import Ints
from streamscale.native.compiler import helper, row_kernel
from streamscale.native.dicts import (
    list_item,
    new_text_of,
    next_item,
    put_text,
    release,
    size_with,
    utf8_of,
)
from streamscale.table.outputs import HASHED
from streamscale.table.text_labels import HASH_FACTOR, LONGEST_LABEL

_ALL_BITS, _ONE = 0xFFFFFFFF, 1.0
# What zlib's CRC-32 adds for each value of a byte.
_CRC_STEPS = np.array([zlib.crc32(bytes([byte]), _ALL_BITS) ^ _ALL_BITS for byte in range(256)])
# What a byte says of its text. Signs and points may be those of a number, which has several
# spellings, unless the text also has a letter that no number has.
_WORD, _SIGN, _ODD = 1, 2, 4
_TRAITS = np.full(256, _ODD)
_TRAITS[ord("!") : ord("~") + 1] = _WORD
_TRAITS[list(b"0123456789eE")], _TRAITS[list(b"+-.")], _TRAITS[list(b"*:")] = 0, _SIGN, _ODD
_PREFIX, _ZERO, _LOWER_CASE, _T, _F = ord(HASHED), ord("0"), 32, ord("t"), ord("f")


def plain_hasher(n_features: int) -> Callable[[int, int], bool]:
    """Return a function of the ids of a row and of an empty dict, which it fills. If a cell needs
    more care, or two collide, it returns False instead."""
    keys: list[str | None] = [None] * n_features  # Making a key takes longer than all the rest.
    given = np.array([id(str), id(int), id(_ONE), n_features, id(keys), id(None)])
    run = _hash_row.bind(given, np.zeros(4, np.int64), np.zeros(16, np.uint8), examples=(0, 0))
    vars(run)["keys"] = keys  # The kernel has only the list's address.
    return run


@helper
def _checksum(item: int, given: Ints, size: Ints, is_label: bool) -> int:
    """Return the CRC-32 of an object's text, or -1 if its label may be another text."""
    text = new_text_of(item, given[0], given[1])
    if text == 0:
        return -1
    utf8, crc, traits = utf8_of(text, size), _ALL_BITS, 0
    for at in range(size[0]):
        crc = _CRC_STEPS[(crc ^ utf8[at]) & 255] ^ (crc >> 8)
        traits |= _TRAITS[utf8[at]]
    first = utf8[0] | _LOWER_CASE if size[0] > 0 else 0
    release(text)
    may_be_boolean = (size[0] == 4 and first == _T) or (size[0] == 5 and first == _F)
    is_odd = size[0] > LONGEST_LABEL or traits >= _ODD or traits == _SIGN or may_be_boolean
    return -1 if size[0] <= 0 or (is_label and is_odd) else crc ^ _ALL_BITS


@helper
def _write_name(slot: int, digits: Any) -> int:
    """Write a slot's name at the end of `digits`, and return where it starts."""
    start = len(digits)
    while slot or start == len(digits):
        start -= 1
        digits[start], slot = _ZERO + slot % 10, slot // 10
    digits[start - 1] = _PREFIX
    return start - 1


@row_kernel
def _hash_row(given: Ints, cursor: Ints, digits: Any, row: int, result: int) -> bool:
    cursor[0] = count = 0
    while next_item(row, cursor):
        seed = _checksum(cursor[1], given, cursor[3:], False)
        crc = _checksum(cursor[2], given, cursor[3:], True)
        if seed < 0 or crc < 0:
            return False
        slot = ((seed ^ crc) * HASH_FACTOR & _ALL_BITS) * given[3] >> 32
        key = list_item(given[4], slot)
        if key == given[5]:
            key = put_text(given[4], slot, digits[_write_name(slot, digits) :])
        count += 1
        if size_with(result, key, given[2]) != count:
            return False
    return True
