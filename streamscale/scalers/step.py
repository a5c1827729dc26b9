"""`NumericStep`: a statistic of numeric columns, and the function that follows from it."""

import abc
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from streamscale.arrays import NONE, Flags, Ints, read_only
from streamscale.drift.base import Comparison, Learned
from streamscale.errors import DataError, SettingsError
from streamscale.rollback import Rollback
from streamscale.scalers.functions.numeric import NumericFunction, numeric_parts
from streamscale.scalers.online import OnlineStep, with_absent, with_known
from streamscale.scalers.rows import NumericLearner, Stream, StreamLearner
from streamscale.stats.numeric import Description, NumericStatistic
from streamscale.stats.turns import Rows
from streamscale.steps.function import Inputs
from streamscale.steps.rows import RowFunction, RowParts, RowRequest
from streamscale.steps.step import Context, Step
from streamscale.storage import Document
from streamscale.table.block import Block
from streamscale.table.features import Features, Match
from streamscale.table.overview import Overview
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table


@dataclass(eq=False, repr=False)
class NumericStep(OnlineStep):
    """A subclass says how to derive its function from any statistic like `empty_statistic`. So a
    `GroupedStep` can have it do that for the statistics of all groups."""

    empty_statistic: NumericStatistic = field(compare=False)
    impute: bool = field(default=False, kw_only=True)
    keeps_zeros: bool = field(default=False, kw_only=True)  # Whether the function takes 0 to 0.
    # Whether it takes the value that `impute` fills in to 0, as a layer takes a missing one.
    is_centered: bool = field(default=False, kw_only=True)
    ddof: float = field(default=0.0, kw_only=True)  # A variance is shown over count - ddof.

    def __post_init__(self) -> None:
        super().__post_init__()
        self.statistic: Any = self.empty_statistic.empty_copy()
        self.statistic.widen(self.features.width)
        self.forgets, self.needs_order = self.statistic.forgets, self.statistic.needs_order
        self.takes_any_weight = self.statistic.takes_any_weight
        self.settings_in_words = (
            "method or quantile_range"
            if self.statistic.has_sketches
            else "halflife, window_size, time or quantile_range"
        )

    @abc.abstractmethod
    def function_of(self, statistic: Any, inputs: Inputs) -> NumericFunction: ...

    def live_function_of(self, statistic: Any) -> RowFunction | None:
        """Return the function as one that reads the statistic's arrays for each row, if it can."""
        return None

    def summary_fields(
        self, description: Description, function: Callable[[], Any]
    ) -> dict[str, Any]:
        """`function` derives the function of the same statistic, for a summary that shows it."""
        return description.summary(self.ddof)

    def learns_like(self, other: Step) -> bool:
        if not isinstance(other, NumericStep):
            return False
        return self.time == other.time and bool(self.statistic.is_like(other.statistic))

    def _schema(self) -> Schema:
        return self._with_keys(Schema(self.columns))

    @property
    def learned_schema(self) -> Schema:
        return self._with_keys(self.features.schema)

    def check_min_periods(self, min_periods: int) -> None:
        if min_periods > (most := self.empty_statistic.most_values):
            raise SettingsError(
                f"a window of {most} row(s) never has the {min_periods} values of min_periods; "
                "raise window_size, or lower min_periods"
            )

    @property
    def sparse_error(self) -> str | None:
        if not self.keeps_zeros:
            return super().sparse_error
        if self.statistic.takes_sparse:
            return None
        return self._refusal_of_sparse(
            "its statistics visit every cell, as if the matrix were dense"
        )

    @property
    def rows(self) -> int:
        return int(self.statistic.rows)

    def has_values(self) -> Flags:
        return read_only(self.statistic.has_values(self.features.width))

    def description(self) -> Description:
        return self.statistic.describe(self.features.width)  # type: ignore[no-any-return]

    def _with_times(self, rows: Rows, table: Table, rollback: Rollback) -> Rows:
        # This is not checked with the settings, since a `GroupedScaler` may supply the time.
        self.check_time(self.statistic.is_timed)
        return super()._with_times(rows, table, rollback)

    def _learn_numbers(self, table: Table, numbers: Block, rows: Rows, rollback: Rollback) -> Any:
        if self.time is not None:
            numbers = with_absent(numbers, self.features)
        match = self.features.match(numbers, self.owner)
        if numbers.sparse is not None and self.sparse_error:
            raise DataError(self.sparse_error)
        self.features.add(match)
        if rows.observer is not None:
            rows = rows._replace(results=np.empty((numbers.n_rows, numbers.width)))
        self.statistic.update(numbers, match, rows, rollback)
        return rows.results

    def _stream_learner(self, keys: Names, columns: Names, stream: Stream) -> StreamLearner | None:
        names = list(filter(self.schema.is_numeric, columns))
        if self.time is not None:
            names = with_known(names, self.features)
        if NONE in (slots := self.features.slots_of(names)):
            return None
        return NumericLearner(keys, names, slots, self.statistic, stream)

    def _merge(self, other: Self, match: Match) -> None:
        self.statistic.merge(other.statistic, match, other.features.labels())

    def _keep(self, slots: Ints) -> None:
        self.statistic.keep(slots)

    def derive(self, context: Context) -> NumericFunction:
        inputs = self._inputs(context)
        return self.function_of(self.statistic, described(self.statistic, inputs.features, inputs))

    def row_parts(self, request: RowRequest) -> RowParts | None:
        function = self.live_function_of(self.statistic)
        return function and numeric_parts(request, self.schema, self.features, function)

    def summary(self) -> Overview:
        fields = self.summary_fields(self.description(), self.function)
        return Overview(self.features.copy().labels(), fields)

    def ranges(self) -> dict[Hashable, tuple[float, float]]:
        return ranges_of(self.statistic, self.features)

    def comparison(self) -> Comparison:
        from streamscale.drift.numeric import NumericComparison

        return NumericComparison(self.statistic, self.features.copy(), self.owner)

    def statistics(self) -> Iterator[Learned]:
        yield Learned(self.statistic, self.features)

    def _export(self) -> Document:
        return self.statistic.export(self.features.width)  # type: ignore[no-any-return]

    def _restore(self, saved: Document) -> None:
        self.statistic = self.empty_statistic.empty_copy()
        self.statistic.restore(saved, self.features.width)


def described(statistic: NumericStatistic, features: Features, inputs: Inputs) -> Inputs:
    """Return `inputs` with these features, and with what a statistic knows of them."""
    has_values = read_only(statistic.has_values(features.width))
    ranges = statistic.ranges(features.width) if inputs.is_snapshot else None
    return inputs._replace(features=features, has_values=has_values, ranges=ranges)


def ranges_of(
    statistic: NumericStatistic, features: Features
) -> dict[Hashable, tuple[float, float]]:
    ends = statistic.ranges(features.width).tolist()
    return {name: (low, high) for name, (low, high) in zip(features.labels(), ends, strict=True)}
