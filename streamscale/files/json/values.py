"""Parses and writes a JSON record, and says which number a value stands for."""

import base64
import datetime
import json
import math
import uuid
from decimal import Decimal
from json.encoder import encode_basestring
from numbers import Real
from typing import Any

import numpy as np

from streamscale.errors import DataError
from streamscale.files.cells.number_format import NumberFormat
from streamscale.table.numbers import is_missing

_MOST_DEPTH = 400  # Deeper values could be parsed, but Python could not walk them.


class Number(str):
    """A JSON number that keeps its text, so that it is written back unchanged."""

    __slots__ = ()


class NotJsonError(ValueError):
    """Some text is no JSON record. The message is the reason."""


class Parser:
    """Turns text into a dict. If a key occurs twice, the last counts."""

    def __init__(self, **hooks: Any) -> None:
        self._decode = json.JSONDecoder(**hooks).decode

    def __call__(self, value: bytes | str) -> dict[str, Any]:
        text = value if isinstance(value, str) else str(value, "utf-8").removeprefix("\ufeff")
        try:
            record = self._decode(text)
        except RecursionError:
            raise NotJsonError("it is nested too deeply") from None
        except ValueError as error:
            raise NotJsonError(getattr(error, "msg", str(error))) from None
        if not isinstance(record, dict):
            raise NotJsonError("it is not an object with fields")
        if text.count("{") + text.count("[") > _MOST_DEPTH and _is_too_deep(record):
            raise NotJsonError("it is nested too deeply")
        return record


def _is_too_deep(record: dict[str, Any]) -> bool:
    level: list[Any] = [record]
    for _ in range(_MOST_DEPTH):
        members = (value.values() if isinstance(value, dict) else value for value in level)
        level = [item for items in members for item in items if isinstance(item, dict | list)]
    return bool(level)


parse = Parser()
# These two are for records that are written again, whose other numbers must keep every digit.
parse_keeping_fractions = Parser(parse_float=Number, parse_constant=Number)
parse_keeping_numbers = Parser(parse_float=Number, parse_int=Number, parse_constant=Number)


def is_number(value: object) -> bool:
    if type(value) in (int, float, Number):
        return True
    return isinstance(value, Real | Decimal) and not isinstance(value, bool)


def is_nested(value: object) -> bool:
    return isinstance(value, dict | list)


def number_of(value: Any, number_format: NumberFormat, takes_booleans: bool) -> float | None:
    """Return the number in a feature's value, NaN if it is missing, or None if there is none."""
    if (
        number_format.na
        and isinstance(value, bool | dict | list)
        and dump(value).lower() in number_format.missing
    ):
        return math.nan
    if is_number(value) or (takes_booleans and isinstance(value, bool | np.bool_)):
        try:
            return float(value)
        except OverflowError:
            return math.inf if value > 0 else -math.inf
    if isinstance(value, str):
        return number_format.parse(value)
    return math.nan if is_missing(value) else None


def text_of(value: Any) -> str | None:
    """Return a value as the cell of a table, which is None if the value is missing."""
    if type(value) is Number and value == "NaN":
        return None
    return value if value is None or isinstance(value, str) else dump(value)


def dump(value: Any) -> str:
    try:
        return _dump(value)
    except RecursionError:
        raise DataError("a JSON value is nested too deeply; flatten or remove it") from None


def _dump(value: Any) -> str:
    if isinstance(value, Number):
        return value
    if type(value) is int:  # The encoder would set itself up anew for each one.
        return str(value)
    if isinstance(value, float | Decimal):
        return (
            (repr if isinstance(value, float) else str)(value) if math.isfinite(value) else "null"
        )
    if isinstance(value, dict):
        pairs = [f"{encode_basestring(key)}: {_dump(item)}" for key, item in value.items()]
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_dump, value)) + "]"
    return _encode(value)


def _as_text(value: object) -> str:
    """Avro has these types, and JSON has not."""
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, uuid.UUID):
        return str(value)
    raise TypeError(f"JSON has no form for a {type(value).__name__}")


_encode = json.JSONEncoder(ensure_ascii=False, default=_as_text).encode
