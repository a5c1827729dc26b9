"""The metrics of a classifier."""

import math
from dataclasses import replace

import numpy as np

from streamscale.arrays import NONE, Floats
from streamscale.metrics.evaluation import Evaluation, Meter
from streamscale.metrics.ranking import Ranking
from streamscale.models.decision import Decision
from streamscale.models.linear.losses import SMALLEST_PROBABILITY

_LOG_RANGE = math.log(SMALLEST_PROBABILITY), math.log1p(-SMALLEST_PROBABILITY)


class ClassificationMeter(Meter):
    def __init__(self, decision: Decision) -> None:
        self._decision, size = decision, len(decision.classes)
        self._confusion = np.zeros((size + 1, size), np.int64)  # Unknown labels have the last row.
        self._loss, self._ranking = 0.0, Ranking()

    def add(self, truth: Floats, scores: Floats) -> None:
        decision, places = self._decision, truth.astype(np.int64)
        np.add.at(self._confusion, (places, decision.chosen(scores)), 1)
        known = np.flatnonzero(places != NONE)
        logs = decision.log_probabilities(scores)[known, places[known]]
        self._loss -= float(logs.clip(*_LOG_RANGE).sum())
        if decision.is_binary:
            self._ranking.add(places == decision.positive, decision.reported(scores))

    def result(self) -> Evaluation:
        decision, confusion = self._decision, self._confusion[:-1]
        result = Evaluation(classes=list(decision.classes))
        if decision.is_binary:
            positive = decision.classes[decision.positive]
            result = replace(result, positive=positive, threshold=decision.threshold)
        n_rows, counts = int(self._confusion.sum()), confusion.sum(axis=1)
        if not (n_known := int(counts.sum())):
            return result
        shares = counts[counts > 0] / n_known
        result = replace(
            result,
            test_rows=n_rows,
            accuracy=int(confusion.trace()) / n_rows,
            baseline_accuracy=int(counts.max()) / n_rows,
            commonest_label=decision.classes[counts.argmax()],
            log_loss=self._loss / n_known,
            baseline_log_loss=float(shares @ np.log(1 / shares)),
            confusion=confusion.tolist(),
            unknown_rows=n_rows - n_known,
        )
        return self._with_binary_metrics(result) if decision.is_binary else result

    def _with_binary_metrics(self, result: Evaluation) -> Evaluation:
        index, curve = self._decision.positive, self._ranking.curve()
        found = int(self._confusion[index, index])
        n_predicted, n_positive = int(self._confusion[:, index].sum()), curve.true_positives[-1]
        return replace(
            result,
            auc=curve.auc() if curve.has_both_classes else None,
            average_precision=curve.average_precision() if n_positive else None,
            precision=found / max(n_predicted, 1),  # As in scikit-learn, finding none gives 0.
            recall=found / int(n_positive) if n_positive else None,
        )
