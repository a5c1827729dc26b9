"""`ChainStep`: steps one after another, which learn in as many passes as that takes."""

import copy
import dataclasses
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self, cast

import numpy as np

from streamscale.arrays import NONE, Floats
from streamscale.compose.chain.flow import Flow
from streamscale.compose.chain.function import ChainFunction
from streamscale.compose.chain.links import Link, passes_of, schema_of
from streamscale.compose.chain.rows import ChainLearner, Stage
from streamscale.compose.step import PASSTHROUGH, Member, SideBySide, are_alike, refuse_absent
from streamscale.drift.base import Comparison, Learned
from streamscale.encoders.cross import CrossStep
from streamscale.errors import DataError, SettingsError
from streamscale.rollback import Rollback, restoring_attributes
from streamscale.steps.rows import RowParts, RowRequest
from streamscale.steps.step import Columns, Context, Step
from streamscale.storage import Document, require, saved_count
from streamscale.table.features import Match
from streamscale.table.kinds import Kind
from streamscale.table.overview import Overview
from streamscale.table.rows import RowLearner
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table

_TRIAL_ROWS = 1_000


@dataclass(eq=False, repr=False)
class ChainStep(Step):
    links: tuple[Link, ...] = field(compare=False)
    given: tuple[object, ...] = field(compare=False)  # What the list `steps` held.
    # With a number, only the links of that pass learn, and `earlier` has the earlier passes' steps.
    # Otherwise one table must serve for all passes.
    this_pass: int | None = None
    earlier: "ChainStep | None" = field(default=None, compare=False)

    takes_whole_table = keeps_columns = True
    settings_in_words = SideBySide.settings_in_words

    def __post_init__(self) -> None:
        super().__post_init__()
        self._rows, self._passes = np.zeros(1, np.int64), passes_of(self.links)
        learning = [at for at, link in enumerate(self.links) if link.learns]
        # The steps after one that finds its dates by itself must learn which columns those are.
        finds_dates = any(link.schema.takes_dates for link in self.links[:-1])
        self.learns = finds_dates or any(link.step.learns for link in self.links)
        if self.this_pass is None:
            self.n_passes = 1 + max((self._passes[at] for at in learning), default=0)
        self._take_steps(self.links[at].step.empty() for at in self._active)
        self.makes_categories = self.steps[-1].makes_categories
        self.forgets = any(self.steps[at].forgets for at in learning)
        self.needs_order = any(self.steps[at].needs_order for at in learning)
        self.takes_any_weight = all(self.steps[at].takes_any_weight for at in learning)

    @property
    def _active(self) -> list[int]:
        """The places of the links whose steps are this one's own, to teach, merge and save."""
        pairs = enumerate(zip(self.links, self._passes, strict=True))
        return [
            at for at, (link, own) in pairs if not link.is_frozen and self.this_pass in (None, own)
        ]

    def _take_steps(self, active: Iterable[Step]) -> None:
        own, steps = dict(zip(self._active, active, strict=True)), []
        for at, link in enumerate(self.links):
            if at in own:
                steps.append(own[at])
            elif link.is_frozen:
                steps.append(link.step.without_plans())
            else:
                steps.append(
                    self.earlier.steps[at].without_plans() if self.earlier else link.step.empty()
                )
        self.steps: list[Step] = steps
        self._deal_columns()

    def _deal_columns(self) -> None:
        """Tell each step what it cannot know from its own settings."""
        encoded = frozenset(
            name
            for link in self.links
            if not isinstance(link.step, CrossStep)
            for name in link.schema.categorical
        )
        kinds: dict[Hashable, Kind] = {}
        for at, (link, step) in enumerate(zip(self.links, self.steps, strict=True)):
            if link.follows:
                step.set_columns(self._columns_for(at))
            if isinstance(step, SideBySide):
                step.imposed_kinds = kinds
            elif isinstance(step, CrossStep):
                step.encoded, kinds = encoded, dict.fromkeys(step.names, Kind.ID) | kinds
            else:
                kinds = {
                    name: kind
                    for name, kind in kinds.items()
                    if not step.schema.is_feature(name) or link.chooses
                }
            kinds = kinds | dict.fromkeys(step.made_categories(), Kind.CATEGORY)

    def _columns_for(self, at: int) -> Columns:
        """Return what the step before has made, or for the first the chain's own columns."""
        names: Names | None = self._made_by(self.steps[at - 1]) if at else self.columns
        if not at and names is None and self.schema.keys:
            names = self.features.labels()
        if names is None:
            return None
        # Of the parts of a date, a scaler takes the number, and an encoder the categories.
        categories = set(self.steps[at - 1].made_categories() if at else ())
        takes_numbers = self.links[at].kind is Kind.NUMBER
        own = [name for name in names if not categories or (name in categories) != takes_numbers]
        return tuple(name for name in own if name not in self.schema.keys)

    @staticmethod
    def _made_by(step: Step) -> Names | None:
        """Return the names of a step's outputs, or None if it maps any column that comes."""
        if step.takes_whole_table or _encodes(step):
            function = step.function()
            mapped = [*function.needs.named_features, *function.added]
            return [one for name in mapped for one in function.output_names(name)]
        if step.columns is None and step.learns and step.rows:
            return step.features.labels()
        return step.columns

    def _schema(self) -> Schema:
        first, *others = self.links
        return schema_of(
            [first.on(self.columns) if first.follows else first, *others], self.columns
        )

    def makes(self, name: Hashable) -> bool:
        return any(step.makes(name) for step in self.steps)

    def refuse_passes(self) -> None:
        if self.n_passes > 1:
            later = next(
                at for at, link in enumerate(self.links) if link.learns and self._passes[at]
            )
            first = [link for link in self.links[:later] if link.learns][-1].step.owner
            raise SettingsError(
                f"the {self.links[later].step.owner} learns from what a {first} has learned, so "
                f"the rows must be read {self.n_passes} times, and cannot come chunk by chunk; fit "
                f"the {first} first and freeze it, or fit on all rows at once (fit, fit_file, or "
                "the command fit), and freeze the result"
            )

    def learns_like(self, other: Step) -> bool:
        if not isinstance(other, ChainStep) or _roles(self.links) != _roles(other.links):
            return False
        # A later step has learned what an earlier one gave, so no setting of that may change.
        *earlier, (ours, theirs) = zip(self.links, other.links, strict=True)
        return ours.step.learns_like(theirs.step) and all(
            one.step.learns_like(twin.step) if one.is_final else _same(one, twin)
            for one, twin in earlier
        )

    def is_like(self, other: Step) -> bool:
        pairs = zip(self.links, cast(ChainStep, other).links, strict=False)
        return self.learns_like(other) and all(_same(*pair) for pair in pairs)

    def _take_settings(self, template: Step) -> None:
        super()._take_settings(template)
        self._take_steps([self.links[at].step.continuing(self.steps[at]) for at in self._active])

    def continuing(self, other: Step) -> Self:
        step = super().continuing(other)
        step.n_passes = self.n_passes  # The other may be that of the last pass.
        return step

    @property
    def rows(self) -> int:
        return int(self._rows[0])

    @property
    def is_sparse(self) -> bool:
        return any(step.is_sparse for step in self.steps)

    @property
    def sparse_error(self) -> str:
        return f"{self.owner} cannot take sparse input; pass a frame, or call .toarray()"

    @property
    def learned_schema(self) -> Schema:
        numeric, categorical = {}, {}
        for step in reversed(self.steps):  # The first step to take a column says what it is.
            own = step.learned_schema
            for name in own.numeric or ():
                numeric[name], categorical[name] = True, False
            for name in own.categorical:
                categorical[name] = not (isinstance(step, CrossStep) and numeric.get(name))
                numeric[name] = not categorical[name]
        names = dict.fromkeys([*self.features.labels(), *self.schema.named_features])
        return Schema(
            tuple(name for name in names if numeric.get(name)),
            tuple(name for name in names if categorical.get(name)),
            self.schema.keys,
            time=self.schema.time,
        )

    def _learn(self, table: Table, weights: Floats | None, rollback: Rollback) -> None:
        table, _ = self._with_features_of(table)
        if not self.rows:
            refuse_absent(self.schema.named_features, table)
            self._try_all_passes(table)
        rollback.add(self._deal_columns, restoring_attributes(self, "_rows"))
        self._deal_columns()
        for number in range(self.n_passes) if self.this_pass is None else [self.this_pass]:
            self._learn_pass(number, table, weights, rollback)
        self._rows = self._rows + (table.n_rows if weights is None else np.count_nonzero(weights))

    def _try_all_passes(self, table: Table) -> None:
        """A fault that shows only in a later pass should not have to wait for all rows."""
        if self.this_pass == 0:
            trial = dataclasses.replace(self, this_pass=None)
            trial.learn(table.take(slice(_TRIAL_ROWS)), None, Rollback())

    def _learners_of(self, number: int) -> list[int]:
        return [at for at in self._active if self._passes[at] == number]

    def _ends_here(self, at: int) -> bool:
        # A step that chooses its columns is sparse only once it has found some to hash.
        return self.links[at].ends_here or self.steps[at].is_sparse

    def _is_known(self, at: int, number: int) -> bool:
        """Tell whether a link's outputs are fixed during this pass."""
        return self._passes[at] + self.links[at].learns <= number

    def _learn_pass(
        self, number: int, table: Table, weights: Floats | None, rollback: Rollback
    ) -> None:
        flow, learners = (
            Flow(table, list(filter(self.schema.is_used, table))),
            self._learners_of(number),
        )
        for at, step in enumerate(self.steps[: learners[-1] + 1] if learners else ()):
            if at in learners:
                width = step.features.width
                step.learn(flow.table, weights, rollback)
                if step.learns or step.features.width != width or not self.rows:
                    self._deal_columns()
            if at == learners[-1]:
                break
            if self._is_known(at, number):
                outputs = step.function().shown_outputs(flow.table, False)
                flow.take(outputs, ends_here=self._ends_here(at))
            else:
                flow.hide(self._taken_by(at))

    def _taken_by(self, at: int) -> Names:
        step = self.steps[at]
        return () if isinstance(step, CrossStep) else step.learned_schema.named_features

    def row_learner(self, keys: Names, columns: Names) -> RowLearner | None:
        pairs = zip(self.steps, self.links[1:], strict=False)
        may_change = any(one.learns and _encodes(one) and x.follows for one, x in pairs)
        if self.n_passes > 1 or may_change or NONE in self.features.slots_of(columns):
            return None
        request = RowRequest(keys, list(filter(self.schema.is_used, columns)), self.features, {})
        parts, learners = list[RowLearner | Stage](), self._learners_of(0)
        for at, step in enumerate(self.steps[: learners[-1] + 1] if learners else ()):
            if at in learners:
                if (learner := step.row_learner(request.keys, request.columns)) is None:
                    return None
                parts.append(learner)
            if not self._is_known(at, 0):
                others = [name for name in request.columns if name not in self._taken_by(at)]
                request = request._replace(columns=others)
            elif at != learners[-1]:
                if (own := step.function().row_parts(request)) is None:
                    return None
                parts.append(stage := Stage.of(own, step.function(), request, self._ends_here(at)))
                request = stage.after
        return ChainLearner(keys, self._rows, parts)

    def _merge(self, other: Self, match: Match) -> None:
        if self.n_passes > 1 and self.rows and other.rows:
            raise DataError(
                "cannot merge: in each part, a later step has learned from that part's own earlier "
                "step; fit the earlier step on all rows first, and freeze it"
            )
        for at in self._active:
            self.steps[at].merge(other.steps[at])
            self._deal_columns()
        self._rows = self._rows + other.rows

    def drop(self, names: Names) -> None:
        super().drop(names)
        for at in self._active:
            self.steps[at].drop(names)
        self._deal_columns()

    def check_merged(self, any_frozen: bool) -> None:
        for at in self._active:
            self.steps[at].check_merged(any_frozen)

    def derive(self, context: Context) -> ChainFunction:
        parts = tuple(
            step.derive(Context((), context.is_snapshot and link.learns))
            for link, step in zip(self.links, self.steps, strict=True)
        )
        is_reversible = not any(step.makes_categories for step in self.steps)
        ends = tuple(map(self._ends_here, range(len(parts))))
        return ChainFunction(self._inputs(context), parts, ends, is_reversible)

    def row_parts(self, request: RowRequest) -> RowParts | None:
        function = cast(ChainFunction, self.function())
        sources = [
            step if link.learns and self.n_passes == 1 else part
            for link, step, part in zip(self.links, self.steps, function.parts, strict=True)
        ]
        return function.row_parts_of(sources, request)

    def summary(self) -> Overview:
        function, reasons = cast(ChainFunction, self.function()), dict[Hashable, str]()
        for step in self.steps:
            if isinstance(step, SideBySide):
                reasons |= {row["name"]: row["reason"] for row in step.summary().records()}
        names = [
            *dict.fromkeys([*self.features.labels(), *self.schema.named_features]),
            *function.added,
        ]
        ends = [end for name in names for end in function.ends_of(name)]
        ends = [end for end in ends if len(end.names) or end.name not in function.added]
        fields = {
            "method": [
                " + ".join(one.inputs.owner for one in end.functions) or PASSTHROUGH for end in ends
            ],
            "outputs": [len(end.names) for end in ends],
            "is_feature": [
                end.is_feature and bool(end.functions or end.name in reasons) for end in ends
            ],
            "reason": [
                reasons.get(end.name, "chosen by name" if end.functions else "it is excluded")
                for end in ends
            ],
        }
        return Overview([end.name for end in ends], {k: np.array(v) for k, v in fields.items()})

    def comparison(self) -> Comparison:
        from streamscale.compose.chain.drift import ChainComparison

        parts = [step.comparison() for step in self.steps]
        return ChainComparison(parts, cast(ChainFunction, self.function()))

    def statistics(self) -> Iterator[Learned]:
        for step in self.steps:
            yield from step.statistics()

    def ranges(self) -> dict[Hashable, tuple[float, float]]:
        """Only the first step to take a column has seen it as it is written."""
        ranges: dict[Hashable, tuple[float, float]] = {}
        taken: set[Hashable] = set()
        for at, step in enumerate(self.steps):
            own = step.ranges().items()
            ranges |= {x: ends for x, ends in own if x in self.features.slots and x not in taken}
            taken.update(self._taken_by(at))
        return ranges

    def in_use(self, is_frozen: bool) -> Step:
        view = copy.copy(self)
        view.steps = [step.in_use(is_frozen) for step in self.steps]
        return view

    def _export(self) -> Document:
        return {"rows": self.rows, "parts": [self.steps[at].export() for at in self._active]}

    def _restore(self, saved: Document) -> None:
        self._rows[0] = saved_count(saved, "rows")
        require(len(saved["parts"]) == len(self._active), "a step lacks its state")
        pairs = zip(self._active, saved["parts"], strict=True)
        self._take_steps([self.links[at].step.restored(part) for at, part in pairs])
        for at in self._active:
            is_whole = self.steps[at].rows == self.rows or not self.links[at].learns
            require(is_whole, "a step has learned other rows than the chain")


def _encodes(step: Step) -> bool:
    """If so, its outputs may have other names than its inputs."""
    schema = step.schema
    return bool(schema.categorical or schema.takes_text or schema.takes_dates)


def _roles(links: Iterable[Link]) -> list[object]:
    return [(link.is_frozen, link.is_final, link.step.columns) for link in links]


def _same(ours: Link, theirs: Link) -> bool:
    return are_alike(*(Member(link.step, None, link.is_frozen) for link in (ours, theirs)))
