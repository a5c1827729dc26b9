"""What the jobs share: arguments, blocks, and errors that name a place in a file."""

import contextlib
import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

from streamscale.errors import CellError, DataError, FileError, MissingFileError, SettingsError
from streamscale.files.reader import Part
from streamscale.inputs.block import Block
from streamscale.loading import load
from streamscale.scalers.base import Scaler
from streamscale.storage import PathLike

Columns = Sequence[Hashable] | str | None


def names_of(columns: Columns) -> list[Hashable] | None:
    return None if columns is None else [columns] if isinstance(columns, str) else list(columns)


def loaded(given: Any) -> Any:
    return load(given) if isinstance(given, str | os.PathLike) else given


def scaler_of(given: Any) -> Scaler:
    """Return a scaler, given itself, a model that has one, or the path of either."""
    found = loaded(given)
    scaler = getattr(found, "scaler_", found)
    if not isinstance(scaler, Scaler):
        raise DataError(f"a scaler is needed, and {given} is a {type(found).__name__}")
    return scaler


def feature_names(estimator: Any) -> list[Hashable]:
    features = estimator._features_of(estimator._learned())
    if features.names is None:
        # These are the names that the columns of a file without a header get.
        return [f"column_{index + 1}" for index in range(features.width)]
    return list(features.names)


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


def block_of(part: Part, estimator: Any = None) -> Block:
    """Return a part's numbers, without names if `estimator` learned without any."""
    state = None if estimator is None else estimator._state
    is_unnamed = state is not None and estimator._features_of(state).names is None
    return Block.of_matrix(None if is_unnamed else part.names, part.batch.numbers.T)


@contextlib.contextmanager
def placed(part: Part) -> Iterator[None]:
    """Restate a refused value with its place in the file."""
    try:
        yield
    except CellError as error:
        place = part.file.name
        if error.row is not None:
            place = part.batch.place(error.row)
        raise DataError(f"{place}, {error.at(error.column, None)}") from None
