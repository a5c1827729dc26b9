"""One scaler from several saved ones."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from streamscale.errors import DataError, SettingsError, listing, log
from streamscale.files.locations.identity import identity_of
from streamscale.files.locations.paths import Paths, expand
from streamscale.files.locations.replacing import check_output
from streamscale.jobs.common import name_columns
from streamscale.saving import from_document
from streamscale.steps.merging import merge
from streamscale.steps.transformer import Transformer
from streamscale.storage import PathLike, read_document


def merge_files(saved: Paths, output: PathLike) -> None:
    paths = [file.given for file in expand(saved, takes_folders=False)]
    check_output(output, paths, "scaler")
    place = ""  # It names the file that is being merged, for an error.
    # A topic has no last record, so a checkpoint learns a field of 0 and 1, and only lists it.
    is_boolean: dict[Hashable, bool] = {}

    def scalers() -> Iterator[Transformer]:
        nonlocal place
        for path in paths:
            scaler = _scaler_in(document := read_document(path), path, output)
            listed = document.get("position", {}).get("booleans", ())
            for name in scaler.schema.named_features:
                is_boolean[name] = is_boolean.get(name, True) and name in listed
            place = f"{path}: "
            yield scaler
            place = ""

    try:
        merged = merge(scalers())
    except DataError as error:
        raise DataError(f"{place}{error}") from None
    if (booleans := [name for name in is_boolean if is_boolean[name]]) and not all(
        is_boolean.values()
    ):
        log.info("Passing through %s: it holds only 0 and 1", listing(booleans))
        merged.state.drop(booleans)
        passed = (*merged.state.origin.passed, *map(str, booleans))
        merged.state.origin = replace(merged.state.origin, passed=passed)
        name_columns(merged)
    merged.save(output)


def _scaler_in(document: Any, path: str, output: PathLike) -> Transformer:
    scaler = from_document(document, path)
    is_beside = output != "-" and identity_of(Path(path).parent) == identity_of(Path(output).parent)
    if "position" in document and is_beside:
        raise SettingsError(
            f"{output} would lie among the checkpoints, where the next merge would count its "
            "records again; choose a path in another folder"
        )
    if not isinstance(scaler, Transformer):
        raise DataError(f"{path} is a {scaler}; only scalers can be merged")
    return scaler
