"""Frames, Arrow streams and chunks as the data of the file functions."""

import io
import sqlite3
import tempfile
from pathlib import Path
from types import SimpleNamespace

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
from scipy import sparse

import streamscale as ss
from streamscale.files.locations import chunks
from tests.files.support import labelled, means, refusal

FRAME = labelled(3000).assign(
    town=lambda rows: np.where(rows.a > 0.5, "Graz", "Linz"), user_id=np.arange(3000) * 7 % 3001
)
PIECES = [FRAME[start : start + 700] for start in range(0, 3000, 700)]


def from_sqlite():
    FRAME.to_sql("t", connection := sqlite3.connect(":memory:"), index=False)
    return pd.read_sql("select * from t", connection, chunksize=700)


SOURCES = {
    "pandas": lambda: FRAME,
    "polars": lambda: pl.from_pandas(FRAME).with_columns(pl.col("town").cast(pl.Categorical)),
    "lazy": lambda: pl.scan_parquet("all.parquet"),
    "table": lambda: pa.table(FRAME),
    "reader": lambda: pa.table(FRAME).to_reader(500),
    "dataset": lambda: pa.dataset.dataset("all.parquet"),
    "duckdb": lambda: duckdb.connect().sql("select * from 'all.parquet'"),
    "list": lambda: PIECES,
    "generator": lambda: (
        piece[piece.columns[:: 1 - 2 * (n % 2)]] for n, piece in enumerate(PIECES)
    ),
    "sqlite": from_sqlite,
    "columns": lambda: FRAME.to_dict("list"),
    "dicts": lambda: FRAME.to_dict("records"),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_every_source_gives_what_its_parquet_file_gives(source, monkeypatch):
    monkeypatch.setattr(chunks, "_BATCH_BYTES", 50_000)
    FRAME.to_parquet("all.parquet")
    numbers = FRAME[list("abc")]
    assert means(ss.fit_file(source())) == pytest.approx(numbers.mean().to_dict(), rel=1e-12)
    expected = FRAME.assign(**(numbers - numbers.mean()) / numbers.std(ddof=0))
    for output, read in ("z.csv", pd.read_csv), ("z.parquet", pd.read_parquet):
        ss.scale_file(source(), output)
        pd.testing.assert_frame_equal(read(output).astype(expected.dtypes), expected, atol=1e-11)
    ours, theirs = (ss.train_file(data, "label").model for data in (source(), "all.parquet"))
    np.testing.assert_allclose(ours.w, theirs.w, atol=1e-6)
    assert ss.predict_file(ours, source(), "p.jsonl") == 3000
    assert ss.evaluate_file(ours, source()).accuracy == (ours.predict(FRAME) == FRAME.label).mean()
    assert list(pd.concat(ss.read_chunks(source())).town) == list(FRAME.town)


def test_only_what_is_read_once_and_needed_twice_is_spooled(monkeypatch):
    spools = []

    def spool(**place):
        spools.append(place)
        return tempfile.TemporaryFile(**place)

    monkeypatch.setattr(chunks, "tempfile", SimpleNamespace(TemporaryFile=spool))
    ss.transform_file(ss.fit_file(iter(PIECES)), iter(PIECES), "z.csv")
    ss.scale_file(FRAME, "z.parquet"), ss.scale_file(FRAME, "z.parquet", online=True)
    ss.scale_file(iter(PIECES), "z.csv", online=True)
    assert spools == []
    ss.scale_file(iter(PIECES), "z.csv", spool_dir=".")
    assert spools == [{"dir": "."}]


@pytest.mark.parametrize("n_first", [3, 3000])
def test_types_may_differ_between_the_chunks_of_pandas(n_first):
    text = "x,late,word,user_id\n" + "2,,,7\n" * n_first + "4.5,8,u,\n3,10,v,9\n"

    def read():
        return pd.read_csv(io.StringIO(text), chunksize=n_first)

    expected = {"x": (2 * n_first + 7.5) / (n_first + 2), "late": 9}
    scaler = ss.fit_file(read())
    assert means(scaler) == pytest.approx(expected)
    ss.scale_file(read(), "a.parquet"), ss.transform_file(scaler, read(), "b.parquet")
    ss.transform_file(scaler, read(), "c.csv")
    for result in pd.read_parquet("a.parquet"), pd.read_parquet("b.parquet"), pd.read_csv("c.csv"):
        assert result.tail(2).fillna(0)[["late", "word", "user_id"]].values.tolist() == [
            [-1, "u", 0],
            [1, "v", 9],
        ]


def test_an_index_passes_through_and_an_array_has_numbered_columns():
    for index in pd.RangeIndex(5, 7, name="n"), pd.Index([5, 6], name="n"):
        ss.scale_file(pd.DataFrame({"x": [2, 4]}, index), "z.csv")
        assert Path("z.csv").read_text() == "x,n\n-1.0,5\n1.0,6\n"
    assert means(ss.fit_file([np.array([[2.0, 4.0]])] * 2)) == {"column_1": 2, "column_2": 4}
    ss.transform_file(ss.Preprocessor().fit(X := np.array([[2.5], [4.5]])), X, "z.csv")
    assert Path("z.csv").read_text() == "-1.0\n1.0\n"


def test_a_series_of_paths_is_still_a_list_of_files():
    FRAME.to_csv("a.csv", index=False)
    for paths in pd.Series(["a.csv"]), np.array(["a.csv"]), Path().glob("*.csv"):
        assert ss.fit_file(paths).n_samples_seen_[0] == 3000


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        ([{"x": [2.0]}, {"y": [2.0]}], "chunk 2: only some chunks have 'x', 'y'"),
        ([{"x": [2.0]}, {"x": ["a"]}], "column 'x' is double in one chunk and string in another"),
        ([{"x": [2.0] * 2000}, {"x": ["a"]}], "column 'x' is double in one chunk and string in"),
        (pd.DataFrame({"x": [2.0, "a"]}), "Conversion failed for column x"),
        (pd.DataFrame({"x": [2.0, np.inf]}), "the DataFrame, row 2, column 'x'"),
        (pd.DataFrame({"x": []}), "there are no rows"),
        ([2.0, 3.0], "a chunk must be a frame"),
        (np.ones((2, 2, 2)), "a dense array with two axes"),
        (sparse.csr_array(np.eye(2)), "a dense array with two axes"),
        (pd.DataFrame([[2.5, 3.5]], columns=["x", "x"]), "Duplicate column names"),
    ],
)
def test_bad_data_is_named(data, problem):
    assert problem in refusal(data)


def test_what_needs_files_is_refused():
    for call in (
        lambda: ss.scale_file(FRAME, "z/"),
        lambda: ss.fit_file(FRAME, output="s.json", incremental=True),
        lambda: ss.fit_file(FRAME, skip_rows=1),
        lambda: ss.fit_file(FRAME, delimiter=";"),
        lambda: ss.train_file(FRAME, "label", test=FRAME),
        lambda: ss.fit_file(3),
        lambda: ss.fit_file(io.StringIO("x\n2\n")),
    ):
        with pytest.raises(ss.SettingsError):
            call()
    assert not list(Path().iterdir())


def test_chunks_may_share_one_buffer_or_be_filtered():
    def refilled(buffer):
        for value in range(4):
            buffer[:] = value + 0.5
            yield {"x": buffer}

    assert means(ss.fit_file(refilled(np.empty(5)))) == {"x": 2}
    ss.scale_file((piece[piece.index != 703] for piece in PIECES), "z.csv")
    assert pd.read_csv("z.csv").shape == (2999, 6)


def test_odd_types_pass_through_as_from_parquet():
    frame = pd.DataFrame({"x": [2.0, 4.0], "k": pd.Categorical([3, 7])})
    scaler = ss.StandardScaler().fit(frame.astype(float))
    ss.transform_file(scaler, frame, "z.csv")
    assert Path("z.csv").read_text() == "x,k\n-1.0,-1.0\n1.0,1.0\n"
    nested = {"x": [2.0, 4.0], "list": [["a"], []], "struct": [{"t": "b"}, {"t": "c"}]}
    ss.scale_file(pl.DataFrame(nested), "z.parquet")
    result = pd.read_parquet("z.parquet")
    assert (list(map(list, result["list"])), list(result.struct)) == ([["a"], []], nested["struct"])


def test_a_source_that_fails_is_not_taken_for_the_output():
    def failing():
        yield FRAME
        raise ConnectionResetError("the database has gone")

    with pytest.raises(ss.FileError, match="cannot read the data: the database has gone"):
        ss.transform_file(ss.fit_file(FRAME), failing(), "z.csv")
    assert not list(Path().iterdir())


def test_a_data_set_keeps_its_partitions_and_its_filter():
    FRAME.to_parquet("t", partition_cols=["town"], index=False, row_group_size=500)
    whole = pa.dataset.dataset("t", partitioning="hive")
    assert dict(pd.concat(ss.read_chunks(whole)).town.value_counts()) == dict(
        FRAME.town.value_counts()
    )
    in_graz = ss.fit_file(whole.filter(pa.dataset.field("town") == "Graz"))
    assert means(in_graz)["a"] == pytest.approx(FRAME.a[FRAME.town == "Graz"].mean())
