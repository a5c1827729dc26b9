"""One scaler from several saved ones."""

from pathlib import Path
from typing import Any

from streamscale.errors import DataError, SettingsError
from streamscale.files.identity import identity_of
from streamscale.files.paths import Paths, expand
from streamscale.jobs.outputs import check_output
from streamscale.saving import from_document
from streamscale.storage import PathLike, read_document
from streamscale.transformers.base import Transformer


def merge_files(saved: Paths, output: PathLike) -> None:
    paths = [file.given for file in expand(saved, takes_folders=False)]
    check_output(output, paths, "scaler")
    merged: Any = None
    for path in paths:
        scaler = from_document(document := read_document(path), path)
        is_beside = identity_of(Path(path).parent) == identity_of(Path(output).parent)
        if "position" in document and is_beside and output != "-":
            raise SettingsError(
                f"{output} would lie among the checkpoints, where the next merge would count its "
                "records again; choose a path in another folder"
            )
        if not isinstance(scaler, Transformer):
            raise DataError(f"{path} is a {scaler}; only scalers can be merged")
        try:
            merged = scaler if merged is None else merged.merge(scaler)
        except DataError as error:
            raise DataError(f"{path}: {error}") from None
    merged.save(output)
