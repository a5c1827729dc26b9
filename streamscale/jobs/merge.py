"""One scaler from several saved ones."""

import os
from collections.abc import Container, Hashable, Iterator
from dataclasses import replace
from typing import Any

from streamscale.errors import DataError, SettingsError, listing, log
from streamscale.files.locations.identity import identity_of
from streamscale.files.locations.paths import Data, expand
from streamscale.files.locations.replacing import check_output
from streamscale.jobs.common import name_columns
from streamscale.saving import from_document
from streamscale.steps.merging import merge
from streamscale.steps.transformer import Transformer
from streamscale.storage import read_document
from streamscale.stores import real_path
from streamscale.stores.base import PathLike


def merge_files(saved: Data, output: PathLike) -> None:
    paths = [file.given for file in expand(saved, takes_folders=False)]
    check_output(output, paths, "scaler")
    place = ""  # It names the file that is being merged, for an error.
    non_booleans: set[Hashable] = set()

    def scalers() -> Iterator[Transformer]:
        nonlocal place
        for path in paths:
            scaler = _scaler_in(document := read_document(path), path, output)
            booleans = document.get("position", {}).get("booleans", ())
            non_booleans.update(set(scaler.schema.named_features).difference(booleans))
            place = f"{path}: "
            yield scaler
            place = ""

    try:
        merged = merge(scalers())
    except DataError as error:
        raise DataError(f"{place}{error}") from None
    without_booleans(merged, non_booleans).save(output)


def without_booleans(scaler: Transformer, non_booleans: Container[Hashable]) -> Transformer:
    """Have a topic's fields of 0 and 1 pass through. No record is known to be the last, so the
    checkpoints learn them like any other, and only list them."""
    features = scaler.schema.named_features
    booleans = [name for name in features if name not in non_booleans]
    if 0 < len(booleans) < len(features):
        log.info("Passing through %s: it holds only 0 and 1", listing(booleans))
        scaler.state.drop(booleans)
        scaler.state.origin = replace(scaler.state.origin, passed=tuple(map(str, booleans)))
        name_columns(scaler)
    return scaler


def _scaler_in(document: Any, path: str, output: PathLike) -> Transformer:
    scaler = from_document(document, path)
    folders = {identity_of(os.path.dirname(real_path(one))) for one in (path, output)}
    is_beside = output != "-" and len(folders) == 1
    if "position" in document and is_beside:
        raise SettingsError(
            f"{output} would lie among the checkpoints, where the next merge would count its "
            "records again; choose a path in another folder"
        )
    if not isinstance(scaler, Transformer):
        raise DataError(f"{path} is a {scaler}; only scalers can be merged")
    return scaler
