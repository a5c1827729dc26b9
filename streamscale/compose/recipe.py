"""How the parts of a `Preprocessor` make one mapping, one summary and one measure of drift."""

import copy
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, cast

import numpy as np

from streamscale.compose.rows import TableLearner
from streamscale.compose.statistic import TableStatistic
from streamscale.drift.base import Comparison, Learned
from streamscale.errors import SettingsError, listing
from streamscale.mappings.base import Inputs
from streamscale.mappings.combined import CombinedMapping, unsettled_parts
from streamscale.mappings.rows import RowParts, RowRequest
from streamscale.table.block import Names
from streamscale.table.categories import values_of
from streamscale.table.features import Features
from streamscale.table.kinds import Kind
from streamscale.table.overview import Overview
from streamscale.table.rows import RowLearner
from streamscale.table.schema import Schema
from streamscale.transformers.state import Columns, Recipe, TransformerSettings, TransformerState

PASSTHROUGH = "passthrough"
_REASONS = {
    Kind.NUMBER: "it holds numbers",
    Kind.TEXT: "it holds text or booleans",
    Kind.DATE: "it holds dates or times",
    Kind.OTHER: "it holds neither numbers nor text",
    None: "it has had no value",
}


class Part(NamedTuple):
    """A step, with the columns that have fallen to it, and what it has learned of them."""

    settings: TransformerSettings
    state: TransformerState
    is_named: bool  # Whether the user chose its columns.
    is_frozen: bool

    def inputs(self, whole: Inputs) -> Inputs:
        lags = whole.lags and not self.is_frozen
        return self.state.inputs(self.settings, whole.features.labels(), lags=lags)


@dataclass(frozen=True)
class TableRecipe(Recipe):
    statistic: TableStatistic = field(compare=False)
    exclude: tuple[Hashable, ...] = field(compare=False)
    identity: tuple[Any, ...]  # For each step its recipe and, if it is frozen, its saved state.

    def _takes(self, kind: Kind) -> bool:
        return any(step.kind is kind for step in self.statistic.steps)

    def schema(self, columns: Columns) -> Schema:
        named = [step.settings.schema for step in self.statistic.steps if step.kind is None]
        return Schema(
            categorical=tuple(name for one in named for name in one.categorical),
            keys=self.statistic.keys,
            passthrough=self.exclude,
            takes_text=self._takes(Kind.TEXT),
            always_numeric=tuple(name for one in named for name in one.numeric or ()),
            among=columns,
        )

    def parts(self, statistic: TableStatistic) -> Iterator[Part]:
        """Pair this recipe's steps, which have the present settings, with what was learned."""
        for step, state in zip(self.statistic.steps, statistic.states, strict=True):
            is_named, is_frozen = step.kind is None, step.frozen is not None
            yield Part(statistic.settings_for(step), step.frozen or state, is_named, is_frozen)

    def mapping(self, statistic: TableStatistic, inputs: Inputs) -> CombinedMapping:
        if learned := [name for name in self.exclude if name in statistic.kinds]:
            raise SettingsError(
                f"{listing(learned)} was learned before it was excluded; set exclude back, or call "
                "fit to start afresh"
            )
        mappings = tuple(
            part.settings.recipe.mapping(part.state.statistic, part.inputs(inputs))
            for part in self.parts(statistic)
            if part.settings.columns
        )
        scales_numbers = self._takes(Kind.NUMBER)
        unscaled = () if scales_numbers else statistic.names_of(Kind.NUMBER)
        return CombinedMapping(inputs, mappings, unscaled, scales_numbers, statistic.settled)

    def row_learner(
        self, state: TransformerState, schema: Schema, keys: Names
    ) -> RowLearner | None:
        statistic = cast(TableStatistic, state.statistic)
        learners = [
            settings.recipe.row_learner(own, settings.schema, keys)
            for settings, own, _, is_frozen in self.parts(statistic)
            if not is_frozen
        ]
        if not all(learners):
            return None
        unsettled = statistic.unsettled(keys, schema)
        return TableLearner(keys, statistic, list(filter(None, learners)), unsettled)

    def live_parts(
        self, state: TransformerState, settings: TransformerSettings, request: RowRequest
    ) -> RowParts | None:
        statistic = cast(TableStatistic, state.statistic)
        if any(name in statistic.kinds for name in self.exclude):
            return None
        parts = [part for part in self.parts(statistic) if part.settings.columns]
        request = request._replace(drops_zeros=any(p.settings.recipe.is_sparse for p in parts))

        def row_parts(part: Part) -> RowParts | None:
            recipe = part.settings.recipe
            if not part.is_frozen:
                return recipe.live_parts(part.state, part.settings, request)
            inputs = part.inputs(state.inputs(settings))
            mapping = request.kept(part.state, lambda: recipe.mapping(part.state.statistic, inputs))
            return mapping.row_parts(request)

        scales_numbers = self._takes(Kind.NUMBER)
        unsettled = unsettled_parts(request, settings.schema, statistic.settled, scales_numbers)
        return RowParts.side_by_side([unsettled, *map(row_parts, parts)])

    def check(self, statistic: TableStatistic, features: Features) -> None:
        for settings, state, *_ in self.parts(statistic):
            settings.recipe.check(state.statistic, state.features)

    def check_merged(self, statistic: TableStatistic, features: Features, any_frozen: bool) -> None:
        for settings, state, _, is_frozen in self.parts(statistic):
            if not is_frozen:
                settings.recipe.check_merged(state.statistic, state.features, any_frozen)

    def in_use(self, statistic: TableStatistic, is_frozen: bool) -> TableStatistic:
        view = copy.copy(statistic)
        view.states = [p.state.in_use(p.settings.recipe, is_frozen) for p in self.parts(statistic)]
        return view

    def summary(self, statistic: TableStatistic, inputs: Inputs) -> Overview:
        mapping = self.mapping(statistic, inputs)
        parts = {name: p for p in self.parts(statistic) for name in p.settings.columns or ()}
        names = list(dict.fromkeys([*inputs.features.labels(), *parts]))
        is_mapped = mapping.part_of.__contains__
        fields = {
            "method": [parts[n].settings.owner if is_mapped(n) else PASSTHROUGH for n in names],
            "outputs": [len(mapping.output_names(name)) for name in names],
            "is_feature": [bool(mapping.model_columns([name])) for name in names],
            "reason": [
                _reason(name, parts.get(name), is_mapped(name), statistic, inputs.schema)
                for name in names
            ],
        }
        return Overview(names, {key: np.array(values) for key, values in fields.items()})

    def comparison(self, statistic: TableStatistic, inputs: Inputs) -> Comparison:
        from streamscale.drift.combined import CombinedComparison

        comparisons = [
            part.settings.recipe.comparison(part.state.statistic, part.inputs(inputs))
            for part in self.parts(statistic)
        ]
        kept = [comparison for comparison in comparisons if len(comparison.names)]
        return CombinedComparison(kept, inputs.features, inputs.owner)

    def learned(self, statistic: TableStatistic, features: Features) -> list[Learned]:
        return [
            learned
            for settings, state, *_ in self.parts(statistic)
            for learned in settings.recipe.learned(state.statistic, state.features)
        ]


def _reason(
    name: Hashable, part: Part | None, is_mapped: bool, statistic: TableStatistic, schema: Schema
) -> str:
    if part is not None and part.is_named:
        return "chosen by name"
    if name in schema.keys:
        return "it is a key to group by"
    if name not in statistic.kinds and not schema.is_candidate(name):
        return "it is excluded"
    if part is None or statistic.kinds.get(name) is not Kind.TEXT:
        return _REASONS[statistic.kinds.get(name)]
    counts = part.state.statistic.column(part.state.features.slots[name])  # type: ignore[attr-defined]
    if not is_mapped:
        first_labels = islice(counts.of, 20)
        if any(isinstance(values_of([label])[0], float) for label in first_labels):
            return "it holds numbers that are written as text; convert it to scale it"
        return "it holds text that hardly repeats, like ids"
    if counts.uncounted:
        return "it holds text; the rows that were saved while it looked like ids are not counted"
    return _REASONS[Kind.TEXT]
