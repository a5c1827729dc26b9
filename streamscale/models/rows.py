"""The fast paths by which a model learns or scores one dict row."""

import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from streamscale.arrays import Floats, Ints, Records
from streamscale.errors import CellError
from streamscale.models import sgd
from streamscale.models.head import Head
from streamscale.models.history import has_room_for_call
from streamscale.models.linear import zero_weights
from streamscale.models.streaming import add_to_tally
from streamscale.native.compiler import row_kernel
from streamscale.steps.rows import Dict, RowParts
from streamscale.table.rows import RowLearner, RowPlan, commit
from streamscale.table.schema import Names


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


class MappedRow:
    """A dict as the layer gets it from any mapping: a value and a slot for each column used."""

    def __init__(self, keys: Names, parts: RowParts, first_slots: dict[Hashable, int]) -> None:
        """`first_slots` has the layer's slot for the first output of each column."""
        position_of = {name: position for position, name in enumerate(first_slots)}
        self.values = np.zeros(len(first_slots))
        self.slots = np.array(list(first_slots.values()), np.int64)
        mapped = {*parts.outputs, *(name for numbers in parts.numbers for name in numbers.names)}
        plain = RowPlan(keys, [name for name in first_slots if name not in mapped])
        readers: list[Any] = [*parts.numbers, plain] if plain.names else parts.numbers
        self._numbers = [(one, np.array([position_of[n] for n in one.names])) for one in readers]
        self._plain, self._views = plain, (self.values.data, self.slots.data)
        self._categories = [
            (name, parts.outputs[name], position_of[name], first_slots[name])
            for name in first_slots
            if name in parts.outputs
        ]

    def fill(self, row: Dict) -> bool:
        """Set `values` and `slots`, or return False if the row must be taken as a table."""
        for numbers, positions in self._numbers:
            if not (numbers.read(row) and (numbers is self._plain or numbers.map_into(row, None))):
                return False
            self.values[positions] = numbers.values
        values, slots = self._views  # These take a single item sooner than an array does.
        try:
            for name, outputs, position, first_slot in self._categories:
                values[position], place = outputs[row.get(name)]
                slots[position] = first_slot + place
        except (TypeError, CellError):  # The cell is no category, such as a list.
            return False
        return True


class MappedPlan(RowPlan):
    """Like a `ModelPlan`, for a layer behind any mapping. `is_due` tells when a row must go as a
    chunk, because the mapping has changed or is about to."""

    decision: Any = None

    def __init__(
        self, keys: Names, row: MappedRow, model: Head, is_due: Callable[[], bool]
    ) -> None:
        super().__init__(keys, [])
        self._mapped, self.model, self._is_due = row, model, is_due
        self.work = model.workspace()

    def read(self, row: Any) -> bool:
        self._row = row
        return super().read(row)

    def bind_scoring(self) -> None:
        mapped = self._mapped
        score = _score.bind(self.model.weights, mapped.values, mapped.slots, self.work)
        self.run = lambda: not self._is_due() and mapped.fill(self._row) and score()

    def bind_learning(
        self, optimizer: sgd.Optimizer, tally: Records, scaler: RowLearner | None
    ) -> None:
        mapped, learner = self._mapped, self.model.learner_of_rows(optimizer)
        backup = zero_weights(len(self.model.coef), len(mapped.slots))
        fixed = learner, tally, mapped.values, mapped.slots, backup
        declines = _step_declines.bind(*fixed, examples=(0.0, 0.0))

        def learn(target: float, weight: float) -> bool:
            if self._is_due() or not mapped.fill(self._row):
                return False
            commits = [] if scaler is None else scaler.stage(self._row, weight)
            return commits is not None and commit([partial(declines, target, weight), *commits])

        self.run = learn


@row_kernel
def _step_declines(
    learner: sgd.Learner,
    tally: Records,
    x: Floats,
    slots: Ints,
    backup: sgd.Weights,
    target: float,
    weight: float,
) -> bool:
    if not has_room_for_call(learner.history):
        return True
    loss = sgd.step_or_undo(learner, x, slots, target, weight, backup)
    if math.isnan(loss):
        return True
    learner.history.counts[0].calls += 1
    add_to_tally(tally, learner, target, weight, loss)
    return False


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
def _score(weights: sgd.Weights, x: Floats, slots: Ints, work: sgd.Workspace) -> bool:
    return sgd.score(weights, x, slots, len(work.scores), work)
