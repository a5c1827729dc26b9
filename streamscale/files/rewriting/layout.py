"""What an output must know of all its inputs before its first row.

A format such as Parquet needs all its columns and their types. So the inputs are surveyed first:
the cells of CSV, the values of JSON, the schemas of Parquet, and the names of partitions.
"""

from collections.abc import Hashable, Sequence
from contextlib import closing
from typing import NamedTuple

import pyarrow as pa

from streamscale.errors import DataError, listing
from streamscale.files.base.input_file import InputFile
from streamscale.files.cells.number_format import NumberFormat
from streamscale.files.json.file import JsonLinesFile
from streamscale.files.locations.data_file import DataFile, partitions_of
from streamscale.files.reading.opening import find_columns
from streamscale.files.reading.reader import Reader
from streamscale.files.rewriting.column_type import ColumnType


class Layout:
    """The columns of an output in the format `to`. Each goes by its name in the first input.

    With `keeps_folders`, the output's path has the partitions, so they are no columns.
    """

    def __init__(
        self, to: str, added: Sequence[str], appended: Sequence[Hashable], keeps_folders: bool
    ) -> None:
        self.to, self.added, self.appended, self.keeps_folders = to, added, appended, keeps_folders
        self.keys: dict[str, None] = {}  # Those of all JSON Lines files, in order.
        self.types: dict[str, ColumnType] = {}

    def replaced_in(self, reader: Reader, file: InputFile) -> set[int]:
        """Return the positions of the columns that give way to results."""
        places, features = reader.places_in(file), () if self.added else reader.choice.features
        return {places[name] for name in features if name in places}

    def agrees_on(self, name: str) -> bool:
        """Tell whether all inputs store a column as one type."""
        return name not in self.types or len(self.types[name].stored) < 2

    def survey(self, reader: Reader, file: InputFile, first: InputFile, infers_types: bool) -> None:
        """Take in one input. Its rows are read only if the output needs their types."""
        is_json, has_text = file.source.format == "jsonl", file.holds_only_text and infers_types
        skipped = self.replaced_in(reader, file) | file.partitions.keys()
        self._share_keys(file, first)
        if self.to != "parquet" and not (self.to == "jsonl" and has_text):
            return
        names = {at: name for _, name, at in columns_of(file, first) if at is not None}
        passed = {at: name for at, name in names.items() if at not in skipped}
        for at in names.keys() - file.partitions.keys():
            if self.to == "parquet" and not (at in passed and (is_json or has_text)):
                self._type_of(names[at]).stored[file.type_of(at)] = None
        if isinstance(file, JsonLinesFile):
            for at, values in file.read_values(skipped):
                self._type_of(names.get(at) or file.name_of(at)).add_json(values)
            self._share_keys(file, first)
        elif has_text and passed:
            self._survey_text(reader, file, passed)

    def _share_keys(self, file: InputFile, first: InputFile) -> None:
        if isinstance(file, JsonLinesFile) and self.to != "jsonl":
            own = (key for at, key in enumerate(file.header) if at not in file.partitions)
            self.keys |= dict.fromkeys(own)
            file.add_keys(self.keys)
            if isinstance(first, JsonLinesFile):
                first.add_keys(self.keys)

    def _survey_text(self, reader: Reader, file: InputFile, names: dict[int, str]) -> None:
        """The features are read too, so that a row which is skipped as bad has no say."""
        types = {position: self._type_of(name) for position, name in names.items()}
        with closing(reader.parts_of(file, names)) as parts:
            for part in parts:
                for position, column in types.items():
                    column.add_text(part.batch.cells[position], file.format_of(position))
                if all(column.text.is_text for column in types.values()):
                    return

    def add_partitions(self, first: InputFile, files: Sequence[DataFile]) -> None:
        """A folder's name has no type, so `day=1` gives a number, as it does in DuckDB."""
        if self.to == "csv" or self.keeps_folders:
            return
        for position in first.partitions:
            key = first.header[position]
            values = [(partitions_of(file.given) | file.partitions).get(key) for file in files]
            column = self._type_of(first.name_of(position))
            column.add_text(pa.array(values, pa.string()), NumberFormat())

    def _type_of(self, name: str) -> ColumnType:
        if name not in self.types:
            self.types[name] = ColumnType(name, self.to)
        return self.types[name]


class OutputColumn(NamedTuple):
    heading: str  # As the first file writes it.
    name: str  # In the first file.
    position: int | None  # In the file at hand, which may lack a column without a name.


def columns_of(file: InputFile, first: InputFile) -> list[OutputColumn]:
    """Match a file's columns to those of the first, which the output has. Unnamed ones pair up in
    order."""
    names = list(map(first.name_of, range(len(first.header))))
    if file.header == first.header:
        return list(map(OutputColumn, first.header, names, range(len(names))))
    pairs = list(zip(first.header, names, strict=True))
    found = find_columns(file, [name for heading, name in pairs if heading.strip()])
    rest = sorted(set(range(len(file.header))) - set(found))
    if extra := [position for position in rest if file.header[position].strip()]:
        raise extra_columns_error(file, first, extra)
    if not file.has_header and len(rest) < len(names):
        raise DataError(f"{file.name} has fewer columns than {first.name}")
    named, unnamed = iter(found), iter(rest)
    return [
        OutputColumn(heading, name, next(named if heading.strip() else unnamed, None))
        for heading, name in pairs
    ]


def extra_columns_error(file: InputFile, first: InputFile, positions: list[int]) -> DataError:
    names = listing(map(file.name_of, positions))
    return DataError(
        f"{file.name} has {names}, which {first.name} does not have; give -o a folder, to write "
        "each file with its own columns"
    )
