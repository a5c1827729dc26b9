"""A batch of JSON records through pyarrow's parser.

It gives exactly the numbers that `json.loads` would, or else None. Every doubt, every error and
every new field is left to the path that goes record by record.
"""

import re
from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from streamscale.kafka.fields import Fields, Table

FEWEST = 48  # Below this, the call costs more than it saves.
_MOST_BRACKETS = 200  # Bounds the depth of a record, which Python limits.
_MOST_DIGITS = 4_300  # As is the length of an integer.
_TOO_LONG = re.compile(rb"\D\d{%d}" % _MOST_DIGITS)
# Spellings that some releases of pyarrow take, and Python does not.
_ODD_TOKENS = {b"N": re.compile(rb"NaN[\s,}\].eE]"), b"I": re.compile(rb"Inf(?:inity)?[\s,}\].eE]")}
_NAN = re.compile(rb"(: ?)NaN")
_KEY = re.compile(rb'"([^"]*+)":')


def table_of(values: list[Any], fields: Fields, target: str | None) -> Table | None:
    if len(values) < FEWEST or not fields.features or set(map(type, values)) != {bytes}:
        return None
    names, lines = fields.features, [value.strip(b" \t\r\n") for value in values]
    data = b"\n".join([*lines, b""])
    if not _is_plain(lines, data) or _has_ids_for_keys(lines):
        return None
    data, nans = _NAN.subn(rb"\1null", data) if b"N" in data else (data, 0)
    if any(initial in data and token.search(data) for initial, token in _ODD_TOKENS.items()):
        return None
    try:
        if not data.isascii():
            data.decode()
        # The other fields are inferred, because pyarrow does not check those that it ignores.
        parsed = pyarrow.json.read_json(
            pa.BufferReader(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(pa.schema([(name, pa.float64()) for name in names])),
        )
        rest = dict(list(zip(parsed.column_names, parsed.columns, strict=True))[len(names) :])
        labels = [] if target is None else _labels(rest.get(target))
    except (ValueError, TypeError, pa.ArrowException):
        return None
    if parsed.num_rows != len(values) or None in labels or _has_news(rest, fields):
        return None
    if nans and any(":" in str(text) for text in {*parsed.column_names, *labels}):
        return None  # The "NaN" that was replaced may have been part of it.
    numbers = np.array([column.to_numpy() for column in parsed.columns[: len(names)]]).T
    return None if np.isinf(numbers).any() else Table(names, numbers, labels)


def _has_ids_for_keys(lines: list[bytes]) -> bool:
    """pyarrow makes a column for each key at any depth, so those would take quadratic memory."""
    sample = lines[:: len(lines) // 16 + 1]
    uses = Counter(key for line in sample for key in _KEY.findall(line))
    return list(uses.values()).count(1) > 8


def _is_plain(lines: list[bytes], data: bytes) -> bool:
    """Tell whether the parser will see the records' borders, and read them as Python would.

    No JSON value holds `}`, a line end and `{` in a row. So such borders all lie between values,
    and with as many rows as records, each record is one object.
    """
    sizes = np.fromiter(map(len, lines), np.int64, len(lines))
    ends, octets = np.cumsum(sizes + 1) - 1, np.frombuffer(data, np.uint8)
    if (octets[ends - sizes] != ord("{")).any() or (octets[ends - 1] != ord("}")).any():
        return False
    if b"\0" in data or (sizes.max() > _MOST_DIGITS and _TOO_LONG.search(data)):
        return False
    brackets = np.flatnonzero((octets | 0x20) == ord("{"))  # Also "[".
    return bool(np.diff(np.searchsorted(brackets, ends), prepend=0).max() <= _MOST_BRACKETS)


def _has_news(columns: dict[str, Any], fields: Fields) -> bool:
    if fields.is_named:
        return False
    for name, column in columns.items():
        if name in fields.excluded or column.type == pa.null():
            continue
        if name not in fields.ignored or column.type in (pa.int64(), pa.float64()):
            return True
    return False


def _labels(column: Any) -> list[Any]:
    """Other types may have been converted: whole numbers to floats, or text to dates."""
    if column is None or column.type not in (pa.int64(), pa.bool_(), pa.string()):
        return [None]
    return list(column.to_pylist())
