"""`ChainStep`: steps one after another, which learn in as many passes as that takes."""

import copy
import dataclasses
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self, cast

import numpy as np

from streamscale.arrays import NONE, Floats
from streamscale.compose.base import PASSTHROUGH, CompositeStep, are_alike, refuse_absent
from streamscale.compose.chain.columns import (
    deal_columns,
    encodes,
    learned_schema_of,
    replaced_by,
    schema_of,
)
from streamscale.compose.chain.flow import Flow
from streamscale.compose.chain.function import ChainFunction
from streamscale.compose.chain.links import Link
from streamscale.compose.chain.passes import passes_of, several_passes_error, turns_in
from streamscale.compose.chain.rows import ChainLearner, Stage
from streamscale.compose.step import SideBySide
from streamscale.drift.base import Comparison, Learned
from streamscale.errors import DataError
from streamscale.rollback import Rollback
from streamscale.steps.rows import RowParts, RowRequest
from streamscale.steps.step import Context, Step
from streamscale.storage import Document, require
from streamscale.table.features import Match
from streamscale.table.overview import Overview
from streamscale.table.rows import RowLearner
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table

_TRIAL_ROWS = 1_000


@dataclass(eq=False, repr=False)
class ChainStep(CompositeStep):
    links: tuple[Link, ...] = field(compare=False)
    given: tuple[object, ...] = field(compare=False)  # What the list `steps` held.
    # With a number, only the links of that pass learn, and `earlier` has the earlier passes' steps.
    # Otherwise one table must serve for all passes.
    this_pass: int | None = None
    earlier: "ChainStep | None" = field(default=None, compare=False)

    keeps_columns = True

    def __post_init__(self) -> None:
        self._passes = passes_of(self.links)
        super().__post_init__()
        learning = [at for at, link in enumerate(self.links) if link.learns]
        # The steps after one that finds its dates by itself must learn which columns those are.
        finds_dates = any(link.schema.takes_dates for link in self.links[:-1])
        self.learns = finds_dates or any(link.step.learns for link in self.links)
        if self.this_pass is None:
            self.n_passes = 1 + max((self._passes[at] for at in learning), default=0)
        self.makes_categories = self.steps[-1].makes_categories
        self.forgets = any(self.steps[at].forgets for at in learning)
        self.needs_order = any(self.steps[at].needs_order for at in learning)
        self.takes_any_weight = all(self.steps[at].takes_any_weight for at in learning)

    @property
    def _own_places(self) -> list[int]:
        unfrozen = [at for at, link in enumerate(self.links) if not link.is_frozen]
        return [at for at in unfrozen if self.this_pass in (None, self._passes[at])]

    @property
    def _own_templates(self) -> list[Step]:
        return [self.links[at].step for at in self._own_places]

    @property
    def _own_steps(self) -> list[Step]:
        return [self.steps[at] for at in self._own_places]

    def _take_steps(self, own: Iterable[Step]) -> None:
        own_at, steps = dict(zip(self._own_places, own, strict=True)), []
        for at, link in enumerate(self.links):
            if at in own_at:
                steps.append(own_at[at])
            elif link.is_frozen:
                steps.append(link.step.without_plans())
            elif self.earlier is not None:
                steps.append(self.earlier.steps[at].without_plans())
            else:
                steps.append(link.step.empty())
        self.steps: list[Step] = steps
        self._deal_columns()

    def _deal_columns(self) -> None:
        keys = self.schema.keys  # To leave these out, the first step must be given all others.
        first = self.features.labels() if self.columns is None and keys else self.columns
        deal_columns(self.links, self.steps, first, keys)

    def _schema(self) -> Schema:
        return schema_of(self.links, self.columns)

    def makes(self, name: Hashable) -> bool:
        return any(step.makes(name) for step in self.steps)

    def refuse_passes(self) -> None:
        if self.n_passes > 1:
            raise several_passes_error(self.links, self._passes, self.n_passes)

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

    @property
    def is_sparse(self) -> bool:
        return any(step.is_sparse for step in self.steps)

    @property
    def sparse_error(self) -> str:
        return f"{self.owner} cannot take sparse input; pass a frame, or call .toarray()"

    @property
    def learned_schema(self) -> Schema:
        return learned_schema_of(self.steps, self.schema, self.features.labels())

    def _teach_steps(self, table: Table, weights: Floats | None, rollback: Rollback) -> None:
        if not self.rows:
            refuse_absent(self.schema.named_features, table)
            if self.this_pass == 0:  # A fault in a later pass should not have to wait for all rows.
                trial = dataclasses.replace(self, this_pass=None)
                trial.learn(table.take(slice(_TRIAL_ROWS)), None, Rollback())
        self._deal_columns()
        for number in range(self.n_passes) if self.this_pass is None else [self.this_pass]:
            flow = Flow(table, list(filter(self.schema.is_used, table)))
            for turn in turns_in(number, self.links, self._passes):
                step = self.steps[turn.at]
                if turn.learns:
                    width = step.features.width
                    step.learn(flow.table, weights, rollback)
                    if step.learns or step.features.width != width or not self.rows:
                        self._deal_columns()
                if turn.maps:
                    outputs = step.function().shown_outputs(flow.table, False)
                    flow.take(outputs, ends_here=self._ends_here(turn.at))
                if turn.hides:
                    flow.hide(replaced_by(step))

    def row_learner(self, keys: Names, columns: Names) -> RowLearner | None:
        pairs = zip(self.steps, self.links[1:], strict=False)
        may_change = any(one.learns and encodes(one) and x.follows for one, x in pairs)
        has_passes = self.n_passes > 1 or self.this_pass
        if has_passes or may_change or NONE in self.features.slots_of(columns):
            return None
        request = RowRequest(keys, list(filter(self.schema.is_used, columns)), self.features, {})
        parts: list[RowLearner | Stage] = []
        for turn in turns_in(0, self.links, self._passes):
            step = self.steps[turn.at]
            if turn.learns:
                if (learner := step.row_learner(request.keys, request.columns)) is None:
                    return None
                parts.append(learner)
            if turn.maps:
                if (own := step.function().row_parts(request)) is None:
                    return None
                stage = Stage.of(own, step.function(), request, self._ends_here(turn.at))
                parts.append(stage)
                request = stage.after
            if turn.hides:
                hidden = replaced_by(step)
                request = request._replace(columns=[n for n in request.columns if n not in hidden])
        return ChainLearner(keys, self._rows, parts)

    def _ends_here(self, at: int) -> bool:
        # A step that chooses its columns is sparse only once it has found some to hash.
        return self.links[at].ends_here or self.steps[at].is_sparse

    def _merge(self, other: Self, match: Match) -> None:
        if self.n_passes > 1 and self.rows and other.rows:
            raise DataError(
                "cannot merge: in each part, a later step has learned from that part's own earlier "
                "step; fit the earlier step on all rows first, and freeze it"
            )
        for at in self._own_places:
            self.steps[at].merge(other.steps[at])
            self._deal_columns()
        self._rows = self._rows + other.rows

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
        for step in self.steps:
            own = step.ranges().items()
            ranges |= {x: ends for x, ends in own if x in self.features.slots and x not in taken}
            taken.update(replaced_by(step))
        return ranges

    def in_use(self, is_frozen: bool) -> Step:
        view = copy.copy(self)
        view.steps = [step.in_use(is_frozen) for step in self.steps]
        return view

    def _export(self) -> Document:
        return {"rows": self.rows, "parts": [step.export() for step in self._own_steps]}

    def _restore(self, saved: Document) -> None:
        super()._restore(saved)
        for at in self._own_places:
            is_whole = self.steps[at].rows == self.rows or not self.links[at].learns
            require(is_whole, "a step has learned other rows than the chain")


def _roles(links: Iterable[Link]) -> list[object]:
    return [(link.is_frozen, link.is_final, link.step.columns) for link in links]


def _same(ours: Link, theirs: Link) -> bool:
    return are_alike(ours.step, theirs.step, ours.is_frozen)
