"""A scaled copy of files."""

from typing import Any, Unpack

from streamscale.files.options import Options, Reading
from streamscale.files.reader import Part
from streamscale.files.source import Paths, expand
from streamscale.jobs import common
from streamscale.jobs.rewrite import rewrite
from streamscale.scalers.base import Scaler
from streamscale.storage import PathLike


def transform_file(
    scaler: Scaler | PathLike,
    data: Paths,
    output: PathLike,
    *,
    inverse: bool = False,
    progress: bool = True,
    **reading: Unpack[Reading],
) -> int:
    """Write the files with the scaler's columns scaled, and return the number of rows.

    Every other cell keeps its text. The name of `output` chooses its format.
    """
    paths, options, fitted = expand(data), Options.of(reading), common.scaler_of(scaler)
    common.check_output(output, [*paths, scaler])
    convert = fitted.inverse_transform if inverse else fitted.transform

    def compute(part: Part) -> list[Any]:
        return list(convert(common.block_of(part, fitted)).columns())

    features = common.feature_names(fitted)
    return rewrite(paths, output, options, features, compute, (), "Scaling", progress)
