"""Copying files row by row while some columns are replaced or added."""

import itertools
import sys
from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import pyarrow as pa

from streamscale.errors import DataError, listing
from streamscale.files import writers
from streamscale.files.opening import find_columns, open_table
from streamscale.files.options import Options
from streamscale.files.reader import Part
from streamscale.files.source import size_of
from streamscale.files.table import Batch, Table
from streamscale.files.writers import Rows
from streamscale.jobs import common
from streamscale.jobs.progress import Bar
from streamscale.storage import PathLike

Compute = Callable[[Part], list[Any]]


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
    sizes = [size_of(path) for path in paths]
    total = None if None in sizes else sum(size or 0 for size in sizes)
    n_rows = 0

    def rows_of(table: Table, first: Table, offset: int) -> Generator[Rows]:
        nonlocal n_rows
        as_numbers = find_columns(table, features)
        is_free = table.source.format == writers.format_for(output, first) == "jsonl"
        order = list(range(len(table.header))) if is_free else _order(table, first)
        header = list(table.header if is_free else first.header)
        replaced = set() if added else set(as_numbers)
        as_cells = [] if is_free else [p for p in order if p not in replaced]
        with closing(table.batches(as_numbers, as_cells)) as batches:
            for batch in _at_least_one(batches, table, len(as_numbers), as_cells):
                if taken := [name for name in added if name in map(str.strip, table.header)]:
                    raise DataError(
                        f"{table.name} already has a column {listing(taken)}; rename it"
                    )
                if not is_free and len(table.header) > len(order):
                    raise DataError(
                        f"{table.name}: the key {table.header[len(order)]!r} first occurs after "
                        "the header was written; write JSON Lines instead"
                    )
                part = Part(table, batch, features, None)
                with common.placed(part):
                    results = compute(part)
                columns = batch.cells.copy()
                for position, result in zip(as_numbers, results, strict=True) if replaced else ():
                    is_narrow = table.type_of(position) == pa.float32()
                    columns[position] = result.astype(np.float32) if is_narrow else result
                kept = [columns.get(position) for position in order]
                records = batch.records if is_free else None
                yield Rows([*header, *added], kept + (results if added else []), records)
                n_rows += batch.n_rows
                bar.advance(batch.n_rows, offset + table.position())

    def all_rows(first: Table) -> Generator[Rows]:
        yield from rows_of(first, first, 0)
        offsets = itertools.accumulate(size or 0 for size in sizes)
        for path, offset in zip(paths[1:], offsets, strict=False):
            with open_table(path, options, features) as table:
                yield from rows_of(table, first, offset)

    with ExitStack() as stack:
        first = stack.enter_context(open_table(paths[0], options, features))
        is_on_screen = output == "-" and sys.stdout.isatty()
        bar = stack.enter_context(closing(Bar(label, total, progress and not is_on_screen)))
        find_columns(first, features)
        writers.write(output, first, stack.enter_context(closing(all_rows(first))))
    return n_rows


def _order(table: Table, first: Table) -> list[int]:
    """Return where `table` has each column of the first file."""
    if table.header == first.header:
        return list(range(len(first.header)))
    order = find_columns(table, [first.name_of(position) for position in range(len(first.header))])
    if extra := [table.name_of(p) for p in sorted(set(range(len(table.header))) - set(order))]:
        raise DataError(f"{table.name} has {listing(extra)}, which {first.name} does not have")
    return order


def _at_least_one(
    batches: Generator[Batch], table: Table, n_numbers: int, as_cells: list[int]
) -> Generator[Batch]:
    """A file without rows still has a header to write."""
    cells = {position: pa.nulls(0, table.type_of(position)) for position in as_cells}
    yield next(batches, None) or Batch(np.empty((n_numbers, 0)), cells, str)
    yield from batches
