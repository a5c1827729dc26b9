"""Predict, update the scaler, step the layer: for each row in turn, in compiled code."""

import math

import numpy as np

from streamscale.compiled import Direct, Floats, Ints, helper, kernel, row_kernel
from streamscale.inputs.block import Names
from streamscale.inputs.features import Features, Match
from streamscale.models import sgd
from streamscale.models.layer import LayerPlan
from streamscale.scalers.formula import PASS_THROUGH, scale_row
from streamscale.scalers.state import Config, State
from streamscale.stats import moments
from streamscale.stats.welford import FIELDS

WEIGHT, RIGHT, LOSS = range(3)  # In `running`.


class Route(LayerPlan):
    """Where each value of a row belongs in the scaler and in the layer."""

    __slots__ = (
        "absent",
        "own",
        "own_match",
        "owners",
        "scaled",
        "scaler_slots",
        "staged",
        "staged_slots",
    )

    def __init__(
        self, keys: Names, features: Features, scaler: State, config: Config, owner: object
    ) -> None:
        super().__init__(keys, features, owner)
        self.own, self.own_match, self.scaler_slots = scaler_places(
            self.names, scaler, config, owner
        )
        self.staged_slots = np.full(len(keys), PASS_THROUGH)
        self.staged_slots[self.own] = np.arange(len(self.own))
        self.staged, self.scaled = np.empty((len(self.own), FIELDS)), np.empty(len(keys))
        self.absent: dict[object, float] = {}
        self.owners: tuple[object, object] = (None, None)


def scaler_places(
    names: Names, scaler: State, config: Config, owner: object
) -> tuple[Ints, Match, Ints]:
    """Return the positions of the scaler's own columns, their match, and a slot for each name."""
    columns = config.columns
    own = [index for index, name in enumerate(names) if columns is None or name in columns]
    match = scaler.features.match_names([names[index] for index in own], owner)
    slots = np.full(len(names), PASS_THROUGH)
    slots[own] = match.slots
    return np.array(own, dtype=np.int64), match, slots


@helper
def _judge(
    x: Floats,
    scaler_slots: Ints,
    table: Floats,
    recipe: Floats,
    scaled: Floats,
    slots: Ints,
    params: Floats,
    totals: Floats,
) -> float:
    """Scale a row and return its z, or NaN if there is none."""
    if scale_row(table, scaler_slots, recipe, x, scaled) < 0:
        return math.nan
    return sgd.margin(scaled, slots, params, totals)


@helper
def _record(z: float, positive: bool, weight: float, swapped: bool, running: Floats) -> None:
    # A tie goes to the same label before and after a swap, so chunk borders cannot matter.
    predicted = z > 0.0 or (swapped and z == 0.0)
    running[WEIGHT] += weight
    running[RIGHT] += weight if predicted == positive else 0.0
    running[LOSS] += weight * sgd.log_loss(z, positive, math.exp(-abs(z)))


@Direct
@row_kernel
def judge(
    x: Floats,
    scaler_slots: Ints,
    table: Floats,
    recipe: Floats,
    scaled: Floats,
    slots: Ints,
    params: Floats,
    totals: Floats,
) -> float:
    return _judge(x, scaler_slots, table, recipe, scaled, slots, params, totals)


@Direct
@row_kernel
def record(z: float, positive: bool, weight: float, swapped: bool, running: Floats) -> None:
    _record(z, positive, weight, swapped, running)


@kernel
def learn_rows(
    rows: Floats,
    order: Ints,
    positive: sgd.Flags,
    weights: Floats,
    swapped: bool,
    running: Floats,
    # The scaler, which learns the first `unfrozen` rows.
    unfrozen: int,
    own: Ints,
    own_slots: Ints,
    scaler_slots: Ints,
    table: Floats,
    recipe: Floats,
    staged: Floats,
    scaled: Floats,
    # The layer.
    slots: Ints,
    rule: Floats,
    params: Floats,
    totals: Floats,
    steps: int,
    stride: int,
    path: Floats,
) -> int:
    """Learn the rows in `order`. Return the turn at which one was refused, or -1."""
    for turn in range(len(order)):
        row = order[turn]
        x, weight = rows[row], weights[row]
        z = _judge(x, scaler_slots, table, recipe, scaled, slots, params, totals)
        if z != z:
            return turn
        if turn < unfrozen:
            for i in range(len(own)):
                scaled[i] = x[own[i]]
            if moments.stage(table, scaled, own_slots, weight, staged) >= 0:
                return turn
            moments.commit(table, own_slots, staged)
            if scale_row(table, scaler_slots, recipe, x, scaled) < 0:
                return turn
        if not sgd.step(scaled, slots, positive[row], weight, rule, params, totals):
            return turn
        _record(z, positive[row], weight, swapped, running)
        sgd.trace(params, steps + turn + 1, stride, path, steps)
    return -1
