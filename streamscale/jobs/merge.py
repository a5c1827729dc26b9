"""One scaler from several saved ones."""

from collections.abc import Iterator
from pathlib import Path

from streamscale.errors import DataError, SettingsError
from streamscale.files.locations.identity import identity_of
from streamscale.files.locations.paths import Paths, expand
from streamscale.files.locations.replacing import check_output
from streamscale.saving import from_document
from streamscale.steps.merging import merge
from streamscale.steps.transformer import Transformer
from streamscale.storage import PathLike, read_document


def merge_files(saved: Paths, output: PathLike) -> None:
    paths = [file.given for file in expand(saved, takes_folders=False)]
    check_output(output, paths, "scaler")
    place = ""  # It names the file that is being merged, for an error.

    def scalers() -> Iterator[Transformer]:
        nonlocal place
        for path in paths:
            scaler = _scaler_in(path, output)
            place = f"{path}: "
            yield scaler
            place = ""

    try:
        merged = merge(scalers())
    except DataError as error:
        raise DataError(f"{place}{error}") from None
    merged.save(output)


def _scaler_in(path: str, output: PathLike) -> Transformer:
    scaler = from_document(document := read_document(path), path)
    is_beside = output != "-" and identity_of(Path(path).parent) == identity_of(Path(output).parent)
    if "position" in document and is_beside:
        raise SettingsError(
            f"{output} would lie among the checkpoints, where the next merge would count its "
            "records again; choose a path in another folder"
        )
    if not isinstance(scaler, Transformer):
        raise DataError(f"{path} is a {scaler}; only scalers can be merged")
    return scaler
