"""Results as text for people, or as JSON for programs."""

import math
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import click

from streamscale.files.wording import printable, width_of

if TYPE_CHECKING:
    from streamscale.inputs.overview import Overview
    from streamscale.jobs.train import Training

_MOST_EPOCH_LINES = 20
_WIDEST_NAME = 60
_MOST_CALM_GROUPS = 40
_TEXT_FIELDS = ("group", "name", "method", "reason", "top")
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
    from streamscale import storage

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


def _finite(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return records with None for the numbers that JSON does not have."""
    return [
        {k: None if type(v) is float and not math.isfinite(v) else v for k, v in row.items()}
        for row in rows
    ]


def print_estimator(estimator: Any, as_json: bool) -> None:
    from streamscale.estimator import describe, is_fitted

    scaler = getattr(estimator, "scaler_", estimator)
    is_model, has_learned = hasattr(type(estimator), "w"), is_fitted(estimator)
    is_frozen, layer = getattr(scaler, "frozen", False), getattr(estimator, "layer_", estimator)
    facts: dict[str, Any] = {"class": str(estimator), "frozen": is_frozen}
    rows = _records_of(scaler) if has_learned and hasattr(scaler, "summary") else []
    steps = [(step, _records_of(step)) for step in getattr(scaler, "steps_", ())]
    weights: list[dict[str, Any]] = []
    if has_learned and is_model:
        facts |= {"classes": estimator.classes_.tolist(), "bias": estimator.b}
        rows, weights = _with_weights(rows, layer)
    if as_json:
        settings = _settings_of(scaler) if has_learned else {}
        facts |= {"settings": settings, "columns": _finite(rows)}
        if steps:
            facts["steps"] = [{"class": str(step), "columns": _finite(own)} for step, own in steps]
        return print_json(facts | ({"weights": weights} if weights else {}))
    state = "frozen" if is_frozen else "not frozen" if has_learned else "nothing learned"
    if not (is_model and has_learned and scaler is estimator):
        click.echo(f"{describe(scaler)}, {state}")
    if "classes" in facts:
        labels = ", ".join(map(_text, facts["classes"]))
        click.echo(f"{layer!r}, classes {labels} (the last is positive), bias {estimator.b:.6g}")
    titled = [(f"\n{describe(step)}", own) for step, own in steps]
    for title, records in ("", rows), *titled, ("\nWeights", weights):
        if records:
            click.echo(title)
            _print_records(records)


def _records_of(scaler: Any) -> list[dict[str, Any]]:
    from streamscale.transformers.state import summary_of

    return summary_of(scaler).records()


def _settings_of(estimator: Any) -> Any:
    """Return an estimator's settings, with those of nested ones, in JSON's types."""

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(plain, value))
        is_nested = hasattr(value, "get_params")
        return {"class": str(value), "settings": _settings_of(value)} if is_nested else value

    return {name: plain(value) for name, value in estimator.get_params(deep=False).items()}


def _with_weights(rows: list[dict[str, Any]], layer: Any) -> tuple[list[Any], list[Any]]:
    """Put each weight beside its column or, if they do not pair up, in a table of their own."""
    from streamscale.estimator import features_of

    pairs = zip(features_of(layer).labels(), layer.w.tolist(), strict=True)
    weights = {name: {"name": name, "weight": weight} for name, weight in pairs}
    if any("group" in row or "mean" not in row for row in rows):
        return rows, list(weights.values())
    by_name = {row["name"]: row for row in rows}
    return [by_name.get(name, {}) | weights.get(name, {}) for name in by_name | weights], []


def print_training(training: "Training", as_json: bool) -> None:
    from streamscale.models.classifier import history_of

    classes, losses = training.model.classes_.tolist(), training.losses
    if as_json:
        facts = {key: value for key, value in vars(training).items() if key != "model"}
        return print_json(facts | {"classes": classes, "losses": losses})
    epochs = history_of(training.model).last_calls().tolist()
    step = math.ceil(len(losses) / _MOST_EPOCH_LINES)
    shown = sorted({0, *range(step - 1, len(losses), step), len(losses) - 1})
    print_table(["epoch", "loss"], [[epochs[index], f"{losses[index]:.6f}"] for index in shown])
    if training.confusion is None:
        click.echo("\nNo rows were scored; pass --holdout 0.2 or --test FILE to get accuracy.")
        return
    click.echo(f"\nTest accuracy: {training.accuracy:.4f} on {training.test_rows:,} rows")
    click.echo(f"Test log loss: {training.log_loss:.4f}\n")
    print_table(
        ["", *(f"predicted {label}" for label in classes)],
        [[f"actual {label}", *row] for label, row in zip(classes, training.confusion, strict=True)],
    )


def print_drift(table: "Overview", as_json: bool) -> None:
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
