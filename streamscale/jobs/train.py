"""A model from files: the arguments of `train_file`, and what it returns."""

from collections.abc import Hashable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any, Unpack

from streamscale import settings
from streamscale.errors import DataError, SettingsError, log
from streamscale.files.locations.paths import DataFile, Paths, digests_of, expand, named
from streamscale.files.locations.replacing import check_output, identities_of
from streamscale.files.options import Reading
from streamscale.files.reading.choice import ColumnChoice
from streamscale.files.reading.opening import refuse_copies
from streamscale.files.reading.reader import Reader
from streamscale.jobs import common, tap
from streamscale.jobs.evaluate import target_of
from streamscale.jobs.outcomes import LabelOutcomes, NumberOutcomes, Outcomes
from streamscale.jobs.saved_options import as_learned, learned_ranges, origin_of, remember
from streamscale.jobs.trainee import Trainee
from streamscale.jobs.training_rows import rows_for
from streamscale.jobs.training_run import TrainingRun
from streamscale.metrics.evaluation import Evaluation
from streamscale.models.layer import Layer
from streamscale.models.model import needs_of
from streamscale.models.scaled import ScaledClassifier, ScaledRegressor
from streamscale.steps.transformer import Transformer
from streamscale.storage import PathLike
from streamscale.wording import counted


@dataclass(frozen=True, kw_only=True, repr=False)
class Training(Evaluation):
    """What `train_file` made, and the metrics of the test rows. Without any, those are None."""

    model: Any  # A `ScaledClassifier` or a `ScaledRegressor`.
    epochs: int
    train_rows: int
    losses: list[float]  # The mean log loss or squared error of each epoch.
    left_out: dict[Hashable, str]  # The columns that are no features, each with the reason.

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from the first release has only the model's own record of the losses."""
        vars(self).update({"losses": state["model"].losses, "left_out": {}} | state)

    def _headlines(self) -> list[str]:
        own = [f"train_rows={self.train_rows}", f"epochs={self.epochs}"]
        return [str(self.model), *own, *super()._headlines()]


def train_file(
    data: Paths,
    target: str | None = None,
    *,
    output: PathLike | None = None,
    task: str | None = None,
    scaler: Transformer | PathLike | None = None,
    layer: Layer | None = None,
    update: ScaledClassifier | ScaledRegressor | PathLike | None = None,
    positive: Any = None,
    threshold: float | None = None,
    class_weight: str | None = None,
    weight: str | None = None,
    test: Paths | None = None,
    holdout: float | None = None,
    epochs: int | None = None,
    columns: common.Columns = None,
    exclude: common.Columns = None,
    spool_dir: PathLike | None = None,
    progress: bool = True,
    **reading: Unpack[Reading],
) -> Training:
    """Train a model to predict the column `target`, and save it to `output`.

    It is scored on the `test` files, or on a random `holdout` share of the rows. The scaler
    learns only the training rows, unless it is passed in frozen. The layer's `random_state`
    seeds both the holdout and the shuffling.

    Parameters
    ----------
    task : "binary", "multiclass" or "regression". By default that of `layer`, or else "binary".
    update : A model to go on from, which keeps its scaler and its settings. It is not changed.
    positive, threshold : As for `ScaledClassifier`.
    class_weight : With "balanced", all labels count alike, however few rows one has.
    weight : The column that says how much each training row counts.
    """
    paths, test_paths = expand(data), None if test is None else expand(test)
    options = common.options_for([*paths, *(test_paths or ())], reading)
    check_output(output, [*paths, *(test_paths or ()), scaler], "model")
    paths = _without_test_files(paths, test_paths) if test_paths else paths
    refuse_copies(paths, options)
    if holdout is not None and (test is not None or settings.positive("holdout", holdout) >= 1):
        raise SettingsError("--holdout must lie between 0 and 1, and cannot go with --test")
    if epochs is not None:
        settings.whole("epochs", epochs, 1)
    if update is not None:
        if any(given is not None for given in (scaler, layer, columns, exclude)):
            raise SettingsError(
                "--update keeps the model's columns and their scaling, so do not set those"
            )
        trainee = Trainee.continuing(task, update, positive=positive, threshold=threshold)
        if (saved := trainee.pipeline.target) and target not in (None, saved):
            raise SettingsError(
                f"the model predicts {saved!r}, and would blend that with {target!r}; train a new "
                f"model, or if it is the same column, rename it to {saved!r}"
            )
        target = target_of(trainee.model, target)
        choice = ColumnChoice(replace(needs_of(trainee.model), target=target, weight=weight))
    elif target is None:
        raise SettingsError("give the column to predict with --target")
    else:
        trainee = Trainee.new(task, scaler, layer, positive=positive, threshold=threshold)
        choice = common.choice_for(trainee.pipeline.scaler, columns, exclude, target, weight)
    reader = Reader(paths, as_learned(options, trainee.pipeline.scaler), choice)
    outcomes = _outcomes_for(trainee, target, weight, class_weight, options.as_data)
    with ExitStack() as stack:
        rows, held = (
            stack.enter_context(closing(rows_for(trainee.pipeline, spool_dir, width)))
            for width in (outcomes.width, 1)
        )
        run = TrainingRun(trainee, outcomes, rows, held, progress)
        run.read_training_rows(reader, holdout)
        if not rows.n_rows and (choice.found.names or choice.found.texts or reader.is_empty):
            with_weight = "" if weight is None else " that have a weight above 0"
            raise DataError(f"{named(paths)}: there are no rows to train on{with_weight}")
        left_out = run.settle(choice)
        remember(trainee.pipeline.scaler, reader)
        if test_paths is not None:
            scaler = trainee.pipeline.scaler
            needs = scaler.state.function().needs if update is None else needs_of(trainee.model)
            units, ranges = origin_of(scaler).units, learned_ranges(scaler)
            options = replace(reader.options, units=units, learned_ranges=ranges)
            run.read_test_rows(
                Reader(test_paths, options, ColumnChoice(replace(needs, target=target)))
            )
        if not held.n_rows and (test is not None or holdout is not None):
            raise DataError("there are no rows to test on; check --test, or raise --holdout")
        losses = run.train(epochs)
        trainee.finish(target, rows.n_rows)
        result = run.score()
        tap.offer(rows.raw())
        tap.offer(held.raw(), is_test=True)
    if output is not None:
        trainee.model.save(output)
    return Training(
        model=trainee.model,
        epochs=len(losses),
        train_rows=rows.n_rows,
        losses=losses,
        left_out=left_out,
        **vars(result),
    )


def _without_test_files(files: list[DataFile], test_files: list[DataFile]) -> list[DataFile]:
    """A folder or a pattern may hold the test files or their copies, which must not be learned."""
    digests, tested = list(digests_of([*files, *test_files])), identities_of(test_files)
    tested_digests = set(filter(None, digests[len(files) :]))
    kept = [
        file
        for file, digest in zip(files, digests, strict=False)
        if digest not in tested_digests and tested.isdisjoint(identities_of([file]))
    ]
    if not kept:
        raise SettingsError(
            "--test names the training files, so its score would mean nothing; give --holdout 0.2 "
            "in its place, or other files"
        )
    if len(kept) < len(files):
        log.info("Leaving %s out of training", counted(len(files) - len(kept), "test file"))
    return kept


def _outcomes_for(
    trainee: Trainee, target: str, weight: str | None, class_weight: str | None, as_data: bool
) -> Outcomes:
    if weight == target:
        raise SettingsError(f"{target!r} cannot be both the target and the weight")
    if class_weight is not None:
        settings.choice("class_weight", class_weight, ("balanced",))
    if isinstance(model := trainee.model, ScaledClassifier):
        is_balanced = class_weight is not None
        return LabelOutcomes(trainee.head, target, weight, model.positive, is_balanced, as_data)
    if class_weight is not None:
        raise SettingsError("--class-weight is for labels; weigh a regression's rows with --weight")
    return NumberOutcomes(trainee.head, target, weight)
