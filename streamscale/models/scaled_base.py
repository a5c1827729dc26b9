"""`ScaledModel`: a transformer and a layer as one model, which takes raw rows."""

import copy
import warnings
from collections.abc import Hashable
from typing import Any, ClassVar, Self, cast

import numpy as np

from streamscale import settings
from streamscale.arrays import Floats
from streamscale.containers.dispatch import as_table
from streamscale.errors import SettingsError
from streamscale.estimator import Estimator
from streamscale.models.layer import Layer, SingleLayer, empty_head, fit_in_epochs
from streamscale.models.model import Model
from streamscale.models.parts import rows_until_count
from streamscale.models.pipeline import ROWS_TO_JUDGE, Pipeline
from streamscale.models.settings import AUTO
from streamscale.models.tables import TablePipeline
from streamscale.scalers.base import Scaler
from streamscale.scalers.formula import AffineStep
from streamscale.scalers.functions.affine import Affine
from streamscale.scalers.standard import StandardScaler
from streamscale.steps.function import Function
from streamscale.steps.transformer import Transformer
from streamscale.storage import Document, require
from streamscale.table.block import Block
from streamscale.table.features import Features
from streamscale.table.numbers import as_weights
from streamscale.table.rows import RowPlan
from streamscale.table.schema import EVERY_COLUMN, Names, Schema
from streamscale.table.table import Table

AnyPipeline = Pipeline | TablePipeline


class ScaledModel(Model[int, AnyPipeline]):
    scaler: Transformer | None
    layer: Any
    freeze_after: int | None
    _layer_kinds: ClassVar[tuple[type[Layer], ...]]

    def _check_settings(self) -> int:
        """Return the row after which the scaler freezes, or 0."""
        for name, kinds in (("scaler", (Transformer,)), ("layer", self._layer_kinds)):
            part = getattr(self, name)
            if part is not None and not isinstance(part, kinds):
                wanted = ", ".join(kind.__name__ for kind in kinds)
                raise SettingsError(f"{name} must be a streamscale {wanted} or None, got {part!r}")
        if not settings.flag("strict", self.strict) and getattr(self.layer, "strict", False):
            raise SettingsError(
                f"the layer sees only scaled rows, so it cannot notice an absent feature; "
                f"set strict=True on the {self}"
            )
        if self.freeze_after is None:
            return 0
        return settings.whole("freeze_after", self.freeze_after, 1)

    def _nested(self, name: str) -> Estimator[Any, Any]:
        if name not in ("scaler", "layer"):
            return super()._nested(name)
        part = self.parts()[0] if name == "scaler" else self.parts()[1]
        setattr(self, name, part)  # A default part must be kept, now that it will differ.
        return part

    def parts(self) -> tuple[Transformer, Layer]:
        """Return the scaler and the layer that it starts from, which may be the default ones."""
        self.validate()
        scaler = self.scaler or StandardScaler()
        return scaler, self.layer or default_layer(self._layer_kinds[0], scaler)

    def _layer(self) -> Layer:
        return self.state.layer

    @property
    def schema(self) -> Schema:
        return self.state.needs

    def function(self) -> Function:
        state = self.state
        return state.mapping if isinstance(state, TablePipeline) else state.scaler.step.function()

    def _slopes(self) -> dict[Hashable, float]:
        return self.scaler_.step.function().slopes()

    @property
    def scaler_(self) -> Transformer:
        """The fitted copy of `scaler`."""
        return self.state.scaler

    @property
    def layer_(self) -> Any:
        """The trained copy of `layer`. It expects scaled rows."""
        return self.state.layer

    def _running_mean(self, name: str) -> float:
        sums = self.state.tally[0]
        return float(sums[name] / sums["weight"]) if sums["weight"] else np.nan

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, epochs: int | str | None = None
    ) -> Self:
        """Forget what was learned, fit the scaler on the rows, then run the layer's epochs."""
        scaler, layer = self.parts()
        pipeline = pipeline_of(scaler.clone(), layer.clone())
        chunk: Any = as_table(X)
        rows: Any
        if isinstance(pipeline, TablePipeline):
            rows, chunk = pipeline.add_columns(chunk)
        else:
            rows = chunk = pipeline.aligned(chunk.select(EVERY_COLUMN), Features(), imputes=False)
        weights = as_weights(sample_weight, chunk.n_rows)
        self._has_rows_to_learn(chunk, weights, is_fit=True)
        n_rows = chunk.n_rows if weights is None else np.count_nonzero(weights)
        pipeline.tally["rows"], freeze_after = n_rows, self.checked
        if scaler.frozen:
            self._refuse_unlearned(scaler, rows)
        elif 0 < freeze_after <= n_rows:
            stop = rows_until_count(freeze_after, weights)
            first = as_table(chunk).take(slice(stop))
            pipeline.scaler.fit(first, sample_weight=None if weights is None else weights[:stop])
            pipeline.scaler.freeze()
        else:
            pipeline.scaler.fit(chunk, sample_weight=weights)
        if isinstance(pipeline, Pipeline) and not chunk.requires_all_columns:
            pipeline.refuse_indicators()
        block, head = pipeline.scaled(rows), empty_head(layer, scales_target=True)
        self._has_rows_to_learn(block, weights, is_fit=True)  # The scaler may output no feature.
        fit_in_epochs(pipeline.layer, head, block, y, weights, epochs)
        self._check_fit(pipeline)
        self._set_state(pipeline)
        return self

    def _check_fit(self, pipeline: AnyPipeline) -> None:
        """Raise an error if the settings do not suit what was learned."""

    def _learn_once(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> Self:
        """For each row in turn: predict it, update the scaler, and step the layer."""
        freeze_after, chunk = self.checked, as_table(X)
        weights = as_weights(sample_weight, chunk.n_rows)
        if not self._has_rows_to_learn(chunk, weights, is_fit=False):
            return self
        pipeline = self._state or self._new_pipeline()
        if isinstance(pipeline, TablePipeline):
            pipeline.learn(self._checked_table(pipeline, chunk), y, classes, weights, freeze_after)
        else:
            block = self._checked_block(pipeline, chunk)
            pipeline.learn(
                block, y, classes, weights, freeze_after, are_dicts=not chunk.requires_all_columns
            )
        self._set_state(pipeline)
        return self

    def _checked_table(self, pipeline: TablePipeline, chunk: Table) -> Table:
        if self._refuses_unlearned(pipeline):
            self._refuse_unlearned(pipeline.scaler, chunk)
        elif pipeline.scaler.frozen:
            columns, table = getattr(self.scaler, "columns", None), pipeline.table_of(chunk)
            _note_late_features(pipeline, table, columns)
            if columns is None and pipeline.scaler.columns:  # As for a block, below.
                return table.with_only(pipeline.features.among(list(table)))
        return chunk

    def _checked_block(self, pipeline: Pipeline, chunk: Table) -> Block:
        block = pipeline.aligned(chunk.select(EVERY_COLUMN), pipeline.features)
        if self._refuses_unlearned(pipeline):
            self._refuse_unlearned(pipeline.scaler, block)
        elif pipeline.scaler.frozen:
            _note_late_features(pipeline, block, getattr(self.scaler, "columns", None))
            if getattr(self.scaler, "columns", None) is None and pipeline.scaler.columns:
                # `train_file` set these columns. The user never asked for others to pass unscaled.
                block = block.select(pipeline.features.schema)
        return block

    def _new_pipeline(self) -> AnyPipeline:
        scaler, layer = copy.deepcopy(self.parts())
        scaler.state = scaler.state if scaler.frozen else scaler.step
        layer.state = layer.state if layer.is_fitted else empty_head(layer, scales_target=True)
        return pipeline_of(scaler, layer)

    def _refuses_unlearned(self, pipeline: AnyPipeline) -> bool:
        """A frozen scaler maps a feature that it never learned to 0, whose weight could not learn.
        That is an error if it was given frozen, and only a note if it was frozen on the way."""
        return pipeline.scaler.frozen and self.scaler is not None and self.scaler.frozen

    def _refuse_unlearned(self, scaler: Transformer, rows: Table | Block) -> None:
        # Unlearned columns may pass unscaled only if the user gave the scaler `columns`.
        mapping, has_columns = (
            scaler.state.function(),
            getattr(self.scaler, "columns", None) is not None,
        )
        if not isinstance(rows, Block):
            return mapping.refuse_unlearned(rows)
        block = rows.select(mapping.inputs.schema) if has_columns else rows
        cast(Affine, mapping).refuse_unlearned_in(block)

    def _decide(self, chunk: Table, *, needs_all: bool) -> Floats:
        if isinstance(pipeline := self.state, TablePipeline):
            return pipeline.scores(chunk, needs_all=needs_all)
        return super()._decide(chunk, needs_all=needs_all)

    def _scores(self, block: Block) -> Floats:
        pipeline = cast(Pipeline, self.state)
        features = pipeline.features
        block = pipeline.scaled(pipeline.aligned(block, features).select(features.schema))
        return pipeline.model.prediction_scores(block, features.match(block, self.layer_).slots)

    def _make_plan(self, keys: Names, learns: bool) -> RowPlan | None:
        if isinstance(pipeline := self.state, TablePipeline):
            return pipeline.plan(keys, learns, self.checked, self._refuses_unlearned(pipeline))
        names: Names = [*keys, *pipeline.imputed(keys)]
        if not learns:
            names = pipeline.features.among(names)
        # At these row counts the path for chunks takes over, to freeze or to check the scaler.
        stops = {self.checked, ROWS_TO_JUDGE}
        return pipeline.plan(keys, names, learns, stops, self._refuses_unlearned(pipeline))

    def _restore(self, saved: Document) -> AnyPipeline:
        for name, kind in ("scaler", Transformer), ("layer", self._layer_kinds):
            is_usable = isinstance(saved[name], kind) and saved[name].is_fitted
            require(is_usable, f"its {name} has learned nothing")
        # An imported scaler may have been unfrozen since its model began.
        make = TablePipeline if "renewal" in saved else pipeline_of
        pipeline = make(saved["scaler"], saved["layer"])
        pipeline.restore(saved)
        pipeline.check_parts(compares_names=self._has_one_set_of_features(pipeline))
        return pipeline

    def _has_one_set_of_features(self, pipeline: AnyPipeline) -> bool:
        """Tell whether the parts must agree on their features. A scaler that sat out some rows, or
        learned others by itself, may rightly know other features than the layer."""
        if self._refuses_unlearned(pipeline):
            return isinstance(pipeline, Pipeline) and getattr(self.scaler, "columns", None) is None
        scaler_rows = pipeline.scaler.step.rows
        return self.freeze_after is None and scaler_rows == pipeline.rows

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.scaler, Transformer):
            tags.input_tags = self.scaler.__sklearn_tags__().input_tags
        return tags


def pipeline_of(scaler: Transformer, layer: Layer) -> AnyPipeline:
    has_formula = isinstance(scaler, Scaler) and isinstance(scaler.step, AffineStep)
    return Pipeline(scaler, layer) if has_formula else TablePipeline(scaler, layer)


def default_layer(kind: type[Layer], scaler: Transformer) -> Layer:
    """With categories, give `SingleLayer` a penalty, because a rare category would overfit."""
    schema = scaler.checked.schema
    if kind is SingleLayer and (schema.categorical or schema.takes_text):
        return SingleLayer(l2=AUTO, epochs=AUTO, average=True)
    return kind()


def _note_late_features(pipeline: AnyPipeline, block: Table | Block, columns: Names | None) -> None:
    new = pipeline.features.match(block, pipeline.owner).new or ()
    learned = pipeline.scaler.state.features.slots
    if any(name not in learned and (columns is None or name in columns) for name in new):
        # Without the features' names, Python shows this only once however many of them come.
        warnings.warn(
            "the model ignores a feature that first appeared after the scaler was frozen; to learn "
            "it too, raise freeze_after or unfreeze scaler_",
            stacklevel=4,
        )
