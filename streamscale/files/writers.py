"""Writes rows as CSV, JSON Lines or Parquet."""

import contextlib
import gzip
import io
import os
import sys
from collections.abc import Callable, Generator, Iterable
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamscale import threads
from streamscale.errors import DataError, SettingsError, listing
from streamscale.files.input_file import InputFile
from streamscale.files.jsonl import dump
from streamscale.files.source import format_and_compression
from streamscale.storage import PathLike, atomic_write

_MOST_THREADS = 4
_PARTS_A_PUSH = 8
_ROW_GROUP_BYTES = 32 << 20
_NOT_WRITTEN = (".xlsx", ".xls", ".ods", ".zip", ".bz2", ".xz", ".feather", ".arrow")


class Rows(NamedTuple):
    """Columns to write: NumPy arrays for results, Arrow arrays for cells kept as they were."""

    header: list[str]
    columns: list[Any]
    # From JSON to JSON, these records are written instead.
    records: list[dict[str, Any]] | None = None


def format_for(path: PathLike, like: InputFile) -> str:
    return format_and_compression(path)[0] or like.source.format


def write(path: PathLike, like: InputFile, parts: Iterable[Rows]) -> None:
    """Write all parts, of which there is at least one, or leave the file as it was."""
    kind, compression = format_for(path, like), format_and_compression(path)[1]
    if str(path).lower().endswith(_NOT_WRITTEN):
        raise SettingsError(
            f"cannot write {path} as its name says; end -o in .csv, .csv.gz, .csv.zst, .jsonl "
            "or .parquet"
        )
    with atomic_write(path) as file:
        if kind == "parquet":
            return _write_parquet(file, parts)
        if kind == "jsonl":
            texts: Generator[Any] = (_as_jsonl(rows) for rows in parts)
        else:
            is_tsv = like.source.format != "csv" and ".tsv" in str(path).lower()
            texts = _as_csv(parts, like, "\t" if is_tsv else like.delimiter)
        with contextlib.closing(texts):
            for index, text in enumerate(texts, 1):
                # Both formats allow one archive after another, so each part is its own.
                if compression == "gzip":
                    text = gzip.compress(text, compresslevel=3, mtime=0)
                file.write(pa.compress(text, "zstd") if compression == "zstd" else text)
                file.flush()  # If an error follows, a pipe has received only whole rows.
                if index % _PARTS_A_PUSH == 0:
                    _push_to_disk(file)


def _push_to_disk(file: IO[bytes]) -> None:
    """Start writing to the disk now, so that the sync at the end has little to wait for."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # This fails on a pipe.
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _series(name: str, column: Any) -> Any:
    import polars as pl

    if isinstance(column, np.ndarray):
        return pl.Series(name, column, nan_to_null=True)
    if pa.types.is_decimal256(column.type):  # polars has no such type; text keeps every digit.
        column = column.cast(pa.string())
    return pl.Series(name, column)


def _as_csv(parts: Iterable[Rows], like: InputFile, delimiter: str) -> Generator[Any]:
    import polars as pl

    def render(rows: Rows) -> Any:
        _check_types(rows, _has_no_text_form, "CSV")
        series = []
        for index, column in enumerate(rows.columns):
            if isinstance(column, np.ndarray) and column.dtype == bool:
                column = np.where(column, "True", "False")  # polars would write lower case.
            one = _series(str(index), column)
            # polars writes an empty text as "", and a null as nothing.
            series.append(one.replace("", None) if one.dtype == pl.String else one)
        frame, text = pl.DataFrame(series), io.BytesIO()
        results = [one.name for one in series if one.dtype.is_float()]
        if results and all(one.null_count() for one in series):
            # A reader would skip a row of nothing but delimiters, so one cell says NaN.
            is_empty = pl.all_horizontal(pl.all().is_null())
            first = pl.when(is_empty).then(float("nan")).otherwise(pl.col(results[0]))
            frame = frame.with_columns(first.alias(results[0]))
        frame.write_csv(
            text,
            include_header=False,
            separator=delimiter,
            line_terminator=like.newline,
            decimal_comma=like.number_format.decimal == ",",
        )
        return text.getbuffer()

    def with_header() -> Generator[Rows]:
        for index, rows in enumerate(parts):
            if index == 0 and like.has_header:
                yield Rows(rows.header, [np.array([name], object) for name in rows.header])
            yield rows

    return threads.run_ahead(render, with_header(), _MOST_THREADS)


def _check_types(rows: Rows, is_refused: Callable[[Any], bool], format_name: str) -> None:
    for name, column in zip(rows.header, rows.columns, strict=True):
        if not isinstance(column, np.ndarray) and is_refused(column.type):
            raise DataError(
                f"column {name!r} of type {column.type} cannot be written as {format_name}; "
                "write Parquet instead"
            )


def _has_no_text_form(kind: Any) -> bool:
    return bool(pa.types.is_nested(kind) or pa.types.is_duration(kind) or _has_no_json_form(kind))


def _has_no_json_form(kind: Any) -> bool:
    if pa.types.is_dictionary(kind):
        return _has_no_json_form(kind.value_type)
    inner = [kind.field(index).type for index in range(kind.num_fields)]
    return (
        isinstance(kind, pa.BaseExtensionType)
        or pa.types.is_fixed_size_binary(kind)
        or kind in (pa.binary(), pa.large_binary(), pa.binary_view())
        or any(pa.types.is_decimal256(part) or _has_no_json_form(part) for part in inner)
    )


def _keys(header: list[str]) -> list[str]:
    keys = [name.strip() or f"column_{index + 1}" for index, name in enumerate(header)]
    if len(set(keys)) < len(keys):
        raise DataError("columns with the same name can be written only as CSV; rename them")
    return keys


def _as_jsonl(rows: Rows) -> bytes:
    if rows.records is None:
        import polars as pl

        _check_types(rows, _has_no_json_form, "JSON")
        text = io.BytesIO()
        pl.DataFrame(list(map(_series, _keys(rows.header), rows.columns))).write_ndjson(text)
        return text.getvalue()
    return "".join(dump(record) + "\n" for record in rows.records).encode(errors="backslashreplace")


def _write_parquet(file: IO[bytes], parts: Iterable[Rows]) -> None:
    import pyarrow.parquet as pq

    with contextlib.ExitStack() as stack:
        writer, waiting, size = None, [], 0
        for rows in parts:
            arrays = [
                pa.array(column, from_pandas=True) if isinstance(column, np.ndarray) else column
                for column in rows.columns
            ]
            table = pa.table(arrays, names=_keys(rows.header))
            if writer is None:
                repeats = [f.name for f in table.schema if not pa.types.is_floating(f.type)]
                writer = pq.ParquetWriter(file, table.schema, use_dictionary=repeats)
                stack.enter_context(writer)
            if table.schema != writer.schema:
                odd = [field.name for field in table.schema if field not in writer.schema]
                raise DataError(
                    f"the type of {listing(odd)} differs between the files, so they make no one "
                    "Parquet file; write them one by one"
                )
            waiting.append(table)
            size += table.nbytes
            if size >= _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(waiting))
                waiting, size = [], 0
        if writer is not None and waiting:
            writer.write_table(pa.concat_tables(waiting))
