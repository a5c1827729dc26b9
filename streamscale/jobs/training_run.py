"""The stages of training on files: parse once, freeze the scaler, run the epochs, and score."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from streamscale import threads
from streamscale.arrays import Flags, Floats, Ints
from streamscale.errors import log, without_row_number
from streamscale.files.reading.choice import ColumnChoice
from streamscale.files.reading.part import Part
from streamscale.files.reading.progress import Bar, tracked
from streamscale.files.reading.reader import Reader
from streamscale.jobs import common
from streamscale.jobs.evaluate import Scorer
from streamscale.jobs.holdout import Holdout
from streamscale.jobs.outcomes import Outcomes
from streamscale.jobs.trainee import Trainee
from streamscale.jobs.training_rows import TrainingRows
from streamscale.jobs.unseen import UnseenCategories
from streamscale.metrics.evaluation import Evaluation
from streamscale.models.epochs import Epochs
from streamscale.models.linear import Batch
from streamscale.models.settings import FEWEST_EPOCHS
from streamscale.table.table import Table
from streamscale.wording import counted

# A layer that names its number of epochs is cut short on large files, at about so many steps.
_MOST_STEPS = 5_000_000


class TrainingRun:
    """Its methods are called in the order in which they stand. `held` gets the test rows."""

    def __init__(
        self,
        trainee: Trainee,
        outcomes: Outcomes,
        rows: TrainingRows,
        held: TrainingRows,
        progress: bool,
    ) -> None:
        self._trainee, self._outcomes, self._progress = trainee, outcomes, progress
        self._rows, self._held = rows, held
        self._scaler, self._settings = trainee.pipeline.scaler, trainee.pipeline.layer.checked
        self._earlier_weight = trainee.pipeline.rows * trainee.head.history.mean_weight()
        self._is_update = self._earlier_weight > 0
        self._random = np.random.default_rng(self._settings.seed)

    def read_training_rows(self, reader: Reader, holdout: float | None) -> None:
        chooser = None if holdout is None else Holdout(holdout, self._random)
        unseen = UnseenCategories(self._scaler) if self._scaler.frozen else None
        with tracked(reader, "Reading", self._progress) as parts:
            for part in parts:
                part, values = self._outcomes.read(part)
                is_trained = None
                if chooser is not None:
                    self._held.append(part, values[:, :1], is_held := chooser.take(len(values)))
                    is_trained = ~is_held
                self._rows.append(part, values, is_trained)
                self._outcomes.add(values if is_trained is None else values[is_trained])
                if unseen is not None:
                    unseen.check(part)
                if not self._is_update:
                    self._update_scaler(part, values, is_trained)

    def _update_scaler(self, part: Part, values: Floats, is_trained: Flags | None) -> None:
        counted_as: Any = is_trained
        # Quantiles are found by counting rows, so there each row counts once.
        if values.shape[1] > 1 and self._scaler.checked.takes_any_weight:
            counted_as = values[:, 1] if is_trained is None else values[:, 1] * is_trained
        with part.locating_errors():
            if self._scaler.frozen:
                self._scaler.state.function().refuse_unlearned(part.chunk)
            self._scaler.partial_fit(part.chunk, sample_weight=counted_as)

    def settle(self, choice: ColumnChoice) -> dict[Hashable, str]:
        """Fix the features and the labels. Return the columns left out, each with the reason."""
        scaler, used = self._scaler, common.used_by(self._scaler)
        choice.report("Training on", "Ignoring", used)
        self._outcomes.settle()
        summary = scaler.state.summary()  # A `Preprocessor` knows why it passed a column by.
        reasons = dict(zip(summary.names, summary.fields.get("reason", ()), strict=False))
        left_out = choice.left_out(used)
        if not scaler.frozen:
            common.name_columns(scaler)
        scaler.freeze()
        self._slots = self._trainee.start(self._rows.finish())
        return {name: str(reasons.get(name, reason)) for name, reason in left_out.items()}

    def read_test_rows(self, reader: Reader) -> None:
        column, unseen = self._outcomes.test_column(), UnseenCategories(self._scaler)
        with tracked(reader, "Reading", self._progress) as parts:
            for part in parts:
                part, targets = column.read(part)
                unseen.check(part)
                self._held.append(part, targets[:, None], None)
        column.check()

    def train(self, count: int | None) -> list[float]:
        """Run `count` epochs, or as many as suit the rows. Return the mean loss of each."""
        n_rows, settings = self._rows.n_rows, self._settings
        if self._held.n_rows:
            self._held.finish()  # A test row that cannot be mapped should not wait for the epochs.
        if count is None:
            count = min(settings.epochs_for(n_rows), max(_MOST_STEPS // n_rows, FEWEST_EPOCHS))
        log.info("Running %s over %s", counted(count, "epoch"), counted(n_rows, "row"))
        epochs, steps = Epochs(self._trainee.head, settings, n_rows, count, self._earlier_weight), 0
        with (
            closing(Bar("Training", count * n_rows, self._progress)) as bar,
            closing(threads.run_ahead(self._prepare, self._buffers(count), 2)) as batches,
            without_row_number(),  # The rows are shuffled.
        ):
            for batch, order in batches:
                epochs.train(batch, order)
                steps += len(order)
                if steps % n_rows == 0:
                    epochs.end_epoch()
                bar.advance(len(order), steps)
        epochs.finish()
        self._outcomes.finish(self._earlier_weight)
        return epochs.losses

    def _buffers(self, count: int) -> Iterator[tuple[Callable[[], Floats], Ints]]:
        """Yield a function that reads some rows, and the order in which to visit them."""
        shuffle = np.random.RandomState(self._settings.seed)
        for _ in range(count):
            for length, read in self._rows.spool.dealt(self._random):
                if length:
                    yield read, shuffle.permutation(length).astype(np.int64)

    def _prepare(self, buffer: tuple[Callable[[], Floats], Ints]) -> tuple[Batch, Ints]:
        read, order = buffer
        block, values = self._rows.split(read())
        targets, weights = self._outcomes.for_training(values)
        return Batch(block, self._slots, targets, weights, 0, block.n_rows), order

    def score(self) -> Evaluation:
        """Measure the finished model on the test rows."""
        model, held = self._trainee.model, self._held
        scorer = Scorer(model)
        with without_row_number():
            for block, values in map(held.split, held.spool.in_order()):
                scorer.add(model.layer_, Table.of_block(block), self._outcomes.truth(values))
        self._outcomes.report(scorer.n_unknown, scorer.n_rows)
        return scorer.result()
