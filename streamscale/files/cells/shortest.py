"""Writes a float64 with the fewest digits that read back as the same number.

This is Giulietti's Schubfach method. The float's neighbours bound an interval, which is scaled by a
power of ten so that it holds one or two whole numbers, and at most one multiple of ten.
Most numbers need only float arithmetic for that, which the processor does for several at once. So
the digits of a run of rows are found first, and then written to their places.

Eight bytes are written at once, so `text` must have `ROOM` bytes from where a number starts.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import uint32, uint64

from streamscale.arrays import Floats
from streamscale.files.cells.words import EACH_BYTE, byte_at, put_byte, put_word
from streamscale.native import startup
from streamscale.native.compiler import helper, kernel
from streamscale.native.wide import leading_zeros, product

ROOM, RUN = 40, 64

_LEAST_POWER, _MOST_POWER = -292, 324
_MINUS, _PLUS, _ZERO, _E = b"-+0e"
_ZEROS = EACH_BYTE * uint64(_ZERO)
_EXACT_TENS = np.array([10.0**power for power in range(23)])  # No float64 holds a higher one.


def _mantissa_of_ten(power: int) -> tuple[int, int]:
    """Return the first 128 bits of 10**power, rounded up, as two words."""
    ten = 10 ** abs(power)
    size = ten.bit_length()
    bits = -(-(ten << 128) >> size) if power >= 0 else -(-(1 << size + 127) // ten)
    return bits >> 64, bits % 2**64


_MANTISSAS_OF_TENS = np.array(
    [_mantissa_of_ten(q) for q in range(_LEAST_POWER, _MOST_POWER + 1)], uint64
)


@helper
def _scaled(ten: Any, number: Any) -> Any:
    """Return the top word of a product. Its last bit is set if anything was cut off."""
    high, low = product(ten[0], number)
    carry = product(ten[1], number)[0]
    low += carry
    return (high + uint64(low < carry)) | uint64(low > uint64(1))


# By the bits of a float's exponent, the power of ten that scales it, or NaN if that is not exact.
_POWERS = -((np.arange(2048) - 1075) * 1_262_611 >> 22)
_SCALES = np.where((_POWERS >= 0) & (_POWERS <= 22), _EXACT_TENS[_POWERS.clip(0, 22)], np.nan)
_BIAS = 400  # It is added to an exponent, because only unsigned shifts have vector instructions.


class Spelled(NamedTuple):
    """The digits of a run of rows, which are few enough to stay in the processor's cache."""

    words: Any  # For each column, a run of each of the three results of `_in_words`.
    fours: Any  # The same memory, in halves of words.
    scales: Floats  # For the column at hand.

    @classmethod
    def room_for(cls, n_columns: int) -> "Spelled":
        words = np.empty((n_columns, 3 * RUN), uint64)
        return cls(words, words.view(uint32), np.empty(RUN))


@helper
def _halves(number: float) -> tuple[Any, Any]:
    """Return the first 26 bits of a float, and the rest."""
    high = uint64(np.float64(number).view(uint64) & uint64(2**64 - 2**27)).view(np.float64)
    return high, number - high


@helper
def _whole(number: float) -> Any:
    """Convert a whole number below 2**32, in a way that has vector instructions."""
    return np.float64(number + 2.0**52).view(uint64) & uint64(2**32 - 1)


@helper
def _clear_digits(signed: float, ten: float) -> tuple[Any, Any, Any]:
    """Return what `_in_words` does, but with a head of 0 for a number that is very large, very
    small, a power of two, or too close to a tie. There is no branch, so that this is vectorized.

    The digits of `signed * ten` are split into the first nine, `upper`, and the `rest`. Any number
    within `reach` of the rest reads back as the same float, so a multiple of ten there is shorter.
    """
    bits, value = np.float64(signed).view(uint64), abs(signed)
    field = bits & uint64(2047 << 52)
    (high, low), (ten_high, ten_low) = _halves(value), _halves(ten)
    is_short = value * ten < 1e16
    upper = np.floor(value * ten * (1e-7 if is_short else 1e-8))
    # The first three products are exact, so `rest` is off by less than 1e-5.
    rest = high * ten_high - upper * (1e7 if is_short else 1e8) + high * ten_low + low * ten
    reach = uint64(field).view(np.float64) * 2.0**-53 * ten
    shorter, nearest = np.rint(rest * 0.1) * 10, np.rint(rest)
    margin = reach - abs(rest - shorter)
    lower = (shorter if margin > 0 else nearest) * (10.0 if is_short else 1.0)
    upper, lower = upper + (1.0 if lower >= 1e8 else 0.0), lower - (1e8 if lower >= 1e8 else 0.0)
    is_clear = (abs(margin) > 1e-4) & (abs(rest - nearest) < 0.4999)
    is_clear &= (upper >= 1e8) & (upper < 1e9) & (lower >= 0) & (bits << uint64(12) != uint64(0))
    power = (field >> uint64(52)) * uint64(1_262_611) + uint64((_BIAS << 22) - 1075 * 1_262_611)
    exponent = (power >> uint64(22)) + uint64(15 if is_short else 16)
    head, middle, last = _in_words(bits, _whole(upper), _whole(lower), exponent)
    return head if is_clear else uint64(0), middle, last


@helper
def _decimal(bits: Any) -> tuple[Any, Any]:
    """Return the digits and the power of ten of a float above 0. The digits may end in zeros."""
    field, fraction = np.int64(bits >> uint64(52)), np.int64(bits & uint64(2**52 - 1))
    mantissa, exponent = (fraction | 1 << 52, field - 1075) if field else (fraction, -1074)
    is_lopsided = fraction == 0 and field > 1  # Below a power of two, floats lie twice as close.
    # These constants are log10(2), log10(4 / 3) and log2(10) as fixed-point numbers.
    power = (exponent * 1_262_611 - is_lopsided * 524_031) >> 22
    shift, ten = (
        exponent + (-power * 1_741_647 >> 19) + 1,
        _MANTISSAS_OF_TENS[uint64(-power - _LEAST_POWER)],
    )
    # The float and the ends of the interval that rounds to it, in quarters of the last digit. Ties
    # round to an even mantissa, so with an odd one the ends themselves are left out.
    is_odd = mantissa & 1
    value = np.int64(_scaled(ten, uint64(4 * mantissa << shift)))
    lower = np.int64(_scaled(ten, uint64((4 * mantissa - 2 + is_lopsided) << shift))) + is_odd
    upper = np.int64(_scaled(ten, uint64((4 * mantissa + 2) << shift))) - is_odd
    below = value >> 2
    fits_below, fits_above = lower <= 4 * below, 4 * below + 4 <= upper
    is_nearer_above = (value & 3) + (below & 1) > 2
    digits = below + (fits_above if fits_below != fits_above else is_nearer_above)
    tens = np.int64(uint64(below) // uint64(10)) * 10
    fits_below, fits_above = lower <= 4 * tens, 4 * tens + 40 <= upper
    has_shorter = (fits_below != fits_above) & (below >= 10)
    return tens + 10 * fits_above if has_shorter else digits, power


@helper
def _in_fours(number: Any) -> Any:
    """Return a number below 10**8 with four digits in each half of a word, the first ones lower."""
    high = number * uint64(109_951_163) >> uint64(40)  # This divides by 10,000.
    return high | (number - high * uint64(10_000)) << uint64(32)


@helper
def _in_bytes(number: Any) -> Any:
    """Return a number below 10,000 with a digit in each byte, the first one lowest."""
    # Each step halves every group of digits. The factors divide by 100 and by 10.
    high = uint32(number * uint32(5243)) >> uint32(19)
    word = uint32(high | (number - high * uint32(100)) << uint32(16))
    high = uint32(word * uint32(103)) >> uint32(10) & uint32(0x000F000F)
    return high | (word - high * uint32(10)) << uint32(8)


@helper
def _in_words(bits: Any, upper: Any, lower: Any, exponent: Any) -> tuple[Any, Any, Any]:
    """Return 9 and 8 digits as three words. The head has the sign, exponent and first digit."""
    first = upper * uint64(1_441_151_881) >> uint64(57)  # This divides by 10**8.
    middle = upper - first * uint64(10**8) & uint64(2**32 - 1)
    return bits & uint64(2**63) | exponent << uint64(8) | first, _in_fours(middle), _in_fours(lower)


@helper
def _any_digits(value: float) -> tuple[Any, Any, Any]:
    bits, digits, power = np.float64(value).view(uint64), 0, -16
    if value != 0.0:
        digits, power = _decimal(bits & uint64(2**63 - 1))
        while digits < 10**16:
            digits, power = digits * 10, power - 1
    return _in_words(
        bits, uint64(digits // 10**8), uint64(digits % 10**8), uint64(power + 16 + _BIAS)
    )


@helper
def write_whole(text: Any, at: int, number: int) -> int:
    """Write a whole number from 0 up, and return where it ends."""
    end, rest = at + 1, number // 10
    while rest:
        end, rest = end + 1, rest // 10
    for place in range(end - 1, at - 1, -1):
        put_byte(text, place, _ZERO + number % 10)
        number //= 10
    return end


@helper
def spell(columns: Floats, start: int, spelled: Spelled) -> None:
    """Find the digits of the run of rows from `start` on."""
    for column in range(len(spelled.words)):
        values, scales = columns[column, start:][:RUN], spelled.scales
        words, fours = spelled.words[column], spelled.fours[column]
        for row in range(len(values)):
            scales[row] = _SCALES[np.float64(abs(values[row])).view(uint64) >> uint64(52)]
        for row in range(len(values)):
            found = _clear_digits(values[row], scales[row])
            words[row], words[RUN + row], words[2 * RUN + row] = found
        for row in range(len(values)):
            if not words[row] and math.isfinite(values[row]):
                words[row], words[RUN + row], words[2 * RUN + row] = _any_digits(values[row])
        for place in range(2 * RUN, 6 * RUN):
            fours[place] = _in_bytes(fours[place])


@helper
def write_spelled(text: Any, at: int, words: Any, row: Any, point: int) -> int:
    """Write a number of the run that was spelled last, unless it is not finite, and return where it
    ends. From 1e-5 up to 1e16 it has no exponent."""
    head, middle, last = (
        words[row & RUN - 1],
        words[RUN + (row & RUN - 1)],
        words[2 * RUN + (row & RUN - 1)],
    )
    if not head:
        return at
    put_byte(text, at, _MINUS)
    at += int(np.int64(head >> uint64(63)))
    exponent = int(np.int64(head) >> 8 & 1023) - _BIAS
    count = 17 - (leading_zeros(last) >> 3) if last else 9 - (leading_zeros(middle) >> 3)
    is_usual = uint64(-exponent) <= uint64(5)
    zeros: Any = -exponent * is_usual  # So many come before the first digit.
    put_word(text, at, _ZEROS)
    put_byte(text, at + zeros + 1, head | _ZEROS)
    put_byte(text, at, head * uint64(zeros == 0) | _ZEROS)
    put_byte(text, at + 1, point)
    put_word(text, at + zeros + 2, middle | _ZEROS)
    put_word(text, at + zeros + 10, last | _ZEROS)
    if is_usual:
        return at + 1 + (zeros + count if zeros + count > 1 else 2)
    if 0 < exponent < 16:
        for place in range(at + 1, at + 1 + exponent):
            put_byte(text, place, byte_at(text, place + 1))
            put_byte(text, place + 1, point)
        return at + 1 + (count if count > exponent + 1 else exponent + 2)
    at += count + (count > 1)
    put_byte(text, at, _E)
    put_byte(text, at + 1, _MINUS if exponent < 0 else _PLUS)
    return write_whole(text, at + 2, abs(exponent))


def text_of(value: float) -> str:
    """Return what `write_spelled` writes. Python's own form has an exponent from 1e-5 down."""
    digits, _, exponent = repr(value).partition("e")
    if exponent == "-05":
        return ("-0.0000" if value < 0 else "0.0000") + digits.lstrip("-").replace(".", "")
    return f"{digits}e{int(exponent):+}" if exponent else digits


def with_short_digits(values: Any) -> Any:
    """Return float32 values as the float64 ones that have their digits: 0.1, not 0.10000000149."""
    wide = values.astype(np.float64)
    is_small = startup.prefers_python(_shorten, 1e-5 * len(wide))
    (startup.interpreted(_shorten) if is_small else _shorten)(wide)
    return wide


@kernel
def _shorten(values: Any) -> None:
    """A float32 has from 6 to 9 digits. Very large and very small ones keep more than they need."""
    for at in range(len(values)):
        value = values[at]
        if not 1e-13 < abs(value) < 1e22:
            continue
        # This is the power of ten of the first digit, or one less.
        exponent = (math.frexp(value)[1] - 1) * 1_262_611 >> 22
        for places in range(4 - exponent, 9 - exponent):
            ten = _EXACT_TENS[abs(places)]
            rounded = np.rint(value * ten) / ten if places >= 0 else np.rint(value / ten) * ten
            if np.float32(rounded) == np.float32(value):
                values[at] = rounded
                break
