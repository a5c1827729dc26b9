"""`ScaledClassifier`: a scaler and a layer as one model, which takes raw rows."""

import copy
import warnings
from typing import Any, Self, cast

import numpy as np

from streamscale import settings
from streamscale.arrays import Floats
from streamscale.errors import SettingsError
from streamscale.estimator import (
    Estimator,
    features_of,
    fitted_state,
    set_state,
    settings_of,
    state_of,
)
from streamscale.inputs.block import Block, Chunk, Names
from streamscale.inputs.dispatch import as_chunk
from streamscale.inputs.features import Features
from streamscale.inputs.numbers import as_weights
from streamscale.inputs.rows import RowPlan
from streamscale.inputs.table import Table
from streamscale.models.binary import BinaryModel
from streamscale.models.classifier import Classifier
from streamscale.models.labels import Labels
from streamscale.models.layer import SingleLayer
from streamscale.models.pipeline import Pipeline, rows_until_count
from streamscale.models.tables import TablePipeline
from streamscale.scalers.base import Scaler
from streamscale.scalers.standard import StandardScaler
from streamscale.schema import EVERY_COLUMN
from streamscale.storage import Document, require, saved_count, saved_floats
from streamscale.transformers.base import Transformer
from streamscale.transformers.state import current_state, mapping_of


class ScaledClassifier(Classifier[int, Pipeline | TablePipeline]):
    """A scaler and a `SingleLayer` as one model, so that every row is scaled as in training.

    It learns on copies of its parts, `scaler_` and `layer_`, and saves as one file.

    Parameters
    ----------
    scaler : Any streamscale transformer, such as a `Preprocessor`. `StandardScaler()` by default.
        If it is frozen, it is used as it is.
    layer : `SingleLayer()` by default.
    freeze_after : Freeze the scaler after this many rows.

    Examples
    --------
    >>> model = ScaledClassifier()
    >>> for seconds in range(100):
    ...     model.learn_one({"time": 1.7e9 + seconds % 10}, seconds % 10 >= 5)
    >>> model.predict_one({"time": 1.7e9 + 8})
    True
    """

    def __init__(
        self,
        scaler: Transformer | None = None,
        layer: SingleLayer | None = None,
        *,
        freeze_after: int | None = None,
    ) -> None:
        self.scaler = scaler
        self.layer = layer
        self.freeze_after = freeze_after

    def _check_settings(self) -> int:
        """Return the row after which the scaler freezes, or 0."""
        for name, kind in (("scaler", Transformer), ("layer", SingleLayer)):
            part = getattr(self, name)
            if part is not None and not isinstance(part, kind):
                raise SettingsError(
                    f"{name} must be a streamscale {kind.__name__} or None, got {part!r}"
                )
        if self.freeze_after is None:
            return 0
        return settings.whole("freeze_after", self.freeze_after, 1)

    def _nested(self, name: str) -> Estimator[Any, Any]:
        if name not in ("scaler", "layer"):
            return super()._nested(name)
        part = parts_of(self)[0] if name == "scaler" else parts_of(self)[1]
        setattr(self, name, part)  # A default part must be kept, now that it will differ.
        return part

    def _layer(self) -> SingleLayer:
        return self.layer_

    @property
    def scaler_(self) -> Transformer:
        """The scaler that has learned."""
        return fitted_state(self).scaler

    @property
    def layer_(self) -> SingleLayer:
        """The layer that has learned. It expects scaled rows."""
        return fitted_state(self).layer

    @property
    def running_accuracy_(self) -> float:
        """The accuracy on rows learned in streaming, each predicted before it was learned."""
        return self._running_mean("metric")

    @property
    def running_log_loss_(self) -> float:
        """The mean log loss of those same predictions. Both are NaN after `fit`."""
        return self._running_mean("loss")

    def _running_mean(self, name: str) -> float:
        sums = fitted_state(self).tally[0]
        return float(sums[name] / sums["weight"]) if sums["weight"] else np.nan

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, epochs: int | None = None) -> Self:
        """Forget what was learned, fit the scaler on the rows, then run the layer's epochs."""
        scaler, layer = parts_of(self)
        pipeline, chunk = pipeline_of(scaler.clone(), layer.clone()), as_chunk(X)
        rows: Any
        if isinstance(pipeline, TablePipeline):
            rows, chunk = pipeline.add_columns(chunk)
        else:
            rows = chunk = pipeline.aligned(chunk.select(EVERY_COLUMN), Features(), imputes=False)
        weights = as_weights(sample_weight, chunk.n_rows)
        self._has_rows_to_learn(chunk, weights, is_fit=True)
        n_rows = chunk.n_rows if weights is None else np.count_nonzero(weights)
        pipeline.tally["rows"], freeze_after = n_rows, self._settings()
        if scaler.frozen:
            self._refuse_unlearned(scaler, rows)
        elif 0 < freeze_after <= n_rows:
            stop = rows_until_count(freeze_after, weights)
            first = (
                chunk.rows(0, stop)
                if isinstance(chunk, Block)
                else Table.of(chunk).take(slice(stop))
            )
            pipeline.scaler.fit(first, sample_weight=None if weights is None else weights[:stop])
            pipeline.scaler.freeze()
        else:
            pipeline.scaler.fit(chunk, sample_weight=weights)
        pipeline.layer.fit(pipeline.scaled(rows), y, weights, epochs=epochs)
        self._set_state(pipeline)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """For each row in turn: predict it, update the scaler, and step the layer."""
        freeze_after, chunk = self._settings(), as_chunk(X)
        weights = as_weights(sample_weight, chunk.n_rows)
        if not self._has_rows_to_learn(chunk, weights, is_fit=False):
            return self
        pipeline = self._state or self._new_pipeline()
        if isinstance(pipeline, TablePipeline):
            pipeline.learn(self._checked_table(pipeline, chunk), y, classes, weights, freeze_after)
        else:
            pipeline.learn(self._checked_block(pipeline, chunk), y, classes, weights, freeze_after)
        self._set_state(pipeline)
        return self

    def _checked_table(self, pipeline: TablePipeline, chunk: Chunk) -> Chunk:
        if self._refuses_unlearned(pipeline):
            self._refuse_unlearned(pipeline.scaler, Table.of(chunk))
        elif pipeline.scaler.frozen:
            columns, table = getattr(self.scaler, "columns", None), pipeline.table_of(chunk)
            _warn_of_late_features(pipeline, table, columns)
            if columns is None and pipeline.scaler.columns:  # As for a block, below.
                return table.with_only(pipeline.features.among(list(table)))
        return chunk

    def _checked_block(self, pipeline: Pipeline, chunk: Chunk) -> Block:
        block = pipeline.aligned(chunk.select(EVERY_COLUMN), pipeline.features)
        if self._refuses_unlearned(pipeline):
            self._refuse_unlearned(pipeline.scaler, block)
        elif pipeline.scaler.frozen:
            _warn_of_late_features(pipeline, block, getattr(self.scaler, "columns", None))
            if getattr(self.scaler, "columns", None) is None and pipeline.scaler.columns:
                # `train_file` set these columns. The user never asked for others to pass unscaled.
                block = block.select(pipeline.features.schema)
        return block

    def _new_pipeline(self) -> Pipeline | TablePipeline:
        scaler, layer = copy.deepcopy(parts_of(self))
        set_state(scaler, fitted_state(scaler) if scaler.frozen else current_state(scaler))
        set_state(layer, state_of(layer) or BinaryModel(Labels(), settings_of(layer).first_weight))
        return pipeline_of(scaler, layer)

    def _refuses_unlearned(self, pipeline: Pipeline | TablePipeline) -> bool:
        """A frozen scaler maps a feature that it never learned to 0, whose weight could not learn.
        That is an error if it was given frozen, and a warning if it was frozen later."""
        return pipeline.scaler.frozen and self.scaler is not None and self.scaler.frozen

    def _refuse_unlearned(self, scaler: Transformer, rows: Chunk) -> None:
        # Other columns are meant to pass only if the user named the scaler's own.
        mapping, has_columns = mapping_of(scaler), getattr(self.scaler, "columns", None) is not None
        is_chosen = has_columns and isinstance(rows, Block)
        mapping.refuse_unlearned(rows.select(mapping.inputs.schema) if is_chosen else rows)

    def _decide(self, chunk: Chunk, *, strict: bool) -> Floats:
        if isinstance(pipeline := fitted_state(self), TablePipeline):
            return pipeline.scores(chunk, strict=strict)
        return super()._decide(chunk, strict=strict)

    def _scores(self, block: Block) -> Floats:
        pipeline = cast(Pipeline, fitted_state(self))
        features = pipeline.features
        block = pipeline.scaled(pipeline.aligned(block, features).select(features.schema))
        return pipeline.model.scores(block, features.match(block, self.layer_).slots)[:, 0]

    def _make_plan(self, keys: Names, learns: bool) -> RowPlan | None:
        if isinstance(pipeline := fitted_state(self), TablePipeline):
            return None
        names: Names = [*keys, *pipeline.imputed(keys)]
        if not learns:
            names = pipeline.features.among(names)
        return pipeline.plan(
            keys, names, learns, self._settings(), self._refuses_unlearned(pipeline)
        )

    def _restore(self, saved: Document) -> Pipeline | TablePipeline:
        for name, kind in ("scaler", Transformer), ("layer", SingleLayer):
            is_usable = isinstance(saved[name], kind) and state_of(saved[name])
            require(is_usable, f"its {name} has learned nothing")
        pipeline = pipeline_of(saved["scaler"], saved["layer"])
        if isinstance(pipeline, TablePipeline):
            pipeline.restore(saved)
        pipeline.tally[0] = saved_count(saved, "rows"), *saved_floats(saved, "running", 3)
        return pipeline

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.scaler, Transformer):
            tags.input_tags = self.scaler.__sklearn_tags__().input_tags
        return tags


def pipeline_of(scaler: Transformer, layer: SingleLayer) -> Pipeline | TablePipeline:
    return Pipeline(scaler, layer) if isinstance(scaler, Scaler) else TablePipeline(scaler, layer)


def parts_of(model: ScaledClassifier) -> tuple[Transformer, SingleLayer]:
    """Return the scaler and the layer that a model starts from."""
    settings_of(model)
    return model.scaler or StandardScaler(), model.layer or SingleLayer()


def _warn_of_late_features(
    pipeline: Pipeline | TablePipeline, block: Chunk, columns: Names | None
) -> None:
    new = pipeline.features.match(block, "ScaledClassifier").new or ()
    learned = features_of(pipeline.scaler).slots
    if any(name not in learned and (columns is None or name in columns) for name in new):
        # Without the features' names, Python shows this only once however many of them come.
        warnings.warn(
            "a feature first appeared after the scaler was frozen, so it is scaled to 0 and its "
            "weight cannot learn; raise freeze_after, unfreeze scaler_, or leave the feature out",
            stacklevel=4,
        )
