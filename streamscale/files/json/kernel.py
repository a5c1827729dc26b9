"""A batch of JSON records through one kernel.

It gives exactly the numbers that `values.py` would (but -0 keeps its sign), or else None. Every
doubt, every error and every new field is left to the path that goes record by record.
"""

import enum
import functools
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import Floats, Ints, Records
from streamscale.files.digits import read_number
from streamscale.files.json import grammar
from streamscale.files.json.grammar import BAD, past_spaces
from streamscale.files.json.values import Parser
from streamscale.files.words import byte_at
from streamscale.native.compiler import helper, kernel


class Allowed(enum.IntEnum):
    """What a field that is not read may hold, for the kernel to pass over it."""

    ANYTHING = 0
    NO_NUMBER = 1
    MISSING_OR_NESTED = 2
    MISSING = 3
    NOTHING = 4  # Any record that has the field is declined.


# A key's role is one of those, or else one of these.
_ANYTHING, _NO_NUMBER, _MISSING_OR_NESTED, _MISSING, _NOTHING = map(int, Allowed)
_NUMBER, _CELL, _OBJECT = 5, 6, 7
_TOP = 0  # This stands for the record itself, where an opened object has its own index.
_POINT = ord(".")
_PADDING = bytes(8)
# A key of the object `parent` lies at `start` in the text of all keys. `index` is its place among
# those of its role, and `field` among all fields.
_ENTRY = np.dtype(
    [(name, np.int64) for name in ("parent", "start", "length", "role", "index", "field")]
)
_SPAN = np.dtype([("start", np.int64), ("stop", np.int64)])


class _Keys(NamedTuple):
    """A hash table of the keys as they are written, with their quotes."""

    text: Any
    entries: Records  # A length of 0 marks a free one.
    n_fields: int
    other_role: int  # The role of any other key.
    takes_booleans: bool


class Plan(NamedTuple):
    """The fields to read, by their dotted names, and what the others may hold."""

    numbers: tuple[str, ...]
    cells: tuple[str, ...]
    opened: frozenset[str]  # As `Nesting` has them.
    known: tuple[tuple[str, Allowed], ...]
    unknown: Allowed
    takes_booleans: bool


def read(
    values: list[bytes], plan: Plan, parse: Parser
) -> tuple[Floats, dict[str, list[Any]]] | None:
    """Return a row of numbers for each record, and the `cells` as `parse` reads them."""
    text = b"\0".join([*values, _PADDING])
    sizes = np.fromiter(map(len, values), np.int64, len(values))
    numbers = np.full((len(values), len(plan.numbers)), np.nan)
    spans = np.zeros((len(values), len(plan.cells)), _SPAN)
    keys = _keys(plan)
    scratch = np.full(keys.n_fields, -1), np.empty(len(plan.opened) + 1, np.int64)
    if not _read(np.frombuffer(text, np.uint8), sizes, keys, numbers, spans, *scratch):
        return None
    try:
        if not text.isascii():
            text.decode()
    except UnicodeDecodeError:
        return None
    columns = ([text[start:stop] or b"null" for start, stop in one.tolist()] for one in spans.T)
    members = (b'"%d": [%b]' % (at, b",".join(column)) for at, column in enumerate(columns))
    cells = parse(b"{%b}" % b",".join(members)).values()
    return numbers, dict(zip(plan.cells, cells, strict=True))


@functools.lru_cache(64)
def _keys(plan: Plan) -> _Keys:
    parents = {f"{name}.": index for index, name in enumerate(sorted(plan.opened), _TOP + 1)}
    roles: dict[str, tuple[int, int]] = {name: (int(allowed), 0) for name, allowed in plan.known}
    roles |= {name[:-1]: (_OBJECT, index) for name, index in parents.items()}
    roles |= {name: (_NUMBER, index) for index, name in enumerate(plan.numbers)}
    for index, name in enumerate(plan.cells):
        roles[name] = _NOTHING if name in plan.numbers or name in plan.opened else _CELL, index
    text, entries = bytearray(), []
    for field, (name, role) in enumerate(roles.items()):
        for parent, key in _ways_to_write(name, parents):
            entries.append((parent, len(text), len(key), *role, field))
            text += key
    table = np.zeros(4 << len(entries).bit_length(), _ENTRY)
    all_keys = np.frombuffer(bytes(text), np.uint8)
    keys = _Keys(all_keys, table, len(roles), int(plan.unknown), plan.takes_booleans)
    _insert(keys, np.array(entries, _ENTRY))
    return keys


def _ways_to_write(name: str, parents: Mapping[str, int]) -> set[tuple[int, bytes]]:
    """Return each object that can hold a field, with the field's key in it."""
    starts = [name[: at + 1] for at, char in enumerate(name) if char == "."]
    places = [(_TOP, name), *((parents[one], name[len(one) :]) for one in starts if one in parents)]
    return {
        (parent, json.dumps(key, ensure_ascii=escapes).encode(errors="backslashreplace"))
        for parent, key in places
        for escapes in (False, True)
    }


@helper
def _place_of(keys: _Keys, parent: int, data: Any, start: int, length: int) -> int:
    """Return the place of a key's entry, or the free one where it would be."""
    place = parent
    for at in range(start, start + length):
        place = place * 31 + byte_at(data, at) & 0xFFFFFFFF
    while True:
        place = place + 1 & len(keys.entries) - 1
        entry, same = keys.entries[place], 0
        while same < length == entry.length and keys.text[entry.start + same] == data[start + same]:
            same += 1
        if same == entry.length and (same == 0 or entry.parent == parent):
            return place


@kernel
def _insert(keys: _Keys, entries: Records) -> None:
    for entry in entries:
        keys.entries[_place_of(keys, entry.parent, keys.text, entry.start, entry.length)] = entry


@helper
def _role_of(keys: _Keys, parent: int, data: Any, start: int, stop: int) -> tuple[int, int, int]:
    """Return a key's role, its index among those of that role, and its field."""
    entry = keys.entries[_place_of(keys, parent, data, start, stop - start)]
    if entry.length:
        return entry.role, entry.index, entry.field
    for at in range(start, stop):
        if data[at] == grammar.BACKSLASH:  # It may be one more way to write a known key.
            return _NOTHING, 0, 0
    return keys.other_role, 0, 0


@helper
def _read_number(data: Any, at: int, takes_booleans: bool) -> tuple[int, float]:
    """Return where a feature's value ends, or BAD, and the value. A number may be in quotes."""
    is_quoted = byte_at(data, at) == grammar.QUOTE
    if grammar.starts_number(data, at + is_quoted):
        end, value = read_number(data, at + is_quoted, _POINT)
        is_good = value == value and end == grammar.number_end(data, at + is_quoted)
        is_good = is_good and (not is_quoted or byte_at(data, end) == grammar.QUOTE)
        return end + is_quoted if is_good else BAD, value
    end, value = grammar.word_end(data, at)
    return end if value != value or takes_booleans else BAD, value


@helper
def _skip_value(data: Any, at: int, role: int) -> int:
    """Return where the value of a key that is no feature ends, or BAD if it needs more care."""
    is_nested = byte_at(data, at) == grammar.OPEN or byte_at(data, at) == grammar.LIST
    if role in (_MISSING, _OBJECT) or (role == _MISSING_OR_NESTED and not is_nested):
        end, value = grammar.word_end(data, at)
        is_null = role != _OBJECT or end == at + 4  # An opened object may be null, but not NaN.
        return end if value != value and is_null else BAD
    if role == _NOTHING or (role == _NO_NUMBER and grammar.starts_number(data, at)):
        return BAD
    return grammar.value_end(data, at)


@kernel
def _read(
    data: Any, sizes: Ints, keys: _Keys, numbers: Floats, spans: Records, seen: Ints, parents: Ints
) -> bool:
    """Fill in each record's numbers and spans, and tell whether all records were plain.

    `seen` has the last record in which each field was met, and `parents` the open objects.
    """
    start = 0
    for record in range(len(sizes)):
        at, depth, parents[0] = past_spaces(data, start), 0, _TOP
        if byte_at(data, at) != grammar.OPEN:
            return False
        while depth >= 0:  # Here `at` is at a bracket or a comma.
            key, byte = past_spaces(data, at + 1), byte_at(data, at)
            if byte == grammar.CLOSE:
                at, depth = key, depth - 1
            elif byte == grammar.OPEN and byte_at(data, key) == grammar.CLOSE:
                at = key
                continue
            else:
                key_end = grammar.string_end(data, key)
                at = grammar.past_colon(data, key_end)
                if at == BAD:
                    return False
                role, index, field = _role_of(keys, parents[depth], data, key, key_end)
                if role >= _NUMBER:
                    if seen[field] == record:  # Which of the two counts is left to Python.
                        return False
                    seen[field] = record
                if role == _OBJECT and byte_at(data, at) == grammar.OPEN:
                    depth += 1
                    parents[depth] = index
                    continue
                if role == _NUMBER:
                    end, numbers[record, index] = _read_number(data, at, keys.takes_booleans)
                else:
                    end = _skip_value(data, at, role)
                if end == BAD:
                    return False
                if role == _CELL:
                    spans[record, index].start, spans[record, index].stop = at, end
                at = past_spaces(data, end)
            if (
                depth >= 0
                and byte_at(data, at) != grammar.COMMA
                and byte_at(data, at) != grammar.CLOSE
            ):
                return False
        start += sizes[record] + 1
        if at != start - 1:
            return False
    return True
