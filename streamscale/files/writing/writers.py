"""Writes rows to a file as CSV, JSON Lines or Parquet."""

import bz2
import codecs
import contextlib
import functools
import gzip
import lzma
import sys
from collections.abc import Callable, Generator, Iterable
from typing import Any

import pyarrow as pa

from streamscale.errors import SettingsError
from streamscale.files.base.input_file import InputFile
from streamscale.files.cells.numbers import text_column
from streamscale.files.json.splicing import Splice
from streamscale.files.json.values import dump
from streamscale.files.locations.formats import format_and_compression, suffix_of
from streamscale.files.options import WHITESPACE
from streamscale.files.streams.pauses import run_between_pauses
from streamscale.files.writing import rendering
from streamscale.files.writing.row_text import Style
from streamscale.files.writing.rows import OutputRows
from streamscale.files.writing.syncing import syncing_meanwhile
from streamscale.stores import atomic_write
from streamscale.stores.base import PathLike, is_url

_MOST_THREADS = 4
# Each of these formats allows one archive after another, so each part is packed on its own.
_PACKERS: dict[str | None, Callable[[Any], Any]] = {
    None: lambda text: text,
    "gzip": functools.partial(gzip.compress, compresslevel=3, mtime=0),
    "zstd": functools.partial(pa.compress, codec="zstd"),
    "lz4": functools.partial(pa.compress, codec="lz4"),
    "bzip2": bz2.compress,
    "xz": functools.partial(lzma.compress, preset=1),
}


def format_for(path: PathLike, like: InputFile) -> str:
    """Return the format that a name asks for, or else that of the input."""
    own = "csv" if like.source.format in ("excel", "arrow") else like.source.format
    return format_and_compression(path)[0] or own


def write(
    path: PathLike, like: InputFile, parts: Iterable[OutputRows], has_paused: Callable[[], bool]
) -> None:
    """Write all parts, of which there is at least one, or leave the file as it was."""
    kind, pack = format_for(path, like), _PACKERS[format_and_compression(path)[1]]
    if kind == "parquet" and path == "-" and sys.stdout.isatty():
        raise SettingsError("Parquet cannot be shown on a terminal; name a file with -o")
    with atomic_write(path) as file, contextlib.ExitStack() as stack:
        if path != "-" and not is_url(path):
            parts = stack.enter_context(contextlib.closing(syncing_meanwhile(parts, file)))
        if kind == "parquet":
            from streamscale.files.writing.parquet import write_parquet  # It is slow to import.

            return write_parquet(file, parts, like.schema)
        render = _as_jsonl
        if kind != "jsonl":
            delimiter = _delimiter_for(path, like)
            render = functools.partial(_as_csv, like, delimiter)
            parts = _with_header(parts, delimiter) if like.has_header else parts
        texts = run_between_pauses(render, parts, has_paused, _MOST_THREADS, lambda x: x.n_bytes)
        if kind == like.source.format == "csv" and like.source.has_byte_order_mark:
            file.write(pack(codecs.BOM_UTF8))  # Excel needs it to read the text as UTF-8.
        with contextlib.closing(texts):
            for text in texts:
                file.write(pack(text))
                file.flush()  # If an error follows, a pipe has received only whole rows.


def _as_jsonl(rows: OutputRows) -> Any:
    if isinstance(rows.records, Splice):
        return rows.records.text()
    if rows.records is None:
        return rendering.as_jsonl(rows)
    return "".join(dump(record) + "\n" for record in rows.records).encode(errors="backslashreplace")


def _delimiter_for(path: PathLike, like: InputFile) -> str:
    """Return the delimiter that a name asks for. Many a .csv has another one than the comma."""
    suffix, own = suffix_of(path), suffix_of(like.source.data_file.given)
    if suffix == ".tsv":
        return "\t"
    return (
        ","
        if suffix == ".csv" and (own == ".tsv" or like.delimiter == WHITESPACE)
        else like.delimiter
    )


def _as_csv(like: InputFile, delimiter: str, rows: OutputRows) -> Any:
    # The decimal mark is known only once the first rows have been read.
    decimal, is_aligned = like.number_format.decimal or ".", delimiter == WHITESPACE
    style = Style(" " if is_aligned else delimiter, like.newline, decimal, is_aligned)
    return rendering.as_csv(rows, style)


def _with_header(parts: Iterable[OutputRows], delimiter: str) -> Generator[OutputRows]:
    for index, rows in enumerate(parts):
        if index == 0:
            names = rows.header
            if delimiter == WHITESPACE and names[0].startswith("# "):  # As NumPy writes it.
                names = ["#", names[0][2:], *names[1:]]
            yield OutputRows(names, [text_column([name]) for name in names])
        yield rows
