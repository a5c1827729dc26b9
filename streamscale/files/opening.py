"""Opens a file of any format, and finds its columns by name."""

import contextlib
from collections.abc import Collection, Hashable, Iterator, Sequence

from streamscale.errors import DataError, listing
from streamscale.files.delimited import CsvFile
from streamscale.files.input_file import InputFile, name_key
from streamscale.files.jsonl import JsonLinesFile
from streamscale.files.options import Options
from streamscale.files.source import Source


@contextlib.contextmanager
def open_file(
    path: str, options: Options, expected: Collection[Hashable] = ()
) -> Iterator[InputFile]:
    with contextlib.closing(Source(path, options)) as source:
        file: InputFile
        if source.format == "parquet":
            from streamscale.files.parquet import ParquetFile  # It is slow to import.

            file = ParquetFile(source, options)
        elif source.format == "jsonl":
            file = JsonLinesFile(source, options)
        else:
            file = CsvFile(source, options, {name for name in expected if isinstance(name, str)})
        yield file
        file.finish()


def find_columns(file: InputFile, names: Sequence[Hashable], *, required: bool = True) -> list[int]:
    """Return the position of each name: its exact match, or else its only normalized match.

    Unless `required`, a name that is absent gets -1.
    """
    exact: dict[str, list[int]] = {}
    normalized: dict[str, list[int]] = {}
    for position in range(len(file.header)):
        exact.setdefault(file.name_of(position), []).append(position)
        normalized.setdefault(name_key(file.name_of(position)), []).append(position)
    found: dict[int, Hashable] = {}
    positions, absent = [], []
    for name in names:
        matches = exact.get(str(name).strip()) or normalized.get(name_key(name), [])
        if len(matches) > 1:
            raise DataError(
                f"{file.name}: more than one column is named {name!r} "
                f"(columns {listing(p + 1 for p in matches)}); rename one, or --exclude them"
            )
        if not matches and required and (awaited := file.await_column(str(name))) >= 0:
            matches = [awaited]
        if not matches:
            absent.append(name)
        elif found.setdefault(matches[0], name) != name:
            raise DataError(
                f"{file.name}: {found[matches[0]]!r} and {name!r} both match the one column "
                f"{file.name_of(matches[0])!r}"
            )
        positions.append(matches[0] if matches else -1)
    if absent and required:
        raise file.missing_columns_error(absent, list(exact))
    return positions
