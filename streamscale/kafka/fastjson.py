"""A batch of JSON records through one kernel.

It gives exactly the numbers that `json.loads` would (but -0 keeps its sign, which
`DecodedBatch.block` drops), or else None. Every doubt, every error and every new field is left to
the path that goes record by record.
"""

import functools
import itertools
import json
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import Floats, Ints, Records
from streamscale.files.digits import read_number
from streamscale.files.words import byte_at
from streamscale.kafka import grammar
from streamscale.kafka.fields import DecodedBatch, Fields
from streamscale.kafka.grammar import BAD, past_spaces
from streamscale.native.compiler import helper, kernel
from streamscale.schema import Schema

# These say what a key is for.
_FEATURE, _VERBATIM, _ANYTHING, _NO_NUMBER, _ONLY_MISSING, _UNREADABLE = range(6)
_PLAIN = int, bool, str, float
_POINT = ord(".")
_PADDING = bytes(8)
# A key lies at `start` in the text of all keys. `index` is its place among those of its role.
_ENTRY = np.dtype([(name, np.int64) for name in ("start", "length", "role", "index")])
_SPAN = np.dtype([("start", np.int64), ("stop", np.int64)])


class _Keys(NamedTuple):
    """A hash table of the keys as they are written, with their quotes."""

    text: Any
    entries: Records  # A length of 0 marks a free one.
    other_role: int  # The role of any other key.


def read_batch(values: list[Any], fields: Fields) -> DecodedBatch | None:
    names, verbatim = fields.features, fields.verbatim()
    if not (names or fields.schema.has_categories) or set(map(type, values)) != {bytes}:
        return None
    text = b"\0".join([*values, _PADDING])
    keys = _keys(fields.schema, tuple(names), tuple(fields.ignored), verbatim)
    sizes = np.fromiter(map(len, values), np.int64, len(values))
    numbers = np.full((len(values), len(names)), np.nan)
    spans = np.zeros((len(values), len(verbatim)), _SPAN)
    if not _read(np.frombuffer(text, np.uint8), sizes, keys, numbers, spans):
        return None
    try:
        if not text.isascii():
            text.decode()
    except UnicodeDecodeError:
        return None
    cells = {}
    for name, column in zip(verbatim, spans.T, strict=True):
        pieces = [text[start:stop] or b"null" for start, stop in column.tolist()]
        cells[name] = json.loads(b"[%b]" % b",".join(pieces))
        if name == fields.schema.target and not all(
            type(x) in _PLAIN and x == x for x in cells[name]
        ):
            return None
    return DecodedBatch(names, numbers, cells, [])


@functools.lru_cache(64)
def _keys(
    schema: Schema,
    features: tuple[str, ...],
    ignored: tuple[str, ...],
    verbatim: tuple[Hashable, ...],
) -> _Keys:
    is_named = not schema.is_open
    roles: dict[Hashable, tuple[int, int]] = dict.fromkeys(
        () if is_named else ignored, (_NO_NUMBER, 0)
    )
    roles |= dict.fromkeys(schema.passthrough, (_ANYTHING, 0))
    roles |= {name: (_FEATURE, index) for index, name in enumerate(features)}
    for index, name in enumerate(verbatim):
        roles[name] = _UNREADABLE if name in features else _VERBATIM, index
    written = {
        json.dumps(name, ensure_ascii=escapes).encode(errors="backslashreplace"): role
        for name, role in roles.items()
        for escapes in (False, True)
    }
    starts = itertools.accumulate(map(len, written), initial=0)
    entries = [(next(starts), len(key), *role) for key, role in written.items()]
    text = np.frombuffer(b"".join(written), np.uint8)
    table = np.zeros(4 << len(written).bit_length(), _ENTRY)
    keys = _Keys(text, table, _ANYTHING if is_named else _ONLY_MISSING)
    _insert(keys, np.array(entries, _ENTRY))
    return keys


@helper
def _place_of(keys: _Keys, data: Any, start: int, length: int) -> int:
    """Return the place of a key's entry, or the free one where it would be."""
    place = 0
    for at in range(start, start + length):
        place = place * 31 + byte_at(data, at) & 0xFFFFFFFF
    while True:
        place = place + 1 & len(keys.entries) - 1
        entry, same = keys.entries[place], 0
        while same < length == entry.length and keys.text[entry.start + same] == data[start + same]:
            same += 1
        if same == entry.length:
            return place


@kernel
def _insert(keys: _Keys, entries: Records) -> None:
    for entry in entries:
        keys.entries[_place_of(keys, keys.text, entry.start, entry.length)] = entry


@helper
def _role_of(keys: _Keys, data: Any, start: int, stop: int) -> tuple[int, int]:
    entry = keys.entries[_place_of(keys, data, start, stop - start)]
    if entry.length:
        return entry.role, entry.index
    for at in range(start, stop):
        if data[at] == grammar.BACKSLASH:  # It may be one more way to write a known key.
            return _UNREADABLE, 0
    return keys.other_role, 0


@helper
def _read_feature(data: Any, at: int, takes_booleans: bool) -> tuple[int, float]:
    """Return where a feature's value ends, or BAD, and the value."""
    if grammar.starts_number(data, at):
        end, value = read_number(data, at, _POINT)
        return end if value == value and end == grammar.number_end(data, at) else BAD, value
    end, value = grammar.word_end(data, at)
    return end if value != value or takes_booleans else BAD, value


@helper
def _skip_value(data: Any, at: int, role: int) -> int:
    """Return where the value of a key that is no feature ends, or BAD if it needs more care."""
    if role == _ONLY_MISSING:
        end, value = grammar.word_end(data, at)
        return end if value != value else BAD
    if role == _UNREADABLE or (role == _NO_NUMBER and grammar.starts_number(data, at)):
        return BAD
    return grammar.value_end(data, at)


@kernel
def _read(data: Any, sizes: Ints, keys: _Keys, numbers: Floats, spans: Records) -> bool:
    """Fill in each record's features and verbatim spans, and tell whether all were plain."""
    start, is_named = 0, keys.other_role == _ANYTHING
    for record in range(len(sizes)):
        at, expected = past_spaces(data, start), grammar.OPEN
        while byte_at(data, at) == expected:
            key = past_spaces(data, at + 1)
            key_end = grammar.string_end(data, key)
            at = grammar.past_colon(data, key_end)
            if at == BAD:
                return False
            role, index = _role_of(keys, data, key, key_end)
            if role == _FEATURE:
                end, numbers[record, index] = _read_feature(data, at, is_named)
            else:
                end = _skip_value(data, at, role)
            if end == BAD:
                return False
            if role == _VERBATIM:
                spans[record, index].start, spans[record, index].stop = at, end
            at, expected = past_spaces(data, end), grammar.COMMA
        start += sizes[record] + 1
        if expected == grammar.OPEN or byte_at(data, at) != grammar.CLOSE:
            return False
        if past_spaces(data, at + 1) != start - 1:
            return False
    return True
