"""The state of a scaled model: an affine scaler and a layer that learn together, row by row."""

from itertools import compress
from typing import Any, cast

import numpy as np

from streamscale.arrays import NONE, Floats, Ints, read_only
from streamscale.errors import CellError, DataError, SettingsError, listing
from streamscale.models import sgd, streaming
from streamscale.models.linear import STEP_OVERFLOWS, Batch, dense_rows, error_in_row, zero_weights
from streamscale.models.parts import Parts, rows_until_count
from streamscale.models.rows import ModelPlan
from streamscale.rollback import Rollback, Undo, restoring
from streamscale.scalers.base import Scaler
from streamscale.scalers.formula import AffineStep
from streamscale.scalers.functions.affine import Affine
from streamscale.scalers.functions.numeric import PASS_THROUGH
from streamscale.stats.rowwise import StagedRow
from streamscale.stats.welford import empty_table
from streamscale.table.block import Block
from streamscale.table.features import Features
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table

# After this many rows that came as dicts, refuse features that have only been 1 or absent.
ROWS_TO_JUDGE = 100
_FEWEST_ONES = 20  # With fewer, they may be rare counts that will yet have other values.


class Pipeline(Parts):
    scaler: Scaler

    @property
    def features(self) -> Features:  # type: ignore[override]
        return self.model.features

    @property
    def needs(self) -> Schema:
        return self.features.schema

    @property
    def _step(self) -> AffineStep:
        return cast(AffineStep, self.scaler.step)

    def refuse_indicators(self) -> None:
        """River's one-hot encoder can leave out the zeros, so that each key is constant."""
        mapping, statistic = self.scaler.state.function(), self._step.statistic
        features = mapping.inputs.features
        fields = statistic.describe(features.width).summary()
        is_indicator = (fields["min"] == 1) & (fields["max"] == 1) & (fields["missing"] > 0)
        ones = Block.of_matrix(features.names, np.ones((1, features.width)))
        is_lost = is_indicator & (mapping.transform(ones, strict=False).matrix()[0] == 0)
        if (statistic.rows - fields["missing"])[is_lost].sum() >= _FEWEST_ONES:
            raise SettingsError(
                f"{listing(compress(features.labels(), is_lost))} has only been 1 or absent, so it "
                "would be scaled to 0, and its weight could not learn. If absent means 0, pass "
                "scaler=MaxAbsScaler() (--method maxabs), or write the zeros (drop_zeros=False in "
                "river); if the feature is constant, leave it out (--exclude)"
            )

    def aligned(self, block: Block, layer: Features, *, imputes: bool = True) -> Block:
        """Give a block the names that the parts know, and any absent columns that are imputed."""
        scaler = self.scaler.step.features
        if block.names is None:
            features = layer if layer.width else scaler
            features.match(block, self.owner)
            return block.renamed(features.names or None)
        if scaler.names is None:
            slots = scaler.match(block, self.owner).slots.tolist()
            if slots != list(block.names) and not layer.names:
                return block.renamed(None)  # The layer too must match such frames by position.
            block = block.renamed(slots)
        if imputes and (absent := self.imputed(names := block.names or [])):
            missing = Block.of_matrix(None, np.full((block.n_rows, len(absent)), np.nan))
            return Block([*names, *absent], block.n_rows, block.panels + missing.panels)
        return block

    def imputed(self, names: Names) -> Names:
        """Return the features that are not among `names` and yet get a value."""
        if not self._step.impute:
            return []
        present, features = set(names), self.scaler.step.features
        return [name for name in features.labels() if name not in present]

    def scaler_slots(self, names: Names) -> Ints:
        """Return the slot of each column in the scaler, or PASS_THROUGH if it leaves one alone."""
        schema, features = self.scaler.checked.schema, self.scaler.step.features
        if schema.takes_every_column:
            return features.match_names(names, self.scaler).slots
        slots = np.full(len(names), PASS_THROUGH)
        own = {position: name for position, name in enumerate(names) if schema.is_numeric(name)}
        slots[list(own)] = features.match_names(list(own.values()), self.scaler).slots
        return slots

    def scaled(self, block: Block) -> Block:
        """Return an aligned block as the layer gets it."""
        slots = np.arange(block.width) if block.names is None else self.scaler_slots(block.names)
        return cast(Affine, self.scaler.state.function()).apply(block.as_float64(), slots)

    def learn(
        self,
        block: Block,
        y: Any,
        classes: Any,
        weights: Floats | None,
        freeze_after: int,
        *,
        are_dicts: bool,
    ) -> None:
        """Learn an aligned chunk, each row as `learn_one` would: all, or after an error none."""
        model, scaler = self.model, self._step
        match, before = model.features.match(block, self.owner), self.rows
        undo: list[Undo] = [model.snapshot(match.slots), restoring(self.tally)]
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
            model.start(match, self.layer.checked.first_weight)
            for batch in model.batches(block, match.slots, y, classes, weights, self.owner):
                model.make_room(batch.n_steps)
                if 0 < (left := freeze_after - self.rows) <= batch.n_steps:
                    stop = batch.first + rows_until_count(left, weights, batch.first)
                    self._learn_in_turn(batch._replace(last=stop))
                    self.scaler.freeze()
                    batch = batch._replace(first=stop)
                self._learn_in_turn(batch)
            if are_dicts and before < ROWS_TO_JUDGE <= self.rows:
                self.refuse_indicators()
            model.end_call()

    def _learn_in_turn(self, batch: Batch) -> None:
        block, in_slot_order = batch.block, np.argsort(batch.slots).tolist()
        names = list(map(block.name_at, in_slot_order))
        for start, stop in block.batches(batch.first, batch.last):
            rows, labels = dense_rows(block, batch.slots, start, stop), batch.part(start, stop)
            arguments = self._kernel_arguments(self._row_scaler(names))
            row = streaming.predict_and_learn(*arguments, rows, *labels, False)
            if row != NONE:
                raise self._error_in_row(batch, start + row)

    def _error_in_row(self, batch: Batch, row: int) -> CellError:
        """Give a row that the fused loop refused to the parts in turn, to get the exact error."""
        block, (_, weights) = batch.block.rows(row, row + 1), batch.part(row, row + 1)
        try:
            self.model.scores(self.scaled(block), batch.slots)
            if not self.scaler.frozen:  # The rollback around this call undoes it.
                self._step.learn(Table.of_block(block), weights, Rollback())
            error = error_in_row(self.scaled(block), 0, STEP_OVERFLOWS)
        except CellError as refused:
            error = refused
        return error.at(error.column, row)

    def _row_scaler(self, names: Names) -> streaming.RowScaler:
        slots = self.scaler_slots(names)
        (own,) = (slots != PASS_THROUGH).nonzero()
        row = StagedRow(np.zeros(len(own)), slots[own], 0.0, empty_table(len(own)))
        scaling, scaled = self._step.scaling, np.zeros(len(names))
        arrays = self._step.statistic.arrays_for_peeking()
        return streaming.RowScaler(scaling, arrays, self.scaler.frozen, slots, scaled, own, row)

    def _kernel_arguments(self, scaler: streaming.RowScaler) -> tuple[Any, Any, Any, Any]:
        """Return the first arguments of `streaming.predict_and_learn`."""
        learner = self.model.learner_of_rows(self.layer.checked.optimizer)
        backup = zero_weights(len(self.model.weights.coef), len(scaler.slots))
        return scaler, learner, backup, self.tally

    def plan(
        self, keys: Names, names: Names, learns: bool, stops: set[int], refuses_unlearned: bool
    ) -> ModelPlan | None:
        """Return a plan for dict rows that have these keys, of which the model uses `names`.

        It declines the row that would bring the count to one of `stops`.
        """
        model, scaler, is_frozen = self.model, self.scaler.step, self.scaler.frozen
        match = model.features.match_names(names, self.owner)
        if match.new or scaler.features.requires_order:  # The path for chunks checks the order.
            return None
        plan = ModelPlan(keys, names, match.slots, model)
        row_scaler, statistic = self._row_scaler(plan.names), self._step.statistic
        model.add_dependent(self)
        scaler.add_dependent(self)
        if not learns:
            fixed = row_scaler, model.weights, plan.values, plan.slots, plan.work
            plan.run = streaming.score_row.bind(*fixed)
            return plan
        width, slots = scaler.features.width, row_scaler.slots
        if (refuses_unlearned or not is_frozen) and slots.max(initial=0) >= width:
            return None
        must_be_missing = []
        if refuses_unlearned:
            is_empty = ~statistic.has_values(width)[slots] & (slots != PASS_THROUGH)
            must_be_missing = np.flatnonzero(is_empty).tolist()
        targets, weights, rows = np.zeros(1), np.zeros(1), self.tally["rows"]
        row = sgd.DenseRows(read_only(plan.values[None]), plan.slots), targets, weights
        learn_row = streaming.predict_and_learn.bind(
            *self._kernel_arguments(row_scaler), *row, True
        )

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
        return plan
