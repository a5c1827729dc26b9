"""Reads Avro values with fastavro."""

import functools
import io
import json
import struct
from collections.abc import Iterable
from typing import Any

from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

from streamscale.errors import DataError
from streamscale.kafka.records import Float32

# fastavro has one table of logical types for the whole process. Ours get this prefix there, so
# that other users of fastavro are not affected.
_OURS = "streamscale-"
# fastavro raises these for bytes that are cut off or belong to another schema.
_MISFITS = (
    ArithmeticError,
    EOFError,
    LookupError,
    MemoryError,
    StopIteration,
    ValueError,
    struct.error,
)


class AvroReader:
    """Reads the values of one schema. In `texts`, it comes after those that it refers to."""

    def __init__(self, schema_id: int, texts: Iterable[str], marks_floats: bool) -> None:
        self._id = schema_id
        named: dict[str, Any] = {}
        for text in texts:
            schema = json.loads(text, object_hook=functools.partial(_adapted, marks_floats))
            # Only a record keeps the named types that it needs. Wrapping one changes no byte.
            field = {"name": "value", "type": schema}
            wrapper = {"type": "record", "name": f"_Streamscale{len(named)}", "fields": [field]}
            self._schema = parse_schema(wrapper, named)

    def __call__(self, data: bytes) -> Any:
        stream = io.BytesIO(data)
        try:
            wrapper: Any = schemaless_reader(stream, self._schema, None)
        except _MISFITS as error:
            reason = str(error) or type(error).__name__
        else:
            if not (rest := stream.read()):
                return wrapper["value"]
            reason = f"{len(rest):,} of its {len(data):,} bytes are left over"
        raise DataError(f"it does not fit its schema, {self._id} ({reason})")


def _adapted(marks_floats: bool, part: dict[str, Any]) -> dict[str, Any]:
    """Return an object of a schema, with our readers in place of fastavro's."""
    part.pop("default", None)  # A value that is read with its own schema needs none.
    if "logicalType" in part:
        part["logicalType"] = f"{_OURS}{part['logicalType']}"
    if marks_floats:
        marked = {"type": "float", "logicalType": f"{_OURS}float32"}
        if part.get("type") == "float" and "name" not in part:
            return marked
        for key in part.keys() & {"type", "values"}:
            if part[key] == "float":
                part[key] = marked
            elif isinstance(part[key], list):
                part[key] = [marked if branch == "float" else branch for branch in part[key]]
    return part


def _or_as_text(read: Any, stored: Any, *schemas: Any) -> Any:
    """Give text for a valid value that Python cannot hold, such as the largest timestamp, which
    often means "never"."""
    try:
        return read(stored, *schemas)
    except (OverflowError, ValueError):
        return str(stored)


def _duration(stored: bytes, *schemas: Any) -> str:
    """Return ISO 8601 text. A `timedelta` would lose the months, whose lengths differ."""
    months, days, milliseconds = struct.unpack("<III", stored)
    return f"P{months}M{days}DT{milliseconds / 1000:.3f}S"


for _name, _read in list(LOGICAL_READERS.items()):
    LOGICAL_READERS[_name.replace("-", f"-{_OURS}", 1)] = functools.partial(_or_as_text, _read)
LOGICAL_READERS[f"fixed-{_OURS}duration"] = _duration
LOGICAL_READERS[f"float-{_OURS}float32"] = lambda stored, *schemas: Float32(stored)
