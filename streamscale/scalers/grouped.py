"""`GroupedScaler`: a numeric scaler for each group of rows, such as each machine."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from streamscale import settings
from streamscale.arrays import NONE
from streamscale.drift.base import Comparison, Learned
from streamscale.errors import SettingsError, listing
from streamscale.estimator import Estimator, settings_of
from streamscale.mappings.base import Inputs
from streamscale.mappings.grouped import GroupedMapping
from streamscale.mappings.numeric import numeric_parts
from streamscale.mappings.rows import RowCells, RowGroups, RowParts, RowRequest
from streamscale.scalers.numeric import NumericRecipe, NumericTransformer
from streamscale.scalers.rows import GroupLearner
from streamscale.scalers.standard import StandardScaler
from streamscale.stats.groups import GroupStatistic
from streamscale.table.block import Names
from streamscale.table.features import Features
from streamscale.table.keys import numbers_of, sorted_groups
from streamscale.table.overview import Overview
from streamscale.table.rows import RowLearner
from streamscale.table.schema import Schema
from streamscale.transformers.base import Transformer
from streamscale.transformers.state import (
    Columns,
    Recipe,
    TransformerSettings,
    TransformerState,
    checked_columns,
    described_by,
)


@dataclass(frozen=True)
class GroupedRecipe(Recipe):
    statistic: GroupStatistic = field(compare=False)
    inner: NumericRecipe
    inner_columns: Columns = field(compare=False)
    refuses_unseen: bool

    def schema(self, columns: Columns) -> Schema:
        by, columns = self.statistic.keys.names, self.inner_columns if columns is None else columns
        if both := [name for name in columns or () if name in by]:
            raise SettingsError(f"{listing(both)} is a key to group by, so it cannot be scaled")
        return Schema(columns, keys=by)

    def mapping(self, statistic: GroupStatistic, inputs: Inputs) -> GroupedMapping:
        of_columns = described_by(statistic.pooled, statistic.columns.copy(), inputs)
        pooled = self.inner.mapping(statistic.pooled, of_columns)
        cells = self.inner.mapping(statistic.cells, _of_cells(statistic, inputs))
        refuses = self.refuses_unseen and not inputs.lags
        return GroupedMapping(
            inputs, statistic.keys, statistic.groups.copy(), pooled, cells, refuses
        )

    def row_learner(
        self, state: TransformerState, schema: Schema, keys: Names
    ) -> RowLearner | None:
        statistic = cast(GroupStatistic, state.statistic)
        names = statistic.learned_of(filter(schema.is_numeric, keys))
        slots = statistic.columns.slots_of(names)
        is_new = NONE in slots or NONE in state.features.slots_of([*filter(schema.is_used, keys)])
        return None if is_new or not statistic.rows else GroupLearner(keys, names, slots, statistic)

    def live_parts(
        self, state: TransformerState, settings: TransformerSettings, request: RowRequest
    ) -> RowParts | None:
        statistic = cast(GroupStatistic, state.statistic)
        pooled, cells = map(self.inner.live_function, (statistic.pooled, statistic.cells))
        if pooled is None or cells is None or not statistic.groups:
            return None
        of_groups = RowCells(cells, statistic.columns.width, self.refuses_unseen)
        groups = RowGroups(of_groups, statistic.keys.finder(statistic.groups))
        return numeric_parts(request, settings.schema, statistic.columns, pooled, groups)

    def summary(self, statistic: GroupStatistic, inputs: Inputs) -> Overview:
        cells, names = _of_cells(statistic, inputs), list(statistic.columns.labels())
        fields = self.inner.summary_fields(statistic.describe(), statistic.cells, cells)
        groups, shown = sorted_groups(statistic.groups, statistic.groups)
        starts = numbers_of(groups, statistic.groups) * len(names)
        order = (starts[:, None] + np.arange(len(names))).ravel()
        fields = {key: values[order] for key, values in fields.items()}
        return Overview(names * len(groups), fields, [group for group in shown for _ in names])

    def comparison(self, statistic: GroupStatistic, inputs: Inputs) -> Comparison:
        from streamscale.drift.groups import GroupComparison

        return GroupComparison(statistic, inputs.features, inputs.owner)

    def learned(self, statistic: GroupStatistic, features: Features) -> list[Learned]:
        return [Learned(statistic, features), Learned(statistic.pooled, statistic.columns)]


def _of_cells(statistic: GroupStatistic, inputs: Inputs) -> Inputs:
    return described_by(statistic.cells, Features(None, statistic.n_cells), inputs)


def grouped_recipe(grouped: "GroupedScaler") -> GroupedRecipe:
    scaler = StandardScaler() if grouped.scaler is None else grouped.scaler
    if not isinstance(scaler, NumericTransformer):
        raise SettingsError(f"scaler must be a streamscale scaler of numbers, got {scaler!r}")
    if scaler.frozen:
        raise SettingsError("scaler is frozen, so it cannot learn the groups; pass a new scaler")
    if grouped.by is None:
        raise SettingsError("by must name the column, or the list of columns, to group by")
    is_list = isinstance(grouped.by, list | np.ndarray) or hasattr(grouped.by, "get_loc")
    by = checked_columns(grouped.by if is_list or type(grouped.by) is tuple else [grouped.by], "by")
    inner = settings_of(scaler)
    kind = inner.recipe.statistic
    return GroupedRecipe(
        GroupStatistic(by or (), type(kind), kind.parameters),
        cast(NumericRecipe, inner.recipe),
        inner.columns,
        settings.choice("unseen", grouped.unseen, ("pooled", "error")) == "error",
    )


class GroupedScaler(Transformer, recipe=grouped_recipe):
    """Scale each row by the statistics of its own group.

    The key columns are left as they are, and rows with a missing key form a group of their own.
    A `window_size` or a `halflife` counts the rows of each group separately.
    `summary()` and `drift()` are indexed by group and column.

    Parameters
    ----------
    scaler : Any scaler of numbers, which says how to scale. `StandardScaler()` by default.
    by : The key column, or a list of them.
    unseen : With "pooled", a group that was never learned is scaled by the statistics of all rows.
        With "error", it raises an error. With either, a known group that has had no value in a
        column is scaled by the statistics of all rows.
    columns : The features to scale. The other columns of a frame or dict pass through.

    Examples
    --------
    >>> rows = [{"pump": "a", "bar": 2}, {"pump": "a", "bar": 6}, {"pump": "b", "bar": 30}]
    >>> GroupedScaler(by="pump").fit(rows).transform_one({"pump": "a", "bar": 8})
    {'pump': 'a', 'bar': 2.0}
    """

    def __init__(
        self,
        scaler: NumericTransformer | None = None,
        *,
        by: Hashable | Sequence[Hashable],
        unseen: str = "pooled",
        columns: Names | None = None,
    ) -> None:
        self.scaler = scaler
        self.by = by
        self.unseen = unseen
        self.columns = columns

    def _parts(self) -> Sequence[Any]:
        return [self.scaler]

    def _nested(self, name: str) -> Estimator[Any, Any]:
        if name != "scaler":
            return super()._nested(name)
        self.scaler = scaler = self.scaler or StandardScaler()
        return scaler

    @classmethod
    def _unit_test_params(cls) -> Any:
        yield {"by": "ordinal_date"}  # River's checks feed it rows that have this column.

    def _unit_test_skips(self) -> set[str]:
        # These leave the key column out of a frame, or out of the very first row.
        return {"check_emerging_features", "check_learn_many_matches_learn_one"}
