"""Opens a file of any format, and finds its columns by name."""

import contextlib
from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import replace

from streamscale.errors import DataError, listing, log
from streamscale.files.delimited import CsvFile
from streamscale.files.input_file import InputFile
from streamscale.files.jsonl import JsonLinesFile
from streamscale.files.names import name_key
from streamscale.files.number_format import NumberFormat
from streamscale.files.options import Options
from streamscale.files.paths import DataFile
from streamscale.files.source import Source
from streamscale.files.workbook import SheetText


@contextlib.contextmanager
def open_file(
    data_file: DataFile, options: Options, expected: Collection[Hashable] = ()
) -> Iterator[InputFile]:
    """Open a file. The `expected` names help to find its header, partitions and nested fields."""
    names = {name for name in expected if isinstance(name, str)}
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(contextlib.closing(Source(data_file, options)))
        file: InputFile
        if source.format == "parquet":
            from streamscale.files.parquet import ParquetFile  # It is slow to import.

            file = ParquetFile(source, options)
        elif source.format == "jsonl":
            file = JsonLinesFile(source, options, names)
        elif source.format == "excel":
            decimal = NumberFormat.of(options).decimal or "."
            options = replace(options, delimiter=",", decimal=decimal, escape_char=None)
            sheet = stack.enter_context(contextlib.closing(SheetText(source, options)))
            file = CsvFile(source, sheet, options, names)
        else:
            file = CsvFile(source, source, options, names)
        file.add_partitions(names)
        yield file
        file.bad_rows.report()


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
    positions, absent, inexact = [], [], []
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
        elif str(name).strip() not in exact and name not in file.noted_names:
            file.noted_names.add(name)
            inexact.append(f"{file.name_of(matches[0])!r} in place of {name!r}")
        positions.append(matches[0] if matches else -1)
    if absent and required:
        _refuse_header_for_positions(file, names, absent)
        raise file.missing_columns_error(absent, list(exact))
    if inexact:
        more = f" and {len(inexact) - 3:,} more like these" * (len(inexact) > 3)
        log.info("%s: using the column %s%s", file.name, ", ".join(inexact[:3]), more)
    return positions


def _refuse_header_for_positions(
    file: InputFile, names: Sequence[Hashable], absent: Sequence[Hashable]
) -> None:
    """What was fitted on an array, or without a header, knows its columns only by their order."""
    in_order = [f"column_{index + 1}" for index in range(len(file.header))]
    if file.source.format == "csv" and list(absent) == list(names) == in_order:
        raise DataError(
            f"{file.name} has named columns, but these were learned without names; if the file "
            "has them in the same order, pass --no-header and skip its header with --skip-rows"
        )
