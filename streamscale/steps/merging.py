"""Merging transformers that learned different rows."""

from collections.abc import Hashable, Iterable
from typing import Any, TypeVar, cast

from streamscale.errors import DataError, SettingsError
from streamscale.estimator import Estimator
from streamscale.steps.step import Step

_Transformer = TypeVar("_Transformer", bound=Estimator[Step, Step])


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
    for part in cast(Iterable[Any], scalers):
        if not isinstance(getattr(part, "checked", None), Step):
            raise SettingsError(f"only scalers can be merged, got {type(part).__name__}")
        if merged is None:
            merged = part.unfitted_copy()
        _add(merged, part)
        named, learned = part.checked.columns, part.schema
        columns |= dict.fromkeys(named or (() if learned.by_position else learned.named_features))
        has_columns, is_frozen = has_columns or named is not None, is_frozen and part.frozen
        if part.is_fitted:
            frozen_flags.append(part.frozen)
    if merged is None:
        raise SettingsError("merge needs at least one scaler")
    if len(frozen_flags) > 1:
        merged.step.check_merged(any(frozen_flags))
    if has_columns and tuple(columns) != merged.checked.columns:
        merged.columns = list(columns)
    return merged.freeze() if is_frozen else merged  # type: ignore[no-any-return]


def are_alike(one: Any, other: Any) -> bool:
    """Tell whether two transformers have the same class and settings, but for `columns`."""
    return type(one) is type(other) and bool(one.checked.is_like(other.checked))


def _add(merged: Any, part: Any) -> None:
    if type(part) is not type(merged):
        raise DataError(f"cannot merge a {merged} with a {part}: the class must be the same")
    if not are_alike(merged, part):
        raise DataError(f"cannot merge {merged!r} with {part!r}: the settings must be the same")
    step = merged.step
    step.merge(part.step.for_learning())
    if part.is_fitted:
        merged.state = step
