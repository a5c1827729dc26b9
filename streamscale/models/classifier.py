"""`Classifier`, the base class of the models: predictions and attributes, from their scores."""

import abc
import math
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from river.base import MiniBatchClassifier

from streamscale.arrays import Floats, Ints
from streamscale.errors import DataError, listing, without_row_number
from streamscale.estimator import Estimator, State, features_of, fitted_state, settings_of
from streamscale.inputs.block import Block, Chunk
from streamscale.inputs.dispatch import as_chunk
from streamscale.inputs.numbers import as_weight, as_weights
from streamscale.inputs.results import frame_like, series_like
from streamscale.inputs.rows import Row, keys_of
from streamscale.models.binary import BinaryModel, LayerSettings
from streamscale.models.history import History
from streamscale.models.labels import as_labels, equals
from streamscale.models.losses import SMALLEST_PROBABILITY, sigmoid
from streamscale.saving import Saveable
from streamscale.schema import Schema

_Settings = TypeVar("_Settings")
_State = TypeVar("_State", bound=State)

_RIVERS_CLASSES = (False, True)  # River expects these two probabilities before any learning.


class Classifier(Saveable[_Settings, _State], MiniBatchClassifier):
    """A subclass gives the score z = w.x + b of chunks, and a `ModelPlan` for dict rows."""

    @abc.abstractmethod
    def _layer(self) -> Estimator[LayerSettings, BinaryModel]:
        """Return the estimator that holds the weights."""

    def _model(self) -> BinaryModel:
        return fitted_state(self._layer())

    @abc.abstractmethod
    def _scores(self, block: Block) -> Floats:
        """Return z for each row of a block that holds learned columns only."""

    @abc.abstractmethod
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self: ...

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """River's name for `partial_fit`."""
        self.partial_fit(X, y, sample_weight=w)

    def learn_one(self, x: Row, y: Any, w: float = 1.0) -> None:
        """Learn one row, just as `partial_fit` would."""
        plan = self._plan_for(x, True)
        if type(w) is not float or w != 1.0:
            w = as_weight(w)
        try:
            target = plan.labels.target_of[y]
        except (AttributeError, KeyError, TypeError):  # There is no plan, or the label is new.
            target = None
        if target is None or not (w == 0.0 or plan.run(target, w)):
            keys_of(x)
            with without_row_number():
                self.partial_fit([x], np.fromiter([y], dtype=object), sample_weight=w)

    def _decide(self, chunk: Chunk, *, strict: bool) -> Floats:
        features = features_of(self)
        block, has_data = chunk.select(features.schema), chunk.n_rows or chunk.width
        if strict and has_data and block.names is not None and block.width < features.width:
            present = set(block.names)
            absent = listing(name for name in features.labels() if name not in present)
            raise DataError(f"{self} learned {absent}, which the data does not have")
        return self._scores(block)

    def decision_function(self, X: Any) -> Floats:
        """Return z = w.x + b for each row. Columns that were never learned are ignored."""
        fitted_state(self)
        return self._decide(as_chunk(X), strict=True)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the likelier label of each row."""
        return self._labels_for(self.decision_function(X))

    def _labels_for(self, z: Floats) -> NDArray[Any]:
        return self.classes_[np.where(z > 0, -1, 0)]

    def predict_proba(self, X: Any) -> Floats:
        """Return the probabilities of each row, with a column for each of `classes_`."""
        z = self.decision_function(X)
        return np.column_stack([sigmoid(-z), sigmoid(z)][-len(self.classes_) :])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy."""
        predicted = self.predict(X)
        truth = as_labels(y, len(predicted), self)
        weights = as_weights(sample_weight, len(predicted))
        if not len(truth) or (weights is not None and not weights.any()):
            raise DataError("there are no rows to score")
        self._model().labels.including_all(truth)
        right = sum(equals(truth, label) & equals(predicted, label) for label in self.classes_)
        return float(np.average(right, weights=weights))

    def predict_many(self, X: Any) -> Any:
        """Return a series of labels, or of None before any learning. An absent column counts as
        missing."""
        chunk = as_chunk(X)
        if self._state is None:
            return series_like(X, np.full(chunk.n_rows, None))
        return series_like(X, self._labels_for(self._decide(chunk, strict=False)))

    def predict_proba_many(self, X: Any) -> Any:
        """Return a frame with a column for each class. An absent column counts as missing."""
        chunk = as_chunk(X)
        z, classes = np.zeros(chunk.n_rows), _RIVERS_CLASSES
        if self._state is not None:
            z, classes = self._decide(chunk, strict=False), self._model().labels.classes
        return frame_like(X, {classes[0]: sigmoid(-z)} | {classes[-1]: sigmoid(z)})

    def _decide_one(self, x: Row) -> tuple[float, tuple[Any, ...]]:
        plan = self._plan_for(x, False)
        if plan is not None and plan.run():
            return plan.work.scores.item(0), plan.labels.classes
        with without_row_number():
            return self._decide(as_chunk([x]), strict=False).item(), self._model().labels.classes

    def predict_proba_one(self, x: Row, **kwargs: Any) -> dict[Any, float]:
        """Return the probability of each class. An absent feature counts as missing."""
        z, classes = (0.0, _RIVERS_CLASSES) if self._state is None else self._decide_one(x)
        decay = math.exp(-abs(z))
        likely, unlikely = 1.0 / (1.0 + decay), decay / (1.0 + decay)
        if z >= 0:
            return {classes[0]: unlikely, classes[-1]: likely}
        return {classes[0]: likely, classes[-1]: unlikely}

    def predict_one(self, x: Row, **kwargs: Any) -> Any:
        """Return the likelier label, or None before any learning. An absent feature counts as
        missing."""
        if self._state is None:
            return None
        z, classes = self._decide_one(x)
        return classes[-1 if z > 0 else 0]

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, sorted. The last is the positive one."""
        return self._model().labels.array()

    @property
    def w(self) -> Floats:
        """The weights, in the order of the layer's `feature_names_in_`."""
        return np.array(self._model().coef[0])

    @property
    def b(self) -> float:
        """The bias."""
        return float(self._model().weights.intercept[0])

    @property
    def coef_(self) -> Floats:
        return self.w[None]

    @property
    def intercept_(self) -> Floats:
        return np.array([self.b])

    @property
    def losses(self) -> list[float]:
        """The mean log loss of each epoch or call. From 1,024 on, pairs are averaged."""
        return [] if self._state is None else self._model().history.mean_losses()

    @property
    def w_history(self) -> Floats:
        """The weights at evenly spaced steps from the start, and now: a row for each."""
        history = self._model().history
        points = history.points(0)
        if history.steps % 2**history.path_halvings:
            points.append(self.w)
        path = np.full((len(points), len(self.w)), settings_of(self._layer()).first_weight)
        for row, point in zip(path, points, strict=True):
            row[: len(point)] = point
        return path

    def get_metadata_routing(self) -> Any:
        """Ask for `sample_weight`, where scikit-learn's metadata routing is turned on."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=str(self))
        for method in (request.fit, request.partial_fit, request.score):
            method.add_request(param="sample_weight", alias=True)
        request.partial_fit.add_request(param="classes", alias=True)
        return request

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        tags.classifier_tags = ClassifierTags(multi_class=False)
        tags.target_tags.required = True
        return tags


def history_of(model: Classifier[Any, Any]) -> History:
    history: History = fitted_state(getattr(model, "layer_", model)).history
    return history


class Predictions(NamedTuple):
    """The columns that a model adds to the rows of a file or a topic."""

    prediction: NDArray[Any]
    probability: Floats  # Of the positive label.


def needs_of(model: Classifier[Any, Any]) -> Schema:
    """Return the columns that a file or a topic must deliver to a model."""
    state = fitted_state(model)
    schema: Schema = state.needs if hasattr(state, "needs") else state.features.schema
    return schema


def predictions_of(model: Classifier[Any, Any], chunk: Chunk) -> Predictions:
    z = model.decision_function(chunk)
    return Predictions(model.classes_[np.where(z > 0, -1, 0)], sigmoid(z))


def confusion_and_loss(
    model: Classifier[Any, Any], block: Block, truth: Ints
) -> tuple[Ints, float]:
    """Return the confusion matrix and the summed log loss, given each row's index in `classes_`."""
    z = model.decision_function(block)
    confusion = np.bincount(2 * truth + (z > 0), minlength=4).reshape(2, 2)
    likelihoods = sigmoid(np.where(truth, z, -z))
    clipped = likelihoods.clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)
    return confusion, float(-np.log(clipped).sum())
