"""Training a `ScaledClassifier` on more rows than fit in memory, which come again in each epoch."""

from typing import Any

import numpy as np

from streamscale.arrays import Ints
from streamscale.errors import without_row_number
from streamscale.estimator import set_state, settings_of
from streamscale.inputs.block import Block
from streamscale.models.binary import BinaryModel
from streamscale.models.labels import Labels
from streamscale.models.linear import Batch
from streamscale.models.pipeline import OWNER
from streamscale.models.scaled import ScaledClassifier, parts_of, pipeline_of


class EpochTrainer:
    """Let `scaler` learn the rows and freeze it, `start`, train for each epoch, and `finish`."""

    def __init__(self, model: ScaledClassifier) -> None:
        scaler, layer = parts_of(model)
        self._model, self.pipeline = model, pipeline_of(scaler.clone(), layer.clone())
        self.scaler, self.settings = self.pipeline.scaler, settings_of(self.pipeline.layer)

    def start(self, empty: Block, labels: list[Any], n_rows: int) -> None:
        """Make weights for the columns of an empty block."""
        self.pipeline.tally["rows"] = n_rows
        self._linear = linear = BinaryModel(Labels(labels), self.settings.first_weight)
        self._match = linear.features.match(empty, OWNER)
        linear.start(self._match, self.settings.first_weight)
        self._targets = linear.labels.targets(np.fromiter(labels, dtype=object))

    def prepare(self, scaled: Block, codes: Ints) -> Batch:
        """`codes` are places among the labels. Any thread may call this."""
        return Batch(scaled, self._match.slots, self._targets[codes], None, 0, scaled.n_rows)

    def train(self, batch: Batch, order: Ints) -> None:
        with without_row_number():
            self._linear.train(batch, self._linear.loss, self.settings.optimizer, order)

    def end_epoch(self) -> None:
        self._linear.end_call()

    def finish(self) -> None:
        """Give the model what was learned."""
        set_state(self.pipeline.layer, self._linear)
        set_state(self._model, self.pipeline)
