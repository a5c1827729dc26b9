"""Predictions for the rows of files."""

from typing import Any, Unpack

import numpy as np

from streamscale.errors import DataError
from streamscale.files.options import Options, Reading
from streamscale.files.reader import Part
from streamscale.files.source import Paths, expand
from streamscale.inputs.outputs import Column, Outputs
from streamscale.jobs import common
from streamscale.jobs.rewrite import rewrite
from streamscale.models.classifier import Classifier, Predictions, needs_of, predictions_of
from streamscale.storage import PathLike


def predict_file(
    model: Classifier[Any, Any] | PathLike,
    data: Paths,
    output: PathLike,
    *,
    progress: bool = True,
    **reading: Unpack[Reading],
) -> int:
    """Write the files' columns, then `prediction` and the positive class's `probability`.

    Return the number of rows.
    """
    paths, options, trained = expand(data), Options.of(reading), common.loaded(model)
    if not isinstance(trained, Classifier):
        raise DataError(f"{model} is a {type(trained).__name__}, not a model; make one with train")
    common.check_output(output, [*paths, model])

    def compute(part: Part) -> Outputs:
        labels, probabilities = predictions_of(trained, part.chunk)
        if labels.dtype == object:  # No writer takes such objects.
            labels = np.array(list(map(str, labels)), dtype=str)
        return {
            name: Column(name, x) for name, x in zip(added, (labels, probabilities), strict=True)
        }

    schema, added = needs_of(trained), Predictions._fields
    return rewrite(paths, output, options, schema, compute, added, "Predicting", progress)
