"""Predictions for the rows of files."""

from typing import Any, Unpack

import numpy as np

from streamscale.errors import DataError, log
from streamscale.files.locations.paths import Data, expand
from streamscale.files.options import Reading
from streamscale.files.reading.part import Part
from streamscale.files.rewriting.destination import Destination
from streamscale.files.rewriting.rewrite import Rewrite
from streamscale.files.rewriting.rounding import checked_decimals, rounded
from streamscale.jobs import common
from streamscale.jobs.saved_options import as_learned
from streamscale.jobs.unseen import UnseenCategories
from streamscale.models.classifier import Classifier
from streamscale.models.model import AnyModel, Model
from streamscale.models.predictions import added_by, predictions_of
from streamscale.stores.base import PathLike
from streamscale.table.outputs import Column, Outputs


def predict_file(
    model: AnyModel | PathLike,
    data: Data,
    output: PathLike,
    *,
    decimals: int | None = None,
    infer_types: bool = True,
    progress: bool = True,
    **reading: Unpack[Reading],
) -> int:
    """Write the files' columns, then `prediction` and, for a classifier, `probability`.

    That is the probability of the positive label or, among more than two, of the predicted one.
    `output`, `decimals` and `infer_types` are as for `transform_file`. Return the number of rows.
    """
    paths, trained = expand(data), model_of(model)
    options = common.options_for(paths, reading)
    destination = Destination.checked(output, paths, [model])
    unseen, decimals = UnseenCategories(trained), checked_decimals(decimals)
    # Only this column is rounded. A classifier's prediction is a label, which must stay as it is.
    result = "probability" if isinstance(trained, Classifier) else "prediction"

    def compute(part: Part) -> Outputs:
        refuse_incomplete(trained, part)
        unseen.check(part)
        columns = predictions_of(trained, part.chunk)
        if columns["prediction"].dtype == object:  # No writer takes such objects.
            columns["prediction"] = np.array(list(map(str, columns["prediction"])), dtype=str)
        outputs: Outputs = {name: Column(name, values) for name, values in columns.items()}
        return outputs | {result: rounded(outputs[result], decimals)}

    schema, added = trained.schema, added_by(trained)
    rewrite = Rewrite(as_learned(options, trained), schema, compute, added, infer_types)
    n_rows = destination.write(paths, rewrite, "Predicting", progress)
    if isinstance(trained, Classifier):
        log.info("%s", trained.decision.explanation())
    return n_rows


def refuse_incomplete(model: AnyModel, part: Part) -> None:
    """Raise an error at a line of JSON that lacks a key which the model requires."""
    with part.locating_errors():
        for row, record in part.lacking(() if part.by_position else model.required_keys()):
            model.refuse_incomplete(record, row)


def model_of(given: Any) -> AnyModel:
    """Return a model, given itself or its path."""
    if not isinstance(model := common.loaded(given), Model):
        raise DataError(f"{given} is a {type(model).__name__}, not a model; make one with train")
    return model
