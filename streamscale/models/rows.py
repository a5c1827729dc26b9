"""The fast paths by which a model learns or scores one dict row."""

from typing import Any

from streamscale.arrays import Floats, Ints
from streamscale.models import sgd
from streamscale.models.head import Head
from streamscale.models.history import has_room_for_call
from streamscale.models.linear import zero_weights
from streamscale.native.compiler import row_kernel
from streamscale.table.block import Names
from streamscale.table.rows import RowPlan


class ModelPlan(RowPlan):
    """A row's values in the order of their slots, so that the order of its keys cannot matter.

    For learning, `run` takes the row's target and weight. Otherwise it sets `work.scores`.
    """

    decision: Any = None  # A classifier keeps its `Decision` here, for as long as the plan holds.

    def __init__(self, keys: Names, names: Names, slots: Ints, model: Head) -> None:
        order = slots.argsort()
        super().__init__(keys, [names[position] for position in order.tolist()])
        self.slots, self.model, self.work = slots[order], model, model.workspace()

    def bind_layer(self, optimizer: sgd.Optimizer, learns: bool) -> None:
        model = self.model
        if learns:
            backup = zero_weights(len(model.coef), len(self.slots))
            fixed = model.learner_of_rows(optimizer), self.values, self.slots, backup
            self.run = _learn.bind(*fixed, examples=(0.0, 0.0))
        else:
            self.run = _score.bind(model.weights, self.values, self.slots, self.work)


@row_kernel
def _learn(
    learner: sgd.Learner, x: Floats, slots: Ints, backup: sgd.Weights, target: float, weight: float
) -> bool:
    has_room = has_room_for_call(learner.history)
    is_learned = has_room and sgd.step_or_undo(learner, x, slots, target, weight, backup)
    learner.history.counts[0].calls += is_learned
    return is_learned


@row_kernel
def _score(weights: sgd.Weights, x: Floats, slots: Ints, work: sgd.Workspace) -> bool:
    return sgd.score(weights, x, slots, len(work.scores), work)
