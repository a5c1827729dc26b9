"""What a `Preprocessor` learns: the kind of each column, and the states of its parts."""

import copy
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from streamscale.arrays import Flags, Floats
from streamscale.errors import DataError, NotNumberError, listing
from streamscale.rollback import Rollback, restoring_attributes
from streamscale.stats.statistic import Statistic
from streamscale.storage import Document, require, saved_count
from streamscale.table.block import Chunk, Names
from streamscale.table.features import Features, Match
from streamscale.table.kinds import Kind, kind_of
from streamscale.table.numbers import WORDS_FOR_SKLEARN
from streamscale.table.schema import Schema
from streamscale.table.table import Table
from streamscale.transformers.state import TransformerSettings, TransformerState


class Step(NamedTuple):
    """One transformer of a `Preprocessor`."""

    settings: TransformerSettings
    kind: Kind | None  # It takes the columns of this kind that no other step names.
    frozen: TransformerState | None  # The state of a frozen transformer, which is used as it is.

    def __deepcopy__(self, memo: dict[int, Any]) -> "Step":
        return self  # Nothing changes it.


class TableStatistic(Statistic):
    """A column's first value decides its kind, so that chunk borders cannot matter.

    `steps` has the settings with which learning began. A setting that does not affect learning,
    such as `max_categories`, may have changed since, so the mapping takes those from the recipe.
    """

    rows = 0
    takes_whole_table = True
    settings_in_words = "list of steps, or another setting that shapes what a step learns"

    def __init__(self, *steps: Step) -> None:
        self.parameters = self.steps = steps
        self.states = [step.frozen or TransformerState.empty(step.settings) for step in steps]
        self.forgets = any(state.statistic.forgets for _, state in self.learning())
        self.takes_any_weight = all(s.statistic.takes_any_weight for _, s in self.learning())
        self.kinds: dict[Hashable, Kind] = {}  # Of the columns that no step names.
        self.keys = tuple(dict.fromkeys(key for s in steps for key in s.settings.schema.keys))
        self.named = [name for s in steps if s.kind is None for name in s.settings.columns or ()]

    def is_like(self, other: Statistic) -> bool:
        if not isinstance(other, TableStatistic) or len(self.steps) != len(other.steps):
            return False
        return all(map(_learn_alike, self.steps, other.steps))

    def learning(self) -> Iterator[tuple[Step, TransformerState]]:
        pairs = zip(self.steps, self.states, strict=True)
        return ((step, state) for step, state in pairs if step.frozen is None)

    def names_of(self, kind: Kind) -> tuple[Hashable, ...]:
        return tuple(name for name, own in self.kinds.items() if own is kind)

    def settings_for(self, step: Step) -> TransformerSettings:
        """Return a step's settings, with the columns that have fallen to it."""
        if step.kind is None:
            return step.settings
        return step.settings.with_columns(self.names_of(step.kind))

    def select(self, chunk: Chunk, schema: Schema) -> Table:
        return Table.of(chunk, schema)

    def schema(self, features: Features) -> Schema:
        schemas = [self.settings_for(step).schema for step in self.steps]
        numeric = {*self.names_of(Kind.NUMBER), *(n for one in schemas for n in one.numeric or ())}
        categorical = {name for one in schemas for name in one.categorical}
        names = dict.fromkeys([*features.labels(), *self.named])
        return Schema(
            tuple(name for name in names if name in numeric),
            tuple(name for name in names if name in categorical),
            self.keys,
        )

    def has_values(self, width: int) -> Flags:
        return np.ones(width, bool)  # Each part knows for its own columns.

    def reserve(self, match: Match, n_rows: int) -> None:
        """Each part makes its own room."""

    def update_within(
        self, rollback: Rollback, block: Table, match: Match, weights: Floats | None
    ) -> None:
        # A misspelt name would otherwise leave its column to another step, and nobody would know.
        if block.is_ordered and not self.rows and (absent := set(self.named) - set(block)):
            raise DataError(
                f"a step names {listing(filter(absent.__contains__, self.named))}, which the data "
                f"does not have; its columns are {listing(block, 12)}"
            )
        rollback.add(restoring_attributes(self, "kinds", "rows"))
        self.kinds = self.kinds | self._new_kinds(block)
        self._refuse_what_frozen_steps_lack()
        for step, state in self.learning():
            settings = self.settings_for(step)
            own = block.with_only(list(filter(settings.schema.is_used, block)))
            try:
                selected = state.statistic.select(own, settings.schema)
                state.update_within(rollback, settings, selected, weights)
            except NotNumberError as error:
                if step.kind is None:
                    raise
                cause = error.problem.partition(WORDS_FOR_SKLEARN)[0]
                problem = (
                    f"{cause}, but the column's first value was; if it holds categories, name it "
                    "in an encoder among the steps"
                )
                raise NotNumberError(problem, error.column, error.row) from None
        self.rows += block.n_rows if weights is None else int(np.count_nonzero(weights))

    def _refuse_what_frozen_steps_lack(self) -> None:
        for settings, kind, frozen in self.steps:
            if kind is None or frozen is None:
                continue
            if unknown := [n for n in self.names_of(kind) if n not in frozen.features.slots]:
                raise DataError(
                    f"the frozen {settings.owner} never learned {listing(unknown)}; list such "
                    "columns in exclude=[...], or put the frozen transformer among the steps"
                )

    @property
    def settled(self) -> frozenset[Hashable]:
        """The columns whose use is known, even if that is none."""
        return frozenset([*self.kinds, *self.named, *self.keys])

    def unsettled(self, names: Iterable[Hashable], schema: Schema) -> Names:
        """Return those of some columns that will be features once they have had a value."""
        settled = self.settled
        return [name for name in names if name not in settled and schema.is_candidate(name)]

    def _new_kinds(self, table: Table) -> dict[Hashable, Kind]:
        names = self.unsettled(table, table.schema)
        kinds = {name: kind_of(table[name], table.missing_words) for name in names}
        return {name: kind for name, kind in kinds.items() if kind is not None}

    def narrowed_to(self, row: Table) -> Self:
        if not self.keys:
            return self
        view = copy.copy(self)
        view.states = [
            TransformerState(state.statistic.narrowed_to(row), state.features)
            for state in self.states
        ]
        return view

    def merge(self, other: Self, match: Match, names: Names) -> None:
        for name, kind in other.kinds.items():
            if (own := self.kinds.setdefault(name, kind)) is not kind:
                raise DataError(
                    f"cannot merge: column {name!r} is of the kind {own.value} in one part, and "
                    f"{kind.value} in another; name it in a step, or exclude it"
                )
        for (_, state), (_, theirs) in zip(self.learning(), other.learning(), strict=True):
            state.merge(theirs)
        self.rows += other.rows

    def export(self, width: int) -> Document:
        return {
            "rows": self.rows,
            "kinds": [[name, kind.value] for name, kind in self.kinds.items()],
            "parts": [state.export() for _, state in self.learning()],
        }

    def restore(self, saved: Document, width: int) -> None:
        self.rows = saved_count(saved, "rows")
        self.kinds = {name: Kind(kind) for name, kind in saved["kinds"]}
        require(len(self.kinds) == len(saved["kinds"]), "a column has two kinds")
        require(len(saved["parts"]) == len(list(self.learning())), "a step lacks its state")
        parts = iter(saved["parts"])
        self.states = [
            step.frozen or TransformerState.restored(step.settings.recipe, next(parts))
            for step in self.steps
        ]
        rows = {state.statistic.rows for _, state in self.learning()}
        require(rows <= {self.rows}, "a step has learned other rows than the table")

    def check_columns(self, features: Features) -> None:
        require(set(self.kinds) <= set(features.labels()), "a kind belongs to no column")
        for step, state in self.learning():
            learned = set(state.statistic.schema(state.features).named_features)
            given = set(self.settings_for(step).columns or ())
            # A step that names a column may not have met it yet.
            agree = learned <= given if step.kind is None else learned == given
            require(agree, f"its {step.settings.owner} has other columns than the table gave it")


def _learn_alike(first: Step, second: Step) -> bool:
    shapes = [(s.kind, s.settings.columns, s.frozen is None) for s in (first, second)]
    statistics = first.settings.recipe.statistic, second.settings.recipe.statistic
    return shapes[0] == shapes[1] and statistics[0].is_like(statistics[1])
