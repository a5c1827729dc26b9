"""Turns the JSON records of a file or a topic into numbers and cells.

The kernel reads records that have nothing new and nothing odd in them. The others are parsed one
by one and then converted, with the same result.
"""

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress, repeat
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamscale.arrays import NONE, Flags, Floats, Records
from streamscale.files.cells.number_format import NumberFormat
from streamscale.files.cells.numbers import drop_na_values
from streamscale.files.csv.plain import cells_at
from streamscale.files.json import kernel, values
from streamscale.files.json.kernel import Allowed
from streamscale.files.json.splicing import RecordText
from streamscale.files.streams.blocks import count_lines

MOST_CELLS = 1 << 21  # In one batch of a file.
_FLOATS = {float, values.Number}  # NumPy converts these by itself.


class Decoded(NamedTuple):
    numbers: Floats  # It has a row for each feature.
    cells: dict[str, Any]  # Each is a list of values, or else Arrow strings.
    text: RecordText | None  # It is kept only if that was asked for.


@dataclass(frozen=True)
class JsonDecoder:
    """The fields to read, by their dotted names, and what the kernel may pass over in others."""

    numbers: Sequence[str]
    formats: Sequence[NumberFormat]  # For each of the numbers.
    named: Collection[str] = ()  # Only in a feature that was named are true and false numbers.
    cells: Sequence[str] = ()
    opened: frozenset[str] = frozenset()  # As `Nesting` has them.
    known: Mapping[str, Allowed] = field(default_factory=dict)
    unknown: Allowed = Allowed.NOTHING
    may_be_arrow: Collection[str] = ()  # These cells need not become objects of Python.

    def scan_lines(self, data: bytes, keeps_text: bool) -> Decoded | None:
        """Read a block of JSON Lines without a Python object for each line, or return None. A
        number among the cells keeps its text."""
        if not data or b"\0" in data:  # It would pass for the end of a record.
            return None
        # This counts a lone CR too, for which the kernel then finds no record.
        count = count_lines(data) + (is_open := not data.endswith(b"\n"))
        if count * (len(self.numbers) + len(self.cells)) > MOST_CELLS:
            return None
        text = b"".join([data.replace(b"\n", b"\0"), bytes(is_open), kernel.PADDING])
        return self._scan(text, count, values.parse_keeping_numbers, keeps_text)

    def scan_records(self, records: list[bytes], keeps_text: bool) -> Decoded | None:
        """Read separate records, or return None."""
        text = b"\0".join([*records, kernel.PADDING])
        return self._scan(text, len(records), values.parse, keeps_text)

    def convert(self, rows: Sequence[Mapping[Any, Any]]) -> tuple[Floats, Flags]:
        """Return the numbers of flat records, with a row for each feature, and which are bad.

        The values are converted where they stand, so that absent keys cost next to nothing.
        """
        slot_of = {name: slot for slot, name in enumerate(self.numbers)}
        slots = np.fromiter(map(slot_of.get, chain.from_iterable(rows), repeat(NONE)), np.int64)
        is_read = slots != NONE
        places = slots[is_read], np.arange(len(rows)).repeat(list(map(len, rows)))[is_read]
        found = list(compress(chain.from_iterable(row.values() for row in rows), is_read.tolist()))
        numbers = np.full((len(self.numbers), len(rows)), np.nan)
        is_bad = np.zeros(numbers.shape, bool)
        if not _FLOATS.issuperset(map(type, found)):
            are_named = [name in self.named for name in self.numbers]
            found = [
                value
                if type(value) in _FLOATS
                else values.number_of(value, self.formats[slot], are_named[slot])
                for slot, value in zip(places[0].tolist(), found, strict=True)
            ]
            is_bad[places] = [number is None for number in found]
        numbers[places] = np.array(found, np.float64)
        self._drop_na_values(numbers)
        return numbers, is_bad | np.isinf(numbers)

    @functools.cached_property
    def _plan(self) -> kernel.ScanPlan | None:
        if any(one.unit for one in self.formats):  # A number in quotes would pass without its unit.
            return None
        has_boolean_na = any({"true", "false"} & one.missing for one in self.formats if one.na)
        return kernel.ScanPlan(
            tuple(self.numbers),
            tuple(self.cells),
            self.opened,
            tuple(self.known.items()),
            self.unknown,
            takes_booleans=set(self.numbers).issubset(self.named) and not has_boolean_na,
        )

    def _scan(
        self, text: bytes, count: int, parse: values.Parser, keeps_text: bool
    ) -> Decoded | None:
        found = self._plan and kernel.read_joined(text, count, self._plan, keeps_places=keeps_text)
        if found is None:
            return None
        self._drop_na_values(found.numbers)
        cells = {}
        for name, spans in zip(self.cells, found.spans, strict=True):
            if name in self.may_be_arrow and (strings := _as_strings(text, spans)) is not None:
                cells[name] = strings
            else:
                cells[name] = parse(b'{"": [%b]}' % kernel.as_list(text, spans))[""]
        kept = RecordText(text, found.places, tuple(self.numbers), count, tuple(self.cells))
        return Decoded(found.numbers, cells, kept if keeps_text else None)

    def _drop_na_values(self, numbers: Floats) -> None:
        for column, own in zip(numbers, self.formats, strict=True):
            if own.na:
                drop_na_values(column, own)


def _as_strings(text: bytes, spans: Records) -> Any:
    """Return None unless each value is null, or a string without escapes, as CSV would quote it."""
    data = np.frombuffer(text, np.uint8)
    is_string = (first := data[spans["start"]]) == ord('"')
    if b"\\" in text or not (is_string | (first == ord("n")) | (spans["stop"] == 0)).all():
        return None
    valid = pa.py_buffer(np.packbits(is_string, bitorder="little"))
    own = spans.copy()
    own["stop"][~is_string] = own["start"][~is_string]
    return pa.Array.from_buffers(pa.string(), len(own), [valid, *cells_at(data, own).buffers()[1:]])
