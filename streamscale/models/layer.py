"""Logistic regression by stochastic gradient descent."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from streamscale import settings
from streamscale.arrays import Floats
from streamscale.inputs.block import Block, Names
from streamscale.inputs.dispatch import as_chunk
from streamscale.inputs.features import Features, Match
from streamscale.inputs.numbers import as_weight, as_weights
from streamscale.inputs.rows import Row, RowPlan
from streamscale.models.base import Classifier
from streamscale.models.labels import as_labels, equals
from streamscale.models.sgd import margin_of_row, step_row
from streamscale.models.state import LayerState, Lesson, margin_refusal, refusal
from streamscale.storage import Document


@dataclass(frozen=True)
class LayerConfig:
    rule: Floats
    initial: float
    epochs: int
    seed: int | None


class LayerPlan(RowPlan):
    """A row's values in the order of their slots, so that the order of its keys cannot matter."""

    def __init__(self, keys: Names, names: Names, features: Features, owner: object) -> None:
        self.match = features.match_names(names, owner)
        order = np.argsort(self.match.slots)
        super().__init__(keys, [names[position] for position in order.tolist()])
        self.slots, self.backup = self.match.slots[order], np.empty((2, len(names)))


def learned_among(keys: Names, features: Features) -> Names:
    """Return the keys that a prediction uses."""
    return keys if features.names is None else [key for key in keys if key in features.slots]


class SingleLayer(Classifier[LayerState, LayerConfig]):
    """Logistic regression for any two labels, trained one row at a time.

    z = w.x + b, a = sigmoid(z), and the gradient is (a - y) x. A missing value contributes 0.

    Parameters
    ----------
    learning_rate : The size of a step.
    optimizer : "adagrad", which shrinks each weight's steps as it learns, or the constant "sgd".
    l2 : Adds l2 * w to the gradient of each weight whose feature is neither 0 nor missing.
    init : The first weights: "zeros" or "ones".
    epochs : How often `fit` visits the rows.
    random_state : Seeds the order of those visits.

    Examples
    --------
    >>> layer = SingleLayer().fit([[-2.0], [-1.0], [1.0], [2.0]], ["no", "no", "yes", "yes"])
    >>> layer.predict([[-0.5], [0.5]]).tolist()
    ['no', 'yes']
    """

    def __init__(
        self,
        *,
        learning_rate: float = 0.3,
        optimizer: str = "adagrad",
        l2: float = 0.0,
        init: str = "zeros",
        epochs: int = 100,
        random_state: int | None = 42,
    ) -> None:
        self.learning_rate = learning_rate
        self.optimizer = optimizer
        self.l2 = l2
        self.init = init
        self.epochs = epochs
        self.random_state = random_state

    def _check_settings(self) -> LayerConfig:
        rule = [
            settings.positive("learning_rate", self.learning_rate),
            settings.non_negative("l2", self.l2),
            settings.choice("optimizer", self.optimizer, ("adagrad", "sgd")) == "adagrad",
        ]
        seed = self.random_state
        return LayerConfig(
            rule=np.array(rule, dtype=np.float64),
            initial=float(settings.choice("init", self.init, ("zeros", "ones")) == "ones"),
            epochs=settings.whole("epochs", self.epochs, 1),
            seed=None if seed is None else settings.whole("random_state", seed, 0, 2**32 - 1),
        )

    def _layer_of(self, state: LayerState) -> LayerState:
        return state

    def _initial_weight(self) -> float:
        return self._config().initial

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, epochs: int | None = None) -> Self:
        """Forget what was learned, and visit the rows in a new random order in each epoch."""
        config, chunk = self._config(), as_chunk(X)
        count = config.epochs if epochs is None else settings.whole("epochs", epochs, 1)
        block = chunk.numbers(chunk.positions_of(None))
        weights = as_weights(sample_weight, block.n_rows)
        self._refuse_empty(block, weights)
        state = LayerState()
        lesson = self._prepare(state, block, y, None, weights, at_once=True)
        if block.sparse is None:
            rows = Block.of_matrix(block.names, block.row_major(0, block.n_rows))
            lesson = lesson._replace(block=rows)
        random = np.random.RandomState(config.seed)
        for _ in range(count):
            state.train(lesson, config.rule, random.permutation(block.n_rows).astype(np.int64))
            state.end_call()
        self._set_state(state)
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn each row once, in order: all of them or, after an error, none."""
        config, chunk = self._config(), as_chunk(X)
        block = chunk.numbers(chunk.positions_of(None))
        weights = as_weights(sample_weight, block.n_rows)
        if self._teaches(block, weights):
            state = self._draft()
            state.train(self._prepare(state, block, y, classes, weights), config.rule)
            state.end_call()
            self._set_state(state)
        return self

    def _draft(self) -> LayerState:
        return LayerState() if self._state is None else self._state.copy()

    def _prepare(
        self,
        state: LayerState,
        block: Block,
        y: Any,
        classes: Any,
        weights: Floats | None,
        at_once: bool = False,
    ) -> Lesson:
        """Make `state` ready for a chunk's features and labels."""
        match = state.features.match(block, self)
        y = as_labels(y, block.n_rows, self)
        labels = state.labels if classes is None else state.labels.declaring(classes)
        labels = labels.including_all(y, None if weights is None else weights > 0)
        if at_once or (classes is not None and not state.labels.seen):
            state.labels = labels  # Both are known before the first step, so nothing is negated.
        state.admit(match, self._config().initial)
        state.relabel(labels)
        return Lesson(block, match.slots, equals(y, labels.classes[-1]), weights)

    def _margins(self, block: Block) -> Floats:
        state = self._learned()
        return state.margins(block, state.features.match(block, self).slots)

    def _plan(self, keys: Names, learns: bool) -> LayerPlan:
        features = self._learned().features
        return LayerPlan(keys, keys if learns else learned_among(keys, features), features, self)

    def _reserve(self, state: LayerState, match: Match) -> None:
        state.reserve(match.width, self._config().initial)
        self._plans = None  # They may hold the arrays that were just replaced.

    def learn_one(self, x: Row, y: Any, w: float = 1.0) -> None:
        """Take one step, the same as `partial_fit` takes for that row."""
        state: Any = self._state
        try:
            positive = state.labels.is_positive[y]
        except (AttributeError, KeyError, TypeError):
            return self._learn_new_label(x, y, w)
        config, plan = self._config(), self._loaded(x, True)
        if (type(w) is not float or w != 1.0) and not (w := as_weight(w)):
            return None
        if plan.match.new:
            self._reserve(state, plan.match)
        values, rule = plan.values, config.rule
        if not step_row.call(
            values, plan.slots, positive, w, rule, state.params, state.totals, plan.backup
        ):
            raise plan.named(refusal(values, None))
        if plan.match.new:
            state.features.adopt(plan.match)
            self._set_state(state)
        state.end_row()
        return None

    def _margin_of(self, x: Row, state: LayerState) -> tuple[float, tuple[Any, ...]]:
        plan = self._loaded(x, False)
        z = margin_of_row.call(plan.values, plan.slots, state.params, state.totals)
        if not math.isfinite(z) and (math.isnan(z) or np.isinf(plan.values).any()):
            raise plan.named(margin_refusal(plan.values))
        return z, state.labels.classes

    def _export(self, state: LayerState) -> Document:
        return state.export()

    def _restore(self, saved: Document) -> LayerState:
        state = LayerState()
        state.restore(saved)
        return state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
