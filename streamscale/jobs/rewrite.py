"""Copying files row by row while some columns are replaced or added."""

import codecs
import itertools
import sys
from collections import Counter
from collections.abc import Callable, Generator, Hashable, Sequence
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import pyarrow as pa

from streamscale.errors import DataError, listing, log
from streamscale.files import writers
from streamscale.files.input_file import Batch, InputFile, name_key
from streamscale.files.opening import find_columns, open_file
from streamscale.files.options import Options
from streamscale.files.reader import Part
from streamscale.files.source import size_of, total_size
from streamscale.files.writers import Rows
from streamscale.inputs.outputs import Column, Indicators, Output, Outputs
from streamscale.inputs.rows import with_outputs
from streamscale.jobs.progress import Bar
from streamscale.schema import Schema
from streamscale.storage import PathLike

Compute = Callable[[Part], Outputs]

_ABSENT = -1
_MOST_CELLS = 1 << 22  # One-hot columns are written in pieces, since they can be many.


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
    numeric, total, n_rows = list(schema.numeric or ()), total_size(paths), 0
    features = [*numeric, *schema.verbatim]

    def rows_of(file: InputFile, first: InputFile, offset: int) -> Generator[Rows]:
        nonlocal n_rows
        places = dict(zip(features, find_columns(file, features), strict=True))
        as_numbers, texts = [places[n] for n in numeric], {n: places[n] for n in schema.verbatim}
        # From JSON Lines to JSON Lines, each record keeps its own keys in their own order.
        keeps_records = file.source.format == writers.format_for(output, first) == "jsonl"
        order = list(range(len(file.header))) if keeps_records else _order(file, first)
        header = list(file.header if keeps_records else first.header)
        replaced = set() if added else set(as_numbers)
        width = len(file.header)
        as_cells = (
            [*texts.values()] if keeps_records else [p for p in range(width) if p not in replaced]
        )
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
                names = features if schema.has_categories else None
                part = Part(file, batch, numeric, schema.by_position, texts, names)
                with part.locating_errors():
                    results = compute(part)
                new = {} if added else {places[name]: each for name, each in results.items()}
                more = list(results.values()) if added else []
                kept = [new.get(position, position) for position in order]
                labels = _header(file, header, order, places, kept) + list(added)
                for rows in _pieces(batch.n_rows, len(labels)):
                    if keeps_records:
                        by_key = {header[position]: each for position, each in new.items()}
                        yield _records(batch, rows, by_key, more)
                    else:
                        yield Rows(labels, _columns(file, batch, rows, [*kept, *more], order))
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


def _header(
    file: InputFile,
    header: list[str],
    order: list[int],
    places: dict[Hashable, int],
    kept: list[Output | int],
) -> list[str]:
    """Return the names of the output. A column that stays one keeps the file's own spelling."""
    names: list[str] = []
    new: list[str] = []
    for name, position, column in zip(header, order, kept, strict=True):
        if isinstance(column, int) or [places.get(each) for each in column.names] == [position]:
            names.append(name)
        else:
            new += map(str, column.names)
            names += map(str, column.names)
    counts = Counter(map(str.strip, names)) if new else {}
    if taken := [name for name in new if counts[name.strip()] > 1]:
        raise DataError(f"{file.name} already has a column {listing(taken)}; rename it")
    return names


def _pieces(n_rows: int, width: int) -> list[slice]:
    size = max(_MOST_CELLS // max(width, 1), 64)
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows or 1, size)]


def _columns(
    file: InputFile, batch: Batch, rows: slice, kept: list[Output | int], order: list[int]
) -> list[Any]:
    """Return some rows of the output. A number among `kept` is a column that stays as it is."""
    columns: list[Any] = []
    for column, position in itertools.zip_longest(kept, order):
        if isinstance(column, int):
            is_absent = column == _ABSENT
            columns.append(
                (pa.nulls(batch.n_rows, pa.string()) if is_absent else batch.cells[column])[rows]
            )
        elif isinstance(column, Indicators):
            columns += list(column.take(rows).matrix(np.uint8).T)
        elif (values := column.values[rows]).dtype == object:  # These categories were decoded.
            columns.append(pa.array([x if x is None else str(x) for x in values], pa.string()))
        else:
            was_narrow = position is not None and file.type_of(position) == pa.float32()
            columns.append(
                values.astype(np.float32) if was_narrow and values.dtype == float else values
            )
    return columns


def _records(batch: Batch, rows: slice, by_key: dict[str, Output], added: list[Output]) -> Rows:
    outputs: Outputs = {}
    for key, output in [*by_key.items(), *((each.names[0], each) for each in added)]:
        # A record keeps its own spelling of a key.
        is_same = isinstance(output, Column) and name_key(output.name) == name_key(key)
        outputs[key] = Column(key, output.matrix()[rows, 0]) if is_same else output.take(rows)
    return Rows([], [], with_outputs((batch.records or [])[rows], outputs, for_json=True))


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
