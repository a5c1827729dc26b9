"""A scaled copy of files, from a scaler that learns them in the same run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from streamscale.errors import SettingsError, log
from streamscale.files.locations.paths import DataFile, Paths, expand, rereadable
from streamscale.files.locations.replacing import check_output
from streamscale.files.options import Options, Reading
from streamscale.files.rewriting.destination import Destination, make_folder
from streamscale.jobs import common
from streamscale.jobs.fit import Fitting
from streamscale.jobs.transform import transformation
from streamscale.steps.transformer import Transformer
from streamscale.storage import PathLike
from streamscale.wording import counted, without_repeated_notes


def scale_file(
    data: Paths,
    output: PathLike,
    scaler: Transformer | PathLike | None = None,
    *,
    save: PathLike | None = None,
    columns: common.Columns = None,
    exclude: common.Columns = None,
    freeze: bool = False,
    incremental: bool = False,
    infer_types: bool = True,
    spool_dir: PathLike | None = None,
    progress: bool = True,
    **reading: Unpack[Reading],
) -> Transformer:
    """Do `fit_file` and then `transform_file`. Return the scaler, and save it to `save`.

    The data is read twice, so what a pipe gives is kept in a temporary file in `spool_dir`.
    """
    files = expand(data)
    fit = Fitting(Options.of(reading), save, columns, exclude, freeze, incremental, progress)
    return scale(files, output, scaler, fit, infer_types, spool_dir)


def scale(
    files: Sequence[DataFile],
    output: PathLike,
    scaler: Transformer | PathLike | None,
    fit: Fitting,
    infer_types: bool,
    spool_dir: PathLike | None,
) -> Transformer:
    destination = Destination.checked(output, files, [scaler], fit.workers.is_remote)
    if fit.output is not None and destination.takes(fit.output, files):
        raise SettingsError(f"--save and -o both name {fit.output}; give each a path of its own")
    if destination.is_folder and fit.output and Path(fit.output).parent == Path(output):
        make_folder(output)
    destination.refuse_stale_tables(files)
    check_output(fit.output, files, "incremental scaler")  # A pipe is not to be read in vain.
    with (
        without_repeated_notes(),
        rereadable(files, spool_dir) as files,
        fit.running(files, scaler) as fitted,
    ):
        for file in files:
            file.check_unchanged()
        rewrite = transformation(fitted, fit.options, infer_types=infer_types, has_learned_all=True)
        n_rows = destination.write(files, rewrite, "Scaling", fit.progress, fit.workers.map)
    if output != "-":
        log.info("Wrote %s to %s", counted(n_rows, "row"), output)
    return fitted
