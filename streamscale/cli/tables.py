"""Results as text for people, or as JSON for programs."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from streamscale.files.wording import printable, width_of

if TYPE_CHECKING:
    from streamscale.jobs.train import Training

_MOST_EPOCH_LINES = 20
_WIDEST_NAME = 60
_DRIFT_FORMATS = {
    "shift": "+.2f",
    "spread_ratio": ".2f",
    "outside": ".1%",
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


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print every cell in full, names to the left and numbers to the right."""
    lines = [list(map(_text, row)) for row in [header, *rows]]
    widths = [max(map(width_of, column)) for column in zip(*lines, strict=True)]
    widths[0] = min(widths[0], _WIDEST_NAME)  # A longer one pushes only its own line.
    for name, *cells in lines:
        padded = [
            " " * (width - width_of(cell)) + cell
            for cell, width in zip(cells, widths[1:], strict=True)
        ]
        click.echo("  ".join([name + " " * (widths[0] - width_of(name)), *padded]))


def print_estimator(estimator: Any, as_json: bool) -> None:
    from streamscale.estimator import describe, features_of, is_fitted
    from streamscale.scalers.base import summary_of

    scaler = getattr(estimator, "scaler_", estimator)
    is_model, has_learned = hasattr(type(estimator), "w"), is_fitted(estimator)
    is_frozen = getattr(scaler, "frozen", False)
    columns: dict[Any, dict[str, Any]] = {}
    if has_learned and hasattr(scaler, "summary"):
        fields = {key: values.tolist() for key, values in summary_of(scaler).items()}
        for index, name in enumerate(features_of(scaler).labels()):
            columns[name] = {key: values[index] for key, values in fields.items()}
    facts: dict[str, Any] = {"class": str(estimator), "frozen": is_frozen}
    if has_learned and is_model:
        names = features_of(estimator).labels()
        for name, weight in zip(names, estimator.w.tolist(), strict=True):
            columns.setdefault(name, {})["weight"] = weight
        facts |= {"classes": estimator.classes_.tolist(), "bias": estimator.b}
    if as_json:
        rows = [
            {"name": name} | {key: None if value != value else value for key, value in row.items()}
            for name, row in columns.items()
        ]
        settings = scaler.get_params(deep=False)
        return print_json(facts | {"settings": settings if has_learned else {}, "columns": rows})
    state = "frozen" if is_frozen else "not frozen" if has_learned else "nothing learned"
    if not (is_model and has_learned and scaler is estimator):
        click.echo(f"{describe(scaler)}, {state}")
    if "classes" in facts:
        labels = ", ".join(map(_text, facts["classes"]))
        layer = getattr(estimator, "layer_", estimator)
        click.echo(f"{layer!r}, classes {labels} (the last is positive), bias {estimator.b:.6g}")
    if columns:
        keys = list(dict.fromkeys(key for row in columns.values() for key in row))
        click.echo()
        print_table(
            ["column", *keys], [[str(name), *map(row.get, keys)] for name, row in columns.items()]
        )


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


def print_drift(table: Any, as_json: bool) -> None:
    rows = table.rename_axis("name").reset_index().to_dict("records")
    count = int(table["drifted"].sum())
    if as_json:
        for row in rows:
            row |= {k: None for k, v in row.items() if type(v) is float and not math.isfinite(v)}
        return print_json({"drifted": count > 0, "columns": rows})
    for row in rows:
        for key, spec in _DRIFT_FORMATS.items():
            if not math.isnan(value := row[key]):
                row[key] = format(value, spec if abs(value) < 1e6 else ".2e")
        row |= {"name": str(row["name"]), "drifted": "yes" if row["drifted"] else "no"}
    print_table(["column", *table.columns], [list(row.values()) for row in rows])
    click.echo(f"\nDrift in {count:,} of {len(rows):,} columns." if count else "\nNo drift.")
