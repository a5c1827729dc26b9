"""Decides which columns of some files are features, and tells the user."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import filterfalse

from streamscale.arrays import Floats
from streamscale.errors import DataError, brief, listing, log
from streamscale.files.base.batch import FileBatch
from streamscale.files.base.cell_advice import Choices
from streamscale.files.base.input_file import InputFile
from streamscale.files.cells import numbers
from streamscale.files.reading.findings import Findings
from streamscale.files.reading.opening import find_columns
from streamscale.table import kinds
from streamscale.table.kinds import REASONS, ColumnFacts, Kind
from streamscale.table.names import name_key
from streamscale.table.number_text import is_number
from streamscale.table.schema import Schema
from streamscale.wording import counted, with_value

# These say why a column is no feature, beside the reasons that its kind can give.
_NOT_CHOSEN = "it is not among the chosen columns"
_EXCLUDED = "it is excluded"
_NESTED = "it holds objects or lists; a dotted name, such as a.b, reaches into an object"
_BOOLEAN = "it holds only 0 and 1"
_HARDLY_REPEATS = "it holds text that hardly repeats, like ids"
_QUOTED = "it holds numbers that are written as text"
_AS_NUMBERS = (_BOOLEAN, _QUOTED, REASONS[Kind.ID], REASONS[Kind.ROW_NUMBER])


class ColumnChoice:
    """Takes the schema's numeric columns or, if it names none, picks them from the first file.

    A column whose first rows leave its kind open is watched: it joins once it shows numbers or, if
    the schema takes text, a word. If `is_new`, no scaler has learned the columns yet. With
    `keeps_names`, a named feature is spelled as the schema has it, and otherwise as the file does.
    """

    def __init__(self, schema: Schema, *, is_new: bool = False, keeps_names: bool = True) -> None:
        self.schema, self.is_new, self._keeps_names = schema, is_new, keeps_names
        self.found, self.format = Findings(), ""
        self.is_online = False  # If so, the scaler has one method, for numbers.

    @classmethod
    def settled(cls, schema: Schema) -> "ColumnChoice":
        """Return the choice of just the columns that a schema names, whatever else a file has."""
        numeric = schema.numeric or ()
        choice = cls(
            Schema(
                numeric,
                schema.categorical,
                schema.keys,
                by_position=schema.by_position,
                optional=schema.optional,
            )
        )
        choice.found.names = list(numeric)
        return choice

    def meet(self, file: InputFile) -> None:
        """Choose among the columns of the first file, or check that a later one belongs to it."""
        if self.is_new:
            file.picks_features = self.schema.numeric is None
            file.choices = Choices(True, file.picks_features, self.schema.takes_text)
        if self.found.first_file is None:
            file.check_na()
            self._choose(file)
        file.units |= self.found.units

    def _choose(self, file: InputFile) -> None:
        found, schema = self.found, self.schema
        found.first_file, self.format = file.name, file.source.format
        left_out = set(find_columns(file, schema.verbatim))
        for name in schema.passthrough:
            repeats = [at for at in range(len(file.header)) if file.name_of(at) == name]
            left_out.update(repeats or find_columns(file, [name]))
        named = schema.numeric or schema.always_numeric
        chosen, among = find_columns(file, named), schema.among
        if both := [file.name_of(position) for position in chosen if position in left_out]:
            role = "weight" if name_key(both[0]) == name_key(schema.weight) else "target"
            raise DataError(f"{listing(both)} cannot be both a feature and the {role}")
        found.names = list(named) if self._keeps_names else list(map(file.name_of, chosen))
        candidates = dict(zip(find_columns(file, among or ()), among or (), strict=True))
        for position in [*chosen, *candidates] if self.is_new else ():
            self._note_unit(file, position, file.sample_of(position))
        names = [file.name_of(position) for position in range(len(file.header))]
        counts, named_positions = Counter(names), set(chosen)
        for position, name in enumerate(names) if schema.is_open else ():
            if position in named_positions:
                continue
            # An unnamed column is a row index or an artefact of a trailing separator.
            if file.has_header and not file.header[position].strip():
                found.reasons[name] = "it has no name, like a row number"
            elif position in left_out:
                found.reasons[name] = _EXCLUDED
            elif among is None or position in candidates:
                facts = file.facts_of(position)
                kind = Kind.NUMBER if name_key(name) in found.units else self._kind_of(facts)
                own_name = candidates.get(position, name)
                if kind is Kind.UNKNOWN and counts[name] == 1:
                    found.watched[str(own_name)], found.reasons[name] = None, REASONS[Kind.UNKNOWN]
                elif self._join(file, position, own_name, facts, kind):
                    chosen.append(position)
                    if kind is Kind.CODE:
                        found.codes.append(own_name)
        found.others = [names[p] for p in sorted(set(range(len(names))) - set(chosen))]

    def _kind_of(self, facts: ColumnFacts) -> Kind:
        return kinds.kind_of_column(facts, is_listed=self.schema.among is not None)

    def _note_unit(self, file: InputFile, position: int, cells: Sequence[str | None]) -> None:
        name = file.name_of(position)
        if name_key(name) not in self.found.units and (
            unit := file.format_of(position).shared_unit(cells)
        ):
            self.found.units[name_key(name)] = file.units[name_key(name)] = unit
            log.info("Reading column %r without its %r", name, unit)

    def refuse_unrelated(self, file: InputFile) -> None:
        """Raise at a file of JSON that is about something else than the others, as metadata is.

        Each key may be absent from JSON, so no other error would tell of it.
        """
        first, options = self.found.first_file, file.options
        has_peers = first is not None or (options.table_keys and not self.schema.is_open)
        if file.source.format != "jsonl" or options.as_data or not has_peers:
            return
        own = {name_key(file.name_of(position)) for position in range(len(file.header))}
        features = set(map(name_key, [*self.features, *self.schema.named_features]))
        known = features | set(map(name_key, self.found.others)) | options.table_keys
        if known and own.isdisjoint(features or known) and not own <= known:
            raise DataError(
                f"{file.name} has no feature in common with {first or 'the other files'}; leave "
                "out the file that is no part of the table, or pass --as-data if it is one"
            )

    def _join(
        self, file: InputFile, position: int, name: Hashable, facts: ColumnFacts, kind: Kind
    ) -> bool:
        """Take a column of this kind among the features, if the schema wants such a one."""
        found, schema = self.found, self.schema
        is_listed = schema.among is not None
        if kind.is_numeric and schema.numeric is None:
            self._note_unit(file, position, facts.texts)
            found.names.append(name)
            if not is_listed:
                found.booleans.append(name)
            return True
        is_date = schema.takes_dates and kind is Kind.DATE
        if is_date or (schema.takes_text and kinds.holds_categories(facts, kind, is_listed)):
            if name not in found.texts:
                found.texts.append(name)
            return True
        if name in found.texts:  # It counted as text while it was watched.
            return True
        if kind is Kind.ROW_NUMBER:
            found.passed.append(str(name))
        found.reasons[str(name)] = _NOT_CHOSEN if kind.is_numeric else _reason_for(facts, kind)
        return False

    def watch_new(self, file: InputFile, positions: Iterable[int]) -> dict[str, int]:
        """Start watching the columns that are new since the first rows of the first file."""
        found, watched = self.found, dict[str, int]()
        if not self.schema.is_open or self.schema.among is not None:
            return watched
        features = {name_key(name): name for name in [*found.names, *found.texts]}
        others = set(map(name_key, found.others))
        for position in positions:
            name = file.name_of(position)
            is_open = name in found.watched or name_key(name) not in others
            if is_open and file.header[position].strip():
                if (other := features.get(name_key(name))) is not None:
                    raise DataError(f"{file.name} spells one name as both {other!r} and {name!r}")
                if name not in found.watched:
                    found.watched[name] = None
                    found.others.append(name)
                watched[name] = position
        return watched

    def decide(self, file: InputFile, batch: FileBatch, name: str, position: int) -> None:
        """Settle the kind of a watched column, if this batch shows it."""
        found, cells = self.found, batch.cells[position]
        if not numbers.is_text(cells.type) or position in file.partitions:
            facts = file.facts_of(position)
        else:
            # The distinct cells are quicker to judge, and tell whether the kind is still open.
            facts = file.facts_of_cells(position, cells.unique().to_pylist())
            if self._kind_of(facts) is not Kind.UNKNOWN:
                facts = file.facts_of_cells(position, cells.to_pylist())
        if (kind := self._kind_of(facts)) is Kind.UNKNOWN:
            if found.watched[name] is None and facts.texts:
                found.watched[name] = self._word_error(batch, name, position, facts.texts[0])
                # The column counts as text for now. If numbers follow, that error is raised.
                if self.schema.takes_text and not facts.is_nested:
                    found.texts.append(name)
            return
        error = found.watched.pop(name)
        if kind.is_numeric and error is not None:
            raise DataError(error)
        if self._join(file, position, name, facts, kind) and name in found.others:
            found.others.remove(name)

    def _word_error(self, batch: FileBatch, name: str, position: int, word: str) -> str:
        row = [(cell or "").strip() for cell in batch.cells[position].to_pylist()].index(word)
        error = (
            f"{batch.place(row)}, column {name!r}: {brief.repr(word)} is not a number, but later "
            f"cells are; pass {with_value('--na', word)} if it means missing, or --exclude to "
            "leave the column alone"
        )
        if self.schema.takes_text:
            encoder = with_value("--method", f"onehot:{name}")
            error += f". If the column holds categories, add {encoder}"
        return error

    def check_booleans(self, file: InputFile, names: Sequence[Hashable], values: Floats) -> None:
        """Strike off the booleans that have another number in these rows."""
        rows = dict(zip(names, values, strict=True))
        booleans = self.found.booleans
        others = {name for name in booleans if name in rows and not kinds.are_booleans(rows[name])}
        if lost := [name for name in self.found.passed if name in others]:
            raise DataError(
                f"{file.name}: {listing(lost)} has other numbers than 0 and 1, but had none in the "
                "earlier files, and so was not learned; delete the scaler to learn all files afresh"
            )
        self.found.booleans = [name for name in booleans if name not in others]

    def leave_out_booleans(self) -> None:
        """Have the columns that had only 0 and 1 in all rows pass through after all."""
        found = self.found
        found.passed = list(dict.fromkeys([*found.passed, *map(str, found.booleans)]))
        found.reasons |= dict.fromkeys(map(str, found.booleans), _BOOLEAN)

    def empty_so_far(self) -> set[str]:
        """Return the columns that have had no value yet, and may still prove numeric."""
        return {name for name, error in self.found.watched.items() if error is None}

    @property
    def features(self) -> list[Hashable]:
        return [*self.found.names, *self.schema.categorical, *self.found.texts]

    def left_out(self, used: Sequence[Hashable] | None = None) -> dict[Hashable, str]:
        """Return the columns that have no use, each with the reason. `used` is as for `report`."""
        given, schema, reasons = self.features, self.schema, self.found.reasons
        kept = [*(self._used() if used is None else used), *schema.keys, *schema.supervision]
        taken = set(map(name_key, kept))
        known = reasons | dict.fromkeys(map(str, self._used()), _HARDLY_REPEATS)
        names = (name for name in [*self.found.others, *given] if name_key(name) not in taken)
        return {name: known.get(str(name), _NOT_CHOSEN) for name in names}

    def _used(self) -> list[Hashable]:
        passed = set(self.found.passed)
        return [name for name in self.features if name not in passed]

    def report(
        self,
        verb: str,
        other_verb: str,
        used: Sequence[Hashable] | None = None,
        unchanged: Sequence[Hashable] = (),
    ) -> None:
        """Say which columns were used, and why the others were not, or fail if none was. `used` has
        those that the estimator kept, if it chooses among what it is given, and `unchanged` those
        of them that it is set to leave as they are."""
        schema, found = self.schema, self.found
        used = self._used() if used is None else used
        groups: dict[str, list[Hashable]] = {}
        for name, reason in self.left_out(used).items():
            groups.setdefault(reason, []).append(name)
        notes = [
            f"{listing(names, 8)}: {reason}{self._remedy(reason, names[0])}"
            for reason, names in groups.items()
        ]
        if not used:
            flags = {"csv": "--delimiter and --skip-rows", "excel": "--sheet and --skip-rows"}
            may_be_misread = self.format in flags and groups.keys().isdisjoint(_AS_NUMBERS)
            check = f"check {flags[self.format]}, or " if may_be_misread else ""
            raise DataError(
                f"{found.first_file} has no {'usable' if schema.takes_text else 'numeric'} column; "
                f"{check}name the columns with --columns"
                + "".join(f". It has {note}" for note in notes)
            )
        if unchanged:
            notes.append(f"{listing(unchanged, 8)}: the scaler has numeric='passthrough'")
        if used := list(filterfalse(set(unchanged).__contains__, used)):
            names = listing(used, 8 if len(used) <= 8 else 4)
            log.info("%s %s: %s", verb, counted(len(used), "column"), names)
        if encoded := list(filter({*schema.categorical, *found.texts}.__contains__, used)):
            log.info("Encoding %d of them as categories: %s", len(encoded), listing(encoded, 4))
        if schema.group_keys:
            log.info("Grouping by %s", listing(schema.group_keys))
        for note in notes:
            log.info("%s %s", other_verb, note)

    def _remedy(self, reason: str, name: Hashable) -> str:
        """Name the flag that would make a feature of a column."""
        if self.is_online:
            return " (naming it in --columns would scale it)" if reason in _AS_NUMBERS else ""
        if reason in _AS_NUMBERS:
            return f" ({with_value('--method', f'standard:{name}')} would scale it)"
        if reason == REASONS[Kind.DATE]:
            return (
                f" ({with_value('--method', f'date:{name}')} would use its month, weekday and hour)"
            )
        if reason == _HARDLY_REPEATS:
            return f" ({with_value('--method', f'onehot:{name}')} would encode it)"
        return " (--method onehot would encode it)" if reason == REASONS[Kind.TEXT] else ""


def _reason_for(facts: ColumnFacts, kind: Kind) -> str:
    if facts.is_nested:
        return _NESTED
    if kind is Kind.TEXT and facts.texts:
        if all(map(is_number, facts.texts)):
            return _QUOTED
        if kinds.are_ids(len(set(facts.texts)), len(facts.texts)):
            return _HARDLY_REPEATS
    return REASONS[kind]
