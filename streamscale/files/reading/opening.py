"""Opens a file of any format, and finds its columns by name."""

import contextlib
import itertools
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import replace

from streamscale.errors import DataError, SettingsError, listing, log
from streamscale.files.base.input_file import InputFile, Source, unknown_column_error
from streamscale.files.cells.number_format import NumberFormat
from streamscale.files.json.file import JsonLinesFile
from streamscale.files.locations.data_file import DataFile, digests_of, named, partitions_of
from streamscale.files.locations.formats import format_and_compression
from streamscale.files.options import Options
from streamscale.files.streams.input_stream import InputStream
from streamscale.table.missing import names_no_column
from streamscale.table.names import name_key


@contextlib.contextmanager
def open_file(
    data_file: DataFile, options: Options, expected: Collection[Hashable] = ()
) -> Iterator[InputFile]:
    """Open a file. The `expected` names help to find its header, partitions and nested fields."""
    names = {name for name in expected if isinstance(name, str)}
    # A format is imported when it is first met, so that a short job does not wait for the others.
    if data_file.chunks is not None:
        from streamscale.files.arrow.chunk_file import ChunkFile, ChunkSource

        _refuse_lines_to_skip(chunks := ChunkSource(data_file, data_file.chunks), options)
        yield ChunkFile(chunks, options)
        return
    data_file.check_unchanged()
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(contextlib.closing(InputStream(data_file, options)))
        file: InputFile
        _refuse_lines_to_skip(source, options)
        if source.format == "parquet":
            from streamscale.files.arrow.parquet import ParquetFile

            file = ParquetFile(source, options)
        elif source.format == "jsonl":
            file = JsonLinesFile(source, options, names)
        elif source.format == "excel":
            from streamscale.files.csv.file import CsvFile
            from streamscale.files.excel import open_sheet

            decimal = NumberFormat.of(options).decimal or "."
            options = replace(
                options, delimiter=",", decimal=decimal, escape_char=None, quote_char='"'
            )
            file = CsvFile(source, stack.enter_context(open_sheet(source, options)), options, names)
        else:
            from streamscale.files.csv.file import CsvFile

            file = CsvFile(source, source, options, names)
        file.add_partitions(names)
        yield file


def _refuse_lines_to_skip(source: Source, options: Options) -> None:
    """Raise if a flag asks to skip lines that this format does not have."""
    flags = {"--skip-after-header": options.skip_after_header}
    if source.format in ("parquet", "arrow"):
        flags |= {"--skip-rows": options.skip_rows, "--skip-footer": options.skip_footer}
    given = [flag for flag, count in flags.items() if count]
    if given and source.format in ("parquet", "arrow", "jsonl"):
        raise SettingsError(
            f"{given[0]} does not apply to the format of {source.name}; leave it out"
        )


def refuse_idle_flags(files: Sequence[DataFile], options: Options) -> None:
    """Raise if a flag applies to none of the files. A pipe cannot be looked at beforehand."""
    text = {"csv", "jsonl"}
    flags = {
        "--sheet": (options.sheet, {"excel"}),
        "--delimiter": (options.delimiter, {"csv"}),
        "--quote-char": (options.quote_char, {"csv"}),
        "--escape-char": (options.escape_char, {"csv"}),
        "--encoding": (options.encoding, text),
        "--comment": (options.comment, {*text, "excel"}),
        "--header" if options.header else "--no-header": (options.header, {"csv", "excel"}),
        "--row-names": (options.row_names or None, {"csv", "excel"}),
    }
    idle = {flag: formats for flag, (value, formats) in flags.items() if value is not None}
    for file in files:
        if file.chunks is not None:
            continue
        if not idle or file.is_pipe:
            return
        with contextlib.closing(InputStream(file, options)) as source:
            idle = {flag: formats for flag, formats in idle.items() if source.format not in formats}
    if idle:
        raise SettingsError(
            f"{next(iter(idle))} does not apply to the format of {named(files)}; leave it out"
        )


def refuse_copies(files: Sequence[DataFile], options: Options) -> None:
    """Raise if the rows of a file would be learned twice. Another partition has other rows."""
    if options.as_data:
        return
    seen: dict[Hashable, DataFile] = {}
    for file, digest in zip(files, digests_of(files), strict=True):
        first = seen.setdefault((digest, *partitions_of(file.path).items()), file)
        if digest and first is not file and not file.is_in_log and has_rows(file, options):
            raise copy_error(file, first.given)


def copy_error(file: DataFile, original: str) -> DataError:
    return DataError(
        f"{file} has the same content as {original!r}; remove it if it is a copy, or pass "
        "--as-data if its rows are new"
    )


def has_rows(data_file: DataFile, options: Options) -> bool:
    with (
        open_file(data_file, options) as file,
        contextlib.closing(file.batches([], [0])) as batches,
    ):
        # Lines of JSON without any key have nothing that could count twice.
        return bool(file.header) and any(batch.n_rows for batch in batches)


def with_joined_keys(
    files: Sequence[DataFile], options: Options, needed: Sequence[Hashable]
) -> Options:
    """Return options by which JSON Lines files count as one, having found each needed key in one.

    Spark leaves out a key whose value is null, so a whole file may lack it.
    """
    formats = {options.format or format_and_compression(file.given)[0] for file in files}
    has_pipe = any(file.size is None for file in files)
    if options.may_lack_keys or len(files) < 2 or has_pipe or "jsonl" not in formats:
        return options
    if not needed and not options.na:
        return replace(options, may_lack_keys=True)
    keys: dict[str, str] = {}
    table_keys: frozenset[str] = frozenset()
    # The start of one file mostly shows all keys. Only if none does are the files read whole.
    for reads_all, data_file in itertools.product([False, True], files):
        with open_file(data_file, options, needed) as file:
            if reads_all and isinstance(file, JsonLinesFile):
                file.read_keys()
            keys |= (own := {name_key(key): key for key in file.header})
        if not own.keys().isdisjoint(map(name_key, needed)):
            table_keys = table_keys.union(own)
        absent = [name for name in needed if name_key(name) not in keys]
        unknown = [word for word in options.na if names_no_column(word, list(keys.values()))]
        if not absent and not unknown:
            break
    if absent:
        present = listing(keys.values(), 12)
        raise DataError(
            f"none of {named(files)} has a column {listing(absent)}; they have {present}"
        )
    if unknown:
        raise unknown_column_error(unknown[0], named(files), list(keys.values()))
    return replace(options, may_lack_keys=True, table_keys=table_keys)


def find_columns(file: InputFile, names: Sequence[Hashable], *, required: bool = True) -> list[int]:
    """Return the position of each name: its exact match, or else its only normalized match.

    Unless `required`, a name that is absent gets -1.
    """
    if not names:
        return []
    exact, normalized = _positions_by(str, file), dict[str, list[int]]()
    found: dict[int, Hashable] = {}
    positions, absent, inexact = [], [], []
    for name in names:
        spelled = str(name).strip() if file.has_header else _name_without_header(name)
        if not (matches := exact.get(spelled, [])):
            # Normalizing the names of a wide file is slow, and seldom needed.
            normalized = normalized or _positions_by(name_key, file)
            matches = normalized.get(name_key(name), [])
        if len(matches) > 1:
            raise DataError(
                f"{file.name}: more than one column is named {name!r} "
                f"(columns {listing(p + 1 for p in matches)}); rename one, or --exclude them"
            )
        if not matches and required and isinstance(file, JsonLinesFile):
            matches = [awaited] if (awaited := file.await_column(str(name))) >= 0 else []
        if not matches:
            absent.append(name)
        elif found.setdefault(matches[0], name) != name:
            raise DataError(
                f"{file.name}: {found[matches[0]]!r} and {name!r} both match the one column "
                f"{file.name_of(matches[0])!r}"
            )
        elif spelled != file.name_of(matches[0]) and name not in file.noted_names:
            file.noted_names.add(name)
            inexact.append(f"{file.name_of(matches[0])!r} in place of {name!r}")
        positions.append(matches[0] if matches else -1)
    if absent and required:
        _refuse_header_for_positions(file, names, absent)
        raise file.missing_columns_error(absent, list(exact))
    if inexact:
        more = f" and {len(inexact) - 3:,} more like these" if len(inexact) > 3 else ""
        log.info("%s: using the column %s%s", file.name, ", ".join(inexact[:3]), more)
    return positions


def _name_without_header(name: Hashable) -> str:
    """Some estimators name the columns of an array by their positions, which count from 0."""
    return f"column_{name + 1}" if isinstance(name, int) else str(name).strip()


def _positions_by(key: Callable[[str], str], file: InputFile) -> dict[str, list[int]]:
    positions: dict[str, list[int]] = {}
    for position in range(len(file.header)):
        positions.setdefault(key(file.name_of(position)), []).append(position)
    return positions


def _refuse_header_for_positions(
    file: InputFile, names: Sequence[Hashable], absent: Sequence[Hashable]
) -> None:
    """What was fitted on an array, or without a header, knows its columns only by their order."""
    in_order = set(map(_name_without_header, range(len(file.header))))
    has_no_names = len(absent) == len(names) and set(map(_name_without_header, names)) == in_order
    if file.source.format == "csv" and has_no_names:
        raise DataError(
            f"{file.name} has named columns, but these were learned without names; if the file "
            "has them in the same order, pass --no-header and skip its header with --skip-rows"
        )
