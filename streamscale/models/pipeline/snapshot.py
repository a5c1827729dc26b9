"""The pipeline of any transformer but an affine scaler, such as an encoder.

Deriving such a function takes far longer than a step of the head. So while the transformer learns,
the head gets its rows from a snapshot, which is refreshed each time the rows have grown by an
eighth. That depends on the count alone, so chunk borders cannot matter.

A snapshot that has seen only a few close values would scale the next one to hundreds, and that one
gradient would slow AdaGrad for good. So a step takes each value within the range that it has seen.
"""

import copy
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import chain, starmap, zip_longest
from operator import eq
from typing import Any, cast

import numpy as np

from streamscale.arrays import NONE, Floats
from streamscale.errors import DataError, listing
from streamscale.models.labels import as_labels
from streamscale.models.linear.examples import STEP_OVERFLOWS, block_of, error_in_row, pieces
from streamscale.models.linear.head import Head, zero_weights
from streamscale.models.linear.rows import score_row
from streamscale.models.pipeline import kernels
from streamscale.models.pipeline.base import AnyLayer, Freezing, Pipeline, rows_until_count
from streamscale.models.pipeline.rows import ModelPlan, plan_through
from streamscale.rollback import Rollback, Undo, in_turn, restoring, restoring_attributes
from streamscale.steps.function import Function
from streamscale.steps.rows import Dict, RowRequest
from streamscale.steps.step import Step
from streamscale.steps.transformer import Transformer
from streamscale.storage import Document, require, saved_count
from streamscale.table.block import Block
from streamscale.table.features import GrowingFeatures
from streamscale.table.rows import RowLearner, commit
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table, numbering_rows

_LONGEST_INTERVAL = 10_000  # In rows, between two refreshes.


class SnapshotPipeline(Pipeline):
    def __init__(self, scaler: Transformer, layer: AnyLayer, owner: str) -> None:
        super().__init__(scaler, layer, owner)
        self.features = GrowingFeatures()
        self._snapshot: Step | None = None  # None while the scaler's own function serves.
        self._refresh_at = 0  # The row count at which the snapshot is replaced.

    def function(self) -> Function:
        if (snapshot := self._serving_snapshot()) is None:
            return super().function()
        return snapshot.function(is_snapshot=True)

    def _serving_snapshot(self) -> Step | None:
        """Return the snapshot with the scaler's present settings, unless that is frozen."""
        if self._snapshot is None or self.scaler.frozen:
            return None
        if self._snapshot.template is not (template := self.scaler.step.template):
            self._snapshot.configure(cast(Step, template))
        return self._snapshot

    def _used_by(self, function: Function) -> Names:
        """Return the input columns that reach the head."""
        names, schema = function.model_columns(self.features.labels()), function.inputs.schema
        return [name for name in names if self._reaches_layer(name, schema)]

    def _feature_names(self, function: Function) -> Iterator[Hashable]:
        keys = *self._used_by(function), *function.added
        return chain.from_iterable(map(function.feature_names, keys))

    @property
    def schema(self) -> Schema:
        wanted = (function := self.function()).needs
        numeric = tuple(name for name in self._used_by(function) if name not in wanted.categorical)
        return Schema(numeric, wanted.categorical, wanted.keys, crossed=wanted.crossed)

    def _named(self, table: Table) -> Table:
        return table.named_as(self.features, self.owner)

    def admitted(self, table: Table) -> Table:
        # An array takes the names of earlier tables or, at first, those of a fitted scaler.
        known = self.features if self.features.width else self.scaler.step.features
        if table.names is None and known.names:
            table = table.named_as(known, self.owner)
        self.features.add(self.features.match(table, self.owner))
        return table

    def scaled(self, table: Table) -> Block:
        return self._mapped(self._named(table), self.function())

    def note_gaps(self, table: Table, weights: Floats | None) -> None:
        super().note_gaps(self._named(table), weights)

    def _mapped(self, table: Table, function: Function, clips: bool = False) -> Block:
        names = self._used_by(function)
        return block_of(function.feature_rows(table, names, strict=False, clips=clips))

    def freeze(self) -> None:
        super().freeze()
        self._snapshot = None
        if self.head.history.steps:
            self.head.rearrange(list(self._feature_names(self.function())), 0.0)

    def scores(self, table: Table, *, needs_all: bool) -> Floats:
        table, function = self._named(table), self.function()
        absent = [
            name for name in (*self._used_by(function), *function.needs.keys) if name not in table
        ]
        if absent and needs_all and table.requires_all_columns:
            raise DataError(f"{self.owner} learned {listing(absent)}, which the data does not have")
        block = self._mapped(table, function)
        return self._head_for(block.names or []).scores(block, np.arange(block.width))

    def _head_for(self, names: Names) -> Head:
        """Return the weights for these features. They are others than the layer's if the scaler was
        frozen since the last step."""
        if names == self.head.features.names:
            return self.head
        head = self.head.without_plans()
        head.rearrange(names, 0.0)
        return head

    # Learning tables

    def learn(
        self, table: Table, y: Any, classes: Any, weights: Floats | None, freezing: Freezing
    ) -> None:
        if not self.scaler.frozen:
            self.scaler.step.refuse_passes()
        self._check_late_columns(table, freezing)
        y, first_step = as_labels(y, table.n_rows, self.owner), self.scaler.step
        self.invalidate()
        with Rollback(self._undo()) as rollback:
            self.features.never_missing = ()
            named = self._named(table := self.admitted(table))
            for rows in self._stretches(table.n_rows, weights, freezing.after):
                own = None if weights is None else weights[rows]
                with numbering_rows(range(table.n_rows)[rows]):
                    self._predict_and_step(named.take(rows), y[rows], classes, own)
                    if not self.scaler.frozen:
                        # After a refresh the scaler learns on a copy. An error just drops that
                        # copy, so only changes to the step from before this call need undoing.
                        step = self.scaler.step
                        step.learn(
                            table.take(rows), own, rollback if step is first_step else Rollback()
                        )
                if self.rows == freezing.after:
                    self.scaler.freeze()
                    self._snapshot = None
            self.head.end_call()

    def _undo(self) -> Undo:
        """Return what undoes a learning call, but for what the scaler's present step learns."""
        steps = [self.features.snapshot(), restoring_attributes(self, "_snapshot", "_refresh_at")]
        if not self.scaler.frozen:
            steps.append(partial(setattr, self.scaler, "state", self.scaler.step))
            steps.append(self.scaler.unfreeze)
        head = self.head.undo(np.arange(self.head.features.width))
        return in_turn(*steps, restoring(self.tally), head, self.invalidate)

    def _stretches(self, n_rows: int, weights: Floats | None, freeze_after: int) -> Iterator[slice]:
        """Yield runs of rows that have one function, which is refreshed before each if due."""
        start = 0
        while left := n_rows - start if weights is None else int(np.count_nonzero(weights[start:])):
            if not self.scaler.frozen:
                done = self.rows
                if self._snapshot is None or done >= self._refresh_at:
                    self._refresh()
                left = min(left, self._refresh_at - done)
                if freeze_after > done:
                    left = min(left, freeze_after - done)
            stop = start + rows_until_count(left, weights, start)
            yield slice(start, stop)
            start = stop

    def _refresh(self) -> None:
        """Let the scaler go on with a copy of its step, and keep the original as the snapshot. This
        way round, the original stays as it is, for a rollback to return to."""
        step, done = self.scaler.step, self.rows
        self.scaler.state = copy.deepcopy(step)
        # The copy takes time for each category, so many categories make it rarer.
        longest = max(_LONGEST_INTERVAL, self.head.features.width)
        self._snapshot, self._refresh_at = step, done + min(max(done // 8, 1), longest)

    def _take_features(self, names: Names) -> None:
        if names != self.head.features.names:
            self.head.rearrange(names, self.layer.checked.first_weight)

    def _predict_and_step(self, table: Table, y: Any, classes: Any, weights: Floats | None) -> None:
        head, function = self.head, self.function()
        block = self._mapped(table, function, clips=True)
        self._take_features(block.names or [])
        slots = np.arange(block.width)
        for examples in head.examples(block, slots, y, classes, weights, self.owner):
            head.make_room(examples.n_steps)
            learner = head.learner(self.layer.checked.optimizer)
            for span, rows in pieces(block, slots, examples.first, examples.last, True):
                outcomes = examples.outcomes(span.start, span.stop)
                if (row := kernels.predict_and_step(learner, self.tally, rows, *outcomes)) != NONE:
                    raise error_in_row(block, span.start + row, STEP_OVERFLOWS)

    # Dicts

    def plan(self, keys: Names, learns: bool, freezing: Freezing) -> ModelPlan | None:
        if self.features.names is None or (learns and NONE in self.features.slots_of(keys)):
            return None
        is_learning = learns and not self.scaler.frozen
        if is_learning and self._snapshot is None:
            return None
        step, function = self.scaler.step, self.function()
        for state in self.head, step:
            state.add_dependent(self)
        self.scaler.keep_informed(self)
        is_strict, used = learns and self._is_fixed_by_user(freezing), self._used_by(function)
        columns = list(dict.fromkeys([*used, *keys])) if is_strict else used
        request = RowRequest(keys, columns, self.features, self.kept_plans().shared)
        request = request._replace(clips=learns, strict=is_strict)
        head = self._head_for(list(self._feature_names(function)))
        learner = step.row_learner(keys, keys) if is_learning else None
        if (learns and head is not self.head) or (is_learning and not learner):
            return None
        if (plan := plan_through(function, request, used, head)) is None:
            return None
        plan.run = self._learning(plan, learner, freezing) if learns else self._scoring(plan)
        return plan

    def _scoring(self, plan: ModelPlan) -> Callable[[], bool]:
        score = score_row.bind(plan.head.weights, plan.values, plan.slots, plan.work)
        if self.scaler.frozen or self._snapshot is not None:
            return lambda: plan.is_mapped and score()
        step = self.scaler.step
        rows_then = step.rows  # The scaler's own function serves only until it learns a row.
        return lambda: step.rows == rows_then and plan.is_mapped and score()

    def _learning(
        self, plan: ModelPlan, learner: RowLearner | None, freezing: Freezing
    ) -> Callable[[float, float], bool]:
        """`learner` is that of the scaler, or None if that is frozen."""
        head, rows = self.head, self.tally["rows"].data
        backup = zero_weights(len(head.coef), len(plan.slots))
        fixed = head.learner(self.layer.checked.optimizer), self.tally, plan.values, plan.slots
        declines = kernels.step_declines.bind(*fixed, backup, examples=(0.0, 0.0))

        def learn(target: float, weight: float) -> bool:
            if learner is None:
                return plan.is_mapped and not declines(target, weight)
            if not plan.is_mapped or rows[0] + 1 == freezing.after:
                return False
            if rows[0] >= self._refresh_at:
                return self._refresh_and_learn(plan.row, target, weight, freezing)
            commits = learner.stage(plan.row, weight)
            return commits is not None and commit([partial(declines, target, weight), *commits])

        return learn

    def _refresh_and_learn(
        self, row: Dict, target: float, weight: float, freezing: Freezing
    ) -> bool:
        """Do both or neither. The next rows need the new plan anyway, and a table is far slower."""
        with Rollback(undo := self._undo()):
            self._refresh()
            self._take_features(list(self._feature_names(self.function())))
            self.head.make_room(1)
            self.invalidate()
            plan = self.kept_plans().find(row, True, partial(self.plan, freezing=freezing))
            if plan is not None and plan.run(target, weight):
                return True
            undo()
        return False

    # Saving

    def export(self) -> Document:
        """The snapshot of a frozen scaler, and the weights of categories that have gone since the
        last step, are left out: they are of no use, and name values of the data."""
        earlier, layer = None, self.layer
        if (snapshot := self._serving_snapshot()) is not None:
            earlier = self.scaler.unfitted_copy()
            earlier.state = copy.deepcopy(snapshot)
        if stale := set(self._stale_features()):
            layer = copy.deepcopy(layer)
            names = [name for name in self.head.features.labels() if name not in stale]
            layer.state.rearrange(names, 0.0)
        own = {"layer": layer, "renewal": self._refresh_at, "earlier_scaler": earlier}
        return self.features.export() | super().export() | own

    def restore(self, saved: Document) -> None:
        super().restore(saved)
        self.features = GrowingFeatures.restored(saved, of_table=True)
        earlier, self._refresh_at = saved["earlier_scaler"], saved_count(saved, "renewal")
        require(earlier is None or type(earlier) is type(self.scaler), "its scalers differ")
        self._snapshot = earlier and earlier.step
        stale = self._stale_features()
        if saved.get("has_stale_categories"):
            texts = self.scaler.schema.categorical
            stale = [name for name in stale if "=" not in str(name) and name not in texts]
        require(not stale, f"its layer has {listing(stale)}, which its scaler does not make")

    def _stale_features(self) -> Names:
        """Return the head's features that the function does not make."""
        # The function of a snapshot refuses less, and only its names matter here.
        function = (self._serving_snapshot() or self.scaler.step).function(is_snapshot=True)
        names = self._feature_names(function)
        if all(starmap(eq, zip_longest(self.head.features.labels(), names))):
            return []  # This spares a list of a million names.
        made = set(self._feature_names(function))
        return [name for name in self.head.features.labels() if name not in made]
