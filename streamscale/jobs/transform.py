"""A scaled copy of files."""

from typing import Unpack

from streamscale.files.options import Options, Reading
from streamscale.files.reader import Part
from streamscale.files.source import Paths, expand
from streamscale.inputs.outputs import Outputs
from streamscale.jobs import common
from streamscale.jobs.rewrite import rewrite
from streamscale.jobs.unseen import UnseenCategories
from streamscale.mappings.numeric import NumericMapping, columns_of
from streamscale.schema import Schema
from streamscale.storage import PathLike
from streamscale.transformers.base import Transformer
from streamscale.transformers.state import mapping_of


def transform_file(
    scaler: Transformer | PathLike,
    data: Paths,
    output: PathLike,
    *,
    inverse: bool = False,
    progress: bool = True,
    **reading: Unpack[Reading],
) -> int:
    """Write the files with the scaler's columns scaled or encoded, and return the number of rows.

    Every other cell keeps its text. The name of `output` chooses its format.
    """
    paths, options, fitted = expand(data), Options.of(reading), common.scaler_of(scaler)
    common.check_output(output, [*paths, scaler])
    mapping, unseen = mapping_of(fitted), UnseenCategories(fitted)

    schema = mapping.needs
    if inverse and schema.categorical:  # The codes are numbers, and an encoded key is one of them.
        names = [output for name in schema.named_features for output in mapping.output_names(name)]
        keys = tuple(key for key in schema.keys if key not in schema.categorical)
        schema = Schema(tuple(names), keys=keys)

    def compute(part: Part) -> Outputs:
        if isinstance(mapping, NumericMapping):
            return columns_of(mapping.transform(part.block, inverse=inverse).renamed(part.names))
        table = mapping.table_of(part.chunk)
        if inverse:
            return mapping.inverted(table)
        unseen.check(part)
        return mapping.outputs(table)

    return rewrite(paths, output, options, schema, compute, (), "Scaling", progress)
