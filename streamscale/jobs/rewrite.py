"""Copying files row by row while some columns are replaced or added."""

import codecs
import itertools
import sys
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import pyarrow as pa

from streamscale.errors import DataError, listing, log
from streamscale.files import writers
from streamscale.files.input_file import Batch, InputFile
from streamscale.files.opening import find_columns, open_file
from streamscale.files.options import Options
from streamscale.files.reader import Part
from streamscale.files.source import size_of, total_size
from streamscale.files.writers import Rows
from streamscale.jobs.progress import Bar
from streamscale.schema import Schema
from streamscale.storage import PathLike

Compute = Callable[[Part], list[Any]]

_ABSENT = -1


def rewrite(
    paths: Sequence[str],
    output: PathLike,
    options: Options,
    schema: Schema,
    compute: Compute,
    added: Sequence[str],
    label: str,
    progress: bool,
) -> int:
    """Write what `compute` returns as the `added` columns, or else in place of the features.

    Return the number of rows.
    """
    features, total, n_rows = list(schema.numeric or ()), total_size(paths), 0

    def rows_of(file: InputFile, first: InputFile, offset: int) -> Generator[Rows]:
        nonlocal n_rows
        as_numbers = find_columns(file, features)
        # From JSON Lines to JSON Lines, each record keeps its own keys in their own order.
        keeps_records = file.source.format == writers.format_for(output, first) == "jsonl"
        order = list(range(len(file.header))) if keeps_records else _order(file, first)
        header = list(file.header if keeps_records else first.header)
        replaced = set() if added else set(as_numbers)
        width = len(file.header)
        as_cells = [] if keeps_records else [p for p in range(width) if p not in replaced]
        spare = sorted(set(range(width)) - set(order))
        with closing(file.batches(as_numbers, as_cells)) as batches:
            for batch in _at_least_one(batches, file, len(as_numbers), as_cells):
                if taken := [name for name in added if name in map(str.strip, file.header)]:
                    raise DataError(f"{file.name} already has a column {listing(taken)}; rename it")
                if not keeps_records and len(file.header) > width:
                    raise DataError(
                        f"{file.name}: the key {file.header[width]!r} first occurs after "
                        "the header was written; write JSON Lines instead"
                    )
                for position in spare:
                    if set(batch.cells[position].to_pylist()) - {"", None}:
                        raise _extra(file, first, [position])
                part = Part(file, batch, features, schema.by_position, {})
                with part.locating_errors():
                    results = compute(part)
                columns = batch.cells.copy()
                if _ABSENT in order:
                    columns[_ABSENT] = pa.nulls(batch.n_rows, pa.string())
                for position, result in zip(as_numbers, results, strict=True) if replaced else ():
                    is_narrow = file.type_of(position) == pa.float32()
                    columns[position] = result.astype(np.float32) if is_narrow else result
                kept = [columns.get(position) for position in order]
                records = batch.records if keeps_records else None
                yield Rows([*header, *added], kept + (results if added else []), records)
                n_rows += batch.n_rows
                bar.advance(batch.n_rows, offset + file.position())

    def all_rows(first: InputFile) -> Generator[Rows]:
        yield from rows_of(first, first, 0)
        offsets = itertools.accumulate(size_of(path) or 0 for path in paths)
        for path, offset in zip(paths[1:], offsets, strict=False):
            with open_file(path, options, features) as file:
                yield from rows_of(file, first, offset)

    with ExitStack() as stack:
        first = stack.enter_context(open_file(paths[0], options, features))
        is_on_screen = output == "-" and sys.stdout.isatty()
        bar = stack.enter_context(closing(Bar(label, total, progress and not is_on_screen)))
        find_columns(first, features)
        writers.write(output, first, stack.enter_context(closing(all_rows(first))))
    if options.encoding and not codecs.lookup(options.encoding).name.startswith("utf-8"):
        log.info("The output is UTF-8, so read it without --encoding")
    return n_rows


def _order(file: InputFile, first: InputFile) -> list[int]:
    """Return where `file` has each column of the first file. Unnamed ones pair up in order."""
    if file.header == first.header:
        return list(range(len(first.header)))
    names = [first.name_of(p) for p, name in enumerate(first.header) if name.strip()]
    found = find_columns(file, names)
    rest = sorted(set(range(len(file.header))) - set(found))
    if extra := [position for position in rest if file.header[position].strip()]:
        raise _extra(file, first, extra)
    if not file.has_header and len(rest) < len(first.header):
        raise DataError(f"{file.name} has fewer columns than {first.name}")
    named, unnamed = iter(found), iter(rest)
    return [next(named) if name.strip() else next(unnamed, _ABSENT) for name in first.header]


def _extra(file: InputFile, first: InputFile, positions: list[int]) -> DataError:
    names = listing(map(file.name_of, positions))
    return DataError(f"{file.name} has {names}, which {first.name} does not have")


def _at_least_one(
    batches: Generator[Batch], file: InputFile, n_numbers: int, as_cells: list[int]
) -> Generator[Batch]:
    """A file without rows still has a header to write."""
    cells = {position: pa.nulls(0, file.type_of(position)) for position in as_cells}
    yield next(batches, None) or Batch(np.empty((n_numbers, 0)), cells, str)
    yield from batches
