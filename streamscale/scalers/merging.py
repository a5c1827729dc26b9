"""Merging scalers that learned different rows."""

import copy
from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from streamscale.errors import CellError, DataError, SettingsError
from streamscale.inputs.block import Block
from streamscale.inputs.features import Match
from streamscale.scalers.base import Scaler

_Scaler = TypeVar("_Scaler", bound=Scaler)


def merge(scalers: Iterable[_Scaler]) -> _Scaler:
    """Return a new scaler that has learned the rows of all, over the union of their columns.

    They must be of one class, with the same settings. The result is frozen if all of them are.
    """
    if not isinstance(scalers, Iterable):
        raise SettingsError(f"merge takes a list of scalers, got {type(scalers).__name__}")
    merged: _Scaler | None = None
    for scaler in scalers:
        if not isinstance(scaler, Scaler):
            raise SettingsError(f"only scalers can be merged, got {type(scaler).__name__}")
        if merged is None:
            merged = scaler._blank().freeze()
        _absorb(merged, scaler)
    if merged is None:
        raise SettingsError("merge needs at least one scaler")
    return merged


def _absorb(merged: Scaler, other: Scaler) -> None:
    if type(other) is not type(merged):
        raise DataError(f"cannot merge a {merged} with a {other}: the class must be the same")
    ours, theirs = merged._config(), other._config()
    if (ours.recipe, ours.impute, ours.statistic, ours.columns is None) != (
        theirs.recipe,
        theirs.impute,
        theirs.statistic,
        theirs.columns is None,
    ):
        raise DataError(f"cannot merge {merged!r} with {other!r}: the settings must be the same")
    if ours.columns and theirs.columns and not theirs.columns.keys() <= ours.columns.keys():
        merged.columns = list(ours.columns | theirs.columns)
    merged._frozen &= other._frozen
    state = merged._state or merged._new_state()
    source = other._continued()
    features = source.features
    if state.features.width and features.width:
        if (state.features.names is None) != (features.names is None):
            raise DataError("cannot merge a scaler that has feature names with one that has none")
        if features.names is None and features.width != state.features.width:
            raise DataError(
                f"cannot merge scalers of {state.features.width} and {features.width} "
                "unnamed columns"
            )
    if features.names is None:
        match = Match(np.arange(features.width), None, features.width)
    else:
        match = state.features.match_names(features.names, merged)
    state.statistic.reserve(match.width)
    try:
        state.statistic.merge(source.statistic, match.slots)
    except CellError as error:
        raise Block(features.names, 0, []).named(error) from None
    if other._state is not None:
        state.layout = state.layout or copy.copy(source.layout)
        merged._note_learned(state, match)
