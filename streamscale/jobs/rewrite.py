"""Copying files row by row while some columns are replaced or added."""

import codecs
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from itertools import compress

from streamscale.errors import log
from streamscale.files import writers
from streamscale.files.formats import format_and_compression
from streamscale.files.input_file import InputFile
from streamscale.files.opening import find_columns, open_file, with_joined_keys
from streamscale.files.options import Options
from streamscale.files.part import Part
from streamscale.files.paths import DataFile, rereadable, total_size
from streamscale.files.rows import Rows
from streamscale.files.sentinels import SentinelWatch
from streamscale.jobs import common
from streamscale.jobs.copying import FileCopy
from streamscale.jobs.passing import Survey
from streamscale.storage import PathLike
from streamscale.table.outputs import Outputs
from streamscale.table.schema import Schema


@dataclass(frozen=True)
class Rewrite:
    """Writes what `compute` returns as the `added` columns, or else in place of the features."""

    options: Options
    schema: Schema
    compute: Callable[[Part], Outputs]
    added: Sequence[str] = ()
    infers_types: bool = False
    may_lack_features: bool = False  # If set, a file gets just those features that it has.
    seeks_sentinels: bool = True  # If set, a number such as -999 among the features is an error.

    @property
    def _needed(self) -> list[Hashable]:
        return [*(self.schema.numeric or ()), *self.schema.verbatim]

    def for_files(self, files: Sequence[DataFile]) -> "Rewrite":
        """Return the job for all these files, of which `write` may then get some at a time."""
        options = replace(self.options, may_lack_keys=self.may_lack_features)
        return replace(self, options=with_joined_keys(files, options, self._needed))

    def write(
        self,
        files: Sequence[DataFile],
        output: PathLike,
        advance: Callable[[int, int], None] = lambda rows, done: None,
        *,
        keeps_folders: bool = False,
    ) -> int:
        """Write all files to one, and return the number of rows.

        `advance` is told of new rows, and of the bytes that are done. With `keeps_folders`, the
        output's path has the partitions, so they are not written as columns.
        """
        n_rows = 0

        def parts(first: InputFile, to: str, survey: Survey) -> Generator[Rows]:
            nonlocal n_rows
            sentinels = SentinelWatch(self.options.learned_ranges)
            for copy, offset in self._copies(files, first, to, keeps_folders, survey):
                for batch in copy.batches():
                    with (part := copy.part_of(batch)).locating_errors():
                        results = self.compute(part)
                    if self.seeks_sentinels:
                        sentinels.add(part.file, part.names, batch.numbers)
                    copy.convert_kept_cells(batch)
                    yield from copy.rows(batch, results)
                    n_rows += batch.n_rows
                    advance(batch.n_rows, offset + copy.file.position())
            sentinels.check()

        with ExitStack() as stack:
            stack.enter_context(common.without_repeated_notes())
            asked = format_and_compression(output)[0]
            is_typed = asked == "parquet" or (asked == "jsonl" and self._may_hold_text(files[0]))
            if is_typed:
                files = stack.enter_context(rereadable(files, None))
            # A pipe that was not copied can be read only once.
            is_joined = len(files) > 1 and total_size(files) is not None
            survey = self._survey(files, output) if is_typed or is_joined else None
            first = stack.enter_context(self._opened(files[0]))
            first.check_na()
            to = writers.format_for(output, first)
            survey = survey or Survey(to)
            if to != "csv" and not keeps_folders:
                survey.add_partitions(first, files)
            first.add_keys(survey.keys)
            writers.write(output, first, stack.enter_context(closing(parts(first, to, survey))))
        return n_rows

    def _may_hold_text(self, file: DataFile) -> bool:
        """Tell whether a file may be CSV whose types are to be found, without using up a pipe."""
        known = self.options.format or format_and_compression(file.given)[0]
        return self.infers_types and known != "jsonl"

    @contextmanager
    def _opened(self, data_file: DataFile, keys: Iterable[str] = ()) -> Iterator[InputFile]:
        with open_file(data_file, self.options, self._needed) as file:
            file.add_keys(keys)
            yield file

    def _survey(self, files: Sequence[DataFile], output: PathLike) -> Survey:
        """Find out what the output must know of all the files before its first row."""
        formats = set[str]()
        for data_file in files:
            with self._opened(data_file) as file:
                if not formats:
                    survey = Survey(to := writers.format_for(output, file))
                    has_text = file.holds_only_text and self.infers_types
                formats.add(file.source.format)
                if file.source.format == "jsonl" and to != "jsonl":
                    scaled = () if self.added else self.schema.named_features
                    survey.add_json(file, find_columns(file, scaled, required=False))
                elif len(formats) == 1:  # The first file has no keys, and so settles the columns.
                    break
        if (to == "parquet" and formats != {"jsonl"}) or (to == "jsonl" and has_text):
            with (
                self._opened(files[0], survey.keys) as first,
                closing(self._copies(files, first, to, False, survey)) as copies,
            ):
                for copy, _ in copies:
                    copy.survey_types(self.infers_types)
        return survey

    def _copies(
        self,
        files: Sequence[DataFile],
        first: InputFile,
        to: str,
        keeps_folders: bool,
        survey: Survey,
    ) -> Generator[tuple[FileCopy, int]]:
        """Yield each file while it is open, with the number of bytes in those before it."""
        offset = 0
        for index, data_file in enumerate(files):
            with ExitStack() as stack:
                file = stack.enter_context(self._opened(data_file, survey.keys)) if index else first
                schema = self._schema_for(file)
                copy = FileCopy(file, first, schema, self.added, to, keeps_folders, survey)
                yield stack.enter_context(closing(copy)), offset
            offset += data_file.size or 0

    def _schema_for(self, file: InputFile) -> Schema:
        schema = self.schema
        if not self.may_lack_features or file.source.format == "jsonl":
            return schema
        names = schema.named_features
        found = compress(names, (at >= 0 for at in find_columns(file, names, required=False)))
        return schema.with_features(set(found)) if names else schema

    def note_encoding(self) -> None:
        encoding = self.options.encoding
        if encoding and not codecs.lookup(encoding).name.startswith("utf-8"):
            log.info("The output is UTF-8, so read it without --encoding")
