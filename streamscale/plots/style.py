"""The look that the pictures share."""

import math
from collections.abc import Sequence
from typing import Any, Literal, cast

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FixedLocator

from streamscale.errors import SettingsError
from streamscale.plots.labels import labels_for

BLUE, PALE_BLUE, ORANGE, GREY = "#2563a8", "#bcd5ef", "#d9560b", "#6b7480"
MOST_ROWS = 40  # A picture with a row for each column shows this many by default.
FARTHEST = 1e180  # Much past this, matplotlib's margins and ticks overflow.

_MOST_POWERS = 7


def prepared(
    ax: Axes | None, grid: Literal["both", "x", "y"], size: tuple[float, float] = (6.4, 4.4)
) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=size, layout="constrained")
    elif not isinstance(ax, Axes):
        raise SettingsError(f"ax must be one matplotlib Axes, got {type(ax).__name__}")
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis=grid, color=GREY, alpha=0.18, linewidth=0.8)
    ax.set_axisbelow(True)
    return ax


def size_for(n_rows: int, width: float) -> tuple[float, float]:
    return width, 1.3 + 0.22 * max(n_rows, 3)


def name_rows(ax: Axes, names: Sequence[object], among: Sequence[object]) -> None:
    """Give each name a row, from the top, with stripes to lead the eye along it."""
    for row in range(0, len(names), 2):
        ax.axhspan(row - 0.5, row + 0.5, color=GREY, alpha=0.07, linewidth=0, zorder=0)
    labels, traits = labels_for(names, among)
    ax.set_yticks(range(len(names)), labels, **traits)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def name_axes(ax: Axes, names: Sequence[object], among: Sequence[object], pattern: str) -> None:
    (across, up), traits = labels_for(names, among)
    ax.set_xlabel(pattern.format(across), **traits)
    ax.set_ylabel(pattern.format(up), **traits)


def legend_of_lines(ax: Axes, **placing: Any) -> None:
    """List the lines that were given a label, also one that starts with an underscore."""
    if lines := [line for line in ax.lines if not str(line.get_label()).startswith("_child")]:
        labels, traits = labels_for(line.get_label() for line in lines)
        for text in ax.legend(lines, labels, **placing).get_texts():
            text.set(**traits)


def title_of(ax: Axes, name: object, among: Sequence[object]) -> None:
    (label,), traits = labels_for([name], among)
    ax.set_title(label, **traits)


def note(ax: Axes, text: str, x: float, y: float, *, leftwards: bool = False, **more: Any) -> None:
    """Write a few small words beside a point."""
    offset, side = (-7, "right") if leftwards else (7, "left")
    more = {"ha": side, "va": "center", "size": "small", "color": GREY} | more
    ax.annotate(text, (x, y), (offset, 0), textcoords="offset points", **more)


def spread_by_powers(ax: Axes, linear_up_to: float, low: float, high: float) -> None:
    """Make the x axis logarithmic on both sides of a linear stretch around 0."""
    first = max(round(math.log10(linear_up_to)), -100)
    reach = [math.floor(math.log10(end)) - first + 1 if end > 0 else 0 for end in (-low, high)]
    reach = [max(decades, 0) for decades in reach]
    step = max(math.ceil(sum(reach) / _MOST_POWERS), 1)
    ax.set_xscale("symlog", linthresh=10.0**first, linscale=step)
    below, above = ([10.0 ** (first + i) for i in range(0, decades, step)] for decades in reach)
    ax.xaxis.set_major_locator(_Powers([*(-tick for tick in reversed(below)), 0.0, *above]))
    ax.xaxis.set_major_formatter(lambda tick, _: _power(tick))
    ax.set_xticks([], minor=True)


class _Powers(FixedLocator):
    """Keeps 0, and as many of the other ticks as there is room for once the figure is laid out."""

    def __call__(self) -> Sequence[float]:
        ticks, axis = list(super().__call__()), cast(Axis, self.axis)
        stride = math.ceil(len(ticks) / max(0.85 * axis.get_tick_space(), 2))
        return ticks[ticks.index(0) % stride :: stride]


def _power(tick: float) -> str:
    if tick < 0:
        return f"\N{MINUS SIGN}{_power(-tick)}"
    return f"{tick:,g}" if tick == 0 or 1e-3 <= tick <= 1e3 else f"1e{round(math.log10(tick))}"
