"""Writes rows as Parquet, with the metadata of the input."""

import contextlib
import os
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamscale import threads
from streamscale.containers.pandas_metadata import mended_metadata
from streamscale.files.cells.numbers import arrow_column
from streamscale.files.writing.rows import OutputRows

_ROW_GROUP_BYTES = 32 << 20
_VALUES_A_STEP = 8192  # Arrow checks the size of a page after so many.
# Under such keys, other programs repeat the columns' types, which scaling makes wrong.
_SCHEMA_COPIES = (
    b"org.apache.spark.sql.parquet.row",
    b"huggingface",
    b"avro.",
    b"parquet.avro.",
    b"iceberg.",
)


def write_parquet(file: IO[bytes], parts: Iterable[OutputRows], original: Any) -> None:
    """`original` is the input's Arrow schema, or None if it had none."""
    with contextlib.ExitStack() as stack:
        sink, writer, waiting, size = stack.enter_context(_for_arrow(file)), None, [], 0
        encoding: Future[None] | None = None
        for rows in parts:
            arrays = [
                arrow_column(column) if isinstance(column, np.ndarray) else column
                for column in rows.arrays()
            ]
            table = pa.table(arrays, names=rows.keys)
            if writer is None:
                repeats = [f.name for f in table.schema if not pa.types.is_floating(f.type)]
                schema = table.schema if original is None else _described(table.schema, original)
                writer = stack.enter_context(
                    pq.ParquetWriter(
                        sink, schema, use_dictionary=repeats, write_batch_size=_VALUES_A_STEP
                    )
                )
                # It encodes one row group while the next is made, and ends before the writer does.
                encoder = stack.enter_context(ThreadPoolExecutor(1, "streamscale-file"))
            waiting.append(table if table.schema == writer.schema else table.cast(writer.schema))
            size += table.nbytes
            if size >= _ROW_GROUP_BYTES:
                if encoding is not None:
                    encoding.result()
                encoding = encoder.submit(writer.write_table, pa.concat_tables(waiting))
                if threads.thread_count() == 1:
                    encoding.result()
                waiting, size = [], 0
        if encoding is not None:
            encoding.result()
        if writer is not None and waiting:
            writer.write_table(pa.concat_tables(waiting))


def _for_arrow(file: IO[bytes]) -> Any:
    """Open a file on disk again as Arrow's own, so that no page has to be copied through Python."""
    path = str(getattr(file, "name", ""))
    if os.path.isabs(path) and os.path.isfile(path) and os.access(path, os.W_OK):
        return pa.OSFile(os.fsencode(path), "wb")
    return contextlib.nullcontext(file)


def _described(schema: Any, original: Any) -> Any:
    """Return a schema with what the input's metadata says, as far as that still holds."""
    earlier = {field.name: field for field in original}
    changed = {f.name for f in schema if f.name not in earlier or f.type != earlier[f.name].type}
    fields = [f if f.name in changed else earlier[f.name].with_nullable(True) for f in schema]
    metadata = mended_metadata(pa.schema(fields, original.metadata), changed)
    kept = {key: value for key, value in metadata.items() if not key.startswith(_SCHEMA_COPIES)}
    return pa.schema(fields, kept or None)
