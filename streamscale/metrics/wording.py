"""Metrics in words, each beside its baseline, for the terminal and for reports."""

from typing import NamedTuple

from streamscale.errors import brief
from streamscale.metrics.evaluation import Evaluation


class Line(NamedTuple):
    name: str
    value: str
    baseline: str = ""
    answer: str = ""  # How the baseline predicts, such as "guessing".


def lines_of(result: Evaluation) -> list[Line]:
    """Return the metrics that were measured, with the most telling first."""
    rows: list[tuple[str, float | None, float | None, str]]
    if result.classes is None or result.confusion is None:
        mean, style = "always answering the training mean", _amount
        rows = [
            ("RMSE", result.rmse, result.baseline_rmse, mean),
            ("MAE", result.mae, result.baseline_mae, mean),
            ("R2", result.r2, None, ""),
        ]
    else:
        commonest, style = f"always answering {brief.repr(result.commonest_label)}", _share
        shares = "always predicting the class frequencies"
        rows = [
            ("accuracy", result.accuracy, result.baseline_accuracy, commonest),
            ("log loss", result.log_loss, result.baseline_log_loss, shares),
        ]
        if result.threshold is not None:
            n_positive = sum(result.confusion[result.classes.index(result.positive)])
            share = n_positive / result.test_rows
            rows += [
                ("AUC", result.auc, 0.5, "guessing"),
                ("average precision", result.average_precision, share, "guessing"),
                ("precision", result.precision, share, "guessing"),
                ("recall", result.recall, None, ""),
            ]
    return [
        Line(name, style(value), "" if baseline is None else style(baseline), answer)
        for name, value, baseline, answer in rows
        if value is not None
    ]


def verdict_on(result: Evaluation) -> str | None:
    """Return a sentence if the predictions are no better than a constant answer."""
    if result.rmse is not None and result.rmse >= (result.baseline_rmse or 0) > 0:
        return "The model is no better than always answering the mean."
    if result.accuracy is None or result.accuracy > (result.baseline_accuracy or 0):
        return None
    if result.baseline_accuracy == 1:
        return "These rows all have one label, so they say little about the model."
    verdict = (
        f"The accuracy is no better than always answering {brief.repr(result.commonest_label)}"
    )
    if result.auc is None:
        return f"{verdict}."
    return f"{verdict}, so judge the model by its AUC and its average precision."


def _share(value: float) -> str:
    return f"{value:.4f}"


def _amount(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e16 else f"{value:#.4g}".rstrip(".")
