"""`Step`: one method on some columns. It learns from tables, and hands out a function."""

import abc
import copy
import dataclasses
import functools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from streamscale.arrays import Flags, Floats, Ints
from streamscale.containers.axis import Axis
from streamscale.drift.base import Comparison, Learned
from streamscale.errors import DataError
from streamscale.estimator import State
from streamscale.rollback import Rollback
from streamscale.steps.function import Function, Inputs
from streamscale.steps.origin import Origin
from streamscale.steps.rows import RowParts, RowRequest
from streamscale.storage import Document, saved_count
from streamscale.table.cleaning import Cleaning, Sign
from streamscale.table.features import Features, GrowingFeatures, Match
from streamscale.table.names import name_key
from streamscale.table.overview import Overview
from streamscale.table.rows import RowLearner
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table

Columns = tuple[Hashable, ...] | None

_CACHED = {"template", "schema", "_function", "plans", "_dependents"}


class Context(NamedTuple):
    """What a function is derived for. A step that is made of steps passes it on to them."""

    all_names: Names = ()  # These two are as in `Inputs`.
    is_snapshot: bool = False
    row: Table | None = None  # If given, the function need only be right for this one row.


@dataclass(eq=False, kw_only=True, repr=False)
class Step(State):
    """The fields of the dataclass are the checked settings, and a new step has learned nothing.

    A transformer keeps one such step as the *template* of its settings, and another that learns.
    """

    columns: Columns = field(default=None, compare=False)
    na: frozenset[str] = frozenset()  # With those of nested transformers.
    axis: int | None = None  # Where an array has its features, if it may have any shape.
    owner: str = field(default="", compare=False)  # What messages call the transformer,
    owner_with_settings: str = field(default="", compare=False)  # and that with its settings.
    sources: tuple[Any, ...] = field(default=(), compare=False)  # Nested transformers' templates.

    learns = True  # If not, its function does not depend on any rows, so it needs no fit.
    makes_categories = False  # If so, an encoder must follow before its outputs are features.
    makes_numbers = True  # If not, all its outputs are such categories.
    n_passes = 1  # So many times it must see all rows.
    keeps_columns = False  # If so, a file job must leave its `columns` as they were given.
    forgets = False  # If so, old rows count less than new ones, or not at all.
    needs_order = False  # If so, the order of the rows matters, so they cannot be dealt to parts.
    takes_any_weight = True  # If not, a sample weight must be a whole number.
    # If so, every column of the data is among the `features`, and the step chooses among them.
    takes_whole_table = False
    settings_in_words = "setting"  # What a message calls the settings that shape the learning.
    origin = Origin()

    def __post_init__(self) -> None:
        names = () if self.takes_whole_table else self.columns or ()
        self.features: GrowingFeatures = GrowingFeatures(names, len(names))
        # All columns of the last chunk, if some passed through or they were in another order.
        self.layout: list[Hashable] | None = None
        self.n_axes = 0  # As in `Axis`.
        self.template: Step | None = None  # The one whose settings this step has taken over.
        self._function: tuple[tuple[int, bool], Function] | None = None

    # Settings

    def empty(self) -> Self:
        """Return a step with these settings that has learned nothing."""
        step = dataclasses.replace(self)
        step.template = self
        return step

    def learns_like(self, other: "Step") -> bool:
        """Tell whether the other step would have learned the same from the same rows."""
        return type(self) is type(other)

    def is_like(self, other: "Step") -> bool:
        """Tell whether the other step has the same settings, but for `columns`."""
        names = [one.name for one in dataclasses.fields(self) if one.compare]
        is_same_kind = type(self) is type(other) and self.learns_like(other)
        return is_same_kind and all(getattr(self, n) == getattr(other, n) for n in names)

    def configure(self, template: "Step") -> None:
        """Take over the settings of a step that `learns_like` this one.

        Several reading threads may do this at once, so no state in between may be a wrong one.
        """
        self._take_settings(template)
        self.template = template

    def _take_settings(self, template: "Step") -> None:
        self._change({one.name: getattr(template, one.name) for one in dataclasses.fields(self)})

    def continuing(self, other: "Step") -> Self:
        """Return a step with these settings, which shares what the other has learned."""
        step = self.without_plans()
        vars(step).update(other.learned())
        step.invalidate()
        return step

    def set_columns(self, columns: Columns) -> None:
        if columns != self.columns:
            self._change({"columns": columns})

    def _change(self, settings: dict[str, Any]) -> None:
        self.invalidate()
        vars(self).pop("schema", None)
        vars(self).update(settings)

    @functools.cached_property
    def schema(self) -> Schema:
        """The columns that the settings ask for."""
        return self._schema()

    def _schema(self) -> Schema:
        return Schema(self.columns)

    def makes(self, name: Hashable) -> bool:
        """Tell whether one of its outputs may have this name, which no input has."""
        return False

    def made_categories(self) -> Names:
        """Return the outputs that are categories."""
        return ()

    def refuse_passes(self) -> None:
        """Raise an error if it cannot learn rows that it sees only once."""

    @property
    def feature_axis(self) -> Axis | None:
        return None if self.axis is None else Axis(self.axis, self.n_axes)

    def check_table(self, *what: str) -> None:
        """Refuse an `axis` that does not suit a table."""
        if self.axis not in (None, -1):
            Axis(self.axis or 0).check_table(*what)

    def cleaning(self) -> Cleaning:
        """Return what a dict or a frame goes through before it is learned or mapped."""
        units = self.origin.units
        ranges = self.ranges() if units else {}
        names = [name for name in ranges if name_key(name) in units]
        has_comma = self.origin.separators[1:2] == (",",)
        signs = {name: Sign(units[name_key(name)], ranges[name][0], has_comma) for name in names}
        return Cleaning(self.na, signs)

    @property
    def is_sparse(self) -> bool:
        """Whether its function gives a sparse matrix."""
        return False

    @property
    def sparse_error(self) -> str | None:
        """The message that refuses a sparse matrix as input, if it is refused."""
        return self._refusal_of_sparse("it would move the zeros, and so make the matrix dense")

    def _refusal_of_sparse(self, reason: str) -> str:
        return (
            f"{self.owner_with_settings} cannot take sparse input: {reason}. Use MaxAbsScaler() "
            "or StandardScaler(with_mean=False), or .toarray()"
        )

    # Learning

    @property
    @abc.abstractmethod
    def rows(self) -> int:
        """The number of rows learned, not counting those of weight 0."""

    @property
    def learned_schema(self) -> Schema:
        """The schema that asks a file or a topic for just the columns that were learned."""
        return self.features.schema

    def has_values(self) -> Flags:
        """Tell for each feature whether any value of it was learned."""
        return np.ones(self.features.width, bool)

    def learn(self, table: Table, weights: Floats | None, rollback: Rollback) -> None:
        """Learn rows, of which some weigh more than 0, so that `rollback` can undo it."""
        self.begin_learning(rollback)
        self._learn(table, weights, rollback)

    def begin_learning(self, rollback: Rollback) -> None:
        self.invalidate()
        rollback.add(self.invalidate, self.features.snapshot())

    def _learn(self, table: Table, weights: Floats | None, rollback: Rollback) -> None:
        """Update the statistic. A step without one has nothing to learn, merge or restore."""

    def _with_features_of(self, table: Table) -> tuple[Table, Match]:
        """Add a table's new columns to the features. Return it with their names, and its slots."""
        self.schema.refuse_repeated(table.names or ())
        match = self.features.match(table, self.owner)
        self.features.add(match)
        return table.named_as(self.features, self.owner, self.schema), match

    def row_learner(self, keys: Names, columns: Names) -> RowLearner | None:
        """Return what learns these columns of dicts with these keys, or None if they must be taken
        as tables."""
        return None

    def layout_for(self, names: Names) -> list[Hashable] | None:
        """Return the names of a chunk's columns, or None if they are just the features."""
        columns = self.columns or ()
        if self.schema.takes_every_column or list(names) == list(columns) or self.takes_whole_table:
            return None
        is_subset = len(names) < len(columns) and all(map(self.schema.is_feature, names))
        return None if is_subset else list(names)

    def for_learning(self) -> "Step":
        """Return this step or, if it was imported, one that can learn and merge."""
        return self

    def merge(self, other: Self) -> None:
        """Take in the rows of a step that `is_like` this one. An error spoils this one."""
        self.invalidate()
        ours, theirs = (one.learned_schema.named_features for one in (self, other))
        self.origin.refuse_passed(theirs)
        other.origin.refuse_passed(ours)
        if self.rows and other.rows and self.origin.units != other.origin.units:
            self.origin.refuse_other_signs(other.origin, set(ours).intersection(theirs))
        match = _match_for_merging(self.features, other.features)
        if match.width:
            self.features.add(match)
        self._merge(other, match)
        self.layout = self.layout or (other.layout and list(other.layout))
        self.origin = self.origin.merged(other.origin)
        self.n_axes = min(filter(None, (self.n_axes, other.n_axes)), default=0)

    def _merge(self, other: Self, match: Match) -> None:
        """`match` has the slots that the other's features have here."""

    def drop(self, names: Names) -> None:
        """Forget these columns, as if they had never been among the rows."""
        if any(name in self.features.slots for name in names):
            self.invalidate()
            self.features, slots = self.features.without(names)
            self.layout = None
            self._keep(slots)

    def _keep(self, slots: Ints) -> None:
        """Keep just these slots of the statistic."""

    def check_merged(self, any_frozen: bool) -> None:
        """Raise an error if the merged parts were saved without values that are now needed."""

    # What it has learned

    def function(self, *, is_snapshot: bool = False, row: Table | None = None) -> Function:
        """Return the function for what was learned so far. Later learning does not change it."""
        key = self.rows, is_snapshot
        if self._function is not None and self._function[0] == key:
            return self._function[1]
        function = self.derive(Context((), is_snapshot, row))
        if (cleaning := self.cleaning()) or self.axis not in (None, -1):
            inputs = function.inputs._replace(cleaning=cleaning, axis=self.feature_axis or Axis())
            function = dataclasses.replace(function, inputs=inputs)
        if row is None or not self.schema.keys:
            self._function = key, function
        return function

    @abc.abstractmethod
    def derive(self, context: Context) -> Function: ...

    def _inputs(self, context: Context) -> Inputs:
        known = self.schema, self.features.copy(), self.has_values(), self.owner, self.sparse_error
        return Inputs(*known, self.layout or context.all_names, context.is_snapshot)

    def row_parts(self, request: RowRequest) -> RowParts | None:
        """Return what maps dicts as the function would, and keeps up with a `row_learner`. With
        None, the function is derived anew for each row."""
        return None

    @abc.abstractmethod
    def summary(self) -> Overview: ...

    @abc.abstractmethod
    def comparison(self) -> Comparison:
        """Return an object that measures the drift of new rows."""

    @abc.abstractmethod
    def statistics(self) -> Iterator[Learned]:
        """Yield each statistic that it has, with the features that have its slots."""

    def ranges(self) -> dict[Hashable, tuple[float, float]]:
        """Return the least and the greatest number that it has learned of each column."""
        return {}

    def remark_on(self, name: Hashable) -> str | None:
        """Return what a table's summary should say of a column, if it is treated unusually."""
        return None

    def invalidate(self) -> None:
        super().invalidate()
        self._function = None

    # Saving and copying

    def export(self) -> Document:
        layout = {} if self.layout is None else {"layout": list(self.layout)}
        axes = {"n_axes": self.n_axes} if self.n_axes else {}
        return self.features.export() | layout | axes | self._export() | self.origin.export()

    @abc.abstractmethod
    def _export(self) -> Document: ...

    def in_use(self, is_frozen: bool) -> "Step":
        """Return a view without the values that the function has no use for, which is saved."""
        return self

    def restored(self, saved: Document) -> "Step":
        """Return a step with these settings that has learned what `export` described."""
        step = self.empty()
        has_no_arrays = self.takes_whole_table or not self.learns
        step.features = GrowingFeatures.restored(saved, of_table=has_no_arrays)
        step.layout = list(saved["layout"]) if "layout" in saved else None
        step.n_axes = saved_count(saved, "n_axes") if "n_axes" in saved else 0
        step.origin = Origin.restored(saved)
        step._restore(saved)  # noqa: SLF001 - it is of this very class.
        return step

    def _restore(self, saved: Document) -> None:
        """Fill an empty step, whose features are restored already. Refuse what is impossible."""

    def learned(self) -> dict[str, Any]:
        """Return the attributes that learning changes: all but the settings and what is cached."""
        others = {one.name for one in dataclasses.fields(self)} | _CACHED
        return {name: value for name, value in vars(self).items() if name not in others}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = self.without_plans()
        vars(twin).update(copy.deepcopy(self.learned(), memo))
        return twin


def _match_for_merging(ours: Features, theirs: Features) -> Match:
    if ours.width and theirs.width:
        if (ours.names is None) != (theirs.names is None):
            raise DataError("cannot merge a scaler that has feature names with one that has none")
        if theirs.names is None and theirs.width != ours.width:
            raise DataError(
                f"cannot merge scalers of {ours.width} and {theirs.width} unnamed columns"
            )
    if theirs.names is None:
        return Match(np.arange(theirs.width), None, theirs.width)
    return ours.match_names(theirs.names, "the merged scaler")
