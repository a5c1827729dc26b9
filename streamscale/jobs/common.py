"""What the jobs share: how they take their arguments."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from streamscale.errors import DataError, SettingsError, listing
from streamscale.estimator import Estimator
from streamscale.files.locations.data_file import DataFile
from streamscale.files.options import Options, Reading
from streamscale.files.reading.choice import ColumnChoice
from streamscale.files.reading.opening import refuse_idle_flags
from streamscale.saving import load
from streamscale.scalers.base import Scaler
from streamscale.steps.transformer import Transformer

Columns = Sequence[Hashable] | str | None


def names_of(columns: Columns) -> tuple[Hashable, ...] | None:
    return None if columns is None else (columns,) if isinstance(columns, str) else tuple(columns)


def options_for(files: Sequence[DataFile], reading: Reading) -> Options:
    """Return the options by which to read all the files of a job."""
    refuse_idle_flags(files, options := Options.of(reading))
    return options


def loaded(given: Any) -> Any:
    return load(given) if isinstance(given, str | os.PathLike) else given


def transformer_in(estimator: Any) -> Transformer | None:
    return estimator.transformer() if isinstance(estimator, Estimator) else None


def scaler_of(given: Any) -> Transformer:
    """Return a scaler, given itself, a model that has one, or the path of either."""
    if (scaler := transformer_in(found := loaded(given))) is None:
        library = type(found).__module__.partition(".")[0]
        kind = type(found).__name__ + ("" if library == "streamscale" else f" of {library}")
        raise DataError(f"a scaler is needed, and {given} is a {kind}")
    return scaler


def choice_for(
    scaler: Transformer,
    columns: Columns,
    exclude: Columns,
    target: str | None = None,
    weight: str | None = None,
) -> ColumnChoice:
    """Return the choice of features that the arguments, or else the scaler, call for."""
    own, chosen = scaler.schema, names_of(columns)
    left_out = names_of(exclude) or ()
    if not own.is_open and not own.named_features:  # It has learned rows, but no feature yet.
        own = scaler.checked.schema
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
    if made := [name for name in left_out if "." in str(name) and scaler.checked.makes(name)]:
        raise SettingsError(f"{listing(made)} is made from a date; leave it out of --date-parts")
    if target in own.verbatim:
        raise SettingsError(f"{target!r} is the target, so it cannot be a feature or a key")
    if weight in own.verbatim:
        raise SettingsError(f"{weight!r} is the weight, so it cannot be a feature or a key")
    narrowed, passthrough = own.narrowed(chosen or own.among), own.passthrough + left_out
    schema = replace(narrowed, passthrough=passthrough, target=target, weight=weight)
    # Names from the command line take the file's spelling, and a scaler's keep their own.
    return ColumnChoice(schema, is_new=not scaler.is_fitted, keeps_names=columns is None)


def name_columns(scaler: Transformer) -> None:
    """Set a scaler's `columns` to those that it learned, so that a file's others pass through."""
    is_given = scaler.checked.keeps_columns and scaler.columns is not None
    if not (schema := scaler.schema).by_position and not is_given:
        scaler.columns = list(schema.named_features) or None


def used_by(scaler: Transformer) -> list[Hashable] | None:
    """Return the columns that a transformer kept, if it chooses among those that it is given."""
    if not scaler.is_fitted or not scaler.schema.has_categories:
        return None
    function = scaler.state.function()
    crossed = scaler.schema.categorical if function.added else ()
    return [
        x
        for x in function.input_names
        if function.needs.is_feature(x) or (x in crossed and x in function.needs.keys)
    ]


def unchanged_by(scaler: Transformer) -> list[Hashable]:
    """Return the numeric features that a transformer is set to leave as they are."""
    if not scaler.is_fitted or isinstance(scaler, Scaler):
        return []
    function = scaler.state.function()
    changed = set(function.rewrites.named_features)
    return [name for name in function.needs.named_features if name not in changed]
