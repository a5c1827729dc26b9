"""A scaled copy of files, from a scaler that learns them in the same run."""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from streamscale.errors import SettingsError, log
from streamscale.files.locations.data_file import DataFile, rereadable
from streamscale.files.locations.formats import format_and_compression
from streamscale.files.locations.paths import Data, expand
from streamscale.files.options import Options, Reading
from streamscale.files.rewriting.destination import Destination, make_folder
from streamscale.files.rewriting.rounding import checked_decimals
from streamscale.jobs import common, tap
from streamscale.jobs.fit import Fitting
from streamscale.jobs.saved_options import origin_of
from streamscale.jobs.transform import transformation
from streamscale.scalers.online import checked_online
from streamscale.steps.transformer import Transformer
from streamscale.stores.base import PathLike
from streamscale.table.outputs import refuse_wide
from streamscale.wording import counted, without_repeated_notes


def scale_file(
    data: Data,
    output: PathLike,
    scaler: Transformer | PathLike | None = None,
    *,
    save: PathLike | None = None,
    columns: common.Columns = None,
    exclude: common.Columns = None,
    online: bool | None = None,
    closed: str | None = None,
    min_periods: int | None = None,
    freeze: bool = False,
    incremental: bool = False,
    decimals: int | None = None,
    infer_types: bool = True,
    spool_dir: PathLike | None = None,
    progress: bool = True,
    **reading: Unpack[Reading],
) -> Transformer:
    """Do `fit_file` and then `transform_file`. Return the scaler, and save it to `save`.

    The data is read twice, so what a pipe gives is kept in a temporary file in `spool_dir`.

    With `online`, it is read once, and each row is scaled by the rows up to it, as by
    `learn_transform`. That also follows from `closed`, `min_periods`, a scaler that forgets, or one
    that was last used in this way. A frozen scaler learns nothing, and only transforms.
    """
    files = expand(data)
    fit = Fitting(Options.of(reading), save, columns, exclude, freeze, incremental, progress)
    arguments: dict[str, Any] = {"closed": closed, "min_periods": min_periods}
    return scale(files, output, scaler, fit, infer_types, spool_dir, online, decimals, **arguments)


def scale(
    files: Sequence[DataFile],
    output: PathLike,
    scaler: Transformer | PathLike | None,
    fit: Fitting,
    infer_types: bool,
    spool_dir: PathLike | None,
    online: bool | None = None,
    decimals: int | None = None,
    must_learn: bool = False,
    **arguments: Any,
) -> Transformer:
    """`arguments` are those of `learn_transform`, with None for one that was not given. With
    `must_learn`, a frozen scaler is an error."""
    arguments = {name: value for name, value in arguments.items() if value is not None}
    checked_online(**arguments)
    checked_decimals(decimals)
    destination = Destination.checked(output, files, [scaler], fit.workers.is_remote)
    if fit.output is not None and destination.takes(fit.output, files):
        raise SettingsError(f"--save and -o both name {fit.output}; give each a path of its own")
    if destination.is_folder and fit.output and Path(fit.output).parent == Path(output):
        make_folder(output)
    destination.refuse_stale_tables(files)
    with (
        without_repeated_notes(),
        fit.started(files, scaler) as learner,
        contextlib.ExitStack() as stack,
    ):
        is_kept = learner.frozen and not (must_learn or fit.unfreeze or fit.incremental)
        if is_kept and (online or arguments or fit.columns or fit.exclude or tap.is_watched()):
            raise SettingsError(
                "a frozen scaler only transforms; leave out --columns, --exclude, --report and "
                "the flags for scaling online, or pass --unfreeze to let it learn"
            )
        is_implied = not is_kept and (bool(arguments) or learner.checked.forgets)
        if not _may_be_json(files, output):
            _refuse_wide_hashes(learner)
        if online is False and is_implied:
            raise SettingsError(
                "closed, min_periods and a scaler that forgets all scale online; leave out "
                "online=False, or call fit_file and then transform_file"
            )
        if online is None:
            online = is_implied or origin_of(learner).online is not None
        if online and not is_kept:
            from streamscale.jobs.online import checked_for_online, scale_online

            learner = checked_for_online(learner, fit)
            if spool_dir is not None:
                files = stack.enter_context(rereadable(files, spool_dir))
            n_rows = scale_online(
                files, destination, learner, fit, arguments, infer_types, decimals
            )
        else:
            if not is_kept:
                files = stack.enter_context(rereadable(files, spool_dir))
                learner = fit.learned(learner, files)
                for file in files:
                    file.check_unchanged()
            rewrite = transformation(
                learner, fit.options, infer_types, decimals, has_learned_all=not is_kept
            )
            n_rows = destination.write(files, rewrite, "Scaling", fit.progress, fit.workers.map)
        fit.finished(learner)
    if output != "-":
        log.info("Wrote %s to %s", counted(n_rows, "row"), output)
    return learner


def _may_be_json(files: Sequence[DataFile], output: PathLike) -> bool:
    """Only records of JSON can leave out their zeros."""
    named = [format_and_compression(one)[0] for one in (output, *(file.given for file in files))]
    return set(named) <= {"jsonl", None}


def _refuse_wide_hashes(scaler: Transformer) -> None:
    """Their number is known from the settings, so the refusal need not wait for the first pass."""
    if not scaler.checked.learns and not scaler.nested():
        function = scaler.step.function()
        for key in function.added:
            refuse_wide(function.output_names(key))
    for part in scaler.nested():
        _refuse_wide_hashes(part)
