"""A transformer's checked settings, what it has learned, and the mapping that follows from both."""

import abc
import copy
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import NONE, Floats, Ints, read_only
from streamscale.drift.base import Comparison, Learned
from streamscale.errors import DataError, SettingsError, listing
from streamscale.estimator import Estimator, State, fitted_state, settings_of, state_of
from streamscale.mappings.base import ColumnMapping, Inputs
from streamscale.mappings.rows import RowParts, RowRequest
from streamscale.rollback import Rollback, Undo, in_turn, restoring_attributes
from streamscale.stats.statistic import Statistic
from streamscale.storage import Document
from streamscale.table.block import Names
from streamscale.table.features import Features, GrowingFeatures, Match
from streamscale.table.overview import Overview
from streamscale.table.rows import RowLearner
from streamscale.table.schema import Schema
from streamscale.table.table import Table
from streamscale.transformers.origin import Origin

Columns = tuple[Hashable, ...] | None


class Recipe(abc.ABC):
    """What sets one transformer apart from the others. Equal recipes give equal mappings.

    The methods that take a statistic take one like the recipe's own, which has learned.
    """

    statistic: Statistic  # It is empty, and only says what the transformer is to learn.
    is_sparse = False  # Whether the mapping's output is.
    keeps_zeros = False  # Whether the mapping takes 0 to 0, so that a sparse matrix stays sparse.

    def schema(self, columns: Columns) -> Schema:
        """Return the columns that the transformer wants, given its setting `columns`."""
        return Schema(columns)

    @abc.abstractmethod
    def mapping(self, statistic: Any, inputs: Inputs) -> ColumnMapping: ...

    @abc.abstractmethod
    def summary(self, statistic: Any, inputs: Inputs) -> Overview: ...

    @abc.abstractmethod
    def comparison(self, statistic: Any, inputs: Inputs) -> Comparison:
        """Return an object that measures the drift of new rows."""

    def row_learner(
        self, state: "TransformerState", schema: Schema, keys: Names
    ) -> RowLearner | None:
        """Return what learns dicts with these keys, or None if they must be taken as tables."""
        return None

    def live_parts(
        self, state: "TransformerState", settings: "TransformerSettings", request: RowRequest
    ) -> RowParts | None:
        """Return what maps dicts as the mapping would, and keeps up with a `row_learner`. With
        None, the mapping is derived anew for each row."""
        return None

    def check(self, statistic: Any, features: Features) -> None:  # noqa: B027 - most have no limit
        """Raise an error if the mapping would be too large."""

    def check_merged(self, statistic: Any, features: Features, any_frozen: bool) -> None:  # noqa: B027 - most merge exactly
        """Raise an error if the merged parts were saved without values that are now needed."""

    def in_use(self, statistic: Any, is_frozen: bool) -> Statistic:
        """Return a view of the statistic without the values that the mapping has no use for."""
        return statistic  # type: ignore[no-any-return]

    def learned(self, statistic: Any, features: Features) -> list[Learned]:
        """Return what the comparisons of other transformers can use."""
        return [Learned(statistic, features)]


class TransformerSettings(NamedTuple):
    recipe: Recipe
    schema: Schema
    columns: Columns
    owner: str  # What messages call the transformer.
    sparse_error: str | None = None  # The message that refuses a sparse matrix, if it is refused.
    sources: tuple[Any, ...] = ()  # The checked settings of nested transformers, as they were.

    def with_columns(self, columns: Columns) -> "TransformerSettings":
        return self._replace(schema=self.recipe.schema(columns), columns=columns)


class TransformerState(State):
    features: GrowingFeatures
    origin = Origin()

    def __init__(self, statistic: Statistic, features: GrowingFeatures) -> None:
        self.statistic, self.features = statistic, features
        # All columns of the last chunk, if some passed through or they were in another order.
        self.layout: list[Hashable] | None = None
        # The cached mapping is valid only for the row count and settings that are kept with it.
        self._last_mapping: tuple[int, TransformerSettings, ColumnMapping] | None = None

    @classmethod
    def empty(cls, settings: TransformerSettings) -> "TransformerState":
        """Return a state that has learned no row, and has the features that the settings name."""
        statistic = settings.recipe.statistic.empty_copy()
        if names := () if statistic.takes_whole_table else settings.columns or ():
            statistic.reserve(Match(np.arange(len(names)), (), len(names)), 0)
        return cls(statistic, GrowingFeatures(names, len(names)))

    @classmethod
    def restored(cls, recipe: Recipe, saved: Document) -> "TransformerState":
        features = GrowingFeatures.restored(saved, of_table=recipe.statistic.takes_whole_table)
        state = cls(recipe.statistic.empty_copy(), features)
        state.statistic.restore(saved, state.features.width)
        state.statistic.check_columns(features)
        state.layout = list(saved["layout"]) if "layout" in saved else None
        state.origin = Origin.restored(saved)
        return state

    def export(self) -> Document:
        layout = {} if self.layout is None else {"layout": list(self.layout)}
        statistic = self.statistic.export(self.features.width)
        return self.features.export() | layout | statistic | self.origin.export()

    def in_use(self, recipe: Recipe, is_frozen: bool) -> "TransformerState":
        """Return a view of what may be saved."""
        view = copy.copy(self)
        view.statistic = recipe.in_use(self.statistic, is_frozen)
        return view

    def __deepcopy__(self, memo: dict[int, Any]) -> "TransformerState":
        twin = TransformerState(*copy.deepcopy((self.statistic, self.features), memo))
        twin.layout, twin.origin = self.layout, self.origin
        return twin

    def for_learning(self) -> "TransformerState":
        """Return this state, or for an imported scaler one that can learn and merge."""
        if (statistic := self.statistic.for_learning()) is self.statistic:
            return self
        return TransformerState(*copy.deepcopy((statistic, self.features)))

    def invalidate(self) -> None:
        super().invalidate()
        self._last_mapping = None

    def update(
        self, settings: TransformerSettings, block: Any, weights: Floats | None, layout: Any
    ) -> None:
        """Learn what the statistic selected, with new features and a layout, as one atomic step."""
        if isinstance(block, Table):
            with Rollback() as rollback:
                self.update_within(rollback, settings, block, weights)
                settings.recipe.check(self.statistic, self.features)
                self.layout = layout
            return
        # A numeric statistic is atomic by itself, which spares it the copies that undoing needs.
        match, rows, old_layout = self._match(settings, block), self.statistic.rows, self.layout
        remove_features = self.features.snapshot()

        def undo() -> None:
            if self.statistic.rows == rows:  # Or else all was done before Ctrl-C came.
                remove_features()
                self.layout = old_layout

        with Rollback(undo):
            self.features.add(match)
            self.layout = layout
            self.statistic.update(block, match, weights)

    def update_within(
        self, rollback: Rollback, settings: TransformerSettings, block: Any, weights: Floats | None
    ) -> None:
        """Learn what the statistic selected, as a part of a larger atomic step. It is left to the
        caller to `check` the result."""
        match = self._match(settings, block)
        rollback.add(
            self.invalidate, self.features.snapshot(), restoring_attributes(self, "layout")
        )
        self.features.add(match)
        if isinstance(block, Table):
            block = block.named_as(self.features, settings.owner)
        self.statistic.update_within(rollback, block, match, weights)

    def _match(self, settings: TransformerSettings, block: Any) -> Match:
        match = self.features.match(block, settings.owner)
        if getattr(block, "sparse", None) is not None and settings.sparse_error:
            raise DataError(settings.sparse_error)
        self.invalidate()
        return match

    def snapshot(self, slots: Ints, n_rows: int) -> Undo:
        """Return a function that undoes a numeric statistic's learning of rows in these slots."""
        undo = self.statistic.snapshot(slots, n_rows)  # type: ignore[attr-defined]
        return in_turn(undo, self.features.snapshot(), restoring_attributes(self, "layout"))

    def merge(self, other: "TransformerState") -> None:
        """Take in another state's rows. After an error, this state must not be used."""
        self.invalidate()
        match = _match_for_merging(self.features, other.features)
        self.statistic.merge(other.statistic, match, other.features.labels())
        if match.width:
            self.features.add(match)
        self.layout = self.layout or (other.layout and list(other.layout))
        self.origin = self.origin.merged(other.origin)

    def inputs(
        self, settings: TransformerSettings, all_names: Names = (), *, lags: bool = False
    ) -> Inputs:
        features = self.features.copy()
        wording, names = (settings.owner, settings.sparse_error), self.layout or all_names
        inputs = Inputs(settings.schema, features, np.empty(0, bool), *wording, names, lags)
        return described_by(self.statistic, features, inputs)

    def mapping(
        self, settings: TransformerSettings, row: Table | None = None, *, lags: bool = False
    ) -> ColumnMapping:
        """Return the mapping. With `row`, it may cover only that row's group, which is quicker."""
        last, rows = self._last_mapping, self.statistic.rows
        if (
            last is not None
            and last[0] == rows
            and last[1] is settings
            and last[2].inputs.lags == lags
        ):
            return last[2]
        statistic = self.statistic if row is None else self.statistic.narrowed_to(row)
        mapping = settings.recipe.mapping(statistic, self.inputs(settings, lags=lags))
        if statistic is self.statistic:
            self._last_mapping = rows, settings, mapping
        return mapping


def described_by(statistic: Statistic, features: Features, inputs: Inputs) -> Inputs:
    """Return `inputs` with these features, and with what a statistic knows of them."""
    has_values = read_only(statistic.has_values(features.width))
    ranges = statistic.ranges(features.width) if inputs.lags else None
    return inputs._replace(features=features, has_values=has_values, ranges=ranges)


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


AnyTransformer = Estimator[TransformerSettings, TransformerState]


def current_state(transformer: AnyTransformer) -> TransformerState:
    """Return the state to go on from: an empty one, or one that the settings could have learned."""
    settings, state = settings_of(transformer), state_of(transformer)
    if state is None:
        return TransformerState.empty(settings)
    if not state.statistic.is_like(settings.recipe.statistic):
        calls = "unfreeze and fit" if getattr(transformer, "frozen", False) else "fit"
        raise SettingsError(
            f"{transformer} learned with another {state.statistic.settings_in_words}; "
            f"set that back, or call {calls} to start afresh"
        )
    return state


def mapping_of(transformer: AnyTransformer, *, or_empty: bool = False) -> ColumnMapping:
    """Return a fitted transformer's mapping. With `or_empty`, an unfitted one maps all to 0."""
    if not or_empty:
        fitted_state(transformer)
    return current_state(transformer).mapping(settings_of(transformer))


def row_learner_of(transformer: AnyTransformer, keys: Names) -> RowLearner | None:
    """Return what learns dicts with these keys, or None if they must be taken as tables."""
    state, settings = current_state(transformer), settings_of(transformer)
    is_new = state.statistic.takes_whole_table and NONE in state.features.slots_of(keys)
    if is_new or not state.features.matches_keys(keys):
        return None
    return settings.recipe.row_learner(state, settings.schema, keys)


def _state_and_settings(
    transformer: AnyTransformer,
) -> tuple[TransformerState, TransformerSettings]:
    state = fitted_state(transformer)
    if state.statistic.takes_whole_table:  # Its parts can be read only by the steps that made them.
        current_state(transformer)
    return state, settings_of(transformer)


def summary_of(transformer: AnyTransformer) -> Overview:
    """Return what `summary()` shows, without waiting for pandas to load."""
    state, settings = _state_and_settings(transformer)
    return settings.recipe.summary(state.statistic, state.inputs(settings))


def comparison_of(transformer: AnyTransformer) -> Comparison:
    state, settings = _state_and_settings(transformer)
    return settings.recipe.comparison(state.statistic, state.inputs(settings))


def learned_by(transformer: AnyTransformer) -> list[Learned]:
    state, settings = _state_and_settings(transformer)
    return settings.recipe.learned(state.statistic, state.features)


def schema_of(transformer: AnyTransformer) -> Schema:
    """Return the columns to deliver to a transformer: those it learned, or else those it names."""
    if (state := state_of(transformer)) is None:
        return settings_of(transformer).schema
    return state.statistic.schema(state.features)


def forgets(transformer: AnyTransformer) -> bool:
    """Tell whether a transformer needs its rows in order, so that parts cannot be merged."""
    return settings_of(transformer).recipe.statistic.forgets


def layout_of(names: Names, settings: TransformerSettings) -> list[Hashable] | None:
    """Return the names of a chunk's columns, or None if they are just the features."""
    columns = settings.columns
    if (
        columns is None
        or list(names) == list(columns)
        or settings.recipe.statistic.takes_whole_table
    ):
        return None
    is_subset = len(names) < len(columns) and all(map(settings.schema.is_feature, names))
    return None if is_subset else list(names)


def checked_columns(columns: Any, setting: str = "columns") -> Columns:
    if columns is None:
        return None
    if isinstance(columns, str | bytes | set | frozenset) or not hasattr(columns, "__len__"):
        raise SettingsError(f"{setting} must be a list of names, got {columns!r}")
    names = [name.item() if isinstance(name, np.generic) else name for name in columns]
    if not names or not all(isinstance(name, Hashable) for name in names):
        raise SettingsError(f"{setting} must be a list of at least one name, got {columns!r}")
    if len(set(names)) < len(names):
        repeated = dict.fromkeys(name for name in names if names.count(name) > 1)
        raise SettingsError(f"{setting} lists {listing(repeated)} more than once")
    return tuple(names)
