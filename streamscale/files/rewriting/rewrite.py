"""Copying files row by row while some columns are replaced or added."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain

from streamscale.files.base.input_file import InputFile
from streamscale.files.locations.formats import format_and_compression
from streamscale.files.locations.paths import DataFile, rereadable
from streamscale.files.options import Options
from streamscale.files.reading.choice import ColumnChoice
from streamscale.files.reading.opening import find_columns
from streamscale.files.reading.part import Part
from streamscale.files.reading.progress import Bar
from streamscale.files.reading.reader import Reader
from streamscale.files.rewriting.copying import FileCopy
from streamscale.files.rewriting.survey import Survey
from streamscale.files.writing import writers
from streamscale.files.writing.rows import OutputRows
from streamscale.storage import PathLike
from streamscale.table.outputs import Outputs
from streamscale.table.schema import Schema
from streamscale.wording import without_repeated_notes


@dataclass(frozen=True)
class Rewrite:
    """Writes what `compute` returns as the `added` columns, or else in place of the features."""

    options: Options
    schema: Schema
    compute: Callable[[Part], Outputs]
    added: Sequence[str] = ()
    infers_types: bool = False
    may_lack_features: bool = False  # This and the next are as for a `Reader`.
    seeks_sentinels: bool = True

    def reader_of(self, files: Sequence[DataFile]) -> Reader:
        return Reader(
            files,
            self.options,
            ColumnChoice.settled(self.schema),
            seeks_sentinels=self.seeks_sentinels,
            may_lack_features=self.may_lack_features,
        )

    def write(
        self,
        files: Sequence[DataFile],
        output: PathLike,
        bar: Bar | None = None,
        *,
        keeps_folders: bool = False,
    ) -> int:
        """Write all files to one, and return the number of rows.

        With `keeps_folders`, the output's path has the partitions, so they are no columns.
        """
        with ExitStack() as stack:
            stack.enter_context(without_repeated_notes())
            asked = format_and_compression(output)[0]
            is_typed = asked == "parquet" or (asked == "jsonl" and self._may_hold_text(files[0]))
            if is_typed:
                files = stack.enter_context(rereadable(files, None))
            reader = self.reader_of(files)
            # A pipe that was not copied can be read only once.
            is_joined = len(files) > 1 and reader.size is not None
            survey = self._survey(reader, output) if is_typed or is_joined else None
            opened = stack.enter_context(closing(reader.opened()))
            (first := next(opened)).check_na()
            survey = survey or Survey(writers.format_for(output, first))
            if survey.to != "csv" and not keeps_folders:
                survey.add_partitions(first, files)
            copies = self._copies(reader, chain([first], opened), survey, keeps_folders)
            rows = stack.enter_context(closing(self._rows(reader, copies, bar)))
            writers.write(output, first, rows)
        return reader.n_rows

    def _rows(
        self, reader: Reader, copies: Iterable[FileCopy], bar: Bar | None
    ) -> Generator[OutputRows]:
        for copy in copies:
            with closing(copy.parts()) as parts:
                for part in parts:
                    with part.locating_errors():
                        results = self.compute(part)
                    yield from copy.rows(part.batch, results)
                    if bar is not None:
                        bar.advance(part.batch.n_rows, reader.position)

    def _copies(
        self, reader: Reader, files: Iterable[InputFile], survey: Survey, keeps_folders: bool
    ) -> Iterator[FileCopy]:
        first = None
        for file in files:
            file.add_keys(survey.keys)
            first = first or file
            yield FileCopy(reader, file, first, self.added, survey, keeps_folders)

    def _may_hold_text(self, file: DataFile) -> bool:
        """Tell whether a file may be CSV whose types are to be found, without using up a pipe."""
        known = self.options.format or format_and_compression(file.given)[0]
        return self.infers_types and known != "jsonl"

    def _survey(self, reader: Reader, output: PathLike) -> Survey:
        """Find out what the output must know of all the files before its first row."""
        reader, formats = reader.continued_on(reader.files, seeks_sentinels=False), set[str]()
        with closing(reader.opened()) as files:
            for file in files:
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
            with closing(reader.opened()) as files:
                for copy in self._copies(reader, files, survey, keeps_folders=False):
                    copy.survey_types(self.infers_types)
        return survey
