"""`FixedStep`: a step whose function depends on no rows. It only notes the columns it meets."""

import abc
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from operator import setitem
from typing import Self

import numpy as np

from streamscale.arrays import NONE, Floats, Ints
from streamscale.drift.base import Comparison, Learned
from streamscale.drift.combined import CombinedComparison
from streamscale.errors import DataError
from streamscale.rollback import Rollback, restoring_attributes
from streamscale.steps.rows import Dict, RowParts, RowRequest
from streamscale.steps.step import Step
from streamscale.storage import Document, saved_count
from streamscale.table.features import Match
from streamscale.table.overview import Overview
from streamscale.table.rows import Commits, RowLearner, RowPlan
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table


@dataclass(eq=False, repr=False)
class FixedStep(Step):
    """It takes its columns as they are written, unless a subclass asks for numbers."""

    learns, keeps_columns = False, True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._rows = np.zeros(1, np.int64)

    @property
    def rows(self) -> int:
        return int(self._rows[0])

    @property
    def names(self) -> Names:
        """The columns that it is given, or else those that it has met."""
        return self.features.copy().labels() if self.columns is None else self.columns

    def _schema(self) -> Schema:
        return Schema((), self.columns or (), takes_text=self.columns is None)

    @property
    def learned_schema(self) -> Schema:
        return Schema((), tuple(self.names))

    @property
    def sparse_error(self) -> str:
        return f"{self.owner} cannot take sparse input; call .toarray() on it"

    def _learn(self, table: Table, weights: Floats | None, rollback: Rollback) -> None:
        if table.names is not None:
            self.schema.refuse_repeated(table.names)
            table = table.with_only(self._chosen(table))
        if table.is_sparse:
            raise DataError(self.sparse_error)
        self._check(self._with_features_of(table)[0])
        rollback.add(restoring_attributes(self, "_rows"))
        self._rows = self._rows + (table.n_rows if weights is None else np.count_nonzero(weights))

    def _chosen(self, table: Table) -> Names:
        return list(filter(self.schema.is_feature, table))

    @abc.abstractmethod
    def _check(self, table: Table) -> None:
        """Refuse the values that the function would refuse."""

    def row_learner(self, keys: Names, columns: Names) -> RowLearner | None:
        if NONE in self.features.slots_of(list(filter(self.schema.is_feature, columns))):
            return None
        parts = self.row_parts(RowRequest(keys, columns, self.features, {}))
        return None if parts is None else _RowCounter(keys, self._rows, parts.plan(keys))

    def row_parts(self, request: RowRequest) -> RowParts | None:
        return self.function().row_parts(request)

    def _merge(self, other: Self, match: Match) -> None:
        self._rows = self._rows + other.rows

    def summary(self) -> Overview:
        function = self.function()
        outputs = [len(function.output_names(name)) for name in self.names]
        return Overview(self.names, {"outputs": np.array(outputs, np.int64)})

    def comparison(self) -> Comparison:
        return CombinedComparison([], self.features.copy(), self.owner)

    def statistics(self) -> Iterator[Learned]:
        yield from ()

    def _export(self) -> Document:
        return {"rows": self.rows}

    def _restore(self, saved: Document) -> None:
        self._rows[0] = saved_count(saved, "rows")


class _RowCounter(RowLearner):
    """Counts the rows that the function takes."""

    def __init__(self, keys: Names, rows: Ints, plan: RowPlan) -> None:
        super().__init__(keys, [])
        self._rows, self._plan = rows.data, plan

    def stage(self, row: Dict, weight: float) -> Commits | None:
        if not self._plan.read(row) or self._plan.run(row) is None:
            return None
        return [partial(setitem, self._rows, 0, self._rows[0] + 1)]
