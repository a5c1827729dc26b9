"""What a report keeps of a model's predictions, and its section on how good they are."""

import numpy as np
from matplotlib.figure import Figure

from streamscale.arrays import Floats
from streamscale.metrics.calibration import Calibration
from streamscale.metrics.evaluation import Evaluation
from streamscale.metrics.ranking import Ranking
from streamscale.metrics.wording import lines_of, verdict_on
from streamscale.models.decision import Decision
from streamscale.plots import evaluation as pictures
from streamscale.plots.sampling import SAMPLE_ROWS, RowSample
from streamscale.report import markup
from streamscale.report.markup import WIDTH, Html, drawn, picture, section
from streamscale.table.table import Table
from streamscale.wording import counted

_SIZE = WIDTH / 2, 4.2
_MOST_CURVES = len(pictures.LINE_COLORS)
_MOST_CONFUSED_CLASSES = 24


class WatchedScores:
    def __init__(self) -> None:
        self._pairs, self._calibration = RowSample(), Calibration()
        self._rankings: dict[int, Ranking] = {}  # By the class that is ranked against the others.

    def watch(self, truth: Floats, scores: Floats, decision: Decision | None) -> None:
        if decision is None:
            pairs = Table.of_columns({"true": truth, "predicted": scores}, len(truth))
            return self._pairs.add(pairs)
        reported = decision.reported(scores)
        if decision.is_binary:
            self._calibration.add(truth == decision.positive, reported)
            return self._rank(decision.positive, truth, reported)
        self._calibration.add(truth == decision.chosen(scores), reported)
        if len(decision.classes) <= _MOST_CURVES:
            for index, probabilities in enumerate(decision.probabilities(scores).T):
                self._rank(index, truth, probabilities)

    def _rank(self, index: int, truth: Floats, probabilities: Floats) -> None:
        self._rankings.setdefault(index, Ranking()).add(truth == index, probabilities)

    def sections(self, result: Evaluation) -> list[Html]:
        lines = lines_of(result)
        columns = {
            "model": [line.value for line in lines],
            "baseline": [line.baseline for line in lines],
            "the baseline is": [line.answer for line in lines],
        }
        remark = f"Scored on {counted(result.test_rows, 'row')}. {verdict_on(result) or ''}"
        if result.unknown_rows:
            remark += (
                f" The model never learned the label of {counted(result.unknown_rows, 'row')}. "
                "Such a row counts as wrong, and is left out of the log loss and the matrix."
            )
        table = markup.table("metric", [line.name for line in lines], columns)
        plotted = self._of_numbers() if result.classes is None else self._of_labels(result)
        return [section("Metrics", remark.strip(), table), plotted]

    def _of_numbers(self) -> Html:
        against, errors = Figure(_SIZE), Figure(_SIZE)
        truth, predicted = self._pairs.table().numbers(None).columns()
        pictures.draw_predictions(truth, predicted, against.subplots(), errors.subplots())
        remark = "A bend or a funnel in the errors is something that a straight line cannot learn."
        if self._pairs.seen > SAMPLE_ROWS:
            remark += f" These are {SAMPLE_ROWS:,} of the rows, drawn at random."
        parts = picture(against, "Predicted against true"), picture(errors, "Errors")
        return section("Predictions", remark, markup.pair(*parts))

    def _of_labels(self, result: Evaluation) -> Html:
        classes, is_binary = result.classes or [], result.threshold is not None
        curves = {str(classes[i]): ranking.curve() for i, ranking in self._rankings.items()}
        curves = {label: curve for label, curve in curves.items() if curve.has_both_classes}
        parts, remarks = [], []
        if curves:
            on_roc, on_precision = _at_threshold(result) if is_binary else (None, None)
            for title, draw, chosen in (
                ("ROC curve", pictures.draw_roc, on_roc),
                ("Precision and recall", pictures.draw_precision_recall, on_precision),
            ):
                parts.append(drawn(title, _SIZE, draw, curves, chosen))
            remarks.append(
                "The dot is the model's threshold, and the curves show what any other would give."
                if is_binary
                else "Each curve is of one label against all others."
            )
        points, event = self._calibration.points(), "positive" if is_binary else "right"
        parts.append(drawn("Calibration", _SIZE, pictures.draw_calibration, points, event))
        remarks.append(
            "In the calibration plot, each point stands for a similar number of rows, and its bar "
            "is the 95% interval. Points on the diagonal mean that the probabilities can be "
            "trusted."
        )
        counts = np.array(result.confusion, float)
        totals = counts.sum(axis=1)
        shown = np.sort(np.argsort(-totals, kind="stable")[:_MOST_CONFUSED_CLASSES])
        if len(shown) < len(classes):
            remarks.append(f"The matrix has the {len(shown)} commonest of {len(classes):,} labels.")
        matrix = [classes[index] for index in shown], counts[np.ix_(shown, shown)], totals[shown]
        parts.append(drawn("Confusion matrix", _SIZE, pictures.draw_confusion, *matrix))
        return section("Predictions", " ".join(remarks), markup.pair(*parts))


def _at_threshold(result: Evaluation) -> tuple[tuple[float, float], tuple[float, float] | None]:
    """Return where the model's threshold lies on the ROC curve, and on that of precision."""
    index, counts = (result.classes or []).index(result.positive), np.array(result.confusion)
    negatives, recall = counts[1 - index], result.recall or 0.0
    on_roc = negatives[index] / max(negatives.sum(), 1), recall
    return on_roc, (recall, result.precision or 0.0) if counts[:, index].any() else None
