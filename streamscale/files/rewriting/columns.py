"""Matches the columns of a later input to those of the first, which the output has."""

from typing import NamedTuple

from streamscale.errors import DataError, listing
from streamscale.files.base.input_file import InputFile
from streamscale.files.reading.opening import find_columns


class OutputColumn(NamedTuple):
    heading: str  # As the first file writes it.
    name: str  # In the first file.
    position: int | None  # In the file at hand, which may lack a column without a name.


def columns_of(file: InputFile, first: InputFile) -> list[OutputColumn]:
    """Return each column of the first file. Unnamed ones pair up in order."""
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
