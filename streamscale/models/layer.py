"""`SingleLayer`: logistic regression on rows that are scaled already."""

from typing import Any, Self

import numpy as np

from streamscale import settings
from streamscale.arrays import Floats
from streamscale.inputs.block import Block, Names
from streamscale.inputs.dispatch import as_chunk
from streamscale.inputs.numbers import as_weights
from streamscale.inputs.rows import RowPlan
from streamscale.models import sgd
from streamscale.models.binary import BinaryModel, LayerSettings
from streamscale.models.classifier import Classifier
from streamscale.models.labels import Labels, as_labels
from streamscale.models.linear import Batch
from streamscale.models.rows import ModelPlan
from streamscale.rollback import Rollback
from streamscale.schema import EVERY_COLUMN
from streamscale.storage import Document


class SingleLayer(Classifier[LayerSettings, BinaryModel]):
    """Logistic regression for any two labels, trained one row at a time.

    z = w.x + b, a = sigmoid(z), and the gradient is (a - y) x. A missing value contributes 0.

    Parameters
    ----------
    learning_rate : The size of a step.
    optimizer : "adagrad", which shrinks each weight's steps as it learns, or the constant "sgd".
    l2 : Adds l2 * w to the gradient of each weight whose feature is neither 0 nor missing.
    init : The first weights: "zeros" or "ones".
    epochs : How often `fit` visits the rows.
    random_state : Seeds the order of those visits.

    Examples
    --------
    >>> layer = SingleLayer().fit([[-2.0], [-1.0], [1.0], [2.0]], ["no", "no", "yes", "yes"])
    >>> layer.predict([[-0.5], [0.5]]).tolist()
    ['no', 'yes']
    """

    def __init__(
        self,
        *,
        learning_rate: float = 0.3,
        optimizer: str = "adagrad",
        l2: float = 0.0,
        init: str = "zeros",
        epochs: int = 100,
        random_state: int | None = 42,
    ) -> None:
        self.learning_rate = learning_rate
        self.optimizer = optimizer
        self.l2 = l2
        self.init = init
        self.epochs = epochs
        self.random_state = random_state

    def _check_settings(self) -> LayerSettings:
        optimizer = sgd.Optimizer(
            settings.positive("learning_rate", self.learning_rate),
            settings.non_negative("l2", self.l2),
            settings.choice("optimizer", self.optimizer, ("adagrad", "sgd")) == "adagrad",
        )
        seed = self.random_state
        return LayerSettings(
            optimizer,
            first_weight=float(settings.choice("init", self.init, ("zeros", "ones")) == "ones"),
            epochs=settings.whole("epochs", self.epochs, 1),
            seed=None if seed is None else settings.whole("random_state", seed, 0, 2**32 - 1),
        )

    def _layer(self) -> Self:
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, epochs: int | None = None) -> Self:
        """Forget what was learned, and visit the rows in a new random order in each epoch."""
        optimizer, first_weight, usual_epochs, seed = self._settings()
        epochs = usual_epochs if epochs is None else settings.whole("epochs", epochs, 1)
        block = as_chunk(X).select(EVERY_COLUMN)
        weights = as_weights(sample_weight, block.n_rows)
        self._has_rows_to_learn(block, weights, is_fit=True)
        y, counted = as_labels(y, block.n_rows, self), None if weights is None else weights > 0
        model = BinaryModel(Labels().including_all(y, counted), first_weight)
        model.start(match := model.features.match(block, self), first_weight)
        if block.sparse is None:  # The rows are converted once, for all epochs.
            block = Block.of_matrix(block.names, block.row_major(0, block.n_rows))
        batch = Batch(block, match.slots, model.labels.targets(y), weights, 0, block.n_rows)
        random = np.random.RandomState(seed)
        for _ in range(epochs):
            order = random.permutation(block.n_rows).astype(np.int64)
            model.train(batch, model.loss, optimizer, order)
            model.end_call()
        self._set_state(model)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn each row once, in order: all of them or, after an error, none."""
        optimizer, first_weight, *_ = self._settings()
        block = as_chunk(X).select(EVERY_COLUMN)
        weights = as_weights(sample_weight, block.n_rows)
        if self._has_rows_to_learn(block, weights, is_fit=False):
            model = self._state or BinaryModel(Labels(), first_weight)
            match = model.features.match(block, self)
            with Rollback(model.snapshot(match.slots)):
                model.start(match, first_weight)
                for batch in model.batches(block, match.slots, y, classes, weights, self):
                    model.train(batch, model.loss, optimizer)
                model.end_call()
            self._set_state(model)
        return self

    def _scores(self, block: Block) -> Floats:
        model = self._model()
        return model.scores(block, model.features.match(block, self).slots)[:, 0]

    def _make_plan(self, keys: Names, learns: bool) -> RowPlan | None:
        model = self._model()
        names = keys if learns else model.features.among(keys)
        if (match := model.features.match_names(names, self)).new:
            return None
        plan = ModelPlan(keys, names, match.slots, model)
        plan.bind_layer(model, self._settings().optimizer, learns)
        return plan

    def _restore(self, saved: Document) -> BinaryModel:
        return BinaryModel.restored(saved, first_weight=float(self.init == "ones"))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
