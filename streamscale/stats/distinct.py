"""An estimate of how many distinct values a column has, which holds none of them.

It is a HyperLogLog sketch with Ertl's estimator. Each value is hashed to one register, which keeps
only the most leading zeros that a hash has had. There are few registers on purpose: the estimate is
within about 10%, and a great many values agree with any one sketch.
"""

import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from streamscale.storage import Document, checked_floats, require, saved_floats

_REGISTERS, _BITS = 128, 32


def _checksum(label: str) -> int:
    return zlib.crc32(label.encode(errors="surrogatepass"))


def _mixed(sums: Any) -> Any:
    """Return the hash of one checksum or of an array of them. Similar texts have related sums."""
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        sums = sums * factor & 0xFFFFFFFFFFFFFFFF
        sums ^= sums >> 31
    return sums


def hashes_of(labels: Iterable[str]) -> Any:
    """Return a hash of each label, which is the same in every process."""
    return _mixed(np.fromiter(map(_checksum, labels), np.uint64))


def sketch_of(labels: Iterable[str]) -> bytes:
    hashes = hashes_of(labels)
    _, lengths = np.frexp((hashes >> np.uint64(64 - _BITS)).astype(np.float64))
    registers = np.zeros(_REGISTERS, np.uint8)
    np.maximum.at(registers, hashes % _REGISTERS, (_BITS + 1 - lengths).astype(np.uint8))
    return registers.tobytes()


class Distinct(NamedTuple):
    """The number starts out exact, and then grows in proportion to the sketch's own estimate."""

    number: float
    sketch: bytes

    def covers(self, label: str) -> bool:
        """Tell quickly whether a label would leave the sketch as it is, as nearly all do."""
        hashed = _mixed(_checksum(label))
        zeros = _BITS - (hashed >> (64 - _BITS)).bit_length()
        return bool(zeros < self.sketch[hashed % _REGISTERS])

    def including(self, *sketches: bytes) -> "Distinct":
        union = bytes(map(max, self.sketch, *sketches))
        return Distinct(self.number * (_size_of(union) / _size_of(self.sketch)), union)

    def export(self) -> Document:
        return {"distinct": self.number, "sketch": list(self.sketch)}

    @classmethod
    def restored(cls, saved: Document) -> "Distinct":
        (number,) = checked_floats([saved["distinct"]], "distinct", 1).tolist()
        registers = saved_floats(saved, "sketch", _REGISTERS)
        require(
            number >= 0 and np.isin(registers, range(_BITS + 2)).all(), "a sketch is impossible"
        )
        return cls(number, registers.astype(np.uint8).tobytes())


def _size_of(sketch: bytes) -> float:
    """Return the estimate, but for a constant factor.

    This is the improved raw estimator of Ertl, "New cardinality estimation algorithms for
    HyperLogLog sketches" (2017): one over the sum of 2 ** -zeros, in which the empty registers
    count as the series that he calls sigma.
    """
    empty = sketch.count(0) / _REGISTERS
    for_empty = empty + sum(empty ** (2 << k) * 2**k for k in range(12))
    return 1 / float(_REGISTERS * for_empty + sum(0.5**zeros for zeros in sketch if zeros))
