"""One column's distribution in training and in new data."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from streamscale.arrays import Floats
from streamscale.drift.distributions import CategoryShares, Distributions, Spread
from streamscale.plots import style
from streamscale.plots.style import BLUE, FARTHEST, ORANGE

_SIDES = ("training", BLUE), ("new", ORANGE)
_BINS = 36
_TAIL = 0.005  # So much of each end lies outside the picture, where it would squeeze the rest.


def draw_distributions(sides: Distributions, ax: Axes) -> None:
    if isinstance(sides, CategoryShares):
        _draw_shares(sides, ax)
    else:
        _draw_spreads(sides, ax)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small")


def _draw_shares(shares: CategoryShares, ax: Axes) -> None:
    style.prepared(ax, "x")
    rows = np.arange(len(shares.labels))
    for (side, color), offset, values in zip(_SIDES, (-0.2, 0.2), shares[1:], strict=True):
        ax.barh(rows + offset, values, 0.38, color=color, label=side)
    style.name_rows(ax, shares.labels, shares.labels)
    ax.xaxis.set_major_formatter(PercentFormatter(1, 0))
    ax.set_xlabel("share of the rows")


def _draw_spreads(spreads: Sequence[Spread], ax: Axes) -> None:
    """Moments say nothing of a shape, so no curve is made up from them."""
    known = [pair for pair in zip(_SIDES, spreads, strict=True) if pair[1].min <= pair[1].max]
    edges = _edges([spread for _, spread in known])
    has_shape = any(spread.quantiles is not None for spread in spreads)
    style.prepared(ax, "y" if has_shape else "x")
    for row, ((side, color), spread) in enumerate(known):
        band = spread.mean + spread.std * np.array([-1, 0, 1])
        least, low, mean, high, most = np.clip([spread.min, *band, spread.max], *edges[[0, -1]])
        if spread.quantiles is not None:
            shares = np.histogram(spread.quantiles, edges)[0] / len(spread.quantiles)
            ax.stairs(shares, edges, fill=True, color=color, alpha=0.45, label=side)
        elif has_shape:
            ax.axvspan(low, high, color=color, alpha=0.16, lw=0, label=f"{side}: mean ± std")
            ax.axvline(mean, color=color, linewidth=1.4)
        else:
            ax.hlines(row, least, most, color, linewidth=1)
            ax.barh(row, high - low, 0.5, low, color=color, alpha=0.3)
            ax.vlines(mean, row - 0.25, row + 0.25, color, linewidth=2)
    ax.set_xlim(edges[0], edges[-1])
    ax.xaxis.set_major_locator(MaxNLocator(5))
    if has_shape:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.set_ylabel("share of the values")
    else:
        style.name_rows(ax, [side for (side, _), _ in known], ())
        ax.set_xlabel("mean ± std, and the range")
    if len(known) < len(spreads):
        ax.set_xlabel("one side has no values")


def _edges(spreads: list[Spread]) -> Floats:
    ends = [0.0] if not spreads else []
    for spread in spreads:
        if spread.quantiles is None:
            # The range is drawn too, as far as it leaves room to see the deviation.
            reach = np.clip(
                [spread.mean - spread.min, spread.max - spread.mean], spread.std, 3 * spread.std
            )
            ends += [spread.mean - reach[0], spread.mean + reach[1]]
        else:
            ends += np.quantile(spread.quantiles, [_TAIL, 1 - _TAIL]).tolist()
    low, high = np.clip([min(ends), max(ends)], -FARTHEST, FARTHEST)
    shapes = [spread.quantiles for spread in spreads if spread.quantiles is not None]
    if high - low < 1e9 and shapes and all(np.mean(values % 1 == 0) > 0.9 for values in shapes):
        # Each bin must hold as many whole numbers as the next, or the bars would zigzag.
        step = np.ceil((high - low + 1) / _BINS)
        if abs(low) < 1e15:
            return np.arange(np.floor(low) - 0.5 - step, high + 2 * step, step)
    margin = max((high - low) / _BINS, abs(high) * 1e-9) or 0.5
    return np.linspace(low - margin, high + margin, _BINS + 1)
