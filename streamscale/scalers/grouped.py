"""`GroupedScaler`: a numeric scaler for each group of rows, such as each machine."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self, cast

import numpy as np

from streamscale import settings
from streamscale.arrays import NONE, Floats
from streamscale.drift.base import Comparison, Learned
from streamscale.errors import SettingsError
from streamscale.estimator import Estimator
from streamscale.rollback import Rollback
from streamscale.scalers.functions.grouped import GroupedFunction
from streamscale.scalers.functions.numeric import numeric_parts
from streamscale.scalers.numeric import NumericTransformer
from streamscale.scalers.online import (
    Online,
    OnlineStep,
    OnlineTransformer,
    checked_time,
    with_absent,
    with_known,
)
from streamscale.scalers.rows import GroupLearner, Stream, StreamLearner
from streamscale.scalers.standard import StandardScaler
from streamscale.scalers.step import NumericStep, described, ranges_of
from streamscale.settings import Duration, checked_columns
from streamscale.stats.groups import GroupStatistic
from streamscale.stats.turns import Rows
from streamscale.steps.rows import RowCells, RowGroups, RowParts, RowRequest
from streamscale.steps.step import Context, Step
from streamscale.storage import Document, require
from streamscale.table.block import Block
from streamscale.table.features import Features, Match
from streamscale.table.keys import numbers_of, sorted_groups
from streamscale.table.missing import Na
from streamscale.table.overview import Overview
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table


@dataclass(eq=False, repr=False)
class GroupedStep(OnlineStep):
    """A numeric step, applied to each group of rows by itself."""

    inner: NumericStep = field(compare=False)
    by: tuple[Hashable, ...]
    refuses_unseen: bool
    expire: int  # In microseconds, or 0 for never.

    takes_whole_table = True
    settings_in_words = "by, scaler, time or expire"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_time(self.inner.empty_statistic.is_timed or self.expire > 0)
        self.statistic = GroupStatistic(self.by, self.inner.empty_statistic, self.expire)
        self.needs_order = self.statistic.needs_order
        self.forgets = self.inner.forgets or self.expire > 0
        self.takes_any_weight = self.inner.takes_any_weight

    def _schema(self) -> Schema:
        columns = self.inner.columns if self.columns is None else self.columns
        return self._with_keys(Schema(columns), self.by)

    def learns_like(self, other: Step) -> bool:
        if not isinstance(other, GroupedStep):
            return False
        is_alike = (self.by, self.time, self.expire) == (other.by, other.time, other.expire)
        return is_alike and self.statistic.cells.is_like(other.statistic.cells)

    def is_like(self, other: Step) -> bool:
        return super().is_like(other) and self.inner.is_like(cast(GroupedStep, other).inner)

    @property
    def rows(self) -> int:
        return self.statistic.rows

    @property
    def learned_schema(self) -> Schema:
        return self._with_keys(Schema(tuple(self.statistic.columns.labels())), self.by)

    def observer(self, online: Online) -> Any:
        return self.inner.observer(online)

    def finish(self, results: Floats) -> None:
        self.inner.finish(results)

    def check_min_periods(self, min_periods: int) -> None:
        self.inner.check_min_periods(min_periods)

    def _with_times(self, rows: Rows, table: Table, rollback: Rollback) -> Rows:
        return super()._with_times(rows, self._with_features_of(table)[0], rollback)

    def _numbers_in(self, table: Table) -> Block:
        table = self._named(table)
        return table.with_only(list(filter(self.schema.is_numeric, table))).numbers(None)

    def _learn_numbers(self, table: Table, numbers: Block, rows: Rows, rollback: Rollback) -> Any:
        table, statistic = self._named(table), self.statistic
        grouping = statistic.keys.of(table, has_met_keys=self.rows > 0)
        if self.forgets:  # A group that starts afresh does so in every column, too.
            numbers = with_absent(numbers, statistic.columns)
        if rows.observer is not None:
            rows = rows._replace(results=np.empty((numbers.n_rows, numbers.width), order="F"))
        statistic.update(grouping, numbers, rows, rollback)
        return rows.results

    def _stream_learner(self, keys: Names, columns: Names, stream: Stream) -> StreamLearner | None:
        names = list(filter(self.schema.is_numeric, columns))
        if self.inner.forgets:
            names = with_known(names, self.statistic.columns)
        slots = self.statistic.columns.slots_of(names)
        if not self.rows or NONE in slots or NONE in self.features.slots_of(columns):
            return None
        return GroupLearner(keys, names, slots, self.statistic, stream)

    def _merge(self, other: Self, match: Match) -> None:
        self.statistic.merge(other.statistic)

    def drop(self, names: Names) -> None:
        if scaled := [name for name in names if name in self.statistic.columns.slots]:
            super().drop(scaled)
            self.statistic.drop(scaled)

    def derive(self, context: Context) -> GroupedFunction:
        statistic, inputs = self.statistic.without_expired(), self._inputs(context)
        if context.row is not None and len(statistic.groups) > 1:
            groups, codes = statistic.keys.of(context.row, has_met_keys=True)
            statistic = statistic.narrowed_to(groups[codes[0]])
        of_columns = described(statistic.pooled, statistic.columns.copy(), inputs)
        of_cells = described(statistic.cells, Features(None, statistic.n_cells), inputs)
        pooled = self.inner.function_of(statistic.pooled, of_columns)
        cells = self.inner.function_of(statistic.cells, of_cells)
        refuses = self.refuses_unseen and not inputs.is_snapshot
        return GroupedFunction(
            inputs, statistic.keys, statistic.groups.copy(), pooled, cells, refuses
        )

    def row_parts(self, request: RowRequest) -> RowParts | None:
        statistic = self.statistic
        pooled, cells = map(self.inner.live_function_of, (statistic.pooled, statistic.cells))
        if pooled is None or cells is None or not statistic.groups:
            return None
        of_groups = RowCells(cells, statistic.columns.width, self.refuses_unseen)
        groups = RowGroups(of_groups, statistic.finder())
        return numeric_parts(request, self.schema, statistic.columns, pooled, groups)

    def summary(self) -> Overview:
        statistic, names = self.statistic.without_expired(), list(self.statistic.columns.labels())
        fields = self.inner.summary_fields(
            statistic.describe(), lambda: cast(GroupedFunction, self.function()).cells
        )
        groups, shown = sorted_groups(statistic.groups, statistic.groups)
        starts = numbers_of(groups, statistic.groups) * len(names)
        order = (starts[:, None] + np.arange(len(names))).ravel()
        fields = {key: values[order] for key, values in fields.items()}
        return Overview(names * len(groups), fields, [group for group in shown for _ in names])

    def ranges(self) -> dict[Hashable, tuple[float, float]]:
        return ranges_of(self.statistic.pooled, self.statistic.columns)

    def comparison(self) -> Comparison:
        from streamscale.drift.groups import GroupComparison

        return GroupComparison(self.statistic.without_expired(), self.features.copy(), self.owner)

    def statistics(self) -> Iterator[Learned]:
        yield Learned(self.statistic.without_expired(), self.features)
        yield Learned(self.statistic.pooled, self.statistic.columns)

    def _export(self) -> Document:
        return self.statistic.without_expired().export()

    def _restore(self, saved: Document) -> None:
        self.statistic.restore(saved)
        are_known = set(self.statistic.columns.labels()) <= set(self.features.labels())
        require(are_known, "its groups have a column that it lacks")


class GroupedScaler(OnlineTransformer):
    """Scale each row by the statistics of its own group.

    The key columns are left as they are, and rows with a missing key form a group of their own.
    A `window_size` or a `halflife` applies to each group separately.
    `summary()` and `drift()` are indexed by group and column.

    Parameters
    ----------
    scaler : Any scaler of numbers, which says how to scale. `StandardScaler()` by default.
    by : The key column, or a list of them.
    unseen : With "pooled", a group that was never learned is scaled by the statistics of all rows.
        With "error", it raises an error. With either, a known group that has had no value in a
        column is scaled by the statistics of all rows.
    expire : Forget a group that has been silent for longer than this duration, such as "30d".
    time, time_unit : As for `StandardScaler`. They may be set here, or on the `scaler`.
    columns : The features to scale. The other columns of a frame or dict pass through.
    na : Values that mean missing, such as -999: one, a list, or a dict of them by column.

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
        expire: Duration | None = None,
        time: Hashable | None = None,
        time_unit: str = "s",
        columns: Names | None = None,
        na: Na = None,
    ) -> None:
        self.scaler = scaler
        self.by = by
        self.unseen = unseen
        self.expire = expire
        self.time = time
        self.time_unit = time_unit
        self.columns = columns
        self.na = na

    def _step(self) -> GroupedStep:
        scaler, by = StandardScaler() if self.scaler is None else self.scaler, self.by
        if not isinstance(scaler, NumericTransformer):
            raise SettingsError(f"scaler must be a streamscale scaler of numbers, got {scaler!r}")
        if scaler.frozen:
            raise SettingsError(
                "scaler is frozen, so it cannot learn the groups; pass a new scaler"
            )
        if by is None:
            raise SettingsError("by must name the column, or the list of columns, to group by")
        is_list = isinstance(by, list | np.ndarray) or type(by) is tuple or hasattr(by, "get_loc")
        names = checked_columns(by if is_list else [by], "by") or ()
        refuses_unseen = settings.choice("unseen", self.unseen, ("pooled", "error")) == "error"
        inner, time = cast(NumericStep, scaler.checked), checked_time(self.time, self.time_unit)
        if time and inner.time and time != inner.time:
            raise SettingsError(
                "the GroupedScaler and its scaler differ in time; set it on just one"
            )
        expire = 0 if self.expire is None else settings.duration("expire", self.expire)
        return GroupedStep(inner, names, refuses_unseen, expire, time=time or inner.time)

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
