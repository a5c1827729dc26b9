"""Small inputs that scalers are known to get wrong, on every route."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import streamscale as ss
from tests.scalers.routes import NAN, for_routes, scaled


def chunks(*columns):
    return [[[value] for value in column] for column in columns]


CASES = {
    "NaN": (chunks([1, NAN, 3]), {"mean_": 2, "var_": 1, "n_missing_": 1}),
    "None": (chunks([1, None, 3]), {"mean_": 2, "var_": 1, "n_missing_": 1}),
    "empty at first": (chunks([NAN, NAN], [1, 3]), {"mean_": 2, "var_": 1}),
    "empty in one chunk": (
        chunks([1, 3], [NAN], [5, 7]),
        {"mean_": 4, "var_": 5, "data_min_": 1, "data_max_": 7},
    ),
    "timestamps": (chunks([1.7e9, 1.7e9 + 1], [1.7e9 + 2]), {"var_": 2 / 3}),
    "huge constant": (chunks([1e308], [1e308]), {"mean_": 1e308, "var_": 0}),
    "huge constant in one chunk": (chunks([1e308] * 3), {"mean_": 1e308, "var_": 0}),
    "far apart": (chunks([0, 2], [10, 12]), {"mean_": 6, "var_": 26}),
    "subnormal variance": (chunks([0], [1e-160]), {"var_": 0, "scale_": 1}),
}


@for_routes
@pytest.mark.parametrize("case", CASES)
def test_statistics_are_right(learn, case):
    data, readings = CASES[case]
    scaler = learn(ss.StandardScaler, data)
    for name, expected in readings.items():
        assert_allclose(getattr(scaler, name), [expected], rtol=1e-15, err_msg=name)


@for_routes
def test_a_missing_value_stays_missing_on_a_constant_column(learn):
    assert np.isnan(scaled(learn(ss.MinMaxScaler, chunks([4], [4])), [[NAN]])).all()


@for_routes
@pytest.mark.parametrize("value", [0.1, 0.7])
def test_rounding_is_not_taken_for_spread(learn, value):
    scaler = learn(ss.StandardScaler, chunks([value] * 3, [value] * 100))
    assert (scaler.var_[0], scaled(scaler, [[value]])[0, 0]) == (0, 0)


@for_routes
def test_a_new_value_on_a_constant_column_keeps_its_distance(learn):
    assert scaled(learn(ss.StandardScaler, chunks([5], [5])), [[8]])[0, 0] == 3


@for_routes
@pytest.mark.parametrize("data", [chunks([-1e200, 1e200]), chunks([-1e200], [1e200])])
def test_a_variance_past_float64_is_an_error(learn, data):
    with pytest.raises(ss.DataError, match=r"column 0.*past float64"):
        learn(ss.StandardScaler, data)


@for_routes
def test_narrow_integers_do_not_wrap_around(learn):
    rows = np.array([[250], [251], [251]], dtype=np.uint8)
    result = scaled(learn(ss.StandardScaler, [rows[:2], rows[2:]]), rows)
    assert_allclose(result.ravel(), [-(2**0.5), 0.5**0.5, 0.5**0.5], rtol=1e-15)


@for_routes
def test_weights_count_as_repeats(learn):
    scaler = learn(ss.StandardScaler, chunks([1, 3], [8, 9]), [[3, 1], [0, 0]])
    assert (scaler.mean_[0], scaler.var_[0], scaler.data_max_[0]) == (1.5, 0.75, 3)
    with pytest.raises(ss.DataError, match="not negative"):
        learn(ss.StandardScaler, chunks([1, 3]), [[2, -1]])


def test_a_row_is_never_half_applied():
    scaler = ss.StandardScaler().fit([{"a": 0, "b": 0, "c": 0}])
    with pytest.raises(ss.DataError, match="column 'b'"):
        scaler.learn_one({"a": 1, "b": "x", "c": 2})
    assert scaler.n_samples_seen_.tolist() == [1, 1, 1]
    assert scaler.n_missing_.tolist() == [0, 0, 0]


@for_routes
def test_a_frozen_mean_stays(learn):
    scaler = learn(ss.StandardScaler, chunks([1], [3])).freeze()
    scaler.partial_fit([[11]]).learn_one({0: 13})
    assert scaler.mean_.tolist() == [2]


def test_two_empty_scalers_merge_to_an_empty_one():
    merged = ss.StandardScaler().merge(ss.StandardScaler())
    assert merged.to_dict() == ss.StandardScaler().to_dict()


@for_routes
def test_clip_bounds_a_huge_early_z(learn):
    data = chunks([10], [10.001])
    clipped = learn(functools.partial(ss.StandardScaler, clip=5), data)
    assert scaled(clipped, [[11], [9]]).ravel().tolist() == [5, -5]
    assert scaled(learn(ss.StandardScaler, data), [[11]])[0, 0] == pytest.approx(1999)


@pytest.mark.parametrize("kind", [ss.MinMaxScaler, ss.MeanNormalizer])
def test_infinity_is_refused_even_where_the_range_is_past_float64(kind):
    scaler = kind().fit([[0], [-1e308], [1e308]], sample_weight=[1, 1e-320, 1e-320])
    with pytest.raises(ss.DataError, match="infinity"):
        scaler.transform([[np.inf]])
