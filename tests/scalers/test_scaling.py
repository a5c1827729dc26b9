"""What every scaler promises about transforming."""

import copy
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import streamscale as ss
from tests.scalers.kinds import for_kinds
from tests.scalers.routes import NAN, routes_of, sample, scaled


@for_kinds()
def test_what_goes_in_comes_out(kind):
    frame = sample().set_axis(range(40, 0, -1))
    scaler = kind.make().fit(frame)
    array = scaler.transform(frame.to_numpy())
    assert type(array) is np.ndarray
    expected = pd.DataFrame(array, frame.index, frame.columns)
    for result in (scaler.transform(frame), scaler.transform_many(frame)):
        assert_frame_equal(result, expected, check_exact=True)
    assert_frame_equal(kind.make().fit_transform(frame), expected, check_exact=True)
    rows, expected_rows = frame.to_dict("records"), expected.to_dict("records")
    assert scaler.transform(rows) == expected_rows
    assert scaler.transform(rows[0]) == scaler.transform_one(rows[0]) == expected_rows[0]


@for_kinds()
def test_input_is_never_modified(kind):
    frame = sample().mask(np.eye(40, 3, dtype=bool))
    for data in (frame, frame.to_numpy(copy=True), frame.to_numpy().copy("C")):
        original = copy.deepcopy(data)
        scaler = kind.make(impute=True).fit(data)
        result = scaler.transform(data)
        kept = copy.deepcopy(result)
        assert not np.shares_memory(result, data)
        assert not np.shares_memory(scaler.inverse_transform(result), result)
        assert_array_equal(result, kept)
        assert_array_equal(data, original)
    assert data.flags.writeable
    row = {"a": 1, "b": None}
    scaler = kind.make().fit(frame)
    scaler.learn_one(row)
    scaler.transform_one(row)
    assert row == {"a": 1, "b": None}


@for_kinds()
@pytest.mark.parametrize("names", [["c", "a", "b"], ["c", "b"], ["b"]], ids="".join)
@pytest.mark.parametrize("method", ["transform", "transform_many", "inverse_transform"])
def test_a_frame_may_hold_any_of_the_columns_in_any_order(kind, method, names):
    scaler = kind.make().fit(sample())
    convert = getattr(scaler, method)
    frame = scaler.transform(sample()) if method == "inverse_transform" else sample()
    assert_frame_equal(convert(frame[names]), convert(frame)[names], check_exact=True)


@for_kinds()
def test_an_unlearned_feature_is_an_error_in_transform_and_zero_for_river(kind):
    scaler = kind.make().fit(sample().assign(blank=NAN))
    for name in ("stranger", "blank"):
        frame = sample(2).assign(**{name: 7.0})
        with pytest.raises(ss.DataError, match=name):
            scaler.transform(frame)
        assert scaler.transform_many(frame)[name].tolist() == [0.0, 0.0]
        assert scaler.transform_one({name: 7.0}) == {name: 0.0}
    assert kind.make().transform_one({"a": 7.0}) == {"a": 0.0}
    assert kind.make().transform_many(sample(2)).to_numpy().tolist() == [[0.0] * 3] * 2


@for_kinds()
def test_a_scaler_fitted_without_names_warns_and_takes_a_frame_by_position(kind):
    scaler = kind.make().fit(sample().to_numpy())
    with pytest.warns(UserWarning, match="by position"):
        result = scaler.transform(sample())
    assert_array_equal(result, scaler.transform(sample().to_numpy()))
    assert not hasattr(scaler, "feature_names_in_")


@for_kinds()
@pytest.mark.parametrize("bad", [np.inf, "7"])
def test_transform_refuses_what_is_no_finite_number(kind, bad):
    scaler = kind.make().fit(sample())
    with pytest.raises(ss.DataError, match="column 'b', row 1"):
        scaler.transform(pd.DataFrame({"a": [1, 2], "b": [1e9, bad]}))
    with pytest.raises(ss.DataError, match="column 'b'"):
        scaler.transform_one({"a": 1, "b": bad})


@for_kinds()
def test_columns_that_are_not_listed_pass_through(kind):
    frame = sample().assign(id="007", big=2**53 + 1)[["id", "c", "big", "a", "b"]]
    scaler = kind.make(columns=["a", "c"]).fit(frame)
    expected = frame.assign(**kind.make().fit_transform(frame[["a", "c"]]))
    assert scaler.feature_names_in_.tolist() == ["a", "c"]
    assert_frame_equal(scaler.transform(frame), expected, rtol=1e-13, atol=0)
    row = frame.to_dict("records")[0]
    result = scaler.transform_one(row)
    assert list(result.items()) == list(scaler.transform(frame).to_dict("records")[0].items())
    with pytest.raises(ss.DataError, match="'c'"):
        scaler.fit(frame[["a", "b"]])


@for_kinds(has_formula=True)
def test_impute_scales_a_missing_value_as_the_centre_of_its_column(kind):
    values = [1.0, 2.0, 4.0, 13.0]
    scaler = kind.make(impute=True).fit(pd.DataFrame({0: values}))
    [column] = kind.columns([[value] for value in values])
    expected = float(kind.formula(Fraction(kind.centre(column)), column))
    assert scaled(scaler, [[None]])[0, 0] == pytest.approx(expected, rel=1e-15, abs=0)


@for_kinds()
@pytest.mark.parametrize("constant", [0.0, 0.1, -5.0, 1e9 + 0.1, 1e308])
def test_a_divisor_of_zero_becomes_one(kind, constant):
    rows, probes = [[constant]] * 7, [[constant], [constant + 3]]
    for learn in routes_of(kind):
        scaler = learn(kind.make, [rows[:3], rows[3:]])
        assert scaler.var_.tolist() == [0.0]
        assert_allclose(scaled(scaler, probes), kind.expected(rows, probes), rtol=1e-15)


@for_kinds(has_formula=True)
@pytest.mark.parametrize("unit", [2.0**-400, 2.0**400])
def test_the_result_does_not_depend_on_the_unit(kind, unit):
    rows = sample().to_numpy()
    assert_allclose(
        kind.make().fit_transform(rows * unit), kind.make().fit_transform(rows), rtol=1e-13
    )


@for_kinds()
def test_an_empty_chunk_scales_to_an_empty_chunk(kind):
    scaler = kind.make().fit(sample())
    assert_frame_equal(scaler.transform(sample(0)), sample(0))
    assert scaler.transform(np.empty((0, 3))).shape == (0, 3)
    assert scaler.transform_one({}) == {}
