"""The error of each library's variance, against exact arithmetic."""

from fractions import Fraction
from typing import Any

import numpy as np

import streamscale as ss
from benchmarks.race import DisagreementError
from benchmarks.registry import Setup, row
from benchmarks.report import Table

_BOUND = 1e-13
_CHUNKS = 100
_OFFSETS = (0, 1e3, 1e6, 1e9, 1e12, 1e15)


def _exact_variance(values: list[float]) -> Fraction:
    exact = list(map(Fraction, values))
    mean = sum(exact, Fraction()) / len(exact)
    return sum((value * value for value in exact), Fraction()) / len(exact) - mean * mean


def _variances(values: Any) -> dict[str, float]:
    import pandas as pd
    from river.preprocessing import StandardScaler as RiverScaler
    from sklearn.preprocessing import StandardScaler

    our_chunks, sklearn_chunks, river_chunks = ss.StandardScaler(), StandardScaler(), RiverScaler()
    for chunk in np.split(values, _CHUNKS):
        frame = pd.DataFrame({"x": chunk})
        our_chunks.partial_fit(frame)
        sklearn_chunks.partial_fit(frame)
        river_chunks.learn_many(frame)
    our_rows, river_rows = ss.StandardScaler(), RiverScaler()
    for value in values.tolist():
        our_rows.learn_one({"x": value})
        river_rows.learn_one({"x": value})
    return {
        "streamscale, chunks": our_chunks.var_[0],
        "streamscale, rows": our_rows.var_[0],
        "scikit-learn, chunks": sklearn_chunks.var_[0],
        "river, chunks": river_chunks.vars["x"],
        "river, rows": river_rows.vars["x"],
        "NumPy, all at once": values.var(),
    }


@row("accuracy")
def accuracy(setup: Setup) -> Table:
    """The variance's relative error at offsets from 0 to 1e15."""
    noise = np.random.default_rng(0).standard_normal(setup.size(100_000, 1_000))
    lines = []
    for offset in _OFFSETS:
        values = noise + offset
        exact, found = _exact_variance(values.tolist()), _variances(values)
        errors = {name: float(abs(Fraction(var) / exact - 1)) for name, var in found.items()}
        for name, error in errors.items():
            if name.startswith("streamscale") and error > _BOUND:
                raise DisagreementError(f"{name} is off by {error:.1e} at offset {offset:g}")
        lines.append([f"{offset:g}", *(f"{error:.1e}" for error in errors.values())])
    title = (
        f"Relative error of the variance of {len(noise):,} values of unit noise on an offset, "
        f"against exact arithmetic. Chunks have {len(noise) // _CHUNKS:,} rows."
    )
    return Table(title, ["offset", *errors], lines)
