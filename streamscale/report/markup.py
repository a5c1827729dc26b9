"""The parts of a page. Every function takes plain text, unless an argument is `Html`."""

import contextlib
import html
import io
import math
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from importlib import resources
from typing import Any, NewType

from matplotlib import style
from matplotlib.figure import Figure

from streamscale import __version__
from streamscale.plots.style import BLUE
from streamscale.wording import printable

Html = NewType("Html", str)

WIDTH = 11.0  # The width of a picture, in inches.

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_INK, _RULE = "#1f2933", "#aab2bd"
_LOOK = {
    "svg.fonttype": "none",  # Names stay text, which the browser can search and has fonts for.
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "figure.constrained_layout.use": True,
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.prop_cycle": f"cycler(color=['{BLUE}'])",
    **dict.fromkeys(
        ["text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], _INK
    ),
    **dict.fromkeys(["axes.edgecolor", "xtick.color", "ytick.color"], _RULE),
}


def element(tag: str, *children: Html, kind: str = "") -> Html:
    opening = f'{tag} class="{kind}"' if kind else tag
    return Html(f"<{opening}>{''.join(children)}</{tag}>")


def text(tag: str, content: object, kind: str = "") -> Html:
    return element(tag, Html(html.escape(printable(content))), kind=kind)


def page(title: str, facts: Mapping[str, str], *parts: Html) -> Html:
    sheet = resources.files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    listed = [Html(text("dt", name) + text("dd", value)) for name, value in facts.items()]
    body = [element("header", text("h1", title), element("dl", *listed)), *parts]
    return Html(
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<link rel="icon" href="data:,">{text("title", title)}\n<style>{sheet}</style></head>\n'
        f"<body>{element('main', *body, text('footer', f'streamscale {__version__}'))}"
        "</body></html>\n"
    )


def section(title: str, remark: str, *parts: Html) -> Html:
    return element("section", text("h2", title), text("p", remark), *parts)


def pair(*parts: Html) -> Html:
    """Set parts side by side, two in a row where there is room."""
    return element("div", *parts, kind="pair")


def cards(figures: Mapping[str, str], alarm: str = "") -> Html:
    """Return the headline figures by their names. The one named `alarm` stands out."""
    each = (
        element("li", text("b", value), text("span", name), kind="alarm" if name == alarm else "")
        for name, value in figures.items()
    )
    return element("ul", *each, kind="cards")


def table(
    corner: str,
    names: Iterable[object],
    columns: Mapping[str, Sequence[str]],
    alarms: Sequence[bool] = (),
) -> Html:
    head = element("tr", *(text("th", name) for name in (corner, *columns)))
    rows = (
        element(
            "tr",
            element("th", text("div", name)),
            *(text("td", cells[index]) for cells in columns.values()),
            kind="alarm" if alarms and alarms[index] else "",
        )
        for index, name in enumerate(names)
    )
    whole = element("table", element("thead", head), element("tbody", *rows))
    return element("div", whole, kind="table")


def number(value: float, spread: float = math.nan) -> str:
    """Show four digits, or as many as it takes to see differences of the size of `spread`."""
    if not math.isfinite(value):
        return "\N{EN DASH}" if math.isnan(value) else str(value).replace("inf", "∞")
    digits = 4
    if value and spread > 0:
        digits = min(max(math.ceil(math.log10(abs(value)) - math.log10(spread)) + 3, 4), 17)
    elif spread == 0:
        digits = 15
    if 1 <= abs(value) < 1e16:
        digits = max(digits, len(str(round(abs(value)))))
    return f"{value + 0.0:,.{digits}g}"


@contextlib.contextmanager
def drawing() -> Iterator[None]:
    """Draw the same pictures whatever the user's matplotlibrc says."""
    with style.context(["default", _LOOK]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ |Matplotlib currently does not support")
        yield


def picture(figure: Figure, description: str) -> Html:
    buffer = io.StringIO()
    # The salt makes the ids in a picture the same on each run, and unlike those in the others.
    with style.context({"svg.hashsalt": description}):
        unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(buffer, format="svg", metadata=unsigned)
    svg = re.sub(r'<g id="[^"]*"', "<g", buffer.getvalue().partition("<svg")[2])
    return element("figure", Html(f'<svg role="img" aria-label="{html.escape(description)}"{svg}'))


def drawn(
    description: str, size: tuple[float, float], draw: Callable[..., Any], *data: Any
) -> Html:
    """Return the picture that a function makes of some data, on the one Axes `ax`."""
    figure = Figure(size)
    draw(*data, ax=figure.subplots())
    return picture(figure, description)
