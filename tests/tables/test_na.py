"""A transformer reads every row as it read its files: with `na`, the signs and the separators."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import streamscale as ss
from tests.files.support import cells, in_a_folder_with_notes, means, write  # noqa: F401
from tests.kafka.support import process, records

ROWS = [
    {"temp": temp, "plan": plan, "day": -999}
    for temp, plan in [(1.0, "a"), (-999.0, "b"), (3.0, "unknown"), (8.0, "a"), (-999, "b")]
]
CLEAN = [
    row | {key: None for key in ("temp", "plan") if row[key] in (-999, "unknown")} for row in ROWS
]


@pytest.mark.parametrize(
    "container", [list, pd.DataFrame, lambda rows: pl.DataFrame(rows, strict=False)]
)
@pytest.mark.parametrize("na", [[-999, "unknown"], {"temp": "-999", "plan": ["unknown"]}])
def test_a_value_of_na_is_like_none_and_stays_where_it_passes_through(container, na):
    ours = ss.Preprocessor(exclude=["day"], na=na).fit(container(ROWS))
    expected = ss.Preprocessor(exclude=["day"]).fit(CLEAN)
    by_rows = ours.clone()
    for row in ROWS:
        by_rows.learn_one(row)
    result = ours.transform(container(ROWS))
    result = pd.DataFrame(result.to_dicts() if isinstance(result, pl.DataFrame) else result)
    pd.testing.assert_frame_equal(
        result, pd.DataFrame(expected.transform(CLEAN)), check_dtype=False
    )
    for prep in (ours, by_rows, ss.from_dict(ours.freeze().to_dict())):
        for row, clean in zip(ROWS, CLEAN, strict=True):
            assert prep.transform_one(row) == pytest.approx(expected.transform_one(clean))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_an_array_has_na_as_its_own_type_rounds_it(dtype):
    X = np.array([[1], [-999.9], [3]], dtype)
    scaler = ss.StandardScaler(na=-999.9).partial_fit(X).partial_fit(X)
    np.testing.assert_array_equal(
        scaler.transform(X), np.array([[-1], [np.nan], [1]], dtype), strict=True
    )


def test_the_flag_becomes_the_setting_also_in_a_model():
    write("temp,y\n1,2\n-999,4\n3,6\n2,4\n")
    model = ss.train_file("data.csv", "y", task="regression", na=-999, output="m.json").model
    assert ss.load("m.json").scaler_.na == ["-999"]
    expected = model.predict_one({"temp": None})
    assert model.predict_one({"temp": -999}) == expected == pytest.approx(4)
    assert model.predict(pd.DataFrame({"temp": [-999]})).tolist() == [expected]
    with pytest.raises(ss.DataError, match="settings must be the same"):
        ss.fit_file("data.csv", na=-999).merge(ss.fit_file(write("temp,y\n5,5\n")))


def test_a_topic_is_learned_with_the_na_of_a_frozen_scaler():
    rows = [{"x": x, "y": 2.5} for x in (1.0, -999.0, 3.0)]
    scaler = ss.StandardScaler(na=-999, columns=["x"]).fit(rows).freeze()
    model = process("state", records(rows), ss.ScaledRegressor(scaler), target="y").result()
    expected = ss.ScaledRegressor(scaler).partial_fit([{"x": 1}, {}, {"x": 3}], [2.5] * 3)
    assert model.w.tolist() == expected.w.tolist()


def test_a_step_keeps_its_na_to_its_own_columns():
    rows = [{"a": a, "b": b} for a, b in [(0, 0), (2, 2), (4, 4)]]
    prep = ss.Preprocessor([ss.StandardScaler(columns=["a"], na=0)]).fit(rows)
    assert [means(step) for step in prep.steps_] == [{"a": 3}, {"b": 2}]
    with pytest.raises(ss.SettingsError, match="set na on the Preprocessor"):
        ss.Preprocessor(numeric=ss.StandardScaler(na=0)).fit(rows)


def test_the_na_that_format_1_remembered_is_the_setting():
    document = json.loads(Path(__file__).parents[1].joinpath("golden/v1/minmax.json").read_text())
    document["state"]["na"] = ["-999"]
    assert ss.from_dict(document).na == ["-999"]


def test_a_file_is_transformed_as_it_was_fitted():
    scaler = ss.fit_file(write("x,t\n1.395,a\n2.395,b\n"), thousands=".", output="s.json")
    ss.transform_file("s.json", "data.csv", "out.jsonl")
    assert means(scaler) == {"x": 1895}
    assert pd.read_json("out.jsonl", lines=True).x.tolist() == [-1, 1]
    ss.transform_file("s.json", write("x,t\n1895.5,a\n"), "out.csv")
    assert cells("out.csv")[1] == ["0.001", "a"]


def test_a_fraction_is_no_percentage():
    scaler = ss.fit_file(write("rate,t\n6%,a\n8%,b\n"))
    assert scaler.transform_one({"rate": "8%"}) == scaler.transform_one({"rate": 8}) == {"rate": 1}
    assert scaler.transform(pd.DataFrame({"rate": ["6%", None]})).rate[0] == -1
    for call in (
        lambda row: scaler.transform_one(row),
        lambda row: scaler.transform(pd.DataFrame([row])),
        lambda row: process("state", records([row]), scaler, publish=lambda *_: None),
    ):
        with pytest.raises(ss.DataError, match=r"0\.08 looks like a fraction.*write 8 "):
            call({"rate": 0.08})


@pytest.mark.parametrize("na", ["-99", "-99%"])
@pytest.mark.parametrize("scaler", [ss.StandardScaler(), ss.PowerTransformer()], ids=repr)
def test_na_holds_with_and_without_the_sign(na, scaler):
    scaler = ss.fit_file(write("a,t\n7%,x\n-99%,x\n9%,y\n"), scaler, na=na)
    assert means(scaler) == {"a": 8}
    assert scaler.transform_one({"a": -99}) == scaler.transform_one({"a": "-99%"}) == {}
    assert scaler.transform(pd.read_csv("data.csv")).a.isna().tolist() == [False, True, False]


def test_na_is_the_same_number_whatever_the_separators():
    scaler = ss.fit_file(write("a;t\n1.000;x\n-9.999;x\n3.000;y\n"), thousands=".", na="-9.999")
    assert (means(scaler), scaler.transform_one({"a": -9999})) == ({"a": 2000}, {})
    scaler = ss.fit_file(write("a;t\n1,5;x\n-9,999;x\n2,5;y\n"), ss.StandardScaler(na=-9.999))
    assert means(scaler) == {"a": 2}
    with pytest.raises(ss.DataError, match="ambiguous"):
        ss.fit_file(write("a;t\n1.500 €;x\n20,5 €;y\n")).transform_one({"a": "1.500 €"})


@pytest.mark.parametrize(("first", "second"), [("7%", "0.07"), ("$7", "€7")])
def test_parts_with_other_signs_do_not_merge(first, second):
    parts = [ss.fit_file(write(f"a,t\n{cell},x\n")) for cell in (first, second)]
    with pytest.raises(ss.DataError, match="the numbers of 'a' had"):
        ss.merge(parts)


@pytest.mark.parametrize(
    "data", [pd.DataFrame({"a": [1.0]}), np.ones((1, 1))], ids=["frame", "array"]
)
def test_na_for_an_unknown_column_is_refused(data):
    with pytest.raises(ss.DataError, match="na names the column 'aa'"):
        ss.StandardScaler(na={"aa": -999}).fit(data)


def test_infinity_can_be_declared_missing_and_saved():
    scaler = ss.from_dict(ss.StandardScaler(na=np.inf).fit([[1], [np.inf], [3]]).to_dict())
    assert (scaler.mean_.tolist(), scaler.transform_one({0: np.inf})) == ([2], {})


@pytest.mark.parametrize("kind", [ss.ScaledRegressor, ss.ScaledClassifier])
def test_a_target_that_is_a_value_of_na_is_missing(kind):
    rows = [{"x": 1.0}, {"x": 3.0}]
    with pytest.raises(ss.DataError, match=r"is (missing|NaN)"):
        kind(ss.StandardScaler(na=-999)).fit(rows, [1, -999])
    model = kind(ss.StandardScaler(na=-999)).partial_fit(rows, [1, 2])
    with pytest.raises(ss.DataError, match=r"is (missing|NaN)"):
        model.learn_one(rows[0], -999)
