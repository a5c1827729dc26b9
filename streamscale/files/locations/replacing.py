"""The one check of what an output may replace. It fails before the work, not after it."""

import os
from collections.abc import Iterable
from typing import Literal

from streamscale import storage, stores
from streamscale.errors import DataError, FileError, MissingFileError, SettingsError
from streamscale.files.locations.formats import suffix_of
from streamscale.files.locations.identity import identity_of
from streamscale.stores.base import Identity, PathLike, is_url
from streamscale.stores.local import descriptor_of

# A file is replaced only by another of its kind. An incremental scaler has a list of its files.
Content = Literal["table", "scaler", "incremental scaler", "model", "report", "export"]

# A table may have any ending, so only these show that a file is an earlier report or export.
_SUFFIXES = {"report": (".html", ".htm"), "export": (".sql", ".py", ".onnx")}


def identities_of(inputs: Iterable[object]) -> set[Identity]:
    """Return the identities of those inputs that are paths, and not objects such as scalers."""
    paths = (os.fspath(one) for one in inputs if isinstance(one, str | os.PathLike))
    return {identity_of(0 if path == "-" else path) for path in paths}


def check_output(output: PathLike | None, inputs: Iterable[object], content: Content) -> None:
    """Raise unless `content` can be written to a file without the loss of anything else."""
    if output is None:
        return
    if output != "-" and (stores.is_folder(output) or os.fspath(output).endswith(("/", os.sep))):
        raise FileError(f"cannot write {output}: it is a folder")
    has_folder = is_url(output) or os.path.isdir(os.path.dirname(os.path.realpath(output)))
    if not has_folder and not os.path.exists(output):
        raise MissingFileError(f"cannot write {output}: its folder does not exist")
    check_replacement(output, identities_of(inputs), content)


def check_replacement(output: PathLike, inputs: set[Identity], content: Content) -> None:
    """Raise if the output is one of the inputs, or holds something of another kind."""
    # Standard output counts too: appended to the input, it would be read for ever.
    name, target = ("standard output", 1) if output == "-" else (f"the output {output}", output)
    size = stores.size_of(output)
    if not (os.path.isfile(1) if output == "-" else size is not None):
        return
    if identity_of(target) in inputs:
        raise SettingsError(f"{name} is also an input; choose another path")
    is_replaced = descriptor_of(output) is None and size
    if is_replaced and (lost := _what_is_lost(os.fspath(output), content)):
        raise SettingsError(
            f"{name} holds {lost}, which would be lost; choose another path, or delete that "
            "file first"
        )


def _what_is_lost(path: str, content: Content) -> str | None:
    if not storage.is_saved(path):
        is_same_kind = content == "table" or suffix_of(path) in _SUFFIXES.get(content, ())
        return None if is_same_kind else "other data"
    try:
        saved = storage.read_document(path)
    except DataError:
        return None  # Nothing can be read from a damaged file.
    state = saved.get("state") or {}
    if "position" in saved:
        return "a Kafka checkpoint"
    if "ledger" in state and content != "incremental scaler":
        return "a scaler with the list of files that --incremental goes on from"
    if {"layer", "steps"} & state.keys():
        return None if content == "model" else "a saved model"
    return None if content in ("scaler", "incremental scaler") else "a saved scaler"
