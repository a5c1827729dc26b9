"""Each scaler's own settings and attributes, against scikit-learn on the whole data."""

import functools
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import preprocessing

import streamscale as ss
from streamscale.scalers.formula import AffineStep
from streamscale.stats.moments import RunningMoments
from tests.scalers.routes import by_chunks, scaled

ROWS = np.random.default_rng(0).normal([5, -40, 0, 3], [1, 9, 1e-3, 0], size=(200, 4))
ROWS[::7, 1] = np.nan
MINMAX = ["scale_", "min_", "data_min_", "data_max_", "data_range_"]


@pytest.mark.parametrize(
    ("name", "settings", "attributes"),
    [
        ("StandardScaler", {}, ["mean_", "var_", "scale_", "n_samples_seen_"]),
        ("StandardScaler", {"with_mean": False}, ["scale_"]),
        ("StandardScaler", {"with_std": False}, ["mean_"]),
        ("StandardScaler", {"with_mean": False, "with_std": False}, []),
        ("MinMaxScaler", {}, MINMAX),
        ("MinMaxScaler", {"feature_range": (-2, 5), "clip": True}, MINMAX),
        ("MaxAbsScaler", {}, ["scale_", "max_abs_"]),
    ],
    ids=str,
)
def test_results_and_attributes_mean_what_they_do_in_scikit_learn(name, settings, attributes):
    ours = by_chunks(lambda: getattr(ss, name)(**settings), np.array_split(ROWS, 9))
    theirs = getattr(preprocessing, name)(**settings).fit(ROWS)
    for method in ("transform", "inverse_transform"):
        results = [getattr(scaler, method)(ROWS * 2) for scaler in (ours, theirs)]
        assert_allclose(*results, rtol=1e-12, atol=1e-12)
    for attribute in attributes:
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), rtol=1e-12)


def test_ddof_sets_the_variance_and_the_divisor():
    scaler = ss.StandardScaler(ddof=1).fit(ROWS[:, :3])
    assert_allclose(scaler.var_, np.nanvar(ROWS[:, :3], axis=0, ddof=1), rtol=1e-13)
    assert_allclose(np.nanstd(scaled(scaler, ROWS[:, :3]), axis=0, ddof=1), 1, rtol=1e-13)


def test_an_undefined_deviation_divides_by_one():
    scaler = ss.StandardScaler(ddof=2).fit([[4.0], [6.0]])
    assert np.isnan(scaler.var_[0])
    assert scaled(scaler, [[8.0]]).tolist() == [[3.0]]


def intervals(limit):
    ends = st.floats(-limit, limit, allow_subnormal=False)
    return st.lists(ends, min_size=2, max_size=2, unique=True).map(sorted).map(tuple)


@given(intervals(1e100), intervals(1e6))
def test_minmax_maps_min_and_max_exactly_to_the_ends(data, ends):
    rows = [[data[0], 7.0], [data[1], 7.0]]
    scaler = ss.MinMaxScaler(feature_range=ends).fit(rows)
    assert scaled(scaler, rows).tolist() == [[ends[0], ends[0]], [ends[1], ends[0]]]


def test_a_changed_setting_applies_to_rows_and_chunks_at_once():
    scaler = ss.StandardScaler().fit([[-1.0], [1.0]])
    assert scaled(scaler, [[9.0]]).tolist() == [[9.0]]
    scaler.clip = 2
    assert scaled(scaler, [[9.0]]).tolist() == [[2.0]]


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (ss.StandardScaler, {"halflife": 5}),
        (functools.partial(ss.MinMaxScaler, window_size=9), {"window_size": 5}),
        (ss.RobustScaler, {"quantile_range": (10, 90)}),
    ],
)
def test_a_setting_that_shapes_the_state_can_change_only_with_a_fresh_fit(make, change):
    scaler = make().fit(ROWS).set_params(**change)
    uses = [scaler.partial_fit, lambda _: scaler.learn_one({0: 1.0}), lambda _: scaler.to_dict()]
    for use in uses:
        with pytest.raises(ss.SettingsError, match="call fit to start afresh"):
            use(ROWS)
    assert scaler.fit(ROWS).to_dict() == make(**change).fit(ROWS).to_dict()


def test_a_result_too_large_for_float32_is_an_error():
    scaler = ss.StandardScaler().fit([[0.0], [1e-30]])
    with pytest.raises(ss.DataError, match=r"column 0, row 1.*too large"):
        scaler.transform(np.array([[0], [1e30]], dtype=np.float32))


@pytest.mark.parametrize(
    ("scaler", "setting"),
    [
        (ss.StandardScaler(clip=True), "clip"),
        (ss.StandardScaler(clip=0), "clip"),
        (ss.StandardScaler(ddof=-1), "ddof"),
        (ss.StandardScaler(with_mean="no"), "with_mean"),
        (ss.MinMaxScaler(clip=5), "clip"),
        (ss.MinMaxScaler(feature_range=(1, 1)), "feature_range"),
        (ss.MinMaxScaler(feature_range=(0, np.inf)), "feature_range"),
        (ss.MinMaxScaler(feature_range=3), "feature_range"),
        (ss.StandardScaler(halflife=0), "halflife"),
        (ss.StandardScaler(halflife=np.inf), "halflife"),
        (ss.StandardScaler(halflife=5, window_size=5), "not both"),
        (ss.StandardScaler(halflife=5, ddof=1), "ddof"),
        (ss.MaxAbsScaler(window_size=0), "window_size"),
        (ss.MeanNormalizer(window_size=2.5), "window_size"),
        (ss.MinMaxScaler(window_size=True), "window_size"),
        (ss.RobustScaler(quantile_range=(75, 25)), "quantile_range"),
        (ss.RobustScaler(quantile_range=(-1, 101)), "quantile_range"),
        (ss.RobustScaler(clip=True), "clip"),
    ],
    ids=repr,
)
def test_a_bad_setting_is_named(scaler, setting):
    with pytest.raises(ss.SettingsError, match=setting):
        scaler.fit(ROWS)


@pytest.mark.parametrize(
    ("make", "name", "value"),
    [
        (ss.RobustScaler, "quantile_range", (10, 90)),
        (ss.StandardScaler, "halflife", 2),
        (ss.MinMaxScaler, "window_size", 2),
    ],
)
def test_statistics_of_another_setting_scale_nothing_until_it_is_set_back(make, name, value):
    rows = [{"a": 1}, {"a": 2}, {"a": 9}]
    model = ss.ScaledClassifier(make()).fit(rows, [0, 0, 1])
    scaler = model.scaler_
    calls = [scaler.transform, scaler.transform_one, scaler.transform_many]
    calls += [scaler.inverse_transform, model.decision_function, model.predict_proba_one]
    before, old = [call(rows[0]) for call in calls], getattr(scaler, name)
    scaler.set_params(**{name: value})
    for call in [*calls, lambda row: model.learn_one(row, 0)]:
        with pytest.raises(ss.SettingsError, match=f"{name}.*set that back"):
            call(rows[0])
    scaler.set_params(**{name: old})
    assert [call(rows[0]) for call in calls] == before


def test_merge_says_that_it_takes_a_list():
    with pytest.raises(ss.SettingsError, match="list of scalers"):
        ss.merge(ss.StandardScaler())


def test_a_formula_with_a_misspelt_method_is_refused():
    class Formula(NamedTuple):
        def centre(self, column):
            return column.mean, column.mean_low

    with pytest.raises(ss.SettingsError, match="but not centre"):
        AffineStep(RunningMoments(), Formula())
