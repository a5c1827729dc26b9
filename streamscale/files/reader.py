"""The columns of several files as one stream, matched by name."""

import copy
from collections.abc import Generator, Hashable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from streamscale.errors import DataError
from streamscale.files import numbers
from streamscale.files.bad_cells import good_batches, without_bad_cells
from streamscale.files.batch import Batch
from streamscale.files.cell_advice import Choices
from streamscale.files.choice import ColumnChoice
from streamscale.files.input_file import InputFile
from streamscale.files.opening import find_columns, open_file, with_joined_keys
from streamscale.files.options import Options
from streamscale.files.part import Part
from streamscale.files.paths import DataFile, total_size
from streamscale.files.sentinels import SentinelWatch
from streamscale.files.wording import with_value
from streamscale.table.kinds import ZERO_PADDED


class Reader:
    """Reads the columns that a `ColumnChoice` picks. With `keeps_cells`, it reads the rest too.

    If it `seeks_sentinels`, a number such as -999 among the features is an error.
    """

    def __init__(
        self,
        files: Sequence[DataFile],
        options: Options,
        choice: ColumnChoice,
        *,
        keeps_cells: bool = False,
        seeks_sentinels: bool = True,
    ) -> None:
        self.files, self.choice = files, choice
        if choice.found.first_file is None:
            self.options = with_joined_keys(files, options, choice.schema.named_columns)
        else:  # The earlier files have shown the keys.
            self.options = replace(options, may_lack_keys=True)
        self._keeps_cells, self._seeks_sentinels = keeps_cells, seeks_sentinels
        self.position = 0  # The bytes that have been read.
        self.is_empty = True

    @property
    def size(self) -> int | None:
        return total_size(self.files)

    def continued_on(self, files: Sequence[DataFile]) -> "Reader":
        """Return a reader of other files, which goes on from what this one has found out."""
        choice = copy.deepcopy(self.choice)
        return Reader(files, self.options, choice, seeks_sentinels=self._seeks_sentinels)

    def take_over(self, other: "Reader") -> None:
        """Go on from where a reader that was continued from this one has ended."""
        self.choice.found = other.choice.found
        self.choice.format = self.choice.format or other.choice.format
        self.is_empty &= other.is_empty

    def __iter__(self) -> Generator[Part]:
        choice, schema, found = self.choice, self.choice.schema, self.choice.found
        named = list(schema.named_columns)
        choices = (
            Choices(True, schema.numeric is None, schema.takes_text) if choice.is_new else Choices()
        )
        sentinels = SentinelWatch(self.options.learned_ranges)
        for data_file in self.files:
            with open_file(data_file, self.options, [*named, *found.names, *found.texts]) as file:
                file.choices = choices
                if found.first_file is None:
                    file.check_na()
                    choice.choose(file)
                elif file.source.format == "jsonl" and not self.options.as_data:
                    choice.refuse_unrelated(file)
                file.units |= found.units
                with closing(self._parts(file, self.position)) as parts:
                    for part in parts:
                        if self._seeks_sentinels:
                            sentinels.add(file, part.names, part.batch.numbers)
                        yield part
        sentinels.check()

    def _parts(self, file: InputFile, offset: int) -> Generator[Part]:
        found = self.choice.found
        settled, texts = list(found.names), [n for n in found.texts if n not in found.watched]
        kept = [*self.choice.schema.verbatim, *texts]
        as_numbers, verbatim = find_columns(file, settled), find_columns(file, kept)
        places = dict(zip([*settled, *kept], as_numbers + verbatim, strict=True))
        present = find_columns(file, list(found.watched), required=False)
        watched = {name: at for name, at in zip(found.watched, present, strict=True) if at >= 0}
        codes = [places[name] for name in found.codes]
        as_cells = [*verbatim, *watched.values(), *codes]

        def add_columns(positions: Iterable[int]) -> None:
            watched.update(new := self.choice.watch_new(file, positions := list(positions)))
            known = set(as_cells)
            as_cells.extend(
                p for p in (positions if self._keeps_cells else new.values()) if p not in known
            )

        width = len(file.header)
        add_columns(sorted(set(range(width)) - {*as_numbers, *verbatim, *watched.values()}))
        if not as_numbers and not as_cells:
            self.is_empty = False
            return
        with closing(good_batches(file, as_numbers, as_cells)) as batches:
            for batch in batches:
                if width < len(file.header):
                    add_columns(range(width, width := len(file.header)))
                for position in sorted(set(as_cells) - batch.cells.keys()):
                    batch.cells[position] = file.late_column(batch, position)
                for position in codes:
                    _refuse_padding(file, batch, position)
                if watched:
                    batch = self._with_watched_columns(file, batch, watched, len(settled))
                if (target := self.choice.schema.target) is not None:
                    batch = _without_empty_rows(file, batch, places[target])
                self.position = offset + file.position()
                if batch.n_rows:
                    self.is_empty = False
                    yield self._part(file, batch, places | watched)

    def _part(self, file: InputFile, batch: Batch, places: dict[Hashable, int]) -> Part:
        schema, names = self.choice.schema, list(self.choice.found.names)
        # A watched column that has become text may be absent from a later file.
        kept = [name for name in (*schema.verbatim, *self.choice.found.texts) if name in places]
        cells = {name: places[name] for name in kept}
        if not schema.has_categories:
            return Part(file, batch, names, schema.by_position, cells)
        used = sorted(
            {*names, *kept} - {*schema.supervision}, key=lambda name: places.get(name, -1)
        )
        return Part(file, batch, names, False, cells, used)

    def _with_watched_columns(
        self, file: InputFile, batch: Batch, watched: dict[str, int], n_settled: int
    ) -> Batch:
        for name, position in watched.items():
            if name in self.choice.found.watched:
                self.choice.decide(file, batch, name, position)
        joined = self.choice.found.names[n_settled:]
        columns = {watched[str(name)]: batch.cells[watched[str(name)]] for name in joined}
        values, batch.bad_cells = file.converted(columns, batch.n_rows)
        if joined:
            batch.numbers = np.vstack([batch.numbers, values])
        return without_bad_cells(file, batch)


def _without_empty_rows(file: InputFile, batch: Batch, target: int) -> Batch:
    """A row with neither a target nor a feature has nothing to teach, and nothing to score."""
    is_empty = numbers.is_blank(batch.cells[target])
    if not is_empty.any():
        return batch
    is_empty &= np.isnan(batch.numbers).all(axis=0)
    for position in batch.cells.keys() - file.partitions.keys():
        is_empty &= numbers.is_blank(batch.cells[position])
    return batch.without(is_empty)


def _refuse_padding(file: InputFile, batch: Batch, position: int) -> None:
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
