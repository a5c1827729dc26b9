"""The columns of several files as one stream, matched by name."""

import copy
from collections import Counter
from collections.abc import Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import numpy as np

from streamscale.errors import CellError, DataError, brief, listing, log
from streamscale.files import numbers, reasons
from streamscale.files.input_file import Batch, InputFile, name_key
from streamscale.files.number_format import Kind
from streamscale.files.opening import find_columns, open_file
from streamscale.files.options import Options
from streamscale.files.source import total_size
from streamscale.files.wording import counted, with_value
from streamscale.inputs.block import Block
from streamscale.inputs.table import Table
from streamscale.schema import Schema


class Part(NamedTuple):
    """Some rows of a file, as the schema asked for them."""

    file: InputFile
    batch: Batch
    names: list[Hashable]  # Of the numeric columns. A later part may have more, never fewer.
    by_position: bool
    places: dict[Hashable, int]  # Of the `verbatim` columns and any text it takes, in the file.
    # If there are categories or keys, this lists them and the numeric columns, in their order.
    table_names: list[Hashable] | None = None

    @property
    def cells(self) -> dict[Hashable, Any]:
        """The Arrow arrays of the columns that are not read as numbers."""
        return {name: self.batch.cells[position] for name, position in self.places.items()}

    @property
    def chunk(self) -> Block | Table:
        """The features and the keys."""
        if self.table_names is None:
            return self.block
        style = self.file.number_format
        texts = {name: numbers.with_decimal_points(one, style) for name, one in self.cells.items()}
        columns = dict(zip(self.names, self.batch.numbers, strict=True)) | texts
        table = Table.of_columns({n: columns[n] for n in self.table_names}, self.batch.n_rows)
        table.missing_words = self.file.missing_words
        return table

    @property
    def block(self) -> Block:
        return Block.of_matrix(None if self.by_position else self.names, self.batch.numbers.T)

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Restate an error about one of these rows with its place in the file."""
        try:
            yield
        except CellError as error:
            place = self.file.name if error.row is None else self.batch.place(error.row)
            raise DataError(f"{place}, {error.at(error.column, None)}") from None


class Reader:
    """Reads the schema's numeric columns or, if it names none, picks them from the first file.

    A column whose first rows leave its kind open is watched: it joins once it shows numbers or, if
    the schema takes text, a word.
    """

    def __init__(
        self,
        paths: Sequence[str],
        options: Options,
        schema: Schema,
        *,
        keeps_names: bool = True,
        keeps_cells: bool = False,
    ) -> None:
        self._paths, self._options, self.schema = paths, options, schema
        self._keeps_names, self._keeps_cells = keeps_names, keeps_cells
        self.names: list[Hashable] = []
        self.texts: list[Hashable] = []  # The columns of text that were picked as categories.
        self.others: list[str] = []
        self._reasons: dict[Hashable, str] = {}  # Why the others are no features.
        self._watched: dict[str, DataError | None] = {}  # With the first odd cell, if any.
        self._codes: set[Hashable] = set()
        self._first_name: str | None = None
        self.position = 0
        self.is_empty = True

    @property
    def size(self) -> int | None:
        return total_size(self._paths)

    def continued_on(self, paths: Sequence[str]) -> "Reader":
        """Return a reader of other files, which goes on from what this one has found out."""
        reader = copy.deepcopy(self, {id(self._paths): paths})
        reader.position, reader.is_empty = 0, True
        return reader

    def findings(self) -> object:
        """Return all that earlier files can change in how the next one is read."""
        watched = [(name, str(odd_cell)) for name, odd_cell in self._watched.items()]
        return self._first_name, self.names, self.texts, self.others, watched, self._codes

    def __iter__(self) -> Generator[Part]:
        schema = self.schema
        expected = [
            *schema.named_features,
            *schema.passthrough,
            *schema.verbatim,
            *(schema.among or ()),
        ]
        for path in self._paths:
            with open_file(path, self._options, [*expected, *self.names, *self.texts]) as file:
                file.can_exclude, file.can_encode = schema.numeric is None, schema.takes_text
                if self._first_name is None:
                    self._choose_columns(file)
                with closing(self._parts(file, self.position)) as parts:
                    yield from parts

    def _choose_columns(self, file: InputFile) -> None:
        self._first_name, self._is_delimited = file.name, file.source.format == "csv"
        left_out = set(find_columns(file, self.schema.verbatim))
        for name in self.schema.passthrough:
            repeats = [p for p in range(len(file.header)) if file.name_of(p) == name]
            left_out.update(repeats or find_columns(file, [name]))
        named = self.schema.numeric or self.schema.always_numeric
        chosen, among = find_columns(file, named), self.schema.among
        names = [file.name_of(position) for position in range(len(file.header))]
        if both := [names[position] for position in chosen if position in left_out]:
            is_weight = name_key(both[0]) == name_key(self.schema.weight)
            role = "weight" if is_weight else "target"
            raise DataError(f"{listing(both)} cannot be both a feature and the {role}")
        self.names = list(named) if self._keeps_names else [names[p] for p in chosen]
        candidates = (
            {} if among is None else dict(zip(find_columns(file, among), among, strict=True))
        )
        counts, left_out = Counter(names), left_out | set(chosen)
        for position, name in enumerate(names) if self.schema.is_open else ():
            # An unnamed column is a row index or an artefact of a trailing separator.
            if file.has_header and not file.header[position].strip():
                self._reasons[name] = reasons.UNNAMED
                continue
            if position in left_out:
                self._reasons[name] = reasons.EXCLUDED
                continue
            if among is not None and position not in candidates:
                continue
            kind, own_name = file.kind_of(position), candidates.get(position, name)
            if kind is Kind.UNKNOWN and counts[name] == 1:
                self._watched[str(own_name)], self._reasons[name] = None, reasons.UNDECIDED
            elif self._join(file, position, own_name, kind):
                chosen.append(position)
                if kind is Kind.CODE:
                    self._codes.add(own_name)
        self.others = [names[p] for p in sorted(set(range(len(names))) - set(chosen))]

    def _join(self, file: InputFile, position: int, name: Hashable, kind: Kind) -> bool:
        """Take a column of this kind among the features, if the schema wants such a one."""
        if kind in (Kind.NUMBER, Kind.CODE):
            if self.schema.numeric is None:
                self.names.append(name)
            self._reasons[name] = reasons.NOT_CHOSEN
            return self.schema.numeric is None
        if kind is Kind.AMOUNT:
            _warn_of_units(file, name)
        stored = file.type_of(position)
        is_category = kind is not Kind.DATE and (numbers.is_text(stored) or stored == "bool")
        if is_category and self.schema.takes_text:
            self.texts += [name] * (name not in self.texts)
        else:
            self._reasons[name] = reasons.for_other_than_numbers(file, position, kind, is_category)
        return is_category and self.schema.takes_text

    def _parts(self, file: InputFile, offset: int) -> Generator[Part]:
        settled, texts = list(self.names), [n for n in self.texts if n not in self._watched]
        as_numbers = find_columns(file, settled)
        kept = [*self.schema.verbatim, *texts]
        verbatim = find_columns(file, kept)
        found = find_columns(file, list(self._watched), required=False)
        watched = {name: at for name, at in zip(self._watched, found, strict=True) if at >= 0}
        codes = [p for name, p in zip(settled, as_numbers, strict=True) if name in self._codes]
        as_cells = [*verbatim, *watched.values(), *codes]
        known = len(file.header)
        unused = set(range(known)) - {*as_numbers, *verbatim, *watched.values()}
        self._watch_new_columns(file, sorted(unused), watched, as_cells)
        if not as_numbers and not as_cells:
            self.is_empty = False
            return
        with closing(file.batches(as_numbers, as_cells)) as batches:
            for batch in batches:
                if known < len(file.header):
                    self._watch_new_columns(file, range(known, len(file.header)), watched, as_cells)
                    batch.cells |= {p: file.late_column(batch, p) for p in as_cells if p >= known}
                    known = len(file.header)
                for position in codes:
                    _refuse_padding(file, batch, position)
                if watched:
                    batch = self._with_watched_columns(file, batch, watched, len(settled))
                self.position = offset + file.position()
                if batch.n_rows:
                    self.is_empty = False
                    places = dict(zip([*settled, *kept], as_numbers + verbatim, strict=True))
                    yield self._part(file, batch, places | watched)

    def _part(self, file: InputFile, batch: Batch, places: dict[Hashable, int]) -> Part:
        schema, names = self.schema, list(self.names)
        # A watched column that has become text may be absent from a later file.
        kept = [name for name in (*schema.verbatim, *self.texts) if name in places]
        cells = {name: places[name] for name in kept}
        if not schema.has_categories:
            return Part(file, batch, names, schema.by_position, cells)
        used = sorted(
            {*names, *kept} - {*schema.supervision}, key=lambda name: places.get(name, -1)
        )
        return Part(file, batch, names, False, cells, used)

    def _watch_new_columns(
        self,
        file: InputFile,
        positions: Iterable[int],
        watched: dict[str, int],
        as_cells: list[int],
    ) -> None:
        """Watch those of some columns that the first rows of the first file did not have."""
        features, others = (
            {name_key(n): n for n in names} for names in ([*self.names, *self.texts], self.others)
        )
        kept = set(as_cells)
        for position in positions:
            name = file.name_of(position)
            is_open = name in self._watched or name_key(name) not in others
            if (
                self.schema.is_open
                and self.schema.among is None
                and file.header[position].strip()
                and is_open
            ):
                if (other := features.get(name_key(name))) is not None:
                    raise DataError(f"{file.name} spells one name as both {other!r} and {name!r}")
                if name not in self._watched:
                    self._watched[name] = None
                    self.others.append(name)
                watched[name] = position
            if position not in kept and (self._keeps_cells or watched.get(name) == position):
                as_cells.append(position)

    def _with_watched_columns(
        self, file: InputFile, batch: Batch, watched: dict[str, int], n_settled: int
    ) -> Batch:
        for name, position in watched.items():
            if name in self._watched:
                self._decide_kind(file, batch, name, position)
        joined = self.names[n_settled:]
        columns = {watched[str(name)]: batch.cells[watched[str(name)]] for name in joined}
        values, batch.bad_cells = file.converted(columns, batch.n_rows)
        if joined:
            batch.numbers = np.vstack([batch.numbers, values])
        return file.without_bad_cells(batch)

    def _decide_kind(self, file: InputFile, batch: Batch, name: str, position: int) -> None:
        cells = batch.cells[position]
        if not numbers.is_text(cells.type):
            kind, distinct = file.kind_of(position), []
        else:
            distinct = cells.unique().to_pylist()
            if (kind := file.number_format.kind_of(distinct, name)) is not Kind.UNKNOWN:
                kind = file.number_format.kind_of(cells.to_pylist(), name)
        if kind is Kind.UNKNOWN:
            if self._watched[name] is None and (words := file.number_format.present(distinct)):
                row = [(cell or "").strip() for cell in cells.to_pylist()].index(words[0])
                self._watched[name] = DataError(
                    f"{batch.place(row)}, column {name!r}: {brief.repr(words[0])} is not a number, "
                    f"but later cells are; pass {with_value('--na', words[0])} if it means "
                    f"missing, or --exclude to leave the column alone{file.encoding_hint(position)}"
                )
                if self.schema.takes_text:  # It is text, or else that error will come.
                    self.texts.append(name)
            return
        odd_cell = self._watched.pop(name)
        if kind in (Kind.NUMBER, Kind.CODE) and odd_cell is not None:
            raise odd_cell
        if self._join(file, position, name, kind) and name in self.others:
            self.others.remove(name)

    def empty_so_far(self) -> set[str]:
        """Return the columns that have had no value yet, and may still prove numeric."""
        return {name for name, odd_cell in self._watched.items() if odd_cell is None}

    def _features(self) -> list[Hashable]:
        return [*self.names, *self.schema.categorical, *self.texts]

    def left_out(self, used: Sequence[Hashable] | None = None) -> dict[Hashable, str]:
        """Return the columns that have no use, each with the reason. `used` is as for `report`."""
        given, schema = self._features(), self.schema
        kept = [*(given if used is None else used), *schema.keys, *schema.supervision]
        taken, known = set(map(name_key, kept)), self._reasons | dict.fromkeys(given, reasons.IDS)
        names = (name for name in [*self.others, *given] if name_key(name) not in taken)
        return {name: known.get(name, reasons.NOT_CHOSEN) for name in names}

    def report(self, verb: str, other_verb: str, used: Sequence[Hashable] | None = None) -> None:
        """Say which columns were used, or fail if there were none. `used` has those that the
        estimator kept, if it chooses among what it is given."""
        schema = self.schema
        if not (used := self._features() if used is None else used):
            among = f" among {listing(self.others)}" if self.others else ""
            check = "check --delimiter and --skip-rows, or " if self._is_delimited else ""
            wanted = "usable" if schema.takes_text else "numeric"
            has_words = reasons.WORDS in self._reasons.values()
            hint = ", or encode text with --method onehot" if has_words else ""
            raise DataError(
                f"{self._first_name} has no {wanted} column{among}; "
                f"{check}name the columns with --columns{hint}"
            )
        names = listing(used, 8 if len(used) <= 8 else 4)
        log.info("%s %s: %s", verb, counted(len(used), "column"), names)
        if encoded := list(filter({*schema.categorical, *self.texts}.__contains__, used)):
            log.info("Encoding %d of them as categories: %s", len(encoded), listing(encoded, 4))
        if schema.keys:
            log.info("Grouping by %s", listing(schema.keys))
        if others := self.left_out(used):
            log.info("%s %s: %s", other_verb, counted(len(others), "column"), listing(others, 20))
        if words := [name for name in others if others[name] == reasons.WORDS]:
            log.info(
                "To encode the text in %s as categories, add --method onehot", listing(words, 4)
            )


def _warn_of_units(file: InputFile, name: Hashable) -> None:
    log.warning(
        "%s: column %r is read as text, because its numbers have a unit, a currency or a sign",
        file.name,
        name,
    )


def _refuse_padding(file: InputFile, batch: Batch, position: int) -> None:
    import pyarrow.compute as pc

    cells = batch.cells[position]
    padded = pc.match_substring_regex(cells, r"^\s*0[0-9]+\s*$")
    if pc.any(padded).as_py():
        row, name = padded.to_pylist().index(True), file.name_of(position)
        raise DataError(
            f"{batch.place(row)}, column {name!r}: {cells[row].as_py()!r} is zero-padded, like an "
            f"id; pass {with_value('--exclude', name)} if it is one, or else name it in --columns"
        )
