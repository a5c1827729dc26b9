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
from numpy import uint64

from streamscale.arrays import NONE, Floats, Ints, Records
from streamscale.files.cells.digits import read_number, read_short
from streamscale.files.cells.words import byte_at, put_byte, put_word, word_at
from streamscale.files.json import grammar
from streamscale.files.json.grammar import BAD, past_spaces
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
_N_PADDING = 16
PADDING = bytes(_N_PADDING)
# A key of the object `parent` lies at `start` in the text of all keys. `index` is its place among
# those of its role, and `field` among all fields.
_ENTRY = np.dtype(
    [(name, np.int64) for name in ("parent", "start", "length", "role", "index", "field")]
)
_SPAN = np.dtype([("start", np.int64), ("stop", np.int64)])
# A place's `index` counts the numbers first, and then the cells.
PLACE = np.dtype([(name, np.int32) for name in ("key", "start", "stop", "record", "index")])


class _Scratch(NamedTuple):
    seen: Ints  # For each field, the last record in which it was met.
    parents: Ints  # The objects that are open.
    follower: Ints  # For each entry of the keys, the one that came after it last time.


class _Keys(NamedTuple):
    """A hash table of the keys as they are written, with their quotes."""

    text: Any
    entries: Records  # A length of 0 marks a free one.
    n_fields: int
    other_role: int  # The role of any other key.
    takes_booleans: bool


class ScanPlan(NamedTuple):
    """The fields to read, by their dotted names, and what the others may hold."""

    numbers: tuple[str, ...]
    cells: tuple[str, ...]
    opened: frozenset[str]  # As `Nesting` has them.
    known: tuple[tuple[str, Allowed], ...]
    unknown: Allowed
    takes_booleans: bool


class Found(NamedTuple):
    numbers: Floats  # It has a row for each field.
    spans: Records  # Where each cell is, in a row for each field. An absent one is empty.
    places: Records  # Of the numbers and cells, in the order of the text, if they were asked for.


def read_joined(text: bytes, n_records: int, plan: ScanPlan, *, keeps_places: bool) -> Found | None:
    """In `text`, a zero byte follows each record, and `PADDING` the last."""
    numbers, keys = np.full((len(plan.numbers), n_records), np.nan), _keys(plan)
    spans = np.zeros((n_records, len(plan.cells)), _SPAN)
    also_cells = set(plan.numbers).intersection(plan.cells)
    places = np.empty(numbers.size + spans.size if keeps_places or also_cells else 0, PLACE)
    scratch = _Scratch(
        np.full(keys.n_fields, -1),
        np.empty(len(plan.opened) + 1, np.int64),
        np.zeros(len(keys.entries), np.int64),
    )
    count = _read(np.frombuffer(text, np.uint8), keys, numbers, spans, places, scratch)
    if count == BAD:
        return None
    try:
        if not text.isascii():
            text.decode()
    except UnicodeDecodeError:
        return None
    if also_cells:  # The kernel gives each key one role, so these have only a number's place.
        index_of = {name: index for index, name in enumerate(plan.cells)}
        indexes = [index_of.get(name, NONE) for name in plan.numbers] + [NONE] * len(plan.cells)
        cell = np.array(indexes)[places["index"][:count]]
        own = places[:count][cell != NONE]
        spans[own["record"], cell[cell != NONE]] = own[["start", "stop"]]
    return Found(numbers, np.ascontiguousarray(spans.T), places[:count])


def as_list(text: bytes, spans: Records) -> bytes:
    """Return some values with commas between them. An absent one is null."""
    joined = np.empty((spans["stop"] - spans["start"]).sum() + 8 * len(spans), np.uint8)
    return joined[: _gather(np.frombuffer(text, np.uint8), spans, joined) - 1].tobytes()


@kernel
def _gather(data: Any, spans: Records, joined: Any) -> int:
    at = 0
    for span in spans:
        if span.start == span.stop:
            put_word(joined, at, uint64(grammar.NULL))
            at += 4
        for source in range(span.start, span.stop):
            put_byte(joined, at, byte_at(data, source))
            at += 1
        put_byte(joined, at, grammar.COMMA)
        at += 1
    return at


@functools.lru_cache(64)
def _keys(plan: ScanPlan) -> _Keys:
    parents = {f"{name}.": index for index, name in enumerate(sorted(plan.opened), _TOP + 1)}
    roles: dict[str, tuple[int, int]] = {name: (int(allowed), 0) for name, allowed in plan.known}
    roles |= {name[:-1]: (_OBJECT, index) for name, index in parents.items()}
    for index, name in enumerate(plan.cells):
        roles[name] = _NOTHING if name in plan.opened else _CELL, index
    roles |= {name: (_NUMBER, index) for index, name in enumerate(plan.numbers)}
    text, entries = bytearray(), []
    for field, (name, role) in enumerate(roles.items()):
        for parent, key in _ways_to_write(name, parents):
            entries.append((parent, len(text), len(key), *role, field))
            text += key
    table = np.zeros(4 << len(entries).bit_length(), _ENTRY)
    all_keys = np.frombuffer(bytes(text) + PADDING, np.uint8)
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
def _is_at(keys: _Keys, place: int, parent: int, data: Any, start: int) -> bool:
    """Tell whether an entry's key stands at `start`. This compares eight bytes at a time."""
    entry = keys.entries[uint64(place)]
    if entry.length == 0 or entry.parent != parent:
        return False
    done = 0
    while entry.length - done > 8:
        if word_at(keys.text, entry.start + done) != word_at(data, start + done):
            return False
        done += 8
    differences = word_at(keys.text, entry.start + done) ^ word_at(data, start + done)
    return not differences << uint64(8 * (done + 8 - entry.length))


@helper
def _role_of_unknown(keys: _Keys, data: Any, start: int, stop: int) -> int:
    for at in range(start, stop):
        if data[at] == grammar.BACKSLASH:  # It may be one more way to write a known key.
            return _NOTHING
    return keys.other_role


@helper
def _read_number(data: Any, at: int, takes_booleans: bool) -> tuple[int, float]:
    """Return where a feature's value ends, or BAD, and the value. A number may be in quotes."""
    end, value, is_short = read_short(data, at, _POINT)
    is_whole = byte_at(data, end) == grammar.COMMA or byte_at(data, end) == grammar.CLOSE
    if is_short and is_whole and grammar.is_short_strict(data, at, end):
        return end, value
    is_quoted = byte_at(data, at) == grammar.QUOTE
    if grammar.starts_number(data, at + is_quoted):
        end, value = read_number(data, at + is_quoted, _POINT)
        is_good = value == value and grammar.is_strict(data, at + is_quoted, end)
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
    data: Any,
    keys: _Keys,
    numbers: Floats,
    spans: Records,
    places: Records,
    scratch: _Scratch,
) -> int:
    """Fill in each record's numbers and spans, and `places` if it has room. Return how many
    places there were, or BAD unless all records were plain."""
    (seen, parents, follower), start, count, place = scratch, 0, 0, 0
    for record in range(len(spans)):
        at, depth, parents[0] = past_spaces(data, start), 0, _TOP
        if byte_at(data, at) != grammar.OPEN:
            return BAD
        while depth >= 0:  # Here `at` is at a bracket or a comma.
            key, byte = past_spaces(data, at + 1), byte_at(data, at)
            if byte == grammar.CLOSE:
                at, depth = key, depth - 1
            elif byte == grammar.OPEN and byte_at(data, key) == grammar.CLOSE:
                at = key
                continue
            else:
                # Most records have the same keys in the same order, which spares the search.
                previous, place = place, follower[uint64(place)]
                if _is_at(keys, place, parents[depth], data, key):
                    key_end = key + keys.entries[uint64(place)].length
                else:
                    key_end = grammar.string_end(data, key)
                    if key_end == BAD:
                        return BAD
                    place = _place_of(keys, parents[depth], data, key, key_end - key)
                    follower[previous] = place
                at, entry = grammar.past_colon(data, key_end), keys.entries[uint64(place)]
                if at == BAD:
                    return BAD
                role, index, field = entry.role, entry.index, entry.field
                if not entry.length:
                    role = _role_of_unknown(keys, data, key, key_end)
                if role >= _NUMBER:
                    if seen[field] == record:  # Which of the two counts is left to Python.
                        return BAD
                    seen[field] = record
                if role == _OBJECT and byte_at(data, at) == grammar.OPEN:
                    depth += 1
                    parents[depth] = index
                    continue
                if role == _NUMBER:
                    end, value = _read_number(data, at, keys.takes_booleans)
                    numbers[uint64(index), uint64(record)] = value
                else:
                    end = _skip_value(data, at, role)
                if end == BAD:
                    return BAD
                if role == _CELL:
                    spans[record, index].start, spans[record, index].stop = at, end
                    index += len(numbers)
                if count < len(places) and role != _OBJECT and role >= _NUMBER:
                    own, count = places[count], count + 1
                    own.key, own.start, own.stop, own.record, own.index = (
                        key,
                        at,
                        end,
                        record,
                        index,
                    )
                at = past_spaces(data, end)
            if (
                depth >= 0
                and byte_at(data, at) != grammar.COMMA
                and byte_at(data, at) != grammar.CLOSE
            ):
                return BAD
        if byte_at(data, at):
            return BAD
        start = at + 1
    return count if start == len(data) - _N_PADDING else BAD  # Or a record has a zero byte in it.
