"""Drift by column."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from streamscale.drift.wording import changes, row_name
from streamscale.errors import DataError, SettingsError
from streamscale.plots import sampling, style
from streamscale.plots.style import GREY, ORANGE, PALE_BLUE
from streamscale.table.schema import Names

if TYPE_CHECKING:
    import pandas as pd

_NEEDED = {"count", "severity", "drifted"}
_LONGEST_LINEAR, _LONGEST = 20.0, 1e6


def drift_bars(
    table: "pd.DataFrame", *, columns: Names | None = None, ax: Axes | None = None
) -> Axes:
    """Draw each column's severity, the worst first, and say beside it what has changed.

    Parameters
    ----------
    table : What `scaler.drift(data)` returned.
    columns : The columns to draw. By default the worst 40. With groups, each column has a row for
        each group, and only the worst 40 of the chosen rows are drawn.
    """
    if not (hasattr(table, "iloc") and set(getattr(table, "columns", ())) >= _NEEDED):
        raise SettingsError("table must be the frame that scaler.drift(data) returns")
    if not len(table):
        raise DataError("there is nothing to draw: the table is empty")
    shown, names, noun = table, sampling.chosen(columns), "columns"
    if table.index.nlevels == 2:
        own, noun = table.index.get_level_values(1), "columns of groups"
        sampling.positions(names or (), list(own), "the table has no")
        labels = [row_name({"group": group, "name": name}) for group, name in table.index]
        table = table.set_axis(labels)
        shown, names = table[own.isin(names or own)], None
    elif names is not None:
        shown = table.iloc[sampling.positions(names, list(table.index), "the table has no")]
    shown = shown.sort_values("severity", ascending=False, kind="stable")
    shown = shown.head(len(names) if names else style.MOST_ROWS)
    severity = shown["severity"].to_numpy(float)
    longest = min(severity[np.isfinite(severity)].max(initial=1.0), _LONGEST)
    edge = 1.15 * longest if longest <= _LONGEST_LINEAR else 2 * longest

    ax = style.prepared(ax, "x", style.size_for(len(shown), 10))
    if longest > _LONGEST_LINEAR:
        style.spread_by_powers(ax, 1.0, 0.0, edge)
    colors = [ORANGE if drifted else PALE_BLUE for drifted in shown["drifted"]]
    ax.barh(range(len(shown)), np.nan_to_num(severity.clip(max=edge)), 0.66, color=colors)
    ax.axvline(1, color="0.2", linestyle="--", linewidth=1)
    ax.set_xlim(0, edge)
    for row, measures in enumerate(shown.to_dict("records")):
        if measures["severity"] > edge:
            text = f"off the scale: {measures['severity']:.3g}"
            style.note(ax, text, edge, row, leftwards=True, color="white")
        color = ax.yaxis.label.get_color() if measures["drifted"] else GREY
        style.note(ax, changes(measures), 1, row, xycoords=ax.get_yaxis_transform(), color=color)
    style.name_rows(ax, list(shown.index), list(table.index))
    title = f"Drift in {int(table['drifted'].sum()):,} of {len(table):,} {noun}"
    is_cut = names is None and len(shown) < len(table)
    ax.set_title(f"{title}, the worst {len(shown)} shown" if is_cut else title)
    ax.set_xlabel("severity (above 1 is drift)")
    return ax
