"""One scaler from several saved ones."""

from streamscale.errors import DataError
from streamscale.files.source import Paths, expand
from streamscale.jobs import common
from streamscale.saving import load
from streamscale.scalers.base import Scaler
from streamscale.storage import PathLike


def merge_files(saved: Paths, output: PathLike) -> None:
    paths = expand(saved)
    common.check_output(output, paths)
    merged = _scaler_at(paths[0])
    for path in paths[1:]:
        scaler = _scaler_at(path)
        try:
            merged = merged.merge(scaler)
        except DataError as error:
            raise DataError(f"{path}: {error}") from None
    merged.save(output)


def _scaler_at(path: str) -> Scaler:
    scaler = load(path)
    if not isinstance(scaler, Scaler):
        raise DataError(f"{path} is a {scaler}; only scalers can be merged")
    return scaler
