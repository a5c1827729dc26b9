"""`Regressor`: a number for each row, which is the model's score."""

from typing import Any, Self, TypeVar, cast

import numpy as np
from river.base import MiniBatchRegressor

from streamscale.arrays import Floats
from streamscale.containers.dispatch import as_table
from streamscale.containers.results import series_like
from streamscale.errors import DataError, without_row_number
from streamscale.estimator import State
from streamscale.models.labels import as_labels
from streamscale.models.linear.regression import LARGEST_TARGET, RegressionHead, as_targets
from streamscale.models.model import Model
from streamscale.table.numbers import as_weight, as_weights
from streamscale.table.rows import Row

_Settings = TypeVar("_Settings")
_State = TypeVar("_State", bound=State)

# A target of any other type takes the slow way.
_NUMBERS = frozenset([float, int, np.float64, np.float32, np.int64, np.int32])


class Regressor(Model[_Settings, _State], MiniBatchRegressor):
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn each row once, in order. If that fails, the state is unchanged."""
        return self._learn_once(X, y, None, sample_weight)

    def learn_one(self, x: Row, y: Any, w: float = 1.0) -> None:
        """Learn one row, just as `partial_fit` would."""
        plan = self._plan_for(x, True)
        if type(w) is not float or w != 1.0:
            w = as_weight(w)
        is_plain = type(y) in _NUMBERS and abs(y) <= LARGEST_TARGET
        is_plain = is_plain and plan is not None and (y >= 0 or not plan.head.is_log)
        if not (is_plain and (w == 0.0 or plan.run(float(y), w))):
            self._learn_as_chunk(x, y, w)

    def predict(self, X: Any) -> Floats:
        """Return a prediction for each row. Columns that were never learned are ignored."""
        return self._predictions(self._scores_of(X, needs_all=True))

    def predict_many(self, X: Any) -> Any:
        """Return a series of predictions, which are 0 before any learning."""
        if self._state is None:
            return series_like(X, np.zeros(as_table(X).n_rows))
        return series_like(X, self._predictions(self._scores_of(X, needs_all=False)))

    def predict_one(self, x: Row, **kwargs: Any) -> float:
        """Return one row's prediction, or 0 before any learning. `strict` overrides the setting."""
        if self._state is None:
            return 0.0
        plan = self._plan_with_scores(x, kwargs)
        if plan is not None and not plan.head.is_log:
            return float(plan.work.scores.item(0))
        with without_row_number():
            scores = self._scores_as_chunk(x) if plan is None else plan.work.scores[None]
            return float(self._predictions(scores)[0])

    def _predictions(self, scores: Floats) -> Floats:
        return cast(RegressionHead, self.head).predictions(scores[:, 0])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R2: the share of the target's variance that the predictions explain."""
        predicted = self.predict(X)
        weights = as_weights(sample_weight, len(predicted))
        truth = as_targets(as_labels(y, len(predicted), self), weights)
        if not len(truth) or (weights is not None and not weights.any()):
            raise DataError("there are no rows to score")
        error = np.average((predicted - truth) ** 2, weights=weights)
        # Without this shift, rounding would give a constant target a tiny variance instead of 0.
        truth = truth - truth[0 if weights is None else weights.argmax()]
        variance = np.average((truth - np.average(truth, weights=weights)) ** 2, weights=weights)
        return explained_share(float(error), float(variance))

    @property
    def target_mean(self) -> float:
        """The mean of the targets that were learned, which is the baseline's prediction."""
        head = cast(RegressionHead, self.head)
        return float(head.target[0]["plain_mean"]) if head.is_log else head.mean

    @property
    def coef_(self) -> Floats:
        return self.w

    @property
    def intercept_(self) -> float:
        return float(self.b)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags

        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags


def explained_share(squared_error: float, variance: float) -> float:
    """Return R2. As in scikit-learn, that of a constant target is 1 or 0."""
    return 1 - squared_error / variance if variance else float(not squared_error)
