"""Writes JSON Lines again without parsing them, with results in place of values or at the end."""

import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from streamscale.arrays import Floats, Ints, Records
from streamscale.files.cells import shortest
from streamscale.files.cells.words import byte_at, put_byte, put_bytes, put_word
from streamscale.files.json.grammar import BACKSLASH, COMMA, NULL, QUOTE
from streamscale.files.json.kernel import PLACE
from streamscale.files.json.values import dump
from streamscale.native.compiler import helper, kernel
from streamscale.table.outputs import Indicators

_COLON, _POINT, _SPACE, _LF, _ONE = b":. \n1"
# The one-hot fields that replace a key lie in a fixed text, as zeros, from `start` to `stop`. From
# `first` on, another array says how far before `stop` each zero is.
_FIELDS = np.dtype([(name, np.int64) for name in ("start", "stop", "first")])


class RecordText(NamedTuple):
    """Records that the JSON kernel has accepted, and where it found the features' values."""

    text: bytes  # A zero byte follows each record.
    values: Records  # The `PLACE` of each, in the order of the text.
    keys: tuple[str, ...]  # Of the numbers, by their index.
    n_records: int
    cell_keys: tuple[str, ...] = ()  # Their indexes follow those of the numbers.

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
    results: Floats = np.empty((0, 0))  # For each index, the numbers, or which field is the 1.
    endings: Sequence[dict[str, Any]] = ()  # What each record gains. All gain the same keys.
    one_hot: Sequence[Sequence[Hashable]] = ()  # For each index, the fields that replace its key.

    @classmethod
    def adding(cls, records: RecordText, endings: Sequence[dict[str, Any]]) -> "Splice":
        """Leave every value as it is, and add keys that no record has yet."""
        return cls(records._replace(values=records.values[:0]), endings=endings)

    @classmethod
    def of(cls, records: RecordText, results: Mapping[str, Floats | Indicators]) -> "Splice | None":
        """Return None if a key would have to be added to a record, as when it is imputed."""
        keys, values = records.keys + records.cell_keys, records.values
        if not results or not set(records.keys) <= results.keys() <= set(keys):
            return None
        matrix = np.empty((len(keys), records.n_records))
        one_hot: list[Sequence[Hashable]] = [()] * len(keys)
        for index, key in enumerate(keys):
            result, was_number = results.get(key), index < len(records.keys)
            if isinstance(result, Indicators) and result.names:
                matrix[index], one_hot[index] = result.hot, result.names
            elif was_number and not isinstance(result, Indicators):
                matrix[index] = result
            elif not was_number and (result is None or key in records.keys):
                matrix[index] = np.nan  # It passes through, or is written from its number.
            else:
                return None
        if len(values) < matrix.size:  # Some records lack a key.
            is_written = np.isnan(matrix)
            is_written[values["index"], values["record"]] = True
            if not is_written.all():
                return None
        return cls(records, matrix, one_hot=one_hot)

    def take(self, rows: slice) -> "Splice":
        """Return some records, since the one-hot fields of all may be too many to hold at once."""
        text, values = self.records.text, self.records.values
        if rows.stop - rows.start == self.records.n_records:
            return self
        starts = np.append(0, np.flatnonzero(np.frombuffer(text, np.uint8) == 0) + 1)
        values = values[slice(*np.searchsorted(values["record"], [rows.start, rows.stop]))].copy()
        values["record"] -= rows.start
        for name in "key", "start", "stop":
            values[name] -= starts[rows.start]
        text, count = text[starts[rows.start] : starts[rows.stop]], rows.stop - rows.start
        records = self.records._replace(text=text, values=values, n_records=count)
        return self._replace(records=records, results=self.results[:, rows].copy())

    def text(self) -> Any:
        text = _spliced(self)
        if not self.endings:
            return text.data
        columns = {key: [ending[key] for ending in self.endings] for key in self.endings[0]}
        return b"\n".join([*_extended(text, columns), b""])


def with_fields(records: list[bytes], columns: Mapping[str, list[Any]]) -> list[bytes]:
    """Return records that the JSON kernel has accepted, with new keys at their ends."""
    text = RecordText(b"\0".join(records), np.empty(0, PLACE), (), len(records))
    return _extended(_spliced(Splice(text)), columns)


def _spliced(splice: Splice) -> Any:
    records, (fields, zeros, fixed) = splice.records, _as_zeros(tuple(map(tuple, splice.one_hot)))
    data = np.frombuffer(records.text.rstrip(b"\0") + b"\0", np.uint8)
    room = 2 * len(data) + 24 * len(records.values) + records.n_records * len(fixed)
    text = np.empty(room + shortest.ROOM, np.uint8)
    spelled = shortest.Spelled.room_for(len(records.keys))
    return text[
        : _splice(data, records.values, splice.results, spelled, fields, zeros, fixed, text)
    ]


@functools.lru_cache(4)
def _as_zeros(one_hot: tuple[tuple[Hashable, ...], ...]) -> tuple[Records, Ints, Any]:
    fields, zeros, fixed = [], list[int](), b""
    for names in one_hot:
        members = [_written(name) + b": 0" for name in names]
        text, ends = b", ".join(members), np.cumsum([len(member) + 2 for member in members])
        fields.append((len(fixed), len(fixed) + len(text), len(zeros)))
        # Each 0 is placed by its distance from the text's end. An end lies past "0, ", hence the 3.
        zeros, fixed = [*zeros, *(len(text) + 3 - ends)], fixed + text
    padded = np.frombuffer(fixed + bytes(8), np.uint8)
    return np.array(fields, _FIELDS), np.array(zeros, np.int64), padded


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


@helper
def _copy(data: Any, source: int, stop: int, text: Any, at: int) -> int:
    """Copy whole tokens, with the spaces that `values.dump` would give them."""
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
    return at


@kernel
def _splice(
    data: Any,
    values: Records,
    results: Floats,
    spelled: shortest.Spelled,
    fields: Records,
    zeros: Ints,
    fixed: Any,
    text: Any,
) -> int:
    """Return where the text ends."""
    source, at, run = 0, 0, -1
    for found in values:
        index, record = int(found.index), int(found.record)
        own = fields[index]
        if own.stop > own.start:
            at = put_bytes(
                text, _copy(data, source, found.key, text, at), fixed, own.start, own.stop
            )
            if results[index, record] >= 0:
                put_byte(text, at - zeros[own.first + int(results[index, record])], _ONE)
        elif index < len(spelled.words):
            if run != record // shortest.RUN:
                run = record // shortest.RUN
                shortest.spell(results, run * shortest.RUN, spelled)
            start = _copy(data, source, found.start, text, at)
            at = shortest.write_spelled(text, start, spelled.words[index], record, _POINT)
            if at == start:
                put_word(text, at, uint64(NULL))
                at += 4
        else:
            continue
        source = found.stop
    return _copy(data, source, len(data), text, at)
