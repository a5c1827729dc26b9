"""Copying files row by row while some columns are replaced or added."""

from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain

from streamscale.files.base.input_file import InputFile
from streamscale.files.json.file import JsonLinesFile
from streamscale.files.locations.data_file import DataFile, rereadable, total_size
from streamscale.files.locations.formats import format_and_compression
from streamscale.files.options import Options
from streamscale.files.reading.choice import ColumnChoice
from streamscale.files.reading.part import Part
from streamscale.files.reading.progress import Bar
from streamscale.files.reading.reader import Reader
from streamscale.files.rewriting.copying import FileCopy, RecordCopy, TableCopy
from streamscale.files.rewriting.layout import Layout
from streamscale.files.rewriting.rounding import checked_decimals, rounded
from streamscale.files.writing import writers
from streamscale.files.writing.rows import OutputRows
from streamscale.stores.base import PathLike
from streamscale.table.outputs import Outputs
from streamscale.table.schema import Schema
from streamscale.wording import without_repeated_notes


@dataclass(frozen=True)
class Rewrite:
    """Writes what `compute` returns as the `added` columns, or else in place of the features."""

    options: Options
    schema: Schema
    compute: Callable[[Part], Outputs]  # It may drop rows from the part's batch.
    added: Sequence[str] = ()
    infers_types: bool = False
    may_lack_features: bool = False  # This and the next are as for a `Reader`.
    seeks_sentinels: bool = True
    appended: Sequence[Hashable] = ()  # These results replace no feature, as a cross does not.
    decimals: int | None = None

    def __post_init__(self) -> None:
        checked_decimals(self.decimals)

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
        """Write all files to one, and return the number of rows."""
        with ExitStack() as stack:
            stack.enter_context(without_repeated_notes())
            if needs_survey := self.needs_survey(files, output):
                files = stack.enter_context(rereadable(files, None))
            reader = self.reader_of(files)
            surveyed = self._survey(reader, output, keeps_folders) if needs_survey else None
            opened = stack.enter_context(closing(self._opened(reader)))
            (first := next(opened)).check_na()
            layout = surveyed or Layout(
                writers.format_for(output, first), self.added, self.appended, keeps_folders
            )
            layout.add_partitions(first, files)
            copies = (_copy_of(reader, file, first, layout) for file in chain([first], opened))
            rows = stack.enter_context(closing(self._rows(reader, copies, bar)))
            writers.write(output, first, rows, reader.has_paused)
        return reader.n_rows

    def _opened(self, reader: Reader) -> Generator[InputFile]:
        return reader.opened()

    def _rows(
        self, reader: Reader, copies: Iterable[FileCopy], bar: Bar | None
    ) -> Generator[OutputRows]:
        for copy in copies:
            with closing(copy.parts()) as parts:
                for part in parts:
                    with part.locating_errors():
                        results = self.compute(part)
                    results = {key: rounded(one, self.decimals) for key, one in results.items()}
                    yield from copy.rows(part.batch, results)
                    if bar is not None:
                        bar.advance(part.batch.n_rows, reader.n_bytes)

    def needs_survey(self, files: Sequence[DataFile], output: PathLike) -> bool:
        """Go by the files' names, since a look at a pipe would use it up."""
        asked = format_and_compression(output)[0]
        formats = {self.options.format or format_and_compression(one.given)[0] for one in files}
        if asked == "parquet":
            return True
        if asked == "jsonl":
            return self.infers_types and formats != {"jsonl"}
        # Only a file of JSON can add to the columns of the first.
        return len(files) > 1 and total_size(files) is not None and not formats <= {"csv", "excel"}

    def _survey(self, reader: Reader, output: PathLike, keeps_folders: bool) -> Layout:
        reader = reader.continued_on(reader.files, seeks_sentinels=False)
        with closing(reader.opened()) as opened:
            first = next(opened)
            layout = Layout(
                writers.format_for(output, first), self.added, self.appended, keeps_folders
            )
            for file in chain([first], opened):
                layout.survey(reader, file, first, self.infers_types)
        return layout


def _copy_of(reader: Reader, file: InputFile, first: InputFile, layout: Layout) -> FileCopy:
    if isinstance(file, JsonLinesFile):
        if layout.to == "jsonl":
            return RecordCopy(reader, file, layout)
        file.add_keys(layout.keys)
    return TableCopy(reader, file, first, layout)
