"""Training rows against test rows."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from streamscale.errors import DataError, SettingsError, listing
from streamscale.plots import sampling, style
from streamscale.plots.style import BLUE, ORANGE
from streamscale.steps.function import Function
from streamscale.table.schema import Names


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
    reader = sampling.ColumnReader(pair(columns), scaler, 2)
    samples = sampling.RowSample(), sampling.RowSample()
    for sample, data in zip(samples, (train, test), strict=True):
        for table in reader.tables(data):
            sample.add(table)
    return draw_samples(*samples, reader.function, reader.names, ax)


def pair(columns: Any) -> list[Hashable] | None:
    names = sampling.chosen(columns)
    if names is not None and len(names) != 2:
        raise SettingsError(f"columns must be two names or positions, got {listing(names)}")
    return names


def draw_samples(
    train: sampling.RowSample,
    test: sampling.RowSample,
    function: Function | None,
    names: Names,
    ax: Axes | None,
) -> Axes:
    clouds = []
    for role, sample in (("training", train), ("test", test)):
        if not sample.seen:
            raise DataError(f"there are no {role} rows to draw")
        if len(names) < 2:
            raise DataError(f"a scatter needs two columns, and there is only {listing(names)}")
        sampling.positions(names, list(table := sample.table()), f"the {role} data has no")
        points = sampling.scaled(function, table, names)
        points = points[(np.abs(points) < style.FARTHEST).all(axis=1)]  # That also drops NaN.
        share = "" if len(points) == sample.seen else f"{len(points):,} of "
        clouds.append((points.T, f"{role} rows ({share}{sample.seen:,})"))
    ax = style.prepared(ax, "both")
    for ((x, y), label), color, marker in zip(clouds, (BLUE, ORANGE), "o^", strict=True):
        size, alpha = (16, 0.4) if len(x) > 400 else (22, 0.75) if len(x) > 30 else (60, 1.0)
        ax.scatter(x, y, s=size, color=color, marker=marker, alpha=alpha, lw=0, label=label)
    style.name_axes(ax, names, list(train.table()), "{}" if function is None else "{}, scaled")
    ax.set_title("Training and test rows")
    ax.legend(handletextpad=0.2)
    return ax
