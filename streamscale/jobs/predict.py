"""Predictions for the rows of files."""

from typing import Any, Unpack

import numpy as np

from streamscale.errors import DataError
from streamscale.files.options import Options, Reading
from streamscale.files.reader import Part
from streamscale.files.source import Paths, expand
from streamscale.jobs import common
from streamscale.jobs.rewrite import rewrite
from streamscale.models.base import Classifier, sigmoid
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
    classes = trained.classes_
    if classes.dtype == object:
        classes = np.array(list(map(str, classes)))

    def compute(part: Part) -> list[Any]:
        z = trained.decision_function(common.block_of(part, trained))
        return [classes[np.where(z > 0, -1, 0)], sigmoid(z)]

    features, added = common.feature_names(trained), ("prediction", "probability")
    return rewrite(paths, output, options, features, compute, added, "Predicting", progress)
