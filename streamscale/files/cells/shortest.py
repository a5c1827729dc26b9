"""Writes a float64 with the fewest digits that read back as the same number.

This is Giulietti's Schubfach method. The float's neighbours bound an interval, which is scaled by a
power of ten so that it holds one or two whole numbers, and at most one multiple of ten.

Eight bytes are written at once, so `text` must have `ROOM` bytes from where a number starts.
"""

import math
from typing import Any

import numpy as np
from numpy import uint64

from streamscale.files.cells.words import EACH_BYTE, put_byte, put_word
from streamscale.native import startup
from streamscale.native.compiler import helper, kernel
from streamscale.native.wide import leading_zeros, product

ROOM = 40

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


@helper
def _clear_digits(ten: Any, mantissa: Any, shift: Any) -> Any:
    """Return the digits from a single product, or 0 if it is too close to a tie to tell."""
    number = uint64(mantissa << shift)
    whole, fraction = product(ten[0], number)
    carry = product(ten[1], number)[0]
    fraction += carry
    whole += uint64(fraction < carry)
    last = whole % uint64(10)
    # These count in units of 2**-59. Each margin says how far a multiple of ten lies inside the
    # interval, and rounding has moved it by less than 4.
    past_ten = np.int64(last << uint64(59) | fraction >> uint64(5))
    reach = np.int64(ten[0] >> uint64(6 - shift))
    margin_below, margin_above = reach - past_ten, past_ten + reach - (10 << 59)
    past_half = np.int64(fraction >> uint64(5)) - (1 << 58)
    if abs(margin_below) < 4 or abs(margin_above) < 4 or abs(past_half) < 4:
        return 0
    shorter = np.int64(whole - last) + 10 * (margin_above > 0)
    nearest = np.int64(whole + (fraction >> uint64(63)))
    return shorter if (margin_below > 0) | (margin_above > 0) else nearest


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
    digits = _clear_digits(ten, mantissa, shift) if field and fraction else 0
    if digits:
        return digits, power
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
def _eight_digits(number: Any) -> Any:
    """Return a number below 10**8 with a digit in each byte, the first one lowest."""
    # Each step halves every group of digits. The factors divide by 10,000, by 100 and by 10.
    high = number * uint64(109_951_163) >> uint64(40)
    word = high | (number - high * uint64(10_000)) << uint64(32)
    high = word * uint64(5243) >> uint64(19) & uint64(0x0000007F0000007F)
    word = high | (word - high * uint64(100)) << uint64(16)
    high = word * uint64(103) >> uint64(10) & uint64(0x000F000F000F000F)
    return high | (word - high * uint64(10)) << uint64(8)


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
def write_float(text: Any, at: int, value: float, point: int) -> int:
    """Write a finite number, and return where it ends. From 1e-5 up to 1e16 it has no exponent."""
    bits = np.float64(value).view(uint64)
    put_byte(text, at, _MINUS)
    at += int(bits >= uint64(2**63))
    digits, power = 0, -16
    if value != 0.0:
        digits, power = _decimal(bits & uint64(2**63 - 1))
        is_short = digits < 10**16
        digits, power = digits * (1 + 9 * is_short), power - is_short
        while digits < 10**16:  # Only the tiniest floats have fewer than 16 digits here.
            digits, power = digits * 10, power - 1
    first, upper = uint64(digits) // uint64(10**16), uint64(digits) // uint64(10**8)
    middle = _eight_digits(upper - first * uint64(10**8))
    last = _eight_digits(uint64(digits) - upper * uint64(10**8))
    count = 17 - (leading_zeros(last) >> 3) if last else 9 - (leading_zeros(middle) >> 3)
    exponent = power + 16  # That of the first digit.
    is_plain = -5 <= exponent < 16
    # `zeros` come before the first digit, and `before` digits before the point. `shown >> 63` has
    # all bits set for a number below 1, which spares a branch that would often be mispredicted.
    shown = exponent * is_plain
    zeros, before = -shown & (shown >> 63), 1 + (shown & ~(shown >> 63))
    # The digits go one place too far, and those before the point then move back.
    put_word(text, at, _ZEROS)
    put_byte(text, at + zeros + 1, _ZERO + np.int64(first))
    put_word(text, at + zeros + 2, middle | _ZEROS)
    put_word(text, at + zeros + 10, last | _ZEROS)
    put_byte(text, at, _ZERO + np.int64(first) * (zeros == 0))
    for place in range(at + 1, at + before):
        put_byte(text, place, text[uint64(place + 1)])
    put_byte(text, at + before, point)
    if is_plain:
        return at + 1 + (zeros + count if zeros + count > before else before + 1)
    at += count + (count > 1)
    put_byte(text, at, _E)
    put_byte(text, at + 1, _MINUS if exponent < 0 else _PLUS)
    return write_whole(text, at + 2, abs(exponent))


def text_of(value: float) -> str:
    """Return what `write_float` writes. Python's own form has an exponent from 1e-5 down."""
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
