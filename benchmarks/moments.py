"""What each library's scaler has learned, under names that can be compared."""

from typing import Any

from benchmarks.race import Results


def of_streamscale(scaler: Any) -> Results:
    return of_sklearn(scaler) | {"min": scaler.data_min_, "max": scaler.data_max_}


def of_sklearn(scaler: Any) -> dict[str, Any]:
    return {"mean": scaler.mean_, "var": scaler.var_}


def of_river(scaler: Any) -> Results:
    return {"mean": list(scaler.means.values()), "var": list(scaler.vars.values())}
