"""One scaler from several saved ones."""

from typing import Any

from streamscale.errors import DataError
from streamscale.files.paths import Paths, expand
from streamscale.jobs import common
from streamscale.saving import load
from streamscale.storage import PathLike
from streamscale.transformers.base import Transformer


def merge_files(saved: Paths, output: PathLike) -> None:
    paths = [file.given for file in expand(saved, takes_folders=False)]
    common.check_output(output, paths)
    merged: Any = None
    for path in paths:
        if not isinstance(scaler := load(path), Transformer):
            raise DataError(f"{path} is a {scaler}; only scalers can be merged")
        try:
            merged = scaler if merged is None else merged.merge(scaler)
        except DataError as error:
            raise DataError(f"{path}: {error}") from None
    merged.save(output)
