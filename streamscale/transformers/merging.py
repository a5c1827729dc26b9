"""Merging transformers that learned different rows."""

from collections.abc import Hashable, Iterable
from typing import Any, TypeVar

from streamscale.errors import DataError, SettingsError
from streamscale.estimator import Estimator, set_state, settings_of, state_of, unfitted_copy
from streamscale.transformers.state import AnyTransformer, current_state, schema_of

_Transformer = TypeVar("_Transformer", bound=AnyTransformer)


def merge(scalers: Iterable[_Transformer]) -> _Transformer:
    """Return a new transformer that has learned the rows of all, over the union of their columns.

    They must be of one class, with the same settings, although `columns` may differ. The result
    is frozen if all of them are.
    """
    if not isinstance(scalers, Iterable):
        raise SettingsError(f"merge takes a list of scalers, got {type(scalers).__name__}")
    merged: Any = None
    columns: dict[Hashable, None] = {}
    has_columns, is_frozen = False, True
    frozen_flags: list[bool] = []  # One for each part that has learned something.
    for part in scalers:
        if not isinstance(part, Estimator) or not hasattr(part, "frozen"):
            raise SettingsError(f"only scalers can be merged, got {type(part).__name__}")
        if merged is None:
            merged = unfitted_copy(part)
        _add(merged, part)
        named, learned = settings_of(part).columns, schema_of(part)
        columns |= dict.fromkeys(named or (() if learned.by_position else learned.named_features))
        has_columns, is_frozen = has_columns or named is not None, is_frozen and part.frozen
        if state_of(part) is not None:
            frozen_flags.append(part.frozen)
    if merged is None:
        raise SettingsError("merge needs at least one scaler")
    if len(frozen_flags) > 1:
        state = current_state(merged)
        settings_of(merged).recipe.check_merged(state.statistic, state.features, any(frozen_flags))
    if has_columns and tuple(columns) != settings_of(merged).columns:
        merged.columns = list(columns)
    return merged.freeze() if is_frozen else merged  # type: ignore[no-any-return]


def are_alike(one: AnyTransformer, other: AnyTransformer) -> bool:
    """Tell whether two transformers have the same class and settings, but for `columns`."""
    ours, theirs = settings_of(one).recipe, settings_of(other).recipe
    return type(one) is type(other) and ours == theirs and ours.statistic.is_like(theirs.statistic)


def _add(merged: AnyTransformer, part: AnyTransformer) -> None:
    if type(part) is not type(merged):
        raise DataError(f"cannot merge a {merged} with a {part}: the class must be the same")
    if not are_alike(merged, part):
        raise DataError(f"cannot merge {merged!r} with {part!r}: the settings must be the same")
    state, source = current_state(merged), current_state(part).for_learning()
    state.merge(source)
    if state_of(part) is not None:
        settings_of(merged).recipe.check(state.statistic, state.features)
        set_state(merged, state)
