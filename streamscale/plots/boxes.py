"""Box plots from streamed quantiles."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from streamscale.arrays import Floats
from streamscale.errors import DataError, SettingsError, listing
from streamscale.plots import sampling, style
from streamscale.plots.style import BLUE, FARTHEST, GREY, ORANGE, PALE_BLUE
from streamscale.scalers.robust import RobustScaler, quantiles_of
from streamscale.steps.transformer import Transformer
from streamscale.table.block import Block
from streamscale.table.schema import Names
from streamscale.table.table import Table

_SHARES = (0.0, 0.05, 0.25, 0.5, 0.75, 0.95, 1.0)
_THINNEST_BOX = 1 / 150  # This is a share of the length of a linear axis.


def box_plot(
    data: Any, scaler: Any = None, *, columns: Names | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a box for each column: as it is, or after scaling if a scaler is given.

    A box spans the quartiles, its whiskers the 5th to 95th percentile, and dots mark the extremes.
    The axis turns logarithmic if most boxes would be too thin to see.

    Parameters
    ----------
    data : A chunk, an iterable of chunks, or a `RobustScaler` that has learned the rows.
    scaler : A fitted scaler, or a `ScaledClassifier`.
    columns : The columns to draw. By default the first 40 of the scaler's, or of the data's.
    """
    reader = sampling.ColumnReader(sampling.chosen(columns), scaler, style.MOST_ROWS)
    function = reader.function
    if isinstance(data, Transformer) and reader.keys:
        raise SettingsError("this scaler needs the rows themselves; call box_plot(rows, scaler)")
    if isinstance(data, RobustScaler):
        seen = data
        if columns is None and function is None:
            reader = sampling.ColumnReader(None, seen, style.MOST_ROWS)
    elif isinstance(data, Transformer):
        raise SettingsError(
            f"{data} keeps no quantiles to draw; pass the rows first, then the scaler"
        )
    else:
        seen = RobustScaler()
        for table in reader.tables(data):
            if reader.keys:  # Each group has its own scale, so rows must be scaled first.
                names = [name for name in reader.names if name in table]
                values = sampling.scaled(function, table, names)
                seen.partial_fit(Block.of_matrix(names, values))
            else:
                seen.partial_fit(table)
        if not seen.is_fitted or not seen.n_features_in_:
            lack = f"has no {listing(reader.names)}" if reader.names else "is empty"
            raise DataError(f"there is nothing to draw: the data {lack}")
    names, known = reader.names, sampling.names_in(seen)
    if columns is None:  # As in `transform`, a frame may hold a subset of the scaler's columns.
        names = [name for name in names if name in set(known)] or names
    quantiles = quantiles_of(seen, _SHARES)[:, sampling.positions(names, known, "the data has no")]
    if not reader.keys:  # Scaling keeps the order of the values.
        table = Table.of_block(Block.of_matrix(names, quantiles))
        quantiles = sampling.scaled(function, table, names)
    quantiles = quantiles.clip(-FARTHEST, FARTHEST)

    ax = style.prepared(ax, "x", style.size_for(len(names), 7.5))
    _draw(ax, quantiles)
    style.name_rows(ax, names, known)
    title = "Before scaling" if function is None else f"After {function.inputs.owner}"
    if len(names) < (total := len(reader.candidates)):
        title += f", {len(names)} of {total:,} columns"
    ax.set_title(title)
    unit = "value" if scaler is None else "scaled value"
    ax.set_xlabel(unit if ax.get_xscale() == "linear" else f"{unit} (logarithmic away from 0)")
    _note_oddities(ax, quantiles)
    return ax


def _draw(ax: Axes, quantiles: Floats) -> None:
    least, low, first, median, third, high, most = quantiles
    rows, has_box = np.arange(len(median)), third > first
    if (varies := most > least).any():
        ends = np.nanmin(least), np.nanmax(most)
        widths = np.where(has_box, third - first, most - least)[varies]
        if np.median(widths) < _THINNEST_BOX * ends[1] - _THINNEST_BOX * ends[0]:
            sizes = np.where(has_box, np.maximum(-first, third), np.maximum(-least, most))[varies]
            # Far from 0, as with timestamps, logarithms would make the boxes no wider.
            if (small := np.quantile(sizes, 0.1)) < max(-ends[0], ends[1]) / 20:
                style.spread_by_powers(ax, small, *ends)
    ax.use_sticky_edges = False
    ax.hlines(rows, least, most, GREY, linewidth=0.6, alpha=0.45)
    ax.hlines(rows, low, high, BLUE, linewidth=1.3)
    ax.barh(rows, third - first, 0.62, first, color=PALE_BLUE, edgecolor=BLUE, lw=0.9, zorder=2)
    ax.plot([*least, *most], [*rows, *rows], "o", color=GREY, markersize=2.5, zorder=1.5)
    ax.vlines(median, rows - 0.31, rows + 0.31, ORANGE, linewidth=1.6, zorder=3)


def _note_oddities(ax: Axes, quantiles: Floats) -> None:
    scale = ax.xaxis.get_transform()
    middle = scale.transform(np.array(ax.get_xlim())).mean()
    for row, (least, most) in enumerate(quantiles[[0, -1]].T):
        if np.isnan(least):
            style.note(ax, "no values", 0, row, xycoords=ax.get_yaxis_transform())
        elif least == most:
            is_right = scale.transform(np.array([least]))[0] > middle
            text = "constant" if abs(least) < FARTHEST else "off the scale"
            style.note(ax, text, least, row, leftwards=is_right)
