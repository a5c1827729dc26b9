"""Training a pipeline on more rows than memory holds, which are seen only once as they come."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from streamscale import threads
from streamscale.arrays import NONE, Flags, Floats
from streamscale.errors import CellError, DataError, without_row_number
from streamscale.models.linear.examples import Examples
from streamscale.models.pipeline.base import Pipeline
from streamscale.models.training.holdout import Holdout
from streamscale.models.training.memory import release_freed_memory
from streamscale.models.training.objective import Read
from streamscale.models.training.rows import SpooledRows
from streamscale.models.training.solver import solve
from streamscale.models.training.spool import Spool
from streamscale.models.training.trainer import train
from streamscale.steps.passes import first_pass, other_passes
from streamscale.steps.transformer import Transformer
from streamscale.table.table import Table


class SpooledTraining:
    """Trains on targets that are numbers. Call its methods in the order in which they stand.

    `rows` has the training rows, and `held` the test rows, to which the caller may add its own.
    With a third spool, all rows wait in that for `hold_out_last`.
    """

    def __init__(
        self, pipeline: Pipeline, spools: Sequence[Spool], holdout: float | None, has_weights: bool
    ) -> None:
        self._pipeline, self._head, self._settings = pipeline, pipeline.head, pipeline.layer.checked
        self.rows = SpooledRows(pipeline, spools[0], 2 if has_weights else 1)
        self.held = SpooledRows(pipeline, spools[1], 1)
        self._random = np.random.default_rng(self._settings.seed)
        self._holdout = None if holdout is None else Holdout(holdout, self._random)
        self._earlier_weight = pipeline.rows * self._head.history.mean_weight()
        self._total_weight = 0.0
        self._waiting, self._n_waiting = spools[2] if len(spools) > 2 else None, 0
        self._first_pass = first_pass(pipeline.scaler)

    def add(self, table: Table, targets: Floats, weights: Floats | None) -> None:
        """Take some rows, of which none weighs 0. The scaler learns those that are not held out."""
        outcomes = targets[:, None] if weights is None else np.column_stack([targets, weights])
        if self._waiting is not None:
            self._n_waiting, self._is_unnamed = self._n_waiting + len(targets), table.names is None
            if self._is_unnamed:  # Only a table with names can be pickled.
                table = Table.of_block(table.numbers(None).renamed(list(range(table.width))))
            return self._waiting.set_aside(outcomes, table)
        is_trained = None
        if self._holdout is not None:
            self.held.append(table, targets[:, None], is_held := self._holdout.take(len(targets)))
            is_trained = ~is_held
        self._keep(table, outcomes, is_trained)
        self._teach(self._first_pass, table, outcomes, is_trained)

    def hold_out_last(self, share: float) -> None:
        """Divide the rows that have waited, now that their number is known."""
        waiting = cast(Spool, self._waiting)
        left, names = self._n_waiting - math.floor(self._n_waiting * share + 0.5), None
        for outcomes, table in waiting.waiting():
            if self._is_unnamed:
                table = Table.of_block(table.numbers(None).renamed(None))
            if cut := min(left, table.n_rows):
                self._keep(table.take(slice(cut)), outcomes[:cut])
                left, names = left - cut, table.names
            if cut < table.n_rows:  # A column that only later chunks bring is no feature.
                table = table if names in (None, table.names) else table.with_only(names)
                self.held.append(table.take(slice(cut, None)), outcomes[cut:, :1])
        waiting.close()
        self._teach_from_spool(self._first_pass)

    def finish_scaler(self) -> None:
        """Make any further passes that a chain needs, once all training rows have come."""
        other_passes(self._pipeline.scaler, self._first_pass, self._teach_from_spool)

    def _teach_from_spool(self, scaler: Transformer) -> Transformer:
        done = 0
        for outcomes, table in self.rows.raw_with_outcomes():
            try:
                self._teach(scaler, table, outcomes)
            except CellError as error:
                place = "" if error.row is None else f"training row {done + error.row + 1:,}, "
                raise DataError(f"{place}{error.at(error.column, None)}") from None
            done += table.n_rows
        return scaler

    def _keep(self, table: Table, outcomes: Floats, is_trained: Flags | None = None) -> None:
        self.rows.append(table, outcomes, is_trained)
        own = outcomes if is_trained is None else outcomes[is_trained]
        weights = own[:, 1] if own.shape[1] > 1 else None
        self._total_weight += len(own) if weights is None else float(weights.sum())
        self._count(own[:, 0], weights)

    def _teach(
        self, scaler: Transformer, table: Table, outcomes: Floats, is_trained: Flags | None = None
    ) -> None:
        if self._earlier_weight:
            return
        counted_as: NDArray[Any] | None = is_trained
        # Quantiles are found by counting rows, so there each row counts once.
        if outcomes.shape[1] > 1 and scaler.checked.takes_any_weight:
            counted_as = outcomes[:, 1] * (1.0 if is_trained is None else is_trained)
        if scaler.frozen:
            scaler.state.function().refuse_unlearned(table)
        scaler.partial_fit(table, sample_weight=counted_as)

    def _count(self, targets: Floats, weights: Floats | None) -> None:
        self._head.register_targets(targets, weights)

    def freeze(self) -> None:
        """Fix the features, once all training rows have come."""
        release_freed_memory()
        self._pipeline.freeze()
        self.rows.finish()
        empty, _ = self.rows.split(np.empty((0, self.rows.spool.width)))
        match = self._head.features.match(empty, self._pipeline.owner)
        self._head.add_features(match, self._settings.first_weight)
        self._slots = match.slots

    def run(self, count: int | None, on_rows: Callable[[int, int], None]) -> list[float]:
        """Return the mean loss of each of `count` epochs or, with None, of each step to the
        optimum. `on_rows` is told of the rows that were just gone through, and of all so far."""
        head, settings, n_rows = self._head, self._settings, self.n_rows
        earlier = self._earlier_weight
        release_freed_memory()
        with without_row_number():
            if count is None:
                losses = solve(head, settings, self, earlier, partial(on_rows, n_rows, 0))
            else:
                with closing(self._epochs(count, on_rows)) as blocks:
                    losses = train(head, settings, blocks, n_rows, count, earlier_weight=earlier)
        self._pipeline.tally["rows"] += n_rows
        release_freed_memory()
        return losses

    @property
    def n_rows(self) -> int:
        return self.rows.n_rows

    def sample(self) -> Examples:
        return self._examples(next(self.rows.spool.shuffled_blocks(self._random)))

    def in_order(self) -> Iterator[Read]:
        return (partial(self._examples, read) for read in self.rows.spool.blocks())

    def _epochs(self, count: int, on_rows: Callable[[int, int], None]) -> Generator[Examples]:
        spool, done = self.rows.spool, 0
        reads = (read for _ in range(count) for read in spool.shuffled_blocks(self._random))
        with closing(threads.run_ahead(self._examples, reads, 2)) as blocks:
            for examples in blocks:
                yield examples
                done += examples.block.n_rows
                on_rows(examples.block.n_rows, done)

    def _examples(self, read: Callable[[], Floats]) -> Examples:
        block, outcomes = self.rows.split(read())
        weights = outcomes[:, 1] / self._unit_of_weight if outcomes.shape[1] > 1 else None
        targets, weights = self._for_loss(outcomes[:, 0].copy(), weights)
        return Examples(block, self._slots, targets, weights, 0, block.n_rows)

    @property
    def _unit_of_weight(self) -> float:
        """Weights that are shares, and add up to 1, would otherwise count as a single row."""
        return min(self._total_weight / self.rows.n_rows, 1.0)

    def _for_loss(
        self, targets: Floats, weights: Floats | None
    ) -> tuple[NDArray[Any], Floats | None]:
        return targets, weights

    def test_rows(self) -> Iterator[tuple[Table, Floats]]:
        """Yield the test rows as the layer takes them, with their targets."""
        for block, outcomes in map(self.held.split, self.held.spool.in_order()):
            yield Table.of_block(block), outcomes[:, 0]


class SpooledClassification(SpooledTraining):
    """Trains on the *codes* of labels: first come the model's classes, then the other labels in the
    order of their arrival. Their meaning is registered after the last row, before `freeze`.

    The targets of test rows are indices among the classes, or NONE.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        spools: Sequence[Spool],
        holdout: float | None,
        has_weights: bool,
        is_balanced: bool,
    ) -> None:
        super().__init__(pipeline, spools, holdout, has_weights)
        self.is_balanced, self._n_known = is_balanced, len(self._head.labels.classes)
        self._counts = np.zeros(0)

    def _count(self, targets: Floats, weights: Floats | None) -> None:
        counts = np.bincount(targets.astype(np.int64), weights, len(self._counts)).astype(float)
        counts[: len(self._counts)] += self._counts
        self._counts = counts

    def counts(self, n_labels: int) -> Floats:
        """Return the weight of the training rows that have each code."""
        return np.pad(self._counts, (0, n_labels - len(self._counts)))

    def register_classes(self, labels: list[Any]) -> tuple[Any, ...]:
        """Take the label of each code, and return the classes that the model now has."""
        head, counts, array = self._head, self.counts(len(labels)), np.fromiter(labels, object)
        # Among many labels, one that only held-out rows have is no class.
        self._targets = head.register_targets(array, counts if head.has_class_outputs else None)
        self._indices = head.labels.indices(array).astype(np.int64)
        even = counts.sum() / np.count_nonzero(counts)
        self._balance = np.divide(even, counts, out=np.zeros(len(counts)), where=counts > 0)
        return head.labels.classes

    def run(self, count: int | None, on_rows: Callable[[int, int], None]) -> list[float]:
        losses = super().run(count, on_rows)
        if self._earlier_weight and self._head.has_class_outputs and not self.is_balanced:
            # The earlier rows had none of the new labels, so their intercepts must be lower.
            new = self._indices[self._n_known :]
            others = self._counts[: self._n_known].sum() / self._unit_of_weight
            shift = math.log1p(self._earlier_weight / (others or 1))
            self._head.weights.intercept[new[new != NONE]] -= shift
        return losses

    def _for_loss(
        self, targets: Floats, weights: Floats | None
    ) -> tuple[NDArray[Any], Floats | None]:
        codes = targets.astype(np.int64)
        if self.is_balanced:
            weights = self._balance[codes] * (1.0 if weights is None else weights)
        return self._targets[codes], weights

    def test_rows(self) -> Iterator[tuple[Table, Floats]]:
        for table, targets in super().test_rows():
            if self._holdout is None and self._waiting is None:
                yield table, targets
            else:  # These rows came with their codes.
                yield table, self._indices[targets.astype(np.int64)].astype(float)
