"""Finds the Arrow type that holds all values of a JSON key."""

import itertools
import json
import math
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from streamscale.files.json.values import Number

_MOST_FIELDS = 1_000  # An object with more keys than this is a mapping, and no record.
_MOST_DEPTH = 30  # Readers of Parquet refuse much deeper types.
_FLOAT_DIGITS = 17  # No program writes a float with more digits.
_SHORT = 15  # A number of so few characters fits an integer, and keeps its digits in a float.


class JsonType:
    """Sees all values of a key, whose numbers are `Number`s, and then converts their text."""

    def __init__(self, depth: int = 0) -> None:
        self._depth, self._kinds = depth, set[type]()
        self._fits_integer = self._fits_float = True
        self._has_fraction = False
        self._parts: dict[str | None, JsonType] = {}  # A list's items are under None.

    def add(self, values: Iterable[Any]) -> None:
        present = [value for value in values if value is not None]
        self._kinds.update(map(type, present))
        if self._depth > _MOST_DEPTH or len(self._parts) > _MOST_FIELDS:
            self._kinds.add(object)
        if self._kinds == {Number}:
            self._add_numbers(present)
        elif self._kinds == {list}:
            self._part(None).add(itertools.chain.from_iterable(present))
        elif self._kinds == {dict}:
            keys = dict.fromkeys(itertools.chain.from_iterable(present))
            for key in itertools.islice(keys, _MOST_FIELDS + 1):
                self._part(key).add(value.get(key) for value in present)

    def _part(self, key: str | None) -> "JsonType":
        return self._parts.setdefault(key, JsonType(self._depth + 1))

    def _add_numbers(self, texts: list[str]) -> None:
        self._has_fraction |= bool(texts) and not "".join(texts).replace("-", "").isdecimal()
        for text in texts:
            if len(text) <= _SHORT and "e" not in text and "E" not in text:
                continue
            digits = text.lower().partition("e")[0].replace(".", "").strip("-0")
            if text.lstrip("-").isdecimal():
                self._fits_integer &= len(text) <= 20 and -(2**63) <= int(text) < 2**63
                self._fits_float &= len(text) <= 20 and abs(int(text)) <= 2**53
            else:
                is_in_range = 0 < abs(float(text)) < math.inf or not digits
                self._fits_float &= is_in_range and len(digits) <= _FLOAT_DIGITS

    @property
    def type(self) -> Any:
        """The type, or None if the values differ so much that only their text holds them all."""
        if self._kinds == {Number} and self._has_fraction:
            return pa.float64() if self._fits_float else None
        if self._kinds == {Number}:
            return pa.int64() if self._fits_integer else None
        parts = {key: part.type for key, part in self._parts.items()}
        if any(part is None for part in parts.values()) or len(parts) > _MOST_FIELDS:
            return None
        if self._kinds == {list}:
            return pa.list_(parts[None])
        if self._kinds == {dict}:
            return pa.struct(parts) if parts else None  # Parquet has no object without fields.
        plain = {(): pa.null(), (bool,): pa.bool_(), (str,): pa.string()}
        return plain.get(tuple(self._kinds))

    def converted(self, cells: Any) -> Any:
        """Return the values, given their text as `values.text_of` gives it."""
        if (kind := self.type) is None:
            return cells
        if kind == pa.null() or pa.types.is_nested(kind):
            return pa.array([cell and json.loads(cell) for cell in cells.to_pylist()], kind)
        return cells.cast(kind)
