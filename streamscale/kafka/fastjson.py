"""A batch of JSON records through one kernel.

It gives exactly the numbers that `json.loads` would (but -0 keeps its sign, which `block_of`
drops), or else None. Every doubt, every error and every new field is left to the path that goes
record by record.
"""

import functools
import json
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import Floats, Ints
from streamscale.files.digits import read_number
from streamscale.files.words import byte_at
from streamscale.kafka import grammar
from streamscale.kafka.fields import Fields, Table
from streamscale.kafka.grammar import BAD, past_spaces
from streamscale.native.compiler import helper, kernel

# What a key is for. A feature's role is its position.
_LABEL, _ANYTHING, _NO_NUMBER, _ONLY_GAPS, _UNREADABLE = range(-1, -6, -1)
_POINT = ord(".")
_PADDING = bytes(8)


class _Keys(NamedTuple):
    """A hash table of the keys as they are spelled, with their quotes."""

    text: Any
    cells: Ints  # Start and length in `text`, and role. A length of 0 marks a free cell.
    stranger: int  # The role of any other key.


def table_of(values: list[Any], fields: Fields, target: str | None) -> Table | None:
    names = fields.features
    if not names or set(map(type, values)) != {bytes}:
        return None
    text = b"\0".join([*values, _PADDING])
    keys = _keys(tuple(names), fields.is_named, fields.excluded, tuple(fields.ignored), target)
    sizes = np.fromiter(map(len, values), np.int64, len(values))
    numbers, spans = (
        np.full((len(values), len(names)), np.nan),
        np.zeros((len(values), 2), np.int64),
    )
    if not _read(np.frombuffer(text, np.uint8), sizes, keys, numbers, spans):
        return None
    try:
        if not text.isascii():
            text.decode()
    except UnicodeDecodeError:
        return None
    if target is None:
        return Table(names, numbers, [])
    labels = json.loads(b"[%b]" % b",".join([text[a:b] or b"null" for a, b in spans.tolist()]))
    are_plain = all(type(label) in (int, bool, str, float) and label == label for label in labels)
    return Table(names, numbers, labels) if are_plain else None


@functools.lru_cache(64)
def _keys(
    features: tuple[str, ...],
    is_named: bool,
    excluded: frozenset[str],
    ignored: tuple[str, ...],
    target: str | None,
) -> _Keys:
    roles = dict.fromkeys(() if is_named else ignored, _NO_NUMBER) | dict.fromkeys(
        excluded, _ANYTHING
    )
    roles |= {name: position for position, name in enumerate(features)}
    if target is not None:
        roles[target] = _UNREADABLE if target in features else _LABEL
    spelled = {
        json.dumps(name, ensure_ascii=escapes).encode(errors="backslashreplace"): role
        for name, role in roles.items()
        for escapes in (False, True)
    }
    lengths = np.array(list(map(len, spelled)))
    entries = np.column_stack([lengths.cumsum() - lengths, lengths, list(spelled.values())])
    text = np.frombuffer(b"".join(spelled), np.uint8)
    cells = np.zeros((4 << len(spelled).bit_length(), 3), np.int64)
    keys = _Keys(text, cells, _ANYTHING if is_named else _ONLY_GAPS)
    _enter(keys, entries)
    return keys


@helper
def _cell_of(keys: _Keys, data: Any, start: int, length: int) -> int:
    """Return the cell that holds a key, or the free one where it would be."""
    cell = 0
    for at in range(start, start + length):
        cell = cell * 31 + byte_at(data, at) & 0xFFFFFFFF
    while True:
        cell = cell + 1 & len(keys.cells) - 1
        first, size = keys.cells[cell, 0], keys.cells[cell, 1]
        same = 0
        while same < length == size and keys.text[first + same] == data[start + same]:
            same += 1
        if same == size:
            return cell


@kernel
def _enter(keys: _Keys, entries: Ints) -> None:
    for entry in range(len(entries)):
        cell = _cell_of(keys, keys.text, entries[entry, 0], entries[entry, 1])
        for field in range(3):
            keys.cells[cell, field] = entries[entry, field]


@helper
def _role_of(keys: _Keys, data: Any, start: int, stop: int) -> int:
    cell = _cell_of(keys, data, start, stop - start)
    if keys.cells[cell, 1]:
        return int(keys.cells[cell, 2])
    for at in range(start, stop):
        if data[at] == grammar.BACKSLASH:  # It may be one more spelling of a known key.
            return _UNREADABLE
    return keys.stranger


@helper
def _field_end(data: Any, at: int, role: int, takes_flags: bool, row: Floats, span: Ints) -> int:
    first = byte_at(data, at)
    is_number = first == grammar.MINUS or grammar.is_digit(first)
    if role >= 0 and is_number:
        end, value = read_number(data, at, _POINT)
        row[role] = value
        return end if value == value and end == grammar.number_end(data, at) else BAD
    if role >= 0 or role == _ONLY_GAPS:
        end, value = grammar.word_end(data, at)
        if role >= 0:
            row[role] = value
        return end if value != value or takes_flags else BAD
    if role == _UNREADABLE or (role == _NO_NUMBER and is_number):
        return BAD
    end = grammar.value_end(data, at)
    if role == _LABEL:
        span[0], span[1] = at, end
    return end


@kernel
def _read(data: Any, sizes: Ints, keys: _Keys, numbers: Floats, spans: Ints) -> bool:
    """Fill in each record's features and the span of its label, and tell whether all were plain."""
    start, is_named = 0, keys.stranger == _ANYTHING
    for record in range(len(sizes)):
        at, expected = past_spaces(data, start), grammar.OPEN
        while byte_at(data, at) == expected:
            key = past_spaces(data, at + 1)
            key_end = grammar.string_end(data, key)
            at = grammar.past_colon(data, key_end)
            if at == BAD:
                return False
            role = _role_of(keys, data, key, key_end)
            at = _field_end(data, at, role, is_named, numbers[record], spans[record])
            if at == BAD:
                return False
            at, expected = past_spaces(data, at), grammar.COMMA
        start += sizes[record] + 1
        if expected == grammar.OPEN or byte_at(data, at) != grammar.CLOSE:
            return False
        if past_spaces(data, at + 1) != start - 1:
            return False
    return True
