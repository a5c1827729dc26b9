"""The columns of several files as one stream, matched by name."""

import copy
from collections.abc import Generator, Hashable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np
import pyarrow as pa

from streamscale import threads
from streamscale.errors import DataError
from streamscale.files.base.bad_cells import without_bad_cells
from streamscale.files.base.batch import FileBatch
from streamscale.files.base.input_file import InputFile
from streamscale.files.cells import numbers
from streamscale.files.json.file import JsonLinesFile
from streamscale.files.locations.data_file import DataFile, total_size
from streamscale.files.options import Options
from streamscale.files.reading.choice import ColumnChoice
from streamscale.files.reading.opening import find_columns, open_file, with_joined_keys
from streamscale.files.reading.part import Part
from streamscale.files.reading.sentinels import SentinelWatch
from streamscale.table.kinds import ZERO_PADDED
from streamscale.wording import with_value


class Reader:
    """Reads the columns that a `ColumnChoice` picks. With `keeps_cells`, it reads the rest too.

    If it `seeks_sentinels`, a number such as -999 among the features is an error. If the files
    `may_lack_features`, each gives just those that it has.
    """

    def __init__(
        self,
        files: Sequence[DataFile],
        options: Options,
        choice: ColumnChoice,
        *,
        keeps_cells: bool = False,
        seeks_sentinels: bool = True,
        may_lack_features: bool = False,
    ) -> None:
        self.files, self.choice = files, choice
        if choice.found.first_file is None and not may_lack_features:
            self.options = with_joined_keys(files, options, choice.schema.named_columns)
        else:  # Other files have shown the keys.
            self.options = replace(options, may_lack_keys=True)
        self._keeps_cells, self._may_lack_features = keeps_cells, may_lack_features
        self._sentinels = SentinelWatch(options.learned_ranges) if seeks_sentinels else None
        self.n_bytes = self.n_rows = 0  # So many have been read.
        self.is_empty = True
        self._file: InputFile | None = None

    @property
    def size(self) -> int | None:
        return total_size(self.files)

    def has_paused(self) -> bool:
        """Tell whether the next rows may be long in coming."""
        return self._file is not None and self._file.has_paused()

    def turned_to(self, files: Sequence[DataFile]) -> "Reader":
        """Return a reader of other files, which shares with this one all that either finds out."""
        reader = copy.copy(self)
        reader.files = files
        return reader

    def continued_on(self, files: Sequence[DataFile], *, seeks_sentinels: bool = True) -> "Reader":
        """Return a reader of other files, which goes on from what this one has found out."""
        return Reader(
            files,
            self.options,
            copy.deepcopy(self.choice),
            seeks_sentinels=seeks_sentinels and self._sentinels is not None,
            may_lack_features=self._may_lack_features,
        )

    def take_over(self, other: "Reader") -> None:
        """Go on from where a reader that was continued from this one has ended."""
        ours, theirs = self.choice.found, other.choice.found
        others = set(ours.names).difference(ours.booleans)
        booleans = [name for name in theirs.booleans if name not in others]
        self.choice.found = replace(
            theirs, booleans=booleans, separators=ours.separators or theirs.separators
        )
        self.choice.format = self.choice.format or other.choice.format
        self.is_empty &= other.is_empty
        self.n_bytes += other.size or 0

    def __iter__(self) -> Generator[Part]:
        with closing(self.opened()) as files:
            for file in files:
                self.choice.meet(file)
                with closing(self.parts_of(file)) as parts:
                    yield from (part for part in parts if part.batch.n_rows)

    def opened(self) -> Generator[InputFile]:
        """Yield each file while it is open."""
        for data_file in self.files:
            expected = [*self.choice.schema.named_columns, *self.choice.features]
            with open_file(data_file, self.options, expected) as file:
                self.choice.refuse_unrelated(file)
                self._file = file
                try:
                    yield file
                finally:
                    self._file = None  # A reader goes from worker to worker, and a file cannot.
        if self._sentinels is not None:
            self._sentinels.check()

    def places_in(self, file: InputFile) -> dict[Hashable, int]:
        """Return where a file has the columns whose use is settled."""
        found, schema = self.choice.found, self.choice.schema
        texts = [name for name in found.texts if name not in found.watched]
        names = [*found.names, *schema.verbatim, *texts]
        for name in schema.optional:
            if find_columns(file, [name], required=False)[0] >= 0:
                continue
            if isinstance(file, JsonLinesFile) and not file.is_read:  # A later line may have it.
                file.add_keys([str(name)])
            else:
                names.remove(name)
        if self._may_lack_features and file.source.format != "jsonl":
            pairs = zip(names, find_columns(file, names, required=False), strict=True)
            names = [name for name, at in pairs if at >= 0 or name in schema.keys]
        return dict(zip(names, find_columns(file, names), strict=True))

    def parts_of(self, file: InputFile, kept: Iterable[int] = ()) -> Generator[Part]:
        """Yield the rows of an open file, also with the cells at the `kept` positions."""
        found, places, offset = self.choice.found, self.places_in(file), self.n_bytes
        n_settled = len(found.names)
        as_numbers = [places[name] for name in found.names if name in places]
        verbatim = self._cell_places(places).values()
        present = find_columns(file, list(found.watched), required=False)
        watched = {name: at for name, at in zip(found.watched, present, strict=True) if at >= 0}
        codes = [places[name] for name in found.codes]
        width = len(file.header)
        others = sorted(set(range(width)) - {*places.values(), *watched.values()})
        watched |= self.choice.watch_new(file, others)
        kept = others if self._keeps_cells else kept
        as_cells = list(dict.fromkeys([*verbatim, *watched.values(), *codes, *kept]))
        if not (as_numbers or as_cells or (isinstance(file, JsonLinesFile) and file.keeps_records)):
            self.is_empty = False
            return
        if isinstance(file, JsonLinesFile):
            schema = self.choice.schema
            file.reads_new_keys = self._keeps_cells or (schema.is_open and schema.among is None)
            # Only its record shows whether a category was a number or a string, and whether a
            # model's feature was null or absent.
            file.keeps_records |= schema.has_categories or not schema.is_open or bool(schema.target)
        with closing(file.batches(as_numbers, as_cells)) as batches:
            for batch in batches:
                threads.raise_if_cancelled()
                batch = without_bad_cells(file, batch)
                if width < len(file.header):  # Some lines of JSON have brought new keys.
                    watched |= self.choice.watch_new(file, range(width, len(file.header)))
                    width = len(file.header)
                for position in codes:
                    _refuse_padding(file, batch, position)
                if watched:
                    batch = self._with_watched_columns(file, batch, watched, n_settled)
                if (target := self.choice.schema.target) is not None:
                    batch = _without_empty_rows(file, batch, places[target])
                self.n_bytes, self.n_rows = offset + file.bytes_read(), self.n_rows + batch.n_rows
                self.is_empty &= not batch.n_rows
                part = self._part(file, batch, places | watched)
                found.separators = found.separators or file.unusual_separators()
                if found.booleans:
                    self.choice.check_booleans(file, part.names, batch.numbers)
                if self._sentinels is not None:
                    self._sentinels.add(file, part.names, batch.numbers)
                n_rows = batch.n_rows
                yield part
                self.n_rows -= n_rows - batch.n_rows  # The caller may have dropped bad times.

    def empty_part(self, file: InputFile) -> Part:
        """Return the columns of an open file without any row."""
        cells = {at: pa.nulls(0, file.type_of(at)) for at in range(len(file.header))}
        places = self.places_in(file)
        n_numeric = sum(name in places for name in self.choice.found.names)
        return self._part(file, FileBatch(np.empty((n_numeric, 0)), cells), places)

    def _cell_places(self, places: dict[Hashable, int]) -> dict[Hashable, int]:
        names = (*self.choice.schema.verbatim, *self.choice.found.texts)
        return {name: places[name] for name in names if name in places}

    def _part(self, file: InputFile, batch: FileBatch, places: dict[Hashable, int]) -> Part:
        schema, found = self.choice.schema, self.choice.found
        # A feature may be absent from this file.
        names, cells = [name for name in found.names if name in places], self._cell_places(places)
        if not schema.has_categories:
            return Part(file, batch, names, schema.by_position, cells)
        used = sorted({*names, *cells} - {*schema.supervision}, key=places.__getitem__)
        return Part(file, batch, names, False, cells, used)

    def _with_watched_columns(
        self, file: InputFile, batch: FileBatch, watched: dict[str, int], n_settled: int
    ) -> FileBatch:
        for name, position in watched.items():
            if name in self.choice.found.watched:
                self.choice.decide(file, batch, name, position)
        joined = self.choice.found.names[n_settled:]
        columns = {watched[str(name)]: batch.cells[watched[str(name)]] for name in joined}
        values, batch.bad_cells = file.converted(columns, batch.n_rows)
        if joined:
            batch.numbers = np.vstack([batch.numbers, values])
        return without_bad_cells(file, batch)


def _without_empty_rows(file: InputFile, batch: FileBatch, target: int) -> FileBatch:
    """A row with neither a target nor a feature has nothing to teach, and nothing to score."""
    is_empty = numbers.is_blank(batch.cells[target])
    if not is_empty.any():
        return batch
    is_empty &= np.isnan(batch.numbers).all(axis=0)
    for position in batch.cells.keys() - file.partitions.keys():
        is_empty &= numbers.is_blank(batch.cells[position])
    return batch.without(is_empty)


def _refuse_padding(file: InputFile, batch: FileBatch, position: int) -> None:
    import pyarrow.compute as pc

    if not numbers.is_text((cells := batch.cells[position]).type):
        return
    padded = pc.match_substring_regex(cells, rf"^\s*{ZERO_PADDED}\s*$")
    if pc.any(padded).as_py():
        row, name = padded.to_pylist().index(True), file.name_of(position)
        raise DataError(
            f"{batch.place(row)}, column {name!r}: {cells[row].as_py()!r} is zero-padded, like an "
            f"id; pass {with_value('--exclude', name)} if it is one, or else name it in --columns"
        )
