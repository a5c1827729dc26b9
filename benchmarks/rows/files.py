"""The commands on files, as whole processes."""

import json
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import streamscale as ss
from benchmarks import data, moments
from benchmarks.processes import peer, python, streamscale
from benchmarks.race import Entry, Race, Results
from benchmarks.registry import Setup, row

_PANDAS, _POLARS = "pandas chunks with scikit-learn", "polars streaming"


@row("csv-fit")
def csv_fit(setup: Setup) -> Race:
    """The fit command."""
    rows = setup.size(3_000_000, 20_000)
    path, saved = data.csv_file(rows), setup.folder / "scaler.json"
    return Race(
        f"CSV fit, {rows:,} x {data.WIDTH}",
        Entry(
            "streamscale",
            lambda: streamscale("fit", path, "--exclude", "label", "-o", saved),
            lambda _: moments.of_streamscale(ss.load(saved)),
        ),
        [
            Entry(_PANDAS, lambda: peer("pandas_scale", path), json.loads, must=1.5),
            Entry(_POLARS, lambda: peer("polars_scale", path), json.loads, aim=1),
        ],
    )


@row("csv-transform")
def csv_transform(setup: Setup) -> Race:
    """The fit command, then the transform command."""
    import polars as pl

    rows = setup.size(1_000_000, 20_000)
    path, saved = data.csv_file(rows), setup.folder / "scaler.json"

    def ours() -> Path:
        output = setup.folder / "ours.csv"
        streamscale("fit", path, "--exclude", "label", "-o", saved)
        streamscale("transform", saved, path, "-o", output)
        return output

    def theirs(script: str) -> Path:
        output = setup.folder / f"{script}.csv"
        peer(script, path, output)
        return output

    def read(output: Path) -> Results:
        return pl.read_csv(output).to_dict()

    return Race(
        f"CSV fit and transform, {rows:,} x {data.WIDTH}",
        Entry("streamscale", ours, read),
        [
            Entry(_PANDAS, lambda: theirs("pandas_scale"), read, must=8, aim=15, slow=True),
            Entry(_POLARS, lambda: theirs("polars_scale"), read, aim=1),
        ],
        outputs=[setup.folder / f"{name}.csv" for name in ("ours", "pandas_scale", "polars_scale")],
    )


@row("scale-parquet")
def scale_parquet(setup: Setup) -> Race:
    """The scale command on Parquet, which packs no random floats, and waits for the disk."""
    import polars as pl

    path = data.file(rows := setup.size(5_000_000, 20_000), "parquet", "long")
    output = setup.folder / "scaled.parquet"

    def read(_: object) -> Results:
        frame = pl.read_parquet(output)
        ends = pl.concat([frame.head(100_000), frame.tail(100_000)], rechunk=True)
        return {"rows": len(frame)} | {name: ends[name].to_numpy() for name in ends.columns}

    def polars(name: str, *arguments: str, **targets: Any) -> Entry:
        run = partial(peer, "polars_parquet", path, output, *arguments)
        return Entry(f"{_POLARS}, {name}", run, read, **targets)

    ours = partial(streamscale, "scale", path, "--exclude", "label", "-o", output)
    return Race(
        f"scale, Parquet, {rows:,} x {data.WIDTH}",
        Entry("streamscale", ours, read),
        [
            polars("Snappy", "snappy", must=1.1, aim=1.5),
            polars("uncompressed", "uncompressed"),
            polars("uncompressed and synced", "uncompressed", "sync"),
        ],
        outputs=[output],
    )


@row("csv-train")
def csv_train(setup: Setup) -> Race:
    """The train command, scored on the same test rows as its peers."""
    rows, test_rows, epochs = setup.size(1_000_000, 20_000), setup.size(100_000, 10_000), 5
    path, test = data.csv_file(rows), data.csv_file(test_rows, seed=1)
    vw_files = data.vw_file(rows), data.vw_file(test_rows, seed=1)
    flags = ["--target", "label", "--test", test, "--json"]
    targets = {"must": 3, "aim": 6, "must_match_accuracy": True}

    def ours() -> str:
        return streamscale("train", path, *flags, "-o", setup.folder / "model.json")

    def pandas() -> str:
        return peer("pandas_train", path, test, epochs)

    def vw() -> str:
        return peer("vw_train", *vw_files, epochs, setup.folder)

    return Race(
        f"CSV train, {rows:,} x {data.WIDTH}; the peers run {epochs} epochs",
        Entry("streamscale", ours, json.loads),
        [
            Entry(_PANDAS, pandas, json.loads, slow=True, **targets),
            Entry("Vowpal Wabbit with its cache", vw, json.loads, **targets),
        ],
        tolerance=0.02,
    )


@row("csv-train-mixed")
def csv_train_mixed(setup: Setup) -> Race:
    """The train command on numbers and categories."""
    rows, test_rows, epochs = setup.size(1_000_000, 20_000), setup.size(100_000, 10_000), 5
    path, test = data.csv_file(rows, mixed=True), data.csv_file(test_rows, 1, mixed=True)
    vw_files = data.vw_file(rows, mixed=True), data.vw_file(test_rows, 1, mixed=True)
    flags = ["--target", "label", "--test", test]

    def ours() -> str:
        return streamscale("train", path, *flags, "--json", "-o", setup.folder / "model.json")

    def vw() -> str:
        return peer("vw_train", *vw_files, epochs, setup.folder)

    return Race(
        f"CSV train, {rows:,} x 20, half text; the peer runs {epochs} epochs",
        Entry("streamscale", ours, json.loads),
        [Entry("Vowpal Wabbit with its cache", vw, json.loads, 2, must_match_accuracy=True)],
        tolerance=0.02,
    )


def _start(work: str, arguments: list[object], statement: str) -> Race:
    return Race(
        work,
        Entry("streamscale", lambda: streamscale(*arguments), None),
        [Entry(f"`{statement}`", lambda: python("-c", statement), None, must=1, aim=2)],
    )


@row("start-help")
def start_help(setup: Setup) -> Race:
    """streamscale --help, beside importing pandas."""
    return _start("`streamscale --help`", ["--help"], "import pandas")


@row("start-first")
def start_first(setup: Setup) -> Race:
    """A first fit, beside importing scikit-learn's scalers."""

    def fit() -> str:
        cache, saved = tempfile.mkdtemp(dir=setup.folder), setup.folder / "scaler.json"
        return streamscale("fit", data.EXAMPLE, "-o", saved, NUMBA_CACHE_DIR=cache)

    statement = "import sklearn.preprocessing"
    return Race(
        "first fit on the example file, with an empty kernel cache",
        Entry("streamscale", fit, None),
        [Entry(f"`{statement}`", lambda: python("-c", statement), None, must=0.5, aim=1)],
    )


@row("start-train")
def start_train(setup: Setup) -> Race:
    """A first train, beside the same command once its kernels are compiled."""
    words = "train", data.EXAMPLE, "--target", "diagnosis", "--holdout", 0.2, "--json"
    train = partial(streamscale, *words, "-o", setup.folder / "model.json")
    filled = {"NUMBA_CACHE_DIR": str(setup.folder / "filled")}
    compiling = "from streamscale import cli; from streamscale.native import startup as s; "
    python("-c", compiling + "s.always_compile(); cli.main()", *words, **filled)

    def loss(printed: str) -> Results:
        return {"log_loss": json.loads(printed)["log_loss"]}

    def first() -> str:
        return train(NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=setup.folder))

    return Race(
        "first train on the example file, with an empty kernel cache",
        Entry("streamscale", first, loss),
        [Entry("the same with machine code", partial(train, **filled), loss, 0.3, 1)],
    )


@row("start-fit")
def start_fit(setup: Setup) -> Race:
    """A warm fit on the example file, beside importing scikit-learn's scalers."""
    arguments = ["fit", data.EXAMPLE, "-o", setup.folder / "scaler.json"]
    return _start("fit on the example file, warm", arguments, "import sklearn.preprocessing")
