"""The commands on each file format, as whole processes, beside a polars streaming job."""

import json
from pathlib import Path

import streamscale as ss
from benchmarks import data, moments
from benchmarks.processes import peer, streamscale
from benchmarks.race import Entry, Race, Results
from benchmarks.registry import Setup, row

_POLARS = "polars streaming"
_ROWS_COMPARED = 100_000


def _ends(output: Path) -> Results:
    """Return the number of rows, and every cell of the first and the last of them."""
    import polars as pl

    scan = {".csv": pl.scan_csv, ".jsonl": pl.scan_ndjson, ".parquet": pl.scan_parquet}
    frame = scan[output.suffix](output).collect()
    ends = pl.concat([frame.head(_ROWS_COMPARED), frame.tail(_ROWS_COMPARED)], rechunk=True)
    return {"rows": len(frame)} | {
        name: column.to_numpy() for name, column in ends.to_dict().items()
    }


def _scale(work: str, path: Path, folder: Path, must: float, aim: float, *flags: str) -> Race:
    ours, theirs = folder / f"ours{path.suffix}", folder / f"theirs{path.suffix}"
    command = "scale", path, "--exclude", "label", *flags, "-o", ours
    return Race(
        work,
        Entry("streamscale", lambda: streamscale(*command), lambda _: _ends(ours)),
        [
            Entry(
                _POLARS,
                lambda: peer("polars_scale", path, theirs),
                lambda _: _ends(theirs),
                must,
                aim,
            )
        ],
        outputs=[ours, theirs],
    )


@row("scale-csv")
def scale_csv(setup: Setup) -> Race:
    """The scale command on CSV with four decimals."""
    path = data.csv_file(rows := setup.size(1_000_000, 20_000))
    return _scale(f"scale, CSV with 4 decimals, {rows:,} x 30", path, setup.folder, 1.5, 2.5)


@row("scale-csv-long")
def scale_csv_long(setup: Setup) -> Race:
    """The scale command on CSV with every digit of a float."""
    path = data.file(rows := setup.size(1_000_000, 20_000), "csv", "long")
    return _scale(f"scale, CSV with 17 digits, {rows:,} x 30", path, setup.folder, 1.3, 2)


@row("scale-onehot")
def scale_onehot(setup: Setup) -> Race:
    """The scale command on CSV with numbers and categories."""
    path = data.csv_file(rows := setup.size(1_000_000, 20_000), mixed=True)
    work = f"scale --method onehot, CSV, {rows:,} x 20, half text"
    return _scale(work, path, setup.folder, 1, 1.5, "--method", "onehot")


@row("scale-onehot-jsonl")
def scale_onehot_jsonl(setup: Setup) -> Race:
    """The scale command on JSON Lines with numbers and categories. A row grows to about 5 kB."""
    path = data.file(rows := setup.size(1_000_000, 5_000), "jsonl", "mixed")
    work = f"scale --method onehot, JSON Lines, {rows:,} x 20, half text"
    return _scale(work, path, setup.folder, 1, 1.5, "--method", "onehot")


@row("scale-jsonl")
def scale_jsonl(setup: Setup) -> Race:
    """The scale command on JSON Lines."""
    path = data.file(rows := setup.size(1_000_000, 20_000), "jsonl")
    return _scale(f"scale, JSON Lines with 4 decimals, {rows:,} x 30", path, setup.folder, 0.7, 1.2)


@row("jsonl-fit")
def jsonl_fit(setup: Setup) -> Race:
    """The fit command on JSON Lines."""
    path, saved = data.file(rows := setup.size(1_000_000, 20_000), "jsonl"), setup.folder / "s.json"
    return Race(
        f"fit, JSON Lines with 4 decimals, {rows:,} x 30",
        Entry(
            "streamscale",
            lambda: streamscale("fit", path, "--exclude", "label", "-o", saved),
            lambda _: moments.of_streamscale(ss.load(saved)),
        ),
        [Entry(_POLARS, lambda: peer("polars_scale", path), json.loads, must=1.3, aim=2)],
    )
