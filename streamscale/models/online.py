"""Predict, update the scaler, step the layer: for each row in turn, in compiled code."""

import math
from typing import Any

from streamscale.arrays import Floats, Ints
from streamscale.models import sgd
from streamscale.native.compiler import Direct, helper, kernel, row_kernel
from streamscale.scalers.formula import scale_row
from streamscale.stats import rowwise

WEIGHT, RIGHT, LOSS = range(3)  # In `running`.
# The rows of `places`. For each value: its slot in the layer, in the scaler, and in `staged`.
# Then, for each of the scaler's own values: its position in the row, and its slot in the scaler.
LAYER, SCALER, STAGED, OWN, OWN_SLOTS = range(5)
SCALED, OWN_VALUES, BACKUP = range(3)  # The rows of `work`, where the backup takes two.
# An outcome is 0, or what refused the row plus `FAULTS` times the position of the value.
SCALING, MARGIN, STATISTIC, STEP, FAULTS = range(1, 6)


@Direct
@row_kernel
def judge(
    x: Floats,
    table: Floats,
    recipe: Floats,
    places: Ints,
    work: Floats,
    params: Floats,
    totals: Floats,
) -> float:
    """Scale a row and return its z, or NaN if there is none."""
    if scale_row(table, places[SCALER], recipe, x, work[SCALED]) < 0:
        return math.nan
    return sgd.margin(work[SCALED], places[LAYER], params, totals)


@helper
def _learn(
    x: Floats,
    positive: bool,
    weight: float,
    rows: int,
    swapped: bool,
    running: Floats,
    memory: Any,
    recipe: Floats,
    places: Ints,
    work: Floats,
    staged: Floats,
    rule: Floats,
    params: Floats,
    totals: Floats,
) -> int:
    """Learn a row in both parts or in neither. `rows` is negative if the scaler is frozen."""
    scaled, slots = work[SCALED], places[LAYER]
    outcome = scale_row(memory.table, places[SCALER], recipe, x, scaled)
    if outcome < 0:
        return SCALING + FAULTS * (-1 - outcome)
    z = sgd.margin(scaled, slots, params, totals)
    if z != z:
        return MARGIN
    own, own_slots = work[OWN_VALUES], places[OWN_SLOTS][: len(staged)]
    if rows >= 0:
        for i in range(len(staged)):
            own[i] = x[places[OWN, i]]
        position = rowwise.stage(memory, rows, own, own_slots, weight, staged)
        if position >= 0:
            return STATISTIC + FAULTS * int(places[OWN, position])
        rowwise.preview(memory, own, own_slots, weight, staged)
        outcome = scale_row(staged, places[STAGED], recipe, x, scaled)
        if outcome < 0:
            return SCALING + FAULTS * (-1 - outcome)
    if not sgd.step_or_undo(scaled, slots, positive, weight, rule, params, totals, work[BACKUP:]):
        return STEP
    if rows >= 0:
        rowwise.commit(memory, rows, own, own_slots, weight, staged)
    # A tie goes to the same label before and after a swap, so chunk borders cannot matter.
    predicted = z > 0.0 or (swapped and z == 0.0)
    running[WEIGHT] += weight
    running[RIGHT] += weight if predicted == positive else 0.0
    running[LOSS] -= weight * math.log(sgd.likelihood(z, positive, math.exp(-abs(z))))
    return 0


@row_kernel
def learn_row(x: Floats, positive: bool, weight: float, rows: int, shared: Any) -> int:
    return _learn(x, positive, weight, rows, *shared)


@kernel
def learn_rows(
    matrix: Floats,
    order: Ints,
    positive: sgd.Flags,
    weights: Floats,
    rows: int,
    unfrozen: int,
    steps: int,
    stride: int,
    path: Floats,
    shared: Any,
) -> tuple[int, int]:
    """Learn the rows in `order`, the scaler only the first `unfrozen`. `shared` holds the other
    arguments of `_learn`. Return the row that was refused and its outcome, or -1 and 0."""
    for turn in range(len(order)):
        row, before = order[turn], rows + turn if turn < unfrozen else -1
        outcome = _learn(matrix[row], positive[row], weights[row], before, *shared)
        if outcome:
            return row, outcome
        sgd.trace(shared[-2], steps + turn + 1, stride, path, steps)
    return -1, 0
