"""What a model went through while it learned."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from streamscale.errors import DataError, SettingsError
from streamscale.jobs.common import loaded
from streamscale.models.model import Model
from streamscale.models.scaled_base import ScaledModel
from streamscale.plots import sampling, style
from streamscale.plots.scatter import pair
from streamscale.plots.style import ORANGE
from streamscale.table.schema import Names


def weight_path(
    model: Any, *, columns: Names | None = None, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the path of two weights during training, from a ring at its start to a star at its end.

    Parameters
    ----------
    model : A trained model. Of a softmax, the class with the largest weight is drawn.
    columns : The features of the two weights. By default those that ended largest in size.
    label : The path's name in a legend, for several paths on one Axes.
    """
    model = _model_of(model)
    known = sampling.names_in(model.layer_ if isinstance(model, ScaledModel) else model)
    if len(known) < 2:
        raise DataError("a path needs two weights, and the model has only one")
    path, title = model.w_history, "The path of two weights"
    if path.ndim == 3:
        output = abs(path[-1]).max(axis=1).argmax()
        path, title = path[:, output], f"Two weights of the class {model.classes_[output]}"
    names = pair(columns) or [known[i] for i in np.argsort(-abs(path[-1]), kind="stable")[:2]]
    x, y = path[:, sampling.positions(names, known, "the model never learned")].T
    ax = style.prepared(ax, "both")
    (line,) = ax.plot(x, y, linewidth=1.0, label=label)
    ax.plot(x[0], y[0], "o", color=line.get_color(), markerfacecolor="white", zorder=3)
    ax.plot(x[-1], y[-1], "*", color=ORANGE, markersize=16, markeredgecolor="white", zorder=4)
    ax.margins(0.15, 0.1)
    backing = {"boxstyle": "round,pad=0.15", "facecolor": "white", "alpha": 0.8, "linewidth": 0}
    style.note(ax, "start", x[0], y[0], leftwards=x[0] <= x[-1], color="0.25", bbox=backing)
    style.note(ax, " end ", x[-1], y[-1], leftwards=x[0] > x[-1], color=ORANGE, bbox=backing)
    style.name_axes(ax, names, known, "weight of {}")
    style.legend_of_lines(ax)
    style.title_of(ax, title, ())
    return ax


def loss_curve(model: Any, *, label: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the mean loss of each epoch or, in streaming, of each learning call.

    Parameters
    ----------
    model : A trained model.
    label : The curve's name in a legend, for several curves on one Axes.
    """
    model = _model_of(model)
    # A long history pools its entries. Each then stands at the last call that it covers.
    head = model.head
    calls, losses = head.history.last_calls(), model.losses
    ax = style.prepared(ax, "both")
    ax.plot(calls, losses, marker="o" if len(losses) <= 30 else "", markersize=4, label=label)
    ax.update_datalim([(1, 0)])
    ax.autoscale(axis="y")
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    ax.set(title="Training loss", xlabel="epoch or learning call", ylabel=f"mean {head.loss_name}")
    style.legend_of_lines(ax)
    return ax


def _model_of(given: Any) -> Any:
    model = loaded(given)
    if not isinstance(model, Model):
        raise SettingsError(
            "model must be a model such as a SingleLayer or a ScaledClassifier, "
            f"got {type(model).__name__}"
        )
    return model
