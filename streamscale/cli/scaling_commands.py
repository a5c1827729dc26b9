"""The commands that learn a scaler from files, apply it, or do both."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from streamscale.cli import flags
from streamscale.cli.methods import scaler_from
from streamscale.errors import SettingsError

if TYPE_CHECKING:  # --help must not wait for these.
    from streamscale.files.paths import DataFile
    from streamscale.jobs.fit import Fit


@flags.reading
@flags.scaling
@flags.choosing
@flags.fitting
@click.command()
@flags.data
@flags.table_output
@click.option("--save", metavar="FILE", help="Also save the scaler, to apply it to other data.")
@flags.infer_types(default=True)
@click.option("--spool-dir", metavar="DIR", help="Where to keep what a pipe gives meanwhile.")
@flags.scheduler
@flags.report
@flags.threads
def scale(
    data: list[str], output: str, infer_types: bool, spool_dir: str | None, **values: Any
) -> None:
    """Learn a scaler from DATA, and write DATA scaled by it."""
    from streamscale.jobs.scale import scale

    with _fitting(data, values["save"], values, output) as job:
        job.report(scale(job.files, output, job.scaler, job.fit, infer_types, spool_dir))


@flags.reading
@flags.scaling
@flags.choosing
@flags.fitting
@click.command()
@flags.data
@flags.output(help="Where to save the scaler.", required=True)
@flags.scheduler
@flags.report
@flags.threads
def fit(data: list[str], output: str, **values: Any) -> None:
    """Learn a scaler from DATA in one pass."""
    with _fitting(data, output, values) as job:
        job.report(job.fit.run(job.files, job.scaler))


class _FitJob(NamedTuple):
    files: "list[DataFile]"
    scaler: Any  # The transformer to start from, the path of one, or None.
    fit: "Fit"
    report: Callable[[Any], None]  # It makes the page of --report, given the fitted scaler.


@contextlib.contextmanager
def _fitting(
    data: list[str], save: str | None, values: flags.Values, output: str | None = None
) -> Iterator[_FitJob]:
    from streamscale.files.options import Options
    from streamscale.files.paths import expand
    from streamscale.jobs.fit import Fit

    settings, arguments = flags.scaling.take(values), flags.fitting.take(values)
    if (update := arguments.pop("update", None)) is not None and settings:
        raise SettingsError("--update keeps the saved scaler's method and settings; give no others")
    if values["report"] is not None and values["scheduler"] is not None:
        raise SettingsError("--report needs the rows here, so it cannot go with --scheduler")
    scaler, files = scaler_from(settings) if settings else update, expand(data)
    arguments |= flags.choosing.take(values) | {"workers": _workers(values["scheduler"], files)}
    fit = Fit(Options.of(flags.reading.take(values)), save, **arguments)
    continued = save if fit.incremental and os.path.exists(save or "") else update
    with flags.reporting(
        values["report"], files, saved=continued, outputs=[save, output]
    ) as report:
        yield _FitJob(files, scaler, fit, report.of_fit if report else lambda fitted: None)


def _workers(address: str | None, files: Any) -> Any:
    if address is None:
        from streamscale.jobs.workers import Workers

        return Workers()
    from streamscale.dask.files import Cluster

    return Cluster(address, files)


@flags.reading
@click.command()
@click.argument("scaler")
@flags.data
@flags.table_output
@flags.columns(help="Scale only these of the scaler's columns, and pass the others through.")
@click.option("--inverse", is_flag=True, help="Turn scaled data back.")
@flags.infer_types(default=False)
@flags.scheduler
@flags.threads
def transform(
    scaler: str, data: list[str], output: str, scheduler: str | None, **values: Any
) -> None:
    """Write DATA scaled by a saved SCALER."""
    from streamscale.files.paths import expand
    from streamscale.jobs.transform import transform

    files, reading = expand(data), flags.reading.take(values)
    transform(scaler, files, output, reading, _workers(scheduler, files), **values)
