"""Parses decimal text to the nearest float64, eight digits at a time.

A number is read as a whole mantissa and a power of ten. If both are exact as floats, one division
or product rounds correctly (Clinger's case). Otherwise 128 bits of the power of five decide, as in
Lemire's "Number parsing at a gigabyte per second".

Eight bytes are read at once, so `data` must have at least eight more after a number's last one.
"""

import math
from typing import Any

import numpy as np
from numpy import uint64

from streamscale.files.cells.words import EACH_BYTE, TOP_BITS, byte_at, first_nonzero_byte, word_at
from streamscale.native.compiler import helper
from streamscale.native.wide import leading_zeros, product

_LEAST_POWER, _MOST_POWER = -326, 308
_MOST_DIGITS = 19  # This many digits always fit in a 64-bit word.
_MINUS, _PLUS, _ZERO, _E = b"-+0e"


def _top_bits(power: int) -> tuple[int, int]:
    """Return the first 128 bits of 5**power, as two words."""
    five = 5 ** abs(power)
    size = five.bit_length()
    bits = (five << 128) >> size if power >= 0 else (1 << size + 127) // five + (power >= -27)
    return bits >> 64, bits % 2**64


_FIVES = np.array([_top_bits(q) for q in range(_LEAST_POWER, _MOST_POWER + 1)], uint64)
_TENS = np.array([10**power for power in range(9)], uint64)
_SIGNED_TENS = np.outer(_TENS, [1.0, -1.0]).ravel()
_TO_THE_TOP = np.array([256 ** (8 - count) % 2**64 for count in range(9)], uint64)
_EXACT_TENS = np.array([float(10**power) for power in range(23)])


@helper
def _digits_at(data: Any, at: int) -> tuple[int, Any]:
    """Return how many of the eight bytes from `at` on are leading digits, and their value."""
    word = word_at(data, at) ^ EACH_BYTE * uint64(_ZERO)
    # Adding 118 sets the top bit of a byte that is above 9, and so is not a digit.
    count = first_nonzero_byte((word | (word + EACH_BYTE * uint64(118))) & TOP_BITS)
    word *= _TO_THE_TOP[uint64(count)]
    # Each step joins neighbours: digits into pairs, pairs into fours, and fours into the whole.
    word = word * uint64(10 << 8 | 1) >> uint64(8) & uint64(0x00FF00FF00FF00FF)
    word = word * uint64(100 << 16 | 1) >> uint64(16) & uint64(0x0000FFFF0000FFFF)
    return count, word * uint64(10_000 << 32 | 1) >> uint64(32)


@helper
def _with_digits(data: Any, at: int, mantissa: Any) -> tuple[int, Any]:
    """Append the digits that start at `at` to a mantissa, modulo 2**64. Return their end too."""
    count = 8
    while count == 8:
        count, value = _digits_at(data, at)
        at, mantissa = at + count, mantissa * _TENS[uint64(count)] + value
    return at, mantissa


@helper
def read_short(data: Any, at: int, point: int) -> tuple[int, float, bool]:
    """Read up to eight digits before a point and seven after it. Return where they end, their
    value, and whether the number had that form."""
    is_negative = byte_at(data, at) == _MINUS
    at += is_negative
    before, mantissa = _digits_at(data, at)
    at, after = at + before, 0
    if byte_at(data, at) == point:
        after, fraction = _digits_at(data, at + 1)
        at, mantissa = at + after + 1, mantissa * _TENS[uint64(after)] + fraction
    value = np.int64(mantissa) / _SIGNED_TENS[uint64(2 * after + is_negative)]
    return at, value, before > 0 and after < 8


@helper
def _nearest(mantissa: Any, power: int) -> float:
    """Return mantissa * 10**power, or NaN unless that is a normal float. `mantissa` is not 0."""
    if not _LEAST_POWER <= power <= _MOST_POWER:
        return math.nan
    five, spare = _FIVES[power - _LEAST_POWER], leading_zeros(mantissa)
    mantissa <<= uint64(spare)
    high, low = product(mantissa, five[0])
    if high & uint64(511) == uint64(511):  # Only then can the power's second word matter.
        carry = product(mantissa, five[1])[0]
        low += carry
        high += uint64(low < carry)
    top = high >> uint64(63)
    bits = high >> top + uint64(9)  # This keeps one bit more than a float has, for rounding.
    if low <= uint64(1) and -4 <= power <= 23 and bits << top + uint64(9) == high:
        bits -= uint64(bits & uint64(3) == uint64(1))  # Exactly halfway goes to the even side.
    exponent = (217_706 * power >> 16) + 1086 + np.int64(top) - spare  # 217706 is log2(10) << 16.
    if not 0 < exponent < 2046:
        return math.nan
    # The mantissa's leading bit, and any carry from rounding, add themselves to the exponent.
    bits = (uint64(exponent - 1) << uint64(52)) + (bits + uint64(1) >> uint64(1))
    return float(uint64(bits).view(np.float64))


@helper
def _first_digits(data: Any, start: int, stop: int) -> tuple[Any, int]:
    """Return as many significant digits as fit in a word, and how many are left out."""
    mantissa, taken = uint64(0), 0
    for at in range(start, stop):
        if 0 <= data[at] - _ZERO <= 9:
            if taken < _MOST_DIGITS:
                mantissa = mantissa * uint64(10) + uint64(data[at] - _ZERO)
            taken += mantissa > 0  # type: ignore[assignment]
    return mantissa, taken - _MOST_DIGITS if taken > _MOST_DIGITS else 0


@helper
def read_number(data: Any, start: int, point: int) -> tuple[int, float]:
    """Return where a number ends, and its value. That is NaN if there is no number, or if it is
    one of the few that need a slower method."""
    first = byte_at(data, start)
    start += (first == _MINUS) | (first == _PLUS)
    at, mantissa = _with_digits(data, start, uint64(0))
    count, power, dropped = at - start, 0, 0
    if byte_at(data, at) == point:
        end, mantissa = _with_digits(data, at + 1, mantissa)
        count, power, at = count + end - at - 1, at + 1 - end, end
    if count == 0:
        return at, math.nan
    if count > _MOST_DIGITS:
        mantissa, dropped = _first_digits(data, start, at)
        power += dropped
    if byte_at(data, at) | 32 == _E:
        sign = byte_at(data, at + 1)
        start = at + 1 + ((sign == _MINUS) | (sign == _PLUS))
        at, exponent = _with_digits(data, start, uint64(0))
        if not 0 < at - start < 8:
            return at, math.nan
        power += -np.int64(exponent) if sign == _MINUS else np.int64(exponent)  # type: ignore[assignment]
    if count <= 15 and -22 <= power <= 22:
        value = float(np.int64(mantissa))
        value = value / _EXACT_TENS[-power] if power <= 0 else value * _EXACT_TENS[power]
    elif mantissa == uint64(0):
        value = 0.0
    else:
        value = _nearest(mantissa, power)
        if dropped and value != _nearest(mantissa + uint64(1), power):
            value = math.nan
    return at, value * (1 - 2 * (first == _MINUS))
