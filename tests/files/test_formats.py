"""Parquet, JSON Lines and archives."""

import datetime
import decimal
import errno
import itertools
import json
import os
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamscale as ss
from streamscale.files.arrow import parquet
from streamscale.files.writing import syncing
from tests.files.support import cells, labelled, means, numbers, refusal, write

NAMES = ["t.csv", "t.csv.gz", "t.csv.zst", "t.jsonl", "t.jsonl.gz", "t.parquet"]


def save(frame, name):
    if "parquet" in name:
        return frame.to_parquet(name)
    text = (
        frame.to_json(orient="records", lines=True) if "json" in name else frame.to_csv(index=False)
    )
    with pa.output_stream(name) as file:
        file.write(text.encode())


def read(name):
    if "parquet" in name:
        return pd.read_parquet(name)
    with pa.input_stream(name) as file:
        text = pa.BufferReader(file.read())
    return pd.read_json(text, lines=True) if "json" in name else pd.read_csv(text)


def lines(records, name="data.jsonl"):
    return write("".join(json.dumps(record) + "\n" for record in records), name)


def records_of(name):
    return list(map(json.loads, Path(name).read_text().splitlines()))


@pytest.mark.parametrize("source", NAMES)
@pytest.mark.parametrize("output", NAMES)
def test_any_format_is_written_as_any_other(source, output, small_blocks):
    frame = pd.DataFrame({"t": ["a", "é,\n"] * 300, "x": [1, 3] * 300, "y": [None, 0.5] * 300})
    save(frame, source)
    assert ss.transform_file(ss.fit_file(source), source, "out" + output) == 600
    pd.testing.assert_frame_equal(
        read("out" + output), frame.assign(x=frame.x - 2, y=frame.y * 0), check_dtype=False
    )


@pytest.mark.parametrize("name", ["t.jsonl", "t.parquet"])
@pytest.mark.parametrize("labels", [("no", "yes"), (0, 1), (False, True)])
def test_train_and_predict_keep_the_type_of_labels(name, labels):
    frame = labelled(200)
    frame["label"] = [labels[label == "yes"] for label in frame.label]
    save(frame, name)
    ss.predict_file(ss.train_file(name, "label", epochs=3).model, name, "out" + name)
    result = read("out" + name)
    assert result.prediction.dtype == result.label.dtype
    assert (result.prediction == result.label).mean() > 0.7


def test_parquet_columns_keep_their_types():
    others = {
        "day": [datetime.date(2024, 1, 31), None],
        "tags": [["a"], []],
        "code": ["1", "2"],
        "kind": pa.array(["u", "v"]).dictionary_encode(),
    }
    price = [decimal.Decimal("0.10"), decimal.Decimal("0.20")]
    table = pa.table(others | {"a.b": pa.array([1, 2], pa.float32()), "price": price})
    pq.write_table(table, "t.parquet")
    scaler = ss.fit_file("t.parquet", ss.MaxAbsScaler())
    ss.transform_file(scaler, "t.parquet", "out.parquet")
    scaled = {"a.b": pa.array([0.5, 1], pa.float32()), "price": [0.5, 1.0]}
    assert pq.read_table("out.parquet").equals(pa.table(others | scaled))


@pytest.mark.parametrize("nested", [{}, {"list": [[1.5]] * 3_000}])
def test_parquet_leaves_only_random_floats_unpacked(nested):
    random = np.random.default_rng(0)
    columns = {"x": random.normal(size=3_000), "few": random.integers(3, size=3_000) / 2}
    columns |= {"a.b": random.normal(size=3_000).astype("f4"), "town": ["Graz", "Linz"] * 1_500}
    pq.write_table(pa.table(columns | nested), "data.parquet")
    ss.scale_file("data.parquet", "out.parquet")
    group = pq.read_metadata("out.parquet").row_group(0)
    chunks = map(group.column, range(group.num_columns))
    unpacked = {chunk.path_in_schema for chunk in chunks if chunk.compression != "SNAPPY"}
    assert unpacked == (set() if nested else {"x", "a.b"})
    x = columns["x"]
    assert pq.read_table("out.parquet")["x"].to_pylist() == pytest.approx((x - x.mean()) / x.std())


def test_many_one_hot_columns_reach_parquet():
    codes = np.random.default_rng(0).permutation(4_500) % 1_500
    write("c,n\n" + "".join(f"k{code},{n}\n" for n, code in enumerate(codes)))
    ss.scale_file("data.csv", "out.parquet", ss.OneHotEncoder(max_categories=1_500))
    frame = pd.read_parquet("out.parquet")
    assert frame.pop("n").tolist() == list(range(4_500))
    assert frame.idxmax(axis=1).tolist() == [f"c=k{code}" for code in codes]
    assert frame.sum(axis=1).eq(1).all()


def test_a_late_cell_still_decides_what_a_parquet_column_holds():
    whole, days = np.arange(200.0) % 7, 45_000.5 + np.arange(200)
    columns = {"shop_id": whole, "user_id": [*whole[1:], 0.5], "date": days}
    pq.write_table(pa.table(columns | {"end_date": [*days[1:], 3.5]}), "data.parquet")
    assert ss.fit_file("data.parquet").columns == ["user_id", "end_date"]


def test_parquet_is_written_as_csv_and_json_lines_with_its_dates_and_categories():
    kinds = pa.array(["u", "v"]).dictionary_encode()
    pq.write_table(
        pa.table({"d": [datetime.date(2024, 1, 31), None], "k": kinds, "x": [1, 3]}), "t.pq"
    )
    for name in ("out.tsv", "out.jsonl"):
        ss.transform_file(ss.fit_file("t.pq"), "t.pq", name)
    assert cells("out.tsv", "\t")[1:] == [["2024-01-31", "u", "-1.0"], ["", "v", "1.0"]]
    assert records_of("out.jsonl")[0] == {"d": "2024-01-31", "k": "u", "x": -1}


def test_json_values_that_are_not_scaled_keep_their_text():
    kept = '"id": 9007199254740993, "deep": {"p": [1.50, null, true]}, "s": "é"'
    write(f'{{"x": 1, {kept}}}\n\n{{"x": null}}\n{{"s": ""}}\n{{"x": 3}}\n', "data.jsonl")
    ss.transform_file(ss.fit_file("data.jsonl"), "data.jsonl", "out.jsonl")
    assert Path("out.jsonl").read_text(encoding="utf-8") == (
        f'{{"x": -1.0, {kept}}}\n{{"x": null}}\n{{"s": ""}}\n{{"x": 1.0}}\n'
    )


@pytest.fixture
def late(small_blocks):
    early = [{"x": 5, "t": "ab"[index % 2]} for index in range(300)]
    return lines([*early, {"y": 2, "t": "a", "u": "p"}, {"y": 4, "t": "b", "u": "q"}, *early])


def test_a_late_key_is_learned_scaled_and_trained_on(late):
    scaler = ss.fit_file(late)
    assert means(scaler) == {"x": 5, "y": 3}
    ss.transform_file(scaler, late, "out.jsonl")
    assert records_of("out.jsonl")[299:301] == [{"x": 0, "t": "b"}, {"y": -1, "t": "a", "u": "p"}]
    model = ss.train_file(late, "t", epochs=1).model
    assert list(model.feature_names_in_) == ["x", "y"]
    assert ss.predict_file(model, late, "out.jsonl") == 602


def test_a_key_that_comes_while_threads_read_ahead_is_learned_from_every_line(small_blocks):
    rows = [{"x": 2 * index} | ({"y": 2 * index} if index >= 1000 else {}) for index in range(3000)]
    path = lines([row | {"z": 7} if row["x"] % 1800 == 1798 else row for row in rows])
    scaler = ss.fit_file(path)
    assert scaler.n_samples_seen_.tolist() == [3000, 3, 2000]
    assert means(scaler) == {"x": 2999, "z": 7, "y": 3999}


def test_a_late_key_can_be_named(late):
    assert means(ss.fit_file(late, columns="y")) == {"y": 3}
    assert means(ss.fit_file([late, late], exclude="y")) == {"x": 5}
    assert means(ss.fit_file([late, late])) == {"x": 5, "y": 3}
    assert "has no column 'z'; it has 'x', 't', 'y', 'u'" in refusal(late, columns="z")


def test_a_late_key_is_never_dropped(late):
    assert pd.concat(ss.read_chunks(late, columns="x")).u.dropna().tolist() == ["p", "q"]
    with pytest.raises(ss.DataError, match="'u' first occurs after the header was written"):
        ss.transform_file(ss.fit_file(late), late, "out.csv")
    ss.transform_file(ss.fit_file(late), late, "out.parquet")
    assert read("out.parquet").u.dropna().tolist() == ["p", "q"]


@pytest.mark.parametrize("line", ['{"x": 1', "[1]", '{"x": "a"}', '{"x": 1e999}', '{"x": [1]}'])
def test_a_bad_json_line_is_an_error_or_is_skipped(line):
    write(f'{{"x": 1}}\n{line}\n{{"x": 3}}\n', "data.jsonl")
    assert refusal("data.jsonl").startswith("data.jsonl, line 2")
    assert numbers("data.jsonl", skip_bad_rows=True) == {"x": [1, 3]}


def test_of_a_key_that_occurs_twice_the_last_counts():
    assert numbers(write('{"x": 1, "x": 2}\n', "data.jsonl")) == {"x": [2]}


def test_flags_for_commas_cannot_misread_json_numbers():
    with pytest.raises(ss.SettingsError, match="decimal mark"):
        ss.fit_file(lines([{"x": 1.395}]), thousands=".")


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_is_read_like_lines(indent, small_blocks):
    records = [{"x": n, "t": 'a"],\\', "in": [{"k": [n]}, {}]} for n in range(500)]
    text = json.dumps(records, indent=indent)
    ss.scale_file(write(text, "data.json"), "out.jsonl", ss.MinMaxScaler(feature_range=(0, 499)))
    assert records_of("out.jsonl") == [one | {"x": pytest.approx(one["x"])} for one in records]
    assert "is cut off" in refusal(write(text[:-1], "data.json"))
    assert "goes on after its end" in refusal(write(text * 2, "data.json"))
    assert "record 2, column 'x'" in refusal(write('[{"x": 1}, {"x": "a"}]', "data.json"))


def test_a_line_that_starts_with_a_bracket_is_no_array():
    log = write('[INFO] started\n{"x": 1}\n', "log.jsonl")
    assert "line 1: '[INFO] started' is not a JSON record" in refusal(log)
    assert numbers(log, skip_bad_rows=True) == {"x": [1]}


def test_a_number_for_missing_matches_in_a_float32_column():
    pq.write_table(pa.table({"x": pa.array([1, -999.9, 3], pa.float32())}), "t.pq")
    assert numbers("t.pq", na=-999.9) == {"x": [1, None, 3]}


def test_long_integers_in_parquet_are_ids():
    pq.write_table(pa.table({"id": [2**60 + 1, 5], "x": [1, 3]}), "t.pq")
    assert means(ss.fit_file("t.pq")) == {"x": 2}


def test_a_parquet_column_that_is_empty_in_the_first_file_is_learned():
    pq.write_table(pa.table({"x": pa.nulls(2), "y": [5, 5]}), "a.pq")
    pq.write_table(pa.table({"x": [1.0, 3.0], "y": [5, 5]}), "b.pq")
    assert means(ss.fit_file("*.pq")) == {"x": 2, "y": 5}


@pytest.mark.parametrize("flag", ["skip_rows", "skip_footer", "skip_after_header"])
def test_flags_that_parquet_would_ignore_are_refused(flag):
    pq.write_table(pa.table({"x": [1, 3]}), "t.pq")
    with pytest.raises(ss.SettingsError, match="does not apply"):
        ss.fit_file("t.pq", **{flag: 1})


@pytest.mark.parametrize(
    ("data", "reading"),
    [("t.csv", {"sheet": "A"}), ("t.pq", {"delimiter": ";"}), ("t.jsonl", {"no_header": True})],
)
def test_a_flag_that_applies_to_none_of_the_files_is_refused(data, reading):
    pq.write_table(pa.table({"x": [1]}), "t.pq")
    write("x\n2\n", "t.csv"), write('{"x": 6}\n', "t.jsonl")
    scaler = ss.fit_file("t.*", delimiter=";")
    with pytest.raises(ss.SettingsError, match="does not apply"):
        ss.fit_file(data, **reading)
    with pytest.raises(ss.SettingsError, match="does not apply"):
        ss.transform_file(scaler, data, "out.csv", **reading)


def test_a_flipped_bit_in_a_page_with_a_checksum_is_an_error():
    table = pa.table({"x": [float(index) for index in range(1000)]})
    plain = {"compression": "none", "use_dictionary": False}
    pq.write_table(table, "t.pq", write_page_checksum=True, **plain)
    data = bytearray(Path("t.pq").read_bytes())
    data[4000] ^= 1
    assert "the file is damaged" in refusal(write(bytes(data), "t.pq"))


@pytest.mark.parametrize("lacking", ["a.jsonl", "b.jsonl"])
@pytest.mark.parametrize("columns", [None, ["x", "y"]])
def test_json_lines_files_count_as_joined(lacking, columns):
    for name in "a.jsonl", "b.jsonl":
        lines([{"x": 1}] if name == lacking else [{"x": 3, "y": 4, "t": "u"}], name)
    scaler = ss.fit_file("?.jsonl", columns=columns)
    assert means(scaler) == {"x": 2, "y": 4}
    for output in "out.csv", "out.parquet", "out.jsonl":
        ss.transform_file(scaler, "?.jsonl", output)
        written = read(output).sort_values("x").astype(object).fillna(9).to_dict("list")
        assert written == {"x": [-1, 1], "y": [9, 0], "t": [9, "u"]}
    assert "none of a.jsonl, b.jsonl has a column 'z'" in refusal("?.jsonl", columns="z")


def test_files_of_records_without_keys_are_no_copies_of_each_other():
    lines([{"x": 1}, {"x": 3}], "a.jsonl"), lines([{}], "b.jsonl"), lines([{}], "c.jsonl")
    assert means(ss.fit_file("?.jsonl")) == means(ss.fit_file(["b.jsonl", "a.jsonl"])) == {"x": 2}


def test_long_decimals_keep_their_digits():
    text = "1" * 45 + ".50"
    long = pa.array([decimal.Decimal(text)], pa.decimal256(50, 2))
    pq.write_table(pa.table({"x": [1], "long": long}), "t.pq")
    ss.transform_file(ss.fit_file("t.pq", columns="x"), "t.pq", "out.csv")
    assert cells("out.csv")[1] == ["0.0", text]


def test_a_feature_under_a_second_spelling_is_not_left_unscaled():
    assert "line 2 spells 'x' as 'X'" in refusal(lines([{"x": 1}, {"X": 3}]), columns="x")
    assert numbers(lines([{"x": 1, "X": 3}]), columns="x") == {"x": [1]}


@pytest.mark.parametrize("name", ["out.xlsx", "out.csv.zip", "OUT.H5", "o.parqet", "o.parquet.gz"])
def test_no_output_has_a_name_that_lies(name):
    with pytest.raises(ss.SettingsError, match="cannot write the format of"):
        ss.transform_file(ss.fit_file(write("x\n2\n")), "data.csv", name)
    assert not Path(name).exists()


def test_parquet_files_that_differ_in_type_are_refused_by_column():
    pq.write_table(pa.table({"x": [1], "t": ["a"]}), "a.pq")
    pq.write_table(pa.table({"x": [3], "t": [True]}), "b.pq")
    with pytest.raises(ss.DataError, match="column 't' has the types 'string', 'bool'"):
        ss.transform_file(ss.fit_file("?.pq"), "?.pq", "out.parquet")


def test_a_change_of_encoding_gets_a_note(caplog):
    write("x,t\n2,é\n".encode("latin-1"))
    ss.transform_file(ss.fit_file("data.csv", encoding="latin-1"), "data.csv", "o", encoding="l1")
    assert cells("o")[1] == ["0.0", "é"]
    assert "The output is UTF-8" in caplog.text


@pytest.mark.parametrize("labels", [("\N{MINUS SIGN}1", "1"), ("-1.000e+00", "1.000e+00")])
def test_labels_are_numbers_in_any_format(labels):
    write("x,y\n1,{}\n5,{}\n".format(*labels))
    assert ss.train_file("data.csv", "y", epochs=1).model.classes_.tolist() == [-1, 1]


def test_a_sync_that_fails_only_once_during_the_writing_fails_the_job(small_blocks, monkeypatch):
    calls = itertools.count()

    def fsync(descriptor):
        if next(calls) == 0:
            assert threading.current_thread() is not threading.main_thread()
            raise OSError(errno.EIO, "Input/output error")

    labelled(5000).to_csv("data.csv", index=False)
    monkeypatch.setattr(syncing, "_BYTES_A_SYNC", 1)
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(ss.FileError, match=r"out\.csv: Input/output error"):
        ss.scale_file("data.csv", write("earlier", "out.csv"))
    assert Path("out.csv").read_text() == "earlier"


def test_half_of_a_character_in_json_is_shown_as_it_is_written():
    write('{"x": 1, "s": "cut \\ud83d"}\n', "data.jsonl")
    with pytest.raises(ss.DataError, match=r"'s' holds broken text, since '\\ud83d' is only half"):
        ss.scale_file("data.jsonl", "out.csv")


def test_damage_in_a_large_parquet_file_is_placed_by_the_rows_that_were_decoded(monkeypatch):
    monkeypatch.setattr(parquet, "_BATCH_BYTES", 8000)
    table = pa.table({"x": [float(index) for index in range(5000)]})
    pq.write_table(table, "data.parquet", row_group_size=1000, use_dictionary=False)
    with open("data.parquet", "r+b") as file:
        file.seek(pq.read_metadata("data.parquet").row_group(4).column(0).data_page_offset)
        file.write(bytes(40))
    assert "row 4001 or later: the file is damaged" in refusal("data.parquet")
