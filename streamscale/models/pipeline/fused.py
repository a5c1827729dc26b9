"""The pipeline of an affine scaler, which one kernel updates in turn with the head."""

from itertools import compress
from typing import Any, cast

import numpy as np

from streamscale.arrays import NONE, Floats, Ints, read_only
from streamscale.errors import CellError, DataError, SettingsError, listing
from streamscale.models.linear import sgd
from streamscale.models.linear.examples import STEP_OVERFLOWS, Examples, dense_rows, error_in_row
from streamscale.models.linear.head import zero_weights
from streamscale.models.linear.rows import LayerPlan
from streamscale.models.pipeline import kernels
from streamscale.models.pipeline.base import Freezing, Pipeline, rows_until_count
from streamscale.rollback import Rollback, Undo, restoring
from streamscale.scalers.formula import AffineStep
from streamscale.scalers.functions.affine import Affine
from streamscale.scalers.functions.numeric import PASS_THROUGH
from streamscale.stats.rowwise import StagedRow
from streamscale.stats.welford import empty_table
from streamscale.table.block import Block
from streamscale.table.features import GrowingFeatures
from streamscale.table.schema import EVERY_COLUMN, Names, Schema
from streamscale.table.table import Table

# After this many rows that came as dicts, refuse features that have only been 1 or absent.
_ROWS_TO_JUDGE = 100
_FEWEST_ONES = 20  # With fewer, they may be rare counts that will yet have other values.


class FusedPipeline(Pipeline):
    maps_cheaply = True

    @property
    def features(self) -> GrowingFeatures:  # type: ignore[override]
        return self.head.features

    @property
    def schema(self) -> Schema:
        return self.features.schema

    @property
    def _step(self) -> AffineStep:
        return cast(AffineStep, self.scaler.step)

    def admitted(self, table: Table) -> Table:
        return Table.of_block(self._aligned(self._numbers(table), imputes=False))

    def scaled(self, table: Table) -> Block:
        return self._scaled(table.numbers(None))

    def fit_scaler(self, table: Table, weights: Floats | None, freezing: Freezing) -> None:
        super().fit_scaler(table, weights, freezing)
        if not table.requires_all_columns:
            self._refuse_indicators()

    def scores(self, table: Table, *, needs_all: bool) -> Floats:
        block = self._aligned(self.head.learned_columns(table, self.owner, needs_all=needs_all))
        block = self._scaled(block.select(self.schema))
        return self.head.scores(block, self.features.match(block, self.layer).slots)

    def _numbers(self, table: Table) -> Block:
        """Return the columns that reach the layer."""
        if table.names is None or self._step.schema.takes_every_column:
            return table.select(EVERY_COLUMN)
        return table.select(Schema(tuple(self._taken(table.names))))

    def _taken(self, names: Names) -> Names:
        schema = self._step.schema
        return [name for name in names if self._reaches_layer(name, schema)]

    def _refuse_indicators(self) -> None:
        """River's one-hot encoder can leave out the zeros, so that each key is constant."""
        function, statistic = self.scaler.state.function(), self._step.statistic
        features = function.inputs.features
        fields = statistic.describe(features.width).summary()
        is_indicator = (fields["min"] == 1) & (fields["max"] == 1) & (fields["missing"] > 0)
        ones = Block.of_matrix(features.names, np.ones((1, features.width)))
        is_lost = is_indicator & (function.transform(ones, strict=False).matrix()[0] == 0)
        if (statistic.rows - fields["missing"])[is_lost].sum() >= _FEWEST_ONES:
            raise SettingsError(
                f"{listing(compress(features.labels(), is_lost))} has only been 1 or absent, so it "
                "would be scaled to 0, and its weight could not learn. If absent means 0, pass "
                "scaler=MaxAbsScaler() (--method maxabs), or write the zeros (drop_zeros=False in "
                "river); if the feature is constant, leave it out (--exclude)"
            )

    def _aligned(self, block: Block, *, imputes: bool = True) -> Block:
        """Give a block the names that the parts know, and any absent columns that are imputed."""
        scaler, layer = self.scaler.step.features, self.features
        if block.names is None:
            features = layer if layer.width else scaler
            features.match(block, self.owner)
            return block.renamed(features.names or None)
        if scaler.names is None:
            slots = scaler.match(block, self.owner).slots.tolist()
            if slots != list(block.names) and not layer.names:
                return block.renamed(None)  # The layer too must match such frames by position.
            block = block.renamed(slots)
        if imputes and (absent := self._imputed(names := block.names or [])):
            missing = Block.of_matrix(None, np.full((block.n_rows, len(absent)), np.nan))
            return Block([*names, *absent], block.n_rows, block.panels + missing.panels)
        return block

    def _imputed(self, names: Names) -> Names:
        """Return the features that are not among `names` and yet get a value."""
        if not self._step.impute:
            return []
        present, features = set(names), self.scaler.step.features
        return [name for name in features.labels() if name not in present]

    def _scaler_slots(self, names: Names) -> Ints:
        """Return the slot of each column in the scaler, or PASS_THROUGH if it leaves one alone."""
        schema, features = self.scaler.checked.schema, self.scaler.step.features
        if schema.takes_every_column:
            return features.match_names(names, self.scaler).slots
        slots = np.full(len(names), PASS_THROUGH)
        own = {position: name for position, name in enumerate(names) if schema.is_numeric(name)}
        slots[list(own)] = features.match_names(list(own.values()), self.scaler).slots
        return slots

    def _scaled(self, block: Block) -> Block:
        """Return an aligned block as the layer gets it."""
        slots = np.arange(block.width) if block.names is None else self._scaler_slots(block.names)
        return cast(Affine, self.scaler.state.function()).apply(block.as_float64(), slots)

    def learn(
        self, table: Table, y: Any, classes: Any, weights: Floats | None, freezing: Freezing
    ) -> None:
        block = self._aligned(self._numbers(table))
        self._check_late_columns(Table.of_block(block), freezing)
        head, scaler = self.head, self._step
        match, before = head.features.match(block, self.owner), self.rows
        undo: list[Undo] = [head.undo(match.slots), restoring(self.tally)]
        if learns_scaler := not self.scaler.frozen:
            if block.sparse is not None and (problem := self.scaler.checked.sparse_error):
                raise DataError(problem)
            if weights is not None:
                self._step.statistic.check_weights(weights)
            own = scaler.features.match(block.select(self.scaler.checked.schema), self.owner)
            scaler.invalidate()
            scaler.statistic.reserve(own, block.n_rows)
            undo += [scaler.statistic.snapshot(own.slots, block.n_rows), scaler.features.snapshot()]
            undo.append(self.scaler.unfreeze)
        with Rollback(*undo):
            if learns_scaler:
                scaler.features.add(own)
            head.features.never_missing = ()
            head.add_features(match, self.layer.checked.first_weight)
            for examples in head.examples(block, match.slots, y, classes, weights, self.owner):
                head.make_room(examples.n_steps)
                if 0 < (left := freezing.after - self.rows) <= examples.n_steps:
                    stop = examples.first + rows_until_count(left, weights, examples.first)
                    self._learn_in_turn(examples._replace(last=stop))
                    self.scaler.freeze()
                    examples = examples._replace(first=stop)
                self._learn_in_turn(examples)
            if not table.requires_all_columns and before < _ROWS_TO_JUDGE <= self.rows:
                self._refuse_indicators()
            head.end_call()

    def _learn_in_turn(self, examples: Examples) -> None:
        block, in_slot_order = examples.block, np.argsort(examples.slots).tolist()
        names = list(map(block.name_at, in_slot_order))
        for start, stop in block.batches(examples.first, examples.last):
            rows = dense_rows(block, examples.slots, start, stop)
            arguments = self._kernel_arguments(self._row_scaler(names))
            outcomes = examples.outcomes(start, stop)
            if (row := kernels.predict_and_learn(*arguments, rows, *outcomes, False)) != NONE:
                raise self._error_in_row(examples, start + row)

    def _error_in_row(self, examples: Examples, row: int) -> CellError:
        """Give a row that the fused loop refused to the parts in turn, to get the exact error."""
        block, (_, weights) = examples.block.rows(row, row + 1), examples.outcomes(row, row + 1)
        try:
            self.head.scores(self._scaled(block), examples.slots)
            if not self.scaler.frozen:  # The rollback around this call undoes it.
                self._step.learn(Table.of_block(block), weights, Rollback())
            error = error_in_row(self._scaled(block), 0, STEP_OVERFLOWS)
        except CellError as refused:
            error = refused
        return error.at(error.column, row)

    def _row_scaler(self, names: Names) -> kernels.RowScaler:
        slots = self._scaler_slots(names)
        (own,) = (slots != PASS_THROUGH).nonzero()
        row = StagedRow(np.zeros(len(own)), slots[own], 0.0, empty_table(len(own)), 0)
        scaling, scaled = self._step.scaling, np.zeros(len(names))
        arrays = self._step.statistic.arrays_for_peeking()
        return kernels.RowScaler(scaling, arrays, self.scaler.frozen, slots, scaled, own, row)

    def _kernel_arguments(self, scaler: kernels.RowScaler) -> tuple[Any, Any, Any, Any]:
        """Return the first arguments of `kernels.predict_and_learn`."""
        learner = self.head.learner(self.layer.checked.optimizer)
        backup = zero_weights(len(self.head.weights.coef), len(scaler.slots))
        return scaler, learner, backup, self.tally

    def plan(self, keys: Names, learns: bool, freezing: Freezing) -> LayerPlan | None:
        names: Names = [*keys, *self._imputed(keys)]
        names = self._taken(names) if learns else self.features.among(names)
        head, scaler = self.head, self.scaler.step
        match = head.features.match_names(names, self.owner)
        if match.new or scaler.features.requires_order:  # The path for chunks checks the order.
            return None
        plan = LayerPlan(keys, names, match.slots, head)
        row_scaler = self._row_scaler(plan.names)
        head.add_dependent(self)
        scaler.add_dependent(self)
        if not learns:
            fixed = row_scaler, head.weights, plan.values, plan.slots, plan.work
            plan.run = kernels.scale_and_score.bind(*fixed)
            return plan
        return plan if self._bind_learning(plan, row_scaler, freezing) else None

    def _bind_learning(
        self, plan: LayerPlan, row_scaler: kernels.RowScaler, freezing: Freezing
    ) -> bool:
        statistic, is_frozen = self._step.statistic, self.scaler.frozen
        width, slots = self._step.features.width, row_scaler.slots
        refuses_unlearned = self._is_fixed_by_user(freezing)
        if (refuses_unlearned or not is_frozen) and slots.max(initial=0) >= width:
            return False
        must_be_missing = []
        if refuses_unlearned:
            is_empty = ~statistic.has_values(width)[slots] & (slots != PASS_THROUGH)
            must_be_missing = np.flatnonzero(is_empty).tolist()
        targets, weights, rows = np.zeros(1), np.zeros(1), self.tally["rows"]
        row = sgd.DenseRows(read_only(plan.values[None]), plan.slots), targets, weights
        learn_row = kernels.predict_and_learn.bind(*self._kernel_arguments(row_scaler), *row, True)
        # At these row counts the path for tables takes over, to freeze or to check the scaler.
        stops = {freezing.after, _ROWS_TO_JUDGE}

        def learn(target: float, weight: float) -> bool:
            if rows.item() + 1 in stops:
                return False
            if must_be_missing and not np.isnan(plan.values[must_be_missing]).all():
                return False
            if weight != 1.0 and not is_frozen:
                statistic.check_weights(weight)
            targets[0], weights[0] = target, weight
            return learn_row() == NONE

        plan.run = learn
        return True
