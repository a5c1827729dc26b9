"""Seeded data: normal features of unlike sizes, and a label from a logistic model of them."""

import tempfile
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

WIDTH = 30
# The columns of ids, and how many each has. Their names are also Vowpal Wabbit's namespaces.
IDS = dict(zip("abcdefgh", (8_000, 4_000, 2_000, 500, 300, 200, 100, 50), strict=True))
EXAMPLE = Path(__file__).parents[1] / "examples" / "data" / "breast_cancer.csv"

# Raise the number when the data changes, so that no older file is taken for it.
_CACHE = Path(tempfile.gettempdir()) / "streamscale-benchmark-data-1"
_PIECE_ROWS = 100_000
_MIXED_WIDTH = 10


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


def csv_file(rows: int, seed: int = 0, *, mixed: bool = False) -> Path:
    """Return a cached file of `raw` rows to four decimals, with the label in a last column.

    If it is `mixed`, it has ten columns of numbers and ten of text, which all bear on the label.
    """
    return file(rows, "csv", "mixed" if mixed else "", seed)


def vw_file(rows: int, seed: int = 0, *, mixed: bool = False) -> Path:
    """Return the same rows in Vowpal Wabbit's format, with its cheapest feature names."""
    return file(rows, "vw", "mixed" if mixed else "", seed)


def file(rows: int, suffix: str, kind: str = "", seed: int = 0) -> Path:
    """Return a cached file. Its `kind` may be "mixed", "ids", "pairs", or "long" for all digits."""
    import polars as pl

    path = _CACHE / f"{rows}-{seed}{kind and '-'}{kind}.{suffix}"
    if path.exists():
        return path
    _CACHE.mkdir(exist_ok=True)
    make = {"": _short, "long": _long, "mixed": _mixed, "ids": _with_ids, "pairs": id_columns}[kind]
    starts = range(0, rows, _PIECE_ROWS)
    frame = pl.concat(make(min(_PIECE_ROWS, rows - start), start + seed) for start in starts)
    with tempfile.TemporaryDirectory(dir=_CACHE) as folder:
        draft = Path(folder) / path.name
        if suffix == "vw":
            (_ids_for_vw if kind == "pairs" else _for_vw)(frame).write_csv(
                draft, include_header=False
            )
        elif suffix == "parquet":
            frame.write_parquet(draft, compression="snappy")
        else:
            (frame.write_csv if suffix == "csv" else frame.write_ndjson)(draft)
        draft.replace(path)
    return path


def _for_vw(frame: Any) -> Any:
    import polars as pl

    cells = [
        pl.format(f"{index}{'=' if kind == pl.String else ':'}{{}}", name)
        for index, (name, kind) in enumerate(frame.drop("label").schema.items())
    ]
    return frame.select(pl.concat_str(pl.col("label") * 2 - 1, pl.lit("|"), *cells, separator=" "))


def _ids_for_vw(frame: Any) -> Any:
    import polars as pl

    cells = [pl.format(f"|{name} {{}}", name) for name in IDS]
    return frame.select(pl.concat_str(pl.col("label") * 2 - 1, *cells, separator=" "))


def id_columns(rows: int, seed: int = 0) -> Any:
    """Return whole numbers of falling frequency, and a label. All seeds share one model, in which
    each id has an effect, and so has each pair of ids in a quarter of the pairs of columns."""
    import polars as pl

    model, random = np.random.default_rng(0), np.random.default_rng([seed, 2])
    codes, columns, score = {}, {}, np.zeros(rows)
    for name, count in IDS.items():
        shares = np.arange(1, count + 1) ** -1.3
        codes[name] = random.choice(count, rows, p=shares / shares.sum())
        columns[name] = 100_000 + model.choice(900_000, count, replace=False)[codes[name]]
        score += 0.4 * model.standard_normal(count)[codes[name]]
    for one, other in list(combinations(IDS, 2))[3::4]:
        score += 0.6 * model.standard_normal((IDS[one], IDS[other]))[codes[one], codes[other]]
    return pl.DataFrame(columns | {"label": (score > random.logistic(size=rows)).astype(np.int64)})


def _long(rows: int, seed: int) -> Any:
    import polars as pl

    X, y = raw(rows, seed=seed)
    return pl.DataFrame(X, names(), orient="row").with_columns(label=y)


def _short(rows: int, seed: int) -> Any:
    import polars as pl

    return _long(rows, seed).with_columns(pl.col(names()).round(4))


def _with_ids(rows: int, seed: int) -> Any:
    """The seed is the number of the first row, so no id repeats."""
    import polars as pl

    ids = [f"user{seed + row:08}" for row in range(rows)]
    return _short(rows, seed).with_columns(user=pl.Series(ids))


def _mixed(rows: int, seed: int) -> Any:
    """A text column has 5 to 50 categories of falling frequency. All seeds share one model."""
    import polars as pl

    model, random = np.random.default_rng(0), np.random.default_rng([seed, 1])
    X, _ = raw(rows, _MIXED_WIDTH, seed)
    score = standard(rows, _MIXED_WIDTH, seed)[0] @ model.standard_normal(_MIXED_WIDTH)
    columns = dict(zip(names(_MIXED_WIDTH), X.round(4).T, strict=True))
    for index in range(_MIXED_WIDTH):
        shares = 1 / np.arange(1, 5 * index + 6)
        codes = random.choice(len(shares), rows, p=shares / shares.sum())
        columns[f"t{index}"] = np.array([f"kind_{code}" for code in range(len(shares))])[codes]
        score += model.standard_normal(len(shares))[codes]
    return pl.DataFrame(columns | {"label": (score > random.logistic(size=rows)).astype(np.int64)})
