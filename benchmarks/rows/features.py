"""Bins, dates, hashes and crosses."""

import json
from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

import streamscale as ss
from benchmarks import data
from benchmarks.processes import peak_megabytes, peer, streamscale
from benchmarks.race import Entry, Race, Results, timed
from benchmarks.registry import Setup, row
from benchmarks.report import Table, duration, verdict

_WIDTH, _BINS, _SLOTS = 10, 20, 2**18
_PARTS = ["year", "month", "day", "weekday", "hour", "seconds"]
_PAIRS = list(combinations(data.IDS, 2))
_MOST_MEGABYTES = 500
# One pass is Vowpal Wabbit's default, and its default rate is its best of 0.25, 0.5 and 1. With 36
# indicators in a row, our default rate of 0.3 is too high.
_ONE_EPOCH = ["--method", "hash", "--epochs", "1"]
_TUNED = [*_ONE_EPOCH, "--learning-rate", "0.1"]


def _rows(setup: Setup) -> int:
    return setup.size(1_000_000, 2_000)


@row("bins")
def bins(setup: Setup) -> Race:
    """KBinsDiscretizer's fit and transform."""
    from sklearn.preprocessing import KBinsDiscretizer

    X = np.exp(data.standard(_rows(setup), _WIDTH)[0])

    def theirs(name: str, **settings: Any) -> Entry:
        peer = KBinsDiscretizer(_BINS, encode="ordinal", random_state=0, **settings)
        return Entry(name, lambda: peer.fit_transform(X), read, 3, 10)

    def read(numbers: Any) -> Results:
        # An edge is estimated on both sides, so a few values fall into the next bin.
        shares = np.bincount(numbers.astype(np.int64).ravel()) / numbers.size
        return {"shares": shares, "ranks": numbers.reshape(1_000, -1).mean(axis=0) / _BINS}

    return Race(
        f"KBinsDiscretizer fit and transform, {len(X):,} x {_WIDTH}",
        Entry("streamscale", lambda: ss.KBinsDiscretizer(n_bins=_BINS).fit_transform(X), read),
        [theirs("scikit-learn"), theirs("scikit-learn, subsample=None", subsample=None)],
        tolerance=0.005,  # By default, scikit-learn looks at a fifth of the rows.
    )


def _dates(setup: Setup, as_text: bool) -> Race:
    import pandas as pd
    import polars as pl
    import skrub

    seconds = np.random.default_rng(0).integers(1_500_000_000, 1_800_000_000, _rows(setup))
    times = seconds.astype("M8[s]")
    cells = times.astype(str) if as_text else times.astype("M8[us]")
    in_pandas, in_polars = pd.DataFrame({"ts": cells}), pl.DataFrame({"ts": cells})

    def theirs(frame: Any) -> Any:
        column = skrub.ToDatetime().fit_transform(frame["ts"]) if as_text else frame["ts"]
        return skrub.DatetimeEncoder(add_weekday=True).fit_transform(column)

    def read_ours(frame: Any) -> Results:
        # skrub gives float32, and for it Monday is 1.
        parts = {part: frame[f"ts.{part}"].to_numpy(np.float32) for part in _PARTS}
        return parts | {"weekday": parts["weekday"] + 1}

    def read(frame: Any) -> Results:
        return {part: frame[f"ts_{part.replace('seconds', 'total_seconds')}"] for part in _PARTS}

    ours = ss.DatetimeEncoder(parts=_PARTS)
    return Race(
        f"{len(_PARTS)} parts of {len(times):,} dates, from {'text' if as_text else 'timestamps'}",
        Entry("streamscale", lambda: ours.fit_transform(in_pandas), read_ours),
        [
            Entry("skrub on pandas", lambda: theirs(in_pandas), read, 3, 10),
            Entry("skrub on polars", lambda: theirs(in_polars), read, 3, 10),
        ],
    )


@row("dates-text")
def dates_text(setup: Setup) -> Race:
    """DatetimeEncoder on ISO 8601 text."""
    return _dates(setup, as_text=True)


@row("dates-timestamps")
def dates_timestamps(setup: Setup) -> Race:
    """DatetimeEncoder on timestamps."""
    return _dates(setup, as_text=False)


def _ids_as_text(rows: int) -> Any:
    import polars as pl

    return data.id_columns(rows).select(pl.format("id{}", name).alias(name) for name in data.IDS)


@row("hash")
def hashing(setup: Setup) -> Race:
    """FeatureHasher on columns of text."""
    import polars as pl
    from sklearn.feature_extraction import FeatureHasher

    ids = _ids_as_text(_rows(setup))
    frame = ids.to_pandas()
    # This is the input that scikit-learn hashes fastest. Making it is not timed.
    tokens = ids.select(pl.format(f"{name}={{}}", name).alias(name) for name in data.IDS).rows()
    theirs = FeatureHasher(_SLOTS, input_type="string", alternate_sign=False)

    def read(matrix: Any) -> Results:
        """The hashes differ, but equal categories must meet in one column on both sides."""
        totals = np.sort(np.asarray(matrix.sum(axis=0)).ravel()) / len(frame)
        return {"sums": matrix.sum(axis=1), "commonest": totals[-20:]}

    return Race(
        f"FeatureHasher, {len(frame):,} x {len(data.IDS)} ids",
        Entry("streamscale", lambda: ss.FeatureHasher().fit_transform(frame), read),
        [Entry("scikit-learn, from ready tokens", lambda: theirs.transform(tokens), read, 3, 10)],
        tolerance=0.002,  # A rare category may share a column with a common one.
    )


@row("dict-hash")
def dict_hash(setup: Setup) -> Race:
    """FeatureHasher's transform_one."""
    from river.preprocessing import FeatureHasher

    rows = _ids_as_text(setup.size(100_000, 2_000)).to_dicts()

    def entry(name: str, make: Callable[[], Any], must: float | None = None) -> Entry:
        def read(results: list[Any]) -> Results:  # River gives each category a sign.
            return {"sums": np.mean([sum(map(abs, one.values())) for one in results])}

        return Entry(name, lambda: list(map(make().transform_one, rows)), read, must)

    return Race(
        f"FeatureHasher's transform_one, {len(rows):,} rows of {len(data.IDS)} ids",
        entry("streamscale", ss.FeatureHasher),
        [entry("river", lambda: FeatureHasher(_SLOTS, seed=0), must=1)],
        tolerance=0.001,
    )


def _pair_files(setup: Setup, suffix: str) -> list[Any]:
    sizes = _rows(setup), setup.size(100_000, 2_000)
    return [data.file(rows, suffix, "pairs", seed) for seed, rows in enumerate(sizes)]


def _train_crosses(setup: Setup) -> list[object]:
    path, test = _pair_files(setup, "csv")
    crosses = [word for pair in _PAIRS for word in ("--cross", ",".join(pair))]
    output = ["--json", "-o", setup.folder / "model.json"]
    return ["train", path, "--target", "label", "--test", test, *crosses, *output]


@row("crosses")
def crosses(setup: Setup) -> Race:
    """The train command with 28 hashed crosses, as a whole process."""
    import polars as pl
    from sklearn.metrics import roc_auc_score

    command, files = _train_crosses(setup), _pair_files(setup, "vw")
    labels = pl.read_csv(_pair_files(setup, "csv")[1])["label"]
    pairs = [word for pair in _PAIRS for word in ("-q", "".join(pair))]

    def vw() -> str:
        return peer("vw_pairs", *files, setup.folder, *pairs)

    def read(_: str) -> Results:
        return {"auc": roc_auc_score(labels, np.loadtxt(setup.folder / "scores.txt"))}

    return Race(
        f"CSV train, {_rows(setup):,} x {len(data.IDS)} ids, {len(_PAIRS)} crosses, one epoch",
        Entry("streamscale", lambda: streamscale(*command, *_TUNED), json.loads),
        [Entry("Vowpal Wabbit with -q", vw, read, must=1, must_match_accuracy=True)],
        tolerance=0.02,
        outputs=[setup.folder / name for name in ("model.json", "model.vw")],
        metric="auc",
    )


def _costs(setup: Setup, *choices: list[str]) -> Table:
    command, lines = _train_crosses(setup), []
    for flags in choices:
        (setup.folder / "model.json").unlink(missing_ok=True)
        seconds, (peak, printed) = timed(partial(peak_megabytes, *command, *flags))
        name = f"`{' '.join(flags)}`" if flags else "none (one-hot, the optimum)"
        target = verdict(f"under {_MOST_MEGABYTES} MB", peak < _MOST_MEGABYTES, setup.quick)
        auc = f"{json.loads(printed)['auc']:.4f}"
        lines.append([name, duration(seconds), auc, f"{peak:.0f} MB", target])
    title = f"train with {len(_PAIRS)} crosses on {_rows(setup):,} rows, one run each."
    return Table(title, ["further flags", "time", "AUC", "peak", "must reach"], lines)


@row("crosses-memory")
def crosses_memory(setup: Setup) -> Table:
    """The peak memory of that command, and what the default learning rate gives."""
    return _costs(setup, _TUNED, _ONE_EPOCH)


@row("crosses-defaults")
def crosses_defaults(setup: Setup) -> Table:
    """What the optimum and one-hot encoding cost with those crosses. It takes minutes."""
    return _costs(setup, ["--method", "hash"], ["--epochs", "1"], [])
