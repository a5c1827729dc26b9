"""Small inputs whose right values are known, what each target refuses, and the command."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import sqlglot
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from sklearn import preprocessing

import streamscale as ss
from streamscale import export
from tests.cli.conftest import command, in_a_folder_with_notes
from tests.export.conftest import DATABASES
from tests.export.engines import EngineError, Onnx, Python, assert_agrees
from tests.kinds import table

__all__ = ["command", "in_a_folder_with_notes"]


def served(engine, scaler, learned, values):
    scaler.fit(pd.DataFrame({"x": learned}))
    return engine.run(scaler, pd.DataFrame({"x": values}))["x"].astype(float).tolist()


@pytest.mark.parametrize(
    ("scaler", "learned", "values", "expected"),
    [
        (ss.StandardScaler(), 1.9e9 + np.array([0, 10, 20]), None, [-1.224745, 0, 1.224745]),
        (ss.StandardScaler(), [0.1, 0.1, 0.1], None, [0, 0, 0]),
        (ss.StandardScaler(clip=3), [-1.0, 1.0], [np.nan, -9, 9], [np.nan, -3, 3]),
        (ss.MinMaxScaler(), [0, 1, 4], None, [0, 0.25, 1]),
        (
            ss.QuantileTransformer(),
            [0] * 5 + [1, 2, 2, 2, 7, 9],
            [0, 1e-9, 2, 8, 99],
            [0, 0.4, 0.7, 0.95, 1],
        ),
    ],
    ids=["large offset", "constant", "missing under clip", "integers", "ties"],
)
def test_known_values(engine, scaler, learned, values, expected):
    result = served(engine, scaler, learned, learned if values is None else values)
    np.testing.assert_allclose(result, expected, atol=5e-7)


@pytest.mark.parametrize("standardize", [True, False])
def test_a_bounded_power(engine, standardize):
    early = [1950, 1951, 1952, 1954, 1955, 1959, 1966, 1971, 1982, 2009] * 10
    table = pd.DataFrame({"amount": [0] * 98 + [33.85, 109.21], "early": early})
    table = table.assign(debt=-table["amount"], late=3959 - table["early"])
    assert_agrees(engine, ss.PowerTransformer(standardize=standardize).fit(table), table)


def test_the_power_of_years_keeps_its_digits(engine):
    years = pd.DataFrame({"year": [1950, 1951, 1952, 1955, 1959, 1966, 1982, 2021]})
    assert_agrees(engine, ss.PowerTransformer().fit(years), years)
    imported = ss.from_sklearn(preprocessing.PowerTransformer().fit(years))
    if engine.dialect == "python":
        assert_agrees(engine, imported, years)
    else:
        with pytest.raises(ss.DataError, match="power transform of 'year' to 9 digits"):
            engine.export(imported)


def test_every_digit_of_a_constant_arrives(database):
    values = np.exp(np.random.default_rng(0).normal(0, 20, 900))
    frame = pd.DataFrame([values]).add_prefix("c")
    assert not database.run(ss.StandardScaler().fit(frame), frame).to_numpy().any()


@pytest.mark.parametrize("name", ["duckdb", "postgres"])
def test_nan_is_missing_in_the_databases_that_have_it(engine_named, name):
    database = engine_named(name)
    scaler = ss.StandardScaler(clip=1, impute=True).fit([{"x": 1}, {"x": 3}])
    data = "SELECT CAST('NaN' AS DOUBLE PRECISION) AS x"
    sql = f"WITH data AS ({data}) SELECT * FROM ({database.export(scaler)}) AS scaled"
    assert database.query(sql)["x"].tolist() == [0]


def test_sqlite_does_not_take_text_for_zero(engine_named):
    sqlite, scaler = engine_named("sqlite"), ss.StandardScaler().fit([{"x": 1}, {"x": 3}])
    result = sqlite.run(scaler, pd.DataFrame({"x": ["4", "", "2.5"]}))
    np.testing.assert_equal(result["x"].to_numpy(), [2, np.nan, 0.5])
    nanoseconds = pd.DataFrame({"x": [1_700_000_000_123_456_789]})
    assert_agrees(sqlite, scaler, nanoseconds)
    with pytest.raises(EngineError, match="column x has a text that is not a number: ERR"):
        sqlite.run(scaler, pd.DataFrame({"x": ["ERR"]}))


def test_an_absent_column_is_an_error(database):
    with pytest.raises(EngineError, match="height"):
        database.run(ss.OrdinalEncoder().fit([{"height": "a"}]), pd.DataFrame({"other": [1]}))


def test_rows_that_streamscale_refuses_stop_the_engine(engine):
    grouped = ss.GroupedScaler(by="machine", columns=["heat"], unseen="error").fit(table())
    assert_agrees(engine, grouped, table(), ["machine", "town", "plan", "income"])
    with pytest.raises(EngineError, match="never learned"):
        engine.run(grouped, pd.DataFrame({"machine": ["m1", "m9"], "heat": [1.0, 2.0]}))
    with pytest.raises(EngineError, match="Box-Cox takes only values above 0"):
        served(engine, ss.PowerTransformer(method="box-cox"), [1.0, 2.0, 9.0], [3.0, 0.0])


def test_what_the_files_called_missing_stays_missing(engine):
    Path("a.csv").write_text(
        "x,y,town\n1,5,Graz\n3,-200,?\n-200,7,-\n2,9,Graz\n4,5,Linz\n1,9,Linz\n"
    )
    scaler = ss.fit_file("a.csv", ss.Preprocessor(), na=["-200", "town=-", "y=9"])
    rows = pd.DataFrame({"x": [-200.0, 9.0], "y": [9.0, 7.0], "town": ["?", "-"]})
    result = engine.run(scaler, rows)
    assert result[["x", "y"]].isna().to_numpy().tolist() == [[True, True], [False, False]]
    assert result["town=(missing)"].tolist() == [0, 1]
    assert result["town=?"].tolist() == [1, 0]


def test_columns_without_names():
    scaler, frame = ss.StandardScaler().fit([[1, 10], [3, 30]]), pd.DataFrame({"x0": [4], "x1": 0})
    assert Onnx().run(scaler, frame).to_numpy().tolist() == [[2, -2]]
    assert Python().call(scaler, [{0: 4, 1: 0}]) == [{"transform": {0: 2, 1: -2}}]
    assert sqlglot.parse_one(export.to_sql(scaler), "duckdb").named_selects == ["x0", "x1"]


def test_kept_columns_come_first(database):
    rows = table().assign(id=range(60))
    scaler = ss.GroupedScaler(by=["machine", "plan"], columns=["heat"]).fit(rows)
    result = database.run(scaler, rows, keep=["id", "machine"]).sort_values("id")
    assert list(result) == ["id", "machine", "heat"]
    np.testing.assert_allclose(result["heat"], scaler.transform(rows)["heat"], atol=1e-9)


def test_the_module_treats_a_row_as_transform_one_does():
    learned = table().assign(id=[f"row {number}" for number in range(60)])
    encoder = ss.OneHotEncoder(sparse_output=True)
    rows = [{"id": "a", "heat": 1, "town": "Linz"}, {"income": None, "plan": " gold"}]
    for scaler in ss.Preprocessor(), ss.Preprocessor(categorical=encoder):
        expected = [{"transform": scaler.fit(learned).transform_one(row)} for row in rows]
        assert Python().call(scaler, rows) == expected
    for value, problem in ("3", "'3' is text"), (float("inf"), "inf is infinite"):
        with pytest.raises(EngineError, match=f"column 'heat': {problem}"):
            Python().call(scaler, [{"heat": value}])


@pytest.mark.parametrize("label", [pd.Timedelta("1D"), np.datetime64("2024-01-31T00:00"), b"\xff"])
def test_the_module_knows_the_categories_of_pandas_and_numpy(label):
    module = {}
    exec(export.to_python(ss.OrdinalEncoder().fit([{"c": label}])), module)
    assert module["transform"]({"c": label}) == {"c": 2}


def test_a_strict_model_stays_strict():
    model = ss.ScaledClassifier(strict=True).fit([{"a": 1, "b": 2}, {"a": 3, "b": 0}], [0, 1])
    with pytest.raises(EngineError, match=r"lacks \['b'\]"):
        Python().call(model, [{"a": 1}])


def test_the_module_of_a_plain_scaler_is_short_and_says_where_it_is_from():
    text = export.to_python(ss.StandardScaler(clip=3).fit([{"a": 1}, {"a": 2}]))
    assert "made it from 'StandardScaler(clip=3)'" in text
    assert len(text.splitlines()) < 100


PIECES = [
    *"'\"\\`;%$?:{}[]\n\r\t é𝛑;",
    *["--", "/*", "*/", "'''", '"""', "\\'", "$$", "%s", "select", "NULL", "DROP TABLE", "t", "v1"],
    *["step1", "lookup1", "X", "features", "prediction", "\N{LINE SEPARATOR}", "__import__('os')"],
]
awkward = st.lists(st.sampled_from(PIECES), min_size=1, max_size=3).map("".join)


@settings(max_examples=settings.default.max_examples // 2)
@given(
    st.lists(awkward, min_size=4, max_size=4, unique_by=str.lower),
    st.lists(awkward.map("<{}>".format), min_size=3, max_size=3, unique_by=str.lower),
)
@example(["t", "v1", "prediction", "step1"], ["'); --", "\\", "a\nb"])
def test_awkward_text_stays_text(engine, names, texts):
    number, category, key, table_name = names
    frame = pd.DataFrame({number: np.arange(6.0) ** 2, category: texts * 2, key: sorted(texts * 2)})
    options = {"table": table_name} if hasattr(engine, "query") else {}
    steps = [
        ss.OneHotEncoder(columns=[category]),
        ss.GroupedScaler(by=[key, category], columns=[number]),
    ]
    scaler = ss.Preprocessor(steps).fit(frame)
    assume(all(len(name.encode()) < 64 for name in scaler.get_feature_names_out()))
    assert_agrees(engine, scaler, frame, [key], **options)
    model = ss.ScaledClassifier(scaler.freeze(), ss.SoftmaxRegression()).fit(frame, texts * 2)
    assert_agrees(engine, model, frame, **options)


def one_hot(*labels):
    return ss.OneHotEncoder().fit([{"town": label} for label in labels])


def normal():
    return ss.QuantileTransformer(output_distribution="normal").fit([{"age": 1}, {"age": 2}])


def wide(width):
    return ss.StandardScaler().fit(np.ones((2, width)))


@pytest.mark.parametrize(
    ("make", "target", "message"),
    [
        (normal, "duckdb", "no function for the normal scores of 'age'"),
        (lambda: one_hot("Graz", "graz"), "duckdb", "confuse the columns 'town=Graz', 'town=graz'"),
        (lambda: one_hot("Graz", "graz"), "sqlite", "confuse the columns"),
        (lambda: one_hot("é" * 30), "postgres", "cuts names short at 63 bytes.*town=éé"),
        (lambda: one_hot("x" * 300), "duckdb", "more than 256 characters"),
        (lambda: one_hot("2024-01-31T10:00:00Z"), "onnx", "time zones"),
        (lambda: one_hot(pd.Timedelta("2h")), "duckdb", "durations"),
        (lambda: one_hot(b"\xff"), "duckdb", "bytes"),
        (lambda: one_hot("a\0b"), "postgres", "NUL"),
        (lambda: one_hot("__SQLGLOT__LB__"), "duckdb", "cannot be quoted"),
        (lambda: one_hot(0.1 + 0.2), "sqlite", "only 15 digits"),
        (lambda: ss.OrdinalEncoder().fit([{7: "a", "7": "b"}]), "onnx", "confuse the columns"),
        (lambda: ss.StandardScaler().fit([{"": 1}]), "duckdb", "needs a name"),
        (lambda: ss.StandardScaler().fit([{pd.Timestamp(0): 1}]), "python", "cannot hold"),
        (lambda: wide(1665), "postgres", "at most 1,664 columns.*needs 1,665"),
        (lambda: ss.QuantileTransformer().fit(np.eye(64)), "sqlite", "at most 63 joined tables"),
        (lambda: wide(2001), "sqlite", "at most 2,000 columns"),
        (
            lambda: ss.QuantileTransformer().fit(np.arange(3e5).reshape(2000, 150)),
            "duckdb",
            "250,000 quantiles",
        ),
    ],
)
def test_what_a_target_cannot_express_is_refused_by_name(make, target, message):
    function = {"onnx": export.to_onnx, "python": export.to_python}.get(target)
    with pytest.raises(ss.DataError, match=message):
        function(make()) if function else export.to_sql(make(), dialect=target)


@pytest.mark.parametrize("label", ["x" * 300, "2024-01-31T10:00:00Z", "a\0b", "\ud800", 0.1 + 0.2])
def test_python_takes_the_categories_that_the_others_refuse(label):
    encoder = ss.OrdinalEncoder().fit([{"c": label}])
    assert Python().call(encoder, [{"c": label}]) == [{"transform": {"c": 2}}]


@pytest.mark.parametrize("dialect", ["spark", "clickhouse", "mysql", "bigquery", "", None])
def test_just_the_dialects_that_these_tests_run_are_offered(dialect):
    offered = ", ".join(map(repr, DATABASES))
    with pytest.raises(ss.SettingsError, match=f"must be one of {offered}, got {dialect!r}"):
        export.to_sql(wide(1), dialect=dialect)


@pytest.mark.parametrize("function", [export.to_sql, export.to_onnx, export.to_python])
def test_a_wrong_source_is_told_what_to_do(function):
    with pytest.raises(ss.NotFittedError, match="call fit"):
        function(ss.StandardScaler())
    with pytest.raises(ss.SettingsError, match="from_sklearn"):
        function(preprocessing.StandardScaler().fit([[1]]))


@pytest.mark.parametrize(("package", "extra"), [("sqlglot", "sql"), ("onnx", "onnx")])
def test_a_missing_extra_is_named(package, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, f"streamscale.export.{extra}", raising=False)
    with pytest.raises(ImportError, match=rf'pip install "\.\[{extra}\]"'):
        getattr(export, f"to_{extra}")(wide(1))


def test_the_command_writes_what_the_functions_return(command):
    one_hot("a", "b").save("s.json")
    options = {"dialect": "postgres", "table": "raw", "schema": "sales", "keep": ["id", "day"]}
    printed = command(
        "export s.json --to sql --dialect postgres --table raw --schema sales --keep id,day"
    )
    assert printed.out == export.to_sql("s.json", **options)
    assert 'FROM "sales"."raw"' in printed.out
    command("export s.json --to python -o s.py")
    assert Path("s.py").read_text(encoding="utf-8") == export.to_python("s.json")
    command("export s.json --to onnx -o s.onnx")
    assert json.loads(onnx.load("s.onnx").metadata_props[1].value) == ["town=a", "town=b"]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--to sql", 1, "normal scores"),
        ("--to sql --dialect oracel", 2, "must be one of 'duckdb', 'sqlite', 'postgres'"),
        ("--to python --table raw", 2, "--table goes only with --to sql"),
    ],
)
def test_a_refused_command_writes_nothing(command, flags, status, message):
    normal().save("s.json")
    assert message in command(f"export s.json -o out {flags}", status).err
    assert not Path("out").exists()
