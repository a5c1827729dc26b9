"""The commands that learn a scaler from files, apply it, or do both."""

from collections.abc import Callable
from typing import Any

import click

from streamscale.cli import flags, layout
from streamscale.cli.methods import saved_scaler, scaler_from
from streamscale.errors import SettingsError


@flags.reading
@flags.scaling
@flags.choosing
@flags.fitting
@flags.online
@layout.command(
    ("Standardize the numeric columns of a file.", "streamscale scale data.csv -o scaled.csv"),
    (
        "Scale all files of a folder by one scaler, and save that scaler.",
        "streamscale scale raw/ -o scaled/ --save scaler.json",
    ),
    (
        "Also one-hot encode the text columns, and leave the column 'id' as it is.",
        "streamscale scale data.csv --method onehot --exclude id -o scaled.parquet",
    ),
    (
        "Scale each row by the last 60 rows of its own ticker.",
        "streamscale scale prices.csv --online --by ticker --window-size 60 -o z.csv",
    ),
    usual="-o --save --columns --exclude --method --scaler --by --online --window-size --time "
    "--impute --na --decimals",
)
@flags.data
@flags.table_output
@click.option("--save", metavar="FILE", help="Also save the scaler, to apply it to other data.")
@click.option(
    "--online",
    is_flag=True,
    default=None,
    help="Scale each row by the rows up to it, in one pass, and write it at once. Each of "
    "--window-size, --halflife, --expire, --closed and --min-periods turns this on.",
)
@flags.decimals
@flags.infer_types
@click.option(
    "--spool-dir",
    metavar="DIR",
    help="Keep temporary data, such as a copy of piped input, in this folder. [default: the "
    "system's temporary folder]",
)
@flags.scheduler
@flags.report
@flags.threads
def scale(
    data: list[str], output: str, infer_types: bool, spool_dir: str | None, **values: Any
) -> None:
    """Fit a scaler to data, and write the data scaled.

    Unless it is --online, this does the work of 'fit' and then 'transform'. By default each numeric
    column is scaled to mean 0 and standard deviation 1, and the others are copied as they are.

    DATA is one or more files, folders or quoted glob patterns, or - for standard input.
    """
    from streamscale.jobs.scale import scale

    online = flags.online.take(values) | {"online": values["online"] or None}
    online |= {"must_learn": values["update"] is not None, "decimals": values.pop("decimals")}

    def work(fit: Any, files: Any, scaler: Any) -> Any:
        return scale(files, output, scaler, fit, infer_types, spool_dir, **online)

    _fit_and_report(work, data, values["save"], output, values)


@flags.reading
@flags.scaling
@flags.choosing
@flags.fitting
@layout.command(
    ("Learn each numeric column's mean and variance.", "streamscale fit data.csv -o scaler.json"),
    (
        "Take the skew out of 'income', standardize the other numbers, and encode the text.",
        "streamscale fit data.csv --method power:income --method onehot -o prep.json",
    ),
    (
        "Learn only the files that are new since the last run.",
        "streamscale fit logs/ --incremental -o scaler.json",
    ),
    usual="-o --columns --exclude --method --cross --by --impute --na --incremental --freeze "
    "--report",
)
@flags.data
@flags.output(help="Save the scaler to this JSON file.", required=True)
@flags.scheduler
@flags.report
@flags.threads
def fit(data: list[str], output: str, **values: Any) -> None:
    """Fit a scaler to data in one pass, and save it.

    Use 'transform' to apply the saved scaler, and 'show' to see what it has learned.

    DATA is one or more files, folders or quoted glob patterns, or - for standard input.
    """
    _fit_and_report(lambda fit, files, scaler: fit.run(files, scaler), data, output, None, values)


def _fit_and_report(
    work: Callable[..., Any], data: list[str], save: str | None, output: str | None, values: Any
) -> None:
    """`work` gets the `Fitting`, the files, and the transformer or the path to start from, which
    may be None. It returns the fitted scaler."""
    from streamscale import stores
    from streamscale.files.locations.paths import expand
    from streamscale.files.locations.replacing import check_output
    from streamscale.files.options import Options
    from streamscale.jobs.common import scaler_of
    from streamscale.jobs.fit import Fitting

    settings, arguments = flags.scaling.take(values), flags.fitting.take(values)
    update = arguments.pop("update", None)
    if saved := saved_scaler(settings, update, "DATA is added to these, so it must be new rows"):
        check_output(save, [saved], "incremental scaler")
    if update is not None and settings:
        raise SettingsError(
            "--update keeps the saved scaler's method and settings, so do not set those"
        )
    if values["report"] is not None and values["scheduler"] is not None:
        raise SettingsError("--report needs the rows here, so it cannot go with --scheduler")
    scaler, files = saved or (scaler_from(settings) if settings else update), expand(data)
    arguments |= flags.choosing.take(values) | {"workers": _workers(values["scheduler"], files)}
    fit = Fitting(Options.of(flags.reading.take(values)), save, **arguments, is_command=True)
    continued = save if fit.incremental and stores.exists(save or "") else update
    if saved and scaler_of(saved).is_fitted:
        continued = continued or saved
    outputs = [save, output]
    with flags.reporting(values["report"], files, saved=continued, outputs=outputs) as report:
        fitted = work(fit, files, scaler)
        if report:
            report.of_fit(fitted)


def _workers(address: str | None, files: Any) -> Any:
    if address is None:
        from streamscale.jobs.workers import Workers

        return Workers()
    from streamscale.dask.files import Cluster

    return Cluster(address, files)


@flags.reading
@layout.command(
    (
        "Scale test rows by the scaler of the training rows.",
        "streamscale transform scaler.json test.csv -o scaled.csv",
    ),
    (
        "Turn them back into their original units.",
        "streamscale transform scaler.json scaled.csv --inverse -o original.csv",
    ),
    usual="-o --columns --inverse --decimals --na --skip-bad-rows",
)
@click.argument("scaler")
@flags.data
@flags.table_output
@click.option(
    "--columns",
    **flags.NAMES,
    help="Scale only these of the scaler's columns, and copy the others as they are.",
)
@click.option("--inverse", is_flag=True, help="Turn scaled data back into its original units.")
@flags.decimals
@flags.infer_types
@flags.scheduler
@flags.threads
def transform(
    scaler: str, data: list[str], output: str, scheduler: str | None, **values: Any
) -> None:
    """Scale data by a saved scaler.

    SCALER is a file from 'fit' or 'scale --save', or a saved model, whose scaler is then used.
    The columns that it did not learn are copied as they are.

    DATA is one or more files, folders or quoted glob patterns, or - for standard input.
    """
    from streamscale.files.locations.paths import expand
    from streamscale.files.rewriting.destination import Destination
    from streamscale.jobs.common import options_for, scaler_of
    from streamscale.jobs.transform import transformation

    workers = _workers(scheduler, files := expand(data))
    options, fitted = options_for(files, flags.reading.take(values)), scaler_of(scaler)
    destination = Destination.checked(output, files, [scaler], workers.is_remote)
    rewrite = transformation(fitted, options, **values)
    destination.write(files, rewrite, "Scaling", True, workers.map)
