"""The group of all commands, and those that look at saved scalers."""

import contextlib
from typing import Any

import click

import streamscale as ss
from streamscale.cli import flags, tables

DRIFT_FOUND = 3


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(ss.__version__, prog_name="streamscale")
def commands() -> None:
    """Scale the features of data that does not fit in memory.

    DATA is CSV, JSON Lines, Parquet or Excel: files, folders, a glob pattern, or - for standard
    input.
    """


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
    with flags.reporting(values["report"], data, saved=scaler) as report:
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
