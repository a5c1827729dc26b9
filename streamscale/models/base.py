"""Predictions and readings, for scikit-learn and for river, from a model's margins."""

import abc
import math
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from river.base import MiniBatchClassifier

from streamscale.arrays import Floats
from streamscale.errors import CellError, DataError, listing
from streamscale.estimator import Estimator
from streamscale.inputs.block import Block, Chunk
from streamscale.inputs.dispatch import as_chunk
from streamscale.inputs.features import Features
from streamscale.inputs.numbers import as_weight, as_weights
from streamscale.inputs.results import frame_like, series_like
from streamscale.inputs.rows import Row, keys_of
from streamscale.models import sgd
from streamscale.models.labels import as_labels, equals
from streamscale.models.state import LayerState

_State = TypeVar("_State")
_Config = TypeVar("_Config")

_UNMET = (False, True)  # River's classes before any learning.


def sigmoid(z: Floats) -> Floats:
    with np.errstate(under="ignore"):
        decay = np.exp(-np.abs(z))
        return np.where(z >= 0, 1.0, decay) / (1.0 + decay)


class Classifier(Estimator[_State, _Config], MiniBatchClassifier):
    @abc.abstractmethod
    def _layer_of(self, state: _State) -> LayerState: ...

    @abc.abstractmethod
    def _initial_weight(self) -> float: ...

    @abc.abstractmethod
    def _margins(self, block: Block) -> Floats:
        """Return z for each row of a block that holds learned columns only."""

    @abc.abstractmethod
    def _margin_of(self, x: Row, state: _State) -> tuple[float, tuple[Any, ...]]:
        """Return z for one row, and the classes."""

    @abc.abstractmethod
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None
    ) -> Self: ...

    def _features_of(self, state: _State) -> Features:
        return self._layer_of(state).features

    def _layer(self) -> LayerState:
        return self._layer_of(self._learned())

    def _decide(self, chunk: Chunk, *, strict: bool) -> Floats:
        features = self._layer().features
        wanted = None if features.names is None else features.slots
        block = chunk.numbers(chunk.positions_of(wanted))
        is_blank = not (chunk.n_rows or chunk.width)
        if strict and not is_blank and block.names is not None and block.width < features.width:
            present = set(block.names)
            absent = listing(name for name in features.labels() if name not in present)
            raise DataError(f"{self} learned {absent}, which the data does not have")
        return self._margins(block)

    def _labels_for(self, z: Floats) -> NDArray[Any]:
        classes = np.array(_UNMET) if self._state is None else self.classes_
        return classes[np.where(z > 0, -1, 0)]

    def decision_function(self, X: Any) -> Floats:
        """Return z = w.x + b for each row. Columns that were never learned are ignored."""
        self._learned()
        return self._decide(as_chunk(X), strict=True)

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the likelier label of each row."""
        return self._labels_for(self.decision_function(X))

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
        self._layer().labels.including_all(truth)
        right = sum(equals(truth, label) & equals(predicted, label) for label in self.classes_)
        return float(np.average(right, weights=weights))

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """River's name for `partial_fit`."""
        self.partial_fit(X, y, sample_weight=w)

    def _learn_new_label(self, x: Row, y: Any, w: float) -> None:
        """Learn a row as a chunk. That is slow, but a model meets only two labels."""
        keys_of(x)
        try:
            self.partial_fit([x], np.fromiter([y], dtype=object), sample_weight=as_weight(w))
        except CellError as error:
            raise error.at(error.column, None) from None

    def _lenient_margins(self, X: Any) -> Floats:
        chunk = as_chunk(X)
        return np.zeros(chunk.n_rows) if self._state is None else self._decide(chunk, strict=False)

    def predict_many(self, X: Any) -> Any:
        """Return a series of labels. An absent column counts as missing."""
        return series_like(X, self._labels_for(self._lenient_margins(X)))

    def predict_proba_many(self, X: Any) -> Any:
        """Return a frame with a column for each class. An absent column counts as missing."""
        z = self._lenient_margins(X)
        classes = _UNMET if self._state is None else self._layer().labels.classes
        return frame_like(X, {classes[0]: sigmoid(-z)} | {classes[-1]: sigmoid(z)})

    def predict_proba_one(self, x: Row, **kwargs: Any) -> dict[Any, float]:
        """Return the probability of each class. An absent feature counts as missing."""
        state = self._state
        if state is None:
            return dict.fromkeys(_UNMET, 0.5)
        z, classes = self._margin_of(x, state)
        decay = math.exp(-abs(z))
        likely, unlikely = 1.0 / (1.0 + decay), decay / (1.0 + decay)
        if z >= 0:
            return {classes[0]: unlikely, classes[-1]: likely}
        return {classes[0]: likely, classes[-1]: unlikely}

    def predict_one(self, x: Row, **kwargs: Any) -> Any:
        """Return the likelier label. An absent feature counts as missing."""
        state = self._state
        if state is None:
            return _UNMET[0]
        z, classes = self._margin_of(x, state)
        return classes[-1 if z > 0 else 0]

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, sorted. The last is the positive one."""
        return self._layer().labels.array()

    @property
    def w(self) -> Floats:
        """The weights, in the order of `feature_names_in_`."""
        return self._layer().weights()

    @property
    def b(self) -> float:
        """The bias."""
        return float(self._layer().totals[sgd.BIAS])

    @property
    def coef_(self) -> Floats:
        return self.w[None]

    @property
    def intercept_(self) -> Floats:
        return np.array([self.b])

    @property
    def losses(self) -> list[float]:
        """The mean log loss of each epoch or learning call. From 1,024 on, neighbours pool."""
        return [] if self._state is None else self._layer().mean_losses()

    @property
    def w_history(self) -> Floats:
        """The weights at evenly spaced steps from the start, and now: a row for each."""
        layer = self._layer()
        points = layer.path.points
        if layer.steps % layer.path.stride:
            points = [*points, layer.weights()]
        history = np.full((len(points), layer.features.width), self._initial_weight())
        for row, point in zip(history, points, strict=True):
            row[: len(point)] = point
        return history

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
