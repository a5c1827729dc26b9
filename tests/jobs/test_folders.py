"""Folders as input and as output."""

import json
import os
import threading
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamscale as ss
from streamscale.files.writing import writers
from streamscale.jobs import transform
from tests.files.support import cells, labelled, means, refusal, tree, write_tree

DAYS = {"t/day=1/a.csv": "x\n1\n", "t/day=2/a.csv": "x\n2\n", "t/day=10/a.csv": "x\n3\n"}


def test_markers_and_hidden_files_are_skipped(caplog):
    junk = ["_SUCCESS", "day=1/.a.csv.crc", "_temporary/a.csv", ".git/a.csv", "~$a.xlsx"]
    write_tree(DAYS | {f"t/{name}": "x\n99\n" for name in junk})
    write_tree({"t/empty.csv": "", "t/README.md": "About"})
    ss.StandardScaler().fit([{"x": 1}]).save("t/scaler.json")
    os.symlink("..", "t/day=1/loop")
    assert means(ss.fit_file("t")) == {"x": 2}
    assert "Skipped 3 files that cannot hold a table: 't/README.md'" in caplog.text


@pytest.mark.parametrize(
    ("files", "problem"),
    [({"t/_SUCCESS": ""}, "holds no table"), (DAYS | {"t/_delta_log/0.json": "{}"}, "Delta Lake")],
)
def test_a_folder_that_is_no_plain_table_is_refused(files, problem):
    write_tree(files)
    assert problem in refusal("t")


@pytest.mark.parametrize("data", ["t", "t/", "t/*/*.csv", "t/**", list(DAYS)])
def test_a_partition_is_a_column_that_passes_through(data):
    write_tree(DAYS)
    assert means(ss.scale_file(data, "out.csv", ss.MinMaxScaler())) == {"x": 2}
    header, *rows = cells("out.csv")
    assert (header, sorted(rows)) == (["x", "day"], [["0.0", "1"], ["0.5", "2"], ["1.0", "10"]])


def test_a_folder_is_read_in_the_order_of_its_numbers():
    write_tree(DAYS)
    assert pd.concat(ss.read_chunks("t")).day.tolist() == ["1", "2", "10"]


def test_folders_above_the_input_are_no_partitions():
    write_tree({"run=1/t/a.csv": "x\n1\n"})
    for data in "run=1/t", "run=1/t/a.csv", "run=1/*/a.csv":
        assert list(next(ss.read_chunks(data))) == ["x"]


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_partitions_are_unescaped_and_typed(suffix):
    folders = ["the%20town=a%2Fb/n=1", "the%20town=__HIVE_DEFAULT_PARTITION__/n=2", "n=3"]
    text = "x\n2\n" if suffix == "csv" else '{"x": 2}\n'
    write_tree({f"t/{folder}/a.{suffix}": text for folder in folders})
    ss.scale_file("t", "out.jsonl"), ss.scale_file("t", "out.parquet")
    expected = [{"x": 0, "n": n, "the town": "a/b" if n == 1 else None} for n in (3, 2, 1)]
    assert list(map(json.loads, Path("out.jsonl").read_text().splitlines())) == expected
    assert pq.read_table("out.parquet").to_pylist() == expected


def test_a_partition_can_be_a_key_a_category_a_number_or_the_target():
    write_tree({"t/m=1/a.csv": "x\n2\n6\n", "t/m=2/a.csv": "x\n30\n50\n"})
    ss.scale_file("t", "out/", ss.GroupedScaler(by="m"))
    assert set(tree("out").values()) == {"x\n-1.0\n1.0\n"}
    assert not any(
        "m=" in name for name in ss.fit_file("t", ss.Preprocessor()).get_feature_names_out()
    )
    ss.scale_file("t", "out/", ss.OneHotEncoder(columns=["m"]))
    assert tree("out")["m=1/a.csv"] == "x,m=1,m=2\n2,1,0\n6,1,0\n"
    assert means(ss.fit_file("t", columns=["m", "x"])) == {"m": 1.5, "x": 22}
    with pytest.raises(ss.DataError, match="'m' is a partition"):
        ss.scale_file("t", "out/", columns="m")
    labelled(200).to_parquet("p", partition_cols=["label"])
    assert ss.train_file("p", "label", holdout=0.2, epochs=3).accuracy > 0.7


def test_a_partition_that_the_files_hold_too_is_not_scaled():
    write_tree({"t/day=1/a.csv": "day,x\n1,1\n", "t/day=2/a.csv": "day,x\n2,3\n"})
    ss.scale_file("t", "out/")
    assert tree("out") == {"day=1/a.csv": "day,x\n1,-1.0\n", "day=2/a.csv": "day,x\n2,1.0\n"}


@pytest.mark.parametrize("output", ["new/out/", Path("out")])
def test_each_input_has_its_output_in_its_own_format(output):
    write_tree({"t/day=1/a.csv": "x;t\n1,0;u\n", "t/day=2/b.jsonl": '{"x": 3}\n', "t/c.tsv": "x\n"})
    assert ss.transform_file(ss.fit_file("t"), "t", output) == 2
    expected = {"day=1/a.csv": "x;t\n-1,0;u\n", "day=2/b.jsonl": '{"x": 1.0}\n', "c.tsv": "x\n"}
    assert tree(output) == expected


def test_predictions_go_to_a_folder_too():
    labelled(100).assign(day=[1, 2] * 50).to_parquet("t", partition_cols=["day"])
    assert ss.predict_file(ss.train_file("t", "label", epochs=1).model, "t", "out/") == 100
    assert list(pd.read_parquet("out")) == [*"abc", "label", "prediction", "probability", "day"]


@pytest.mark.parametrize(
    ("data", "output", "problem"),
    [
        ("t", "t/", "lies in the input folder"),
        ("t", "t/scaled/", "lies in the input folder"),
        ("t", "t/all.csv", "lies in the input folder"),
        ("t/day=1/a.csv", "t/day=1/", "is also an input"),
        (["a.csv", "a.xlsx"], "out/", "2 of the inputs"),
        ("t", "a.csv/", "a file has that name"),
    ],
)
def test_an_output_that_would_harm_the_input_is_refused(data, output, problem):
    write_tree(DAYS | {"a.csv": "x\n1\n", "a.xlsx": "x\n1\n"})
    before = tree(".")
    with pytest.raises(ss.StreamscaleError, match=problem):
        ss.scale_file(data, output)
    assert tree(".") == before


def test_a_scaler_is_not_saved_under_the_name_of_a_folder():
    write_tree(DAYS)
    with pytest.raises(ss.FileError, match="it is a folder"):
        ss.fit_file("t", output="new/")


def test_an_interrupted_run_leaves_whole_files_and_can_be_repeated(monkeypatch):
    write_tree(DAYS)
    ss.scale_file("t", "whole/")

    def pack(text):
        if b"0.0" in bytes(text):  # The header of the second file is already written.
            raise KeyboardInterrupt
        return text

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setitem(writers._PACKERS, None, pack)
        ss.scale_file("t", "out/", save="s.json")
    written = tree("out")  # The third file may have been finished beside the second.
    assert written.items() <= tree("whole").items()
    assert written.keys() - {"day=10/a.csv"} == {"day=1/a.csv"}
    assert not Path("s.json").exists()
    write_tree({"out/day=2/.a.csv.0123456789ab.tmp": "x\n"})  # A kill leaves such a file.
    ss.scale_file("t", "out/")
    assert tree("out") == tree("whole")


def standardized(values):
    return (values - values.mean()) / values.std(ddof=0)


@pytest.mark.parametrize("index", ["customer_id", ["customer_id", "since"], None])
def test_pandas_reads_back_its_own_data_set(index):
    frame = pd.DataFrame(
        {
            "customer_id": [11, 12, 13, 14],
            "since": pd.date_range("2024-01-31", periods=4, tz="Europe/Vienna"),
            "x": [1.5, 2.5, None, 8],
            "narrow": np.float32([1, 1, 3, 3]),
            "count": pd.array([1, None, 2, 6], "Int64"),
            "visits": pd.array([2**60, None, 3, 4], "Int64"),
            "ok": pd.array([True, None, False, True], "boolean"),
            "size": pd.Categorical(["s", "l", "s", "l"], ["s", "l"], ordered=True),
            "grade": pd.Categorical([1, 2, 1, 2]),
            "day": [1, 1, 2, 2],
            "town": ["São Paulo/SP", "a=b", "São Paulo/SP", "100%"],
        }
    )
    frame = frame.drop(columns="customer_id") if index is None else frame.set_index(index)
    frame.to_parquet("t", partition_cols=["day", "town"])
    scaler = ss.scale_file("t", "out/", exclude="visits")
    assert list(scaler.feature_names_in_) == ["x", "narrow", "count"]
    before = pd.read_parquet("t")
    scaled = {name: standardized(before[name].astype(float)) for name in ("x", "narrow", "count")}
    expected = before.assign(**scaled).astype({"narrow": np.float32})
    pd.testing.assert_frame_equal(pd.read_parquet("out"), expected, rtol=1e-13)
    assert tree("out", read=False) == tree("t", read=False)


def test_an_arrow_table_from_pandas_keeps_its_index():
    frame = pd.DataFrame(
        {"x": [1, 3], "n": pd.array([1, None], "Int64")}, pd.Index([7, 9], name="id")
    )
    table = pa.Table.from_pandas(frame)
    assert list(ss.StandardScaler().fit(table).feature_names_in_) == ["x", "n"]
    result = ss.StandardScaler(columns=["x"]).fit_transform(table).to_pandas()
    pd.testing.assert_frame_equal(result, frame.assign(x=[-1.0, 1.0]))


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_duckdb_reads_back_its_own_data_set(kind):
    database = duckdb.connect()
    database.sql(
        """COPY (SELECT i * 1.5::DOUBLE AS x, i AS id, DATE '2024-01-31' + (i % 2)::INT AS day,
                 ['a b/c', NULL, 'é%'][i % 3 + 1] AS town, i % 2 = 0 AS ok, uuid() AS code,
                 TIMESTAMP '2024-01-31 10:00:00' AS seen, 1.25::DECIMAL(9, 2) AS fee,
                 [i, NULL] AS tags, {'k': i} AS nested, '{"a": 1}'::JSON AS note,
                 TIME '10:30:00' AS clock, TIMESTAMPTZ '2024-01-31 10:00:00Z' AS moment
                 FROM range(12) AS t(i))"""
        f" TO 't' (FORMAT {kind}, PARTITION_BY (day, town))"
    )
    ss.scale_file("t", "out/", exclude=["id", "fee"])

    def read(folder):
        return database.sql(f"FROM read_{kind}('{folder}/**/*.{kind}') ORDER BY id")

    before, after = read("t"), read("out")
    assert (after.columns, after.types) == (before.columns, before.types)
    others = "COLUMNS(* EXCLUDE x)::VARCHAR"
    assert after.select(others).fetchall() == before.select(others).fetchall()
    np.testing.assert_allclose(after.select("x").df().x, standardized(before.select("x").df().x))
    assert tree("out", read=False) == tree("t", read=False)
    towns = pd.concat(ss.read_chunks("t")).sort_values("x").town
    assert towns.fillna("").tolist() == ["a b/c", "", "é%"] * 4


def test_one_partition_at_a_time_keeps_its_place_and_its_key():
    write_tree(DAYS)
    scaler = ss.fit_file("t", ss.GroupedScaler(by="day"))
    for data in "t/day=1", "t/day=2/a.csv":
        ss.transform_file(scaler, data, "out/")
    ss.transform_file(scaler, "t/day=2", "out/day=2/")
    assert tree("out") == {"day=1/a.csv": "x\n0.0\n", "day=2/a.csv": "x\n0.0\n"}


def test_a_glob_passes_over_markers():
    write_tree(DAYS | {"t/_SUCCESS": "", "t/_temporary/a.csv": "x\n99\n"})
    assert means(ss.fit_file("t/*")) == {"x": 2}


def test_scale_takes_a_column_that_only_a_later_file_has():
    write_tree({"t/a.csv": "x\n1\n", "t/b.csv": "x,late\n2,4\n"})
    ss.scale_file("t", "out/", ss.MaxAbsScaler(), save="out/s.json")
    assert [tree("out")[name] for name in ("a.csv", "b.csv")] == ["x\n0.5\n", "x,late\n1.0,1.0\n"]
    write_tree({"j/a.jsonl": '{"x": 1}\n', "j/b.jsonl": '{"x": 2, "late": 4}\n'})
    ss.scale_file("j", "out.jsonl", ss.MaxAbsScaler())
    assert Path("out.jsonl").read_text() == '{"x": 0.5}\n{"x": 1.0, "late": 1.0}\n'
    with pytest.raises(ss.SettingsError, match="both name"):
        ss.scale_file("t", "out/", save="out/a.csv")


def test_pandas_reads_new_names_beside_integer_ones():
    pd.DataFrame([[1.0, 0], [2.0, 1]] * 5).to_parquet("a.parquet")
    ss.predict_file(ss.train_file("a.parquet", "1", epochs=1).model, "a.parquet", "out.parquet")
    assert list(pd.read_parquet("out.parquet")) == ["0", "1", "prediction", "probability"]


def test_an_index_that_is_a_range_is_a_column():
    frame = pd.DataFrame({"x": [1, 3], "t": ["a", "b"]}, pd.RangeIndex(100, 110, 5, name="id"))
    frame.to_parquet("a.parquet", row_group_size=1), frame.to_parquet("b.parquet")
    ss.scale_file("?.parquet", "out.parquet"), ss.scale_file("a.parquet", "out.csv")
    index = pd.read_parquet("out.parquet").index
    assert (index.name, index.tolist()) == ("id", [100, 105] * 2)
    assert cells("out.csv") == [["x", "t", "id"], ["-1.0", "a", "100"], ["1.0", "b", "105"]]


def test_ctrl_c_also_ends_the_file_that_is_written_beside_another(monkeypatch, small_blocks):
    monkeypatch.setenv("STREAMSCALE_THREADS", "2")
    scaler, n_rows = ss.StandardScaler().fit([{"x": 1}, {"x": 3}]), 100_000
    write_tree({f"days/{day}.csv": "x\n" + "1.5\n" * (n_rows if day else 1) for day in range(4)})
    seen, has_begun = [], threading.Event()

    def slowly(apply, part, call=transform._Apply.__call__):
        if part.batch.n_rows == 1:
            assert has_begun.wait(30)
            raise KeyboardInterrupt
        has_begun.set()
        seen.append(part.batch.n_rows)
        time.sleep(0.02)
        return call(apply, part)

    monkeypatch.setattr(transform._Apply, "__call__", slowly)
    with pytest.raises(KeyboardInterrupt):
        ss.scale_file("days", "out/", scaler.freeze())
    assert 0 < sum(seen) < n_rows
    assert not list(Path("out").glob("*"))


def test_files_that_are_written_side_by_side_give_each_note_once(caplog, monkeypatch):
    monkeypatch.setenv("STREAMSCALE_THREADS", "2")
    Path("days").mkdir()
    for day in range(6):
        Path(f"days/{day}.csv").write_text(f"{'X' if day else 'x'},y\n{day},1.5\n{day},2.5\n")
    ss.scale_file("days", "out/")
    assert sum("in place of" in note for note in caplog.messages) == 5
    for day in range(6):
        scaled = pd.read_csv(f"out/{day}.csv").iloc[:, 0].tolist()
        assert scaled == pytest.approx([(day - 2.5) / (35 / 12) ** 0.5] * 2)
