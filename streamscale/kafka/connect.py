"""What Kafka Connect and Debezium write: values that carry their schema, and encoded decimals."""

import re
from collections.abc import Container, Hashable, Mapping
from typing import Any

from streamscale.errors import brief
from streamscale.files.json.nesting import FlatRecord
from streamscale.kafka.records import WrongFormatError
from streamscale.table.rows import Row

# For each field that serving replaces or adds, the fields that stand in its place, and their types.
ServedTypes = Mapping[Hashable, Mapping[Hashable, type]]

_TYPES = {float: "double", int: "int64", bool: "boolean", str: "string"}
_HOLDERS = "struct", "map"
_BASE64 = re.compile(r"([A-Za-z0-9+/]{4})*[A-Za-z0-9+/]{2}(==|[A-Za-z0-9+/][A-Za-z0-9+/=])")


def is_wrapped(row: Row) -> bool:
    """Tell whether a flat record has its features in a `payload`, beside only its `schema`."""
    if not isinstance(row, FlatRecord) or row.original.keys() != {"schema", "payload"}:
        return False
    schema = row.original["schema"]
    return schema is None or (isinstance(schema, Mapping) and schema.get("type") in _HOLDERS)


def described(
    struct: Any, value: Any, path: str, changes: ServedTypes, opened: Container[str]
) -> Any:
    """Return the schema of a served value. A sink reads each field by the schema's type, so it
    would cut a scaled int32 to a whole number, and drop an added field."""
    old = struct.get("fields")
    if not isinstance(old, list) or not all(isinstance(field, dict) for field in old):
        raise WrongFormatError(
            f"its Connect schema does not list the fields of {path!r}, so it cannot give the "
            "served ones their types; have the connector write a struct, or set its "
            "value.converter.schemas.enable to false"
        )
    prefix, fields = f"{path}.", []
    members = value if isinstance(value, Mapping) else {}
    for field in old:
        name = f"{prefix}{field.get('field')}"
        if name in changes:
            fields += [_field(new, kind, prefix) for new, kind in changes[name].items()]
        elif name in opened:
            fields.append(described(field, members.get(field.get("field")), name, changes, opened))
        else:
            fields.append(field)
    added = {prefix + key for key in members.keys() - {field.get("field") for field in fields}}
    for outputs in changes.values():
        fields += [_field(new, kind, prefix) for new, kind in outputs.items() if new in added]
    return {**struct, "fields": fields}


def _field(name: Hashable, kind: type, prefix: str) -> dict[str, Any]:
    """Describe a served field. Only a double can be null. The old field's default and logical
    type do not hold for the new value, so they are left out."""
    return {"type": _TYPES[kind], "optional": kind is float, "field": str(name)[len(prefix) :]}


def encoded_decimal_error(value: Any, name: str) -> WrongFormatError | None:
    """Return an error if a value, which is no number, is a decimal as Debezium encodes it."""
    if isinstance(value, str):
        # Without padding, any word of four letters is base64 too, so the name must show Debezium.
        is_sure = value.endswith("=") or name.startswith(("after.", "before.", "payload."))
        is_encoded = is_sure and bool(_BASE64.fullmatch(value))
    else:
        is_encoded = isinstance(value, Mapping) and value.keys() == {"scale", "value"}
    if not is_encoded:
        return None
    return WrongFormatError(
        f"field {name!r}: {brief.repr(value)} is not a number, but looks like a decimal that "
        "Debezium has encoded as bytes; set decimal.handling.mode=double on the connector, "
        "and have it write its records to a new topic"
    )
