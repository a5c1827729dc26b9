"""The types and the columns of what is written."""

import datetime
import json
import multiprocessing
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamscale as ss
from streamscale.files.writing import row_text
from streamscale.table.outputs import dropped
from tests.files.support import cells, numbers, write

DAY = datetime.date(2024, 1, 31)
TYPED = {
    "integers": (["1", " -20 ", ""], [1, -20, None]),
    "long integers": (["9007199254740993"], [9007199254740993]),
    "floats": (["1", "-0.5", "0.30000000000000004", "1e-05"], [1, -0.5, 0.1 + 0.2, 1e-5]),
    "booleans": (["True", "false", ""], [True, False, None]),
    "dates": (["2024-01-31", ""], [DAY, None]),
    "times": (["2024-01-31 10:30:00.5"], [datetime.datetime(2024, 1, 31, 10, 30, 0, 500_000)]),
    "UTC": (
        ["2024-01-31T10:30:00Z"],
        [datetime.datetime(2024, 1, 31, 10, 30, tzinfo=datetime.UTC)],
    ),
}
KEPT = {
    "zero-padded": ["12", "007"],
    "telephone": ["+4312345"],
    "too long": ["123456789012345678901"],
    "too exact": ["0.12345678901234567891"],
    "a version": ["1.10"],
    "words for missing": ["1", "NA", "?"],
    "codes": ["12E3", "5"],
    "no such day": ["2024-02-31"],
    "day or month first": ["01/02/2024"],
    "an offset": ["2024-01-31T10:30:00+05:30"],
    "a late word": ["1"] * 3000 + ["n.a."],
    "a country": ["NA", "DE"],
    "empty": ["", ""],
}


def passed_through(texts, output, **arguments):
    write("x,t\n" + "".join(f"1,{text}\n" for text in texts))
    ss.scale_file("data.csv", output, columns="x", **arguments)
    if output.endswith("parquet"):
        return pq.read_table(output)["t"].to_pylist()
    return [json.loads(line)["t"] for line in Path(output).read_text().splitlines()]


@pytest.mark.parametrize("kind", TYPED)
def test_a_column_gets_the_type_that_keeps_its_meaning(kind):
    texts, values = TYPED[kind]
    assert passed_through(texts, "out.parquet") == values
    is_text_in_json = kind in ("long integers", "dates", "times", "UTC")
    assert passed_through(texts, "out.jsonl") == (texts if is_text_in_json else values)
    assert passed_through(texts, "out.parquet", infer_types=False) == texts


@pytest.mark.parametrize("kind", KEPT)
def test_a_column_stays_text_if_one_cell_would_change(kind, small_blocks):
    assert passed_through(KEPT[kind], "out.parquet") == KEPT[kind]


def test_types_follow_the_decimal_mark_all_files_and_only_the_rows_that_are_kept(caplog):
    (
        write("x;a;b;c\nkg;m;m;m\n1,5;2,5;1.395;1\n2;3;1;1\n", "1.csv"),
        write("c,b,a,x\nu,1,4.5,1\n", "2.csv"),
    )
    ss.scale_file("?.csv", "out.parquet", columns="x", skip_bad_rows=True)
    expected = {"a": [2.5, 3, 4.5], "b": ["1.395", "1", "1"], "c": ["1", "1", "u"]}
    assert pq.read_table("out.parquet").drop(["x"]).to_pydict() == expected
    assert caplog.text.count("skipped 1 bad row") == 1


def test_every_job_infers_types_by_default():
    write("x,id,y\n1,7,a\n2,8,b\n")
    scaler = ss.scale_file("data.csv", "scale.parquet", columns="x")
    ss.transform_file(scaler, "data.csv", "transform.parquet")
    model = ss.train_file("data.csv", "y", columns="x", epochs=1).model
    ss.predict_file(model, "data.csv", "predict.parquet")
    for job in "scale", "transform", "predict":
        assert pq.read_table(f"{job}.parquet")["id"].to_pylist() == [7, 8]


@pytest.mark.parametrize(
    ("source", "text", "output", "expected"),
    [
        ("a.csv", "x,t\n2,a b\n", "o.tsv", "x\tt\n0.0\ta b\n"),
        ("a.tsv", "x\tt\n2\ta,b\n", "o.csv", 'x,t\n0.0,"a,b"\n'),
        ("a.csv", "x;t\n1,5;a\n", "o.csv", "x;t\n0,0;a\n"),
        ("a.csv", 'x,t\n"1,5",a\n', "o.txt", 'x,t\n"0,0",a\n'),
        ("a.log", "\ufeffx,t\n2,é\n", "o.log", "\ufeffx,t\n0.0,é\n"),
    ],
)
def test_text_has_the_form_that_its_name_or_else_its_input_has(source, text, output, expected):
    ss.scale_file(write(text, source), output)
    assert Path(output).read_text(encoding="utf-8") == expected


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ("X", ["-1.0", "10", "a"]),
        ("m", ["1", "10", "1", "0"]),
        (["y", "m"], ["1", "-1.0", "1", "0"]),
    ],
)
def test_some_of_a_scalers_columns_can_be_scaled(columns, expected):
    write("x,y,m\n1,10,a\n3,30,a\n5,50,b\n")
    scaler = ss.fit_file(
        "data.csv",
        ss.Preprocessor(numeric=ss.GroupedScaler(by="m"), steps=[ss.OneHotEncoder(columns=["m"])]),
    )
    ss.transform_file(scaler, "data.csv", "out.csv", columns=columns)
    assert cells("out.csv")[1] == expected
    ss.transform_file(scaler, "out.csv", "back.csv", columns=columns, inverse=True)
    pd.testing.assert_frame_equal(
        pd.read_csv("back.csv"), pd.read_csv("data.csv"), check_dtype=False
    )


def test_a_file_needs_only_the_columns_that_are_to_be_scaled():
    scaler = ss.fit_file(write("x,y\n1,10\n3,30\n"))
    ss.transform_file(scaler, write("y\n40\n"), "out.csv", columns="y")
    assert numbers("out.csv") == {"y": [2]}
    with pytest.raises(ss.SettingsError, match="lists 'z', but the scaler has 'x', 'y'"):
        ss.transform_file(scaler, "data.csv", "out.csv", columns="z")


@pytest.mark.parametrize("zone", ["+05:30", "-03:00"])
def test_a_time_zone_that_is_an_offset_is_written(zone):
    moment = datetime.datetime.fromisoformat(f"2024-01-31T10:30:00.25{zone}")
    times = pa.array([moment, None], pa.timestamp("us", zone))
    pq.write_table(pa.table({"x": [1, 3], "t": times}), "t.parquet")
    ss.scale_file("t.parquet", "out.csv"), ss.scale_file("t.parquet", "out.jsonl")
    text = f"2024-01-31T10:30:00.250000{zone}"
    assert cells("out.csv")[1:] == [["-1.0", text], ["1.0", ""]]
    assert [json.loads(line)["t"] for line in Path("out.jsonl").read_text().splitlines()] == [
        text,
        None,
    ]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_writes_what_its_parent_does():
    scaler = ss.fit_file(write("x,t\n" + "1,a\n3,b\n" * 5000))
    for suffix in "csv", "jsonl":
        ss.transform_file(scaler, "data.csv", f"parent.{suffix}")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        jobs = [(scaler, "data.csv", f"child.{suffix}") for suffix in ("csv", "jsonl")]
        assert pool.starmap_async(ss.transform_file, jobs).get(60) == [10_000] * 2
    for suffix in "csv", "jsonl":
        assert Path(f"child.{suffix}").read_bytes() == Path(f"parent.{suffix}").read_bytes()


@pytest.mark.parametrize("labels", [(0, 1), (False, True), ('n"o', "sí"), (0.5, 2.0, 7.25)])
def test_predictions_end_each_json_record_in_every_block(small_blocks, labels):
    records = [
        {"x": 1.5, "note": "a}, \u2028b\n", "in": {"k": [1, {}]}},
        {},
        {"note": "é", "x": -3},
        {"x": None},
    ] * 200
    unfitted = (ss.ScaledRegressor if len(labels) == 3 else ss.ScaledClassifier)(strict=False)
    model = unfitted.fit([{"x": x} for x in (-3, 1.5, 4)[: len(labels)]], list(labels))
    lines = [json.dumps(record, separators=(",", ":")) for record in records]
    lines[500:500] = ['{"x": "oops"}']
    write(" \r\n".join(lines), "data.jsonl")
    assert ss.predict_file(model, "data.jsonl", "out.jsonl", skip_bad_rows=True) == len(records)
    written = [json.loads(line) for line in Path("out.jsonl").read_bytes().splitlines()]
    for record, row in zip(records, written, strict=True):
        x = {"x": record.get("x")}
        expected = record | {"prediction": pytest.approx(model.predict_one(x))}
        if len(labels) == 2:
            expected["probability"] = pytest.approx(model.predict_proba_one(x)[model.positive_])
        assert list(row.items()) == list(expected.items())
        assert type(row["prediction"]) is type(labels[0])


def test_a_scaler_without_names_says_how_to_read_a_file_with_a_header():
    scaler, data = ss.StandardScaler().fit([[1, 2], [3, 6]]), write("a,b\n1,6\n")
    with pytest.raises(ss.DataError, match="pass --no-header and skip its header with --skip-rows"):
        ss.transform_file(scaler, data, "out.csv")
    ss.transform_file(scaler, data, "out.csv", header=False, skip_rows=1)
    assert cells("out.csv") == [["-1.0", "1.0"]]


@pytest.mark.parametrize(
    ("estimator", "rows"),
    [
        (ss.Preprocessor(), [[1.5, 2], [3, 5]]),
        (ss.OneHotEncoder(), [["a", "u"], ["b", "v"]]),
        (ss.ScaledRegressor(ss.QuantileTransformer()), [[1.5, 2], [3, 5]]),
    ],
)
def test_what_has_learned_an_array_reads_a_file_without_a_header(estimator, rows):
    is_model, array = isinstance(estimator, ss.ScaledRegressor), np.array(rows)
    fitted = estimator.clone().fit(array, [1, 2])
    job = ss.predict_file if is_model else ss.transform_file
    text = "".join(f"{first},{second}\n" for first, second in rows)
    job(fitted, write(text), "out.csv", no_header=True)
    expected = np.c_[array, fitted.predict(array)] if is_model else fitted.transform(array)
    np.testing.assert_allclose(np.array(cells("out.csv"), float), expected)
    with pytest.raises(ss.DataError, match="pass --no-header and skip its header"):
        job(fitted, write("p,q\n" + text), "out.csv")


@pytest.mark.parametrize(("starts", "expected"), [([""], b"NaN\n"), (["", ","], b"NaN,\n")])
def test_an_empty_row_says_nan_in_its_first_cell_also_after_a_dropped_column(starts, expected):
    columns = [dropped(1), *(np.full(1, np.nan) for _ in starts)]
    assert row_text.written(columns, starts, row_text.Style(",", "\n", ".")) == expected
