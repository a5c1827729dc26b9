"""Shuffled batches for a network, beside the loader that one would write by hand."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import streamscale as ss
from benchmarks import data
from benchmarks.race import Entry, Race, Results
from benchmarks.registry import Setup, row

_SIZE, _BUFFER_ROWS = 1024, 65_536
_NUMBERS, _TEXTS = data.names(10), [f"t{index}" for index in range(10)]


def _by_hand(path: Path, scaler: Any, encoder: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Transform many rows at once, and shuffle only those and the order of the row groups."""
    import pyarrow.parquet as pq

    file, random = pq.ParquetFile(path), np.random.default_rng()
    groups = random.permutation(file.num_row_groups).tolist()
    for chunk in file.iter_batches(_BUFFER_ROWS, groups):
        frame, order = chunk.to_pandas(), random.permutation(len(chunk))
        numbers = scaler.transform(frame[_NUMBERS]).astype(np.float32)[order]
        codes = encoder.transform(frame[_TEXTS])[order]
        target = frame["label"].to_numpy(np.float32)[order]
        for start in range(0, len(order), _SIZE):
            yield tuple(array[start : start + _SIZE] for array in (numbers, codes, target))


def _sums(batches: Iterable[tuple[Any, Any, Any]]) -> Results:
    """Return what depends neither on the order of the rows nor on which category has which code."""
    numbers, codes, target = map(np.concatenate, zip(*batches, strict=True))
    counts = [np.sort(np.unique(one[target == 1], return_counts=True)[1]) for one in codes.T]
    means = numbers[target == 1].mean(axis=0, dtype=np.float64)
    return {"rows": len(target), "means": means, "counts": np.concatenate(counts)}


def _entry(name: str, epoch: Callable[[], Iterable[Any]], **targets: Any) -> Entry:
    return Entry(name, lambda: sum(1 for _ in epoch()), lambda _: _sums(epoch()), **targets)


def _race(setup: Setup, is_first: bool) -> Race:
    import pandas as pd
    from sklearn.preprocessing import OrdinalEncoder, StandardScaler

    path = data.file(rows := setup.size(1_000_000, 20_000), "parquet", "mixed")
    sample = pd.read_parquet(path).head(100_000)
    prep = ss.Preprocessor(categorical=ss.OrdinalEncoder(), exclude=["label"]).fit(sample)
    scaler = StandardScaler().fit(sample[_NUMBERS])
    encoder = OrdinalEncoder(dtype=np.int64, handle_unknown="use_encoded_value", unknown_value=-1)
    encoder.fit(sample[_TEXTS])

    def made() -> ss.Batches:
        return ss.Batches(path, prep, target="label", batch_size=_SIZE, progress=False)

    kept, epoch = made(), "first epoch, with reading" if is_first else "later epoch"
    return Race(
        f"batches of 1,024, {epoch}, Parquet, {rows:,} x 20, half text",
        _entry("streamscale", made if is_first else lambda: kept),
        [_entry("pyarrow, scikit-learn", lambda: _by_hand(path, scaler, encoder), must=2, aim=5)],
    )


@row("batches-first")
def batches_first(setup: Setup) -> Race:
    """Making Batches, and its first epoch."""
    return _race(setup, is_first=True)


@row("batches-later")
def batches_later(setup: Setup) -> Race:
    """A later epoch of Batches."""
    return _race(setup, is_first=False)
