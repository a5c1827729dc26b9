"""What a model adds to the rows of a file or a topic."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import Floats
from streamscale.models.classifier import Classifier
from streamscale.models.model import AnyModel
from streamscale.table.table import Table, numbering_rows

_MOST_SCORES = 1 << 20


def added_by(model: AnyModel) -> tuple[str, ...]:
    return ("prediction", "probability") if isinstance(model, Classifier) else ("prediction",)


def predictions_of(model: AnyModel, chunk: Table) -> dict[str, NDArray[Any]]:
    """Return the columns that `added_by` names."""
    pieces = (scores for _, scores in scores_in_pieces(model, chunk))
    if not isinstance(model, Classifier):
        return {"prediction": np.concatenate(list(pieces))}
    decision = model.decision
    chosen, reported = zip(
        *((decision.chosen(z), decision.reported(z)) for z in pieces), strict=True
    )
    labels = model.classes_[np.concatenate(chosen)]
    return {"prediction": labels, "probability": np.concatenate(reported)}


def scores_in_pieces(model: Any, chunk: Table) -> Iterator[tuple[slice, Floats]]:
    """Yield a regressor's predictions or a classifier's `decision_function`, for a few rows at a
    time. With many classes, those of a whole chunk could take gigabytes."""
    score = model.decision_function if isinstance(model, Classifier) else model.predict
    step = _MOST_SCORES // model.head.n_outputs
    if chunk.n_rows <= step:
        yield slice(None), score(chunk)
        return
    for start in range(0, chunk.n_rows, step):
        stop = min(start + step, chunk.n_rows)
        with numbering_rows(range(start, stop)):
            scores = score(chunk.take(slice(start, stop)))
        yield slice(start, stop), scores
