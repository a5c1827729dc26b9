"""scikit-learn's scalers as ours."""

from collections.abc import Callable
from typing import Any

import numpy as np

import streamscale as ss
from streamscale.arrays import Floats
from streamscale.errors import DataError, not_fitted
from streamscale.importing.building import affine, frozen, importer, moments_from, refuse_spoiled
from streamscale.scalers.functions.power import Powers
from streamscale.scalers.functions.ranks import Ranks
from streamscale.scalers.imported import Source
from streamscale.table.schema import Names

_LIBRARY = "scikit-learn"
_MARGIN = 1e-7  # scikit-learn calls it BOUNDS_THRESHOLD.


def from_sklearn(fitted: Any) -> Any:
    """Return a fitted scaler of scikit-learn as our class of the same name, frozen.

    It takes `StandardScaler`, `MinMaxScaler`, `MaxAbsScaler`, `RobustScaler`, `PowerTransformer`
    and `QuantileTransformer`. What the source does not know is NaN. A `StandardScaler` can learn on
    after `unfreeze()`, and merge.
    """
    convert = importer(fitted, "sklearn", _IMPORTERS)
    if not hasattr(fitted, "n_features_in_"):
        raise not_fitted(f"this {type(fitted).__name__} is not fitted yet: call its fit first")
    names = getattr(fitted, "feature_names_in_", None)
    return convert(fitted, None if names is None else list(names))


def _floats(fitted: Any, attribute: str, default: float = np.nan) -> Floats:
    """Return a new array with a value for each feature."""
    values = getattr(fitted, attribute, None)
    return np.full(fitted.n_features_in_, default if values is None else values, np.float64)


def _standard(fitted: Any, names: Names | None) -> Any:
    count, mean, var = (_floats(fitted, key) for key in ("n_samples_seen_", "mean_", "var_"))
    has_values, scale = count > 0, _floats(fitted, "scale_", 1.0)
    center = mean if fitted.with_mean else np.zeros(len(mean))
    refuse_spoiled(names or range(len(mean)), has_values, center, scale)
    function = affine(has_values, center=center, scale=scale)
    source = Source(_LIBRARY, function, has_values, {"count": count, "mean": mean, "var": var})
    scaler = ss.StandardScaler(with_mean=bool(fitted.with_mean), with_std=bool(fitted.with_std))
    moments = moments_from(count, mean, var) if fitted.with_std else None
    return frozen(scaler, names, source, moments)


def _min_max(fitted: Any, names: Names | None) -> Any:
    least, most, factor = (_floats(fitted, key) for key in ("data_min_", "data_max_", "scale_"))
    (low, high), has_values = map(float, fitted.feature_range), ~np.isnan(factor)
    # After a fit on float32, the offset has been rounded, and so is not quite that of the minimum.
    center = (
        least if fitted.scale_.dtype == np.float64 else (low - _floats(fitted, "min_")) / factor
    )
    scale, clip = (high - low) / factor, {"floor": low, "ceiling": high} if fitted.clip else {}
    function = affine(has_values, center=center, scale=scale, low=low, high=high, **clip)
    scaler = ss.MinMaxScaler(feature_range=fitted.feature_range, clip=bool(fitted.clip))
    known = {"min": least, "max": most}
    return frozen(scaler, names, Source(_LIBRARY, function, has_values, known))


def _max_abs(fitted: Any, names: Names | None) -> Any:
    scale = _floats(fitted, "scale_")
    clip = {"floor": -1.0, "ceiling": 1.0} if getattr(fitted, "clip", False) else {}
    function = affine(has_values := ~np.isnan(scale), scale=scale, **clip)
    known = {"max_abs": _floats(fitted, "max_abs_")}
    return frozen(ss.MaxAbsScaler(), names, Source(_LIBRARY, function, has_values, known))


def _robust(fitted: Any, names: Names | None) -> Any:
    center, scale = _floats(fitted, "center_", 0.0), _floats(fitted, "scale_", 1.0)
    function = affine(has_values := ~np.isnan(center + scale), center=center, scale=scale)
    # A divisor of 1 may stand for a range of 0, and `unit_variance` has changed any divisor.
    iqr = np.where((scale == 1) | fitted.unit_variance, np.nan, scale)
    known = {"median": _floats(fitted, "center_"), "iqr": iqr}
    scaler = ss.RobustScaler(
        quantile_range=fitted.quantile_range,
        with_centering=bool(fitted.with_centering),
        with_scaling=bool(fitted.with_scaling),
    )
    return frozen(scaler, names, Source(_LIBRARY, function, has_values, known))


def _power(fitted: Any, names: Names | None) -> Any:
    power, shift = _floats(fitted, "lambdas_"), float(fitted.method == "yeo-johnson")
    mean, std, unknown = np.zeros(len(power)), np.ones(len(power)), np.full(len(power), np.nan)
    if fitted.standardize:
        inner = fitted._scaler  # noqa: SLF001 - scikit-learn shows these numbers nowhere else.
        mean, std = _floats(inner, "mean_"), _floats(inner, "scale_")
    has_values, origin = np.isfinite(power + mean + std), np.full(len(power), 1 - shift)
    power, mean, std = np.where(has_values, [power, mean, std], 1.0)
    function = Powers(shift, power, origin, mean, std, unknown, unknown, unknown)
    scaler = ss.PowerTransformer(method=fitted.method, standardize=bool(fitted.standardize))
    return frozen(scaler, names, Source(_LIBRARY, function, has_values, {}))


def _quantile(fitted: Any, names: Names | None) -> Any:
    if len(ranks := np.array(fitted.references_, np.float64)) < 2:
        raise DataError("this QuantileTransformer has only one quantile; fit it with at least two")
    values, low, high = [], [], []
    for quantiles in np.maximum.accumulate(np.array(fitted.quantiles_, np.float64)).T:
        distinct = np.unique(quantiles[~np.isnan(quantiles)])
        values.append(distinct)
        low.append(ranks[quantiles.searchsorted(distinct, "left")])
        high.append(ranks[quantiles.searchsorted(distinct, "right") - 1])
    sizes, unknown = np.array(list(map(len, values))), np.full(len(values), np.nan)
    knots = map(np.concatenate, (values, low, high))
    function = Ranks(np.append(0, sizes.cumsum()), *knots, fill=unknown)  # type: ignore[misc]
    margin = _MARGIN if fitted.output_distribution == "normal" else 0.0
    scaler = ss.QuantileTransformer(output_distribution=fitted.output_distribution)
    return frozen(scaler, names, Source(_LIBRARY, function, sizes > 0, {}, margin))


_IMPORTERS: dict[str, Callable[[Any, Names | None], Any]] = {
    "StandardScaler": _standard,
    "MinMaxScaler": _min_max,
    "MaxAbsScaler": _max_abs,
    "RobustScaler": _robust,
    "PowerTransformer": _power,
    "QuantileTransformer": _quantile,
}
