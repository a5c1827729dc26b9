"""A model from files: parse them once, freeze the scaler, train the layer, and score."""

import copy
from collections.abc import Hashable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any, Unpack, cast

from streamscale import settings
from streamscale.errors import DataError, SettingsError, log, without_row_number
from streamscale.files.locations.data_file import DataFile, digests_of, named
from streamscale.files.locations.paths import Data, expand
from streamscale.files.locations.replacing import check_output, identities_of
from streamscale.files.options import Reading
from streamscale.files.reading.choice import ColumnChoice
from streamscale.files.reading.opening import refuse_copies
from streamscale.files.reading.part import Part
from streamscale.files.reading.progress import Bar, tracked
from streamscale.files.reading.reader import Reader
from streamscale.jobs import common, tap
from streamscale.jobs.encoding import with_encoder
from streamscale.jobs.evaluate import Scorer, column_for, target_of
from streamscale.jobs.labels import GrowingLabelColumn
from streamscale.jobs.predict import model_of, refuse_incomplete
from streamscale.jobs.saved_options import as_learned, remember
from streamscale.jobs.targets import NumberColumn, TargetColumn, read_outcomes
from streamscale.jobs.unseen import UnseenCategories
from streamscale.metrics.evaluation import Evaluation
from streamscale.models.layer import Layer
from streamscale.models.linear.settings import checked_epochs
from streamscale.models.pipeline.missing import without_gaps, zero_keepers
from streamscale.models.scaled import ScaledClassifier, ScaledRegressor
from streamscale.models.scaled_base import ScaledModel
from streamscale.models.tasks import model_for, task_of, with_decision
from streamscale.models.training.spool import Spool
from streamscale.models.training.spooled import SpooledClassification, SpooledTraining
from streamscale.scalers.standard import StandardScaler
from streamscale.steps.transformer import Transformer
from streamscale.stores.base import PathLike
from streamscale.table.kinds import Kind, kind_of_column
from streamscale.table.schema import Schema
from streamscale.table.table import Table
from streamscale.wording import counted, with_value, without_repeated_notes


@dataclass(frozen=True, kw_only=True, repr=False)
class Training(Evaluation):
    """What `train_file` made, and the metrics of the test rows. Without any, those are None."""

    model: Any  # A `ScaledClassifier` or a `ScaledRegressor`.
    epochs: int  # Those of SGD, or else the steps to the optimum.
    train_rows: int
    losses: list[float]  # The mean log loss or squared error of each epoch.
    left_out: dict[Hashable, str]  # The columns that are no features, each with the reason.
    test_kind: str | None = None  # Which rows were scored: "random", "last" or "files".

    def test_in_words(self) -> str:
        kinds = {"random": "a random share of the rows", "last": "the last rows of the data"}
        return kinds.get(self.test_kind or "", "the rows of the --test files")

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from the first release has only the model's own record of the losses."""
        vars(self).update({"losses": state["model"].losses, "left_out": {}} | state)

    def _headlines(self) -> list[str]:
        own = [f"train_rows={self.train_rows}", f"epochs={self.epochs}"]
        return [str(self.model), *own, *super()._headlines()]


@without_repeated_notes()
def train_file(
    data: Data,
    target: str | None = None,
    *,
    output: PathLike | None = None,
    task: str | None = None,
    scaler: Transformer | PathLike | None = None,
    layer: Layer | None = None,
    update: ScaledClassifier | ScaledRegressor | PathLike | None = None,
    positive: Any = None,
    threshold: float | None = None,
    log_target: bool | None = None,
    class_weight: str | None = None,
    weight: str | None = None,
    test: Data | None = None,
    holdout: float | None = None,
    holdout_last: float | None = None,
    epochs: int | str | None = None,
    columns: common.Columns = None,
    exclude: common.Columns = None,
    spool_dir: PathLike | None = None,
    progress: bool = True,
    **reading: Unpack[Reading],
) -> Training:
    """Train a model to predict the column `target`, and save it to `output`.

    It is scored on the `test` files, on a random `holdout` share of the rows, or on their last
    share, `holdout_last`. The scaler learns only the training rows, unless it is passed in frozen.
    The layer's `random_state` seeds both the holdout and the shuffling.

    Parameters
    ----------
    scaler : `StandardScaler()` by default. If it is a scaler of numbers that has no columns yet,
        and the files have text, a `Preprocessor` adds a one-hot encoder to it.
    task : "binary", "multiclass" or "regression". By default that of `layer`, or else "binary".
    update : A model to go on from, which keeps its scaler, its settings and its way of weighting
        the rows. It is not changed.
    positive, threshold : As for `ScaledClassifier`.
    log_target : As for `ScaledRegressor`. It implies the task "regression".
    class_weight : With "balanced", all labels count alike, however few rows one has.
    weight : The column that says how much each training row counts.
    epochs : A number of epochs of SGD, or "auto" for the optimum. By default the layer says which.
    """
    paths, test_paths = expand(data), None if test is None else expand(test)
    options = common.options_for([*paths, *(test_paths or ())], reading)
    check_output(output, [*paths, *(test_paths or ()), scaler], "model")
    paths = _without_test_files(paths, test_paths) if test_paths else paths
    refuse_copies(paths, options)
    if holdout is not None and (test is not None or settings.positive("holdout", holdout) >= 1):
        raise SettingsError("--holdout must lie between 0 and 1, and cannot go with --test")
    test_kind = "random" if holdout is not None else "files" if test is not None else None
    if holdout_last is not None and (
        test_kind or settings.positive("holdout_last", holdout_last) >= 1
    ):
        raise SettingsError(
            "--holdout-last must lie between 0 and 1, and cannot go with --holdout or --test"
        )
    test_kind = test_kind if holdout_last is None else "last"
    decision = {"positive": positive, "threshold": threshold, "log_target": log_target}
    count = None if epochs is None else checked_epochs(epochs)
    if update is not None:
        if any(given is not None for given in (scaler, layer, columns, exclude)):
            raise SettingsError(
                "--update keeps the model's columns and their scaling, so do not set those"
            )
        model = _model_to_update(update, task, target, **decision)
        target = target_of(model, target)
        weight = _remembered(model, "weight", weight)
        class_weight = _remembered(model, "class_weight", class_weight)
        choice = ColumnChoice(replace(model.schema, target=target, weight=weight))
    elif target is None:
        raise SettingsError("give the column to predict with --target")
    else:
        given = StandardScaler() if scaler is None else common.scaler_of(scaler)
        given = with_encoder(given, paths, options, (columns, exclude, target, weight))
        model = model_for(task, given, layer, **decision)
        model.state = model.new_pipeline()
        choice = common.choice_for(model.scaler_, columns, exclude, target, weight)
    reader = Reader(paths, as_learned(options, model.scaler_), choice)
    _check_weighting(model, target, weight, class_weight)
    weighting = {"weight": weight, "class_weight": class_weight}
    model.state.weighting = {key: one for key, one in weighting.items() if one is not None}
    with ExitStack() as stack:
        n_spools = 2 if holdout_last is None else 3
        spools = [stack.enter_context(closing(Spool(spool_dir))) for _ in range(n_spools)]
        shared = model.state, spools, holdout, weight is not None
        if isinstance(model, ScaledClassifier):
            is_binary = task_of(model.layer_) == "binary"
            known = () if update is None else model.decision.classes
            labels = GrowingLabelColumn(target, known, is_binary, model.positive, options.as_data)
            training = SpooledClassification(*shared, class_weight is not None)
            run: _Run = _LabelRun(model, training, labels, progress, holdout_last)
        else:
            numbers = NumberColumn(target, "target", model.head.is_log)
            run = _Run(model, SpooledTraining(*shared), numbers, progress, holdout_last)
        run.dates = [] if holdout is None else None  # Only a random holdout needs them.
        n_rows = run.read_training_rows(reader, weight)
        if not n_rows and (choice.found.names or choice.found.texts or reader.is_empty):
            with_weight = "" if weight is None else " that have a weight above 0"
            raise DataError(f"{named(paths)}: there are no rows to train on{with_weight}")
        left_out = run.fix_features(choice)
        remember(model.scaler_, reader)
        if test_paths is not None:
            needs = model.function().needs if update is None else model.schema
            options = as_learned(reader.options, model.scaler_)
            test_choice = ColumnChoice(replace(needs, target=target))
            run.read_test_rows(Reader(test_paths, options, test_choice))
        if not run.training.held.n_rows and test_kind:
            flag = "--holdout" if holdout_last is None else "--holdout-last"
            raise DataError(f"there are no rows to test on; check --test, or raise {flag}")
        losses = run.train(model.layer_.checked.epochs if epochs is None else count)
        result = run.score()
    if run.dates:
        log.info(
            "The data has dates in %r. If its rows are ordered in time, a random holdout flatters "
            "the model; --holdout-last %g tests on the last rows instead",
            run.dates[0],
            holdout,
        )
    if output is not None:
        model.save(output)
    return Training(
        model=model,
        epochs=len(losses),
        train_rows=n_rows,
        losses=losses,
        left_out=left_out,
        test_kind=test_kind,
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


def _model_to_update(
    saved: Any, task: str | None, target: str | None, **decision: Any
) -> ScaledModel:
    """Return a copy whose scaler is frozen, since the weights are meant for what that now makes."""
    if not isinstance(model := copy.deepcopy(model_of(saved)), ScaledModel):
        raise DataError(
            f"a {model} without a scaler cannot be updated from a file; "
            "give --update a model that train has saved"
        )
    with_decision(model, decision)
    if task not in (None, own := task_of(model.layer_)):
        raise SettingsError(f"the model to update is for --task {own}; leave out --task")
    if isinstance(model, ScaledClassifier):
        model.decision  # noqa: B018 - it refuses a positive label that is none of the classes.
    if (known := model.target_name) and target not in (None, known):
        raise SettingsError(
            f"the model predicts {known!r}, and would blend that with {target!r}; train a new "
            f"model, or if it is the same column, rename it to {known!r}"
        )
    model.scaler_.freeze()
    return model


def _remembered(model: ScaledModel, setting: str, given: str | None) -> str | None:
    """Rows that were weighted in another way than the earlier ones would count wrongly."""
    if given is None and (given := model.state.weighting.get(setting)) is not None:
        flag = with_value(f"--{setting.replace('_', '-')}", given)
        log.info("Training with %s, as the model was before", flag)
    return given


def _check_weighting(
    model: ScaledModel, target: str, weight: str | None, class_weight: str | None
) -> None:
    if weight == target:
        raise SettingsError(f"{target!r} cannot be both the target and the weight")
    if class_weight is None:
        return
    settings.choice("class_weight", class_weight, ("balanced",))
    if not isinstance(model, ScaledClassifier):
        raise SettingsError("--class-weight is for labels; weigh a regression's rows with --weight")


def _dates_in(part: Part) -> list[str]:
    file, numeric = part.file, set(part.names)
    others = (at for at in range(len(file.header)) if file.name_of(at) not in numeric)
    return [file.name_of(at) for at in others if kind_of_column(file.facts_of(at)) is Kind.DATE]


@dataclass
class _Run:
    """The stages of the job for a regression, which are called in the order in which they stand."""

    model: ScaledModel
    training: SpooledTraining
    column: TargetColumn
    progress: bool
    holdout_last: float | None
    dates: list[str] | None = None  # The columns of the first file that hold dates.
    never_missing: set[Hashable] | None = None  # The columns with a value in each row so far.
    n_numbers: int | None = None  # The numeric columns so far.

    def __post_init__(self) -> None:
        if self.model.state.rows:
            self.never_missing = set(self.model.state.features.never_missing)

    def read_training_rows(self, reader: Reader, weight: str | None) -> int:
        weight_column = None if weight is None else NumberColumn(weight, "weight")
        unseen = UnseenCategories(self.model.scaler_) if self.model.scaler_.frozen else None
        with tracked(reader, "Reading", self.progress) as parts:
            for part in parts:
                part, targets, weights = read_outcomes(part, self.column, weight_column)
                if unseen is not None:
                    unseen.check(part)
                if self.dates is None:
                    self.dates = _dates_in(part)
                with part.locating_errors():
                    self._note_gaps(part, chunk := part.chunk)
                    self.training.add(chunk, targets, weights)
        if self.holdout_last is not None:
            self.training.hold_out_last(self.holdout_last)
        return self.training.rows.n_rows

    def _note_gaps(self, part: Part, chunk: Table) -> None:
        if not chunk.n_rows:
            return
        texts = tuple(name for name in part.places if name in chunk)
        names = without_gaps(chunk, Schema(tuple(part.names), texts))
        self.never_missing = set(
            names if self.never_missing is None else self.never_missing.intersection(names)
        )
        scalers = zero_keepers(self.model.scaler_, self.model.scaler)
        if scalers and part.file.source.format == "jsonl":
            has_late_keys = self.n_numbers not in (None, len(part.names))
            if has_late_keys or any(part.lacking(part.names)):
                for scaler in scalers:
                    scaler.impute = False
        self.n_numbers = len(part.names)

    def fix_features(self, choice: ColumnChoice) -> dict[Hashable, str]:
        """Freeze the scaler. Return the columns that are left out, each with the reason."""
        self.training.finish_scaler()
        used = common.used_by(scaler := self.model.scaler_)
        choice.report("Training on", "Ignoring", used)
        self._fix_targets()
        if not scaler.frozen:
            common.name_columns(scaler)
        self.training.freeze()
        kept, state = set(self.model.required_keys(True)), self.model.state
        if self.holdout_last is None:
            kept.intersection_update(self.never_missing or ())
        else:  # A gap in a held-out row does not count.
            kept.intersection_update(state.features.never_missing if state.rows else kept)
            for table in self.training.rows.raw():
                kept.intersection_update(without_gaps(table, self.model.schema))
        state.features.note_never_missing(list(kept))
        return choice.left_out(used)

    def _fix_targets(self) -> None:
        self.column.check()

    def read_test_rows(self, reader: Reader) -> None:
        unseen = UnseenCategories(self.model.scaler_)
        with tracked(reader, "Reading", self.progress) as parts:
            for part in parts:
                part, targets = self.column.read(part)
                refuse_incomplete(self.model, part)
                unseen.check(part)
                self.training.held.append(part.chunk, targets[:, None])
        self.column.check()

    def train(self, count: int | None) -> list[float]:
        self.training.held.finish()  # A bad test row should not wait for the epochs.
        n_rows = self.training.n_rows
        if count is None:
            log.info("Finding the best weights for %s", counted(n_rows, "row"))
        else:
            log.info("Running %s over %s", counted(count, "epoch"), counted(n_rows, "row"))
        with closing(Bar("Training", count and count * n_rows, self.progress)) as bar:
            losses = self.training.run(count, bar.advance)
        self.model.state.target = self.column.name
        return losses

    def score(self) -> Evaluation:
        scorer = Scorer(self.model)
        with without_row_number():
            for table, truth in self.training.test_rows():
                scorer.add(self.model.layer_, table, truth)
        self.column.report(scorer.n_unknown, scorer.n_rows)
        tap.offer(self.training.rows.raw())
        tap.offer(self.training.held.raw(), is_test=True)
        return scorer.result()


class _LabelRun(_Run):
    model: ScaledClassifier
    training: SpooledClassification

    def _fix_targets(self) -> None:
        column = cast(GrowingLabelColumn, self.column)
        labels = column.labels()
        counts = self.training.counts(len(labels))
        has_only_one = (counts > 0).sum() < 2 <= len(labels)
        if self.holdout_last and not self.model.state.rows and has_only_one:
            raise DataError(
                f"the rows before those of --holdout-last have only the label {labels[0]!r}; if "
                "the data is sorted by its labels, give --holdout instead"
            )
        column.check_classes(counts, self.training.rows.n_rows)
        column.register(self.training.register_classes(labels))
        if self.model.positive is not None:
            self.model.positive = self.model.positive_  # The command line gave it as text.
        if self.training.is_balanced:
            log.info(
                "The probabilities will be those of a world in which all labels are equally "
                "frequent, because of --class-weight balanced"
            )

    def read_test_rows(self, reader: Reader) -> None:
        self.column = column_for(self.model, self.column.name)  # These labels teach nothing.
        super().read_test_rows(reader)
