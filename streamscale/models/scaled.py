"""A classifier that takes raw rows."""

import copy
from typing import Any, Self

import numpy as np

from streamscale import settings
from streamscale.arrays import Floats
from streamscale.errors import SettingsError
from streamscale.estimator import Estimator
from streamscale.inputs.block import Block, Names
from streamscale.inputs.dispatch import as_chunk
from streamscale.inputs.numbers import as_weights
from streamscale.inputs.rows import Row
from streamscale.models import online
from streamscale.models.base import Classifier
from streamscale.models.layer import SingleLayer, learned_among
from streamscale.models.online import judge
from streamscale.models.pair import Pair
from streamscale.models.route import Route
from streamscale.models.state import LayerState
from streamscale.scalers.base import Scaler
from streamscale.scalers.standard import StandardScaler
from streamscale.storage import Document, require, saved_count, saved_floats


class ScaledClassifier(Classifier[Pair, int]):
    """A scaler and a `SingleLayer` as one model, so that every row is scaled as in training.

    It learns on copies of its parts, `scaler_` and `layer_`, and saves as one file.

    Parameters
    ----------
    scaler : `StandardScaler()` by default. If it is frozen, it is used as it is.
    layer : `SingleLayer()` by default.
    freeze_after : Freeze the scaler after this many rows.

    Examples
    --------
    >>> model = ScaledClassifier()
    >>> for seconds in range(100):
    ...     model.learn_one({"time": 1.7e9 + seconds % 10}, seconds % 10 >= 5)
    >>> model.predict_one({"time": 1.7e9 + 8})
    True
    """

    def __init__(
        self,
        scaler: Scaler | None = None,
        layer: SingleLayer | None = None,
        *,
        freeze_after: int | None = None,
    ) -> None:
        self.scaler = scaler
        self.layer = layer
        self.freeze_after = freeze_after

    def _check_settings(self) -> int:
        """Return the row after which the scaler freezes, or 0."""
        for name, kind in (("scaler", Scaler), ("layer", SingleLayer)):
            part = getattr(self, name)
            if part is not None and not isinstance(part, kind):
                raise SettingsError(
                    f"{name} must be a streamscale {kind.__name__} or None, got {part!r}"
                )
        if self.freeze_after is None:
            return 0
        return settings.whole("freeze_after", self.freeze_after, 1)

    def _parts(self) -> tuple[Scaler, SingleLayer]:
        self._config()
        return self.scaler or StandardScaler(), self.layer or SingleLayer()

    def _nested(self, name: str) -> Estimator[Any, Any]:
        if name == "scaler":
            self.scaler = self._parts()[0]
            return self.scaler
        if name == "layer":
            self.layer = self._parts()[1]
            return self.layer
        return super()._nested(name)

    def _layer_of(self, state: Pair) -> LayerState:
        return state.layer._learned()

    def _initial_weight(self) -> float:
        return self.layer_._initial_weight()

    @property
    def scaler_(self) -> Scaler:
        """The scaler that has learned."""
        return self._learned().scaler

    @property
    def layer_(self) -> SingleLayer:
        """The layer that has learned. It expects scaled rows."""
        return self._learned().layer

    @property
    def running_accuracy_(self) -> float:
        """The accuracy on rows learned in streaming, each predicted before it was learned."""
        return self._running(online.RIGHT)

    @property
    def running_log_loss_(self) -> float:
        """The mean log loss of those same predictions. Both are NaN after `fit`."""
        return self._running(online.LOSS)

    def _running(self, field: int) -> float:
        running = self._learned().running
        return float(running[field] / running[online.WEIGHT]) if running[online.WEIGHT] else np.nan

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, epochs: int | None = None) -> Self:
        """Forget what was learned, fit the scaler on the rows, then run the layer's epochs."""
        scaler, layer = self._parts()
        pair, chunk = Pair(scaler.clone(), layer.clone()), as_chunk(X)
        block = pair.named(chunk.numbers(chunk.positions_of(None)), imputes=False)
        weights = as_weights(sample_weight, block.n_rows)
        self._refuse_empty(block, weights)
        counted = np.arange(block.n_rows) if weights is None else np.flatnonzero(weights)
        pair.rows, freeze_after = len(counted), self._config()
        if scaler.frozen:
            own = block.numbers(block.positions_of(scaler._config().columns))
            slots = scaler._learned().features.match(own, self).slots
            scaler._refuse_unlearned(scaler._learned(), own, slots)
        elif 0 < freeze_after <= pair.rows:
            stop = counted[freeze_after - 1] + 1
            head = None if weights is None else weights[:stop]
            pair.scaler.fit(block.head(stop), sample_weight=head).freeze()
        else:
            pair.scaler.fit(block, sample_weight=weights)
        pair.layer.fit(pair.scaled(block.as_float64()), y, weights, epochs=epochs)
        self._set_state(pair)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """For each row in turn: predict it, update the scaler, and step the layer."""
        freeze_after, chunk = self._config(), as_chunk(X)
        block = chunk.numbers(chunk.positions_of(None))
        weights = as_weights(sample_weight, block.n_rows)
        if self._teaches(block, weights):
            pair = self._state or Pair(*copy.deepcopy(self._parts()))
            draft = pair.draft()
            lesson = draft.layer._prepare(
                draft.layer._learned(), pair.named(block), y, classes, weights
            )
            draft.learn_chunk(lesson, freeze_after)
            draft.layer._learned().end_call()
            pair.adopt(draft)
            self._set_state(pair)
        return self

    def _margins(self, block: Block) -> Floats:
        pair = self._learned()
        block = pair.named(block)
        features = pair.layer._learned().features
        block = block.numbers(block.positions_of(features.slots if features.names else None))
        return pair.layer._margins(pair.scaled(block.as_float64()))

    def _plan(self, keys: Names, learns: bool) -> Route:
        self._config()
        pair = self._learned()
        names = [*keys, *pair.imputed(keys)]
        used = names if learns else learned_among(names, pair.layer._learned().features)
        return pair.route(keys, used)

    def _replanned(self, x: Row, learns: bool) -> Any:
        self._plans = None
        return self._loaded(x, learns)

    def learn_one(self, x: Row, y: Any, w: float = 1.0) -> None:
        """Learn one row, just as `partial_fit` would."""
        pair: Any = self._state
        try:
            positive = pair.layer._state.labels.is_positive[y]
        except (AttributeError, KeyError, TypeError):
            return self._learn_new_label(x, y, w)
        route: Route = self._loaded(x, True)
        if route.scaler_plans is not pair.scaler._plans or route.plans is not pair.layer._plans:
            route = self._replanned(x, True)
        if (type(w) is not float or w != 1.0) and not (w := pair.scaler._row_weight(w)):
            return None
        if route.is_new:
            pair.reserve(route)
        rows = -1 if route.is_frozen else route.statistic.rows
        if outcome := route.learn.call(route.values, positive, w, rows, route.shared):
            raise route.refusal(outcome, route.values)
        if route.is_new:
            pair.note_learned(route)
        route.statistic.rows += rows >= 0
        route.layer.end_row()
        pair.rows += 1
        if pair.rows == self._checked:
            pair.scaler.freeze()
        return None

    def _margin_of(self, x: Row, state: Pair) -> tuple[float, tuple[Any, ...]]:
        route: Route = self._loaded(x, False)
        if route.scaler_plans is not state.scaler._plans or route.plans is not state.layer._plans:
            route = self._replanned(x, False)
        z = judge.call(*route.judged)
        if z != z:
            raise route.judging_refusal()
        return z, route.layer.labels.classes

    def _saved_settings(self) -> Document:
        self._config()
        return {
            name: value._checked_document() if isinstance(value, Estimator) else value
            for name, value in self.get_params(deep=False).items()
        }

    def _export(self, state: Pair) -> Document:
        parts = {
            "scaler": state.scaler._checked_document(),
            "layer": state.layer._checked_document(),
        }
        return {"rows": state.rows, "running": state.running.copy(), **parts}

    def __getstate__(self) -> Document:
        state = super().__getstate__()
        if self._state is not None:
            state["state"] |= {"scaler": self.scaler_, "layer": self.layer_}
        return state

    def _restore(self, saved: Document) -> Pair:
        scaler, layer = saved["scaler"], saved["layer"]
        require(isinstance(scaler, Scaler) and scaler._state, "its scaler has learned nothing")
        require(isinstance(layer, SingleLayer) and layer._state, "its layer has learned nothing")
        pair = Pair(scaler, layer)
        pair.rows, pair.running = saved_count(saved, "rows"), saved_floats(saved, "running", 3)
        return pair

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.scaler, Scaler):
            tags.input_tags.sparse = self.scaler.__sklearn_tags__().input_tags.sparse
        return tags
