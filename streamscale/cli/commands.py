"""The group of all commands, and those that look at saved scalers."""

import contextlib
from typing import Any

import click

import streamscale as ss
from streamscale.cli import flags, layout

DRIFT_FOUND = 3


@click.group(
    cls=layout.Commands,
    examples=[
        ("Scale the numeric columns of a file.", "streamscale scale data.csv -o scaled.csv"),
        ("See the examples and flags of one command.", "streamscale scale --help"),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(ss.__version__, prog_name="streamscale")
def commands() -> None:
    """Scale the features of data that does not fit in memory, and train linear models on them.

    The commands read CSV, JSON Lines, Parquet and Excel files. Scalers and models are saved as
    JSON. Some features need an extra, such as 'sql': in a clone, pip install ".[sql]" adds it.
    """


@flags.reading
@flags.thresholds
@layout.command(
    ("Check today's rows against a scaler.", "streamscale drift scaler.json today.csv"),
    (
        "Let the means move further before a column is flagged.",
        "streamscale drift scaler.json today.csv --max-shift 0.5",
    ),
    usual="--json --report --max-shift --max-spread --max-missing --max-unseen --na",
)
@click.argument("scaler")
@flags.data
@flags.as_json
@flags.report
@flags.threads
def drift(scaler: str, data: list[str], as_json: bool, **values: Any) -> None:
    """Check whether new data differs from what a scaler learned.

    The command prints the column that changed most first, and exits with status 3 if any column
    has drifted. Dates are not compared. SCALER is a saved scaler or model.

    DATA is one or more files, folders or quoted glob patterns, or - for standard input. It
    can also be a second saved scaler.
    """
    from streamscale.cli.tables import print_drift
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
        print_drift(table, as_json)
    if table.fields["drifted"].any():
        raise click.exceptions.Exit(DRIFT_FOUND)


@layout.command(("Print the statistics of each column.", "streamscale show scaler.json"))
@click.argument("file")
@flags.as_json
def show(file: str, as_json: bool) -> None:
    """Print what a saved scaler or model has learned.

    FILE is the JSON file of the scaler or model. Each feature gets a row with its statistics and,
    for a model, its weight.
    """
    from streamscale.cli.tables import print_estimator

    print_estimator(ss.load(file), as_json)


@layout.command(
    ("Combine the scalers of two months.", "streamscale merge may.json june.json -o scaler.json")
)
@click.argument("scalers", nargs=-1, required=True)
@flags.output(help="Save the merged scaler to this file.", required=True)
def merge(scalers: list[str], output: str) -> None:
    """Combine scalers that learned different rows into one.

    SCALERS are saved scalers with the same method and settings. The result is the scaler that
    one fit on all their rows would give.
    """
    from streamscale.jobs.merge import merge_files

    merge_files(scalers, output)


for command in drift, show, merge:
    commands.add_command(command)
