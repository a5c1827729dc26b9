"""The model that `train_file` is to train: a new one, or a copy of one that goes on learning."""

import copy
from typing import Any, NamedTuple

from streamscale.errors import DataError, SettingsError
from streamscale.jobs import common
from streamscale.jobs.predict import model_of
from streamscale.models.head import Head
from streamscale.models.layer import empty_head
from streamscale.models.scaled import ScaledClassifier
from streamscale.models.scaled_base import AnyPipeline, ScaledModel, pipeline_of
from streamscale.models.tables import TablePipeline
from streamscale.models.tasks import model_for, task_of, with_decision
from streamscale.table.block import Block


class Trainee(NamedTuple):
    """The model gets its state only from `finish`. Until then, the pipeline and the head learn."""

    model: ScaledModel
    pipeline: AnyPipeline
    head: Head

    @classmethod
    def new(cls, task: str | None, scaler: Any, layer: Any, **decision: Any) -> "Trainee":
        scaler = None if scaler is None else common.scaler_of(scaler)
        model = model_for(task, scaler, layer, **decision)
        scaler, layer = model.parts()
        pipeline = pipeline_of(scaler.clone(), layer.clone())
        return cls(model, pipeline, empty_head(layer, scales_target=True))

    @classmethod
    def continuing(cls, task: str | None, saved: Any, **decision: Any) -> "Trainee":
        """The scaler is frozen, because the weights are meant for the features as it makes them."""
        if not isinstance(model := copy.deepcopy(model_of(saved)), ScaledModel):
            raise DataError(
                f"a {model} without a scaler cannot be updated from a file; "
                "give --update a model that train has saved"
            )
        pipeline = with_decision(model, decision).state
        if task not in (None, own := task_of(pipeline.layer)):
            raise SettingsError(f"the model to update is for --task {own}; leave out --task")
        if isinstance(model, ScaledClassifier):
            model.decision  # noqa: B018 - it refuses a positive label that is none of the classes.
        pipeline.scaler.freeze()
        return cls(model, pipeline, pipeline.model)

    def start(self, empty: Block) -> Any:
        """Give the head weights for the columns of a block with no rows, and return their slots."""
        first_weight = self.pipeline.layer.checked.first_weight
        if isinstance(self.pipeline, TablePipeline) and self.head.history.steps:
            # A streaming model's features lag behind its scaler until that is frozen.
            self.head.rearrange(empty.names or (), 0.0)
            self.pipeline.earlier = None
        self.head.start(match := self.head.features.match(empty, self.model), first_weight)
        return match.slots

    def finish(self, target: str, n_rows: int) -> None:
        model, pipeline = self.model, self.pipeline
        pipeline.tally["rows"] += n_rows
        pipeline.target = target
        pipeline.layer.state = self.head
        model.state = pipeline
        if isinstance(model, ScaledClassifier) and model.positive is not None:
            model.positive = model.positive_  # The command line gave it as text.
