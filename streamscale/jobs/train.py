"""A classifier from files: parse once, freeze the scaler, then run the epochs from a spool."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from streamscale import settings, threads
from streamscale.arrays import Floats, Ints
from streamscale.errors import DataError, SettingsError, listing, log, without_row_number
from streamscale.files.options import Options, Reading
from streamscale.files.reader import Reader
from streamscale.files.source import Paths, expand
from streamscale.files.wording import counted
from streamscale.jobs import common, tap
from streamscale.jobs.fit import reader_for
from streamscale.jobs.holdout import Holdout
from streamscale.jobs.progress import Bar, tracked
from streamscale.jobs.targets import Targets
from streamscale.jobs.training_rows import TrainingRows, rows_for
from streamscale.models.classifier import confusion_and_loss
from streamscale.models.epochs import EpochTrainer
from streamscale.models.layer import SingleLayer
from streamscale.models.linear import Batch
from streamscale.models.scaled import ScaledClassifier
from streamscale.storage import PathLike
from streamscale.transformers.base import Transformer
from streamscale.transformers.state import mapping_of

_STEPS_TO_AIM_FOR = 5_000_000
_FEWEST_EPOCHS = 3


@dataclass(frozen=True)
class Training:
    """What `train_file` made and measured. Without test rows, the last three are None."""

    model: ScaledClassifier
    epochs: int
    train_rows: int
    test_rows: int
    accuracy: float | None
    log_loss: float | None
    # confusion[i][j] counts the rows of `model.classes_[i]` that were predicted as class j.
    confusion: list[list[int]] | None

    @property
    def losses(self) -> list[float]:
        """The mean log loss of each epoch."""
        return self.model.losses


def train_file(
    data: Paths,
    target: str,
    *,
    output: PathLike | None = None,
    scaler: Transformer | PathLike | None = None,
    layer: SingleLayer | None = None,
    test: Paths | None = None,
    holdout: float | None = None,
    epochs: int | None = None,
    columns: common.Columns = None,
    exclude: common.Columns = None,
    spool_dir: PathLike | None = None,
    progress: bool = True,
    **reading: Unpack[Reading],
) -> Training:
    """Train a `ScaledClassifier` to predict the column `target`, and save it to `output`.

    It is scored on the `test` files, or on a random `holdout` share of the rows. The scaler
    learns only the training rows, unless it is passed in frozen. The layer's `random_state`
    seeds both the holdout and the shuffling.
    """
    paths, options = expand(data), Options.of(reading)
    test_paths = None if test is None else expand(test)
    common.check_output(output, [*paths, *(test_paths or ()), scaler])
    if holdout is not None and (test is not None or settings.positive("holdout", holdout) >= 1):
        raise SettingsError("--holdout must lie between 0 and 1, and cannot go with --test")
    if epochs is not None:
        settings.whole("epochs", epochs, 1)
    model = ScaledClassifier(None if scaler is None else common.scaler_of(scaler), layer)
    trainer, targets = EpochTrainer(model), Targets(target)
    random = np.random.default_rng(trainer.settings.seed)
    reader = reader_for(trainer.scaler, paths, options, columns, exclude, target)
    with ExitStack() as stack:
        rows, held = (
            stack.enter_context(closing(rows_for(trainer.pipeline, spool_dir))) for _ in range(2)
        )
        chooser = None if holdout is None else Holdout(holdout, random)
        _spool(reader, targets, rows, held, chooser, trainer.scaler, progress)
        if not rows.n_rows and (reader.names or reader.texts or reader.is_empty):
            raise DataError(f"{', '.join(paths)}: there are no rows to train on")
        reader.report("Training on", "Ignoring", common.used_by(trainer.scaler))
        if len(labels := targets.labels()) < 2:
            raise DataError(f"column {target!r} has only the label {listing(labels)}; it needs two")
        if not trainer.scaler.frozen:
            common.name_columns(trainer.scaler)
        trainer.scaler.freeze()
        trainer.start(rows.finish(), labels, rows.n_rows)
        if test_paths is not None:
            schema = replace(mapping_of(trainer.scaler).needs, target=target)
            _spool(Reader(test_paths, options, schema), targets, held, held, None, None, progress)
        if held.n_rows:
            held.finish()
        elif test is not None or holdout is not None:
            raise DataError("there are no rows to test on; check --test, or raise --holdout")
        if epochs is None:
            most = trainer.settings.epochs
            epochs = min(most, max(_STEPS_TO_AIM_FOR // rows.n_rows, _FEWEST_EPOCHS))
        log.info("Running %s over %s", counted(epochs, "epoch"), counted(rows.n_rows, "row"))
        _run_epochs(trainer, rows, epochs, random, progress)
        trainer.finish()
        scores = _score(model.layer_, held, labels)
        tap.offer(rows.raw())
        tap.offer(held.raw(), is_test=True)
    if output is not None:
        model.save(output)
    return Training(model, epochs, rows.n_rows, held.n_rows, *scores)


def _spool(
    reader: Reader,
    targets: Targets,
    rows: TrainingRows,
    held: TrainingRows,
    holdout: Holdout | None,
    scaler: Transformer | None,
    progress: bool,
) -> None:
    with tracked(reader, "Reading", progress) as parts:
        for part in parts:
            batch, codes = targets.coded(part)
            part, is_trained = part._replace(batch=batch), None
            if holdout:
                is_trained = ~holdout.take(batch.n_rows)
                held.append(part, codes, ~is_trained)
            rows.append(part, codes, is_trained)
            if scaler is not None:
                with part.locating_errors():
                    if scaler.frozen:
                        mapping_of(scaler).refuse_unlearned(part.chunk)
                    scaler.partial_fit(part.chunk, sample_weight=is_trained)


def _run_epochs(
    trainer: EpochTrainer,
    rows: TrainingRows,
    epochs: int,
    random: np.random.Generator,
    progress: bool,
) -> None:
    spool, shuffle, steps = rows.spool, np.random.RandomState(trainer.settings.seed), 0

    def buffers() -> Iterator[tuple[Callable[[], Floats], Ints]]:
        for _ in range(epochs):
            for length, read in spool.dealt(random):
                if length:
                    yield read, shuffle.permutation(length).astype(np.int64)

    def prepare(buffer: tuple[Callable[[], Floats], Ints]) -> tuple[Batch, Ints]:
        read, order = buffer
        with without_row_number():  # The rows are shuffled.
            return trainer.prepare(*rows.split(read())), order

    with (
        closing(Bar("Training", epochs * spool.n_rows, progress)) as bar,
        closing(threads.run_ahead(prepare, buffers(), 2)) as batches,
    ):
        for batch, order in batches:
            trainer.train(batch, order)
            steps += len(order)
            if steps % spool.n_rows == 0:
                trainer.end_epoch()
            bar.advance(len(order), steps)


def _score(
    layer: SingleLayer, held: TrainingRows, labels: list[Any]
) -> tuple[float | None, float | None, list[list[int]] | None]:
    """Return the accuracy, the mean log loss and the confusion matrix."""
    if not (spool := held.spool).n_rows:
        return None, None, None
    classes = np.array([sorted(labels).index(label) for label in labels])
    parts = map(held.split, spool.in_order())
    scores = [confusion_and_loss(layer, block, classes[codes]) for block, codes in parts]
    confusion, loss = np.sum([matrix for matrix, _ in scores], axis=0), sum(x for _, x in scores)
    return int(confusion.trace()) / spool.n_rows, loss / spool.n_rows, confusion.tolist()
