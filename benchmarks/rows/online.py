"""Scaling each row by the earlier rows of its group."""

from collections.abc import Callable
from typing import Any

import numpy as np

import streamscale as ss
from benchmarks import data
from benchmarks.race import Entry, Race, Results
from benchmarks.registry import Setup, row

_WIDTH, _MEMORY = 10, 60


def _result(frame: Any) -> Results:
    """A group's first row has no result, which each library marks in its own way."""
    return {"z": np.nan_to_num(frame.drop("key").to_numpy())}


def _race(setup: Setup, kind: str, scaler: Any, moments: Callable[[Any], Any]) -> Race:
    """`moments` gives polars' expressions for the running mean and deviation of columns."""
    import polars as pl

    X, n_groups = data.raw(setup.size(1_000_000, 2_000), _WIDTH)[0], setup.size(1_000, 20)
    keys = np.random.default_rng(0).integers(n_groups, size=len(X))
    frame = pl.DataFrame(X, data.names(_WIDTH), orient="row").with_columns(key=keys)
    mean, std = moments(x := pl.exclude("key"))
    query = ((x - mean) / std).over("key")
    return Race(
        f"learn_transform, {kind}, {len(X):,} x {_WIDTH}, {n_groups:,} groups",
        Entry(
            "streamscale",
            lambda: ss.GroupedScaler(scaler, by="key").learn_transform(frame),
            _result,
        ),
        [Entry("polars' over", lambda: frame.with_columns(query), _result, 1, 3)],
        tolerance=1e-4,  # Sums of squares lose digits on a group's first few rows.
    )


@row("online-expanding")
def expanding(setup: Setup) -> Race:
    """Z-scores by all earlier rows of each group."""

    def moments(x: Any) -> Any:
        shifted, count = x - x.first(), x.cum_count()
        mean = shifted.cum_sum() / count
        return mean + x.first(), ((shifted**2).cum_sum() / count - mean**2).sqrt()

    return _race(setup, "expanding", ss.StandardScaler(), moments)


@row("online-rolling")
def rolling(setup: Setup) -> Race:
    """Z-scores by the last rows of each group."""

    def moments(x: Any) -> Any:
        return x.rolling_mean(_MEMORY, min_samples=2), x.rolling_std(_MEMORY, min_samples=2, ddof=0)

    return _race(setup, f"window of {_MEMORY}", ss.StandardScaler(window_size=_MEMORY), moments)


@row("online-exponential")
def exponential(setup: Setup) -> Race:
    """Z-scores by the fading rows of each group."""

    def moments(x: Any) -> Any:
        settings = {"half_life": _MEMORY, "min_samples": 2}
        return x.ewm_mean(**settings), x.ewm_std(**settings, bias=True)

    return _race(setup, f"half-life of {_MEMORY}", ss.StandardScaler(halflife=_MEMORY), moments)
