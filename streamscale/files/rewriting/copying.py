"""Puts the cells of one input file and their results into the rows of the output."""

import abc
import itertools
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa

from streamscale.containers.dicts import with_outputs
from streamscale.errors import DataError, listing
from streamscale.files.base.batch import FileBatch
from streamscale.files.base.input_file import InputFile
from streamscale.files.csv.separators import DecimalMarks
from streamscale.files.json.file import JsonBatch, JsonLinesFile
from streamscale.files.json.nesting import has_key
from streamscale.files.json.splicing import RecordText, Splice
from streamscale.files.locations.data_file import partitions_of
from streamscale.files.reading.part import Part
from streamscale.files.reading.reader import Reader
from streamscale.files.rewriting.layout import Layout, columns_of, extra_columns_error
from streamscale.files.writing.rows import OutputRows
from streamscale.table.names import name_key
from streamscale.table.outputs import (
    CategoryColumn,
    Column,
    FeatureRows,
    Indicators,
    Output,
    Outputs,
    Several,
    parts_of,
    refuse_wide,
)

_MOST_CELLS = 1 << 20  # One-hot columns are written in pieces, since they can be many.
_PARQUET_PIECE_BYTES = 32 << 20
_FIELD_CELLS = 8  # With its key, a field of JSON takes the memory of about so many cells.


class FileCopy(abc.ABC):
    """The results take the place of the reader's features, unless the layout has `added` names for
    them. Then they follow the file's own columns, as predictions do."""

    def __init__(self, reader: Reader, file: InputFile, first: InputFile, layout: Layout) -> None:
        self._reader, self._file, self._first, self._layout = reader, file, first, layout
        self._places, replaced = reader.places_in(file), layout.replaced_in(reader, file)
        hidden = file.partitions.keys() - replaced if layout.keeps_folders else set()
        self._columns = [one for one in columns_of(file, first) if one.position not in hidden]
        # These are the names of the columns that pass through, by their positions.
        self._passed = {
            at: name for _, name, at in self._columns if at is not None and at not in replaced
        }

    @abc.abstractmethod
    def _cells_needed(self) -> Iterable[int]:
        """Return the positions of the columns to read beside the features."""

    @abc.abstractmethod
    def _check(self, batch: FileBatch) -> None:
        """Raise if the output has no place for something in these rows."""

    @abc.abstractmethod
    def _rows(
        self, batch: FileBatch, header: list[str], replaced: dict[int, Output], added: Outputs
    ) -> Iterator[OutputRows]:
        """Yield the rows with the results, which either replace columns or are added."""

    def parts(self) -> Generator[Part]:
        """Yield at least one part, since a file without rows still has a header to write."""
        file = self._file
        with closing(self._reader.parts_of(file, self._cells_needed())) as parts:
            first = next(parts, None) or self._reader.empty_part(file)
            for part in itertools.chain([first], parts):
                self._refuse_taken(set(map(str.strip, file.header)) & set(self._layout.added))
                self._check(part.batch)
                yield part

    def rows(self, batch: FileBatch, results: Outputs) -> Iterator[OutputRows]:
        file, layout = self._file, self._layout
        for position, name in self._passed.items():
            if name in layout.types:
                cells = batch.cells[position]
                batch.cells[position] = layout.types[name].converted(cells, file, position)
        if layout.added:
            return self._rows(batch, [*self._header({}, {}), *layout.added], {}, results)
        keys = partitions_of(file.source.data_file.relative) if layout.keeps_folders else {}
        named = results.values() if keys else ()
        if clashes := [name for one in named for name in one.names if name in keys]:
            raise DataError(
                f"{file.name}: {listing(clashes)} is a partition, which the output's folders keep "
                "as it is, so it cannot be scaled too; leave it out, or give -o a file"
            )
        # A column that was empty may have shown numbers by now.
        if results.keys() - self._places.keys() - set(layout.appended):
            self._places = self._reader.places_in(file)
        replaced = {self._places[n]: one for n, one in results.items() if n not in layout.appended}
        added = {name: one for name, one in results.items() if name in layout.appended}
        return self._rows(batch, self._header(replaced, added), replaced, added)

    def _header(self, replaced: dict[int, Output], added: Outputs) -> list[str]:
        """Return the output's names. A column that stays one keeps the file's own spelling."""
        names: list[str] = []
        new: list[str] = []
        for heading, _, at in self._columns:
            if at in replaced and list(map(self._places.get, replaced[at].names)) != [at]:
                new += map(str, replaced[at].names)
                names += map(str, replaced[at].names)
            else:
                names.append(heading)
        for part in (part for output in added.values() for part in parts_of(output)):
            if not isinstance(part, FeatureRows) or isinstance(self, TableCopy):
                refuse_wide(part.names)
                new += map(str, part.names)
                names += map(str, part.names)
        counts = Counter(map(str.strip, names)) if new else {}
        self._refuse_taken([name for name in new if counts[name.strip()] > 1])
        return names

    def _refuse_taken(self, names: Iterable[str]) -> None:
        if taken := sorted(names):
            raise DataError(f"{self._file.name} already has a column {listing(taken)}; rename it")


class TableCopy(FileCopy):
    """Writes the columns of the `first` file, in its order."""

    def __init__(self, reader: Reader, file: InputFile, first: InputFile, layout: Layout) -> None:
        super().__init__(reader, file, first, layout)
        self._width, shown = len(file.header), {column.position for column in self._columns}
        self._spare = sorted(set(range(self._width)) - shown - file.partitions.keys())
        self._marks = DecimalMarks(file) if file.source.format == layout.to == "csv" else None

    def _cells_needed(self) -> Iterable[int]:
        return sorted([*self._passed, *self._spare])

    def _check(self, batch: FileBatch) -> None:
        file = self._file
        if len(file.header) > self._width:
            raise DataError(
                f"{file.name}: the key {file.header[self._width]!r} first occurs after "
                "the header was written; write JSON Lines or Parquet instead"
            )
        for position in self._spare:
            if set(batch.cells[position].to_pylist()) - {"", None}:
                raise extra_columns_error(file, self._first, [position])

    def _rows(
        self, batch: FileBatch, header: list[str], replaced: dict[int, Output], added: Outputs
    ) -> Iterator[OutputRows]:
        if self._marks is not None:
            passed = {position: batch.cells[position] for position in self._passed}
            self._marks.unify(passed, self._first.number_format.decimal or ".")
            batch.cells |= passed
        whole: list[Any] = []
        for _, name, at in self._columns:
            if at is None:
                whole.append(pa.nulls(batch.n_rows, pa.string()))
            elif at in replaced:
                is_narrow = self._file.type_of(at) == pa.float32() and self._layout.agrees_on(name)
                whole += _as_columns(replaced[at], is_narrow)
            else:
                whole.append(batch.cells[at])
        whole += [column for output in added.values() for column in _as_columns(output)]
        width = len(header)
        if self._layout.to == "parquet":
            # It pays for each column of a piece, so its pieces are larger. An indicator takes one
            # byte there, and any other cell about eight.
            n_indicators = sum(len(x.names) for x in whole if type(x) is Indicators)
            row_bytes = 8 * (width - n_indicators) + n_indicators
            width = row_bytes * _MOST_CELLS // _PARQUET_PIECE_BYTES
        for rows in _pieces(batch.n_rows, width):
            yield OutputRows(header, [column for one in whole for column in _piece_of(one, rows)])


class RecordCopy(FileCopy):
    """From JSON Lines to JSON Lines, each record keeps its own keys in their own order."""

    _file: JsonLinesFile

    def __init__(self, reader: Reader, file: JsonLinesFile, layout: Layout) -> None:
        file.keeps_records = True
        super().__init__(reader, file, file, layout)
        self._passed = {at: self._passed[at] for at in file.partitions if at in self._passed}

    def _cells_needed(self) -> Iterable[int]:
        return self._passed

    def _check(self, batch: FileBatch) -> None:
        # The header has the fields of an opened object, but not the object's own key.
        for name in self._file.nesting.opened.intersection(self._layout.added):
            if any(has_key(record, name) for record in self._file.records_of(batch)):
                self._refuse_taken([name])

    def _rows(
        self, batch: FileBatch, header: list[str], replaced: dict[int, Output], added: Outputs
    ) -> Iterator[OutputRows]:
        file = self._file
        by_key = {file.header[position]: output for position, output in replaced.items()}
        partitions = [at for at in file.partitions if at in self._passed or at in replaced]
        if not partitions and (splice := _splice(file, batch, by_key, added)):
            width = _FIELD_CELLS * sum(map(len, splice.one_hot))
            for rows in _pieces(batch.n_rows, width) if width else [slice(0, batch.n_rows)]:
                yield OutputRows([], [], splice.take(rows))
            return
        records = file.records_of(batch)
        for at in partitions:
            values = [None] * batch.n_rows if at in replaced else batch.cells[at].to_pylist()
            for record, value in zip(records, values, strict=True):
                record.setdefault(file.header[at], value)
        for rows in _pieces(batch.n_rows, _FIELD_CELLS * len(header)):
            changed = _with_results(records, rows, [*by_key.items(), *added.items()])
            yield OutputRows([], [], list(map(file.nesting.nested, changed, records[rows])))


def _pieces(n_rows: int, width: int) -> list[slice]:
    size = max(_MOST_CELLS // max(width, 1), 64)
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows or 1, size)]


def _piece_of(column: Any, rows: slice) -> list[Any]:
    if isinstance(column, FeatureRows):
        return list(np.ascontiguousarray(column.take(rows).matrix().T, np.int64))
    return [column.take(rows) if isinstance(column, Indicators) else column[rows]]


def _as_columns(output: Output, is_narrow: bool = False) -> list[Any]:
    is_narrow &= not isinstance(output, Several)
    return [_as_column(part, is_narrow) for part in parts_of(output)]


def _as_column(output: Output, is_narrow: bool) -> Any:
    """Return a result as the writers take it. It stays float32 if all the inputs have that type."""
    if isinstance(output, CategoryColumn):
        return output.arrow()
    if not isinstance(output, Column):
        return output
    if (values := output.values).dtype == object:  # These categories were decoded.
        return pa.array([x if x is None else str(x) for x in values], pa.string())
    return values.astype(np.float32) if is_narrow and values.dtype == float else values


def _splice(
    file: JsonLinesFile, batch: FileBatch, by_key: dict[str, Output], added: Outputs
) -> Splice | None:
    """Records need not be parsed if they only gain keys, or only get numbers and one-hot fields."""
    text = batch.records if isinstance(batch, JsonBatch) else None
    if not isinstance(text, RecordText) or not batch.n_rows or (added and by_key):
        return None
    if added:
        endings = with_outputs([{}] * batch.n_rows, added, for_json=True)
        return Splice.adding(text, endings)
    results: dict[str, Any] = {}
    for key, output in by_key.items():
        if isinstance(output, Column) and output.values.dtype == float:
            results[key] = output.values
        elif isinstance(output, Indicators) and not file.nesting.opened:
            results[key] = output
        else:
            return None
    return Splice.of(text, results)


def _with_results(
    all_records: list[dict[str, Any]], rows: slice, results: Sequence[tuple[Any, Output]]
) -> list[dict[str, Any]]:
    outputs: Outputs = {}
    present = set(itertools.chain.from_iterable(records := all_records[rows]))
    for key, output in results:
        values = output.values[rows] if isinstance(output, Column) else np.zeros(1)
        if key not in present and values.dtype == float and np.isnan(values).all():
            continue  # Records with few of many keys should not pay for the others.
        # A record keeps its own spelling of a key.
        is_same = isinstance(output, Column) and name_key(output.name) == name_key(key)
        outputs[key] = Column(key, output.matrix()[rows, 0]) if is_same else output.take(rows)
    return with_outputs(records, outputs, for_json=True)
