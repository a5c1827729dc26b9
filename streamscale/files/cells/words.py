"""Reads text as 64-bit words, so that kernels can test eight bytes at once."""

from typing import Any

import numpy as np
from numpy import uint64

from streamscale.native.compiler import helper

EACH_BYTE = uint64(0x0101010101010101)  # Multiplying a byte by this repeats it eight times.
TOP_BITS = uint64(0x8080808080808080)


@helper
def byte_at(data: Any, at: int) -> Any:
    return np.int64(data[uint64(at)])  # numba tests only a signed index for being negative.


@helper
def word_at(data: Any, at: int) -> Any:
    """Return eight bytes with the first one lowest. LLVM turns the loop into a single load."""
    word = uint64(0)
    for index in range(8):
        word |= uint64(byte_at(data, at + index)) << uint64(8 * index)
    return word


@helper
def first_nonzero_byte(word: Any) -> int:
    """Return the index of the lowest byte that is not zero, or 8 if there is none."""
    zeros, count = (word - uint64(1)) & ~word, 0  # It has a 1 for each of the trailing zeros.
    while zeros:  # LLVM turns a loop of exactly this form into one instruction that counts bits.
        zeros &= zeros - uint64(1)
        count += 1
    return count >> 3


@helper
def find_byte(word: Any, byte: int) -> int:
    """Return the index of the lowest byte that equals `byte`, or 8 if there is none."""
    word ^= EACH_BYTE * uint64(byte)
    return first_nonzero_byte((word - EACH_BYTE) & ~word & TOP_BITS)


@helper
def put_byte(text: Any, at: int, byte: Any) -> None:
    text[uint64(at)] = byte


@helper
def put_word(text: Any, at: int, word: Any) -> None:
    """Write eight bytes, the lowest first. LLVM turns the loop into a single store."""
    for index in range(8):
        text[uint64(at + index)] = word >> uint64(8 * index)


@helper
def put_bytes(text: Any, at: int, data: Any, start: int, stop: int) -> int:
    """Copy some bytes, and up to eight more. Return where they end."""
    put_word(text, at, word_at(data, start))
    for place in range(8, stop - start, 8):
        put_word(text, at + place, word_at(data, start + place))
    return at + stop - start
