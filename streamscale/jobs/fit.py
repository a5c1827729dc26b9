"""A scaler from files, in one pass."""

import copy
from dataclasses import replace
from typing import Unpack

from streamscale.errors import DataError, SettingsError, listing
from streamscale.estimator import settings_of
from streamscale.files.options import Options, Reading
from streamscale.files.reader import Reader
from streamscale.files.source import Paths, expand
from streamscale.jobs import common, tap
from streamscale.jobs.progress import tracked
from streamscale.scalers.standard import StandardScaler
from streamscale.storage import PathLike
from streamscale.transformers.base import Transformer
from streamscale.transformers.state import schema_of


def fit_file(
    data: Paths,
    scaler: Transformer | PathLike | None = None,
    *,
    output: PathLike | None = None,
    columns: common.Columns = None,
    exclude: common.Columns = None,
    freeze: bool = False,
    progress: bool = True,
    **reading: Unpack[Reading],
) -> Transformer:
    """Return a scaler that has learned the files, and save it to `output` if that is given.

    Learning goes on from a copy of `scaler`, a `StandardScaler` by default. The features are
    `columns`, or those that the scaler has, or else the columns not in `exclude` that suit it:
    the numeric ones for a scaler, the text for an encoder, and both for a `Preprocessor`.
    """
    paths = expand(data)
    learner, reader = prepared(paths, scaler, output, columns, exclude, **reading)
    with tracked(reader, "Fitting", progress) as parts:
        for part in parts:
            with part.locating_errors():
                learner.partial_fit(chunk := part.chunk)
                tap.offer([chunk])
    return finished(learner, reader, paths, freeze, output)


def prepared(
    paths: list[str],
    scaler: Transformer | PathLike | None,
    output: PathLike | None,
    columns: common.Columns = None,
    exclude: common.Columns = None,
    **reading: Unpack[Reading],
) -> tuple[Transformer, Reader]:
    """Check the arguments of a fit, and return the scaler that is to learn and its reader."""
    options = Options.of(reading)
    common.check_output(output, paths)
    learner = StandardScaler() if scaler is None else copy.deepcopy(common.scaler_of(scaler))
    if learner.frozen:
        raise DataError(
            "the scaler is frozen; pass --unfreeze, or call unfreeze(), to go on learning"
        )
    reader = reader_for(learner, paths, options, columns, exclude)
    learner.columns = None
    return learner, reader


def finished(
    learner: Transformer, reader: Reader, paths: list[str], freeze: bool, output: PathLike | None
) -> Transformer:
    """Say what a scaler has read, name its columns in its settings, and save it."""
    if reader.is_empty:
        raise DataError(f"{', '.join(paths)}: there are no rows to learn from")
    verb = "Preparing" if schema_of(learner).categorical else "Scaling"
    reader.report(verb, "Passing through", common.used_by(learner))
    common.name_columns(learner)
    if freeze:
        learner.freeze()
    if output is not None:
        learner.save(output)
    return learner


def reader_for(
    scaler: Transformer,
    paths: list[str],
    options: Options,
    columns: common.Columns,
    exclude: common.Columns,
    target: str | None = None,
    weight: str | None = None,
) -> Reader:
    """Return a reader of the features that the arguments, or else the scaler, call for."""
    own, chosen = schema_of(scaler), common.names_of(columns)
    left_out = common.names_of(exclude) or ()
    if not own.is_open and not own.named_features:  # It has learned rows, but no feature yet.
        own = settings_of(scaler).schema
    if (not own.is_open or own.among) and (chosen is not None or left_out):
        raise SettingsError(
            "the scaler has its columns already, so --columns and --exclude do not apply"
        )
    if chosen is not None and left_out:
        raise SettingsError("give --columns or --exclude, not both")
    if chosen is not None and (not chosen or len(set(chosen)) < len(chosen)):
        raise SettingsError("--columns must name at least one column, and each only once")
    if both := [name for name in left_out if name in own.named_features]:
        raise SettingsError(f"{listing(both)} is both excluded and given a method; choose one")
    if target in own.verbatim:
        raise SettingsError(f"{target!r} is the target, so it cannot be a feature or a key")
    if weight in own.verbatim:
        raise SettingsError(f"{weight!r} is the weight, so it cannot be a feature or a key")
    narrowed, passthrough = own.narrowed(chosen or own.among), own.passthrough + left_out
    schema = replace(narrowed, passthrough=passthrough, target=target, weight=weight)
    # Names from the command line take the file's spelling, and a scaler's keep their own.
    return Reader(paths, options, schema, keeps_names=columns is None)
