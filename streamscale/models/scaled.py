"""`ScaledClassifier` and `ScaledRegressor`: a scaler and a layer as one model."""

import math
from typing import Any, Self

from streamscale import settings
from streamscale.errors import SettingsError
from streamscale.models.classifier import Classifier
from streamscale.models.decision import Decision, index_of_positive
from streamscale.models.layer import Layer, LinearRegression, SingleLayer, SoftmaxRegression
from streamscale.models.linear.regression import RegressionHead
from streamscale.models.pipeline.base import Pipeline
from streamscale.models.regressor import Regressor
from streamscale.models.scaled_base import ScaledModel
from streamscale.steps.transformer import Transformer
from streamscale.storage import Document
from streamscale.table.missing import numbers_among, words_in_column
from streamscale.table.rows import RowPlan
from streamscale.table.schema import Names


class ScaledClassifier(ScaledModel, Classifier[int, Pipeline]):
    """A scaler and a classifier as one model, so that every row is scaled as in training.

    It learns on copies of its parts, `scaler_` and `layer_`, and saves as one file.

    Parameters
    ----------
    scaler : Any streamscale transformer, such as a `Preprocessor`. `StandardScaler()` by default.
        If it is frozen, it is used as it is.
    layer : A `SoftmaxRegression` for more than two labels. `SingleLayer()` by default.
    freeze_after : Freeze the scaler after this many rows.
    positive : Which of two labels is the positive one. By default the one that sorts last.
    threshold : The positive label is predicted if its probability is above this.
    strict : Whether to refuse to predict for a row that lacks a feature. By default, a model from
        `fit` does so for the features that were never missing in training.

    Examples
    --------
    >>> model = ScaledClassifier()
    >>> for seconds in range(100):
    ...     model.learn_one({"time": 1.7e9 + seconds % 10}, seconds % 10 >= 5)
    >>> model.predict_one({"time": 1.7e9 + 8})
    True
    """

    _layer_kinds = SingleLayer, SoftmaxRegression

    def __init__(
        self,
        scaler: Transformer | None = None,
        layer: SingleLayer | SoftmaxRegression | None = None,
        *,
        freeze_after: int | None = None,
        positive: Any = None,
        threshold: float = 0.5,
        strict: bool | None = None,
    ) -> None:
        self.scaler = scaler
        self.layer = layer
        self.freeze_after = freeze_after
        self.positive = positive
        self.threshold = threshold
        self.strict = strict

    def _check_settings(self) -> int:
        if settings.positive("threshold", self.threshold) >= 1:
            raise SettingsError(f"threshold must lie between 0 and 1, got {self.threshold!r}")
        if self._multiclass and (self.positive is not None or self.threshold != 0.5):
            raise SettingsError(
                "positive and threshold (--positive, --threshold) are for two labels, so they "
                "cannot go with SoftmaxRegression (--task multiclass)"
            )
        return super()._check_settings()

    def _check_fit(self, pipeline: Pipeline) -> None:
        if self.positive is not None:
            index_of_positive(pipeline.head.labels.classes, self.positive)

    @property
    def _multiclass(self) -> bool:
        return isinstance(self.layer, SoftmaxRegression)

    @property
    def decision(self) -> Decision:
        return self._decision(self.positive, self.threshold)

    @property
    def positive_(self) -> Any:
        """The positive label, or None if there are more than two."""
        decision = self.decision
        return decision.classes[decision.positive] if decision.is_binary else None

    @property
    def running_accuracy_(self) -> float:
        """The progressive accuracy of `partial_fit` and `learn_one`, which predict the likeliest
        label of each row before they learn it. It is NaN after `fit`."""
        return self._running_mean("metric")

    @property
    def running_log_loss_(self) -> float:
        """The progressive log loss, measured like `running_accuracy_`."""
        return self._running_mean("loss")


class ScaledRegressor(ScaledModel, Regressor[int, Pipeline]):
    """A scaler and a `LinearRegression` as one model, for features and a target in any units.

    It learns as if the target were standardized too, and predicts in the target's own units. It
    learns on copies of its parts, `scaler_` and `layer_`, and saves as one file.

    Parameters
    ----------
    scaler : Any streamscale transformer, such as a `Preprocessor`. `StandardScaler()` by default.
        If it is frozen, it is used as it is.
    layer : `LinearRegression()` by default.
    log_target : Learn log(1 + y), for a skewed target of 0 or more. Predictions and metrics stay in
        the target's units. A change takes effect with the next `fit`.
    freeze_after : Freeze the scaler after this many rows.
    strict : Whether to refuse to predict for a row that lacks a feature. By default, a model from
        `fit` does so for the features that were never missing in training.

    Examples
    --------
    >>> rows = [{"rooms": rooms} for rooms in [2, 3, 4] * 500]
    >>> model = ScaledRegressor().fit(rows, [100_000 * row["rooms"] for row in rows])
    >>> round(model.predict_one({"rooms": 5}), -3)
    500000.0
    """

    _layer_kinds = (LinearRegression,)

    def __init__(
        self,
        scaler: Transformer | None = None,
        layer: LinearRegression | None = None,
        *,
        log_target: bool = False,
        freeze_after: int | None = None,
        strict: bool | None = None,
    ) -> None:
        self.scaler = scaler
        self.layer = layer
        self.log_target = log_target
        self.freeze_after = freeze_after
        self.strict = strict

    def _check_settings(self) -> int:
        settings.flag("log_target", self.log_target)
        return super()._check_settings()

    def check_log_target(self) -> None:
        """Refuse to go on from weights that were learned with another `log_target`."""
        self.validate()
        start = self if self.is_fitted else self.layer
        if start is not None and start.is_fitted and start.head.is_log != self.log_target:
            raise SettingsError(
                f"the model was trained {'without' if self.log_target else 'with'} --log-target "
                "(log_target), and can only go on in that way; to change that, train a new model"
            )

    def _pipeline_of(self, scaler: Transformer, layer: Layer, *, may_fuse: bool = True) -> Pipeline:
        if not layer.is_fitted:
            layer.state = RegressionHead(always_centers=True)
            layer.state.is_log = bool(self.log_target)
        return super()._pipeline_of(scaler, layer, may_fuse=may_fuse)

    def _learn_once(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> Self:
        self.check_log_target()
        return super()._learn_once(X, y, classes, sample_weight)

    def _document(self, *, is_whole: bool) -> Document:
        document = super()._document(is_whole=is_whole)
        if self.log_target is False:  # The file is then as it was before this setting existed.
            del document["settings"]["log_target"]
        return document

    def _make_plan(self, keys: Names, learns: bool) -> RowPlan | None:
        if learns:
            self.check_log_target()
        plan = super()._make_plan(keys, learns)
        missing = numbers_among(words_in_column(self.cleaning().na, self.target_name))
        if plan is not None and learns and missing:
            learn = plan.run  # A missing target is left to the path for tables, which refuses it.
            plan.run = lambda target, weight: target not in missing and learn(target, weight)
        return plan

    @property
    def running_mae_(self) -> float:
        """The progressive mean absolute error of `partial_fit` and `learn_one`, which predict each
        row before they learn it. It is NaN after `fit`."""
        return self._running_mean("metric")

    @property
    def running_rmse_(self) -> float:
        """The progressive root mean squared error, measured like `running_mae_`."""
        return math.sqrt(self._running_mean("loss"))
