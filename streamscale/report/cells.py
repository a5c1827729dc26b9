"""The tables of a page: what a transformer has learned, and what has drifted."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from streamscale.plots.sampling import names_in, positions
from streamscale.report import markup
from streamscale.report.markup import Html, number, section
from streamscale.scalers.robust import RobustScaler, quantiles_of
from streamscale.steps.transformer import Transformer
from streamscale.table.overview import Overview
from streamscale.table.schema import Names

MOST_GROUP_ROWS = 200
_DRIFT_FORMATS = {
    "severity": ".2f",
    "shift": "+z.2f",
    "spread_ratio": ".2f",
    "outside": ".1%",
    "ks": ".3f",
    "total_variation": ".1%",
    "unseen": ".1%",
    "missing_change": "+z.1%",
}
_NO_VALUE = number(np.nan)


def statistics(
    scaler: Transformer, names: Names, seen: RobustScaler | None
) -> dict[str, list[str]]:
    """Return the cells of a scaler's summary, with quartiles if `seen` learned the same rows."""
    slots = positions(names, names_in(scaler), "the scaler never learned")
    fields = scaler.state.summary().take(slots).fields
    if seen is not None:
        slots = positions(names, names_in(seen), "the data has no")
        first, median, third = quantiles_of(seen, (0.25, 0.5, 0.75))[:, slots]
        fields.pop("median", None)
        last = {key: fields.pop(key) for key in ("max", "iqr", "lambda") if key in fields}
        fields |= {"25%": first, "median": median, "75%": third} | last
    return _cells(fields)


def _cells(fields: dict[str, Any]) -> dict[str, list[str]]:
    cells = {}
    for key, values in fields.items():
        if values.dtype.kind == "b":
            texts = ["yes" if value else "no" for value in values]
        elif values.dtype.kind not in "iuf":
            texts = [_NO_VALUE if value is None else str(value) for value in values]
        elif key in ("mean", "min", "max", "25%", "median", "75%"):
            texts = list(map(number, values, fields["std"]))
        else:
            texts = list(map(number, values))
        cells[key.replace("_", " ")] = texts
    return cells


def _table(overview: Overview, cells: dict[str, list[str]], alarms: Sequence[bool] = ()) -> Html:
    if overview.groups is None:
        return markup.table("column", overview.names, cells, alarms)
    columns = {"column": list(map(str, overview.names))} | cells
    return markup.table("group", overview.groups, columns, alarms)


def _shortened(overview: Overview, least: int = 0) -> tuple[Overview, str]:
    """Return the first rows of an overview of groups, and a sentence that says so."""
    total, most = len(overview.names), max(MOST_GROUP_ROWS, least)
    if overview.groups is None or total <= most:
        return overview, ""
    return overview.take(range(most)), f" These are the first {most:,} of {total:,} rows."


def summaries(scaler: Transformer) -> list[Html]:
    """Return a section for a transformer's summary, and one for that of each of its steps."""
    steps = [step for step in scaler.fitted_parts() if step.checked.learns]
    remark = "What became of each column, and why." if steps else "What the scaler has learned."
    titled = [("Columns", remark, scaler)]
    titled += [(str(step), f"What {step.describe()} has learned.", step) for step in steps]
    sections = []
    for title, remark, part in titled:
        overview, cut = _shortened(part.state.summary())
        sections.append(section(title, remark + cut, _table(overview, _cells(overview.fields))))
    return sections


def drift_section(table: Overview, more: dict[str, list[str]]) -> Html:
    """`table` has the worst row first, and `more` has further cells for each row."""
    table, cut = _shortened(table, int(table.fields["drifted"].sum()))
    fields = table.fields
    cells = _cells({"drifted": fields["drifted"]})
    for key in filter(fields.__contains__, _DRIFT_FORMATS):
        cells[key.replace("_", " ")] = formatted(fields[key], _DRIFT_FORMATS[key])
    cells |= _cells({"count": fields["count"]}) | more
    meanings = {
        "shift": "Shift is how far the mean has moved, in standard deviations of training. "
        "Spread ratio is the new standard deviation divided by that of training. Outside is "
        "the share of values beyond the training range.",
        "ks": "KS is the largest distance between the two distribution functions.",
        "total_variation": "Total variation is the share of values that would have to change "
        "their category.",
        "unseen": "Unseen is the share whose category or group was never learned.",
    }
    remark = " ".join(["The worst first.", *(meanings[key] for key in meanings if key in fields)])
    return section("Columns", remark + cut, _table(table, cells, [*fields["drifted"]]))


def formatted(values: Iterable[float], spec: str) -> list[str]:
    return [format(value, spec) if abs(value) < 1e4 else number(value) for value in values]


def among(names: Iterable[Hashable], wanted: Iterable[Hashable]) -> list[Hashable]:
    return list(filter(set(wanted).__contains__, dict.fromkeys(names)))
