"""What the jobs share: how they take their arguments."""

import contextlib
import os
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from streamscale.errors import DataError, FileError, MissingFileError, SettingsError
from streamscale.estimator import is_fitted
from streamscale.saving import load
from streamscale.storage import PathLike
from streamscale.transformers.base import Transformer
from streamscale.transformers.state import mapping_of, schema_of

Columns = Sequence[Hashable] | str | None


def names_of(columns: Columns) -> tuple[Hashable, ...] | None:
    return None if columns is None else (columns,) if isinstance(columns, str) else tuple(columns)


def loaded(given: Any) -> Any:
    return load(given) if isinstance(given, str | os.PathLike) else given


def scaler_of(given: Any) -> Transformer:
    """Return a scaler, given itself, a model that has one, or the path of either."""
    found = loaded(given)
    scaler = getattr(found, "scaler_", found)
    if not isinstance(scaler, Transformer):
        raise DataError(f"a scaler is needed, and {given} is a {type(found).__name__}")
    return scaler


def name_columns(scaler: Transformer) -> None:
    """Set a scaler's `columns` to those that it learned, so that a file's others pass through."""
    if not (schema := schema_of(scaler)).by_position:
        scaler.columns = list(schema.named_features) or None


def used_by(scaler: Transformer) -> list[Hashable] | None:
    """Return the columns that a transformer kept, if it chooses among those that it is given."""
    if not is_fitted(scaler) or not schema_of(scaler).has_categories:
        return None
    mapping = mapping_of(scaler)
    return list(filter(mapping.needs.is_feature, mapping.input_names))


def check_output(output: PathLike | None, inputs: Iterable[object]) -> None:
    """Fail before the work, not after it."""
    if output is None:
        return
    if output != "-" and os.path.isdir(output):
        raise FileError(f"cannot write {output}: it is a folder")
    if not os.path.isdir(os.path.dirname(os.path.realpath(output))) and not os.path.exists(output):
        raise MissingFileError(f"cannot write {output}: its folder does not exist")
    # Standard output counts too: appended to the input, it would be read for ever.
    name, target = ("standard output", 1) if output == "-" else (f"the output {output}", output)
    for path in inputs if os.path.isfile(target) else ():
        if not isinstance(path, str | os.PathLike):
            continue
        with contextlib.suppress(OSError):
            if os.path.samestat(os.stat(0 if path == "-" else path), os.stat(target)):
                raise SettingsError(f"{name} is also an input; choose another path")
