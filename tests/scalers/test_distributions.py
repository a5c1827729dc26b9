"""`QuantileTransformer` and `PowerTransformer` against scikit-learn and SciPy on all rows."""

import functools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import datasets, preprocessing

import streamscale as ss
from tests.scalers.routes import NAN, ROUTES, scaled

YEARS = [1950, 1951, 1952, 1955, 1959, 1966, 1982, 2021]
SHAPES = {
    "normal": lambda random, n: random.normal(size=n),
    "log-normal": lambda random, n: random.lognormal(0, 1.5, n),
    "exponential": lambda random, n: random.exponential(size=n),
    "heavy ties": lambda random, n: random.exponential(size=n) * (random.random(n) < 0.4),
    "sorted": lambda random, n: np.sort(random.lognormal(size=n)),
    "negative skew": lambda random, n: 10 - random.lognormal(0, 0.7, n),
    "heavy tails": lambda random, n: random.standard_t(2, n),
}


def column(values):
    return np.array(values, float)[:, None]


@functools.cache
def many(shape):
    return column(SHAPES[shape](np.random.default_rng(1), 400_000))


def from_parts(make, values, n_parts):
    return ss.merge(make().fit(part) for part in np.array_split(values, n_parts))


@st.composite
def learned(draw, make, shapes=tuple(SHAPES)):
    """Return a short column with gaps, and a transformer that got it by any route."""
    random, size = np.random.default_rng(draw(st.integers(0, 999))), draw(st.integers(12, 200))
    values = column(SHAPES[draw(st.sampled_from(shapes))](random, size))
    values[5 :: draw(st.sampled_from([7, 1000]))] = NAN
    chunks = np.split(values, sorted(draw(st.lists(st.integers(0, size), max_size=4))))
    return values, ss.from_dict(draw(st.sampled_from(ROUTES))(make, chunks).to_dict())


def test_tied_values_get_their_middle_rank():
    ranks = ss.QuantileTransformer().fit(column([0, 0, 0, 0, 0, 1, 2, 2, 2, 7, 9]))
    result = scaled(ranks, column([0, 1e-9, 2, 8, 99]))
    assert_allclose(result.ravel(), [0, 0.4, 0.7, 0.95, 1], rtol=0, atol=1e-9)


def test_a_few_large_values_among_many_zeros_keep_their_ranks():
    ranks = ss.QuantileTransformer().fit(column([*[0] * 99_950, *range(1, 51)]))
    assert ranks.transform([[25]])[0, 0] == pytest.approx(99_974 / 99_999, rel=1e-15)


@pytest.mark.parametrize("distribution", ["uniform", "normal"])
@given(data=st.data())
def test_exact_ranks_are_scikit_learns(distribution, data):
    make = functools.partial(ss.QuantileTransformer, output_distribution=distribution)
    values, ours = data.draw(learned(make))
    values = values[~np.isnan(values).ravel()]
    theirs = preprocessing.QuantileTransformer(
        n_quantiles=len(values), subsample=None, output_distribution=distribution
    ).fit(values)
    probes = np.vstack([values, (values[1:] + values[:-1]) / 2, [[-1e9], [1e9]]])
    # scikit-learn's quantiles are rounded, which can put a value beside its own ties.
    is_tied = np.isin(probes, [x for x in values.ravel() if (values == x).sum() > 1]).ravel()
    assert_allclose(ours.transform(probes[~is_tied]), theirs.transform(probes[~is_tied]), 0, 1e-7)
    assert_allclose(ours.inverse_transform(ours.transform(values)), values, 1e-9, 1e-9)


@pytest.mark.parametrize("n_parts", [1, 16])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_ranks_of_many_values_are_within_a_thousandth(shape, n_parts):
    values = many(shape)
    ranks = from_parts(ss.QuantileTransformer, values, n_parts).transform(values)
    exact = (stats.rankdata(values, axis=0) - 1) / (len(values) - 1)
    exact[values == values.min()] = 0
    assert np.abs(ranks - exact).max() < 0.001


@pytest.mark.parametrize("shape", SHAPES)
def test_the_power_of_many_values_is_scikit_learns(shape):
    expected = preprocessing.PowerTransformer().fit(many(shape)).lambdas_
    for n_parts in (1, 16):
        power = from_parts(ss.PowerTransformer, many(shape), n_parts)
        assert_allclose(power.lambdas_, expected, rtol=0, atol=0.005)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("method", ["yeo-johnson", "box-cox"])
@given(data=st.data())
def test_an_exact_power_gives_scipys_results_and_comes_back(method, standardize, data):
    make = functools.partial(ss.PowerTransformer, method=method, standardize=standardize)
    shapes = ("log-normal", "exponential", "sorted") if method == "box-cox" else tuple(SHAPES)
    values, ours = data.draw(learned(make, shapes))
    values, name = values[~np.isnan(values)], method.replace("-", "")
    likelihood, (power,) = getattr(stats, f"{name}_llf"), ours.lambdas_
    assert likelihood(power, values) >= max(likelihood(power + d, values) for d in (-1e-4, 1e-4))
    expected = getattr(stats, name)(values, power)
    result = scaled(ours, column(values))
    assert_allclose(result.ravel(), stats.zscore(expected) if standardize else expected, 1e-9, 1e-9)
    assert_allclose(ours.inverse_transform(result).ravel(), values, 1e-7, 1e-9)


@pytest.mark.parametrize("sign", [1, -1])
def test_large_close_values_keep_their_differences(sign):
    power = ss.PowerTransformer().fit(years := sign * column(YEARS))
    assert power.lambdas_[0] == pytest.approx(-90.93 if sign > 0 else 92.93, abs=0.005)
    result = scaled(power, years)
    assert_allclose(sign * result[[0, -1], 0], [-1.10657, 1.78614], atol=1e-5)
    assert_allclose(power.inverse_transform(result), years, rtol=1e-13)


def mostly_zeros(n_amounts=100, n_zeros=4900):
    amounts = np.random.default_rng(0).lognormal(4, 1.2, n_amounts).round(2)
    return column([*amounts, *[0] * n_zeros])


def assert_distinct_and_back(power, values, tolerance):
    """The tolerance is a share of the column's range."""
    distinct = np.unique(values)[:, None]
    result = power.transform(distinct)
    assert result.dtype == values.dtype
    assert np.isfinite(result).all()
    assert (np.diff(result, axis=0) > 0).all()
    assert_allclose(power.inverse_transform(result), distinct, 0, tolerance * np.ptp(values))


FLATTENED = {
    "mostly zeros": mostly_zeros() + 1,
    "mostly the maximum": 2000 - mostly_zeros(),
    "one outlier": column([*range(90, 110)] * 40 + [1e7]),
    "a rare flag": column([1] * 99 + [2]),
    "early years": column([1950, 1951, 1952, 1954, 1955, 1959, 1966, 1971, 1982, 2009]),
    "late years": column([1950, 1977, 1988, 1993, 2000, 2004, 2005, 2007, 2008, 2009]),
}


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-11), (np.float32, 1e-3)])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize(
    ("method", "sign"), [("yeo-johnson", 1), ("yeo-johnson", -1), ("box-cox", 1)]
)
@pytest.mark.parametrize("shape", FLATTENED)
def test_a_power_keeps_values_distinct(shape, method, sign, standardize, dtype, tolerance):
    values = (sign * FLATTENED[shape]).astype(dtype)
    power = ss.PowerTransformer(method=method, standardize=standardize).fit(values)
    assert_distinct_and_back(power, values, tolerance)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("refunds", [[], [-0.01, -0.02]])
def test_a_bounded_power_is_still_yeo_johnson(refunds, standardize):
    values = column([*mostly_zeros().ravel(), *refunds])
    power = ss.PowerTransformer(standardize=standardize, impute=True).fit(values)
    assert -2 < power.lambdas_[0] < -1  # The most likely one is below -10.
    expected = stats.yeojohnson(values.ravel(), power.lambdas_[0])
    expected = stats.zscore(expected) if standardize else expected
    result = scaled(power, np.vstack([values, [[NAN]]])).ravel()
    assert_allclose(result, [*expected, expected.mean()], 1e-12, 1e-12)
    assert_distinct_and_back(power, values, 1e-11)


def test_values_near_zero_stay_distinct_beside_many_far_from_it():
    values = column([-2, -1, 0.5, *[*range(990, 1010)] * 50])
    assert_distinct_and_back(ss.PowerTransformer().fit(values), values, 1e-11)


def test_a_single_far_outlier_comes_back_from_a_long_column():
    values = column([*range(90, 110)] * 1000 + [1e5])
    assert_distinct_and_back(ss.PowerTransformer().fit(values), values, 1e-3)


def test_the_power_does_not_jump_where_its_bound_sets_in():
    columns = [mostly_zeros(40, n_zeros) for n_zeros in range(100, 900, 5)]
    powers = [ss.PowerTransformer().fit(values).lambdas_[0] for values in columns]
    assert min(powers) < -2 < powers[-1]  # Unbounded, they would fall all the way.
    assert np.abs(np.diff(powers)).max() < 0.1


@pytest.mark.parametrize("standardize", [True, False])
def test_each_group_gets_its_own_bound(standardize):
    make = functools.partial(ss.PowerTransformer, standardize=standardize)
    parts = [pd.DataFrame({"shape": shape, "x": x.ravel()}) for shape, x in FLATTENED.items()]
    table = pd.concat(parts, ignore_index=True)
    result = ss.GroupedScaler(make(), by="shape").fit_transform(table)
    expected = np.vstack([make().fit_transform(values) for values in FLATTENED.values()])
    assert_allclose(result[["x"]], expected, 1e-12)


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("load", [datasets.load_breast_cancer, datasets.load_wine])
def test_the_bound_leaves_ordinary_data_as_scikit_learn_has_it(load, standardize):
    X = load().data
    expected = preprocessing.PowerTransformer(standardize=standardize).fit_transform(X)
    assert_allclose(
        ss.PowerTransformer(standardize=standardize).fit_transform(X), expected, 0, 1e-4
    )


def test_the_inverse_of_what_no_value_gives_is_an_error():
    power = ss.PowerTransformer().fit([{"year": year} for year in YEARS])
    with pytest.raises(ss.DataError, match="column 'year', row 1: 50 is beyond the range"):
        power.inverse_transform([{"year": 0}, {"year": 50}])


@pytest.mark.parametrize("size", [3, 3000])
@pytest.mark.parametrize("bad", [0, -2])
def test_box_cox_refuses_what_is_not_above_zero(bad, size):
    power = ss.PowerTransformer(method="box-cox").fit([{"a": 1}, {"a": 5}])
    before, rows = power.to_dict(), [{"a": 2}, {"a": bad}] + [{"a": 3}] * size
    for use in (power.fit, power.partial_fit, power.transform):
        with pytest.raises(ss.DataError, match=f"column 'a', row 1: Box-Cox .* not {bad}"):
            use(rows)
    for use in (power.learn_one, power.transform_one):
        with pytest.raises(ss.DataError, match="column 'a': Box-Cox"):
            use(rows[1])
    assert power.to_dict() == before


@pytest.mark.parametrize("standardize", [True, False])
def test_impute_gives_the_mean_of_the_powers_results(standardize):
    power = ss.PowerTransformer(standardize=standardize, impute=True)
    results = power.fit_transform(column([1, 2, 4, 30, NAN]))
    assert results[-1, 0] == pytest.approx(results[:-1].mean(), abs=1e-14)


@pytest.mark.parametrize(
    ("make", "setting"),
    [
        (ss.QuantileTransformer, "output_distribution"),
        (ss.PowerTransformer, "method"),
        (ss.PowerTransformer, "standardize"),
    ],
)
def test_a_bad_setting_is_named(make, setting):
    with pytest.raises(ss.SettingsError, match=setting):
        make(**{setting: "gauss"}).fit([[1.0]])
