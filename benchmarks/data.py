"""Seeded data: normal features of unlike sizes, and a label from a logistic model of them."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

WIDTH = 30
EXAMPLE = Path(__file__).parents[1] / "examples" / "data" / "breast_cancer.csv"

# Raise the number when the data changes, so that no older file is taken for it.
_CACHE = Path(tempfile.gettempdir()) / "streamscale-benchmark-data-1"
_PIECE_ROWS = 100_000


def names(width: int = WIDTH) -> list[str]:
    return [f"x{index}" for index in range(width)]


def standard(rows: int, width: int = WIDTH, seed: int = 0) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return features of mean 0 and deviation 1, and labels. All seeds share one model."""
    weights = np.random.default_rng(width).standard_normal(width)
    weights *= 6 / np.linalg.norm(weights)
    random = np.random.default_rng([seed, width])
    X = random.standard_normal((rows, width))
    return X, (X @ weights > random.logistic(size=rows)).astype(np.int64)


def raw(rows: int, width: int = WIDTH, seed: int = 0) -> tuple[NDArray[Any], NDArray[Any]]:
    """The same, with deviations from 1 to 1,000, and means within two deviations of 0."""
    X, y = standard(rows, width, seed)
    X += np.linspace(-2, 2, width)
    X *= np.geomspace(1, 1000, width)
    return X, y


def dict_rows(X: NDArray[Any]) -> list[dict[str, float]]:
    keys = names(X.shape[1])
    return [dict(zip(keys, values, strict=True)) for values in X.tolist()]


def csv_file(rows: int, seed: int = 0) -> Path:
    """Return a cached file of `raw` rows to four decimals, with the label in a last column."""
    return _cached(rows, seed, "csv")


def vw_file(rows: int, seed: int = 0) -> Path:
    """Return the same rows in Vowpal Wabbit's format, with its cheapest feature names."""
    return _cached(rows, seed, "vw")


def _cached(rows: int, seed: int, suffix: str) -> Path:
    import polars as pl

    path = _CACHE / f"{rows}-{seed}.{suffix}"
    if path.exists():
        return path
    _CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=_CACHE) as folder:
        draft = Path(folder) / path.name
        with draft.open("wb") as file:
            for index, frame in enumerate(_pieces(rows, seed)):
                if suffix == "csv":
                    frame.write_csv(file, include_header=index == 0)
                else:
                    cells = [pl.format(f"{i}:{{}}", name) for i, name in enumerate(names())]
                    label = pl.col("label") * 2 - 1
                    text = frame.select(pl.concat_str(label, pl.lit("|"), *cells, separator=" "))
                    text.write_csv(file, include_header=False)
        draft.replace(path)
    return path


def _pieces(rows: int, seed: int) -> Iterator[Any]:
    import polars as pl

    for start in range(0, rows, _PIECE_ROWS):
        X, y = raw(min(_PIECE_ROWS, rows - start), seed=start + seed)
        yield pl.DataFrame(X.round(4), names(), orient="row").with_columns(label=y)
