"""The fast path of `SingleLayer` for dict rows. It gives the same bits as a chunk of one row."""

import functools
from collections.abc import Callable

import numpy as np

from streamscale.arrays import Floats, Ints
from streamscale.inputs.block import Names
from streamscale.inputs.rows import RowPlan
from streamscale.models import sgd
from streamscale.models.binary import BinaryModel
from streamscale.models.history import has_room_for_call
from streamscale.native.compiler import row_kernel


class ModelPlan(RowPlan):
    """A row's values in the order of their slots, so that the order of its keys cannot matter.

    If one of its calls returns False, it has changed nothing, and the row must be taken as a
    chunk, which makes room for it or says what is wrong with it.
    """

    learn: Callable[[float, float], bool]  # It takes the row's target and weight.
    score: Callable[[], bool]  # It sets `work.scores`.

    def __init__(self, keys: Names, names: Names, slots: Ints, model: BinaryModel) -> None:
        order = np.argsort(slots)
        super().__init__(keys, [names[position] for position in order.tolist()])
        self.slots, self.labels, self.work = slots[order], model.labels, model.workspace()

    def bind_layer(self, model: BinaryModel, optimizer: sgd.Optimizer, learns: bool) -> None:
        if learns:
            backup = model.room_for_backup(len(self.slots))
            fixed = model.learner(model.loss, optimizer), self.values, self.slots, backup
            self.learn = functools.partial(_learn.entry_for(*fixed, 0.0, 0.0), *fixed)
        else:
            self.score = _score.bind(model.weights, self.values, self.slots, self.work)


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
