"""Finds where the tokens of strict JSON end. A function returns BAD if its token is not there.

Eight zero bytes must follow the text. No token can hold one, so no loop needs to test for the end.
"""

import math
from typing import Any

from numpy import uint64

from streamscale.files.cells.words import byte_at, word_at
from streamscale.native.compiler import helper

BAD = -1
QUOTE, COMMA, OPEN, CLOSE, LIST, BACKSLASH, MINUS = b'",{}[\\-'
_COLON, _POINT, _PLUS, _ZERO, _E, _U = b":.+0eu"
NULL, _NAN, _TRUE, _FALSE = (
    int.from_bytes(word, "little") for word in (b"null", b"NaN", b"true", b"false")
)
_ESCAPES = tuple(b'"\\/bfnrt')
_LONGEST_NUMBER = 400  # Python refuses a very long integer.


@helper
def past_spaces(data: Any, at: int) -> int:
    while byte_at(data, at) <= 32 and 1 << byte_at(data, at) & (1 << 32 | 1 << 13 | 3 << 9):
        at += 1
    return at


@helper
def is_digit(byte: int) -> bool:
    return bool(uint64(byte - _ZERO) <= uint64(9))


@helper
def starts_number(data: Any, at: int) -> bool:
    return byte_at(data, at) == MINUS or is_digit(byte_at(data, at))


@helper
def _past_digits(data: Any, at: int) -> int:
    start = at
    while is_digit(byte_at(data, at)):
        at += 1
    return at if at > start else BAD


@helper
def number_end(data: Any, start: int) -> int:
    at = start + (byte_at(data, start) == MINUS)
    at = at + 1 if byte_at(data, at) == _ZERO else _past_digits(data, at)
    if at != BAD and byte_at(data, at) == _POINT:
        at = _past_digits(data, at + 1)
    if at != BAD and byte_at(data, at) | 32 == _E:
        sign = byte_at(data, at + 1)
        at = _past_digits(data, at + 1 + (sign in (MINUS, _PLUS)))
    return at if at - start < _LONGEST_NUMBER else BAD


@helper
def is_strict(data: Any, start: int, end: int) -> bool:
    """Tell whether a number that `read_number` took is JSON too, as 01, .5 and 1. are not."""
    first = start + (byte_at(data, start) == MINUS)
    at = _past_digits(data, first)
    if at == BAD or (byte_at(data, first) == _ZERO and at > first + 1):
        return False
    has_fraction = byte_at(data, at) != _POINT or is_digit(byte_at(data, at + 1))
    return bool(has_fraction and end - start < _LONGEST_NUMBER)


@helper
def is_short_strict(data: Any, start: int, end: int) -> bool:
    """Tell the same of a number that `read_short` took, without a branch to mispredict."""
    first = start + (byte_at(data, start) == MINUS)
    is_padded = (byte_at(data, first) == _ZERO) & is_digit(byte_at(data, first + 1))
    return not is_padded | (byte_at(data, end - 1) == _POINT)


@helper
def string_end(data: Any, at: int) -> int:
    if byte_at(data, at) != QUOTE:
        return BAD
    at += 1
    while byte_at(data, at) != QUOTE:
        if byte_at(data, at) < 32:
            return BAD
        if byte_at(data, at) == BACKSLASH:
            at += 1
            if byte_at(data, at) == _U:
                for place in range(at + 1, at + 5):
                    byte = byte_at(data, place)
                    if not (is_digit(byte) or 97 <= byte | 32 <= 102):
                        return BAD
            elif byte_at(data, at) not in _ESCAPES:
                return BAD
        at += 1
    return at + 1


@helper
def word_end(data: Any, at: int) -> tuple[int, float]:
    """Read null, NaN, true or false, and return its value as a number too."""
    word = word_at(data, at)
    if word & uint64(2**32 - 1) == uint64(_TRUE):
        return at + 4, 1.0
    if word & uint64(2**40 - 1) == uint64(_FALSE):
        return at + 5, 0.0
    if word & uint64(2**32 - 1) == uint64(NULL):
        return at + 4, math.nan
    return at + 3 if word & uint64(2**24 - 1) == uint64(_NAN) else BAD, math.nan


@helper
def past_colon(data: Any, at: int) -> int:
    """Return where a key's value starts, given the key's end."""
    if at == BAD:
        return BAD
    at = past_spaces(data, at)
    return past_spaces(data, at + 1) if byte_at(data, at) == _COLON else BAD


@helper
def value_end(data: Any, at: int) -> int:
    """Return the end of any value. The bits of `nest` are a stack of the open brackets."""
    nest, wants_value = 1, True  # After the leading 1, an object is a 1 and a list is a 0.
    while at != BAD and (wants_value or nest > 1):
        at = past_spaces(data, at)
        byte, wants_key = byte_at(data, at), False
        if not wants_value:
            if byte == COMMA:
                at, wants_value, wants_key = at + 1, True, nest & 1 == 1
            else:
                at, nest = at + 1 if byte == (OPEN if nest & 1 else LIST) + 2 else BAD, nest >> 1
        elif byte in (OPEN, LIST):
            if nest >> 60:
                return BAD
            at, nest = past_spaces(data, at + 1), nest << 1 | (byte == OPEN)
            wants_value = byte_at(data, at) != byte + 2  # In ASCII, that is the closing bracket.
            wants_key = wants_value and byte == OPEN
        elif byte == QUOTE:
            at, wants_value = string_end(data, at), False
        elif starts_number(data, at):
            at, wants_value = number_end(data, at), False
        else:
            at, wants_value = word_end(data, at)[0], False
        if wants_key:
            at = past_colon(data, string_end(data, past_spaces(data, at)))
    return at
