"""The state of a scaled model whose transformer is no affine scaler, such as an encoder.

Deriving such a mapping takes far longer than a step of the layer. So while the transformer learns,
the layer gets its rows from an earlier copy, which is renewed each time the rows have grown by an
eighth. That depends on the count alone, so chunk borders cannot matter.

A copy that has seen only a few close values would scale the next one to hundreds, and that one
gradient would slow AdaGrad for good. So a step takes each value within the range the copy has seen.
"""

import copy
from collections.abc import Callable, Hashable, Iterator
from typing import Any, cast

import numpy as np

from streamscale.arrays import NONE, Floats
from streamscale.errors import DataError, listing
from streamscale.models import streaming
from streamscale.models.head import Head
from streamscale.models.labels import as_labels
from streamscale.models.layer import Layer
from streamscale.models.linear import STEP_OVERFLOWS, Batch, error_in_row, pieces
from streamscale.models.parts import Parts, rows_until_count
from streamscale.models.rows import MappedPlan, MappedRow
from streamscale.rollback import Rollback, restoring, restoring_attributes
from streamscale.steps.function import Function
from streamscale.steps.rows import RowRequest
from streamscale.steps.step import Step
from streamscale.steps.transformer import Transformer
from streamscale.storage import Document, require, saved_count
from streamscale.table.block import Block
from streamscale.table.features import GrowingFeatures
from streamscale.table.outputs import FeatureRows
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table, numbering_rows

_MOST_LAG = 10_000  # In rows.


def block_of(rows: FeatureRows) -> Block:
    """Return rows as a layer takes them. They are sparse unless every feature is stored."""
    if rows.values.shape[1] == len(rows.names):
        return Block.of_matrix(rows.names, rows.values)
    return Block(rows.names, len(rows.values), [], rows.matrix())


class TablePipeline(Parts):
    """Its `features` are the input's columns. The layer's are what the mapping makes of them."""

    features: GrowingFeatures

    def __init__(self, scaler: Transformer, layer: Layer) -> None:
        super().__init__(scaler, layer)
        self.features = GrowingFeatures()
        self.earlier: Step | None = None  # None while the scaler's own mapping serves.
        self.renewal = 0  # The row count at which `earlier` is replaced.

    def export(self) -> Document:
        """The snapshot of a frozen scaler, and the weights of categories that have gone since the
        last step, are left out: they are of no use, and name values of the data."""
        earlier, layer = None, self.layer
        if (snapshot := self._snapshot()) is not None:
            earlier = self.scaler.unfitted_copy()
            earlier.state = copy.deepcopy(snapshot)
        if stale := set(self._stale_features()):
            layer = copy.deepcopy(layer)
            names = [name for name in self.model.features.labels() if name not in stale]
            layer.state.rearrange(names, 0.0)
        own = {"layer": layer, "renewal": self.renewal, "earlier_scaler": earlier}
        return self.features.export() | super().export() | own

    def restore(self, saved: Document) -> None:
        super().restore(saved)
        self.features = GrowingFeatures.restored(saved, of_table=True)
        earlier, self.renewal = saved["earlier_scaler"], saved_count(saved, "renewal")
        require(earlier is None or type(earlier) is type(self.scaler), "its scalers differ")
        self.earlier = earlier and earlier.step
        stale = self._stale_features()
        if saved.get("has_stale_categories"):
            texts = self.scaler.schema.categorical
            stale = [name for name in stale if "=" not in str(name) and name not in texts]
        require(not stale, f"its layer has {listing(stale)}, which its scaler does not make")

    def _stale_features(self) -> Names:
        """Return the layer's features that the mapping does not make."""
        # The function of a snapshot refuses less, and only its names matter here.
        mapping = (self._snapshot() or self.scaler.step).function(is_snapshot=True)
        used = mapping.model_columns(self.features.labels())
        made = {output for name in used for output in mapping.output_names(name)}
        return [name for name in self.model.features.labels() if name not in made]

    @property
    def mapping(self) -> Function:
        """The mapping that the layer's weights are meant for."""
        if (snapshot := self._snapshot()) is None:
            return self.scaler.step.function()
        return snapshot.function(is_snapshot=True)

    def _snapshot(self) -> Step | None:
        """Return the earlier copy of the scaler's step, with the present settings, if it serves."""
        if self.earlier is None or self.scaler.frozen:
            return None
        if self.earlier.template is not (template := self.scaler.step.template):
            self.earlier.configure(cast(Step, template))
        return self.earlier

    @property
    def used(self) -> Names:
        """The input columns that reach the layer."""
        return self.mapping.model_columns(self.features.labels())

    @property
    def needs(self) -> Schema:
        wanted, used = self.mapping.needs, self.used
        numeric = tuple(name for name in used if name not in wanted.categorical)
        return Schema(numeric, wanted.categorical, wanted.keys)

    def table_of(self, chunk: Table) -> Table:
        """Return a chunk with the names that the parts know."""
        return chunk.named_as(self.features, self.owner)

    def add_columns(self, chunk: Table) -> tuple[Table, Table]:
        """Note a chunk's new columns. Return it for the layer, and as the scaler is to learn it."""
        # An array takes the names of earlier chunks or, at first, those of a fitted scaler.
        known = self.features if self.features.width else self.scaler.step.features
        table = chunk
        if chunk.names is None and known.names:
            chunk = table = table.named_as(known, self.owner)
        self.features.add(self.features.match(table, self.owner))
        return table.named_as(self.features, self.owner), chunk

    def rows_of(self, table: Table) -> FeatureRows:
        return self.mapping.feature_rows(table, self.used, strict=False)

    def scaled(self, table: Table) -> Block:
        """Return a table as the layer gets it."""
        return block_of(self.rows_of(table))

    def scores(self, chunk: Table, *, needs_all: bool) -> Floats:
        table = self.table_of(chunk)
        if (
            needs_all
            and table.requires_all_columns
            and (absent := [n for n in self.used if n not in table])
        ):
            raise DataError(f"{self.owner} learned {listing(absent)}, which the data does not have")
        block = self.scaled(table)
        return self._model_for(block.names or []).prediction_scores(block, np.arange(block.width))

    def _model_for(self, names: Names) -> Head:
        """Return the weights for these features. They are others than the layer's if the scaler was
        frozen since the last step."""
        if names == self.model.features.names:
            return self.model
        model = self.model.without_plans()
        model.rearrange(names, 0.0)
        return model

    def plan(
        self, keys: Names, learns: bool, freeze_after: int, refuses_unlearned: bool
    ) -> MappedPlan | None:
        """Return a plan for dict rows that have these keys."""
        if self.features.names is None or (learns and NONE in self.features.slots_of(keys)):
            return None
        scaler, mapping, used = self.scaler.step, self.mapping, self.used
        for part in self.model, scaler:
            part.add_dependent(self)
        self.scaler.keep_informed(self)
        is_strict = learns and refuses_unlearned
        columns = list(dict.fromkeys([*used, *keys])) if is_strict else used
        request = RowRequest(keys, columns, self.features, self.kept_plans().shared)
        parts = mapping.row_parts(request._replace(for_model=True, clips=learns, strict=is_strict))
        names: list[Hashable] = []
        first_slots = {}
        for name in filter(mapping.output_names, used):
            first_slots[name] = len(names)
            names += mapping.output_names(name)
        model = self._model_for(names)
        if parts is None or (learns and model is not self.model):
            return None
        is_due = self._due_test(learns, freeze_after)
        plan = MappedPlan(keys, MappedRow(keys, parts, first_slots), model, is_due)
        if not learns:
            plan.bind_scoring()
            return plan
        learner = None if self.scaler.frozen else scaler.row_learner(keys, keys)
        if learner is None and not self.scaler.frozen:
            return None
        plan.bind_learning(self.layer.checked.optimizer, self.tally, learner)
        return plan

    def _due_test(self, learns: bool, freeze_after: int) -> Callable[[], bool]:
        """Return a test of whether a plan's mapping is outdated, or the next row will make it."""
        if self.scaler.frozen or (self.earlier is not None and not learns):
            return lambda: False
        if self.earlier is None:  # The scaler's own mapping serves, until it learns a row.
            step = self.scaler.step
            rows_then = step.rows
            return lambda: learns or step.rows != rows_then
        rows = self.tally["rows"]
        return lambda: rows.item() >= self.renewal or rows.item() + 1 == freeze_after

    def learn(
        self, chunk: Table, y: Any, classes: Any, weights: Floats | None, freeze_after: int
    ) -> None:
        """Learn a chunk, each row as `learn_one` would: all, or after an error none."""
        y, model, state = (
            as_labels(y, chunk.n_rows, self.owner),
            self.model,
            self.scaler.step,
        )
        self.invalidate()
        with Rollback() as rollback:
            rollback.add(model.snapshot(np.arange(model.features.width)), restoring(self.tally))
            rollback.add(self.features.snapshot(), restoring_attributes(self, "earlier", "renewal"))
            if not self.scaler.frozen:
                rollback.add(self.scaler.unfreeze, lambda: setattr(self.scaler, "state", state))
            table, raw = self.add_columns(chunk)
            for part in self._stretches(chunk.n_rows, weights, freeze_after):
                own = None if weights is None else weights[part]
                with numbering_rows(range(chunk.n_rows)[part]):
                    self._step(table.take(part), y[part], classes, own)
                    if not self.scaler.frozen:
                        # After a renewal the scaler learns on a copy. An error just drops that
                        # copy, so only changes to the state from before this call need undoing.
                        is_first = self.scaler.step is state
                        undo = rollback if is_first else Rollback()
                        self.scaler.step.learn(raw.take(part), own, undo)
                if self.rows == freeze_after:
                    self.scaler.freeze()
                    self.earlier = None
            model.end_call()

    def _stretches(self, n_rows: int, weights: Floats | None, freeze_after: int) -> Iterator[slice]:
        """Yield runs of rows that have one mapping, which is renewed before each if that is due."""
        start = 0
        while left := n_rows - start if weights is None else int(np.count_nonzero(weights[start:])):
            if not self.scaler.frozen:
                done = self.rows
                if self.earlier is None or done >= self.renewal:
                    self._renew(done)
                left = min(left, self.renewal - done)
                if freeze_after > done:
                    left = min(left, freeze_after - done)
            stop = start + rows_until_count(left, weights, start)
            yield slice(start, start := stop)

    def _renew(self, done: int) -> None:
        """Let the scaler go on with a copy of its state, and keep the original as `earlier`. This
        way round, the original stays as it is, for a rollback to return to."""
        step = self.scaler.step
        self.scaler.state = copy.deepcopy(step)
        self.earlier, self.renewal = step, done + min(max(done // 8, 1), _MOST_LAG)

    def _step(self, table: Table, y: Any, classes: Any, weights: Floats | None) -> None:
        block, model = self.scaled(self.mapping.within_range(table)), self.model
        optimizer, first_weight, *_ = self.layer.checked
        if block.names != model.features.names:
            model.rearrange(block.names or (), first_weight)
        slots = np.arange(block.width)
        for batch in model.batches(block, slots, y, classes, weights, self.owner):
            model.make_room(batch.n_steps)
            self._predict_and_step(batch, model.learner_of_rows(optimizer))

    def _predict_and_step(self, batch: Batch, learner: Any) -> None:
        for part, rows in pieces(batch.block, batch.slots, batch.first, batch.last, True):
            labels = batch.part(part.start, part.stop)
            if (row := streaming.predict_and_step(learner, self.tally, rows, *labels)) != NONE:
                raise error_in_row(batch.block, part.start + row, STEP_OVERFLOWS)
