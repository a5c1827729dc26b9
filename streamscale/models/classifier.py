"""`Classifier`: labels and probabilities, from a model's scores."""

import math
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from river.base import MiniBatchClassifier

from streamscale.arrays import Floats
from streamscale.containers.dispatch import as_table
from streamscale.containers.results import frame_like, series_like
from streamscale.errors import DataError
from streamscale.estimator import State
from streamscale.models.decision import Decision
from streamscale.models.labels import as_labels, checked_label
from streamscale.models.model import Model
from streamscale.table.categories import label_of
from streamscale.table.numbers import as_weight, as_weights
from streamscale.table.rows import Row

_Settings = TypeVar("_Settings")
_State = TypeVar("_State", bound=State)


class Classifier(Model[_Settings, _State], MiniBatchClassifier):
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn each row once, in order. If that fails, the state is unchanged."""
        return self._learn_once(X, y, classes, sample_weight)

    def learn_one(self, x: Row, y: Any, w: float = 1.0) -> None:
        """Learn one row, just as `partial_fit` would."""
        plan = self._plan_for(x, True)
        if type(w) is not float or w != 1.0:
            w = as_weight(w)
        try:
            target = plan.head.labels.target_of[y]
        except (AttributeError, KeyError, TypeError):  # There is no plan, or the label is new.
            target = None
        if target is None or not (w == 0.0 or plan.run(target, w)):
            self._learn_as_chunk(x, y, w)

    def _logits(self, X: Any, *, needs_all: bool) -> tuple[Decision, Floats]:
        scores = self._scores_of(X, needs_all=needs_all)
        return (decision := self.decision), decision.logits(scores)

    def decision_function(self, X: Any) -> Floats:
        """Return z = w.x + b for each row, and for each class if there are more than two. Columns
        that were never learned are ignored."""
        return self._logits(X, needs_all=True)[1]

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the predicted label of each row."""
        decision, logits = self._logits(X, needs_all=True)
        return self.classes_[decision.chosen(logits)]

    def predict_proba(self, X: Any) -> Floats:
        """Return the probabilities of each row, with a column for each of `classes_`."""
        decision, logits = self._logits(X, needs_all=True)
        return decision.probabilities(logits)

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the log probabilities, which stay exact where a probability rounds to 0."""
        decision, logits = self._logits(X, needs_all=True)
        return decision.log_probabilities(logits)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. A label that was never learned counts as wrong."""
        decision, logits = self._logits(X, needs_all=True)
        truth, weights = as_labels(y, len(logits), self), as_weights(sample_weight, len(logits))
        if not len(truth) or (weights is not None and not weights.any()):
            raise DataError("there are no rows to score")
        places = self.head.labels.indices(truth)
        for row in np.flatnonzero(places < 0).tolist():
            checked_label(truth[row], row)
        return float(np.average(places == decision.chosen(logits), weights=weights))

    def predict_many(self, X: Any) -> Any:
        """Return a series of labels, or of None before any learning."""
        if self._state is None:
            return series_like(X, np.full(as_table(X).n_rows, None))
        decision, logits = self._logits(X, needs_all=False)
        return series_like(X, self.classes_[decision.chosen(logits)])

    def predict_proba_many(self, X: Any) -> Any:
        """Return a frame with a column for each class."""
        if self._state is None:
            even, n_rows = self.predict_proba_one({}), as_table(X).n_rows
            return frame_like(X, {label: np.full(n_rows, p) for label, p in even.items()})
        decision, logits = self._logits(X, needs_all=False)
        columns = decision.probabilities(logits).T
        return frame_like(X, dict(zip(decision.classes, columns, strict=True)))

    def _logits_of_row(self, x: Row, options: dict[str, Any]) -> tuple[Decision, Any]:
        """Return one float for two classes, and otherwise a list with one for each."""
        if (plan := self._plan_with_scores(x, options)) is None:
            decision, scores = self.decision, self._scores_as_chunk(x)
        else:
            decision = plan.decision = plan.decision or self.decision
            if not plan.head.has_class_outputs:
                return decision, plan.work.scores.item(0)
            scores = plan.work.scores[None]
        return decision, decision.logits(scores)[0].tolist()

    def predict_proba_one(self, x: Row, **kwargs: Any) -> dict[Any, float]:
        """Return the probability of each class. `strict` overrides the setting of that name."""
        if self._state is None:  # This is what river's own models give.
            return {} if self._multiclass else {False: 0.5, True: 0.5}
        decision, z = self._logits_of_row(x, kwargs)
        classes = decision.classes
        if not decision.is_binary:
            top = max(z)
            total = math.fsum(shares := [math.exp(one - top) for one in z])
            return {label: share / total for label, share in zip(classes, shares, strict=True)}
        decay = math.exp(-abs(z))
        likely, unlikely = 1.0 / (1.0 + decay), decay / (1.0 + decay)
        if z >= 0:
            return {classes[0]: unlikely, classes[-1]: likely}
        return {classes[0]: likely, classes[-1]: unlikely}

    def predict_one(self, x: Row, **kwargs: Any) -> Any:
        """Return the predicted label, or None before any learning. It takes `strict` too."""
        if self._state is None:
            return None
        (classes, is_binary, positive, _, least), z = self._logits_of_row(x, kwargs)
        if not is_binary:
            return classes[z.index(max(z))]
        is_positive = (z if positive else -z) > least
        return classes[positive if is_positive else positive - 1]

    @property
    def decision(self) -> Decision:
        """How it chooses a label from its scores."""
        return self._decision(None, 0.5)

    def _decision(self, positive: Any, threshold: float) -> Decision:
        self.validate()
        classes, seen = self.head.labels.classes, self.head.labels.seen
        is_binary = not self.head.has_class_outputs or len(classes) == 2
        if positive is not None and len(seen) == 1:
            # Only one label has been seen, so `positive` may name the one that is still to come.
            # Until then, the other entry of `classes` stands in for it.
            is_seen = label_of(positive) == label_of(seen[0])
            positive = seen[0] if is_seen else classes[classes.index(seen[0]) - 1]
        return Decision.of(classes, is_binary, positive, threshold)

    @property
    def classes_(self) -> NDArray[Any]:
        """The labels, sorted."""
        return self.head.labels.array()

    @property
    def coef_(self) -> Floats:
        return np.atleast_2d(self.w)

    @property
    def intercept_(self) -> Floats:
        return np.atleast_1d(np.array(self.b))

    def get_metadata_routing(self) -> Any:
        request = super().get_metadata_routing()
        request.partial_fit.add_request(param="classes", alias=True)
        return request

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags

        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        tags.classifier_tags = ClassifierTags(multi_class=self._multiclass)
        return tags
