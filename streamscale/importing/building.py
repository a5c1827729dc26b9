"""A frozen scaler, from what its source knows."""

import os
from collections.abc import Mapping
from typing import Any, TypeVar, cast

import numpy as np

from streamscale.arrays import Flags, Floats
from streamscale.errors import DataError, SettingsError, listing
from streamscale.scalers.functions.affine import IDENTITY, Coefficients
from streamscale.scalers.imported import ImportedStep, Source
from streamscale.scalers.numeric import NumericTransformer
from streamscale.scalers.step import NumericStep
from streamscale.stats.moments import RunningMoments
from streamscale.stats.numeric import NumericStatistic
from streamscale.table.features import GrowingFeatures
from streamscale.table.schema import Names

_Scaler = TypeVar("_Scaler", bound=NumericTransformer)


def importer(fitted: Any, wanted: str, importers: Mapping[str, Any]) -> Any:
    """Return the importer of a fitted scaler, which must come from the `wanted` library."""
    kind, library = type(fitted).__name__, type(fitted).__module__.partition(".")[0]
    # A subclass may transform in any way, so only the very classes are taken.
    if library == wanted and kind in importers:
        return importers[kind]
    advice = "Fit one of streamscale's classes on the data instead"
    if library == "streamscale":
        advice = "It is streamscale's already, so use it as it is"
    elif hasattr(fitted, "steps") or hasattr(fitted, "transformers"):
        advice = "Pass the scaler that is among its steps"
    elif isinstance(fitted, str | os.PathLike):
        advice = "Load the file first, as with pickle or joblib, and pass the scaler in it"
    elif library in ("sklearn", "river") and kind in importers:
        advice = f"Use from_{library}"
    raise SettingsError(
        f"from_{wanted} takes these classes of its library: {', '.join(importers)}. It got a "
        f"{kind} from {library}. {advice}"
    )


def affine(has_values: Flags, gives_zero: Any = False, **given: Any) -> Coefficients:
    """Return the identity with the `given` coefficients replaced. A feature that has no values, or
    for which `gives_zero` is true, maps every value to 0."""
    zero = IDENTITY._replace(center=np.where(has_values, given.get("center", 0.0), 0.0))
    pairs = zip(zero._replace(floor=0.0, ceiling=0.0), IDENTITY._replace(**given), strict=True)
    is_zero = gives_zero | ~has_values
    return Coefficients(*(np.where(is_zero, *pair).astype(np.float64) for pair in pairs))


def moments_from(count: Floats, mean: Floats, var: Floats) -> RunningMoments:
    """Return moments whose min and max are unknown, and stay so whatever is learned later."""
    statistic, zeros, has_values = RunningMoments(), np.zeros(len(count)), count > 0
    present = np.ceil(count)  # With sample weights, the source knows only their sum.
    saved = {
        "rows": int(present.max()),
        "weight": count,
        "mean": np.where(has_values, mean, 0.0),
        "var": np.where(has_values, var, 0.0).clip(0),
        "present": present,
        "has_unknown_ranges": True,
    }
    unknown = dict.fromkeys(["min", "max"], zeros + np.nan)
    statistic.restore(saved | unknown | {f"{k}_low": zeros for k in saved}, len(count))
    return statistic


def frozen(
    scaler: _Scaler, names: Names | None, source: Source, moments: NumericStatistic | None = None
) -> _Scaler:
    """Give a new scaler its source's function, and any moments from which it could learn on."""
    own = cast(NumericStep, scaler.checked).empty()
    own.features = GrowingFeatures(names, len(source.has_values))
    own.features.requires_order = names is None
    scaler.state = ImportedStep(source, own, moments is not None)
    if moments is not None:
        # As a rule our own formula gives the same, and then this is a scaler like any other.
        own.statistic = moments
        derived: Any = own.function()
        fields: Any = zip(IDENTITY._fields, derived.parameters, source.function, strict=True)
        if all(
            np.allclose(ours, theirs, rtol=1e-15 * (field == "scale"), atol=0, equal_nan=True)
            for field, ours, theirs in fields
            if field != "center_low"
        ):
            scaler.state = own
    return scaler.freeze()


def refuse_spoiled(names: Names, has_values: Flags, *arrays: Floats) -> None:
    if (is_spoiled := has_values & ~np.isfinite(arrays).all(axis=0)).any():
        spoiled = listing(name for name, wrong in zip(names, is_spoiled, strict=True) if wrong)
        raise DataError(
            f"the source's statistics of {spoiled} are NaN or infinite, because it has learned "
            "such a value; fit a streamscale scaler on the data, which skips missing values"
        )
