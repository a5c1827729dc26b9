"""The group of all commands, and those that learn, apply or show a scaler."""

import contextlib
import functools
from typing import Any

import click

import streamscale as ss
from streamscale.cli import flags, tables
from streamscale.cli.methods import scaler_from
from streamscale.errors import SettingsError

DRIFT_FOUND = 3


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
@flags.data
@flags.output(help="Where to save the scaler.", required=True)
@click.option("--update", metavar="FILE", help="Go on learning from this saved scaler.")
@click.option("--freeze", is_flag=True, help="Save the scaler frozen.")
@click.option("--unfreeze", is_flag=True, help="Let --update take a frozen scaler.")
@click.option("--scheduler", metavar="ADDRESS", help="Spread the files over this Dask cluster.")
@flags.report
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
    with flags.reporting(values, data, update) as report:
        scaler = fit_file(data, scaler, **values, **reading)
        if report:
            report.of_fit(scaler)


@flags.reading
@commands.command()
@click.argument("scaler")
@flags.data
@flags.output(help="Where to write. [default: standard output]", default="-")
@click.option("--inverse", is_flag=True, help="Turn scaled data back.")
@flags.threads
def transform(scaler: str, data: list[str], output: str, inverse: bool, **values: Any) -> None:
    """Write DATA scaled by a saved SCALER."""
    ss.transform_file(scaler, data, output, inverse=inverse, **flags.reading.take(values))


@flags.reading
@flags.thresholds
@commands.command()
@click.argument("scaler")
@flags.data
@flags.as_json
@flags.report
@flags.threads
def drift(scaler: str, data: list[str], as_json: bool, **values: Any) -> None:
    """Compare DATA with what a SCALER learned; exit with 3 on drift."""
    from streamscale.drift.base import Thresholds
    from streamscale.jobs.common import scaler_of
    from streamscale.jobs.drift import drift_file

    limits = Thresholds(**flags.thresholds.take(values))
    with flags.reporting(values, data, scaler) as report:
        learned = scaler_of(scaler)
        table, comparison = drift_file(learned, data, limits, **flags.reading.take(values))
        if report:
            report.of_drift(learned, table, comparison)
    with contextlib.suppress(BrokenPipeError):  # `| head` must not hide the status.
        tables.print_drift(table, as_json)
    if table.fields["drifted"].any():
        raise click.exceptions.Exit(DRIFT_FOUND)


@commands.command()
@click.argument("file")
@flags.as_json
def show(file: str, as_json: bool) -> None:
    """Print what a saved scaler or model has learned."""
    tables.print_estimator(ss.load(file), as_json)


@commands.command()
@click.argument("scalers", nargs=-1, required=True)
@flags.output(help="Where to save the merged scaler.", required=True)
def merge(scalers: list[str], output: str) -> None:
    """Combine SCALERS that learned different rows."""
    from streamscale.jobs.merge import merge_files

    merge_files(scalers, output)
