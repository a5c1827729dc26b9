"""What missing numbers, absent keys and unknown columns do, on every route."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import streamscale as ss
from streamscale import export
from tests.export.engines import started
from tests.kafka.test_serving import serve


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(rows, ending):
    path = Path(f"rows.{ending}")
    if ending == "jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        getattr(pd.DataFrame(rows), f"to_{ending}")(path, index=False)
    return path


def module_of(estimator):
    names = {}
    exec(export.to_python(estimator), names)
    return names


def on_kafka(estimator, rows):
    return list(map(json.loads, serve(tempfile.mkdtemp(dir="."), rows, estimator)))


def by_file(job, estimator, rows, ending, written="jsonl"):
    job(estimator, saved(rows, ending), f"out.{written}")
    if written == "jsonl":
        return list(map(json.loads, Path("out.jsonl").read_text().splitlines()))
    return getattr(pd, f"read_{written}")(f"out.{written}").to_dict("records")


def predicted(records):
    return [record["prediction"] for record in records]


# On these routes, each row has keys of its own.
BY_KEYS = {
    "dict": lambda model, rows: list(map(model.predict_one, rows)),
    "dicts": lambda model, rows: model.predict_many(rows).tolist(),
    "jsonl": lambda model, rows: predicted(by_file(ss.predict_file, model, rows, "jsonl")),
    "kafka": lambda model, rows: predicted(on_kafka(model, rows)),
    "python": lambda model, rows: list(map(module_of(model)["predict"], rows)),
}
BY_COLUMNS = {
    "pandas": lambda model, rows: model.predict(pd.DataFrame(rows)),
    "polars": lambda model, rows: model.predict(pl.DataFrame(rows)),
    "csv": lambda model, rows: predicted(by_file(ss.predict_file, model, rows, "csv")),
    "parquet": lambda model, rows: predicted(by_file(ss.predict_file, model, rows, "parquet")),
}
EXACT = ss.LinearRegression(l2=0)
V = np.random.default_rng(0).permutation(np.linspace(100, 200, 41))
LINE = [{"v": v, "g": "a"} for v in V.tolist()]


@pytest.mark.parametrize(
    "scaler",
    [
        ss.MinMaxScaler(columns=["v"]),
        ss.MaxAbsScaler(columns=["v"]),
        ss.QuantileTransformer(columns=["v"]),
        ss.StandardScaler(with_mean=False, columns=["v"]).fit(LINE).freeze(),
        ss.GroupedScaler(ss.MinMaxScaler(), by="g"),
        ss.Preprocessor(numeric=ss.MaxAbsScaler()),
        ss.Preprocessor([ss.MinMaxScaler(columns=["v"]).fit(LINE).freeze()]),
    ],
    ids=repr,
)
def test_a_missing_number_stands_for_the_mean(scaler):
    before = scaler.to_dict()
    model = ss.from_dict(ss.ScaledRegressor(scaler, EXACT).fit(LINE, 2 * V).to_dict())
    rows = [{"v": 110.0, "g": "a"}, {"v": None, "g": "a"}]
    for name, route in (BY_KEYS | BY_COLUMNS).items():
        assert route(model, rows) == pytest.approx([220, 300], rel=1e-5), name
    for name in ("sqlite", "onnx"):
        with started(name) as engine:
            found = engine.run(model, pd.DataFrame(rows))["prediction"].tolist()
        assert found == pytest.approx([220, 300], rel=1e-5), name
    assert scaler.to_dict() == before


@pytest.mark.parametrize("make", [ss.MinMaxScaler, ss.MaxAbsScaler])
def test_so_it_does_after_training_on_files_or_row_by_row(make):
    rows = [{"v": v, "y": 2 * v} for v in V.tolist()] + [{"v": None, "y": 300}]
    for ending in ("csv", "jsonl"):
        model = ss.train_file(saved(rows, ending), "y", scaler=make(), layer=EXACT).model
        assert model.predict([{"v": 110}, {"v": None}, {}]) == pytest.approx([220, 300, 300])
    model = ss.ScaledRegressor(make())
    for row in rows:
        model.learn_one({"v": row["v"]}, row["y"])
    assert model.predict_one({"v": None}) == pytest.approx(model.predict_one({"v": 150}))


WORDS = [{"a": 1, "b": 2}, {"a": 3}, {"b": 1}, {"a": 2, "b": 1}, {"b": 4}] * 4
COUNTS = pd.DataFrame(WORDS).fillna(0)
TOTALS = (COUNTS["a"] + 10 * COUNTS["b"]).tolist()


def test_with_a_scaler_that_keeps_zeros_an_absent_key_is_0():
    def new(scaler=None):
        return ss.ScaledRegressor(scaler or ss.MaxAbsScaler(), EXACT)

    lines = saved([row | {"y": y} for row, y in zip(WORDS, TOTALS, strict=True)], "jsonl")
    for model in (
        new().fit(WORDS, TOTALS),
        new(ss.Preprocessor(numeric=ss.StandardScaler(with_mean=False))).fit(WORDS, TOTALS),
        ss.train_file(lines, "y", scaler=ss.MaxAbsScaler(), layer=EXACT).model,
    ):
        for name, route in BY_KEYS.items():
            assert route(model, [{"a": 5}, {"b": 5}]) == pytest.approx([5, 50], abs=1e-4), name
    matrix = sparse.csr_array(COUNTS.to_numpy())
    assert new().fit(matrix, TOTALS).predict_one({1: 5}) == pytest.approx(50)
    for order in (slice(None), slice(1, None)):  # A key goes away, or one comes late.
        dense, by_rows = new().partial_fit(COUNTS[order], TOTALS[order]), new()
        for row, y in zip(WORDS[order], TOTALS[order], strict=True):
            by_rows.learn_one(row, y)
        assert by_rows.predict_one({"b": 5}) == pytest.approx(dense.predict_one({"a": 0, "b": 5}))
    asked = new(ss.MaxAbsScaler(impute=True)).fit(WORDS, TOTALS)
    assert asked.predict_one({"b": 5}) == pytest.approx(asked.predict_one({"a": 2, "b": 5}))


PLANT = [
    {"temp": i % 7 + 0.5, "load": None if i == 3 else i % 5 * 10.5, "site": "ab"[i % 2]}
    for i in range(30)
]
POWER = [row["temp"] + i % 3 for i, row in enumerate(PLANT)]


def plant_models():
    rows = [row | {"y": y} for row, y in zip(PLANT, POWER, strict=True)]
    yield ss.ScaledRegressor(ss.MinMaxScaler(columns=["temp", "load"])).fit(PLANT, POWER)
    yield ss.ScaledRegressor(ss.Preprocessor()).fit(pd.DataFrame(PLANT), POWER)
    yield ss.LinearRegression().fit(pd.DataFrame(PLANT)[["temp", "load"]], POWER)
    yield ss.train_file(saved(rows, "csv"), "y", task="regression").model
    yield ss.train_file(saved(rows, "jsonl"), "y", task="regression", exclude="site").model


@pytest.mark.parametrize("route", BY_KEYS.values(), ids=list(BY_KEYS))
def test_a_row_must_have_the_features_that_were_never_missing(route):
    for model in plant_models():
        model = ss.from_dict(model.to_dict())
        good = [{"temp": 5, "site": "a"}, {"temp": None, "load": 50, "site": "a"}]
        expected = model.predict(pd.DataFrame(good))
        assert route(model, good) == pytest.approx(expected)
        for bad in ({"tmep": 5, "load": 50, "site": "a"}, {"load": 50, "site": "a"}, {}):
            with pytest.raises(ValueError, match="'temp'"):
                route(model, [good[1], good[0], bad])
        lacking = [good[0], {"load": 50, "site": "a"}]
        assert route(model.set_params(strict=False), lacking) == pytest.approx(expected)
        with pytest.raises(ValueError, match="'load'"):
            route(model.set_params(strict=True), good[::-1])


def test_frames_evaluation_and_categories_are_checked_too():
    model = ss.ScaledRegressor(ss.Preprocessor()).fit(PLANT, POWER)
    with pytest.raises(ss.DataError, match="'temp'"):
        model.predict_many(pd.DataFrame(PLANT).drop(columns="temp"))
    assert len(model.predict_many(pd.DataFrame(PLANT).drop(columns="load"))) == len(PLANT)
    lines = saved([PLANT[0] | {"y": 1}, {"temp": 1, "y": 1}], "jsonl")
    with pytest.raises(ss.DataError, match=r"line 2.*lacks 'site'"):
        ss.evaluate_file(model, lines, "y")
    assert model.predict_one({}, strict=False) == model.predict_one(dict.fromkeys(PLANT[0]))


def test_further_learning_relaxes_it():
    for model in plant_models():
        expected = model.predict_one(dict.fromkeys(PLANT[0]))
        with pytest.raises(ss.DataError):
            model.learn_one({"temp": 1.0}, np.nan)
        with pytest.raises(ss.DataError, match="lacks 'temp'"):
            model.predict_one({})
        model.learn_one({"temp": 3.5}, 4.5, w=1e-12)
        assert model.predict_one({}) == pytest.approx(expected)
    first = saved([{"a": i % 3 + 0.5, "b": i % 4 + 0.5, "y": i} for i in range(9)], "csv")
    model = ss.train_file(first, "y", task="regression").model
    later = saved([{"a": 1.5, "b": 2.5, "y": 1}, {"a": 2.5, "y": 2}], "jsonl")
    with pytest.raises(ss.DataError, match="lacks 'a';"):
        ss.train_file(later, update=model).model.predict_one({})


PUMPS = [{"temp": temp, "load": load, "g": "a"} for temp, load in [(1.5, 10.5), (3.5, 30.5)]]
NUMBERS = pd.DataFrame(PUMPS).drop(columns="g")


def pump_transformers():
    yield ss.StandardScaler().fit(NUMBERS)
    yield ss.QuantileTransformer().fit(NUMBERS)
    yield ss.GroupedScaler(by="g").fit(PUMPS)
    yield ss.Preprocessor().fit(PUMPS)


def test_only_a_frozen_transformer_passes_an_unknown_key_through():
    for scaler in pump_transformers():
        known = {key: PUMPS[1][key] for key in scaler.feature_names_in_}
        assert scaler.transform_one(known | {"size": 12.5})["size"] == 0
        unknown = {"id": 1234, "size": 12.5, "note": "new"}
        row, expected = known | unknown, scaler.transform_one(known) | unknown
        assert scaler.freeze().transform_one(row) == expected
        assert scaler.transform_one(row | {"temp": np.float16(3.5)}) == expected
        assert scaler.transform_many([row]) == [expected]
        assert scaler.transform_many(pd.DataFrame([row])).to_dict("records") == [expected]
        assert [module_of(scaler)["transform"](row), *on_kafka(scaler, [row])] == [expected] * 2


def test_a_feature_in_another_spelling_does_not_pass_through():
    path, row = saved(PUMPS, "csv"), {"Temp": 3.5, "load": 30.5, "g": "a"}
    scalers = [
        ss.fit_file(path, one) for one in (None, ss.Preprocessor(), ss.GroupedScaler(by="g"))
    ]
    for scaler in scalers:
        for call in (scaler.transform, scaler.transform_many):
            for data in (pd.DataFrame([row]), pl.DataFrame([row]), [row]):
                with pytest.raises(ss.DataError, match=r"'temp'.*'Temp'"):
                    call(data)
        assert scaler.transform_one(row | {"temp": 3.5})["Temp"] == 3.5
    for scaler in scalers + [one.freeze() for one in pump_transformers()]:
        with pytest.raises(ss.DataError, match=r"'temp'.*'Temp'"):
            scaler.transform_one(row)
    assert ss.MaxAbsScaler().fit([{"apple": 2}]).freeze().transform_one({"Apple": 1}) == {
        "Apple": 1
    }


@pytest.mark.parametrize("make", [ss.StandardScaler, ss.QuantileTransformer, ss.OneHotEncoder])
def test_only_the_scalers_columns_reach_the_layer(make):
    frame = pd.DataFrame(PLANT).assign(id=range(1000, 1030), y=POWER)
    for method in ("fit", "partial_fit"):
        ours, alone = (ss.ScaledRegressor(make(columns=["temp"])) for _ in range(2))
        for model, data in (ours, frame), (alone, frame[["temp"]]):
            getattr(model, method)(data, POWER)
            for row in data.to_dict("records")[:3]:
                model.learn_one(row, 1.0)
        ours = ss.from_dict(ours.to_dict())
        assert ours.summary().equals(alone.summary())
        assert ours.predict(frame).tolist() == alone.predict(frame[["temp"]]).tolist()
        assert module_of(ours)["predict"]({"temp": 1.5}) == pytest.approx(ours.predict(frame)[1])


@pytest.mark.parametrize(("name", "value"), [("note", "new"), ("note", "NA"), ("store_id", 7)])
def test_text_in_a_column_that_was_empty_is_an_unseen_category(name, value):
    prep = ss.Preprocessor().fit([{"x": 0, name: None}, {"x": 2, name: None}])
    rows = [{"x": 2, name: value}]
    results = [prep.transform(rows), prep.transform(pd.DataFrame(rows)).to_dict("records")]
    results += [[prep.transform_one(rows[0])], on_kafka(prep, rows)]
    results += [[module_of(prep)["transform"](rows[0] | {name: str(value)})]]
    for ending in ("csv", "jsonl", "parquet"):
        results += [by_file(ss.transform_file, prep, rows, ending, to) for to in (ending, "jsonl")]
        assert by_file(ss.transform_file, prep, [{"x": 2}], ending) == [{"x": 1}]
    for (result,) in results:
        assert {key: x for key, x in result.items() if not pd.isna(x)} == {"x": 1}


def test_a_number_in_a_column_that_was_empty_is_refused():
    prep, rows = ss.Preprocessor().fit([{"x": 0, "z": None}]), [{"x": 2, "z": 1.5}]
    for route in (
        lambda: prep.transform(rows),
        lambda: on_kafka(prep, rows),
        lambda: module_of(prep)["transform"](rows[0]),
        *(
            lambda ending=ending: by_file(ss.transform_file, prep, rows, ending)
            for ending in ("csv", "jsonl", "parquet")
        ),
    ):
        with pytest.raises(ValueError, match="'z'"):
            route()


def test_a_stream_refuses_a_misspelt_name_in_columns():
    model = ss.ScaledRegressor(ss.StandardScaler(columns=["temp", "lod"]))
    with pytest.raises(ss.DataError, match="columns lists 'lod'"):
        model.partial_fit(pd.DataFrame({"temp": [1.0], "load": [2.0]}), [3.0])
    with pytest.raises(ss.DataError, match="spells as 'Temp'"):
        model.learn_one({"Temp": 1.0}, 3.0)
