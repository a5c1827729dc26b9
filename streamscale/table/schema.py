"""What each column of a table is for."""

import functools
from collections.abc import Container, Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from streamscale.errors import DataError, listing
from streamscale.table.names import name_key

Names = Sequence[Hashable]


@dataclass(frozen=True)
class Schema:
    """The columns that an estimator or a job wants from a frame, a file or a topic.

    Numeric columns are delivered as floats. Categories, keys, the target and the weight are
    delivered as they were written. Every other column passes through.
    """

    # None leaves the choice to the data: every column of numbers that has no other use.
    numeric: tuple[Hashable, ...] | None = None
    categorical: tuple[Hashable, ...] = ()
    keys: tuple[Hashable, ...] = ()
    target: Hashable | None = None
    passthrough: tuple[Hashable, ...] = ()
    # The estimator learned columns without names, so it takes the numeric ones in their order.
    by_position: bool = False
    takes_text: bool = False  # Every column of text that has no other use is categorical too.
    always_numeric: tuple[Hashable, ...] = ()  # These are numeric even though `numeric` is None.
    among: tuple[Hashable, ...] | None = None  # The data may choose only among these columns.
    weight: Hashable | None = None  # This column says how much each row counts in training.
    optional: tuple[Hashable, ...] = ()  # A file may lack these of the categorical columns.
    time: Hashable | None = None  # This one of the keys is no key to group by, but the rows' time.
    crossed: tuple[Hashable, ...] = ()  # Nor are these of the keys, which only go into a cross.
    takes_dates: bool = False  # Every column of dates that has no other use is categorical too.

    @property
    def group_keys(self) -> tuple[Hashable, ...]:
        return tuple(name for name in self.keys if name not in (self.time, *self.crossed))

    @property
    def supervision(self) -> tuple[Hashable, ...]:
        """The target and the weight, of which each may be absent."""
        return tuple(name for name in (self.target, self.weight) if name is not None)

    @property
    def verbatim(self) -> tuple[Hashable, ...]:
        """The named columns that are delivered as they were written."""
        return tuple(dict.fromkeys([*self.categorical, *self.keys, *self.supervision]))

    @property
    def is_open(self) -> bool:
        """Whether the data chooses some of the features."""
        return self.numeric is None or self.takes_text or self.takes_dates

    @property
    def has_categories(self) -> bool:
        """Whether some features or keys are not numbers."""
        return bool(self.categorical or self.keys or self.takes_text or self.takes_dates)

    @functools.cached_property
    def named_features(self) -> tuple[Hashable, ...]:
        return (*(self.numeric or ()), *self.always_numeric, *self.categorical)

    @property
    def named_columns(self) -> tuple[Hashable, ...]:
        """Return every column that is asked for by name, whether or not it is a feature."""
        return (*self.named_features, *self.passthrough, *self.verbatim, *(self.among or ()))

    @functools.cached_property
    def takes_every_column(self) -> bool:
        is_free = not self._non_numeric and self.among is None
        return self.by_position or (self.numeric is None and is_free)

    def narrowed(self, columns: tuple[Hashable, ...] | None) -> "Schema":
        """Return a schema whose open choice of features is limited to these columns."""
        if columns is None:
            return self
        if self.takes_dates or (self.takes_text and self.numeric is None):
            return replace(self, among=columns)
        own = [name for name in columns if name not in self._non_numeric]
        if self.takes_text:
            return replace(self, categorical=(*self.categorical, *own), takes_text=False)
        numeric = tuple(dict.fromkeys([*own, *self.always_numeric]))
        return replace(self, numeric=numeric, always_numeric=(), among=None)

    def with_features(self, names: Container[Hashable]) -> "Schema":
        """Return the schema that has only these of its named features, and still all its keys."""
        numeric = tuple(name for name in self.numeric or () if name in names)
        categorical = tuple(name for name in self.categorical if name in names)
        return replace(self, numeric=numeric, categorical=categorical)

    def export(self) -> dict[str, Any]:
        """Return what a transformer wants, as the saved format has it."""
        return {
            "numeric": None if self.numeric is None else list(self.numeric),
            "categorical": list(self.categorical),
            "keys": list(self.keys),
            "passthrough": list(self.passthrough),
            "by_position": self.by_position,
            "takes_text": self.takes_text,
            "always_numeric": list(self.always_numeric),
            "among": None if self.among is None else list(self.among),
        } | ({"takes_dates": True} if self.takes_dates else {})

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Schema":
        return cls(
            numeric=None if saved["numeric"] is None else tuple(saved["numeric"]),
            categorical=tuple(saved["categorical"]),
            keys=tuple(saved["keys"]),
            passthrough=tuple(saved["passthrough"]),
            by_position=bool(saved["by_position"]),
            takes_text=bool(saved["takes_text"]),
            always_numeric=tuple(saved["always_numeric"]),
            among=None if saved["among"] is None else tuple(saved["among"]),
            takes_dates=saved.get("takes_dates") is True,
        )

    def is_numeric(self, name: Hashable) -> bool:
        return name in self._numeric or (self.numeric is None and self.is_candidate(name))

    def is_feature(self, name: Hashable) -> bool:
        """Tell whether a column is numeric or categorical, or may be either."""
        return name in self._features or (self.is_open and self.is_candidate(name))

    def numeric_positions(self, names: Names | None) -> list[int] | None:
        """Return where the numeric columns are among these, or None if that is all of them."""
        if names is None:
            return None
        if self.takes_every_column:
            _refuse_repeated(names)
            return None
        positions = [index for index, name in enumerate(names) if self.is_numeric(name)]
        _refuse_repeated([names[index] for index in positions])
        return None if len(positions) == len(names) else positions

    def refuse_repeated(self, names: Names) -> None:
        """Raise an error if two of these columns have one name that this schema uses."""
        if len(set(names)) < len(names):
            _refuse_repeated(list(filter(self.is_used, names)))

    def refuse_misspelt(self, names: Names, others: Names, owner: str) -> None:
        """Raise an error if the `names` lack a feature, but have it in another spelling among the
        `others`, which would pass through."""
        for other in others:
            own = self._by_name_key.get(name_key(other))
            if own is not None and own not in names:
                raise DataError(
                    f"{owner} learned {own!r}, which the data spells as {other!r}; rename it"
                )

    @functools.cached_property
    def _by_name_key(self) -> dict[str, Hashable]:
        return {name_key(name): name for name in self.named_features}

    def is_used(self, name: Hashable) -> bool:
        return name in self.keys or self.is_feature(name)

    def is_candidate(self, name: Hashable) -> bool:
        """Tell whether a column may be chosen as a feature because it has no other role."""
        return name not in self._non_numeric and (self.among is None or name in self.among)

    @functools.cached_property
    def _numeric(self) -> frozenset[Hashable]:
        return frozenset(self.numeric or self.always_numeric)

    @functools.cached_property
    def _features(self) -> frozenset[Hashable]:
        return frozenset(self.named_features)

    @functools.cached_property
    def _non_numeric(self) -> frozenset[Hashable]:
        return frozenset([*self.verbatim, *self.passthrough])


EVERY_COLUMN = Schema()


def _refuse_repeated(names: Names) -> None:
    if len(set(names)) < len(names):
        repeated = dict.fromkeys(name for name in names if names.count(name) > 1)
        raise DataError(f"more than one column is named {listing(repeated)}; rename them")
