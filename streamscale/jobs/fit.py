"""A scaler from files, in one pass."""

import copy
from typing import Unpack

from streamscale.errors import DataError
from streamscale.files.options import Options, Reading
from streamscale.files.reader import Reader
from streamscale.files.source import Paths, expand
from streamscale.jobs import common, tap
from streamscale.jobs.progress import tracked
from streamscale.scalers.base import Scaler
from streamscale.scalers.standard import StandardScaler
from streamscale.storage import PathLike


def fit_file(
    data: Paths,
    scaler: Scaler | PathLike | None = None,
    *,
    output: PathLike | None = None,
    columns: common.Columns = None,
    exclude: common.Columns = None,
    freeze: bool = False,
    progress: bool = True,
    **reading: Unpack[Reading],
) -> Scaler:
    """Return a scaler that has learned the files, and save it to `output` if that is given.

    Learning goes on from a copy of `scaler`, a `StandardScaler` by default. The features are
    `columns`, or those that the scaler has, or else the numeric columns not in `exclude`.
    """
    paths, options = expand(data), Options.of(reading)
    common.check_output(output, paths)
    learner = learner_from(scaler)
    reader = reader_for(learner, paths, options, columns, exclude)
    learner.columns = None
    with tracked(reader, "Fitting", progress) as parts:
        for part in parts:
            with part.locating_errors():
                learner.partial_fit(part.block)
                tap.offer([part.block])
    return finished(learner, reader, paths, freeze, output)


def learner_from(scaler: Scaler | PathLike | None) -> Scaler:
    learner = StandardScaler() if scaler is None else copy.deepcopy(common.scaler_of(scaler))
    if learner.frozen:
        raise DataError(
            "the scaler is frozen; pass --unfreeze, or call unfreeze(), to go on learning"
        )
    return learner


def finished(
    learner: Scaler, reader: Reader, paths: list[str], freeze: bool, output: PathLike | None
) -> Scaler:
    """Say what a scaler has read, name its columns in its settings, and save it."""
    if reader.is_empty:
        raise DataError(f"{', '.join(paths)}: there are no rows to learn from")
    reader.report("Scaling", "Passing through")
    common.name_columns(learner)
    if freeze:
        learner.freeze()
    if output is not None:
        learner.save(output)
    return learner


def reader_for(
    scaler: Scaler,
    paths: list[str],
    options: Options,
    columns: common.Columns,
    exclude: common.Columns,
    target: str | None = None,
) -> Reader:
    schema = common.schema_for(scaler, columns, exclude, target)
    # Names from the command line take the file's spelling, and a scaler's keep their own.
    return Reader(paths, options, schema, keeps_names=columns is None)
