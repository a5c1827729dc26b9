"""The numeric columns of several files as one stream, matched by name."""

from collections import Counter
from collections.abc import Generator, Hashable, Iterable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from streamscale.errors import DataError, brief, listing
from streamscale.files import numbers
from streamscale.files.input_file import Batch, InputFile, log, name_key
from streamscale.files.number_format import Kind
from streamscale.files.opening import find_columns, open_file
from streamscale.files.options import Options
from streamscale.files.source import total_size
from streamscale.files.wording import counted, with_value


class Part(NamedTuple):
    """`names` go with `batch.numbers`. A later part may have more, never fewer."""

    file: InputFile
    batch: Batch
    names: list[Hashable]
    target: Any  # The cells of the target column, if there is one.


class Reader:
    """Reads the given columns, or else picks the numeric ones from the first file.

    A column whose first rows leave its kind open is watched: it joins once it shows numbers.
    """

    def __init__(
        self,
        paths: Sequence[str],
        options: Options,
        columns: Sequence[Hashable] | None = None,
        *,
        exclude: Sequence[Hashable] = (),
        target: Hashable | None = None,
        keeps_names: bool = True,
        keeps_cells: bool = False,
    ) -> None:
        self._paths, self._options, self._target = paths, options, target
        self._given, self._exclude, self._keeps_names = columns, exclude, keeps_names
        self._keeps_cells = keeps_cells
        self.names: list[Hashable] = []
        self.others: list[str] = []
        self._watched: dict[str, DataError | None] = {}  # With the first odd cell, if any.
        self._codes: set[Hashable] = set()
        self.size = total_size(paths)
        self.position = 0
        self.is_empty = True

    def __iter__(self) -> Generator[Part]:
        expected = [*(self._given or ()), *self._exclude, self._target]
        for index, path in enumerate(self._paths):
            with open_file(path, self._options, [*expected, *self.names]) as table:
                table.can_exclude = self._given is None
                if index == 0:
                    self._choose(table)
                with closing(self._parts(table, self.position)) as parts:
                    yield from parts

    def _choose(self, table: InputFile) -> None:
        self._first_name, self._is_delimited = table.name, table.source.format == "csv"
        left_out = set(find_columns(table, [] if self._target is None else [self._target]))
        for name in self._exclude:
            repeats = [p for p in range(len(table.header)) if table.name_of(p) == name]
            left_out.update(repeats or find_columns(table, [name]))
        chosen = find_columns(table, self._given or ())
        names = [table.name_of(position) for position in range(len(table.header))]
        counts = Counter(names)
        if self._given is not None:
            if both := [names[position] for position in chosen if position in left_out]:
                raise DataError(f"{listing(both)} cannot be both a feature and the target")
            self.names = list(self._given) if self._keeps_names else [names[p] for p in chosen]
        else:
            for position, name in enumerate(names):
                # An unnamed column is a row index or an artefact of a trailing separator.
                if position in left_out or (
                    table.has_header and not table.header[position].strip()
                ):
                    continue
                kind = table.kind_of(position)
                if kind in (Kind.NUMBER, Kind.CODE):
                    chosen.append(position)
                    self.names.append(name)
                    if kind is Kind.CODE:
                        self._codes.add(name)
                elif kind is Kind.UNKNOWN and counts[name] == 1:
                    self._watched[name] = None
                elif kind is Kind.AMOUNT:
                    _warn_of_units(table, name)
        self.others = [names[p] for p in sorted(set(range(len(names))) - set(chosen))]

    def _parts(self, table: InputFile, offset: int) -> Generator[Part]:
        settled = list(self.names)
        as_numbers = find_columns(table, settled)
        target = find_columns(table, [] if self._target is None else [self._target])
        found = find_columns(table, list(self._watched), required=False)
        watched = {name: at for name, at in zip(self._watched, found, strict=True) if at >= 0}
        codes = [p for name, p in zip(settled, as_numbers, strict=True) if name in self._codes]
        as_cells = [*target, *watched.values(), *codes]
        if self._keeps_cells:
            as_cells += sorted(set(range(len(table.header))) - {*as_numbers, *as_cells})
        known = len(table.header)
        strangers = set(range(known)) - {*as_numbers, *target, *watched.values()}
        self._meet(table, sorted(strangers), watched, as_cells)
        if not as_numbers and not as_cells:
            self.is_empty = False
            return
        with closing(table.batches(as_numbers, as_cells)) as batches:
            for batch in batches:
                if known < len(table.header):
                    self._meet(table, range(known, len(table.header)), watched, as_cells)
                    batch.cells |= {p: table.late_column(batch, p) for p in as_cells if p >= known}
                    known = len(table.header)
                for position in codes:
                    _refuse_padding(table, batch, position)
                if watched:
                    batch = self._watch(table, batch, watched, self.names[len(settled) :])
                self.position = offset + table.position()
                if batch.n_rows:
                    self.is_empty = False
                    yield Part(
                        table, batch, list(self.names), batch.cells[target[0]] if target else None
                    )

    def _meet(
        self,
        table: InputFile,
        positions: Iterable[int],
        watched: dict[str, int],
        as_cells: list[int],
    ) -> None:
        """Watch those of some columns that the first rows of the first file did not have."""
        features, others = ({name_key(n): n for n in names} for names in (self.names, self.others))
        kept = set(as_cells)
        for position in positions:
            name = table.name_of(position)
            is_open = name in self._watched or name_key(name) not in others
            if self._given is None and table.header[position].strip() and is_open:
                if (twin := features.get(name_key(name))) is not None:
                    raise DataError(f"{table.name} spells one name as both {twin!r} and {name!r}")
                if name not in self._watched:
                    self._watched[name] = None
                    self.others.append(name)
                watched[name] = position
            if position not in kept and (self._keeps_cells or watched.get(name) == position):
                as_cells.append(position)

    def _watch(
        self, table: InputFile, batch: Batch, watched: dict[str, int], joined: list[Hashable]
    ) -> Batch:
        for name, position in watched.items():
            if name in self._watched:
                self._judge(table, batch, name, position, joined)
        columns = {watched[str(name)]: batch.cells[watched[str(name)]] for name in joined}
        values, batch.bad_cells = table.converted(columns, batch.n_rows)
        if joined:
            batch.numbers = np.vstack([batch.numbers, values])
        return table.without_bad_cells(batch)

    def _judge(
        self, table: InputFile, batch: Batch, name: str, position: int, joined: list[Hashable]
    ) -> None:
        cells = batch.cells[position]
        if not numbers.is_text(cells.type):
            kind, distinct = table.kind_of(position), []
        else:
            distinct = cells.unique().to_pylist()
            if (kind := table.number_format.kind_of(distinct, name)) is not Kind.UNKNOWN:
                kind = table.number_format.kind_of(cells.to_pylist(), name)
        if kind is Kind.UNKNOWN:
            if self._watched[name] is None and (words := table.number_format.present(distinct)):
                row = [(cell or "").strip() for cell in cells.to_pylist()].index(words[0])
                self._watched[name] = DataError(
                    f"{batch.place(row)}, column {name!r}: {brief.repr(words[0])} is not a number, "
                    f"but later cells are; pass {with_value('--na', words[0])} if it means "
                    "missing, or --exclude to leave the column alone"
                )
            return
        odd_cell = self._watched.pop(name)
        if kind is Kind.AMOUNT:
            _warn_of_units(table, name)
        if kind in (Kind.NUMBER, Kind.CODE):
            if odd_cell is not None:
                raise odd_cell
            self.names.append(name)
            self.others.remove(name)
            joined.append(name)

    def empty_so_far(self) -> set[str]:
        """Return the columns that have had no value yet, and may still prove numeric."""
        return {name for name, odd_cell in self._watched.items() if odd_cell is None}

    def report(self, verb: str, fate: str) -> None:
        """Say which columns were used, or fail if there were none."""
        if not self.names:
            among = f" among {listing(self.others)}" if self.others else ""
            check = "check --delimiter and --skip-rows, or " if self._is_delimited else ""
            raise DataError(
                f"{self._first_name} has no numeric column{among}; "
                f"{check}name the columns with --columns"
            )
        log.info("%s %s: %s", verb, counted(len(self.names), "column"), _few(self.names))
        if others := [name for name in self.others if name_key(name) != name_key(self._target)]:
            log.info("%s %s: %s", fate, counted(len(others), "column"), listing(others, 20))


def _few(names: Sequence[Hashable]) -> str:
    return listing(names, 8 if len(names) <= 8 else 4)


def _warn_of_units(table: InputFile, name: str) -> None:
    log.warning(
        "%s: column %r is read as text, because its numbers have a unit, a currency or a sign",
        table.name,
        name,
    )


def _refuse_padding(table: InputFile, batch: Batch, position: int) -> None:
    import pyarrow.compute as pc

    cells = batch.cells[position]
    padded = pc.match_substring_regex(cells, r"^\s*0[0-9]+\s*$")
    if pc.any(padded).as_py():
        row, name = padded.to_pylist().index(True), table.name_of(position)
        raise DataError(
            f"{batch.place(row)}, column {name!r}: {cells[row].as_py()!r} is zero-padded, like an "
            f"id; pass {with_value('--exclude', name)} if it is one, or else name it in --columns"
        )
