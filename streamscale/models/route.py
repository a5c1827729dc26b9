"""The way of a row through a scaler and a layer."""

import functools
from typing import Any

import numpy as np

from streamscale.arrays import Floats, Ints
from streamscale.errors import CellError
from streamscale.inputs.block import Names
from streamscale.inputs.features import Match
from streamscale.models import online
from streamscale.models import state as layer_state
from streamscale.models.layer import LayerPlan, SingleLayer
from streamscale.native.compiler import Direct
from streamscale.scalers import apply
from streamscale.scalers.base import Scaler
from streamscale.scalers.formula import PASS_THROUGH, scale_into_dict
from streamscale.stats import statistic


class Route(LayerPlan):
    """It holds while both parts keep their plans, which they drop at any change of features,
    settings or state object."""

    def __init__(
        self, keys: Names, names: Names, scaler: Scaler, layer: SingleLayer, running: Floats
    ) -> None:
        self.scaler_plans, self.plans = scaler._row_plans(), layer._row_plans()
        self.layer, self.statistic = layer._learned(), scaler._current().statistic
        self.recipe, self.rule = scaler._config().packed, layer._config().rule
        super().__init__(keys, names, self.layer.features, "ScaledClassifier")
        own, self.own_match, scaler_slots = scaler_places(self.names, scaler)
        self.is_frozen, self.running = scaler.frozen, running
        self.is_new = bool(self.match.new or (self.own_match.new and not self.is_frozen))
        self.places = places = np.full((5, len(names)), PASS_THROUGH)
        places[online.LAYER], places[online.SCALER] = self.slots, scaler_slots
        places[online.STAGED, own] = np.arange(len(own))
        places[online.OWN :, : len(own)] = own, self.own_match.slots
        self.work, self.staged = np.zeros((4, len(names))), self.statistic.stage_for(len(own))
        self.learn = _row_kernel_for(type(self.statistic))
        self.bind()

    def bind(self) -> None:
        """Gather the arguments of the kernels in `online` that are the same for every row."""
        scaling = self.recipe, self.places, self.work
        weights = self.layer.params, self.layer.totals
        self.judged = self.values, self.statistic.table, *scaling, *weights
        self.shared = (
            *(self.layer.labels.swapped, self.running, self.statistic.memory, *scaling),
            *(self.staged, self.rule, *weights),
        )

    def refusal(self, outcome: int, values: Floats, row: int | None = None) -> CellError:
        position, fault = divmod(outcome, online.FAULTS)
        if fault == online.SCALING:
            error = apply.refusal(values[position], position)
        elif fault == online.STATISTIC:
            error = statistic.unsound(values[position], position)
        elif fault == online.MARGIN:
            error = layer_state.margin_refusal(self.work[online.SCALED])
        else:
            error = layer_state.refusal(self.work[online.SCALED], None)
        return error.at(self.named(error).column, row)

    def judging_refusal(self) -> CellError:
        """Return the reason why the row that the route holds has no z."""
        scrap = dict.fromkeys(self.names)
        arguments = self.places[online.SCALER], self.recipe, self.values.copy(), self.addresses
        outcome = scale_into_dict.call(self.statistic.table, *arguments, id(scrap))
        fault = online.SCALING + online.FAULTS * (-1 - outcome) if outcome < 0 else online.MARGIN
        return self.refusal(fault, self.values)


@functools.cache
def _row_kernel_for(kind: Any) -> Direct:
    return Direct(online.learn_row)


def scaler_places(names: Names, scaler: Scaler) -> tuple[Ints, Match, Ints]:
    """Return the positions of the scaler's own columns, their match, and a slot for each name."""
    columns = scaler._config().columns
    own = [index for index, name in enumerate(names) if columns is None or name in columns]
    match = scaler._learned().features.match_names([names[index] for index in own], scaler)
    slots = np.full(len(names), PASS_THROUGH)
    slots[own] = match.slots
    return np.array(own, dtype=np.int64), match, slots
