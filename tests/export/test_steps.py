"""Chains, logs, bins, dates, crosses and hashes give our own results in an export, or refuse."""

import datetime

import numpy as np
import pandas as pd
import pytest

import streamscale as ss
from streamscale import export
from tests.export.engines import EngineError, Python, assert_agrees
from tests.export.test_leaks import LABELS, ROWS, marks_in

PARTS = ["year", "month", "day", "weekday", "hour", "minute", "seconds"]


def rows(seed, towns):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "x": rng.integers(-9, 30, 120) / 10,  # With so few values, many are on a bin's edge.
            "n": rng.integers(0, 3, 120).astype(float),
            "town": rng.choice(np.array(towns, object), 120),
            "flag": rng.random(120) < 0.5,
            "at": rng.integers(-(10**9), 4 * 10**9, 120).astype(float),
        }
    )
    frame.loc[::11, "x"] = frame.loc[::13, "n"] = frame.loc[::17, "at"] = np.nan
    return frame


TRAIN = rows(0, ["a*b", "a%2Ab", "a", "Gr\xe4z", None])
TEST = pd.concat([TRAIN[:60], rows(1, ["a", "new*", "Gra\u0308z", None])[:30]], ignore_index=True)


def chain(*steps, **settings):
    return ss.Chain(list(steps), **settings)


def on_x(*steps, **settings):
    return chain(*steps, columns=["x"], **settings)


def bins(*columns):
    return ss.KBinsDiscretizer(n_bins=7, columns=list(columns) or None)


def cross(*columns):
    return ss.Cross(columns=list(columns))


def dates(date_format=None, **settings):
    return ss.DatetimeEncoder(columns=["at"], date_format=date_format, parts=PARTS, **settings)


def table(**settings):
    hours = ss.DatetimeEncoder(columns=["at"], date_format="epoch_s", parts=["hour", "seconds"])
    return ss.Preprocessor([hours, bins("x"), cross("x", "town"), cross("n", "flag")], **settings)


STEPS = {
    "clip": ss.Clipper(quantile_range=(20, 70), columns=["x"], impute=True),
    "log": ss.LogTransformer(columns=["x", "at"], na=0.5),
    "bins": bins("x", "n"),
    "epoch": dates("epoch_ms"),
    "clip, log, scale": on_x(ss.Clipper(), ss.LogTransformer(), ss.StandardScaler(), na=0),
    "bins of logs": on_x(ss.LogTransformer(), bins(), ss.OneHotEncoder()),
    "bins of scores": on_x(ss.StandardScaler(), bins()),
    "scaled indicators": chain(ss.OneHotEncoder(columns=["town"]), ss.StandardScaler()),
    "groups of bins": chain(
        bins("n"), ss.GroupedScaler(by="n", columns=["x"]), ss.OneHotEncoder(columns=["n"])
    ),
    "crossed, then scaled": chain(
        cross("n", "town"), ss.OrdinalEncoder(columns=["n*town"]), ss.MinMaxScaler(columns=["n"])
    ),
    "a cross of a cross": chain(
        cross("n", "town"), cross("n*town", "flag"), ss.Preprocessor(exclude=["at", "x"])
    ),
    "table": table(na=[0, "a"]),
    "chain in a table": ss.Preprocessor([on_x(ss.LogTransformer(), ss.MaxAbsScaler()), bins("n")]),
}


@pytest.fixture(scope="module", params=STEPS)
def fitted(request):
    return STEPS[request.param].clone().fit(TRAIN)


def assert_features_agree(engine, step, frame):
    expected = step.transform(frame)
    passing = [name for name in frame if name in expected and expected[name].equals(frame[name])]
    if engine.dialect == "python":
        given = frame.astype(object).where(frame.notna(), None).to_dict("records")
        result = pd.DataFrame([row["transform"] for row in engine.call(step, given)])[
            list(expected)
        ]
    else:
        result = engine.run(step, frame)
    names = [name for name in expected if name not in passing]
    assert [name for name in result if name not in passing] == names
    np.testing.assert_allclose(
        result[names].astype(float), expected[names].astype(float), 1e-12, 1e-12
    )


def test_features(engine, fitted):
    assert_features_agree(engine, fitted, TEST)


@pytest.fixture(scope="module")
def model():
    return ss.ScaledRegressor(table(), log_target=True).fit(TRAIN, np.arange(120.0))


def test_a_model(engine, model):
    assert_agrees(engine, model, TEST)


def test_a_fraction_in_a_cross_is_refused(engine):
    step = STEPS["crossed, then scaled"].clone().fit(TRAIN)
    with pytest.raises(EngineError, match="whole number"):
        engine.run(step, TEST.assign(n=1.0000000000000002))


def test_onnx_crosses_booleans_that_come_as_floats(engine_named):
    step = ss.Preprocessor([cross("flag", "town"), ss.StandardScaler(columns=["flag"])])
    assert_features_agree(engine_named("onnx"), step.fit(TRAIN), TEST)


def test_onnx_refuses_to_cross_long_ids_that_come_as_floats():
    frame = pd.DataFrame({"a": [2**53, 2**53 + 1], "b": "x"})
    step = ss.Preprocessor([cross("a", "b"), ss.MaxAbsScaler(columns=["a"])]).fit(frame)
    with pytest.raises(ss.DataError, match="'a' is both a key and a number"):
        export.to_onnx(step)


def test_a_long_whole_float_is_the_same_category(database):
    frame = pd.DataFrame({"a": [2.0**62, -1.2345678901234567e18, 1e18, 7.0], "b": "x"})
    steps = chain(cross("a", "b"), ss.OrdinalEncoder(columns=["a", "a*b"]))
    assert_features_agree(database, steps.fit(frame), frame)
    if database.dialect == "sqlite":
        with pytest.raises(EngineError, match="may misspell"):
            database.run(cross("a", "b"), frame)


def test_a_module_refuses_a_row_that_lacks_a_required_key(model):
    with pytest.raises(EngineError, match=r"lacks \['flag'\]"):
        Python().call(model, [{"x": 1.0, "n": 1, "town": "a", "at": 0}])


@pytest.fixture(params=["duckdb", "sqlite", "postgres", "python"])
def reader(request, engine_named):
    return engine_named(request.param)


def test_a_cross_alone_gives_its_text(reader):
    frame = pd.DataFrame({"a": [" x*%", "TRUE", None, "7.0", "1"], "b": [1.0, -0.0, None, 3, 0]})
    expected = ["x%2A%25*1", "true*0", "*", "7*3", "1*0"]
    assert reader.run(cross("a", "b").fit(frame), frame)["a*b"].tolist() == expected


ISO = ["2024-02-29", "1900-03-01T17", "0001-01-01 00:00", "9999-12-31 23:59:59", " NA", "", None]
ISO += ["2031-03-09T23:30:00.25-09:30", "1969-12-31T00:10+0900", "2000-12-31 01:02:03.123456789Z"]
DATES = {
    None: [*ISO, "2031-03-09 17:30:00 UTC", "1999-09-09T00:00:00.000", "1999-09-09 00:00:00.0"],
    "%m/%d/%y %I:%M %p": ["1/2/68 12:05 am", "12/31/69 12:59 PM", "02/29/24 3:07 PM", "null"],
    "%d/%b/%Y:%H:%M:%S.%f %z": ["09/mar/2031:23:30:01.5 -0700", "1/Dec/1999:0:0:0.000001 Z", None],
    "%Y%m%d": [20240229, 19991231],
    "epoch_s": [-0.5, 1709251199.9999995, 1709251199.125, None],
}


@pytest.mark.parametrize("date_format", DATES)
def test_dates(reader, date_format):
    frame = pd.DataFrame({"at": DATES[date_format]})
    step = dates(date_format, na="1999-09-09")
    expected = pd.DataFrame(list(map(step.transform_one, frame.to_dict("records"))))
    result = reader.run(step, frame)
    pd.testing.assert_frame_equal(result.astype(float), expected.astype(float), check_exact=True)


@pytest.mark.parametrize(
    ("date_format", "texts"),
    [
        (None, ["2023-02-29", "2023-01-01 24:00", "today", "2023-01-01T10:00+1"]),
        ("%d/%m/%Y", ["31/04/2023", "1/1/23", "1/1/2023 x"]),
        ("epoch_s", ["1e12", "soon"]),
    ],
)
def test_an_unreadable_date_is_refused(reader, date_format, texts):
    for text in texts:
        with pytest.raises(EngineError, match=f"column '?at|{text}"):
            reader.run(dates(date_format), pd.DataFrame({"at": [text]}))


@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
def test_columns_of_date_types(engine_named, dialect):
    database, text = engine_named(dialect), "2031-03-09 17:30:01.5"

    def run(step, kind):
        database.query(f"CREATE TABLE data AS SELECT CAST('{text}' AS {kind}) AS \"at\"")
        try:
            return database.query(database.export(step)).iloc[0].to_dict()
        finally:
            database.query("DROP TABLE data")

    moment = datetime.datetime.fromisoformat(text)
    for step in dates(), dates("%d/%m/%Y"), dates("epoch_s"):
        assert run(step, "TIMESTAMP") == step.transform_one({"at": moment})
        assert run(step, "DATE") == step.transform_one({"at": moment.date()})
    with pytest.raises(EngineError, match="AT TIME ZONE"):
        run(dates(), "TIMESTAMPTZ")


def test_a_hashed_model_has_only_the_weights_that_count():
    hasher = ss.FeatureHasher(n_features=512, columns=["n", "town", "n*town"])
    model = ss.ScaledClassifier(ss.Preprocessor([cross("n", "town"), hasher]))
    assert_agrees(Python(), model.fit(TRAIN, TRAIN["x"] > 1), TEST)
    exec(export.to_python(model), module := {})
    assert len(module["WEIGHTS"]) == np.count_nonzero(model.w) < 50
    for write in export.to_sql, export.to_onnx:
        with pytest.raises(ss.DataError, match=r"FeatureHasher's hash of 'n'.*Export to Python"):
            write(model)


def test_a_hasher_alone():
    hasher, row = ss.FeatureHasher(n_features=2, columns=["a", "b", "c"]), {"a": 7.0, "b": "x*y"}
    row |= {"c": True, "other": 1.5}
    assert Python().call(hasher, [row]) == [{"transform": hasher.transform_one(row)}]


@pytest.mark.parametrize(
    ("write", "step", "message"),
    [
        (export.to_onnx, dates(), "reads the dates of 'at'. Export to SQL"),
        (export.to_sql, dates("%Y %j"), "the code %j .* Export to Python"),
        (export.to_python, ss.LogTransformer(), "must know the columns"),
        (export.to_onnx, cross("a", "b"), "'a\\*b' is text. Put an encoder"),
        (
            export.to_sql,
            on_x(ss.LogTransformer(), ss.QuantileTransformer()),
            "'x'.*or export to Py",
        ),
        (export.to_python, on_x(ss.MinMaxScaler(feature_range=(1, 3)), bins()), "another bin"),
    ],
)
def test_what_a_target_cannot_express_is_named(write, step, message):
    with pytest.raises(ss.DataError, match=message):
        write(step.fit(TRAIN) if isinstance(step, ss.Chain) else step)


def test_python_has_the_ranks_of_logs():
    step = on_x(ss.LogTransformer(), ss.QuantileTransformer()).fit(TRAIN)
    assert_features_agree(Python(), step, TEST)


def test_a_stage_leaves_no_value_of_an_unused_column():
    first = ss.QuantileTransformer(columns=["salary", "x"], na={"salary": 7654321})
    steps = chain(first, ss.Preprocessor(exclude=["salary", "ward"]))
    assert marks_in(ss.ScaledClassifier(steps).fit(ROWS, LABELS)) == []
