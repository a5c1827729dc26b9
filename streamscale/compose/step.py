"""`SideBySide`: steps that each take columns of their own, by name or by kind."""

import copy
import functools
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self, cast

import numpy as np

from streamscale.arrays import NONE, Floats
from streamscale.compose.base import PASSTHROUGH, CompositeStep, are_alike, refuse_absent
from streamscale.compose.function import SideBySideFunction, unsettled_parts, without_others
from streamscale.compose.kinds import common_kind, kind_in
from streamscale.compose.rows import TableLearner
from streamscale.drift.base import Comparison, Learned
from streamscale.encoders.step import EncoderStep
from streamscale.errors import DataError, NotNumberError, SettingsError, listing, log
from streamscale.rollback import Rollback, restoring_attributes
from streamscale.steps.rows import RowParts, RowRequest
from streamscale.steps.step import Context, Step
from streamscale.storage import Document, require
from streamscale.table.features import Match
from streamscale.table.kinds import AS_TEXT, REASONS, Kind
from streamscale.table.numbers import WORDS_FOR_SKLEARN
from streamscale.table.overview import Overview
from streamscale.table.rows import RowLearner
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table


class Member(NamedTuple):
    step: Step
    kind: Kind | None  # It takes the columns of this kind that no other step names.
    is_frozen: bool  # If so, the step is used as it is.

    @classmethod
    def of_kind(cls, template: Step, kind: Kind | None) -> "Member":
        """Nobody has named these columns, so an encoder lets those pass that look like ids."""
        if isinstance(template, EncoderStep):
            template = replace(template, skips_ids=True)
        return cls(template, kind, False)

    @property
    def role(self) -> tuple[object, ...]:
        return self.kind, self.is_frozen, None if self.kind else self.step.columns


@dataclass(eq=False, repr=False)
class SideBySide(CompositeStep):
    """A column's first values decide its kind, once and for all."""

    templates: tuple[Member, ...] = field(compare=False)
    exclude: tuple[Hashable, ...] = field(compare=False)
    given: tuple[object, ...] = field(compare=False)  # What the list `steps` held.
    drops_others: bool = False  # If so, the columns that are no features are left out.

    def __post_init__(self) -> None:
        self.kinds: dict[Hashable, Kind] = {}  # Of the columns that no step names.
        # A chain says here which columns its earlier steps have made categories of.
        self.imposed_kinds: dict[Hashable, Kind] = {}
        self._remarks: dict[Hashable, str | None] = {}  # As they were for the last output.
        super().__post_init__()
        self.makes_categories = any(member.step.makes_categories for member in self.templates)
        self.makes_numbers = any(member.step.makes_numbers for member in self.templates)
        self.forgets = any(step.forgets for step in self._own_steps)
        self.needs_order = any(step.needs_order for step in self._own_steps)
        self.takes_any_weight = all(step.takes_any_weight for step in self._own_steps)

    def _take_steps(self, own: Iterable[Step]) -> None:
        steps = iter(own)
        members = [
            member._replace(step=member.step.without_plans() if member.is_frozen else next(steps))
            for member in self.templates
        ]
        self._deal_columns(members)
        self.members: list[Member] = members

    def _deal_columns(self, members: list[Member] | None = None) -> None:
        for step, kind, _ in self.members if members is None else members:
            if kind is not None:
                step.set_columns(self._names_of(kind))
            if kind is not None and isinstance(step, EncoderStep):
                step.never_ids = frozenset(self._names_of(Kind.CATEGORY))

    @property
    def _own_templates(self) -> list[Step]:
        return [member.step for member in self.templates if not member.is_frozen]

    @property
    def _own_steps(self) -> list[Step]:
        return [member.step for member in self.members if not member.is_frozen]

    def _names_of(self, kind: Kind) -> tuple[Hashable, ...]:
        alike = AS_TEXT if kind is Kind.TEXT else (kind,)
        return tuple(name for name, own in self.kinds.items() if own in alike)

    def _takes(self, kind: Kind) -> bool:
        return any(member.kind is kind for member in self.templates)

    @property
    def named(self) -> list[Hashable]:
        """The columns that the steps name."""
        steps = [member.step for member in self.templates if member.kind is None]
        return [name for step in steps for name in step.columns or ()]

    def _settled(self) -> frozenset[Hashable]:
        """Return the columns that have a use, even if that is none."""
        return frozenset([*self.kinds, *self.named, *self.schema.keys])

    def _unsettled(self, names: Iterable[Hashable]) -> Names:
        """Return those of some columns that will get a kind once they have had a value."""
        settled = {name for name in self._settled() if self.kinds.get(name) is not Kind.UNKNOWN}
        return [name for name in names if name not in settled and self.schema.is_candidate(name)]

    def _schema(self) -> Schema:
        named = [member.step.schema for member in self.templates if member.kind is None]
        keys = dict.fromkeys(key for member in self.templates for key in member.step.schema.keys)
        return Schema(
            categorical=tuple(name for one in named for name in one.categorical),
            keys=tuple(keys),
            passthrough=self.exclude,
            takes_text=self._takes(Kind.TEXT),
            always_numeric=tuple(name for one in named for name in one.numeric or ()),
            among=self.columns,
            time=next(filter(None, (member.step.schema.time for member in self.templates)), None),
        )

    def makes(self, name: Hashable) -> bool:
        return any(member.step.makes(name) for member in self.templates)

    def made_categories(self) -> Names:
        return [
            name for step, *_ in self.members if step.columns for name in step.made_categories()
        ]

    def learns_like(self, other: Step) -> bool:
        if not isinstance(other, SideBySide):
            return False
        if [one.role for one in self.members] != [one.role for one in other.members]:
            return False
        pairs = zip(self._own_steps, other._own_steps, strict=True)  # noqa: SLF001 - it is of this class.
        return all(ours.learns_like(theirs) for ours, theirs in pairs)

    def is_like(self, other: Step) -> bool:
        pairs = zip(self.members, cast(SideBySide, other).members, strict=False)
        return self.learns_like(other) and all(
            are_alike(ours.step, theirs.step, ours.is_frozen) for ours, theirs in pairs
        )

    @property
    def is_sparse(self) -> bool:
        return any(step.is_sparse for step, *_ in self.members if step.columns)

    @property
    def learned_schema(self) -> Schema:
        schemas = [member.step.schema for member in self.members]
        numeric = {*self._names_of(Kind.NUMBER), *(n for one in schemas for n in one.numeric or ())}
        categorical = {name for one in schemas for name in one.categorical}
        names = dict.fromkeys([*self.features.labels(), *self.named])
        return Schema(
            tuple(name for name in names if name in numeric),
            tuple(name for name in names if name in categorical),
            self.schema.keys,
            time=self.schema.time,
        )

    def _teach_steps(self, table: Table, weights: Floats | None, rollback: Rollback) -> None:
        if not self.rows:
            refuse_absent(self.named, table)
        rollback.add(restoring_attributes(self, "kinds"))
        is_listed, unsettled = self.columns is not None, self._unsettled(table)
        found = {
            name: self.imposed_kinds.get(name)
            or kind_in(table, name, self.kinds.get(name), is_listed)
            for name in unsettled
        }
        self.kinds = self.kinds | {name: kind for name, kind in found.items() if kind is not None}
        self._deal_columns()
        for member in self.members:
            _let_learn(member, table, weights, rollback)

    def row_learner(self, keys: Names, columns: Names) -> RowLearner | None:
        learners = [
            step.row_learner(keys, list(filter(step.schema.is_used, columns)))
            for step in self._own_steps
        ]
        if NONE in self.features.slots_of(columns) or not all(learners):
            return None
        return TableLearner(
            keys, self._rows, list(filter(None, learners)), self._unsettled(columns)
        )

    def _merge(self, other: Self, match: Match) -> None:
        kinds = self.kinds | other.kinds
        for name in self.kinds.keys() & other.kinds.keys():
            rows = {self.kinds[name]: self.rows, other.kinds[name]: other.rows}
            kinds[name] = common_kind(name, rows)
        self.kinds = kinds
        self._deal_columns()
        for ours, theirs in zip(self._own_steps, other._own_steps, strict=True):
            ours.merge(theirs)
        self._rows += other.rows
        for step in self._own_steps:  # A short part has taken a row number for a feature.
            step.drop(self._names_of(Kind.ROW_NUMBER))

    def drop(self, names: Names) -> None:
        gone = set(names)
        self.kinds = {name: kind for name, kind in self.kinds.items() if name not in gone}
        super().drop(names)

    def derive(self, context: Context) -> SideBySideFunction:
        if learned := [name for name in self.exclude if name in self.kinds]:
            raise SettingsError(
                f"{listing(learned)} was learned before it was excluded; set exclude back, or call "
                "fit to start afresh"
            )
        inputs = self._inputs(context)
        own = context._replace(all_names=inputs.features.labels())
        parts = tuple(
            step.derive(own._replace(is_snapshot=own.is_snapshot and not is_frozen))
            for step, _, is_frozen in self.members
            if step.columns
        )
        if not context.is_snapshot:
            self._tell_changes()
        known = self._unscaled(), self._takes(Kind.NUMBER), self._settled()
        return SideBySideFunction(inputs, parts, *known, self.drops_others)

    def _tell_changes(self) -> None:
        """Say so if a column that was encoded in an earlier output now passes through."""
        for step in self._own_steps:
            for name in step.columns or ():
                remark = step.remark_on(name) if name in step.features.slots else None
                if remark and self._remarks.get(name, remark) is None:
                    advice = "" if self.drops_others else ' (remainder="drop" would leave it out)'
                    log.warning("column %r is no longer a feature: %s%s", name, remark, advice)
                self._remarks[name] = self._remarks.get(name) or remark

    def row_parts(self, request: RowRequest) -> RowParts | None:
        if any(name in self.kinds for name in self.exclude):
            return None
        request = request._replace(drops_zeros=request.drops_zeros or self.is_sparse)
        context = Context(self.features.copy().labels())
        self._tell_changes()
        parts = [unsettled_parts(request, self.schema, self._settled(), self._takes(Kind.NUMBER))]
        for step, _, is_frozen in self.members:
            if step.columns and is_frozen:
                function = request.kept(step, functools.partial(step.derive, context))
                parts.append(function.row_parts(request))
            elif step.columns:
                parts.append(step.row_parts(request))
        whole = RowParts.side_by_side(parts)
        if whole is None or not self.drops_others:
            return whole
        return without_others(whole, request, self._unscaled())

    def _unscaled(self) -> tuple[Hashable, ...]:
        return () if self._takes(Kind.NUMBER) else self._names_of(Kind.NUMBER)

    def summary(self) -> Overview:
        function = cast(SideBySideFunction, self.function())
        members = {name: member for member in self.members for name in member.step.columns or ()}
        names = list(dict.fromkeys([*self.features.labels(), *members]))
        is_mapped = function.part_of.__contains__
        fields = {
            "method": [members[n].step.owner if is_mapped(n) else PASSTHROUGH for n in names],
            "outputs": [len(function.output_names(name)) for name in names],
            "is_feature": [bool(function.model_columns([name])) for name in names],
            "reason": [self._reason(name, members.get(name)) for name in names],
        }
        return Overview(names, {key: np.array(values) for key, values in fields.items()})

    def _reason(self, name: Hashable, member: Member | None) -> str:
        if member is not None and member.kind is None:
            return "chosen by name"
        if name in self.schema.keys:
            return "it is the time" if name == self.schema.time else "it is a key to group by"
        if name not in self.kinds and not self.schema.is_candidate(name):
            return "it is excluded"
        if name not in self.kinds:
            return "it has had no value"
        return (member and member.step.remark_on(name)) or REASONS[self.kinds[name]]

    def comparison(self) -> Comparison:
        from streamscale.drift.combined import CombinedComparison

        comparisons = [member.step.comparison() for member in self.members]
        kept = [comparison for comparison in comparisons if len(comparison.names)]
        return CombinedComparison(kept, self.features.copy(), self.owner)

    def statistics(self) -> Iterator[Learned]:
        for member in self.members:
            yield from member.step.statistics()

    def ranges(self) -> dict[Hashable, tuple[float, float]]:
        return {name: ends for step, *_ in self.members for name, ends in step.ranges().items()}

    def in_use(self, is_frozen: bool) -> Step:
        view = copy.copy(self)
        view.members = [one._replace(step=one.step.in_use(is_frozen)) for one in self.members]
        return view

    def _export(self) -> Document:
        return {
            "rows": self.rows,
            "kinds": [[name, kind.value] for name, kind in self.kinds.items()],
            "parts": [step.export() for step in self._own_steps],
        }

    def _restore(self, saved: Document) -> None:
        self.kinds = {name: Kind(kind) for name, kind in saved["kinds"]}
        require(len(self.kinds) == len(saved["kinds"]), "a column has two kinds")
        require(set(self.kinds) <= set(self.features.labels()), "a kind belongs to no column")
        super()._restore(saved)
        for step, kind, is_frozen in self.members:
            if not is_frozen:
                require(step.rows == self.rows, "a step has learned other rows than the table")
                learned, given = set(step.learned_schema.named_features), set(step.columns or ())
                # A step that names a column may not have met it yet.
                agree = learned <= given if kind is None else learned == given
                require(agree, f"its {step.owner} has other columns than the table gave it")


def _let_learn(member: Member, table: Table, weights: Floats | None, rollback: Rollback) -> None:
    step, kind, is_frozen = member
    if is_frozen:
        if kind and (unknown := [n for n in step.columns or () if n not in step.features.slots]):
            raise DataError(
                f"the frozen {step.owner} never learned {listing(unknown)}; list such columns in "
                "exclude=[...], or put the frozen transformer among the steps"
            )
        return
    try:
        step.learn(table.with_only(list(filter(step.schema.is_used, table))), weights, rollback)
    except NotNumberError as error:
        if kind is None:
            raise
        cause = error.problem.partition(WORDS_FOR_SKLEARN)[0]
        problem = (
            f"{cause}, but the column has numbers; if it holds categories, name it in an "
            "encoder among the steps"
        )
        raise NotNumberError(problem, error.column, error.row) from None
