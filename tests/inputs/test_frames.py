import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import streamscale as ss
from tests.exact import assert_exact, columns_of
from tests.inputs.memory import peak_bytes
from tests.models.reference import assert_same_weights, for_models, problem
from tests.scalers.kinds import for_kinds

NULLABLE = {
    pa.float32(): pd.Float32Dtype(),
    pa.float64(): pd.Float64Dtype(),
    pa.int8(): pd.Int8Dtype(),
    pa.int64(): pd.Int64Dtype(),
    pa.uint16(): pd.UInt16Dtype(),
    pa.bool_(): pd.BooleanDtype(),
}
LIBRARIES = {
    "pandas": lambda table: table.to_pandas(),
    "pandas nullable": lambda table: table.to_pandas(types_mapper=NULLABLE.get),
    "pandas arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "arrow table": lambda table: pa.concat_tables([table[:1], table[1:]]),
    "arrow batch": lambda table: table.to_batches()[0],
}
for_libraries = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)


def as_table(frame):
    is_pandas = isinstance(frame, pd.DataFrame)
    return pa.Table.from_pandas(frame) if is_pandas else pa.table(frame)


def values_of(frame, name):
    return np.array(as_table(frame)[name].to_pylist(), dtype=float)


@for_kinds(forgets=False)
@for_libraries
def test_a_frame_comes_back_as_its_own_kind_with_other_columns_untouched(kind, convert):
    numbers = {"x": [1.5, None, -4.0, 9.0], "n": [2**30 + 1, 2**30 + 4, None, 2**30]}
    others = {"id": ["007", None, "NA", ""], "big": [2**53 + 1] * 4}
    frame = convert(pa.table(numbers | others).select(["id", "n", "big", "x"]))
    scaler = kind.make(columns=["x", "n"]).fit(frame)
    rows = np.array(list(numbers.values()), dtype=float).T
    assert_exact(scaler, columns_of(rows))
    result = scaler.transform(frame)
    assert type(result) is type(frame)
    assert as_table(result).column_names == ["id", "n", "big", "x"]
    assert as_table(result).select(list(others)).to_pydict() == others
    scaled = np.column_stack([values_of(result, name) for name in numbers])
    assert_allclose(scaled, kind.expected(rows, rows), rtol=1e-13)
    assert_allclose(values_of(scaler.inverse_transform(result), "x"), rows[:, 0], rtol=1e-13)


@for_libraries
@pytest.mark.parametrize("rows", [3, 9000])
def test_only_float32_columns_come_back_as_float32(convert, rows):
    kinds = {"single": "float32", "double": "float64", "byte": "uint8", "flag": "bool"}
    values = np.resize([0, 1, 1], rows)
    frame = convert(pa.table({name: values.astype(kind) for name, kind in kinds.items()}))
    result = as_table(ss.MinMaxScaler().fit_transform(frame))
    assert result.schema.types == [pa.float32(), *[pa.float64()] * 3]
    assert result.to_pydict() == dict.fromkeys(kinds, values.tolist())


@for_libraries
@pytest.mark.parametrize(
    "kind", [pa.int8(), pa.uint16(), pa.bool_(), pa.decimal128(21, 2)], ids=str
)
def test_nulls_in_any_numeric_type_are_missing_and_give_float64(convert, kind):
    frame = convert(pa.table({"a": pa.array([0, None, 1]).cast(kind)}))
    scaler = ss.StandardScaler().fit(frame)
    assert_exact(scaler, columns_of([[0], [np.nan], [1]]))
    assert as_table(scaler.transform(frame)).schema.types == [pa.float64()]


def test_polars_widest_integers_are_numbers():
    frame = pl.DataFrame({"a": pl.Series([2**100, None, 0], dtype=pl.Int128)})
    assert ss.StandardScaler().fit(frame).mean_.tolist() == [2.0**99]


@for_libraries
def test_decimals_keep_their_fraction(convert):
    frame = convert(pa.table({"a": [Decimal("0.25"), Decimal("1.50")]}))
    assert ss.StandardScaler().fit(frame).mean_.tolist() == [0.875]


@for_libraries
@pytest.mark.parametrize(
    "value", ["7", datetime.datetime(2020, 1, 1), datetime.timedelta(1), [1.0]], ids=repr
)
def test_a_column_that_is_not_numeric_is_refused_by_name(convert, value):
    with pytest.raises(ss.DataError, match="column 'odd'"):
        ss.StandardScaler().fit(convert(pa.table({"a": [1.0, 2.0], "odd": [value] * 2})))


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([5, 5, 1], name="repeats"),
        pd.date_range("2020", periods=3, tz="UTC"),
        pd.MultiIndex.from_tuples([("b", 1), ("a", 2), ("a", 1)]),
    ],
    ids=type,
)
@pytest.mark.parametrize("columns", [None, ["a"]])
def test_any_pandas_index_is_kept(index, columns):
    frame = pd.DataFrame({"b": [0.0, 1.0, 0.5], "a": [4, 0, 2]}, index)
    result = ss.MinMaxScaler(columns=columns).fit_transform(frame)
    pd.testing.assert_frame_equal(result, frame.assign(a=[1.0, 0.0, 0.5]))
    model = ss.SingleLayer().partial_fit(frame, [0, 1, 0])
    assert model.predict_many(frame).index.equals(index)
    assert model.predict_proba_many(frame).index.equals(index)


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "more than one column is named 'a'"),
        (pl.LazyFrame({"a": [1.0]}), "lazy"),
        (pd.Series([1.0, 2.0]), "2D"),
        ([[1.0], [1.0, 2.0]], "do not form a table"),
        ("data.csv", "got str"),
    ],
    ids=["repeated name", "lazy", "series", "ragged", "path"],
)
def test_what_is_no_table_is_refused(data, complaint):
    with pytest.raises(ss.DataError, match=complaint):
        ss.StandardScaler().fit(data)


@for_models
@for_libraries
def test_a_model_learns_the_same_from_any_frame(make, convert):
    X, y = problem(width=3)
    frame = convert(pa.table(dict(zip("abc", X.T, strict=True))))
    labels = convert(pa.table({"y": np.array(["no", "yes"])[y]}))["y"]
    model, reference = make().partial_fit(frame, labels), make().partial_fit(X, y)
    assert_same_weights(model, reference)
    assert_array_equal(model.predict_proba(frame), reference.predict_proba(X))
    assert_array_equal(
        values_of(model.predict_proba_many(frame), "yes"), model.predict_proba(X)[:, 1]
    )
    assert_array_equal(np.asarray(model.predict_many(frame)), model.predict(X))


@pytest.mark.parametrize(
    "convert",
    [
        np.ascontiguousarray,
        np.asfortranarray,
        pd.DataFrame,
        lambda rows: pd.DataFrame(dict(enumerate(rows.T.copy())), copy=False),
        pl.DataFrame,
        lambda rows: pa.table(list(rows.T), names=list("abcdefgh")),
    ],
    ids=["row-major", "column-major", "pandas", "pandas in pieces", "polars", "arrow"],
)
def test_float64_input_is_read_where_it_lies(convert):
    rows = np.random.default_rng(0).normal(size=(100_000, 8))
    data, scaler = convert(rows), ss.StandardScaler()
    assert peak_bytes(scaler.fit, data) < 0.1 * rows.nbytes
    assert peak_bytes(scaler.transform, data) < 1.1 * rows.nbytes


@pytest.mark.parametrize("view", [np.s_[::2], np.s_[::-1, ::-1], np.s_[5:, 1:3]], ids=str)
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_strided_view_is_read_as_its_copy(view, order):
    rows = np.asarray(problem(5000)[0], order=order)[view]
    expected = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    assert_allclose(ss.StandardScaler().fit_transform(rows), expected, rtol=0, atol=1e-12)


@for_libraries
def test_a_frame_with_none_of_the_listed_columns_is_not_passed_as_scaled(convert):
    scaler = ss.StandardScaler(columns=["age"]).partial_fit(convert(pa.table({"years": [1, 3]})))
    with pytest.raises(ss.DataError, match="none of the columns 'age'"):
        scaler.transform(convert(pa.table({"years": [1, 3]})))
    assert scaler.transform([{"id": 7}]) == [{"id": 7}]


@pytest.mark.parametrize("make", [pa.Table.from_pandas, pa.RecordBatch.from_pandas])
def test_an_arrow_frame_from_pandas_goes_back_with_its_index_and_scaled_values(make):
    frame = pd.DataFrame({"a": [1, None, 5], "b": [True, False, None]}, [9, 4, 7]).convert_dtypes()
    scaler = ss.MaxAbsScaler().fit(make(frame))
    assert scaler.feature_names_in_.tolist() == ["a", "b"]
    expected = pd.DataFrame({"a": [0.2, np.nan, 1], "b": [1, 0, np.nan]}, [9, 4, 7])
    pd.testing.assert_frame_equal(scaler.transform(make(frame)).to_pandas(), expected)


def test_naming_the_axes_of_a_result_leaves_the_input_as_it_is():
    frame = pd.DataFrame({"a": [1.0, 3.0]}, ["x", "y"])
    scaled = ss.StandardScaler().fit_transform(frame)
    predicted = ss.SingleLayer().fit(frame, [0, 1]).predict_many(frame)
    scaled.index.name = scaled.columns.name = predicted.index.name = "new"
    assert (frame.index.name, frame.columns.name) == (None, None)


def test_only_float32_comes_back_as_float32():
    mixed = pd.DataFrame({"a": np.int16([1, 2]), "b": np.float16([1, 2])})
    assert ss.StandardScaler().fit_transform(mixed).dtypes.tolist() == [np.float64] * 2
    sparse = pd.DataFrame({"a": pd.arrays.SparseArray(np.float32([0, 2]))})
    assert ss.StandardScaler().fit_transform(sparse).dtypes.tolist() == [np.float32]
