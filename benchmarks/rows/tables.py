"""Skewed numbers, categories and groups, on tables in memory."""

from typing import Any

import numpy as np

import streamscale as ss
from benchmarks import data
from benchmarks.processes import python
from benchmarks.race import Entry, Race, Results
from benchmarks.registry import Setup, row
from benchmarks.report import Table, verdict

_WIDTH = 10
_CHECKED_ROWS = 20_000  # Of a wide result, only so many are made dense to be compared.


def _rows(setup: Setup) -> int:
    return setup.size(1_000_000, 2_000)


def _skewed(setup: Setup) -> Any:
    """Return log-normal columns, from mildly to strongly skewed."""
    return np.exp(data.standard(_rows(setup), _WIDTH)[0] * np.linspace(0.3, 1.5, _WIDTH))


def _texts(setup: Setup) -> Any:
    """Return a pandas frame of text columns, with 5 to 50 categories of falling frequency."""
    import pandas as pd

    random, columns = np.random.default_rng(0), {}
    for index in range(_WIDTH):
        shares = 1 / np.arange(1, 5 * index + 6)
        words = np.array([f"category {number}" for number in range(len(shares))], dtype=object)
        columns[f"t{index}"] = random.choice(words, _rows(setup), p=shares / shares.sum())
    return pd.DataFrame(columns).astype("str")


def _result(output: Any) -> Results:
    first = output[:_CHECKED_ROWS]
    return {"result": first.toarray() if hasattr(first, "toarray") else first}


@row("power")
def power(setup: Setup) -> Race:
    """PowerTransformer's fit."""
    from sklearn.preprocessing import PowerTransformer

    X = _skewed(setup)

    def read(lambdas: Any) -> Results:
        return {"lambdas": lambdas}

    return Race(
        f"PowerTransformer fit, {len(X):,} x {_WIDTH}",
        Entry("streamscale", lambda: ss.PowerTransformer().fit(X).lambdas_, read),
        [Entry("scikit-learn", lambda: PowerTransformer().fit(X).lambdas_, read, 10, 30, True)],
        tolerance=0.005,
    )


@row("quantile")
def quantile(setup: Setup) -> Race:
    """QuantileTransformer's fit and transform."""
    from sklearn.preprocessing import QuantileTransformer

    X, theirs = _skewed(setup), QuantileTransformer(subsample=None)
    return Race(
        f"QuantileTransformer fit and transform, {len(X):,} x {_WIDTH}",
        Entry("streamscale", lambda: ss.QuantileTransformer().fit_transform(X), _result),
        [Entry("scikit-learn, subsample=None", lambda: theirs.fit_transform(X), _result, 3, 8)],
        tolerance=0.002,  # Each side may be 0.001 from the exact rank.
    )


@row("robust")
def robust(setup: Setup) -> Race:
    """RobustScaler's fit."""
    from sklearn.preprocessing import RobustScaler

    X = _skewed(setup)

    def read(scaler: Any) -> Results:
        return {"median": scaler.center_, "iqr": scaler.scale_}

    return Race(
        f"RobustScaler fit, {len(X):,} x {_WIDTH}",
        Entry("streamscale", lambda: ss.RobustScaler().fit(X), read),
        [Entry("scikit-learn", lambda: RobustScaler().fit(X), read, 2, 4)],
        tolerance=0.002,
    )


@row("onehot")
def onehot(setup: Setup) -> Race:
    """OneHotEncoder's fit and sparse transform."""
    from sklearn.preprocessing import OneHotEncoder

    frame, ours = _texts(setup), ss.OneHotEncoder(sparse_output=True)
    return Race(
        f"OneHotEncoder fit and sparse transform, {len(frame):,} x {_WIDTH}",
        Entry("streamscale", lambda: ours.fit_transform(frame), _result),
        [Entry("scikit-learn", lambda: OneHotEncoder().fit_transform(frame), _result, 3, 10)],
    )


@row("grouped")
def grouped(setup: Setup) -> Race:
    """GroupedScaler's fit and transform."""
    import polars as pl

    X, n_groups = data.raw(_rows(setup), _WIDTH)[0], setup.size(1_000, 20)
    keys = np.random.default_rng(0).integers(n_groups, size=len(X))
    frame = pl.DataFrame(X, data.names(_WIDTH), orient="row").with_columns(key=keys)
    x = pl.exclude("key")
    query = (x - x.mean().over("key")) / x.std(ddof=0).over("key")
    return Race(
        f"GroupedScaler fit and transform, {len(X):,} x {_WIDTH}, {n_groups:,} groups",
        Entry("streamscale", lambda: ss.GroupedScaler(by="key").fit_transform(frame), _result),
        [Entry("polars' over", lambda: frame.with_columns(query), _result, 1, 2)],
    )


@row("preprocessor")
def preprocessor(setup: Setup) -> Race:
    """Preprocessor's fit and sparse transform."""
    import pandas as pd
    from sklearn.compose import make_column_transformer
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numbers = pd.DataFrame(data.raw(_rows(setup), _WIDTH)[0], columns=data.names(_WIDTH))
    frame = numbers.join(texts := _texts(setup))
    ours = ss.Preprocessor(categorical=ss.OneHotEncoder(sparse_output=True))
    theirs = make_column_transformer(
        (StandardScaler(), list(numbers)), (OneHotEncoder(), list(texts))
    )
    return Race(
        f"Preprocessor fit and sparse transform, {len(frame):,} x {2 * _WIDTH}, half text",
        Entry("streamscale", lambda: ours.fit_transform(frame), _result),
        [Entry("ColumnTransformer", lambda: theirs.fit_transform(frame), _result, 3, 8)],
    )


_PEAK = """
import resource, sys
import numpy as np, polars as pl, pyarrow.compute
import streamscale as ss

random, size = np.random.default_rng(0), 100_000

def grouped(groups, width):
    return lambda start: pl.DataFrame(random.random((size, width))).with_columns(
        key=(start + np.arange(size)) % groups
    )

def ids(start):
    return pl.select(id=pl.format("customer {{}}", pl.int_range(start, start + size)))

def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

make, chunk = lambda: {estimator}, {chunks}
make().fit_transform(chunk(0).head(1_000))  # This loads the libraries and the kernels.
before, estimator = peak(), make()
for start in range(0, {rows}, size):
    estimator.partial_fit(chunk(start))
estimator.transform(chunk(0))
print((peak() - before) * (1 if sys.platform == "darwin" else 1024))
"""
# A child's peak starts at the size of its parent, so a small process must be the one to start it.
_IN_A_CHILD = (
    "import subprocess, sys; subprocess.run([sys.executable, '-c', sys.argv[1]], check=True)"
)


@row("table-memory")
def table_memory(setup: Setup) -> Table:
    """The peak memory of many groups and of many categories."""
    cases = {
        "100,000 groups of 10 columns": ("ss.GroupedScaler(by='key')", "grouped(100_000, 10)", 300),
        "1,000 robust groups of 30 columns": (
            "ss.GroupedScaler(ss.RobustScaler(), by='key')",
            "grouped(1_000, 30)",
            500,
        ),
        "a column of distinct ids": ("ss.OneHotEncoder()", "ids", 500),
    }
    counts, lines = [setup.size(n, 100_000) for n in (2_000_000, 10_000_000)], []
    for name, (estimator, chunks, most) in cases.items():
        scripts = (_PEAK.format(estimator=estimator, chunks=chunks, rows=n) for n in counts)
        peaks = [int(python("-c", _IN_A_CHILD, script)) / 1e6 for script in scripts]
        target = verdict(f"under {most} MB", max(peaks) < most, setup.quick)
        lines.append([name, *(f"{peak:.0f} MB" for peak in peaks), target])
    title = "Peak resident memory above the interpreter's own, learning chunks of 100,000 rows."
    return Table(title, ["work", *(f"{count:,} rows" for count in counts), "must reach"], lines)
