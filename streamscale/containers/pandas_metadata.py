"""The note that pandas leaves in an Arrow or Parquet schema, on its index and its own types."""

import json
from collections.abc import Container
from typing import Any

_NUMPY_TYPES = {"double": "float64", "float": "float32", "int64": "int64", "bool": "bool"}


def _note_of(schema: Any) -> dict[str, Any]:
    try:
        note = json.loads((schema.metadata or {}).get(b"pandas", "{}"))
    except ValueError:
        return {}
    return note if isinstance(note, dict) else {}


def index_columns(schema: Any) -> list[str]:
    """Return the columns that hold a frame's index, and so are no features."""
    listed = _note_of(schema).get("index_columns", ())
    return [name for name in schema.names if name in listed or name.startswith("__index_level_")]


def with_range_index(schema: Any, n_rows: int) -> tuple[Any, range]:
    """Return a schema with a last column for a named index of which pandas has stored only the
    start and the step, and that column's values. Without such an index, nothing is added."""
    import pyarrow as pa

    note = _note_of(schema)
    for index in note.get("index_columns", ()):
        if isinstance(index, dict) and (name := index.get("name")) is not None:
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == n_rows and (field := str(name)) not in schema.names:
                types = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
                note["columns"].append({"name": name, "field_name": field, **types})
                own = {b"pandas": json.dumps(note | {"index_columns": [field]})}
                return pa.schema([*schema, (field, pa.int64())], schema.metadata | own), values
    return schema, range(0)


def categorical_columns(schema: Any) -> list[str]:
    columns = _note_of(schema).get("columns", ())
    return [one.get("field_name") for one in columns if one.get("pandas_type") == "categorical"]


def mended_metadata(schema: Any, changed: Container[Any]) -> dict[bytes, Any]:
    """Return a schema's metadata, in which pandas no longer casts the changed columns back."""
    metadata, note = dict(schema.metadata or {}), _note_of(schema)
    for column in note.get("columns", ()):
        if (name := column.get("field_name")) in changed and name in schema.names:
            kind = _NUMPY_TYPES.get(str(schema.field(name).type), "object")
            column.update(pandas_type=kind, numpy_type=kind, metadata=None)
    if note and set(schema.names) - {one.get("field_name") for one in note.get("columns", ())}:
        # pandas may convert all column names to integers, which would fail on a new name.
        note["column_indexes"] = []
    return metadata | {b"pandas": json.dumps(note)} if note else metadata
