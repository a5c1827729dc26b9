"""A classifier from files: parse once, freeze the scaler, then run the epochs from a spool."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from streamscale import settings, threads
from streamscale.arrays import Floats
from streamscale.errors import CellError, DataError, SettingsError, listing
from streamscale.files.input_file import log
from streamscale.files.options import Options, Reading
from streamscale.files.reader import Reader
from streamscale.files.source import Paths, expand
from streamscale.files.wording import counted
from streamscale.inputs.block import Block
from streamscale.jobs import common, tap
from streamscale.jobs.fit import reader_for
from streamscale.jobs.holdout import Holdout
from streamscale.jobs.progress import Bar, tracked
from streamscale.jobs.spool import Spool
from streamscale.jobs.targets import Targets
from streamscale.models.base import sigmoid
from streamscale.models.labels import Labels
from streamscale.models.layer import SingleLayer
from streamscale.models.pair import Pair
from streamscale.models.scaled import ScaledClassifier
from streamscale.models.state import LayerState, Lesson
from streamscale.scalers.base import Scaler
from streamscale.storage import PathLike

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
    scaler: Scaler | PathLike | None = None,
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
    pair = Pair(*[part.clone() for part in model._parts()])  # type: ignore[arg-type]
    random, targets = np.random.default_rng(pair.layer._config().seed), Targets(target)
    reader = reader_for(pair.scaler, paths, options, columns, exclude, target)
    with ExitStack() as stack:
        rows, held = (stack.enter_context(closing(Spool(spool_dir))) for _ in range(2))
        chooser = None if holdout is None else Holdout(holdout, random)
        _spool(reader, targets, rows, held, chooser, pair.scaler, progress)
        if not rows.n_rows and (reader.names or reader.is_empty):
            raise DataError(f"{', '.join(paths)}: there are no rows to train on")
        reader.report("Training on", "Ignoring")
        if len(labels := targets.labels()) < 2:
            raise DataError(f"column {target!r} has only the label {listing(labels)}; it needs two")
        if test_paths is not None:
            test_reader = Reader(test_paths, options, reader.names, target=target)
            _spool(test_reader, targets, held, held, None, None, progress)
        if not held.n_rows and (test is not None or holdout is not None):
            raise DataError("there are no rows to test on; check --test, or raise --holdout")
        if epochs is None:
            most = pair.layer._config().epochs
            epochs = min(most, max(_STEPS_TO_AIM_FOR // rows.n_rows, _FEWEST_EPOCHS))
        log.info("Running %s over %s", counted(epochs, "epoch"), counted(rows.n_rows, "row"))
        pair.scaler.freeze()
        pair.rows = rows.n_rows
        _run_epochs(pair, rows, reader.names, labels, epochs, random, progress)
        model._set_state(pair)
        scores = _score(model, held.in_order(), reader.names, labels)
        for spool in (rows, held):
            blocks = (Block.of_matrix(reader.names, table[:, 1:]) for table in spool.in_order())
            tap.offer(blocks, is_test=spool is held)
    if output is not None:
        model.save(output)
    return Training(model, epochs, rows.n_rows, held.n_rows, *scores)


def _spool(
    reader: Reader,
    targets: Targets,
    rows: Spool,
    held: Spool,
    holdout: Holdout | None,
    scaler: Scaler | None,
    progress: bool,
) -> None:
    with tracked(reader, "Reading", progress) as parts:
        for part in parts:
            batch, codes = targets.coded(part)
            table = np.empty((batch.n_rows, 1 + len(part.names)))
            table[:, 0], table[:, 1:] = codes, batch.numbers.T
            weights = None
            if holdout:
                is_held = holdout.take(batch.n_rows)
                held.append(table[is_held])
                table, weights = table[~is_held], ~is_held
            rows.append(table)
            if scaler is not None:
                part = part._replace(batch=batch)
                with common.placed(part):
                    scaler.partial_fit(common.block_of(part, scaler), sample_weight=weights)


def _positive(rows: Floats, labels: list[Any]) -> Any:
    return rows[:, 0] == labels.index(max(labels))


def _run_epochs(
    pair: Pair,
    spool: Spool,
    names: list[Hashable],
    labels: list[Any],
    epochs: int,
    random: np.random.Generator,
    progress: bool,
) -> None:
    config, state = pair.layer._config(), LayerState()
    is_named = pair.scaler._learned().features.names is not None
    columns = names if is_named else None
    match = state.features.match(Block.of_matrix(columns, np.empty((0, len(names)))), pair.layer)
    state.labels = Labels(labels)
    state.admit(match, config.initial)
    shuffle = np.random.RandomState(config.seed)

    def buffers() -> Iterator[tuple[int, Callable[[], Floats], Any]]:
        for epoch in range(epochs):
            for length, read in spool.dealt(random):
                yield epoch, read, shuffle.permutation(length).astype(np.int64)

    def prepare(buffer: tuple[int, Callable[[], Floats], Any]) -> tuple[int, Lesson, Any]:
        epoch, read, order = buffer
        rows = read()
        scaled = pair.scaled(Block.of_matrix(columns, rows[:, 1:]))
        return epoch, Lesson(scaled, match.slots, _positive(rows, labels), None), order

    with (
        closing(Bar("Training", epochs * spool.n_rows, progress)) as bar,
        closing(threads.run_ahead(prepare, buffers(), 2)) as lessons,
    ):
        try:
            for epoch, lesson, order in lessons:
                state.train(lesson, config.rule, order)
                if state.steps == (epoch + 1) * spool.n_rows:
                    state.end_call()
                bar.advance(len(order), state.steps)
        except CellError as error:
            raise error.at(error.column, None) from None  # Its row is one of a shuffled buffer.
    pair.layer._set_state(state)


def _score(
    model: ScaledClassifier, buffers: Iterable[Floats], names: list[Hashable], labels: list[Any]
) -> tuple[float | None, float | None, list[list[int]] | None]:
    counts, loss = np.zeros(4, dtype=np.int64), 0.0
    columns = None if model._layer().features.names is None else names
    for rows in buffers:
        z = model.decision_function(Block.of_matrix(columns, rows[:, 1:]))
        positive = _positive(rows, labels)
        counts += np.bincount(2 * positive + (z > 0), minlength=4)
        loss -= np.log(np.clip(sigmoid(np.where(positive, z, -z)), 1e-10, 1 - 1e-10)).sum()
    if not (total := int(counts.sum())):
        return None, None, None
    return int(counts[0] + counts[3]) / total, float(loss / total), counts.reshape(2, 2).tolist()
