"""Merging transformers that learned different rows."""

from collections.abc import Hashable, Iterable
from typing import Any, TypeVar

import numpy as np

from streamscale.errors import DataError, SettingsError
from streamscale.estimator import Estimator, set_state, settings_of, state_of, unfitted_copy
from streamscale.inputs.features import Features, Match
from streamscale.transformers.state import AnyTransformer, TransformerState, current_state

_Transformer = TypeVar("_Transformer", bound=AnyTransformer)


def merge(scalers: Iterable[_Transformer]) -> _Transformer:
    """Return a new scaler that has learned the rows of all, over the union of their columns.

    They must be of one class, with the same settings but for `columns`. The result is frozen if
    all of them are.
    """
    if not isinstance(scalers, Iterable):
        raise SettingsError(f"merge takes a list of scalers, got {type(scalers).__name__}")
    merged: Any = None
    columns: dict[Hashable, None] = {}
    has_columns, is_frozen = False, True
    for part in scalers:
        if not isinstance(part, Estimator) or not hasattr(part, "frozen"):
            raise SettingsError(f"only scalers can be merged, got {type(part).__name__}")
        if merged is None:
            merged = unfitted_copy(part)
        _add(merged, part)
        named, state = settings_of(part).schema.numeric, state_of(part)
        columns |= dict.fromkeys(named or (state and state.features.names) or ())
        has_columns, is_frozen = has_columns or named is not None, is_frozen and part.frozen
    if merged is None:
        raise SettingsError("merge needs at least one scaler")
    if has_columns and tuple(columns) != settings_of(merged).schema.numeric:
        merged.columns = list(columns)
    return merged.freeze() if is_frozen else merged  # type: ignore[no-any-return]


def _add(merged: AnyTransformer, part: AnyTransformer) -> None:
    if type(part) is not type(merged):
        raise DataError(f"cannot merge a {merged} with a {part}: the class must be the same")
    ours, theirs = settings_of(merged).recipe, settings_of(part).recipe
    if ours != theirs or not ours.statistic.is_like(theirs.statistic):
        raise DataError(f"cannot merge {merged!r} with {part!r}: the settings must be the same")
    state: TransformerState = current_state(merged)
    source = current_state(part)
    match = _match(state.features, source.features)
    state.statistic.merge(source.statistic, match, source.features.labels())
    if state_of(part) is not None:
        state.features.add(match)
        state.layout = state.layout or (source.layout and list(source.layout))
        set_state(merged, state)


def _match(ours: Features, theirs: Features) -> Match:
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
