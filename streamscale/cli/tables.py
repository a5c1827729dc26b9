"""Results as text for people, or as JSON for programs."""

import math
from collections.abc import Collection, Sequence
from typing import Any

import click

from streamscale import storage
from streamscale.estimator import Estimator
from streamscale.steps.transformer import Transformer
from streamscale.table.outputs import is_hashed
from streamscale.table.overview import Overview
from streamscale.wording import printable, width_of

_WIDEST_NAME = 60
_MOST_CALM_GROUPS = 40
_TEXT_FIELDS = ("class", "group", "name", "method", "reason", "top")
_DRIFT_FORMATS = {
    "shift": "+.2f",
    "spread_ratio": ".2f",
    "outside": ".1%",
    "ks": ".3f",
    "total_variation": ".1%",
    "unseen": ".1%",
    "missing_change": "+.1%",
    "severity": ".2f",
}


def print_json(value: dict[str, Any]) -> None:
    click.echo("".join(storage.as_text(storage.encode(value))))


def _text(cell: object) -> str:
    if cell is None or cell != cell:
        return "-"
    if isinstance(cell, float):
        if cell.is_integer() and abs(cell) < 1e16:
            return f"{int(cell):,}"
        return f"{cell:,.2f}" if 1e4 <= abs(cell) < 1e16 else f"{cell:.6g}"
    if type(cell) is int:
        return f"{cell:,}"
    return printable(cell)


def print_table(
    header: Sequence[str], rows: Sequence[Sequence[object]], texts: Collection[int] = (0,)
) -> None:
    """Print every cell in full: the columns at `texts` to the left, and numbers to the right."""
    lines = [list(map(_text, row)) for row in [header, *rows]]
    widths = [max(map(width_of, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = []
        for index, (cell, width) in enumerate(zip(line, widths, strict=True)):
            # A very long name pushes only its own line.
            gap = " " * ((min(width, _WIDEST_NAME) if index in texts else width) - width_of(cell))
            cells.append(cell + gap if index in texts else gap + cell)
        click.echo("  ".join(cells).rstrip())


def _print_records(rows: list[dict[str, Any]]) -> None:
    keys = list(dict.fromkeys(key for row in rows for key in row))
    cells = [[str(row[k]) if k in ("group", "name") else row.get(k) for k in keys] for row in rows]
    texts = [index for index, key in enumerate(keys) if key in _TEXT_FIELDS]
    print_table(["column" if key == "name" else key for key in keys], cells, texts)


def with_finite_numbers(record: dict[str, Any]) -> dict[str, Any]:
    """Return a record with None for the numbers that JSON does not have."""
    return {k: None if type(v) is float and not math.isfinite(v) else v for k, v in record.items()}


def _finite(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return list(map(with_finite_numbers, rows))


def print_estimator(estimator: Any, as_json: bool) -> None:
    # A model that has learned nothing has no scaler of its own yet.
    scaler, has_learned = estimator.transformer(), estimator.is_fitted
    layer: Any = None
    if not isinstance(estimator, Transformer):
        layer = estimator if scaler is None else estimator.layer_
    is_frozen = scaler is not None and scaler.frozen
    facts: dict[str, Any] = {"class": str(estimator), "frozen": is_frozen}
    rows, steps = [], []
    if has_learned and scaler is not None:
        rows = _records_of(scaler)
        steps = [(step, _records_of(step)) for step in scaler.fitted_parts() if step.checked.learns]
    weights: list[dict[str, Any]] = []
    if has_learned and layer is not None:
        facts |= _facts_of_model(estimator)
        rows, weights = _with_weights(rows, estimator)
    if as_json:
        settings = _settings_of(scaler or layer) if has_learned else {}
        facts |= {"settings": settings, "columns": _finite(rows)}
        if steps:
            facts["steps"] = [{"class": str(step), "columns": _finite(own)} for step, own in steps]
        return print_json(facts | ({"weights": _finite(weights)} if weights else {}))
    state = "frozen" if is_frozen else "not frozen" if has_learned else "nothing learned"
    if scaler is not None or not has_learned:
        click.echo(f"{(scaler or layer).describe()}, {state}")
    if "bias" in facts:
        click.echo(f"{layer.describe()}, {_in_words(facts)}")
    titled = [(f"\n{step.describe()}", own) for step, own in steps]
    for title, records in ("", rows), *titled, ("\nWeights", weights):
        if records:
            click.echo(title)
            _print_records(records)


def _facts_of_model(model: Any) -> dict[str, Any]:
    from streamscale.models.classifier import Classifier

    bias = model.b if isinstance(model.b, float) else model.b.tolist()
    if not isinstance(model, Classifier):
        return {"bias": bias} | ({"log_target": True} if model.head.is_log else {})
    decision = model.decision
    facts = {"classes": list(decision.classes), "bias": bias}
    if decision.is_binary:
        facts |= {"positive": decision.classes[decision.positive], "threshold": decision.threshold}
    return facts


def _in_words(facts: dict[str, Any]) -> str:
    classes, biases = facts.get("classes"), facts["bias"]
    bias = ", ".join(f"{one:.6g}" for one in (biases if isinstance(biases, list) else [biases]))
    if classes is None:
        return f"bias {bias}" + (", for log(1 + target)" if "log_target" in facts else "")
    labels = ", ".join(map(_text, classes))
    if isinstance(biases, list):
        return f"classes {labels}, biases {bias}"
    above = "" if facts["threshold"] == 0.5 else f" above {facts['threshold']:g}"
    if facts["positive"] == classes[-1]:
        return f"classes {labels} (the last is positive{above}), bias {bias}"
    roles = f"the first is positive{above}, and positive weights favour the last"
    return f"classes {labels} ({roles}), bias {bias}"


def _records_of(scaler: Any) -> list[dict[str, Any]]:
    return list(scaler.state.summary().records())


def _settings_of(estimator: Any) -> Any:
    """Return an estimator's settings, with those of nested ones, in JSON's types."""

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(plain, value))
        is_nested = isinstance(value, Estimator)
        return {"class": str(value), "settings": _settings_of(value)} if is_nested else value

    return {name: plain(value) for name, value in estimator.get_params(deep=False).items()}


def _with_weights(rows: list[dict[str, Any]], model: Any) -> tuple[list[Any], list[Any]]:
    """Put each weight beside its column or, if they do not pair up, in a table of their own."""
    overview = model.overview()
    # Most of the places for hashes are never used.
    weights = [x for x in overview.records() if x["weight"] or not is_hashed(x["name"])]
    if overview.groups is not None:
        return rows, [{"class": record.pop("group")} | record for record in weights]
    if any("group" in row or "mean" not in row for row in rows):
        return rows, weights
    by_name = {row["name"]: row for row in rows}
    for record in weights:
        by_name[record["name"]] = by_name.get(record["name"], {}) | record
    return list(by_name.values()), []


def print_drift(table: Overview, as_json: bool) -> None:
    rows, count = table.records(), int(table.fields["drifted"].sum())
    if as_json:
        return print_json({"drifted": count > 0, "columns": _finite(rows)})
    # Many groups would bury the few that matter.
    shown = rows if table.groups is None else rows[: max(count, _MOST_CALM_GROUPS)]
    for row in shown:
        for key, spec in _DRIFT_FORMATS.items():
            if not math.isnan(value := row.get(key, math.nan)):
                row[key] = format(value, spec if abs(value) < 1e6 else ".2e")
        row["drifted"] = "yes" if row["drifted"] else "no"
    _print_records(shown)
    if len(shown) < len(rows):
        click.echo(f"... and {len(rows) - len(shown):,} more without drift, which --json lists")
    noun = "columns" if table.groups is None else "columns of groups"
    click.echo(f"\nDrift in {count:,} of {len(rows):,} {noun}." if count else "\nNo drift.")
