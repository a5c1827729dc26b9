"""Puts the cells of one input file and their results into the columns of the output."""

import itertools
from collections import Counter
from collections.abc import Generator, Hashable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa

from streamscale.containers.dicts import with_outputs
from streamscale.errors import DataError, listing
from streamscale.files.base.batch import FileBatch
from streamscale.files.base.input_file import InputFile
from streamscale.files.cells.names import name_key
from streamscale.files.csv.separators import DecimalMarks
from streamscale.files.json.nesting import has_key
from streamscale.files.json.splicing import Splice
from streamscale.files.locations.paths import partitions_of
from streamscale.files.reading.opening import find_columns
from streamscale.files.reading.part import Part
from streamscale.files.reading.reader import Reader
from streamscale.files.rewriting.survey import Survey
from streamscale.files.writing.rows import OutputRows
from streamscale.table.outputs import Column, Indicators, Output, Outputs

_ABSENT = -1
_MOST_CELLS = 1 << 20  # One-hot columns are written in pieces, since they can be many.


class FileCopy:
    """The output has the columns of the `first` file, and the `survey` has its format.

    The results take the place of the reader's features, unless `added` has names for them. Then
    they follow the file's own columns, as predictions do.
    """

    def __init__(
        self,
        reader: Reader,
        file: InputFile,
        first: InputFile,
        added: Sequence[str],
        survey: Survey,
        keeps_folders: bool = False,
    ) -> None:
        self._reader, self.file, self._first = reader, file, first
        self._added, self._survey, self._places = added, survey, reader.places_in(file)
        # From JSON Lines to JSON Lines, each record keeps its own keys in their own order.
        self._keeps_records = file.keeps_records = file.source.format == survey.to == "jsonl"
        self._keeps_folders, self._width = keeps_folders, len(file.header)
        self._order = list(range(self._width)) if self._keeps_records else _order(file, first)
        self._header = list(file.header if self._keeps_records else first.header)
        self._marks = DecimalMarks(file) if file.source.format == survey.to == "csv" else None
        features = () if added else reader.choice.features
        self._replaced = {self._places[name] for name in features if name in self._places}

    def parts(self) -> Generator[Part]:
        """Yield at least one part, since a file without rows still has a header to write."""
        file, spare = self.file, sorted(set(range(self._width)) - set(self._order))
        positions = file.partitions if self._keeps_records else range(self._width)
        kept = [at for at in positions if at not in self._replaced]
        with closing(self._reader.parts_of(file, kept)) as parts:
            for part in itertools.chain(
                [next(parts, None) or self._reader.empty_part(file)], parts
            ):
                if taken := [name for name in self._added if self._is_taken(name, part.batch)]:
                    raise DataError(f"{file.name} already has a column {listing(taken)}; rename it")
                if not self._keeps_records and len(file.header) > self._width:
                    raise DataError(
                        f"{file.name}: the key {file.header[self._width]!r} first occurs after "
                        "the header was written; write JSON Lines or Parquet instead"
                    )
                for position in spare:
                    if set(part.batch.cells[position].to_pylist()) - {"", None}:
                        raise _extra(file, self._first, [position])
                yield part

    def _is_taken(self, name: str, batch: FileBatch) -> bool:
        # The header has the fields of an opened object, but not the object's own key.
        is_opened = self._keeps_records and name in self.file.nesting.opened
        if is_opened and any(has_key(record, name) for record in self.file.records_of(batch)):
            return True
        return name in map(str.strip, self.file.header)

    def _passed_through(self) -> dict[str, int]:
        """Return where this file has the cells that stay, by their name in the first file."""
        if self._keeps_records:
            pairs = [(self.file.name_of(at), at) for at in self.file.partitions]
        else:
            pairs = [(self._first.name_of(index), at) for index, at in enumerate(self._order)]
        return {name: at for name, at in pairs if at != _ABSENT and at not in self._replaced}

    def survey_types(self, infers_types: bool) -> None:
        """Tell the survey what this file holds. Only text has to be read for that."""
        file, survey, kept = self.file, self._survey, self._passed_through()
        kept = {name: at for name, at in kept.items() if at not in file.partitions}
        for index, at in enumerate(self._order):
            if at in self._replaced:
                survey.type_of(self._first.name_of(index)).stored[file.type_of(at)] = None
        if file.source.format == "jsonl":
            return
        if not (file.holds_only_text and infers_types):
            for name, at in kept.items():
                survey.type_of(name).stored[file.type_of(at)] = None
            return
        with closing(self.parts()) as parts:
            for part in parts if kept else ():
                for name, at in kept.items():
                    survey.type_of(name).add_text(part.batch.cells[at], file.format_of(at))
                if all(survey.type_of(name).text.is_text for name in kept):
                    return

    def _convert_kept_cells(self, batch: FileBatch) -> None:
        """Give the cells that pass through their types, or in CSV the output's decimal mark."""
        types = self._survey.types
        kept = {at: batch.cells[at] for at in self._order if at in batch.cells}
        kept = {at: cells for at, cells in kept.items() if at not in self._replaced}
        if self._marks is not None:
            self._marks.unify(kept, self._first.number_format.decimal or ".")
        for name, at in self._passed_through().items() if types else ():
            if name in types:
                kept[at] = types[name].converted(kept[at], self.file, at)
        batch.cells |= kept

    def _narrow_positions(self) -> set[int]:
        """Return the features whose results stay float32, since all the inputs have that type."""
        return {
            at
            for index, at in enumerate(self._order)
            if at in self._replaced and self.file.type_of(at) == pa.float32()
            if len(self._survey.type_of(self._first.name_of(index)).stored) < 2
        }

    def rows(self, batch: FileBatch, results: Outputs) -> Iterator[OutputRows]:
        file, added = self.file, self._added
        self._convert_kept_cells(batch)
        new = {} if added else {self._places[name]: each for name, each in results.items()}
        more = results if added else {}
        keys = partitions_of(file.source.data_file.relative) if self._keeps_folders else {}
        in_folders = file.partitions if self._keeps_folders else {}
        if clashes := [name for output in new.values() for name in output.names if name in keys]:
            raise DataError(
                f"{file.name}: {listing(clashes)} is a partition, which the output's folders keep "
                "as it is, so it cannot be scaled too; leave it out, or give -o a file"
            )
        shown = [i for i, at in enumerate(self._order) if at in new or at not in in_folders]
        header, order = [self._header[i] for i in shown], [self._order[i] for i in shown]
        kept = [new.get(position, position) for position in order]
        labels = _header(file, header, order, self._places, kept) + list(added)
        if not self._keeps_records:
            narrow = self._narrow_positions()
            for rows in _pieces(batch.n_rows, len(labels)):
                yield OutputRows(
                    labels, _columns(batch, rows, [*kept, *more.values()], order, narrow)
                )
            return
        by_key = {self._header[position]: each for position, each in new.items()}
        partitions = sorted(set(file.partitions) & set(order))
        if not partitions and (splice := _splice(batch, by_key, more)):
            yield OutputRows([], [], splice)
            return
        records = file.records_of(batch)
        for position in partitions:
            values = [None] * batch.n_rows if position in new else batch.cells[position].to_pylist()
            for record, value in zip(records, values, strict=True):
                record.setdefault(file.header[position], value)
        for rows in _pieces(batch.n_rows, len(labels)):
            yield _records(file, records, rows, by_key, more)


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
    batch: FileBatch, rows: slice, kept: list[Output | int], order: list[int], narrow: set[int]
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
            columns.append(column.take(rows))
        elif (values := column.values[rows]).dtype == object:  # These categories were decoded.
            columns.append(pa.array([x if x is None else str(x) for x in values], pa.string()))
        else:
            is_narrow = position in narrow and values.dtype == float
            columns.append(values.astype(np.float32) if is_narrow else values)
    return columns


def _splice(batch: FileBatch, by_key: dict[str, Output], added: Outputs) -> Splice | None:
    """Records need not be parsed if they only gain keys, or if numbers only replace numbers."""
    if batch.record_text is None or not batch.n_rows:
        return None
    if added:
        endings = with_outputs([{}] * batch.n_rows, added, for_json=True)
        return Splice.adding(batch.record_text, endings)
    columns = {key: each.values for key, each in by_key.items() if isinstance(each, Column)}
    if len(columns) < len(by_key):
        return None
    are_numbers = all(values.dtype == float for values in columns.values())
    return Splice.of(batch.record_text, columns) if are_numbers else None


def _records(
    file: InputFile,
    all_records: list[dict[str, Any]],
    rows: slice,
    by_key: dict[str, Output],
    added: Outputs,
) -> OutputRows:
    outputs: Outputs = {}
    present = set(itertools.chain.from_iterable(records := all_records[rows]))
    for key, output in [*by_key.items(), *added.items()]:
        values = output.values[rows] if isinstance(output, Column) else output.hot
        if key not in present and values.dtype == float and np.isnan(values).all():
            continue  # Records with few of many keys should not pay for the others.
        # A record keeps its own spelling of a key.
        is_same = isinstance(output, Column) and name_key(output.name) == name_key(key)
        outputs[key] = Column(key, output.matrix()[rows, 0]) if is_same else output.take(rows)
    changed = with_outputs(records, outputs, for_json=True)
    return OutputRows([], [], list(map(file.nesting.nested, changed, records)))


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
    return DataError(
        f"{file.name} has {names}, which {first.name} does not have; give -o a folder, to write "
        "each file with its own columns"
    )
