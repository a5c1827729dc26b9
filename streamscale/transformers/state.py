"""A transformer's checked settings, what it has learned, and the mapping that follows from both."""

from collections.abc import Hashable
from typing import Any, NamedTuple, Protocol

import numpy as np

from streamscale.arrays import Floats, Ints, read_only
from streamscale.errors import SettingsError, listing
from streamscale.estimator import Estimator, State, fitted_state, settings_of, state_of
from streamscale.inputs.block import Block, Names
from streamscale.inputs.features import GrowingFeatures, Match
from streamscale.mappings.base import ColumnMapping, Inputs
from streamscale.rollback import Rollback, Undo, in_turn
from streamscale.schema import Schema
from streamscale.stats.statistic import Statistic
from streamscale.storage import Document


class Recipe(Protocol):
    """What sets one transformer apart from the others. Equal recipes give equal mappings."""

    @property
    def statistic(self) -> Statistic:
        """An empty statistic of the kind that the transformer learns."""

    @property
    def keeps_zeros(self) -> bool:
        """Whether the mapping takes 0 to 0, so that a sparse matrix stays sparse."""

    def mapping(self, statistic: Any, inputs: Inputs) -> ColumnMapping:
        """Derive the mapping from what such a statistic has learned."""


class TransformerSettings(NamedTuple):
    recipe: Recipe
    schema: Schema


class TransformerState(State):
    features: GrowingFeatures

    def __init__(self, statistic: Statistic, features: GrowingFeatures) -> None:
        self.statistic, self.features = statistic, features
        # All columns of the last chunk, if some passed through or they were in another order.
        self.layout: list[Hashable] | None = None
        self.last_mapping: tuple[int, ColumnMapping] | None = None  # Valid at that row count.

    @classmethod
    def empty(cls, settings: TransformerSettings) -> "TransformerState":
        """Return a state that has learned no row, and has the features that the settings name."""
        names, statistic = settings.schema.numeric or (), settings.recipe.statistic.empty_copy()
        if names:
            statistic.reserve(Match(np.arange(len(names)), (), len(names)), 0)
        return cls(statistic, GrowingFeatures(names, len(names)))

    def invalidate(self) -> None:
        super().invalidate()
        self.last_mapping = None

    def update(
        self, block: Block, match: Match, weights: Floats | None, layout: list[Hashable] | None
    ) -> None:
        """Learn a chunk, with its new features and its layout, as one atomic step."""
        self.invalidate()
        rows, old_layout = self.statistic.rows, self.layout
        remove_features = self.features.snapshot()

        def undo() -> None:
            if self.statistic.rows == rows:  # Or else all was done before Ctrl-C came.
                remove_features()
                self.layout = old_layout

        with Rollback(undo):
            self.features.add(match)
            self.layout = layout
            self.statistic.update(block, match, weights)

    def snapshot(self, slots: Ints, n_rows: int) -> Undo:
        """Return a function that undoes the learning of up to `n_rows` rows in these slots."""
        layout, undo = self.layout, self.statistic.snapshot(slots, n_rows)
        return in_turn(undo, self.features.snapshot(), lambda: setattr(self, "layout", layout))

    def export(self) -> Document:
        layout = {} if self.layout is None else {"layout": list(self.layout)}
        return self.features.export() | layout | self.statistic.export(self.features.width)


AnyTransformer = Estimator[TransformerSettings, TransformerState]


def current_state(transformer: AnyTransformer) -> TransformerState:
    """Return the state to go on from: an empty one, or one that the settings could have learned."""
    settings, state = settings_of(transformer), state_of(transformer)
    if state is None:
        return TransformerState.empty(settings)
    if not state.statistic.is_like(settings.recipe.statistic):
        calls = "unfreeze and fit" if getattr(transformer, "frozen", False) else "fit"
        raise SettingsError(
            f"{transformer} learned with another halflife, window_size or quantile_range; "
            f"set that back, or call {calls} to start afresh"
        )
    return state


def mapping_of(transformer: AnyTransformer, *, or_empty: bool = False) -> ColumnMapping:
    """Return a fitted transformer's mapping. With `or_empty`, an unfitted one maps all to 0."""
    if not or_empty:
        fitted_state(transformer)
    state, (recipe, schema) = current_state(transformer), settings_of(transformer)
    rows, last = state.statistic.rows, state.last_mapping
    if last is None or last[0] != rows:
        features, owner = state.features.copy(), str(transformer)
        has_values = read_only(state.statistic.has_values(features.width))
        inputs = Inputs(schema, features, has_values, owner, sparse_error_of(transformer))
        last = state.last_mapping = rows, recipe.mapping(state.statistic, inputs)
    return last[1]


def sparse_error_of(transformer: AnyTransformer) -> str | None:
    """Return the message with which a transformer refuses a sparse matrix, if it does."""
    recipe = settings_of(transformer).recipe
    if not recipe.keeps_zeros:
        reason = "it would move the zeros, and so make the matrix dense"
    elif not recipe.statistic.takes_sparse:
        reason = "its statistics visit every cell, as if the matrix were dense"
    else:
        return None
    return (
        f"{transformer!r} cannot take sparse input: {reason}. Use MaxAbsScaler() or "
        "StandardScaler(with_mean=False), or .toarray()"
    )


def schema_of(transformer: AnyTransformer) -> Schema:
    """Return the columns to deliver to a transformer: those it learned, or else those it names."""
    state = state_of(transformer)
    return settings_of(transformer).schema if state is None else state.features.schema


def forgets(transformer: AnyTransformer) -> bool:
    """Tell whether a transformer needs its rows in order, so that parts cannot be merged."""
    return settings_of(transformer).recipe.statistic.forgets


def layout_of(names: Names, schema: Schema) -> list[Hashable] | None:
    """Return the names of a chunk's columns, or None if they are just the features."""
    columns = schema.numeric
    if columns is None or list(names) == list(columns):
        return None
    is_subset = len(names) < len(columns) and all(map(schema.is_numeric, names))
    return None if is_subset else list(names)


def checked_columns(columns: Any) -> tuple[Hashable, ...] | None:
    if columns is None:
        return None
    if isinstance(columns, str | bytes | set | frozenset) or not hasattr(columns, "__len__"):
        raise SettingsError(f"columns must be a list of names, got {columns!r}")
    names = [name.item() if isinstance(name, np.generic) else name for name in columns]
    if not names or not all(isinstance(name, Hashable) for name in names):
        raise SettingsError(f"columns must be a list of at least one name, got {columns!r}")
    if len(set(names)) < len(names):
        repeated = dict.fromkeys(name for name in names if names.count(name) > 1)
        raise SettingsError(f"columns lists {listing(repeated)} more than once")
    return tuple(names)
