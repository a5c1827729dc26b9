"""How well a model predicts: the pictures of the training and evaluation reports."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from streamscale.arrays import Floats
from streamscale.metrics.calibration import CalibrationPoints
from streamscale.metrics.ranking import Curve
from streamscale.plots import style
from streamscale.plots.labels import labels_for
from streamscale.plots.style import BLUE, FARTHEST, GREY, ORANGE

LINE_COLORS = (BLUE, ORANGE, "#2f8f5b", "#8c4bb0", "#b8a000", "#c23b6e", "#1aa3b8", "#5c4a3d")

_MOST_POINTS = 400
_MOST_WRITTEN_CLASSES = 14


def _unit_square(ax: Axes, title: str, across: str, up: str) -> None:
    style.prepared(ax, "both")
    ax.set(title=title, xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))


def _reference(ax: Axes, x: Sequence[float], y: Sequence[float], label: str | None) -> None:
    ax.plot(x, y, "--", color=GREY, linewidth=1, zorder=1, label=label)


def _thinned(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Keep points that lie evenly along a curve, which may have hundreds of thousands."""
    if len(x) <= _MOST_POINTS:
        return x, y
    lengths = np.append(0, np.hypot(np.diff(x), np.diff(y)).cumsum())
    kept = np.searchsorted(lengths, np.linspace(0, lengths[-1], _MOST_POINTS)).clip(max=len(x) - 1)
    return x[kept], y[kept]


def _mark(ax: Axes, x: float, y: float) -> None:
    ax.plot(x, y, "o", color=ORANGE, markeredgecolor="white", markersize=8, label="threshold")


def draw_roc(curves: dict[str, Curve], chosen: tuple[float, float] | None, ax: Axes) -> None:
    """`chosen` is the false and the true positive rate at the model's threshold."""
    _unit_square(ax, "ROC curve", "false positive rate", "true positive rate (recall)")
    for (label, curve), color in zip(curves.items(), LINE_COLORS, strict=False):
        points = _thinned(curve.false_positive_rates(), curve.recalls())
        ax.plot(*points, color=color, label=f"{label}, AUC {curve.auc():.3f}")
    _reference(ax, (0, 1), (0, 1), "guessing" if chosen else None)
    if chosen:
        _mark(ax, *chosen)
    style.legend_of_lines(ax, loc="lower right")


def draw_precision_recall(
    curves: dict[str, Curve], chosen: tuple[float, float] | None, ax: Axes
) -> None:
    """`chosen` is the recall and the precision at the model's threshold."""
    _unit_square(ax, "Precision and recall", "recall", "precision")
    for (label, curve), color in zip(curves.items(), LINE_COLORS, strict=False):
        points = _thinned(curve.recalls(), curve.precisions())
        name = f"{label}, average {curve.average_precision():.3f}"
        ax.plot(*points, color=color, drawstyle="steps-pre", label=name)
        if len(curves) == 1:
            _reference(ax, (0, 1), [curve.precisions()[-1]] * 2, "guessing")
    if chosen:
        _mark(ax, *chosen)
    style.legend_of_lines(ax, loc="best")


def draw_calibration(points: CalibrationPoints, what_happens: str, ax: Axes) -> None:
    _unit_square(ax, "Calibration", "predicted probability", f"share that is {what_happens}")
    # With a rare label, all points would otherwise lie in one corner.
    edge = min(max(points.predicted.max(), points.highest.max()) * 1.15, 1.0) or 1.0
    ax.set(xlim=(-0.02 * edge, 1.02 * edge), ylim=(-0.02 * edge, 1.02 * edge))
    _reference(ax, (0, edge), (0, edge), "perfect")
    ax.vlines(points.predicted, points.lowest, points.highest, BLUE, linewidth=1, alpha=0.5)
    ax.plot(points.predicted, points.observed, "o-", color=BLUE, markersize=5, label="model")
    style.legend_of_lines(ax, loc="upper left")


def draw_confusion(classes: Sequence[object], counts: Floats, totals: Floats, ax: Axes) -> None:
    """A cell's shade is its share of `totals`, the rows that truly have its label."""
    shares = counts / np.maximum(totals, 1)[:, None]
    edges = np.arange(len(classes) + 1) - 0.5
    ax.pcolormesh(edges, edges, shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white", lw=0.5)
    labels, traits = labels_for(classes)
    is_crowded = max(map(len, labels)) * len(labels) > 40
    slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    ax.set_xticks(range(len(labels)), labels, **traits, **slant)
    ax.set_yticks(range(len(labels)), labels, **traits)
    ax.set(title="Confusion matrix", xlabel="predicted", ylabel="actual", ylim=edges[[-1, 0]])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    if len(classes) <= _MOST_WRITTEN_CLASSES:
        size = min(12.0, 430 / len(classes) / max(len(f"{counts.max():,.0f}"), 3))
        for (row, column), count in np.ndenumerate(counts):
            color = "white" if shares[row, column] > 0.55 else "0.15" if count else "0.65"
            ax.text(column, row, f"{count:,.0f}", ha="center", va="center", color=color, size=size)


def draw_predictions(truth: Floats, predicted: Floats, against: Axes, errors: Axes) -> None:
    """Draw predicted against true values on one Axes, and their differences on the other."""
    truth, predicted = truth.clip(-FARTHEST, FARTHEST), predicted.clip(-FARTHEST, FARTHEST)
    ends = min(truth.min(), predicted.min()), max(truth.max(), predicted.max())
    dots: Any = {"color": BLUE, "alpha": 0.4, "markersize": 4, "markeredgewidth": 0}
    style.prepared(against, "both").plot(truth, predicted, "o", **dots)
    _reference(against, ends, ends, "perfect")
    against.set(title="Predicted against true", xlabel="true", ylabel="predicted")
    style.legend_of_lines(against, loc="upper left")
    style.prepared(errors, "both").plot(predicted, truth - predicted, "o", **dots)
    _reference(errors, (predicted.min(), predicted.max()), (0, 0), None)
    errors.set(title="Errors", xlabel="predicted", ylabel="true minus predicted")
    for ax in against, errors:
        ax.xaxis.set_major_locator(MaxNLocator(6))


def draw_weights(names: Sequence[object], weights: Floats, ax: Axes) -> None:
    style.prepared(ax, "x")
    colors = [BLUE if weight > 0 else ORANGE for weight in weights]
    ax.barh(range(len(names)), weights, 0.66, color=colors)
    ax.axvline(0, color=GREY, linewidth=0.8)
    style.name_rows(ax, names, names)
    ax.set_xlabel("weight of the scaled feature")
