"""The look that the pictures share."""

import math
from collections.abc import Sequence
from typing import Any, Literal

from matplotlib.axes import Axes

from streamscale.errors import SettingsError
from streamscale.plots._names import labels_for

BLUE, PALE_BLUE, ORANGE, GREY = "#2563a8", "#bcd5ef", "#d9560b", "#6b7480"
MOST_ROWS = 40  # Of a picture with a row for each column, unless the columns are chosen.

_MOST_POWERS = 7


def prepared(ax: Axes | None, grid: Literal["both", "x", "y"], height: float = 4.4) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(7.2, height), layout="constrained")
    elif not isinstance(ax, Axes):
        raise SettingsError(f"ax must be one matplotlib Axes, got {type(ax).__name__}")
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis=grid, color=GREY, alpha=0.18, linewidth=0.8)
    ax.set_axisbelow(True)
    return ax


def height_for(n_rows: int) -> float:
    return 1.3 + 0.22 * max(n_rows, 3)


def name_rows(ax: Axes, names: Sequence[object]) -> None:
    """Give each name a row, from the top."""
    labels, traits = labels_for(names)
    ax.set_yticks(range(len(names)), labels, **traits)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def name_axes(ax: Axes, names: Sequence[object], pattern: str = "{}") -> None:
    (across, up), traits = labels_for(names)
    ax.set_xlabel(pattern.format(across), **traits)
    ax.set_ylabel(pattern.format(up), **traits)


def legend_of_lines(ax: Axes) -> None:
    """List the lines that were given a label, also one that starts with an underscore."""
    if lines := [line for line in ax.lines if not str(line.get_label()).startswith("_child")]:
        labels, traits = labels_for(line.get_label() for line in lines)
        for text in ax.legend(lines, labels).get_texts():
            text.set(**traits)


def note(ax: Axes, text: str, x: float, y: float, *, leftwards: bool = False, **more: Any) -> None:
    """Write a few small words beside a point."""
    offset, side = (-7, "right") if leftwards else (7, "left")
    more = {"ha": side, "va": "center", "size": "small", "color": GREY} | more
    ax.annotate(text, (x, y), (offset, 0), textcoords="offset points", **more)


def spread_by_powers(ax: Axes, linear_up_to: float, low: float, high: float) -> None:
    """Make the x axis logarithmic on both sides of a linear stretch around 0."""
    first = round(math.log10(linear_up_to))
    reach = [math.floor(math.log10(end)) - first + 1 if end > 0 else 0 for end in (-low, high)]
    reach = [max(decades, 0) for decades in reach]
    step = max(math.ceil(sum(reach) / _MOST_POWERS), 1)
    ax.set_xscale("symlog", linthresh=10.0**first, linscale=step)
    below, above = ([10.0 ** (first + i) for i in range(0, decades, step)] for decades in reach)
    ticks = [*(-tick for tick in reversed(below)), 0.0, *above]
    ax.set_xticks(ticks, [_power(tick) for tick in ticks])
    ax.set_xticks([], minor=True)


def _power(tick: float) -> str:
    text = f"{tick:,g}" if abs(tick) < 1e5 else f"{tick:.0e}"
    return text.replace("e+0", "e").replace("e+", "e").replace("-0", "-", "e" in text)
