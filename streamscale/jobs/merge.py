"""One scaler from several saved ones."""

from streamscale.errors import DataError
from streamscale.files.source import Paths, expand
from streamscale.loading import load
from streamscale.scalers.base import Scaler


def merge_files(saved: Paths) -> Scaler:
    merged: Scaler | None = None
    for path in expand(saved):
        scaler = load(path)
        if not isinstance(scaler, Scaler):
            raise DataError(f"{path} is a {scaler}; only scalers can be merged")
        try:
            merged = scaler if merged is None else merged.merge(scaler)
        except DataError as error:
            raise DataError(f"{path}: {error}") from None
    assert merged is not None
    return merged
