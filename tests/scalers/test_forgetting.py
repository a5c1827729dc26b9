"""Windows and decay, against exact arithmetic on the rows that they should remember."""

import functools
from decimal import Decimal, localcontext

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import streamscale as ss
from tests.exact import assert_exact, columns_of
from tests.scalers.kinds import for_kinds
from tests.scalers.routes import NAN, by_chunks, by_columns, by_rows, sample, scaled
from tests.stats.strategies import cuts, tables, weights

ROUTES = [by_rows, by_chunks, by_columns]
for_routes = pytest.mark.parametrize("learn", ROUTES)


def standard(**settings):
    return functools.partial(ss.StandardScaler, **settings)


def check_after_every_chunk(table, data, **forgetting):
    shares = data.draw(st.just(np.ones(len(table))) | weights(table))
    scaler, unbroken = (ss.StandardScaler(**forgetting) for _ in range(2))
    for rows in np.split(np.arange(len(table)), data.draw(cuts(table))):
        data.draw(st.sampled_from(ROUTES))(lambda s=scaler: s, [table[rows]], [shares[rows]])
        if data.draw(st.booleans()):
            scaler = ss.from_dict(scaler.to_dict())
        if shares[rows].any():
            seen = slice(rows[-1] + 1)
            assert_exact(scaler, columns_of(table[seen], shares[seen], **forgetting))
    assert scaler.summary().to_numpy().tobytes() == (
        unbroken.fit(table, sample_weight=shares).summary().to_numpy().tobytes()
    )


@given(table=tables(gaps=True), size=st.integers(1, 40), data=st.data())
def test_a_window_is_exact_for_any_chunks_gaps_weights_and_saves(table, size, data):
    check_after_every_chunk(table, data, window_size=size)


@given(tables(gaps=True), st.sampled_from([3, 0.3, 1, 12.5, 1e3, 1e12]), st.data())
def test_decay_is_exact_for_any_chunks_gaps_weights_and_saves(table, halflife, data):
    check_after_every_chunk(table, data, halflife=halflife)


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 8, 9, 10, 15, 16, 17])
def test_a_window_is_exact_at_every_row_of_several_laps_while_columns_join(size):
    table = np.random.default_rng(size).normal(1e15, 1, (3 * size + 5, 5))
    table[np.arange(len(table))[:, None] < np.arange(5) * (size // 2 + 1)] = NAN
    scaler = ss.StandardScaler(window_size=size)
    for count, row in enumerate(table, 1):
        scaler.learn_one(dict(enumerate(row[~np.isnan(row)])))
        seen = table[:count, : scaler.n_features_in_]
        assert_exact(scaler, columns_of(seen, window_size=size))


@pytest.mark.parametrize(
    "make", [ss.StandardScaler, ss.MinMaxScaler, ss.MeanNormalizer, ss.MaxAbsScaler]
)
def test_a_window_scales_as_a_scaler_fitted_on_the_last_rows(make):
    rows = sample(30_000).to_numpy()
    scaler = by_chunks(functools.partial(make, window_size=1000), np.split(rows, [5, 700, 29_500]))
    expected = make().fit(rows[-1000:]).transform(rows[:50])
    assert_allclose(scaled(scaler, rows[:50]), expected, rtol=1e-13, atol=1e-13)


def test_a_window_takes_ddof():
    assert ss.StandardScaler(window_size=3, ddof=1).fit([[9], [1], [2], [3]]).var_.tolist() == [1]


@pytest.mark.parametrize("halflife", [0.5, 10, 1000])
def test_decay_means_what_pandas_ewm_means(halflife):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 3))).mask(lambda x: x > 1)
    scaler, ewm = ss.StandardScaler(halflife=halflife).fit(frame), frame.ewm(halflife=halflife)
    assert_allclose(scaler.mean_, ewm.mean().iloc[-1], rtol=1e-10)
    assert_allclose(scaler.var_, ewm.var(bias=True).iloc[-1], rtol=1e-10)


def test_the_longest_halflife_forgets_nothing_of_a_long_chunk():
    values = np.arange(5000.0)[:, None]
    assert_allclose(ss.StandardScaler(halflife=1e308).fit(values).mean_, values.mean(), rtol=1e-13)


@pytest.mark.parametrize("halflife", [50, 100_000])
def test_rounding_does_not_build_up_over_a_long_decay(halflife):
    values = np.random.default_rng(0).normal(size=200_000) + np.linspace(1e15, 1e15 + 9, 200_000)
    with localcontext(prec=70):
        factor, sums = 2 ** (Decimal(-1) / halflife), [0, 0, 0]
        for x in map(Decimal, values.tolist()):
            sums = [sums[0] * factor + 1, sums[1] * factor + x, sums[2] * factor + x * x]
        expected = [float(sums[0]), float(sums[2] / sums[0] - (sums[1] / sums[0]) ** 2)]
    scaler = ss.StandardScaler(halflife=halflife).fit(values[:, None])
    assert_allclose([scaler.n_samples_seen_[0], scaler.var_[0]], expected, rtol=1e-12)


@for_routes
def test_an_outlier_leaves_a_window_without_a_trace(learn):
    scaler = learn(standard(window_size=3), [[[1e9], [1]], [[2], [3]]])
    assert scaler.var_[0] == pytest.approx(2 / 3, rel=1e-15)
    assert (scaler.mean_[0], scaler.data_max_[0]) == (2, 3)


@for_routes
def test_a_window_that_goes_flat_has_no_spread(learn):
    scaler = learn(standard(window_size=3), [[[9.9], [0.1]], [[0.1], [0.1]]])
    assert (scaler.var_[0], scaled(scaler, [[0.1]])[0, 0]) == (0, 0)


@for_routes
def test_decay_keeps_its_digits_at_a_large_offset(learn):
    scaler = learn(standard(halflife=1), [[[1e9], [1e9 + 2]]])
    assert scaler.var_[0] == pytest.approx(8 / 9, rel=1e-15)


@for_routes
def test_missing_values_empty_a_window(learn):
    scaler = learn(standard(window_size=2), [[[NAN], [5], [7]], [[NAN], [NAN]]])
    assert (scaler.n_samples_seen_[0], scaler.n_missing_[0]) == (0, 2)
    assert scaler.transform_one({0: 7}) == {0: 0.0}
    with pytest.raises(ss.DataError, match="learned no value"):
        scaler.transform([[7]])


@for_routes
def test_a_column_that_has_faded_away_scales_as_before_until_its_next_value(learn):
    scaler = learn(standard(halflife=0.1), [[[1], [3]]])
    before = scaled(scaler, [[5]])
    scaler = ss.from_dict(learn(lambda: scaler, [[[NAN]] * 200]).to_dict())
    assert_array_equal(scaled(scaler, [[5]]), before)
    learn(lambda: scaler, [[[2]]])
    assert scaler.summary().iloc[0].tolist() == [1, 200, 2, 0, 1, 3]


@for_kinds(forgets=True)
@pytest.mark.parametrize("bad", [np.inf, 1e200])
@pytest.mark.parametrize(("rows", "at"), [(3, 2), (30_000, 1), (30_000, 29_999)])
def test_a_bad_value_is_refused_even_if_it_would_be_forgotten_at_once(kind, bad, rows, at):
    scaler, twin, chunk = kind.make().fit(sample()), kind.make().fit(sample()), sample(rows)
    chunk.loc[at, "b"] = bad
    with pytest.raises(ss.DataError, match=f"column 'b', row {at}:"):
        scaler.partial_fit(chunk)
    for row in sample(seed=1).to_dict("records"):
        assert scaler.summary().equals(twin.summary())
        scaler.learn_one(row)
        twin.learn_one(row)


@for_routes
@pytest.mark.parametrize("gaps", range(4))
def test_a_total_weight_past_float64_is_refused_wherever_the_window_stands(learn, gaps):
    with pytest.raises(ss.DataError, match="past float64"):
        learn(standard(window_size=3), [[[NAN]] * gaps + [[1], [2]]], [[1] * gaps + [1e308] * 2])


def test_values_that_never_share_a_window_cannot_overflow_it():
    scaler = ss.StandardScaler(window_size=2).fit([[-1e200], [NAN], [1e200], [1e200]])
    assert (scaler.mean_[0], scaler.var_[0]) == (1e200, 0)


@pytest.mark.parametrize(
    "scaler",
    [
        ss.MaxAbsScaler(window_size=5),
        ss.StandardScaler(with_mean=False, halflife=5),
        ss.RobustScaler(with_centering=False),
    ],
    ids=repr,
)
def test_statistics_that_visit_every_cell_refuse_sparse_input(scaler):
    for use in (scaler.fit, scaler.fit(np.eye(3)).transform):
        with pytest.raises(ss.DataError, match="cannot take sparse input"):
            use(sparse.csr_array(np.eye(3)))
