"""The commands on files."""

import contextlib
import functools
from typing import Any

import click

import streamscale as ss
from streamscale.cli import flags, tables
from streamscale.cli.methods import scaler_from
from streamscale.errors import SettingsError

DRIFT_FOUND = 3

_data = click.argument("data", nargs=-1, required=True)
_as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_report = click.option("--report", metavar="FILE.html", help="Write a page of tables and plots.")
_output = functools.partial(click.option, "-o", "--output", metavar="FILE")


def _reporting(
    values: flags.Values, data: list[str], saved: str | None = None
) -> contextlib.AbstractContextManager[Any]:
    """Take out --report, and return a context that gives a `Report`, or None without the flag."""
    if (path := values.pop("report")) is None:
        return contextlib.nullcontext()
    from streamscale.report import reporting

    return reporting(path, data, test=values.get("test"), saved=saved, output=values.get("output"))


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(ss.__version__, prog_name="streamscale")
def commands() -> None:
    """Scale the features of data that does not fit in memory.

    DATA is CSV, JSON Lines or Parquet: paths, a glob pattern, or - for standard input.
    """


@flags.reading
@flags.scaling
@flags.choosing
@commands.command()
@_data
@_output(help="Where to save the scaler.", required=True)
@click.option("--update", metavar="FILE", help="Go on learning from this saved scaler.")
@click.option("--freeze", is_flag=True, help="Save the scaler frozen.")
@click.option("--unfreeze", is_flag=True, help="Let --update take a frozen scaler.")
@click.option("--scheduler", metavar="ADDRESS", help="Spread the files over this Dask cluster.")
@_report
@flags.threads
def fit(data: list[str], update: str | None, unfreeze: bool, **values: Any) -> None:
    """Learn a scaler from DATA in one pass."""
    from streamscale.jobs.common import scaler_of

    settings = flags.scaling.take(values)
    if update is None:
        scaler = scaler_from(settings)
    elif settings:
        raise SettingsError("--update keeps the saved scaler's method and settings; give no others")
    else:
        scaler = scaler_of(update).unfreeze() if unfreeze else scaler_of(update)
    reading, fit_file = flags.reading.take(values), ss.fit_file
    if (address := values.pop("scheduler")) is not None:
        from streamscale.dask.files import fit_on_cluster

        if values["report"] is not None:
            raise SettingsError("--report needs the rows here, so it cannot go with --scheduler")
        fit_file = functools.partial(fit_on_cluster, scheduler=address)
    with _reporting(values, data, update) as report:
        scaler = fit_file(data, scaler, **values, **reading)
        if report:
            report.of_fit(scaler)


@flags.reading
@commands.command()
@click.argument("scaler")
@_data
@_output(help="Where to write. [default: standard output]", default="-")
@click.option("--inverse", is_flag=True, help="Turn scaled data back.")
@flags.threads
def transform(scaler: str, data: list[str], output: str, inverse: bool, **values: Any) -> None:
    """Write DATA scaled by a saved SCALER."""
    ss.transform_file(scaler, data, output, inverse=inverse, **flags.reading.take(values))


@flags.reading
@flags.scaling
@flags.learning
@flags.choosing
@commands.command()
@_data
@click.option("--target", required=True, metavar="COLUMN", help="The column with the two labels.")
@_output(help="Where to save the model.")
@click.option("--test", metavar="FILE", help="Score the model on this file.")
@click.option("--holdout", type=float, metavar="SHARE", help="Score on random rows of DATA.")
@click.option("--epochs", type=int, metavar="N", help="[default: 3 to 100, by the size of DATA]")
@click.option("--spool-dir", metavar="DIR", help="Where to keep the parsed rows meanwhile.")
@_as_json
@_report
@flags.threads
def train(data: list[str], target: str, as_json: bool, **values: Any) -> None:
    """Fit a scaler, freeze it, and train a classifier."""
    if values["output"] == "-":
        raise SettingsError("train prints its results, so -o must name a file")
    scaler = scaler_from(flags.scaling.take(values))
    layer, reading = ss.SingleLayer(**flags.learning.take(values)), flags.reading.take(values)
    with _reporting(values, data) as report:
        training = ss.train_file(data, target, scaler=scaler, layer=layer, **values, **reading)
        if report:
            report.of_training(training, target)
    tables.print_training(training, as_json)


@flags.reading
@commands.command()
@click.argument("model")
@_data
@_output(help="Where to write. [default: standard output]", default="-")
@flags.threads
def predict(model: str, data: list[str], output: str, **values: Any) -> None:
    """Write DATA with a MODEL's prediction and probability."""
    ss.predict_file(model, data, output, **flags.reading.take(values))


@flags.reading
@flags.thresholds
@commands.command()
@click.argument("scaler")
@_data
@_as_json
@_report
@flags.threads
def drift(scaler: str, data: list[str], as_json: bool, **values: Any) -> None:
    """Compare DATA with what a SCALER learned; exit with 3 on drift."""
    from streamscale.drift.base import Thresholds
    from streamscale.jobs.common import scaler_of
    from streamscale.jobs.drift import drift_file

    limits = Thresholds(**flags.thresholds.take(values))
    with _reporting(values, data, scaler) as report:
        learned = scaler_of(scaler)
        table = drift_file(learned, data, limits, **flags.reading.take(values))
        if report:
            report.of_drift(learned, table)
    with contextlib.suppress(BrokenPipeError):  # `| head` must not hide the status.
        tables.print_drift(table, as_json)
    if table.fields["drifted"].any():
        raise click.exceptions.Exit(DRIFT_FOUND)


@commands.command()
@click.argument("file")
@_as_json
def show(file: str, as_json: bool) -> None:
    """Print what a saved scaler or model has learned."""
    tables.print_estimator(ss.load(file), as_json)


@commands.command()
@click.argument("scalers", nargs=-1, required=True)
@_output(help="Where to save the merged scaler.", required=True)
def merge(scalers: list[str], output: str) -> None:
    """Combine SCALERS that learned different rows."""
    from streamscale.jobs.merge import merge_files

    merge_files(scalers, output)
