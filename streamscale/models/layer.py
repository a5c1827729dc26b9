"""The models for rows that are scaled already, which differ only in their kind of target."""

import abc
from typing import Any, Self

from streamscale.arrays import Floats
from streamscale.containers.dispatch import as_table
from streamscale.models.classifier import Classifier
from streamscale.models.linear.binary import BinaryHead
from streamscale.models.linear.head import Head
from streamscale.models.linear.multiclass import MulticlassHead
from streamscale.models.linear.regression import RegressionHead
from streamscale.models.linear.rows import LayerPlan
from streamscale.models.linear.settings import LayerSettings
from streamscale.models.model import Model
from streamscale.models.pipeline.missing import note_gaps
from streamscale.models.regressor import Regressor
from streamscale.models.training.trainer import fit_in_memory
from streamscale.rollback import Rollback
from streamscale.storage import Document
from streamscale.table.numbers import as_weights
from streamscale.table.rows import RowPlan
from streamscale.table.schema import EVERY_COLUMN, Names
from streamscale.table.table import Table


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
        strict: bool | None = None,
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

    @abc.abstractmethod
    def empty_head(self) -> Head:
        """Return the state of this layer before it has learned anything."""

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, epochs: int | str | None = None
    ) -> Self:
        """Forget what was learned, and find the best weights, or run a number of `epochs`."""
        head, block = self.empty_head(), as_table(X).select(EVERY_COLUMN)
        weights = as_weights(sample_weight, block.n_rows)
        self._has_rows_to_learn(block, weights, is_fit=True)
        # Constant steps on raw features are the textbook's case for scaling, so they run as asked.
        is_textbook = isinstance(self, SingleLayer) and not self.checked.optimizer.adagrad
        fit_in_memory(self, head, block, y, weights, epochs, may_diverge=is_textbook)
        note_gaps(head.features, Table.of_block(block), EVERY_COLUMN, weights)
        self._set_state(head)
        return self

    def _learn_once(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> Self:
        optimizer, first_weight, *_ = self.checked
        block = as_table(X).select(EVERY_COLUMN)
        weights = as_weights(sample_weight, block.n_rows)
        if self._has_rows_to_learn(block, weights, is_fit=False):
            head = self._state or self.empty_head()
            match = head.features.match(block, self)
            with Rollback(head.undo(match.slots)):
                head.features.never_missing = ()
                head.add_features(match, first_weight)
                for examples in head.examples(block, match.slots, y, classes, weights, self):
                    head.train(examples, optimizer)
                head.end_call()
            self._set_state(head)
        return self

    def _scores(self, table: Table, *, needs_all: bool) -> Floats:
        block = self.head.learned_columns(table, self, needs_all=needs_all)
        return self.head.scores(block, self.head.features.match(block, self).slots)

    def _make_plan(self, keys: Names, learns: bool) -> RowPlan | None:
        head = self.head
        names = keys if learns else head.features.among(keys)
        if (match := head.features.match_names(names, self)).new or (
            learns and head.features.never_missing
        ):
            return None
        plan = LayerPlan(keys, names, match.slots, head)
        plan.bind_layer(self.checked.optimizer, learns)
        return plan

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class SingleLayer(Layer, Classifier[LayerSettings, Head]):
    """Logistic regression for any two labels.

    z = w.x + b, a = sigmoid(z), and the gradient is (a - y) x. A missing value contributes 0.
    `fit` finds the optimum. `partial_fit` and `learn_one` take a step of SGD for each row.

    Parameters
    ----------
    learning_rate : The size of a step of SGD.
    optimizer : "adagrad", which shrinks each weight's steps as it learns, or the constant "sgd".
    l2 : With "auto", `fit` has the penalty of scikit-learn's LogisticRegression. A number adds
        l2 * w to the gradient of each weight whose feature is neither 0 nor missing in a row.
    init : The first weights of SGD: "zeros" or "ones".
    epochs : With "auto", `fit` ends at the optimum. With a number, it runs so many epochs of SGD.
    random_state : The seed by which the rows are shuffled before each epoch.
    average : Have epochs of SGD end with the mean of the weights over the later half of the steps.
    strict : Whether to refuse to predict for a row that lacks a feature. By default, a model from
        `fit` does so for the features that were never missing in training.

    Examples
    --------
    >>> layer = SingleLayer().fit([[-2.0], [-1.0], [1.0], [2.0]], ["no", "no", "yes", "yes"])
    >>> layer.predict([[-0.5], [0.5]]).tolist()
    ['no', 'yes']
    """

    def empty_head(self) -> Head:
        return BinaryHead(self.checked.first_weight)

    def _restore(self, saved: Document) -> Head:
        return BinaryHead.restored(saved, first_weight=float(self.init == "ones"))


class SoftmaxRegression(Layer, Classifier[LayerSettings, Head]):
    """Logistic regression for up to 1,000 labels, each of which may first appear at any time.

    It has the settings and methods of `SingleLayer`.

    Examples
    --------
    >>> layer = SoftmaxRegression().fit([[-2.0], [0.0], [2.0]] * 9, ["low", "mid", "top"] * 9)
    >>> layer.predict([[-1.5], [0.2], [3.0]]).tolist()
    ['low', 'mid', 'top']
    """

    @property
    def _multiclass(self) -> bool:
        return True

    def empty_head(self) -> Head:
        return MulticlassHead(self.checked.first_weight)

    def _restore(self, saved: Document) -> Head:
        return MulticlassHead.restored(saved, first_weight=float(self.init == "ones"))


class LinearRegression(Layer, Regressor[LayerSettings, Head]):
    """Least squares for a target in any units.

    It has the settings of `SingleLayer`, and by default `fit` has the penalty of scikit-learn's
    Ridge. AdaGrad's steps are taken as if the target were standardized, and those of "sgd" are the
    plain (z - y) x.

    Examples
    --------
    >>> layer = LinearRegression(l2=0).fit([[-1.0], [0.0], [1.0]], [4e6, 5e6, 6e6])
    >>> layer.predict([[0.5]]).round().tolist()
    [5500000.0]
    """

    def empty_head(self) -> Head:
        return RegressionHead(always_centers=False)

    def _restore(self, saved: Document) -> Head:
        return RegressionHead.restored(saved)
