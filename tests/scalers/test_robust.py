"""RobustScaler against scikit-learn, and against the ranks of all the values."""

import functools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from river import datasets
from sklearn import preprocessing

import streamscale as ss
from tests.exact import rank_error
from tests.scalers.routes import NAN, ROUTES, by_chunks, by_merging, by_rows, for_routes, scaled
from tests.stats.strategies import cuts

STREAMS = {
    "normal": lambda random, n: random.normal(size=n),
    "log-normal": lambda random, n: random.lognormal(0, 3, n),
    "heavy ties": lambda random, n: random.normal(size=n).round(1),
    "ties among noise": lambda random, n: np.where(
        random.random(n) < 0.4, 0, random.normal(size=n)
    ),
    "sorted": lambda random, n: np.sort(random.normal(size=n)),
    "falling": lambda random, n: -np.sort(random.exponential(size=n)),
    "closing in": lambda random, n: np.geomspace(1e30, 1e-30, n) * np.resize([1, -1], n),
    "offset": lambda random, n: 1e9 + random.normal(size=n),
    "far clusters": lambda random, n: random.normal(size=n) + 1e9 * random.integers(0, 7, n),
    "narrowing": lambda random, n: random.normal(size=n) * np.geomspace(1e9, 1e-9, n),
    "Cauchy": lambda random, n: random.standard_cauchy(n),
    "all magnitudes": lambda random, n: 10 ** random.uniform(-100, 100, n),
}


def stream(name, n):
    return STREAMS[name](np.random.default_rng(0), n)[:, None]


def worst_rank_error(scaler, values):
    found = scaler._state.statistic.at([0.25, 0.5, 0.75], 1)[0]
    assert (scaler.center_[0], scaler.scale_[0]) == (found[1], found[2] - found[0])
    ordered = np.sort(values, axis=None)
    return max(rank_error(ordered, x, at) for x, at in zip(found, (0.25, 0.5, 0.75), strict=True))


@pytest.mark.parametrize(
    "settings",
    [{}, {"quantile_range": (2.5, 90)}, {"quantile_range": (0, 100)}, {"with_centering": False}],
    ids=str,
)
@given(rows=st.integers(1, 500), digits=st.sampled_from([0, 15]), data=st.data())
def test_it_equals_scikit_learns_up_to_500_rows(settings, rows, digits, data):
    table = np.random.default_rng(rows).lognormal([0, 3, 1], size=(rows, 3)).round(digits)
    table[1::3, 2] = NAN
    learn, chunks = data.draw(st.sampled_from(ROUTES)), np.split(table, data.draw(cuts(table)))
    ours = learn(functools.partial(ss.RobustScaler, **settings), chunks)
    theirs = preprocessing.RobustScaler(**settings).fit(table)
    assert_array_equal(ours.scale_, theirs.scale_)
    for method in ("transform", "inverse_transform"):
        results = [getattr(scaler, method)(table) for scaler in (ours, theirs)]
        assert_allclose(*results, rtol=1e-13, atol=1e-13)


def test_a_part_that_is_turned_off_has_no_attribute_and_no_effect():
    rows = [[1.0], [3.0], [9.0]]
    centred, divided = ss.RobustScaler(with_scaling=False), ss.RobustScaler(with_centering=False)
    assert scaled(centred.fit(rows), [[8.0]]).tolist() == [[5.0]]
    assert scaled(divided.fit(rows), [[8.0]]).tolist() == [[2.0]]
    assert (centred.scale_, divided.center_) == (None, None)


def test_clip_bounds_an_outlier():
    scaler = ss.RobustScaler(clip=3).fit([[1.0], [3.0], [9.0]])
    assert scaled(scaler, [[1e9], [-1e9], [5.0]]).ravel().tolist() == [3, -3, 0.5]


def test_it_is_exact_up_to_2047_distinct_values():
    values = np.random.default_rng(0).choice(stream("log-normal", 2047), 50_000)
    for learn in (by_chunks, by_merging):
        scaler = learn(ss.RobustScaler, np.array_split(values, 5))
        low, median, high = np.quantile(values, [0.25, 0.5, 0.75])
        assert (scaler.center_[0], scaler.scale_[0]) == (median, high - low)


@pytest.mark.parametrize("learn", [by_chunks, by_merging])
@pytest.mark.parametrize("name", STREAMS)
def test_quartiles_of_a_million_values_are_within_a_thousandth_in_rank(name, learn):
    values = stream(name, 1_000_000)
    assert worst_rank_error(learn(ss.RobustScaler, np.split(values, 16)), values) <= 0.001


def test_a_long_chain_of_merges_keeps_that_accuracy():
    values = stream("log-normal", 400_000)
    assert worst_rank_error(by_merging(ss.RobustScaler, np.split(values, 500)), values) <= 0.001


def test_weights_count_as_repeats_in_a_long_stream():
    values, counts = stream("log-normal", 50_000), np.resize([1, 0, 3, 40], 50_000)
    scaler = ss.RobustScaler().fit(values, sample_weight=counts)
    assert worst_rank_error(scaler, values.repeat(counts)) <= 0.001


@pytest.mark.parametrize("name", ["normal", "sorted", "ties among noise"])
def test_rows_chunks_and_a_save_midway_give_the_same_bits_in_a_long_stream(name):
    values = stream(name, 9_000)
    whole, resumed = ss.RobustScaler().fit(values), ss.RobustScaler()
    for chunk in np.split(values, [1, 2047, 2048, 2049, 5_000]):
        resumed = ss.from_dict(resumed.partial_fit(chunk).to_dict())
    for scaler in (resumed, by_rows(ss.RobustScaler, [values])):
        assert scaler.to_dict()["state"]["sketches"] == whole.to_dict()["state"]["sketches"]
        assert_array_equal(scaler.transform(values), whole.transform(values))


def test_the_state_does_not_grow_with_the_stream():
    [sketch] = ss.RobustScaler().fit(stream("sorted", 500_000)).to_dict()["state"]["sketches"]
    assert len(sketch["values"]) <= 2048


@for_routes
def test_columns_of_few_values_get_their_true_quartiles(learn):
    table = pd.DataFrame([x for x, _ in datasets.Phishing()]).to_numpy(float)
    summary = learn(ss.RobustScaler, np.array_split(table, 7)).summary()
    low, median, high = np.quantile(table, [0.25, 0.5, 0.75], axis=0)
    assert_array_equal(summary[["median", "iqr"]].T, [median, high - low])
    assert 0 in high - low


@pytest.mark.parametrize("learn", [by_chunks, by_merging])
@pytest.mark.parametrize("late", [False, True])
def test_a_common_value_among_many_rare_ones_gives_no_false_spread(learn, late):
    random = np.random.default_rng(0)
    values = np.append(1e9 + random.normal(size=40_000), np.full(60_000, 1e9 + 0.1))[:, None]
    scaler = learn(ss.RobustScaler, np.split(values if late else random.permutation(values), 16))
    assert (scaler.center_[0], scaler.scale_[0]) == (1e9 + 0.1, 1)


@for_routes
def test_ties_give_a_divisor_of_one(learn):
    scaler = learn(ss.RobustScaler, [[[2]] * 5, [[2], [2], [6]]])
    assert (scaler.summary()["iqr"][0], scaler.scale_[0]) == (0, 1)
    assert scaled(scaler, [[6]])[0, 0] == 4


@for_routes
@given(values=st.permutations(range(1, 10)), at=cuts(range(9)))
def test_one_to_nine_in_any_chunks_has_median_five_and_range_four(learn, values, at):
    scaler = learn(ss.RobustScaler, np.split(np.c_[values], at))
    assert (scaler.center_[0], scaler.scale_[0]) == (5, 4)
