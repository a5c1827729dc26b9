"""Writes JSON Lines again without parsing them, with new numbers or with new keys at the end."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from streamscale.arrays import Floats, Ints, Records
from streamscale.files.cells import shortest
from streamscale.files.cells.words import byte_at, put_byte, put_word
from streamscale.files.json.grammar import BACKSLASH, COMMA, QUOTE
from streamscale.files.json.values import dump
from streamscale.native.compiler import kernel

_COLON, _POINT, _SPACE, _LF = b":. \n"
_NULL = int.from_bytes(b"null", "little")


class RecordText(NamedTuple):
    """Records that the JSON kernel has accepted, and where it found the features' values."""

    text: bytes  # A zero byte follows each record.
    values: Records  # In the order of the text, the `start`, `stop`, `record` and `index` of each.
    keys: tuple[str, ...]  # Of the features, by their index.
    n_records: int

    def lines(self) -> list[bytes]:
        return self.text.split(b"\0")[: self.n_records]

    def only(self, records: Ints) -> "RecordText":
        """Return some of the records. Their features' values can no longer be replaced."""
        lines = self.lines()
        return RecordText(
            b"\0".join([lines[at] for at in records.tolist()]), self.values[:0], (), len(records)
        )


class Splice(NamedTuple):
    records: RecordText
    results: Floats  # It has a row for each feature.
    endings: Sequence[dict[str, Any]] = ()  # The keys and values that each record gains.

    @classmethod
    def adding(cls, records: RecordText, endings: Sequence[dict[str, Any]]) -> "Splice":
        """Leave every value as it is, and add keys that no record has yet."""
        return cls(records._replace(values=records.values[:0]), np.empty((0, 0)), endings)

    @classmethod
    def of(cls, records: RecordText, results: Mapping[str, Floats]) -> "Splice | None":
        """Return None if a key would have to be added to a record, as when it is imputed."""
        if results.keys() != set(records.keys) or not results:
            return None
        matrix, values = (
            np.array([results[key] for key in records.keys], np.float64),
            records.values,
        )
        if len(values) < matrix.size:  # Some records lack a key.
            is_written = np.isnan(matrix)
            is_written[values["index"], values["record"]] = True
            if not is_written.all():
                return None
        return cls(records, matrix)

    def text(self) -> Any:
        data, values = (
            np.frombuffer(self.records.text.rstrip(b"\0") + b"\0", np.uint8),
            self.records.values,
        )
        text = np.empty(2 * len(data) + 24 * len(values) + shortest.ROOM, np.uint8)
        text = text[: _splice(data, values, self.results, text)]
        if not self.endings:
            return text.data
        return b"".join(map(_extended, text.tobytes().splitlines(), self.endings))


def _extended(line: bytes, ending: dict[str, Any]) -> bytes:
    pairs = dump(ending)[1:].encode(errors="backslashreplace")
    return b"".join([line[:-1], b", " if ending and line != b"{}" else b"", pairs, b"\n"])


@kernel
def _splice(data: Any, values: Records, results: Floats, text: Any) -> int:
    """Return where the text ends. It has the spaces that `values.dump` would give it."""
    source, at = 0, 0
    for turn in range(len(values) + 1):
        stop = values[turn].start if turn < len(values) else len(data)
        while source < stop:
            byte = byte_at(data, source)
            put_byte(text, at, byte or _LF)
            source, at = source + 1, at + (byte > _SPACE or byte == 0)
            if byte == QUOTE:
                byte, is_escaped = 0, False
                while byte != QUOTE or is_escaped:
                    is_escaped, byte = byte == BACKSLASH and not is_escaped, byte_at(data, source)
                    put_byte(text, at, byte)
                    source, at = source + 1, at + 1
            elif byte in (COMMA, _COLON):
                put_byte(text, at, _SPACE)
                at += 1
        if turn < len(values):
            found = values[turn]
            result, source = results[uint64(found.index), uint64(found.record)], found.stop
            if result == result:
                at = shortest.write_float(text, at, result, _POINT)
            else:
                put_word(text, at, uint64(_NULL))
                at += 4
    return at
