"""The commands that train a model on files, score it, and apply it."""

from typing import Any

import click

import streamscale as ss
from streamscale.cli import flags, model_results
from streamscale.cli.methods import layer_from, scaler_from
from streamscale.errors import SettingsError


@flags.reading
@flags.scaling
@flags.learning
@flags.choosing
@flags.task
@click.command()
@flags.data
@click.option("--target", metavar="COLUMN", help="The column to predict.")
@flags.output(help="Where to save the model.")
@click.option("--test", metavar="FILE", help="Score the model on this file.")
@click.option("--holdout", type=float, metavar="SHARE", help="Score on random rows of DATA.")
@click.option("--update", metavar="MODEL", help="Go on learning from this saved model.")
@click.option("--weight", metavar="COLUMN", help="The column that says how much each row counts.")
@click.option(
    "--class-weight",
    type=click.Choice(["balanced"]),
    help="Make all labels count alike, however few rows one has.",
)
@click.option("--epochs", type=int, metavar="N", help="[default: by the size of DATA]")
@click.option(
    "--average/--no-average",
    default=None,
    help="End with the mean of the later weights. [default: on, but off for two labels without "
    "categories]",
)
@click.option("--spool-dir", metavar="DIR", help="Where to keep the parsed rows meanwhile.")
@flags.as_json
@flags.report
@flags.threads
def train(data: list[str], as_json: bool, average: bool | None, **values: Any) -> None:
    """Fit a scaler, freeze it, and train a model."""
    from streamscale import locks

    if values["output"] == "-":
        raise SettingsError("train prints its results, so -o must name a file")
    scaling, learning = flags.scaling.take(values), flags.learning.take(values)
    learning |= {} if average is None else {"average": average}
    if values["update"] is None:
        values["scaler"] = scaler_from(scaling)
        values["layer"] = layer_from(values["task"], values["scaler"], learning)
    elif scaling:
        raise SettingsError("--update keeps the model's columns and their scaling; give no others")
    reading = flags.reading.take(values)
    update, output = values["update"], values["output"]
    others = {"test": values["test"], "saved": update, "outputs": [output]}
    with (
        flags.reporting(values.pop("report"), data, **others) as report,
        locks.exclusive(None if update is None else output),
    ):
        if update is not None:
            values["update"] = _with_layer_settings(update, learning)
        training = ss.train_file(data, **values, **reading)
        if report:
            report.of_training(training)
    model_results.print_training(training, as_json)


def _with_layer_settings(path: str, settings: flags.Values) -> Any:
    from streamscale.jobs.predict import model_of

    model = model_of(path)
    getattr(model, "layer_", model).set_params(**settings)
    return model


@flags.reading
@click.command()
@click.argument("model")
@flags.data
@click.option("--target", metavar="COLUMN", help="The true values. [default: as in training]")
@flags.as_json
@flags.report
@flags.threads
def evaluate(model: str, data: list[str], target: str | None, as_json: bool, **values: Any) -> None:
    """Score a saved MODEL on DATA, beside a constant answer."""
    from streamscale.jobs.predict import model_of

    with flags.reporting(values["report"], data, saved=model) as report:
        trained = model_of(model)
        result = ss.evaluate_file(trained, data, target, **flags.reading.take(values))
        if report:
            report.of_evaluation(trained, target, result)
    model_results.print_evaluation(result, as_json)


@flags.reading
@click.command()
@click.argument("model")
@flags.data
@flags.table_output
@flags.infer_types(default=False)
@flags.threads
def predict(model: str, data: list[str], output: str, infer_types: bool, **values: Any) -> None:
    """Write DATA with a MODEL's prediction and probability."""
    ss.predict_file(model, data, output, infer_types=infer_types, **flags.reading.take(values))
