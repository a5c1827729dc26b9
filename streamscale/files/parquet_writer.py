"""Writes rows as Parquet, with the metadata of the input."""

import contextlib
from collections.abc import Iterable
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamscale.errors import DataError, listing
from streamscale.files.rendering import Rows
from streamscale.inputs.pandas_metadata import mended_metadata

_ROW_GROUP_BYTES = 32 << 20
# Under such keys, other programs repeat the columns' types, which scaling makes wrong.
_SCHEMA_COPIES = (
    b"org.apache.spark.sql.parquet.row",
    b"huggingface",
    b"avro.",
    b"parquet.avro.",
    b"iceberg.",
)


def write_parquet(file: IO[bytes], parts: Iterable[Rows], original: Any) -> None:
    """`original` is the input's Arrow schema, or None if it had none."""
    with contextlib.ExitStack() as stack:
        writer, waiting, size = None, [], 0
        for rows in parts:
            arrays = [
                pa.array(column, from_pandas=True) if isinstance(column, np.ndarray) else column
                for column in rows.columns
            ]
            table = pa.table(arrays, names=rows.keys)
            if writer is None:
                repeats = [f.name for f in table.schema if not pa.types.is_floating(f.type)]
                schema = table.schema if original is None else _described(table.schema, original)
                writer = stack.enter_context(pq.ParquetWriter(file, schema, use_dictionary=repeats))
            for index, field in enumerate(table.schema):
                # pandas gives a column the type null in a file where it has no value.
                if field.type == pa.null() and field.name in writer.schema.names:
                    nulls = pa.nulls(len(table), writer.schema.field(field.name).type)
                    table = table.set_column(index, field.name, nulls)
            if table.schema != writer.schema:
                odd = [field.name for field in table.schema if field not in writer.schema]
                raise DataError(
                    f"the type of {listing(odd)} differs between the files, so they make no one "
                    "Parquet file; give -o a folder, to write them one by one"
                )
            waiting.append(table)
            size += table.nbytes
            if size >= _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(waiting))
                waiting, size = [], 0
        if writer is not None and waiting:
            writer.write_table(pa.concat_tables(waiting))


def _described(schema: Any, original: Any) -> Any:
    """Return a schema with what the input's metadata says, as far as that still holds."""
    earlier = {field.name: field for field in original}
    changed = {f.name for f in schema if f.name not in earlier or f.type != earlier[f.name].type}
    fields = [f if f.name in changed else earlier[f.name].with_nullable(True) for f in schema]
    metadata = mended_metadata(pa.schema(fields, original.metadata), changed)
    kept = {key: value for key, value in metadata.items() if not key.startswith(_SCHEMA_COPIES)}
    return pa.schema(fields, kept or None)
