"""Scalers on chunks in memory."""

from typing import Any

import numpy as np

import streamscale as ss
from benchmarks import data, moments
from benchmarks.race import Entry, Race, Results
from benchmarks.registry import Setup, row


def _ours(X: Any) -> Entry:
    return Entry("streamscale", lambda: ss.StandardScaler().partial_fit(X), moments.of_streamscale)


def _sklearn(X: Any, must: float) -> Entry:
    from sklearn.preprocessing import StandardScaler

    return Entry("scikit-learn", lambda: StandardScaler().partial_fit(X), moments.of_sklearn, must)


def _river(frame: Any) -> Entry:
    from river.preprocessing import StandardScaler

    def run() -> Any:
        scaler = StandardScaler()
        scaler.learn_many(frame)
        return scaler

    return Entry("river learn_many", run, moments.of_river, must=6)


def _polars(X: Any, must: float) -> Entry:
    import polars as pl

    frame, x = pl.DataFrame(np.asfortranarray(X), orient="row", nan_to_null=True), pl.all()
    wanted = {"mean": x.mean(), "var": x.var(ddof=0), "min": x.min(), "max": x.max()}
    query = [expression.name.prefix(key) for key, expression in wanted.items()]

    def read(found: Any) -> Results:
        return dict(zip(wanted, np.reshape(found.row(0), (len(wanted), -1)), strict=True))

    return Entry("polars", lambda: frame.select(query), read, must)


def _plain_read(X: Any) -> Entry:
    return Entry("plain read, X.max()", X.max, None, aim=1 / 1.2)


def _shape(X: Any) -> str:
    return f"{X.shape[0]:,} x {X.shape[1]:,} {X.dtype}"


def _main_race(setup: Setup, as_frame: bool) -> Race:
    import pandas as pd

    X = _usual(setup)
    frame = pd.DataFrame(X, columns=data.names())
    given, kind = (frame, "pandas frame") if as_frame else (X, "array")
    peers = [_sklearn(given, 10), _river(frame), _polars(X, 2), _plain_read(X)]
    return Race(f"partial_fit, {_shape(X)} {kind}", _ours(given), peers)


def _variant(X: Any, remark: str = "", tolerance: float = 1e-9) -> Race:
    peers = [_sklearn(X, 8), _polars(X, 1), _plain_read(X)]
    return Race(f"partial_fit, {_shape(X)}{remark}", _ours(X), peers, tolerance)


def _usual(setup: Setup) -> Any:
    return data.raw(setup.size(1_000_000, 5_000))[0]


@row("fit-array")
def fit_array(setup: Setup) -> Race:
    """partial_fit on a row-major array."""
    return _main_race(setup, as_frame=False)


@row("fit-frame")
def fit_frame(setup: Setup) -> Race:
    """partial_fit on a pandas frame."""
    return _main_race(setup, as_frame=True)


@row("fit-narrow")
def fit_narrow(setup: Setup) -> Race:
    """partial_fit on 4 columns."""
    return _variant(data.raw(setup.size(8_000_000, 40_000), 4)[0])


@row("fit-wide")
def fit_wide(setup: Setup) -> Race:
    """partial_fit on 1,000 columns."""
    return _variant(data.raw(setup.size(30_000, 150), 1_000)[0])


@row("fit-float32")
def fit_float32(setup: Setup) -> Race:
    """partial_fit on float32."""
    return _variant(_usual(setup).astype(np.float32), tolerance=1e-6)  # polars answers in float32.


@row("fit-missing")
def fit_missing(setup: Setup) -> Race:
    """partial_fit with 5% of the values missing."""
    X = _usual(setup)
    X[np.random.default_rng(0).random(X.shape) < 0.05] = np.nan
    return _variant(X, ", 5% missing")


@row("fit-small-chunks")
def fit_small_chunks(setup: Setup) -> Race:
    """partial_fit on chunks of 100 rows."""
    from sklearn.preprocessing import StandardScaler

    count = setup.size(2_000, 20)
    chunks = np.split(data.raw(100 * count)[0], count)

    def feed(scaler: Any) -> Any:
        for chunk in chunks:
            scaler.partial_fit(chunk)
        return scaler

    return Race(
        f"partial_fit, {count:,} chunks of {_shape(chunks[0])}",
        Entry("streamscale", lambda: feed(ss.StandardScaler()), moments.of_streamscale),
        [Entry("scikit-learn", lambda: feed(StandardScaler()), moments.of_sklearn, 10, 30)],
    )


@row("transform")
def transform(setup: Setup) -> Race:
    """transform on a row-major array."""
    from sklearn.preprocessing import StandardScaler

    X = _usual(setup)
    ours, theirs = ss.StandardScaler().fit(X), StandardScaler().fit(X)

    def read(scaled: Any) -> Results:
        return {"scaled data": scaled}

    return Race(
        f"transform, {_shape(X)}",
        Entry("streamscale", lambda: ours.transform(X), read),
        [
            Entry("scikit-learn", lambda: theirs.transform(X), read, must=2.5),
            Entry("X.copy()", X.copy, None, aim=1),
        ],
    )


@row("fit-tiny-chunks")
def fit_tiny_chunks(setup: Setup) -> Race:
    """partial_fit and transform on 8 x 17 float32, as for the observations of a few simulators."""
    chunks = list(data.raw(8 * setup.size(5_000, 200), 17)[0].astype(np.float32).reshape(-1, 8, 17))

    def ours() -> Any:
        scaler = ss.StandardScaler()
        for X in chunks:
            scaled = scaler.partial_fit(X).transform(X)
        return scaled

    def with_numpy() -> Any:
        count, mean, var = 0, np.zeros(17), np.zeros(17)
        for X in chunks:
            count += len(X)
            delta, share = X.mean(axis=0) - mean, len(X) / count
            mean = mean + share * delta
            var = (1 - share) * (var + share * delta**2) + share * X.var(axis=0)
            scaled = ((X - mean) / np.sqrt(var)).astype(np.float32)
        return scaled

    def read(scaled: Any) -> Results:
        return {"scaled": scaled}

    return Race(
        f"partial_fit and transform, {len(chunks):,} chunks of 8 x 17 float32",
        Entry("streamscale", ours, read),
        [Entry("a running mean and variance in NumPy", with_numpy, read, must=1, aim=2)],
        tolerance=1e-5,
    )
