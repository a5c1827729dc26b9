"""Copying files row by row while some columns are replaced or added."""

import codecs
import itertools
import sys
from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import pyarrow as pa

from streamscale.errors import DataError, listing
from streamscale.files import writers
from streamscale.files.input_file import Batch, InputFile, log
from streamscale.files.opening import find_columns, open_file
from streamscale.files.options import Options
from streamscale.files.reader import Part
from streamscale.files.source import size_of, total_size
from streamscale.files.writers import Rows
from streamscale.jobs import common
from streamscale.jobs.progress import Bar
from streamscale.storage import PathLike

Compute = Callable[[Part], list[Any]]

_ABSENT = -1


def rewrite(
    paths: Sequence[str],
    output: PathLike,
    options: Options,
    features: list[Hashable],
    compute: Compute,
    added: Sequence[str],
    label: str,
    progress: bool,
) -> int:
    """Write what `compute` returns as the `added` columns, or else in place of the features.

    Return the number of rows.
    """
    total, n_rows = total_size(paths), 0

    def rows_of(table: InputFile, first: InputFile, offset: int) -> Generator[Rows]:
        nonlocal n_rows
        as_numbers = find_columns(table, features)
        is_free = table.source.format == writers.format_for(output, first) == "jsonl"
        order = list(range(len(table.header))) if is_free else _order(table, first)
        header = list(table.header if is_free else first.header)
        replaced = set() if added else set(as_numbers)
        width = len(table.header)
        as_cells = [] if is_free else [p for p in range(width) if p not in replaced]
        spare = sorted(set(range(width)) - set(order))
        with closing(table.batches(as_numbers, as_cells)) as batches:
            for batch in _at_least_one(batches, table, len(as_numbers), as_cells):
                if taken := [name for name in added if name in map(str.strip, table.header)]:
                    raise DataError(
                        f"{table.name} already has a column {listing(taken)}; rename it"
                    )
                if not is_free and len(table.header) > width:
                    raise DataError(
                        f"{table.name}: the key {table.header[width]!r} first occurs after "
                        "the header was written; write JSON Lines instead"
                    )
                for position in spare:
                    if set(batch.cells[position].to_pylist()) - {"", None}:
                        raise _extra(table, first, [position])
                part = Part(table, batch, features, None)
                with common.placed(part):
                    results = compute(part)
                columns = batch.cells.copy()
                if _ABSENT in order:
                    columns[_ABSENT] = pa.nulls(batch.n_rows, pa.string())
                for position, result in zip(as_numbers, results, strict=True) if replaced else ():
                    is_narrow = table.type_of(position) == pa.float32()
                    columns[position] = result.astype(np.float32) if is_narrow else result
                kept = [columns.get(position) for position in order]
                records = batch.records if is_free else None
                yield Rows([*header, *added], kept + (results if added else []), records)
                n_rows += batch.n_rows
                bar.advance(batch.n_rows, offset + table.position())

    def all_rows(first: InputFile) -> Generator[Rows]:
        yield from rows_of(first, first, 0)
        offsets = itertools.accumulate(size_of(path) or 0 for path in paths)
        for path, offset in zip(paths[1:], offsets, strict=False):
            with open_file(path, options, features) as table:
                yield from rows_of(table, first, offset)

    with ExitStack() as stack:
        first = stack.enter_context(open_file(paths[0], options, features))
        is_on_screen = output == "-" and sys.stdout.isatty()
        bar = stack.enter_context(closing(Bar(label, total, progress and not is_on_screen)))
        find_columns(first, features)
        writers.write(output, first, stack.enter_context(closing(all_rows(first))))
    if options.encoding and not codecs.lookup(options.encoding).name.startswith("utf-8"):
        log.info("The output is UTF-8, so read it without --encoding")
    return n_rows


def _order(table: InputFile, first: InputFile) -> list[int]:
    """Return where `table` has each column of the first file. Unnamed ones pair up in order."""
    if table.header == first.header:
        return list(range(len(first.header)))
    names = [first.name_of(p) for p, name in enumerate(first.header) if name.strip()]
    found = find_columns(table, names)
    rest = sorted(set(range(len(table.header))) - set(found))
    if extra := [position for position in rest if table.header[position].strip()]:
        raise _extra(table, first, extra)
    if not table.has_header and len(rest) < len(first.header):
        raise DataError(f"{table.name} has fewer columns than {first.name}")
    named, unnamed = iter(found), iter(rest)
    return [next(named) if name.strip() else next(unnamed, _ABSENT) for name in first.header]


def _extra(table: InputFile, first: InputFile, positions: list[int]) -> DataError:
    names = listing(map(table.name_of, positions))
    return DataError(f"{table.name} has {names}, which {first.name} does not have")


def _at_least_one(
    batches: Generator[Batch], table: InputFile, n_numbers: int, as_cells: list[int]
) -> Generator[Batch]:
    """A file without rows still has a header to write."""
    cells = {position: pa.nulls(0, table.type_of(position)) for position in as_cells}
    yield next(batches, None) or Batch(np.empty((n_numbers, 0)), cells, str)
    yield from batches
