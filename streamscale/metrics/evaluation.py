"""The result of scoring a model on rows whose targets are known."""

import abc
from dataclasses import dataclass, fields
from typing import Any

from streamscale.arrays import Floats

_HEADLINES = ("accuracy", "baseline_accuracy", "log_loss", "auc", "rmse", "baseline_rmse", "r2")
_OF_TWO_LABELS = ("positive", "threshold", "auc", "average_precision", "precision", "recall")
_OF_NUMBERS = ("rmse", "baseline_rmse", "mae", "baseline_mae", "r2")


@dataclass(frozen=True, kw_only=True, repr=False)
class Evaluation:
    """The metrics of a model. One that does not apply, or that the rows leave undefined, is None.

    Each baseline is what the best constant answer scores: the commonest of these rows' labels, the
    shares of their labels as probabilities, or the mean of the training rows' target.
    """

    test_rows: int = 0

    accuracy: float | None = None
    baseline_accuracy: float | None = None
    commonest_label: Any = None
    log_loss: float | None = None
    baseline_log_loss: float | None = None
    classes: list[Any] | None = None
    # confusion[i][j] counts the rows of `classes[i]` that were predicted as `classes[j]`.
    confusion: list[list[int]] | None = None
    # Rows whose label the model never learned. They are wrong, and have no log loss.
    unknown_rows: int | None = None

    positive: Any = None
    threshold: float | None = None
    auc: float | None = None
    average_precision: float | None = None
    precision: float | None = None
    recall: float | None = None

    rmse: float | None = None
    baseline_rmse: float | None = None
    mae: float | None = None
    baseline_mae: float | None = None
    r2: float | None = None

    def _headlines(self) -> list[str]:
        values = ((name, getattr(self, name)) for name in _HEADLINES)
        shown = [f"{name}={value:.4g}" for name, value in values if value is not None]
        return [f"test_rows={self.test_rows}", *shown]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self._headlines())})"


def metrics_of(evaluation: Evaluation) -> dict[str, Any]:
    """Return the fields that apply to the model's kind of target, by their names."""
    if evaluation.classes is None:
        return {name: getattr(evaluation, name) for name in ("test_rows", *_OF_NUMBERS)}
    others = _OF_NUMBERS + (_OF_TWO_LABELS if evaluation.threshold is None else ())
    return {f.name: getattr(evaluation, f.name) for f in fields(Evaluation) if f.name not in others}


class Meter(abc.ABC):
    """Sums up predictions as they are made."""

    @abc.abstractmethod
    def add(self, truth: Floats, scores: Floats) -> None:
        """Take some rows. For a regression, these are the targets and the predictions. Otherwise
        they are each label's index among the classes or NONE, and the `decision_function`."""

    @abc.abstractmethod
    def result(self) -> Evaluation: ...
