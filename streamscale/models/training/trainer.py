"""The one loop over epochs of SGD, which `fit` feeds from memory and `train_file` from a spool."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from streamscale.arrays import Floats
from streamscale.errors import CellError, DataError, brief, log
from streamscale.estimator import Estimator
from streamscale.models.labels import as_labels
from streamscale.models.linear.examples import Examples
from streamscale.models.linear.head import Head
from streamscale.models.linear.settings import LayerSettings, checked_epochs
from streamscale.models.training.objective import Read
from streamscale.models.training.pauses import pauses_for, take_average, train_with_pauses
from streamscale.models.training.prior import prior_for
from streamscale.models.training.solver import solve
from streamscale.models.training.spool import BLOCK_BYTES
from streamscale.table.block import Block

_DIVERGED = 4  # Training has diverged if it ends at this many times the baseline loss.


def train(
    head: Head,
    settings: LayerSettings,
    blocks: Iterable[Examples],
    n_rows: int,
    count: int,
    *,
    earlier_weight: float = 0.0,
    may_diverge: bool = False,
) -> list[float]:
    """Run `count` epochs, and return the mean loss of each.

    The `blocks` hold all `n_rows` once for each epoch, and their targets were registered with the
    head. `earlier_weight` is the total weight of the rows that it has already learned. With
    `may_diverge`, a bad end gets a note and not an error.
    """
    optimizer, random = settings.optimizer, np.random.RandomState(settings.seed)
    head.start_epochs(optimizer)
    baseline, prior = head.baseline_loss(), prior_for(head, settings, earlier_weight)
    pauses = pauses_for(prior, settings.averages, n_rows, count)
    steps, losses, earlier_sums = 0, [], head.history.open_sums()
    for examples in blocks:
        order = random.permutation(examples.block.n_rows).astype(np.int64)
        if pauses is None:
            head.train(examples, optimizer, order)
        else:
            train_with_pauses(head, examples, optimizer, order, pauses)
        steps += len(order)
        if steps % n_rows == 0:
            # In a long history several epochs share an entry, so subtract the earlier ones' sums.
            total, weight = head.history.open_sums() - earlier_sums
            losses.append(float(total / weight) if weight else math.nan)
            head.end_call()
            earlier_sums = head.history.open_sums()
    if pauses is not None:
        take_average(head, pauses)
    # New rows that contradict the earlier ones start with a high loss, and rightly keep it.
    harmless = max(baseline, losses[0]) if earlier_weight else baseline
    if harmless and not losses[-1] <= _DIVERGED * harmless:
        problem = (
            f"training has diverged: its {head.loss_name} ended at {losses[-1]:.4g}, where knowing "
            f"nothing gives {baseline:.4g}; scale the data, or lower learning_rate "
            "(--learning-rate)"
        )
        if not may_diverge:
            raise DataError(problem)
        log.warning("%s", problem)
    return losses


def fit_in_memory(
    layer: Estimator[LayerSettings, Head],
    head: Head,
    block: Block,
    y: Any,
    weights: Floats | None,
    epochs: Any,
    *,
    may_diverge: bool = False,
) -> None:
    """Train an empty head with a layer's settings, or for another number of `epochs`."""
    settings, y = layer.checked, as_labels(y, block.n_rows, layer)
    if epochs is not None:
        settings = settings._replace(epochs=checked_epochs(epochs))
    if head.has_class_outputs:
        _refuse_fractions(y)
    targets = head.register_targets(y, weights)
    head.add_features(match := head.features.match(block, layer), settings.first_weight)
    if block.sparse is None:  # The rows are converted once, for all passes.
        block = Block.of_matrix(block.names, block.row_major(0, block.n_rows))
    examples = Examples(block, match.slots, targets, weights, 0, block.n_rows)
    if (count := settings.epochs) is None:
        solve(head, settings, _InMemory(examples))
    else:
        train(head, settings, repeat(examples, count), block.n_rows, count, may_diverge=may_diverge)


class _InMemory:
    """Rows as the solver takes them."""

    def __init__(self, examples: Examples) -> None:
        self._examples, block = examples, examples.block
        self.n_rows = examples.n_steps
        stored = block.n_rows * block.width if block.sparse is None else block.sparse.nnz
        self._n_blocks = min(1 + 8 * (stored + block.n_rows) // BLOCK_BYTES, block.n_rows)

    def in_order(self) -> Iterator[Read]:
        ends = np.linspace(0, self._examples.last, self._n_blocks + 1).astype(int).tolist()
        for first, last in pairwise(ends):
            yield partial(self._examples._replace, first=first, last=last)

    def sample(self) -> Examples:
        if self._n_blocks == 1:
            return self._examples
        # The rows that are not drawn get the weight 0, so that an error still names the right row.
        n_rows, weights = self._examples.last, self._examples.weights
        is_drawn = np.random.default_rng(0).random(n_rows) < 1 / self._n_blocks
        return self._examples._replace(
            weights=np.where(is_drawn, 1.0 if weights is None else weights, 0.0)
        )


def _refuse_fractions(y: Any) -> None:
    """Such a target is nearly always a number that was meant for a regression."""
    if y.dtype.kind == "f" and len(rows := np.flatnonzero(np.isfinite(y) & (y != np.rint(y)))):
        problem = (
            f"Unknown label type: continuous, such as {brief.repr(y[rows[0]].item())}; predict a "
            "number with LinearRegression, or turn the labels into text"
        )
        raise CellError(problem, None, int(rows[0]))
