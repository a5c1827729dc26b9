"""The models for rows that are scaled already, which differ only in their kind of target."""

from typing import Any, Self

import numpy as np

from streamscale.arrays import Floats
from streamscale.containers.dispatch import as_table
from streamscale.errors import CellError, brief
from streamscale.models.binary import BinaryModel
from streamscale.models.classifier import Classifier
from streamscale.models.epochs import Epochs
from streamscale.models.head import Head
from streamscale.models.labels import Labels, as_labels
from streamscale.models.linear import Batch
from streamscale.models.model import Model
from streamscale.models.multiclass import MulticlassModel
from streamscale.models.regression import RegressionModel
from streamscale.models.regressor import Regressor
from streamscale.models.rows import ModelPlan
from streamscale.models.settings import LayerSettings, checked_epochs
from streamscale.rollback import Rollback
from streamscale.storage import Document
from streamscale.table.block import Block
from streamscale.table.numbers import as_weights
from streamscale.table.rows import RowPlan
from streamscale.table.schema import EVERY_COLUMN, Names


class Layer(Model[LayerSettings, Head]):
    def __init__(
        self,
        *,
        learning_rate: float = 0.3,
        optimizer: str = "adagrad",
        l2: float | str = "auto",
        init: str = "zeros",
        epochs: int | str = "auto",
        random_state: int | None = 42,
        average: bool = True,
        strict: bool = False,
    ) -> None:
        self.learning_rate = learning_rate
        self.optimizer = optimizer
        self.l2 = l2
        self.init = init
        self.epochs = epochs
        self.random_state = random_state
        self.average = average
        self.strict = strict

    def _check_settings(self) -> LayerSettings:
        return LayerSettings.of(self)

    def _layer(self) -> Self:
        return self

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, epochs: int | str | None = None
    ) -> Self:
        """Forget what was learned, and visit the rows in a new random order in each epoch."""
        head, block = empty_head(self), as_table(X).select(EVERY_COLUMN)
        weights = as_weights(sample_weight, block.n_rows)
        self._has_rows_to_learn(block, weights, is_fit=True)
        # Constant steps on raw features are the textbook's case for scaling, so they run as asked.
        is_textbook = isinstance(self, SingleLayer) and not self.checked.optimizer.adagrad
        fit_in_epochs(self, head, block, y, weights, epochs, may_diverge=is_textbook)
        return self

    def _learn_once(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> Self:
        optimizer, first_weight, *_ = self.checked
        block = as_table(X).select(EVERY_COLUMN)
        weights = as_weights(sample_weight, block.n_rows)
        if self._has_rows_to_learn(block, weights, is_fit=False):
            head = self._state or empty_head(self)
            match = head.features.match(block, self)
            with Rollback(head.snapshot(match.slots)):
                head.start(match, first_weight)
                for batch in head.batches(block, match.slots, y, classes, weights, self):
                    head.train(batch, head.loss(optimizer), optimizer)
                head.end_call()
            self._set_state(head)
        return self

    def _scores(self, block: Block) -> Floats:
        head = self.head
        return head.prediction_scores(block, head.features.match(block, self).slots)

    def _make_plan(self, keys: Names, learns: bool) -> RowPlan | None:
        head = self.head
        names = keys if learns else head.features.among(keys)
        if (match := head.features.match_names(names, self)).new:
            return None
        plan = ModelPlan(keys, names, match.slots, head)
        plan.bind_layer(self.checked.optimizer, learns)
        return plan

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class SingleLayer(Layer, Classifier[LayerSettings, Head]):
    """Logistic regression for any two labels, trained one row at a time.

    z = w.x + b, a = sigmoid(z), and the gradient is (a - y) x. A missing value contributes 0.

    Parameters
    ----------
    learning_rate : The size of a step.
    optimizer : "adagrad", which shrinks each weight's steps as it learns, or the constant "sgd".
    l2 : Adds l2 * w to the gradient of each weight whose feature is neither 0 nor missing. With
        "auto", `fit` has the penalty of scikit-learn's LogisticRegression instead.
    init : The first weights: "zeros" or "ones".
    epochs : How many passes `fit` makes over the rows. "auto" takes more epochs for fewer rows.
    random_state : The seed by which the rows are shuffled before each pass.
    average : Have `fit` end with the mean of the weights over the later half of its steps.
    strict : Refuse to predict for a row that lacks a feature.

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
        l2: float | str = 0.0,
        init: str = "zeros",
        epochs: int | str = 100,
        random_state: int | None = 42,
        average: bool = False,
        strict: bool = False,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate,
            optimizer=optimizer,
            l2=l2,
            init=init,
            epochs=epochs,
            random_state=random_state,
            average=average,
            strict=strict,
        )

    def _restore(self, saved: Document) -> Head:
        return BinaryModel.restored(saved, first_weight=float(self.init == "ones"))


class SoftmaxRegression(Layer, Classifier[LayerSettings, Head]):
    """Logistic regression for up to 1,000 labels, each of which may first appear at any time.

    It has the settings and methods of `SingleLayer`. By default `fit` chooses the number of epochs,
    has the penalty of scikit-learn's LogisticRegression, and averages the later weights.

    Examples
    --------
    >>> layer = SoftmaxRegression().fit([[-2.0], [0.0], [2.0]] * 9, ["low", "mid", "top"] * 9)
    >>> layer.predict([[-1.5], [0.2], [3.0]]).tolist()
    ['low', 'mid', 'top']
    """

    @property
    def _multiclass(self) -> bool:
        return True

    def _restore(self, saved: Document) -> Head:
        return MulticlassModel.restored(saved, first_weight=float(self.init == "ones"))


class LinearRegression(Layer, Regressor[LayerSettings, Head]):
    """Least squares for a target in any units, trained one row at a time on scaled features.

    It has the settings of `SingleLayer`. By default `fit` chooses the number of epochs, has the
    penalty of scikit-learn's Ridge, and averages the later weights. AdaGrad's steps are taken as if
    the target were standardised, and those of "sgd" are the plain (z - y) x.

    Examples
    --------
    >>> layer = LinearRegression(l2=0).fit([[-1.0], [0.0], [1.0]], [4e6, 5e6, 6e6])
    >>> layer.predict([[0.5]]).round().tolist()
    [5500000.0]
    """

    def _restore(self, saved: Document) -> Head:
        return RegressionModel.restored(saved)


def empty_head(layer: Layer, *, scales_target: bool = False) -> Head:
    """Return the state of a layer that has learned nothing."""
    first_weight = layer.checked.first_weight
    if isinstance(layer, LinearRegression):
        return RegressionModel(always_centers=scales_target)
    if isinstance(layer, SoftmaxRegression):
        return MulticlassModel(first_weight)
    return BinaryModel(Labels(), first_weight)


def fit_in_epochs(
    layer: Layer,
    head: Head,
    block: Block,
    y: Any,
    weights: Floats | None,
    epochs: Any,
    *,
    may_diverge: bool = False,
) -> None:
    """Train an empty head on rows in memory, and give it to the layer."""
    settings, y = layer.checked, as_labels(y, block.n_rows, layer)
    if epochs is not None:
        settings = settings._replace(epochs=checked_epochs(epochs))
    if head.has_class_outputs:
        _refuse_fractions(y)
    targets = head.meet_targets(y, weights)
    head.start(match := head.features.match(block, layer), settings.first_weight)
    if block.sparse is None:  # The rows are converted once, for all epochs.
        block = Block.of_matrix(block.names, block.row_major(0, block.n_rows))
    batch = Batch(block, match.slots, targets, weights, 0, block.n_rows)
    count, random = settings.epochs_for(block.n_rows), np.random.RandomState(settings.seed)
    run = Epochs(head, settings, block.n_rows, count)
    for _ in range(count):
        run.train(batch, random.permutation(block.n_rows).astype(np.int64))
        run.end_epoch()
    run.finish(may_diverge=may_diverge)
    layer.state = head


def _refuse_fractions(y: Any) -> None:
    """Such a target is nearly always a number that was meant for a regression."""
    if y.dtype.kind == "f" and len(rows := np.flatnonzero(np.isfinite(y) & (y != np.rint(y)))):
        problem = (
            f"Unknown label type: continuous, such as {brief.repr(y[rows[0]].item())}; predict a "
            "number with LinearRegression, or turn the labels into text"
        )
        raise CellError(problem, None, int(rows[0]))
