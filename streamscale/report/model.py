"""The sections of a page that are about a model: its learning, its weights, and what it lacks."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from streamscale import plots
from streamscale.models.classifier import Classifier
from streamscale.plots.evaluation import draw_weights
from streamscale.plots.style import size_for
from streamscale.report import markup
from streamscale.report.markup import WIDTH, Html, drawn, number, picture, section
from streamscale.table.overview import Overview

_MOST_BARS = 15
_MOST_WEIGHTS = 200


def target_in_words(model: Any, target: str) -> str:
    if not isinstance(model, Classifier):
        as_log = f", learned as log(1 + {target})" if model.head.is_log else ""
        return f"{target}: a number{as_log}"
    classes, is_binary, positive, threshold, _ = model.decision
    if not is_binary:
        return f"{target}: {len(classes):,} labels"
    both = f"{classes[positive]} against {classes[positive - 1]}"
    return f"{target}: {both}, predicted above a probability of {threshold:g}"


def ranked_weights(model: Any) -> Overview:
    """Return the rows of a model's summary, with the largest weight first."""
    weights: Overview = model.overview()
    return weights.take(np.argsort(-abs(weights.fields["weight"]), kind="stable").tolist())


def learning_section(model: Any, is_update: bool) -> Html:
    loss = Figure(size := (WIDTH / 2, 3.8))
    plots.loss_curve(model, ax=loss.subplots()).set_xlabel("epoch")
    parts, remark = [picture(loss, "Training loss")], "The loss of each epoch"
    if model.w.shape[-1] > 1:
        parts.append(drawn("The path of two weights", size, plots.weight_path, model))
        remark += ", and how the two largest weights got where they are"
    remark += ". They include the model's earlier training." if is_update else "."
    return section("Learning", remark, markup.pair(*parts))


def weights_section(model: Any, weights: Overview, more: dict[str, list[str]]) -> Html:
    """`weights` has the largest first, and `more` has further cells for each of its rows."""
    if weights.groups is not None:
        meaning = "makes its class more likely"
    elif isinstance(model, Classifier):
        meaning = f"makes {model.classes_[-1]} more likely"
    else:
        meaning = "raises the prediction"
    remark = (
        f"The largest weights first. They apply to scaled values, and a positive one {meaning}. "
        "The weight per unit applies to the column as it is in the data."
    )
    if model.head.is_log:
        remark += " The weights, the bias and the losses are in units of log(1 + target)."
    if weights.groups is None:
        remark += f" The bias is {number(model.b)}."
    if not more and (total := len(weights.names)) > _MOST_WEIGHTS:
        remark += f" These are the first {_MOST_WEIGHTS} of {total:,} weights."
        weights = weights.take(range(_MOST_WEIGHTS))
    columns = {key.replace("_", " "): list(map(number, x)) for key, x in weights.fields.items()}
    names = list(weights.names[:_MOST_BARS])
    if weights.groups is not None:
        columns = {"class": list(map(str, weights.groups))} | columns
        pairs = zip(names, weights.groups, strict=False)
        names = [f"{name} \N{RIGHTWARDS ARROW} {to}" for name, to in pairs]
    size, largest = size_for(len(names), WIDTH), weights.fields["weight"][:_MOST_BARS]
    bars = drawn("The largest weights", size, draw_weights, names, largest)
    table = markup.table("feature", weights.names, columns | more)
    return section("Features", remark, bars, table)


def left_out_section(left_out: dict[Hashable, str]) -> list[Html]:
    if not left_out:
        return []
    table = markup.table("column", left_out, {"reason": list(left_out.values())})
    remark = "The data has these columns, and the model does not use them."
    return [section("Left out", remark, markup.element("div", table, kind="words"))]
