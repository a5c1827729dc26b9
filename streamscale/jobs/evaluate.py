"""How well a model predicts the rows of files, in one pass."""

from dataclasses import replace
from typing import Any, Unpack, cast

from streamscale.arrays import NONE, Floats
from streamscale.errors import DataError, SettingsError
from streamscale.files.locations.data_file import named
from streamscale.files.locations.paths import Data, expand
from streamscale.files.options import Reading
from streamscale.files.reading.choice import ColumnChoice
from streamscale.files.reading.progress import tracked
from streamscale.files.reading.reader import Reader
from streamscale.jobs import common, tap
from streamscale.jobs.labels import LabelColumn
from streamscale.jobs.predict import model_of, refuse_incomplete
from streamscale.jobs.saved_options import as_learned
from streamscale.jobs.targets import NumberColumn, TargetColumn
from streamscale.jobs.unseen import UnseenCategories
from streamscale.metrics.classification import ClassificationMeter
from streamscale.metrics.evaluation import Evaluation, Meter
from streamscale.metrics.regression import RegressionMeter
from streamscale.models.classifier import Classifier
from streamscale.models.model import AnyModel
from streamscale.models.predictions import scores_in_pieces
from streamscale.models.regressor import Regressor
from streamscale.stores.base import PathLike
from streamscale.table.table import Table


def evaluate_file(
    model: AnyModel | PathLike,
    data: Data,
    target: str | None = None,
    *,
    progress: bool = True,
    **reading: Unpack[Reading],
) -> Evaluation:
    """Score a model on files that have the true values in the column `target`.

    By default that is the column which `train_file` was given. The result has the metrics as
    attributes, such as `accuracy`, `auc` or `rmse`, each beside its baseline.
    """
    paths, trained = expand(data), model_of(model)
    options = common.options_for(paths, reading)
    name = target_of(trained, target)
    scorer, column = Scorer(trained), column_for(trained, name)
    choice = ColumnChoice(replace(trained.schema, target=name))
    reader = Reader(paths, as_learned(options, trained), choice)
    unseen = UnseenCategories(trained)
    with tracked(reader, "Evaluating", progress) as parts:
        for part in parts:
            part, truth = column.read(part)
            refuse_incomplete(trained, part)
            unseen.check(part)
            with part.locating_errors():
                scorer.add(trained, part.chunk, truth)
    if not scorer.n_rows:
        raise DataError(f"{named(paths)}: there are no rows to evaluate on")
    column.check()
    column.report(scorer.n_unknown, scorer.n_rows)
    return scorer.result()


def target_of(model: AnyModel, given: str | None) -> str:
    name = model.target_name if given is None else given
    if not isinstance(name, str):
        raise SettingsError(
            "the model does not know the name of its target; give that column with --target"
        )
    if name in model.schema.verbatim:
        raise SettingsError(f"{name!r} is a feature or a key of the model, so it is not its target")
    return name


def column_for(model: AnyModel, name: str) -> TargetColumn:
    """Return a reader of the true values, in the form that a `Scorer` takes."""
    if isinstance(model, Classifier):
        return LabelColumn(name, model.decision.classes)
    return NumberColumn(name, "target")


class Scorer:
    def __init__(self, model: AnyModel) -> None:
        self._decision = model.decision if isinstance(model, Classifier) else None
        self._meter: Meter = (
            RegressionMeter(cast(Regressor[Any, Any], model).target_mean)
            if self._decision is None
            else ClassificationMeter(self._decision)
        )
        self.n_rows = self.n_unknown = 0

    def add(self, estimator: AnyModel, chunk: Table, truth: Floats) -> None:
        """`estimator` is the model or, for rows that are scaled already, its layer."""
        for rows, scores in scores_in_pieces(estimator, chunk):
            self._meter.add(truth[rows], scores)
            tap.offer_scores(truth[rows], scores, self._decision)
        self.n_rows += chunk.n_rows
        if self._decision is not None:
            self.n_unknown += int((truth == NONE).sum())

    def result(self) -> Evaluation:
        return self._meter.result()
