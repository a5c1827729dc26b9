"""Opening a table of any format, and finding its columns by name."""

import contextlib
import unicodedata
from collections.abc import Collection, Hashable, Iterator, Sequence

from streamscale.errors import DataError, listing
from streamscale.files.options import Options
from streamscale.files.source import Source
from streamscale.files.table import Table


@contextlib.contextmanager
def open_table(path: str, options: Options, expected: Collection[Hashable] = ()) -> Iterator[Table]:
    with contextlib.closing(Source(path, options)) as source:
        table: Table
        if source.format == "parquet":
            from streamscale.files.parquet import ParquetTable

            table = ParquetTable(source, options)
        elif source.format == "jsonl":
            from streamscale.files.jsonl import JsonTable

            table = JsonTable(source, options)
        else:
            from streamscale.files.delimited import DelimitedTable

            names = {name for name in expected if isinstance(name, str)}
            table = DelimitedTable(source, options, names)
        yield table
        table.finish()


def loosely(name: Hashable) -> str:
    """Return a name without what people vary: letter case, spacing and Unicode form."""
    text = unicodedata.normalize("NFKC", str(name)).casefold().removeprefix("# ")
    return "".join(text.replace("_", " ").split())


def find_columns(table: Table, names: Sequence[Hashable], *, required: bool = True) -> list[int]:
    """Return the position of each name: its exact match, or else its only loose one.

    Unless `required`, a name that is absent gets -1.
    """
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for position in range(len(table.header)):
        exact.setdefault(table.name_of(position), []).append(position)
        loose.setdefault(loosely(table.name_of(position)), []).append(position)
    found: dict[int, Hashable] = {}
    positions, absent = [], []
    for name in names:
        matches = exact.get(str(name).strip()) or loose.get(loosely(name), [])
        if len(matches) > 1:
            raise DataError(
                f"{table.name}: more than one column is named {name!r} "
                f"(columns {listing(p + 1 for p in matches)}); rename one, or --exclude them"
            )
        if not matches and required and (awaited := table.await_column(str(name))) >= 0:
            matches = [awaited]
        if not matches:
            absent.append(name)
        elif found.setdefault(matches[0], name) != name:
            raise DataError(
                f"{table.name}: {found[matches[0]]!r} and {name!r} both match the one column "
                f"{table.name_of(matches[0])!r}"
            )
        positions.append(matches[0] if matches else -1)
    if absent and required:
        raise table.lacks(absent, list(exact))
    return positions
