"""Writes JSON Lines again without parsing them, with new numbers or with new keys at the end."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from streamscale.arrays import Floats, Ints, Records
from streamscale.files.cells import shortest
from streamscale.files.cells.words import byte_at, put_byte, put_word
from streamscale.files.json.grammar import BACKSLASH, COMMA, NULL, QUOTE
from streamscale.files.json.kernel import PLACE
from streamscale.files.json.values import dump
from streamscale.native.compiler import kernel

_COLON, _POINT, _SPACE, _LF = b":. \n"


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
    endings: Sequence[
        dict[str, Any]
    ] = ()  # The keys and values that each gains. All gain the same keys.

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
        text = _spliced(self.records.text, self.records.values, self.results)
        if not self.endings:
            return text.data
        columns = {key: [ending[key] for ending in self.endings] for key in self.endings[0]}
        return b"\n".join([*_extended(text, columns), b""])


def with_fields(records: list[bytes], columns: Mapping[str, list[Any]]) -> list[bytes]:
    """Return records that the JSON kernel has accepted, with new keys at their ends."""
    return _extended(_spliced(b"\0".join(records), np.empty(0, PLACE), np.empty((0, 0))), columns)


def _spliced(records: bytes, values: Records, results: Floats) -> Any:
    data = np.frombuffer(records.rstrip(b"\0") + b"\0", np.uint8)
    text = np.empty(2 * len(data) + 24 * len(values) + shortest.ROOM, np.uint8)
    return text[: _splice(data, values, results, text)]


def _extended(text: Any, columns: Mapping[str, list[Any]]) -> list[bytes]:
    lines = text.tobytes().splitlines()
    starts = [b"{" if line == b"{}" else line[:-1] + b", " for line in lines]
    keys = (_written(key).replace(b"%", b"%%") for key in columns)
    template = b"%b" + b", ".join(key + b": %b" for key in keys) + b"}"
    return [template % parts for parts in zip(starts, *map(_texts, columns.values()), strict=True)]


def _texts(column: list[Any]) -> list[bytes]:
    if set(map(type, column)) == {float} and np.isfinite(column).all():
        return [b"%r" % number for number in column]
    return list(map(functools.lru_cache(None, typed=True)(_written), column))  # Labels repeat.


def _written(value: Any) -> bytes:
    return dump(value).encode(errors="backslashreplace")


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
                put_word(text, at, uint64(NULL))
                at += 4
    return at
