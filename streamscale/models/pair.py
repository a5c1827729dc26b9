"""A scaler and a layer that learn together, row by row."""

import copy
import math
from typing import Any, Self, cast

import numpy as np

from streamscale.compiled import Floats
from streamscale.errors import CellError
from streamscale.inputs.block import Block, Names
from streamscale.inputs.features import Features
from streamscale.models import online
from streamscale.models.layer import SingleLayer
from streamscale.models.online import Route
from streamscale.models.state import LayerState, Lesson, batches, margin_refusal
from streamscale.scalers.apply import refusal
from streamscale.scalers.base import Scaler
from streamscale.scalers.formula import scale_row_into
from streamscale.scalers.state import State
from streamscale.stats.moments import Moments


class Pair:
    def __init__(self, scaler: Scaler, layer: SingleLayer) -> None:
        self.scaler, self.layer = scaler, layer
        self.rows = 0
        self.running = np.zeros(3)

    def draft(self) -> Self:
        """Return a copy to learn on, so that an error leaves this pair as it is."""
        twin = copy.copy(self)
        twin.scaler, twin.layer = self.scaler._draft(), self.layer._twin(self.layer._draft())
        twin.running = self.running.copy()
        return twin

    def adopt(self, draft: Self) -> None:
        """Take on what a draft learned. The scaler and the layer stay the same objects."""
        self.scaler._set_state(draft.scaler._state)
        self.scaler._frozen = draft.scaler._frozen
        self.layer._set_state(draft.layer._state)
        self.rows, self.running = draft.rows, draft.running

    def named(self, block: Block) -> Block:
        """Give an unnamed block the names that are known, and the columns that are imputed."""
        scaler = self.scaler._state or self.scaler._new_state()
        if block.names is None:
            layer = self.layer._state
            features = layer.features if layer and layer.features.width else scaler.features
            features.match(block, "ScaledClassifier")
            return block.renamed(features.names or None)
        if scaler.features.names is None:
            slots = scaler.features.match(block, "ScaledClassifier").slots
            block = block.renamed(slots.tolist())
        if absent := self.imputed(block.names or []):
            gaps = Block.of_matrix(None, np.full((block.n_rows, len(absent)), np.nan))
            return Block([*(block.names or []), *absent], block.n_rows, block.panels + gaps.panels)
        return block

    def imputed(self, names: Names) -> Names:
        """Return the features that are not among `names` and yet get a value."""
        if not self.scaler._config().impute or self.scaler._state is None:
            return []
        present = set(names)
        return [name for name in self.scaler._state.features.labels() if name not in present]

    def scaled(self, block: Block) -> Block:
        scaler = self.scaler._learned()
        if block.names is None:
            return self.scaler._scaled(scaler, block, np.arange(block.width))
        *_, slots = online.scaler_places(block.names, scaler, self.scaler._config(), self.scaler)
        return self.scaler._scaled(scaler, block, slots)

    def route(self, names: Names, features: Features) -> Route:
        scaler, config = self.scaler._learned(), self.scaler._config()
        return Route(names, features, scaler, config, "ScaledClassifier")

    def margin(self, route: Route, scaler: State, layer: LayerState) -> float:
        """Return the z of the row that `route` holds, and leave it scaled in `route.scaled`."""
        table, recipe = scaler.statistic.table, self.scaler._config().packed
        x, slots, scaled = route.values, route.scaler_slots, route.scaled
        z: float = online.judge.call(
            x, slots, table, recipe, scaled, route.slots, layer.params, layer.totals
        )
        if math.isnan(z):
            self._scale(table, slots, route)
            raise margin_refusal(scaled)
        return z

    def _scale(self, table: Floats, slots: Any, route: Route) -> None:
        recipe = self.scaler._config().packed
        outcome = scale_row_into.call(table, slots, recipe, route.values, route.scaled)
        if outcome < 0:
            raise refusal(route.values[-1 - outcome], -1 - outcome)

    def learn_row(self, route: Route, positive: bool, weight: float, freeze_after: int) -> None:
        """Learn the row that `route` holds: in both parts or, after an error, in neither."""
        scaler, layer = self.scaler._learned(), self.layer._learned()
        if route.match.new:
            layer.reserve(route.match.width, self.layer._config().initial)
        z = self.margin(route, scaler, layer)
        if self.scaler._frozen:
            self.layer._step(layer, route, route.scaled, positive, weight)
        else:
            statistic, match = scaler.statistic, route.own_match
            if match.new:
                statistic.reserve(match.width)
            own = route.values if len(route.own) == len(route.slots) else route.values[route.own]
            try:
                statistic.stage_row(own, match.slots, weight, route.staged)
            except CellError as error:
                raise error.at(int(route.own[cast(int, error.column)]), None) from None
            self._scale(route.staged, route.staged_slots, route)
            self.layer._step(layer, route, route.scaled, positive, weight)
            statistic.commit_row(own, match.slots, weight, route.staged)
            if match.new:
                self.scaler._note_learned(scaler, match)
        online.record.call(z, positive, weight, layer.labels.swapped, self.running)
        self.rows += 1
        if self.rows == freeze_after:
            self.scaler.freeze()

    def learn_chunk(self, lesson: Lesson, freeze_after: int) -> None:
        """Learn each row as `learn_row` would. After an error the pair is unusable."""
        block, layer = lesson.block, self.layer._learned()
        route = self._admit(block, layer)
        order = np.argsort(lesson.slots)
        weights = np.ones(block.n_rows) if lesson.weights is None else lesson.weights.copy()
        compiled = isinstance(self.scaler._learned().statistic, Moments) or self.scaler.frozen
        for start, stop in batches(block):
            rows = block.row_major(start, stop, None if (np.diff(order) > 0).all() else order)
            batch = rows, lesson.positive[start:stop], weights[start:stop]
            visits = np.flatnonzero(batch[2])
            if compiled:
                visits = self._learn_compiled(route, *batch, visits, freeze_after)
            for row in visits.tolist():
                route.values[:] = rows[row]
                try:
                    self.learn_row(route, bool(batch[1][row]), float(batch[2][row]), freeze_after)
                except CellError as error:
                    raise error.at(route.named(error).column, start + row) from None
        layer.path.settle()

    def _admit(self, block: Block, layer: LayerState) -> Route:
        """Give the scaler the block's new columns, and return the route of its rows."""
        scaler = self.scaler._state or self.scaler._new_state()
        if self.scaler.frozen:
            self.scaler._learned()
        else:
            if block.sparse is not None:
                self.scaler._refuse_to_densify()
            own = block.numbers(block.positions_of(self.scaler._config().columns))
            match = scaler.features.match(own, "ScaledClassifier")
            scaler.statistic.reserve(match.width)
            self.scaler._note_learned(scaler, match)
        return self.route(
            range(block.width) if block.names is None else block.names, layer.features
        )

    def _learn_compiled(
        self,
        route: Route,
        rows: Floats,
        positive: Any,
        weights: Floats,
        visits: Any,
        freeze_after: int,
        may_retry: bool = True,
    ) -> Any:
        """Return the visits that are left: none, or those from a row that has to be refused."""
        statistic, layer = self.scaler._learned().statistic, self.layer._learned()
        before = self.draft() if may_retry else None
        unfrozen = 0 if self.scaler.frozen else len(visits)
        freezes = self.rows < freeze_after <= self.rows + len(visits)
        if freezes:
            unfrozen = min(unfrozen, freeze_after - self.rows)
        path = layer.path.blank(layer.steps, len(visits), layer.features.width)
        arguments: tuple[Any, ...] = (
            *(rows, visits, positive, weights, layer.labels.swapped, self.running),
            *(unfrozen, route.own, route.own_match.slots, route.scaler_slots, statistic.table),
            *(self.scaler._config().packed, route.staged, route.scaled),
            *(route.slots, self.layer._config().rule, layer.params, layer.totals),
            *(layer.steps, layer.path.stride, path),
        )
        turn = online.learn_rows(*arguments)
        if turn >= 0 and before is not None:
            # Go back, and stop short of that row: `learn_row` will say what is wrong with it.
            self.adopt(before)
            self._learn_compiled(route, rows, positive, weights, visits[:turn], freeze_after, False)
            return visits[turn:]
        statistic.rows += unfrozen
        layer.steps += len(visits)
        self.rows += len(visits)
        self.scaler._frozen |= freezes
        return visits[:0]
