"""A scaled copy of files."""

from typing import Any, Unpack

from streamscale.files.options import Options, Reading
from streamscale.files.reader import Part
from streamscale.files.source import Paths, expand
from streamscale.jobs import common
from streamscale.jobs.rewrite import rewrite
from streamscale.scalers.base import Scaler
from streamscale.storage import PathLike
from streamscale.transformers.state import mapping_of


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
    mapping = mapping_of(fitted)

    def compute(part: Part) -> list[Any]:
        return list(mapping.transform(part.block, inverse=inverse).columns())

    schema = mapping.inputs.features.schema
    return rewrite(paths, output, options, schema, compute, (), "Scaling", progress)
