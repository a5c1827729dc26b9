"""The fast path by which a layer learns or scores one dict row."""

import math
from typing import Any

from streamscale.arrays import Floats, Ints
from streamscale.models.linear import sgd
from streamscale.models.linear.head import Head, zero_weights
from streamscale.models.linear.history import has_room_for_call
from streamscale.native.compiler import row_kernel
from streamscale.table.rows import RowPlan
from streamscale.table.schema import Names


class LayerPlan(RowPlan):
    """A row's values in the order of their slots, so that the order of its keys cannot matter.

    For learning, `run` takes the row's target and weight. Otherwise it sets `work.scores`.
    """

    decision: Any = None  # A classifier keeps its `Decision` here, for as long as the plan holds.

    def __init__(self, keys: Names, names: Names, slots: Ints, head: Head) -> None:
        order = slots.argsort()
        super().__init__(keys, [names[position] for position in order.tolist()])
        self.slots, self.head, self.work = slots[order], head, head.workspace()

    def bind_layer(self, optimizer: sgd.Optimizer, learns: bool) -> None:
        head = self.head
        if learns:
            backup = zero_weights(len(head.coef), len(self.slots))
            fixed = head.learner(optimizer), self.values, self.slots, backup
            self.run = _learn.bind(*fixed, examples=(0.0, 0.0))
        else:
            self.run = score_row.bind(head.weights, self.values, self.slots, self.work)


@row_kernel
def _learn(
    learner: sgd.Learner, x: Floats, slots: Ints, backup: sgd.Weights, target: float, weight: float
) -> bool:
    has_room = has_room_for_call(learner.history)
    is_learned = has_room and not math.isnan(
        sgd.step_or_undo(learner, x, slots, target, weight, backup)
    )
    learner.history.counts[0].calls += is_learned
    return is_learned


@row_kernel
def score_row(weights: sgd.Weights, x: Floats, slots: Ints, work: sgd.Workspace) -> bool:
    return sgd.score(weights, x, slots, len(work.scores), work)
