"""Training rows against test rows."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from streamscale.errors import DataError, SettingsError, listing
from streamscale.inputs.block import Names
from streamscale.plots import _axes, _rows
from streamscale.plots._axes import BLUE, ORANGE
from streamscale.scalers.base import Scaler


def train_test_scatter(
    train: Any,
    test: Any,
    scaler: Any = None,
    *,
    columns: Names | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw training and test rows by two columns: up to 1,000 of each, drawn evenly from all.

    Parameters
    ----------
    train, test : Each a chunk, or an iterable of chunks.
    scaler : A fitted scaler, or a `ScaledClassifier`, to scale both by.
    columns : The two columns. By default the first two of the scaler's, or of the training rows'.
    """
    picker, samples = _rows.Picker(pair(columns), scaler, 2), (_rows.Sample(), _rows.Sample())
    for sample, data in zip(samples, (train, test), strict=True):
        for block in picker.blocks(data):
            sample.add(block)
    return draw_samples(*samples, picker.scaler, picker.names, ax)


def pair(columns: Any) -> list[Hashable] | None:
    names = _rows.chosen(columns)
    if names is not None and len(names) != 2:
        raise SettingsError(f"columns must be two names or positions, got {listing(names)}")
    return names


def draw_samples(
    train: _rows.Sample, test: _rows.Sample, scaler: Scaler | None, names: Names, ax: Axes | None
) -> Axes:
    clouds = []
    for role, sample in (("training", train), ("test", test)):
        if not sample.seen:
            raise DataError(f"there are no {role} rows to draw")
        if len(names) < 2:
            raise DataError(f"a scatter needs two columns, and there is only {listing(names)}")
        points = sample.columns(names, f"the {role} data has no")
        if scaler is not None:
            points = _rows.scaled(scaler, names, points)
        points = points[(np.abs(points) < _axes.FARTHEST).all(axis=1)]  # Also drops the gaps.
        share = "" if len(points) == sample.seen else f"{len(points):,} of "
        clouds.append((points.T, f"{role} rows ({share}{sample.seen:,})"))
    ax = _axes.prepared(ax, "both")
    for ((x, y), label), color, marker in zip(clouds, (BLUE, ORANGE), "o^", strict=True):
        size, alpha = (16, 0.4) if len(x) > 400 else (22, 0.75) if len(x) > 30 else (60, 1.0)
        ax.scatter(x, y, s=size, color=color, marker=marker, alpha=alpha, lw=0, label=label)
    _axes.name_axes(ax, names, train.names, "{}" if scaler is None else "{}, scaled")
    ax.set_title("Training and test rows")
    ax.legend(handletextpad=0.2)
    return ax
