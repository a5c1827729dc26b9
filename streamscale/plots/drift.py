"""Drift by column."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from streamscale.errors import DataError, SettingsError
from streamscale.inputs.block import Names
from streamscale.plots import sampling, style
from streamscale.plots.style import GREY, ORANGE, PALE_BLUE

if TYPE_CHECKING:
    import pandas as pd

_NEEDED = {"shift", "spread_ratio", "outside", "missing_change", "severity", "drifted"}
_LONGEST_LINEAR, _LONGEST = 20.0, 1e6


def drift_bars(
    table: "pd.DataFrame", *, columns: Names | None = None, ax: Axes | None = None
) -> Axes:
    """Draw each column's severity, the worst first, and say beside it what has changed.

    Parameters
    ----------
    table : What `scaler.drift(data)` returned.
    columns : The columns to draw. By default the worst 40.
    """
    if not (hasattr(table, "iloc") and set(getattr(table, "columns", ())) >= _NEEDED):
        raise SettingsError("table must be the frame that scaler.drift(data) returns")
    if not len(table):
        raise DataError("there is nothing to draw: the table is empty")
    shown, names = table, sampling.chosen(columns)
    if names is not None:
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
        style.note(ax, _changes(measures), 1, row, xycoords=ax.get_yaxis_transform(), color=color)
    style.name_rows(ax, list(shown.index), list(table.index))
    title = f"Drift in {int(table['drifted'].sum()):,} of {len(table):,} columns"
    is_cut = names is None and len(shown) < len(table)
    ax.set_title(f"{title}, the worst {len(shown)} shown" if is_cut else title)
    ax.set_xlabel("severity (above 1 is drift)")
    return ax


def _changes(measures: dict[str, Any]) -> str:
    shift, ratio = measures["shift"], measures["spread_ratio"]
    if math.isnan(shift):
        parts = ["no values to compare"]
    elif math.isinf(shift) or math.isinf(ratio):
        parts = ["was constant"]
    else:
        moved = f"{shift:+z.2f}" if abs(shift) < 100 else f"{shift:+.3g}"
        times = f"{ratio:.2f}" if 0.1 <= ratio < 100 else f"{ratio:.3g}"
        parts = [f"mean {moved} sd", f"spread \N{MULTIPLICATION SIGN}{times}"]
    if measures["outside"] >= 0.02:
        parts.append(f"{measures['outside']:.0%} outside")
    if abs(measures["missing_change"]) >= 0.01:
        parts.append(f"missing {measures['missing_change']:+.0%}")
    return ", ".join(parts)
