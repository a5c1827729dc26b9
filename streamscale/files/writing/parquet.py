"""Writes rows as Parquet, with the metadata of the input."""

import contextlib
import inspect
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
_FEWEST_ROWS = 1024  # So many show how well a column packs.
_WRITER_OPTIONS = inspect.signature(pq.ParquetWriter).parameters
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
                schema = table.schema if original is None else _described(table.schema, original)
                writer = stack.enter_context(pq.ParquetWriter(sink, schema, **_options_for(table)))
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


def _options_for(first: Any) -> dict[str, Any]:
    """Return how to encode the columns, judging by their first rows."""
    repeats = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    options = {"use_dictionary": repeats, "write_batch_size": _VALUES_A_STEP}
    if "max_rows_per_page" in _WRITER_OPTIONS:  # Its default halves the speed.
        options["max_rows_per_page"] = 1 << 20
    random = {
        x for x, cells in zip(first.column_names, first.columns, strict=True) if _is_random(cells)
    }
    # A codec is chosen by a stored column's path, and for a nested one that is not its name.
    if random and not any(pa.types.is_nested(kind) for kind in first.schema.types):
        options["compression"] = {
            x: "none" if x in random else "snappy" for x in first.column_names
        }
    return options


def _is_random(column: Any) -> bool:
    """Tell whether a column has floats that Snappy cannot shrink, as most scaled ones are."""
    if not pa.types.is_floating(column.type) or len(column) < _FEWEST_ROWS:
        return False
    cells, width = column.chunk(0)[:_VALUES_A_STEP], column.type.byte_width
    data = cells.buffers()[1].slice(cells.offset * width, len(cells) * width)
    return bool(len(pa.compress(data, "snappy")) > 0.95 * len(data))


def _for_arrow(file: IO[bytes]) -> Any:
    """Open a file on disk again as Arrow's own, so that no page has to be copied through Python."""
    path = str(getattr(file, "name", ""))
    if os.path.isabs(path) and os.path.isfile(path) and os.access(path, os.W_OK):
        return pa.BufferedOutputStream(pa.OSFile(os.fsencode(path), "wb"), 1 << 16)
    return contextlib.nullcontext(file)


def _described(schema: Any, original: Any) -> Any:
    """Return a schema with what the input's metadata says, as far as that still holds."""
    earlier = {field.name: field for field in original}
    changed = {f.name for f in schema if f.name not in earlier or f.type != earlier[f.name].type}
    fields = [f if f.name in changed else earlier[f.name].with_nullable(True) for f in schema]
    metadata = mended_metadata(pa.schema(fields, original.metadata), changed)
    kept = {key: value for key, value in metadata.items() if not key.startswith(_SCHEMA_COPIES)}
    return pa.schema(fields, kept or None)
