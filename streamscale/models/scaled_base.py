"""`ScaledModel`: a transformer and a layer as one model, which takes raw rows."""

import copy
from collections.abc import Hashable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from streamscale import settings
from streamscale.arrays import Floats
from streamscale.containers.dispatch import as_table
from streamscale.errors import SettingsError
from streamscale.estimator import Estimator
from streamscale.models.layer import Layer
from streamscale.models.model import Model
from streamscale.models.pipeline.base import AnyLayer, Freezing, Pipeline
from streamscale.models.pipeline.fused import FusedPipeline
from streamscale.models.pipeline.missing import impute_where_uncentered, zero_keepers
from streamscale.models.pipeline.snapshot import SnapshotPipeline
from streamscale.models.training.trainer import fit_in_memory
from streamscale.rollback import Rollback
from streamscale.scalers.base import Scaler
from streamscale.scalers.formula import AffineStep
from streamscale.scalers.standard import StandardScaler
from streamscale.steps.function import Function
from streamscale.steps.misspelling import refuse_misspelt
from streamscale.steps.transformer import Transformer
from streamscale.storage import Document, require
from streamscale.table.cleaning import Cleaning
from streamscale.table.numbers import as_weights
from streamscale.table.rows import RowPlan
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table


class ScaledModel(Model[int, Pipeline]):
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
        is_strict = self.strict is not None and settings.flag("strict", self.strict)
        if not is_strict and self.layer is not None and self.layer.strict:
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
        if self.scaler is not None:
            self.scaler.checked.check_table(f"the input of a {self}")
        return self.scaler or StandardScaler(), self.layer or self._layer_kinds[0]()

    def _layer(self) -> AnyLayer:
        return self.state.layer

    @property
    def schema(self) -> Schema:
        return self.state.schema

    @property
    def target_name(self) -> str | None:
        return self.state.target

    def function(self) -> Function:
        return self.state.function()

    def transformer(self) -> Transformer | None:
        return None if self._state is None else self._state.scaler

    def cleaning(self) -> Cleaning:
        return (self.transformer() or self.parts()[0]).cleaning()

    def _slopes(self) -> dict[Hashable, float]:
        return self.function().slopes()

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
        """Forget what was learned, fit the scaler on the rows, then fit the layer."""
        pipeline = self.new_pipeline()
        table = pipeline.admitted(pipeline.cleaned(given := as_table(X)))
        weights = as_weights(sample_weight, table.n_rows)
        self._has_rows_to_learn(table, weights, is_fit=True)
        pipeline.fit_scaler(table, weights, self._freezing())
        self._heed_absent_keys(pipeline, given, Rollback())
        block = pipeline.scaled(table)
        self._has_rows_to_learn(block, weights, is_fit=True)  # The scaler may output no feature.
        fit_in_memory(pipeline.layer, pipeline.head, block, pipeline.targets(y), weights, epochs)
        pipeline.note_gaps(table, weights)
        self._check_fit(pipeline)
        self._set_state(pipeline)
        return self

    def _check_fit(self, pipeline: Pipeline) -> None:
        """Raise an error if the settings do not suit what was learned."""

    def _learn_once(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> Self:
        """For each row in turn: predict it, update the scaler, and step the layer."""
        freezing, table = self._freezing(), as_table(X)
        weights = as_weights(sample_weight, table.n_rows)
        if self._has_rows_to_learn(table, weights, is_fit=False):
            if self._state is None:
                self._refuse_misspelt_columns(table)
            pipeline = self._state or self._continued_pipeline()
            with Rollback() as rollback:
                self._heed_absent_keys(pipeline, table, rollback)
                pipeline.learn(
                    pipeline.cleaned(table), pipeline.targets(y), classes, weights, freezing
                )
            self._set_state(pipeline)
        return self

    def _refuse_misspelt_columns(self, first: Table) -> None:
        """The layer gets only the scaler's columns, so a wrong name would lose its feature."""
        scaler = self.parts()[0]
        if first.names is not None and not scaler.is_fitted:
            others = [name for name in first if not scaler.schema.is_used(name)]
            scaler.schema.refuse_misspelt(first.names, others, str(scaler))
            is_whole = first.requires_all_columns and not first.is_selection
            refuse_misspelt(scaler.checked, first, is_fit=is_whole)

    def _heed_absent_keys(self, pipeline: Pipeline, table: Table, rollback: Rollback) -> None:
        scalers = zero_keepers(pipeline.scaler, self.scaler)
        if scalers and pipeline.has_absent_keys(table):
            for scaler in scalers:
                rollback.add(partial(setattr, scaler, "impute", True))
                scaler.impute = False

    def new_pipeline(self) -> Pipeline:
        """Return a pipeline that has learned nothing, other than what a frozen scaler knows."""
        scaler, layer = self.parts()
        impute_where_uncentered(scaler := scaler.clone())
        return self._pipeline_of(scaler, layer.clone())

    def _continued_pipeline(self) -> Pipeline:
        """Return a pipeline that goes on from whatever the given parts have learned."""
        scaler, layer = copy.deepcopy(self.parts())
        impute_where_uncentered(scaler)
        scaler.state = scaler.state if scaler.frozen else scaler.step
        return self._pipeline_of(scaler, layer)

    def _pipeline_of(self, scaler: Transformer, layer: Layer, *, may_fuse: bool = True) -> Pipeline:
        if not layer.is_fitted:
            layer.state = layer.empty_head()
        is_affine = isinstance(scaler, Scaler) and isinstance(scaler.step, AffineStep)
        if may_fuse and is_affine and scaler.checked.schema.time is None:
            return FusedPipeline(scaler, layer, str(self))
        return SnapshotPipeline(scaler, layer, str(self))

    def _freezing(self) -> Freezing:
        return Freezing(self.checked, self.scaler is not None and self.scaler.frozen)

    def _scores(self, table: Table, *, needs_all: bool) -> Floats:
        return self.state.scores(self.state.cleaned(table), needs_all=needs_all)

    def _make_plan(self, keys: Names, learns: bool) -> RowPlan | None:
        pipeline = self.state
        if learns and pipeline.features.never_missing:  # The path for tables clears that.
            return None
        would_change = learns and zero_keepers(pipeline.scaler, self.scaler)
        if would_change and pipeline.has_absent_keys(as_table(dict.fromkeys(keys))):
            return None
        return pipeline.plan(keys, learns, self._freezing())

    def _restore(self, saved: Document) -> Pipeline:
        for name, kind in ("scaler", Transformer), ("layer", self._layer_kinds):
            is_usable = isinstance(saved[name], kind) and saved[name].is_fitted
            require(is_usable, f"its {name} has learned nothing")
        # An imported scaler may have been unfrozen since its model began.
        pipeline = self._pipeline_of(
            saved["scaler"], saved["layer"], may_fuse="renewal" not in saved
        )
        pipeline.restore(saved)
        pipeline.check_parts(self._freezing())
        return pipeline

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.scaler, Transformer):
            tags.input_tags = self.scaler.__sklearn_tags__().input_tags
        return tags
