"""A scaler and a layer that learn together, row by row."""

import copy
from typing import Any, Self

import numpy as np

from streamscale.inputs.block import Block, Names
from streamscale.models import online
from streamscale.models.layer import SingleLayer
from streamscale.models.route import Route, scaler_places
from streamscale.models.state import Lesson, batches, dense_rows
from streamscale.scalers.base import Scaler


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

    def named(self, block: Block, *, imputes: bool = True) -> Block:
        """Give an unnamed block the names that are known, and the columns that are imputed."""
        scaler, layer = self.scaler._state or self.scaler._new_state(), self.layer._state
        if block.names is None:
            features = layer.features if layer and layer.features.width else scaler.features
            features.match(block, "ScaledClassifier")
            return block.renamed(features.names or None)
        if scaler.features.names is None:
            slots = scaler.features.match(block, "ScaledClassifier").slots.tolist()
            if slots != list(block.names) and not (layer and layer.features.names):
                return block.renamed(None)  # The layer too must match such frames by position.
            block = block.renamed(slots)
        if imputes and (absent := self.imputed(block.names or [])):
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
        scaler = self.scaler._current()
        if block.names is None:
            return self.scaler._scaled(scaler, block, np.arange(block.width))
        return self.scaler._scaled(scaler, block, scaler_places(block.names, self.scaler)[2])

    def route(self, keys: Names, names: Names) -> Route:
        return Route(keys, names, self.scaler, self.layer, self.running)

    def reserve(self, route: Route) -> None:
        """Make room for a row's new features."""
        self.layer._reserve(route.layer, route.match)
        if not route.is_frozen:
            self.scaler._reserve(self.scaler._learned(), route.own_match)
        route.bind()

    def note_learned(self, route: Route) -> None:
        route.layer.features.adopt(route.match)
        if not route.is_frozen:
            self.scaler._note_learned(self.scaler._learned(), route.own_match)

    def learn_chunk(self, lesson: Lesson, freeze_after: int) -> None:
        """Learn each row as `learn_one` would. After an error the pair is unusable."""
        block, route = lesson.block, self._admit(lesson.block)
        layer, statistic = route.layer, route.statistic
        if lesson.weights is not None and not route.is_frozen:
            self.scaler._check_weights(lesson.weights)
        weights = np.ones(block.n_rows) if lesson.weights is None else lesson.weights.copy()
        for start, stop in batches(block):
            matrix, _ = dense_rows(block, lesson.slots, start, stop)
            visits = np.flatnonzero(weights[start:stop])
            unfrozen = 0 if self.scaler.frozen else len(visits)
            if self.rows < freeze_after <= self.rows + len(visits):
                unfrozen = min(unfrozen, freeze_after - self.rows)
                self.scaler.freeze()
            path = layer.path.blank(layer.steps, len(visits), layer.features.width)
            arguments: tuple[Any, ...] = (
                *(matrix, visits, lesson.positive[start:stop], weights[start:stop]),
                *(statistic.rows, unfrozen, layer.steps, layer.path.stride, path, route.shared),
            )
            row, outcome = online.learn_rows(*arguments)
            if outcome:
                raise route.refusal(outcome, matrix[row], start + row)
            statistic.rows += unfrozen
            layer.steps += len(visits)
            self.rows += len(visits)
        layer.path.settle()

    def _admit(self, block: Block) -> Route:
        """Give the scaler the block's new columns, and return the route of its rows."""
        if not self.scaler.frozen:
            scaler = self.scaler._continued()
            if block.sparse is not None:
                self.scaler._refuse_to_densify()
            own = block.numbers(block.positions_of(self.scaler._config().columns))
            match = scaler.features.match(own, "ScaledClassifier")
            scaler.statistic.reserve(match.width)
            self.scaler._note_learned(scaler, match)
        names = list(range(block.width) if block.names is None else block.names)
        return self.route(names, names)
