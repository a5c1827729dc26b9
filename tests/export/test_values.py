"""Values that an engine could misread: sentinels, infinity, and text in any type or collation."""

import logging
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

import streamscale as ss
from tests.cli.conftest import in_a_folder_with_notes
from tests.export.engines import EngineError, Onnx, assert_agrees, our_output, postgres, started
from tests.tables.test_labels import CELLS, CODES

__all__ = ["in_a_folder_with_notes"]


def results(engine, estimator, values, name="x"):
    return engine.run(estimator, pd.DataFrame({name: values}))[name].astype(float).to_numpy()


def scaler_with(*na):
    """Its mean is 2, and its standard deviation 1."""
    Path("a.csv").write_text("x\n1\n3\n")
    return ss.fit_file("a.csv", ss.StandardScaler(), na=list(na))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sentinel", ["-999.9", "0.1", "9.96921e36", "-999", "inf"])
def test_a_sentinel_is_missing_in_either_precision(engine, sentinel, dtype):
    values = np.array([float(sentinel), 4, -999.5], dtype)
    found = results(engine, scaler_with("1e300", sentinel), values)
    np.testing.assert_equal(found, [np.nan, 2, -1001.5])


def test_a_whole_number_is_not_taken_for_a_rounded_sentinel(engine):
    scaler = scaler_with("999999999")
    for values in [999_999_999, 10**9], [999_999_999.0, 1e9]:
        np.testing.assert_equal(results(engine, scaler, values), [np.nan, 1e9 - 2])
    narrow = np.array([999_999_999], np.float32)  # This holds 1000000000.
    if engine.dialect in ("duckdb", "postgres"):
        assert np.isnan(results(engine, scaler, narrow)).all()
    elif engine.dialect == "python":
        module = {}
        exec(engine.export(scaler), module)
        assert module["transform"]({"x": narrow[0]}) == {}


LEARNED = pd.DataFrame({"x": [1.0, 2.0, 4.0, 9.0]})


@pytest.mark.parametrize(
    "estimator",
    [
        ss.StandardScaler(clip=2, impute=True),
        ss.QuantileTransformer(),
        ss.PowerTransformer(),
        ss.ScaledClassifier(),
        ss.ScaledRegressor(ss.MinMaxScaler(clip=True)),
        ss.SoftmaxRegression(),
    ],
    ids=str,
)
@pytest.mark.parametrize("value", [np.inf, -np.inf])
def test_infinity_is_an_error(engine, estimator, value):
    estimator.fit(LEARNED, [0, 0, 1, 1])
    with pytest.raises(EngineError, match=r"column.* '?x.*infinite"):
        engine.run(estimator, pd.DataFrame({"x": [1.0, value]}))


@pytest.mark.parametrize("labels", [[0, 0, 1, 1], [0, 1, 1, 2]], ids=["two", "three"])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_score_that_overflows_gives_no_label(engine, labels, sign):
    rows = pd.DataFrame({"x": LEARNED["x"], "y": LEARNED["x"]}) / 1000
    model = ss.ScaledClassifier(layer=ss.SoftmaxRegression()).fit(rows, labels)
    with pytest.raises(EngineError, match=r"overflow|infinite result"):
        engine.run(model, pd.DataFrame({"x": [1e308], "y": [sign * 1e308]}))


@pytest.mark.parametrize(
    "estimator",
    [
        ss.StandardScaler(),
        ss.MinMaxScaler(impute=True),
        ss.GroupedScaler(by="g"),
        ss.PowerTransformer(),
        ss.ScaledRegressor(),
    ],
    ids=str,
)
def test_a_result_that_overflows_is_an_error(engine, estimator):
    rows = pd.DataFrame({"x": [0.001, 0.007, 0.008, 0.009]})
    rows = rows.assign(g="a") if isinstance(estimator, ss.GroupedScaler) else rows
    estimator.fit(rows, [0, 1, 2, 3])
    with pytest.raises(ss.DataError):
        our_output(estimator, rows.assign(x=1e308))
    with pytest.raises(EngineError, match=r"overflow|infinite result|out of range|range error"):
        engine.run(estimator, rows.assign(x=1e308))


@pytest.mark.parametrize("impute", [False, True])
def test_a_column_that_had_no_value_takes_none(engine, impute):
    scaler = ss.StandardScaler(impute=impute).fit(pd.DataFrame({"x": [1, 3], "y": np.nan}))
    found = engine.run(scaler, pd.DataFrame({"x": [4.0], "y": np.nan})).astype(float)
    np.testing.assert_equal(found.to_numpy(), [[2, 0 if impute else np.nan]])
    with pytest.raises(EngineError, match=r"no value of .* was learned; fit again"):
        engine.run(scaler, pd.DataFrame({"x": [4.0], "y": 5.0}))


def test_a_model_ignores_a_column_that_had_no_value(engine, caplog):
    model = ss.ScaledRegressor().fit(LEARNED.assign(y=np.nan), LEARNED["x"])
    caplog.clear()
    found = engine.run(model, LEARNED.assign(y=[5, -7, 1e9, np.nan]))["prediction"]
    np.testing.assert_allclose(found, model.predict(LEARNED.assign(y=np.nan)), rtol=1e-9)
    assert [record.levelno for record in caplog.records] == [logging.INFO]


@pytest.mark.parametrize("word", ["None", "NaT", "nan", "<NA>"])
@pytest.mark.parametrize("common", ["a", "7"])
def test_a_rare_category_may_look_like_a_missing_value(engine, word, common):
    learned = pd.DataFrame({"c": [common] * 5 + [word, "rare", None]})
    encoder = ss.OneHotEncoder(min_frequency=2).fit(learned)
    found = engine.run(encoder, pd.DataFrame({"c": [word, None]}))
    assert found[["c=(other)", "c=(missing)"]].to_numpy().tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, pd.NaT], ids=str)
@pytest.mark.parametrize("min_frequency", [1, 2])
@pytest.mark.parametrize("common", ["a", "7"])
def test_onnx_does_not_guess_between_a_missing_value_and_its_text(missing, min_frequency, common):
    learned = pd.DataFrame({"c": [common, common, "8", None]})
    encoder = ss.OrdinalEncoder(min_frequency=min_frequency).fit(learned)
    session = onnxruntime.InferenceSession(Onnx.export(encoder).SerializeToString())
    for cell in missing, str(missing):
        with pytest.raises(InvalidArgument, match="pass a missing value as an empty text"):
            session.run(None, {"c": np.array([common, cell], object)})
    assert results(Onnx(), encoder, [common, "", "b"], "c").tolist() == [2, 0, 1]


def test_a_category_is_its_composed_text(engine):
    encoder = ss.OrdinalEncoder().fit(pd.DataFrame({"x": CELLS}))
    cells = [cell and cell.strip() for cell in CELLS] if engine.dialect == "onnx" else CELLS
    assert results(engine, encoder, [*cells, "7.00", "N/A"]).tolist() == [*CODES, 1, 1]


@pytest.mark.parametrize(
    ("label", "form"),
    [
        ("Vi\u1ec7t", "Vi\xea\u0323t"),
        ("Vi\u1ec7t", "Vie\u0302\u0323t"),
        ("5 K", "5 \N{KELVIN SIGN}"),
        ("\ud55c", "\ud558\u11ab"),
        ("x\u0316\u0305", "x\u0305\u0316"),
    ],
    ids=ascii,
)
def test_a_rare_form_of_a_category_is_matched_or_refused(engine, label, form):
    encoder = ss.OrdinalEncoder().fit([{"x": label}])
    assert results(engine, encoder, [label, "Z\xfcrich"]).tolist() == [2, 1]
    if engine.dialect in ("sqlite", "onnx"):
        with pytest.raises(EngineError, match="composed form"):
            results(engine, encoder, [form])
    else:
        assert results(engine, encoder, [form]).tolist() == [2]


def test_a_typed_number_is_its_shortest_spelling(database):
    encoder = ss.OrdinalEncoder().fit(pd.DataFrame({"x": ["3.1", "3.10", "nan"]}))
    nan = "NULL" if database.dialect == "sqlite" else "CAST('NaN' AS DOUBLE PRECISION)"
    for cell, code in ("CAST(3.1 AS DECIMAL(5, 2))", 2), ("'3.10'", 3), (nan, 0), ("'nan'", 4):
        database.query(f"CREATE TABLE data AS SELECT {cell} AS x")
        found = database.query(database.export(encoder))
        database.query("DROP TABLE data")
        assert found["x"].tolist() == [code]


def test_onnx_finds_a_rare_none_inside_a_model():
    rows = pd.DataFrame({"c": ["a"] * 5 + ["None", "rare", None]})
    scaler = ss.Preprocessor([ss.OneHotEncoder(columns=["c"], min_frequency=2)])
    assert_agrees(Onnx(), ss.ScaledRegressor(scaler).fit(rows, range(8)), rows)


def test_a_float32_is_the_category_of_its_number(database):
    values = [1_000_000, -1_234_567, 1_234_567.5, 2e9, 100_000, 0.1, 2.5e-5, 1e20]
    learned = pd.DataFrame({"x": np.repeat(values, range(len(values), 0, -1))})
    encoder = ss.OrdinalEncoder().fit(learned)  # The codes go by frequency, from 2.
    dtype = np.float64 if database.dialect == "sqlite" else np.float32  # SQLite has no float32.
    found = results(database, encoder, np.array([*values, 3e6], dtype))
    assert found.tolist() == [*range(2, len(values) + 2), 1]


IGNORING_CASE = [
    ("duckdb", "SELECT 1", "TEXT COLLATE NOCASE.NOACCENT"),
    ("duckdb", "SET default_collation = 'NOCASE.NOACCENT'", "TEXT"),
    ("sqlite", "SELECT 1", "TEXT COLLATE NOCASE"),
    (
        "postgres",
        "CREATE COLLATION loose (provider=icu, locale='und-u-ks-level1', deterministic=false)",
        "TEXT COLLATE loose",
    ),
]


@pytest.mark.parametrize(("name", "setup", "kind"), IGNORING_CASE)
def test_a_collation_merges_no_categories(name, setup, kind):
    with started(name) as database:
        database.query(setup)
        database.query(f"CREATE TABLE data (id INTEGER, c {kind}, x INTEGER)")
        rows = "(1, 'a', 0), (2, 'A', 0), (3, 'ä', 0), (4, 'B', 0)"
        database.query(f"INSERT INTO data VALUES {rows}")
        assert len(database.query("SELECT id FROM data WHERE c = 'a'")) > 1
        # With many categories, the query joins a table of them.
        for others in [], ["7"], [f"other {number}" for number in range(150)]:
            learned = pd.DataFrame({"c": ["a"] * 4 + ["A"] * 3 + ["b"] * 2 + others})
            learned["x"] = learned["c"].map({"a": -10, "A": -20}).fillna(-30)
            for step, column, expected in (
                (ss.OrdinalEncoder(columns=["c"]), "c", [2, 3, 1, 1]),
                (ss.GroupedScaler(ss.StandardScaler(with_std=False), by="c"), "x", [10, 20]),
            ):
                found = database.query(database.export(step.fit(learned), keep=["id"]))
                assert sorted(found["id"]) == [1, 2, 3, 4]
                assert found.sort_values("id")[column].tolist()[: len(expected)] == expected


@pytest.mark.parametrize(
    ("encoding", "label"),
    [("LATIN1", "voilà"), ("WIN1252", "and so on…"), ("WIN866", "да"), ("UTF8", "\\302\\240")],
)
def test_postgresql_in_any_encoding(encoding, label):
    encoder = ss.OrdinalEncoder().fit(pd.DataFrame({"x": [label, label, "a b"]}))
    space = "\N{NO-BREAK SPACE}"
    texts = [label, f"{space}{label}\t", f" a{space}b", label[:-1], space, None]
    with postgres(encoding) as database:
        assert results(database, encoder, texts).tolist() == [2, 2, 3, 1, 0, 0]


def test_a_database_trims_what_python_trims(database):
    characters = list(map(chr, range(1, 0x3002)))
    spaces = [one for one in characters if one.isspace()]
    others = [chr(ord(one) + step) for one in spaces for step in (-1, 1)]
    texts = [f"{one}a{one}" for one in spaces + others]
    found = results(database, ss.OrdinalEncoder().fit([{"x": "a"}]), texts)
    assert found.tolist() == [2 if text.strip() == "a" else 1 for text in texts]
