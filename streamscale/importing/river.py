"""River's scalers as ours."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

import streamscale as ss
from streamscale.arrays import Floats
from streamscale.errors import SettingsError, not_fitted
from streamscale.importing.building import affine, frozen, importer, moments_from, refuse_spoiled
from streamscale.scalers.imported import Source
from streamscale.stats.numeric import NumericStatistic

_LIBRARY = "river"


def from_river(fitted: Any) -> Any:
    """Return a scaler that river has fitted as our class of the same name, frozen.

    It takes `StandardScaler`, `MinMaxScaler`, `MaxAbsScaler` and `RobustScaler`. What the source
    does not know is NaN. A `StandardScaler` can learn on after `unfreeze()`, and merge.
    """
    return importer(fitted, "river", _IMPORTERS)(fitted)


def _checked(fitted: Any, names: list[Hashable], *arrays: Floats) -> Any:
    """Check that the source has features and finite statistics, and return True for each."""
    if not names:
        raise not_fitted(f"this {type(fitted).__name__} has learned nothing: call its learn_one")
    refuse_spoiled(names, has_values := np.ones(len(names), bool), *arrays)
    return has_values


def _floats(statistics: Mapping[Hashable, Any], names: list[Hashable]) -> Floats:
    """River keeps a number for each feature, or an object that gives one."""
    found: Any = map(statistics.get, names)
    return np.array([one.get() if hasattr(one, "get") else one for one in found], np.float64)


def _learned(statistics: Mapping[Hashable, Any]) -> list[Hashable]:
    """Return the features that have had a value. Transforming a row adds its keys too."""
    return [name for name, one in statistics.items() if one.get() not in (None, np.inf)]


def _standard(fitted: Any) -> Any:
    names = [name for name, count in fitted.counts.items() if count]
    count, mean = _floats(fitted.counts, names), _floats(fitted.means, names)
    var = _floats(fitted.vars, names).clip(0) if fitted.with_std else np.ones(len(names))
    has_values, window_size = _checked(fitted, names, mean, var), _window_size(fitted)
    function = affine(has_values, var == 0, center=mean, scale=np.sqrt(var))
    scaler = ss.StandardScaler(with_std=bool(fitted.with_std), window_size=window_size)
    moments: NumericStatistic | None = None
    if window_size is not None:
        moments = _window_of([fitted.means[name].window for name in names], window_size)
    elif fitted.with_std:
        moments = moments_from(count, mean, var)
    source = Source(_LIBRARY, function, has_values, {"count": count, "mean": mean})
    return frozen(scaler, names, source, moments)


def _window_size(fitted: Any) -> int | None:
    return getattr(fitted, "window_size", None)  # Older versions have no windows.


def _window_of(windows: list[Any], size: int) -> NumericStatistic:
    """River keeps each feature's last values, as the arguments of the calls that gave them."""
    rows = np.full((max(map(len, windows)), len(windows)), np.nan)
    for column, calls in zip(rows.T, windows, strict=True):
        column[len(rows) - len(calls) :] = [arguments[0] for arguments, _ in calls]
    return next(ss.StandardScaler(window_size=size).fit(rows).state.statistics()).statistic  # type: ignore[no-any-return]


def _min_max(fitted: Any) -> Any:
    names = _learned(fitted.min)
    least, most = _floats(fitted.min, names), _floats(fitted.max, names)
    has_values = _checked(fitted, names, least, most)
    function = affine(has_values, least == most, center=least, scale=most - least)
    source = Source(_LIBRARY, function, has_values, {"min": least, "max": most})
    return frozen(ss.MinMaxScaler(window_size=_window_size(fitted)), names, source)


def _max_abs(fitted: Any) -> Any:
    # River cannot tell a feature that has only been 0 from one that it has only transformed.
    names = [name for name, one in fitted.abs_max.items() if one.get() is not None]
    has_values = _checked(fitted, names, largest := _floats(fitted.abs_max, names))
    function = affine(has_values, largest == 0, scale=largest)
    source = Source(_LIBRARY, function, has_values, {"max_abs": largest})
    return frozen(ss.MaxAbsScaler(window_size=_window_size(fitted)), names, source)


def _robust(fitted: Any) -> Any:
    if not (fitted.with_centering or fitted.with_scaling):
        raise SettingsError("this RobustScaler neither centers nor scales, so just leave it out")
    names = _learned(fitted.median if fitted.with_centering else fitted.iqr)
    median, iqr = _floats(fitted.median, names), _floats(fitted.iqr, names)
    center = median if fitted.with_centering else np.zeros(len(names))
    scale = iqr if fitted.with_scaling else np.ones(len(names))
    has_values = _checked(fitted, names, center, scale)
    function = affine(has_values, scale == 0, center=center, scale=scale)
    scaler = ss.RobustScaler(
        quantile_range=(100 * fitted.q_inf, 100 * fitted.q_sup),
        with_centering=bool(fitted.with_centering),
        with_scaling=bool(fitted.with_scaling),
    )
    source = Source(_LIBRARY, function, has_values, {"median": median, "iqr": iqr})
    return frozen(scaler, names, source)


_IMPORTERS: dict[str, Callable[[Any], Any]] = {
    "StandardScaler": _standard,
    "MinMaxScaler": _min_max,
    "MaxAbsScaler": _max_abs,
    "RobustScaler": _robust,
}
