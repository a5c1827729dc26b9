"""How every scaler takes in chunks and rows."""

import abc
import copy
from dataclasses import replace
from typing import Any, Self

from streamscale import settings
from streamscale.errors import DataError, SettingsError, listing
from streamscale.inputs.block import Chunk, Names
from streamscale.inputs.dispatch import as_chunk
from streamscale.inputs.features import Features, Match
from streamscale.inputs.numbers import as_weight, as_weights
from streamscale.inputs.rows import Row
from streamscale.scalers import formula
from streamscale.scalers.formula import Recipe
from streamscale.scalers.readings import Readings
from streamscale.scalers.state import (
    Blueprint,
    Config,
    ScalerPlan,
    State,
    checked_columns,
    moments_of_last,
    teach,
)
from streamscale.stats.statistic import unsound


class Learning(Readings):
    columns: Names | None
    impute: bool

    @abc.abstractmethod
    def _recipe(self) -> Recipe:
        """Check the class's own settings, and say what its centre and divisor are."""

    def _statistic(self) -> Blueprint:
        return moments_of_last(getattr(self, "window_size", None))

    def _check_settings(self) -> Config:
        recipe, impute = self._recipe(), settings.flag("impute", self.impute)
        packed, columns = formula.packed(recipe, impute), checked_columns(self.columns)
        return Config(recipe, packed, impute, columns, self._statistic())

    def _new_state(self, *, with_columns: bool = True) -> State:
        config = self._config()
        kind, arguments = config.statistic
        state = State(kind(*arguments), config.statistic)
        if with_columns and config.columns is not None:
            state.features.adopt(state.features.match_names(list(config.columns), self))
            state.statistic.reserve(state.features.width)
        return state

    def _continued(self) -> State:
        """Return the state to go on learning or scaling in."""
        state = self._state or self._new_state()
        if state.blueprint != self._config().statistic:
            calls = "unfreeze and fit" if self._frozen else "fit"
            raise SettingsError(
                f"{self} learned with another halflife, window_size or quantile_range; "
                f"set that back, or call {calls} to start afresh"
            )
        return state

    def _current(self) -> State:
        """Return what was learned, if the present settings could have learned it."""
        self._learned()
        return self._continued()

    def _draft(self) -> Self:
        """Return a copy to learn on, cheaply: a frozen scaler's state is shared."""
        state = self._state
        if state is not None and not self._frozen:
            state = replace(
                state, statistic=copy.deepcopy(state.statistic), features=state.features.copy()
            )
        return self._twin(state)

    def _features_of(self, state: State) -> Features:
        return state.features

    @property
    def frozen(self) -> bool:
        """Whether learning calls are ignored."""
        return self._frozen

    def freeze(self) -> Self:
        """Ignore every learning call from now on, also after a clone, a save or a pickle."""
        self._frozen, self._plans = True, None
        return self

    def unfreeze(self) -> Self:
        """Go on learning from the present statistics."""
        self._frozen, self._plans = False, None
        return self

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Forget what was learned, and learn `X`. `y` is ignored."""
        if not self._frozen:
            self._learn(self._new_state(), as_chunk(X), sample_weight, is_whole=True)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn one more chunk: all of it or, after an error, none. `y` is ignored."""
        if not self._frozen:
            self._learn(self._continued(), as_chunk(X), sample_weight)
        return self

    def learn_many(self, X: Any, w: Any = None) -> None:
        """River's name for `partial_fit`."""
        self.partial_fit(X, sample_weight=w)

    def _learn(
        self, state: State, chunk: Chunk, sample_weight: Any, is_whole: bool = False
    ) -> None:
        columns = self._config().columns
        positions = chunk.positions_of(columns)
        block, weights = chunk.numbers(positions), as_weights(sample_weight, chunk.n_rows)
        if weights is not None:
            self._check_weights(weights)
        if is_whole:
            if columns is not None and block.names is not None and block.width < len(columns):
                absent = listing(name for name in columns if name not in block.names)
                raise DataError(f"columns lists {absent}, which the data does not have")
            self._refuse_empty(block, weights)
        elif not self._teaches(block, weights):
            return
        match = state.features.match(block, self)
        self._reserve(state, match)
        if block.sparse is not None:
            self._refuse_to_densify()
        teach(state.statistic, block, match.slots, weights)
        if columns is not None and chunk.names is not None:
            is_listed = list(chunk.names) == list(columns)
            is_part = positions is None and block.width < len(columns)
            state.layout = None if is_listed or is_part else list(chunk.names)
        self._note_learned(state, match)

    def _reserve(self, state: State, match: Match) -> None:
        if match.width > state.features.width:
            state.statistic.reserve(match.width)
            self._plans = None  # They may hold the arrays that were just replaced.

    def _note_learned(self, state: State, match: Match) -> None:
        if state is not self._state or match.width > state.features.width:
            state.features.adopt(match)
            self._set_state(state)

    def _sparse_obstacle(self) -> str | None:
        if self._recipe().centre != formula.NONE:
            return "it would move the zeros, and so make the matrix dense"
        if not self._statistic().kind.takes_sparse:
            return "its statistics visit every cell, as if the matrix were dense"
        return None

    def _refuse_to_densify(self) -> None:
        if obstacle := self._sparse_obstacle():
            raise DataError(
                f"{self!r} cannot take sparse input: {obstacle}. Use MaxAbsScaler() or "
                "StandardScaler(with_mean=False), or .toarray()"
            )

    def _plan(self, keys: Names, learns: bool) -> ScalerPlan:
        columns, state = self._config().columns, self._continued()
        names = [name for name in keys if columns is None or name in columns]
        match = state.features.match_names(names, self)
        return ScalerPlan(keys, names, state, match, state is not self._state or bool(match.new))

    def learn_one(self, x: Row, *, w: float = 1.0) -> None:
        """Learn one row with weight `w`: all of it or, after an error, none."""
        if self._frozen:
            return
        plan: ScalerPlan = self._loaded(x, True)
        if (type(w) is not float or w != 1.0) and not (w := self._row_weight(w)):
            return
        if plan.is_new:
            self._reserve(plan.state, plan.match)
        statistic, values = plan.statistic, plan.values
        at = plan.learn.call(statistic.memory, statistic.rows, values, plan.slots, w, plan.staged)
        if at >= 0:
            raise plan.named(unsound(values[at], at))
        statistic.rows += 1
        if plan.is_new:
            self._note_learned(plan.state, plan.match)

    def _row_weight(self, w: float) -> float:
        weight = as_weight(w)
        if not self._frozen:
            self._check_weights(weight)
        return weight

    def _check_weights(self, weights: Any) -> None:
        """Refuse a valid weight, or one in an array, that the statistic cannot take."""
