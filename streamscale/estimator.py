"""What scalers and models share: scikit-learn's protocol, cloning and saving."""

import abc
import copy
import functools
import inspect
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from river import base

from streamscale import storage
from streamscale.errors import DataError, SettingsError, listing, not_fitted
from streamscale.inputs.block import Block, Names
from streamscale.inputs.features import Features
from streamscale.inputs.rows import Plans, Row, RowPlan
from streamscale.native.dicts import read_row
from streamscale.storage import Document, PathLike

_State = TypeVar("_State")
_Config = TypeVar("_Config")


@functools.cache
def defaults_of(kind: type) -> dict[str, Any]:
    """Return the settings of an estimator class, with their defaults."""
    return {name: slot.default for name, slot in inspect.signature(kind).parameters.items()}


class Estimator(base.Estimator, Generic[_State, _Config]):
    """Settings are attributes, and all that is learned is in `_state`.

    The settings are checked at first use, and kept in checked form until one is assigned.
    """

    _state: _State | None = None
    _frozen = False
    _checked: _Config | None = None
    _plans: Plans | None = None

    @abc.abstractmethod
    def _check_settings(self) -> _Config: ...

    @abc.abstractmethod
    def _features_of(self, state: _State) -> Features: ...

    @abc.abstractmethod
    def _plan(self, keys: Names, learns: bool) -> RowPlan: ...

    @abc.abstractmethod
    def _export(self, state: _State) -> Document: ...

    @abc.abstractmethod
    def _restore(self, saved: Document) -> _State: ...

    def __setattr__(self, name: str, value: object) -> None:
        if name in defaults_of(type(self)):
            self.__dict__.update(_checked=None, _plans=None)
        super().__setattr__(name, value)

    def _config(self) -> _Config:
        config = self._checked
        if config is None:
            config = self._checked = self._check_settings()
        return config

    def _set_state(self, state: _State | None) -> None:
        """Take on a state that is new or has new features, which outdates the row plans."""
        self.__dict__.update(_state=state, _plans=None)

    def _twin(self, state: _State | None) -> Self:
        """Return an estimator that shares these settings, and has the given state."""
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, _state=state, _plans=None)
        return twin

    def _row_plans(self) -> Plans:
        plans = self._plans
        if plans is None:
            plans = self._plans = Plans()
        return plans

    def _loaded(self, x: Row, learns: bool) -> Any:
        """Return the plan for a row, holding the row's values."""
        try:
            plan = self._plans.last[learns]  # type: ignore[union-attr]
            if read_row.call(id(x), plan.addresses, plan.values):
                return plan
        except AttributeError:
            pass
        plan = self._row_plans().find(x, learns, self._plan)
        plan.load(x)
        return plan

    def _learned(self) -> _State:
        if self._state is None:
            raise not_fitted(
                f"This {self} instance is not fitted yet: call fit, partial_fit or learn_one first"
            )
        return self._state

    def _refuse_empty(self, block: Block, weights: NDArray[Any] | None) -> None:
        shape = (block.n_rows, block.width)
        for count, what in zip(shape, ("sample", "feature"), strict=True):
            if not count:
                raise DataError(
                    f"Found array with 0 {what}(s) (shape={shape}) "
                    f"while a minimum of 1 is required by {self}.fit"
                )
        if weights is not None and not weights.any():
            raise DataError(f"{self}.fit has nothing to learn: every sample weight is zero")

    def _teaches(self, block: Block, weights: NDArray[Any] | None) -> bool:
        """Tell whether `partial_fit` has anything to learn from a chunk."""
        if not block.n_rows or (weights is not None and not weights.any()):
            return False
        if not block.width and block.names is None:
            self._refuse_empty(block, weights)
        return True

    @property
    def n_features_in_(self) -> int:
        """The number of features learned."""
        return self._features_of(self._learned()).width

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        """The names of the features learned. Absent if they came without names."""
        names = self._features_of(self._learned()).names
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
        twin = copy.deepcopy(self) if include_attributes or self._frozen else self._blank()
        for name, value in (new_params or {}).items():
            # River spells a nested estimator as (class, settings).
            if isinstance(value, tuple) and value and inspect.isclass(value[0]):
                kind: Any = value[0]
                nested = getattr(twin, name)
                value = nested.clone(value[1]) if isinstance(nested, kind) else kind(**value[1])
            twin.set_params(**{name: copy.deepcopy(value)})
        return twin

    def _blank(self) -> Self:
        twin = type(self)(
            **{
                name: value.clone() if isinstance(value, Estimator) else copy.deepcopy(value)
                for name, value in self.get_params(deep=False).items()
            }
        )
        twin.__dict__.update(copy.deepcopy(self._extras()))
        return twin

    def _extras(self) -> dict[str, Any]:
        """Return the attributes that are neither settings nor state, such as `set_output`'s."""
        own = {"_state", "_frozen", "_checked", "_plans", *defaults_of(type(self))}
        return {name: value for name, value in self.__dict__.items() if name not in own}

    def __repr__(self) -> str:
        return self._described(with_columns=True)

    def _described(self, *, with_columns: bool = False) -> str:
        """Name the class and its changed settings. Above a table of them, `columns` is noise."""
        changed = [
            f"{name}={getattr(self, name)!r}"
            for name, default in defaults_of(type(self)).items()
            if repr(getattr(self, name)) != repr(default) and (with_columns or name != "columns")
        ]
        return f"{self}({', '.join(changed)})"

    def save(self, path: PathLike) -> None:
        """Write settings and state as JSON. A failed write leaves an earlier file whole."""
        storage.write_document(path, self.to_dict())

    def to_dict(self) -> Document:
        """Return what `save` writes, in JSON's types. `from_dict` reverses it."""
        document: Document = storage.encode(self._checked_document())
        return document

    def _checked_document(self) -> Document:
        self._config()
        return self._document() | {"settings": self._saved_settings()}

    def _document(self) -> Document:
        return {
            "format": storage.FORMAT,
            "version": storage.VERSION,
            "class": type(self).__name__,
            "settings": self.get_params(deep=False),
            "frozen": self._frozen,
            "state": None if self._state is None else self._export(self._state),
        }

    def _saved_settings(self) -> Document:
        return self.get_params(deep=False)

    def _adopt(self, document: Document) -> None:
        storage.require(isinstance(document["frozen"], bool), "frozen is not true or false")
        saved = document["state"]
        self._set_state(None if saved is None else self._restore(saved))
        self._frozen = document["frozen"]

    def __getstate__(self) -> Document:
        # A pickle holds the saved format, so it outlives changes to the classes behind `_state`.
        return self._document() | {"extras": self._extras()}

    def __setstate__(self, state: Document) -> None:
        self.__dict__.update(defaults_of(type(self)) | state["settings"] | state["extras"])
        self.__dict__.update(_checked=None)
        self._adopt(state)
