"""What transformers and models share: settings, learned state and scikit-learn's protocol.

The public names are those of the manual. The few others here are how the package reaches inside.
"""

import abc
import copy
import functools
import inspect
import weakref
from collections.abc import Collection, Sequence
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from river import base

from streamscale.arrays import Floats
from streamscale.errors import DataError, SettingsError, listing, not_fitted
from streamscale.storage import Document
from streamscale.table.block import Block
from streamscale.table.cleaning import Cleaning
from streamscale.table.features import Features
from streamscale.table.rows import Row, RowPlan, RowPlans, as_dict
from streamscale.table.schema import Names
from streamscale.table.table import Table


class State(abc.ABC):
    """All that an estimator has learned."""

    features: Features
    plans: RowPlans | None = None
    _dependents: Collection["State"] = ()

    def invalidate(self) -> None:
        """Drop all cached results. Call this before any change that a `RowPlan` does not make."""
        for dependent in self._dependents:
            dependent.invalidate()
        self.plans = None

    def without_plans(self) -> Self:
        """Return a shallow copy, whose changes outdate no plan."""
        twin = copy.copy(self)
        vars(twin).update(plans=None, _dependents=())
        return twin

    def kept_plans(self) -> RowPlans:
        plans = self.plans = self.plans or RowPlans()
        return plans

    def add_dependent(self, dependent: "State") -> None:
        """Note that the plans of another state use this one's arrays."""
        if dependent not in self._dependents:
            self._dependents = weakref.WeakSet([*self._dependents, dependent])

    @abc.abstractmethod
    def export(self) -> Document:
        """Return the state as the saved format has it."""


_Settings = TypeVar("_Settings")
_State = TypeVar("_State", bound=State)


@functools.cache
def defaults_of(kind: type) -> dict[str, Any]:
    """Return the settings of an estimator class, with their defaults."""
    return {name: slot.default for name, slot in inspect.signature(kind).parameters.items()}


class Estimator(base.Estimator, Generic[_Settings, _State]):
    """Settings are attributes. They are checked at first use, and again after one is assigned."""

    _state: _State | None = None
    _checked: _Settings | None = None
    _frozen = False
    _dependents: Collection[State] = ()  # Their plans follow this estimator's settings.

    @abc.abstractmethod
    def _check_settings(self) -> _Settings:
        """Return the settings in the form in which they are used, or raise `SettingsError`."""

    def __setattr__(self, name: str, value: object) -> None:
        if name in defaults_of(type(self)):
            self._invalidate()
            self._checked = None
        super().__setattr__(name, value)

    @property
    def checked(self) -> _Settings:
        """The settings in the form in which they are used."""
        if self._checked is None:
            self._checked = self._check_settings()
        return self._checked

    def validate(self) -> None:
        """Raise `SettingsError` now if a setting is wrong."""
        self._checked = self.checked

    @property
    def is_fitted(self) -> bool:
        return self._state is not None

    @property
    def state(self) -> _State:
        """What it has learned. Assigning gives it a state that has the same settings."""
        return self._fitted_state()

    @state.setter
    def state(self, state: _State) -> None:
        self._set_state(state)

    @property
    def _raw_memory_usage(self) -> int:
        """This is the size that river shows. A copy has no plans, from which river would go on into
        the compiler and count all of that."""
        return super(Estimator, copy.deepcopy(self))._raw_memory_usage

    def transformer(self) -> Any:
        """Return a transformer itself, or that of a fitted model. A bare layer has None."""
        return None

    def _fitted_state(self) -> _State:
        if self._state is None:
            raise not_fitted(
                f"This {self} instance is not fitted yet: call fit, partial_fit or learn_one first"
            )
        return self._state

    def _invalidate(self) -> None:
        for dependent in self._dependents:
            dependent.invalidate()
        if self._state is not None:
            self._state.invalidate()

    def _set_state(self, state: _State | None) -> None:
        if state is not self._state:
            self._invalidate()  # A model may have plans that use the old one.
            self._state = state

    def _parts(self) -> Sequence[Any]:
        """Return the settings that may be estimators themselves."""
        return ()

    def keep_informed(self, state: State) -> None:
        """Have a state's plans dropped whenever a setting changes, also of a nested estimator."""
        if state is not self._state and state not in self._dependents:
            self._dependents = weakref.WeakSet([*self._dependents, state])
        for part in self._parts():
            if isinstance(part, Estimator):
                part.keep_informed(state)

    def _make_plan(self, keys: Names, learns: bool) -> RowPlan | None:
        """Return a plan for rows with these keys, or None if they must be taken as chunks."""
        return None

    def _plan_for(self, x: Row, learns: Any) -> Any:
        """Return a plan that holds the row's values, or None if it must be taken as a chunk."""
        state = self._state or self._state_for_plans(learns)
        if state is None:
            return None
        plans = state.plans
        if plans is not None and (plan := plans.last.get(learns)) and plan.read(x):
            return plan
        if state.features.requires_order:  # A plan would take the keys in any order.
            return None
        if plans is None:
            self.keep_informed(state)
        plans = state.kept_plans()
        if plans.cleaning is None:
            plans.cleaning = self.cleaning()
        if not plans.cleaning:
            return plans.find(as_dict(x), learns, self._make_plan)
        plan = plans.find(row := plans.cleaning.of_row(as_dict(x)), learns, self._make_plan)
        plans.last[learns] = None  # The next row must not reach the plan as it is.
        return plan and self._plan_for_cleaned(plan, row)

    def _state_for_plans(self, learns: Any) -> _State | None:
        """Return what keeps the plans before anything is learned, if rows need no learning."""
        return None

    def _plan_for_cleaned(self, plan: Any, row: dict[Any, Any]) -> Any:
        return plan

    def cleaning(self) -> Cleaning:
        """Return what a dict or a frame goes through before it is learned or mapped."""
        return Cleaning()

    def _has_rows_to_learn(
        self, rows: Table | Block, weights: Floats | None, *, is_fit: bool, width: int | None = None
    ) -> bool:
        """A chunk that is empty or has no weight is an error in `fit`, and is otherwise ignored.
        `width` is the number of its features, if not all of its columns are."""
        is_weightless = weights is not None and not weights.any()
        shape = n_rows, width = rows.n_rows, rows.width if width is None else width
        if not is_fit and (is_weightless or not n_rows):
            return False
        if not n_rows or (not width and (is_fit or rows.names is None)):
            raise DataError(
                f"Found array with 0 {'feature' if n_rows else 'sample'}(s) (shape={shape}) "
                f"while a minimum of 1 is required by {self}.fit"
            )
        if is_weightless:
            raise self._weightless_error()
        return True

    def _weightless_error(self) -> DataError:
        return DataError(f"{self}.fit has nothing to learn: every sample weight is zero")

    @property
    def n_features_in_(self) -> int:
        """The number of features learned."""
        return self._fitted_state().features.width

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The names of the features learned. It is absent if they came without names."""
        names = self._fitted_state().features.names
        if names is None:
            raise AttributeError(f"{self} was fitted without feature names")
        return np.fromiter(names, dtype=object, count=len(names))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings; with `deep`, also those of nested estimators."""
        params = {name: getattr(self, name) for name in defaults_of(type(self))}
        for name, value in list(params.items()):
            if deep and isinstance(value, Estimator):
                params |= {f"{name}__{key}": item for key, item in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change settings; `layer__l2=0.1` reaches into a nested estimator."""
        known = defaults_of(type(self))
        for key, value in sorted(params.items(), key=lambda item: "__" in item[0]):
            name, _, inner = key.partition("__")
            if name not in known:
                raise SettingsError(f"{self} has no setting {name!r}; it has {listing(known, 20)}")
            if inner:
                self._nested(name).set_params(**{inner: value})
            else:
                setattr(self, name, value)
        return self

    def _nested(self, name: str) -> "Estimator[Any, Any]":
        raise SettingsError(f"{name} of {self} has no settings of its own")

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(None, TargetTags(required=False), input_tags=InputTags(allow_nan=True))

    def __sklearn_clone__(self) -> Self:
        return self.clone()

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """Return an estimator with the same settings. It keeps its state only if frozen."""
        clone = copy.deepcopy(self) if include_attributes or self._frozen else self.unfitted_copy()
        for name, value in (new_params or {}).items():
            # River writes a nested estimator as (class, settings).
            if isinstance(value, tuple) and value and inspect.isclass(value[0]):
                kind: Any = value[0]
                nested = getattr(clone, name)
                value = nested.clone(value[1]) if isinstance(nested, kind) else kind(**value[1])
            clone.set_params(**{name: copy.deepcopy(value)})
        return clone

    def unfitted_copy(self) -> Self:
        """Return an estimator with these settings that has learned nothing, and is not frozen."""
        settings = {name: _cloned(value) for name, value in self.get_params(deep=False).items()}
        unfitted = type(self)(**settings)
        vars(unfitted).update(copy.deepcopy(self._extras()))
        return unfitted

    def _extras(self) -> dict[str, Any]:
        """Return the attributes that are neither settings nor state, such as `set_output`'s."""
        own = {"_state", "_frozen", "_checked", "_dependents", *defaults_of(type(self))}
        return {name: value for name, value in vars(self).items() if name not in own}

    def _changed_settings(self) -> dict[str, Any]:
        """Return the settings that differ from their defaults."""
        defaults, given = defaults_of(type(self)), self.get_params(deep=False)
        return {name: value for name, value in given.items() if repr(value) != repr(defaults[name])}

    def describe(self, *, with_columns: bool = False) -> str:
        """Name the class and its changed settings, without `columns` unless that is asked for."""
        changed = [
            f"{name}={value!r}"
            for name, value in self._changed_settings().items()
            if with_columns or name != "columns"
        ]
        return f"{self}({', '.join(changed)})"

    def __repr__(self) -> str:
        return self.describe(with_columns=True)


def _cloned(setting: Any) -> Any:
    if type(setting) in (list, tuple):
        return type(setting)(map(_cloned, setting))
    return setting.clone() if isinstance(setting, Estimator) else copy.deepcopy(setting)
