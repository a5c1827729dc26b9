import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.datasets import load_breast_cancer

import streamscale as ss

MEASURES = ["shift", "spread_ratio", "outside", "missing_change"]


def normal(rows, seed=0, names="abc"):
    values = np.random.default_rng(seed).standard_normal((rows, len(names)))
    return pd.DataFrame(values, columns=list(names))


def flagged(table):
    return list(table.index[table["drifted"]])


@pytest.fixture
def scaler():
    return ss.StandardScaler().fit(normal(5000))


def test_halves_of_one_data_set_agree_and_a_gain_shows():
    X, quiet, loud = load_breast_cancer().data, 0, 0
    for seed in range(100):
        first, second = np.array_split(np.random.default_rng(seed).permutation(X), 2)
        scaler = ss.StandardScaler().fit(first)
        quiet += scaler.drift(second)["drifted"].sum() <= 1
        loud += scaler.drift(second * 1.5)["drifted"].sum() >= 25
    assert min(quiet, loud) >= 90


@pytest.mark.parametrize("make", [ss.StandardScaler, ss.MinMaxScaler, ss.RobustScaler])
def test_the_measures_are_those_of_pandas(make):
    old, new = normal(300), normal(200, 1) * [1, 2, 0.5] + [1, 0, -3]
    old.iloc[:30, 0] = new.iloc[:50, 1] = np.nan
    table = make().fit(old).drift(new)
    expected = [
        (new.mean() - old.mean()) / old.std(ddof=0),
        new.std(ddof=0) / old.std(ddof=0),
        ((new < old.min()) | (new > old.max())).sum() / new.count(),
        new.isna().mean() - old.isna().mean(),
    ]
    np.testing.assert_allclose(table[MEASURES].T, expected, rtol=1e-12)
    assert table["count"].tolist() == [200, 150, 200]
    assert table["drifted"].dtype == bool


def test_a_shift_keeps_its_digits_at_a_huge_offset():
    scaler = ss.StandardScaler().fit(1e15 + np.array([[0.0], [1], [1]]))
    shift = scaler.drift(1e15 + np.array([[0.0], [0], [1]]))["shift"][0]
    assert shift == pytest.approx(-(0.5**0.5), rel=1e-12)


@pytest.mark.parametrize(
    "form",
    [
        lambda f: f[["c", "a", "b"]].assign(label="text"),
        lambda f: f.to_numpy(),
        lambda f: f.to_numpy().tolist(),
        lambda f: list(f.to_numpy()),
        lambda f: f.to_dict("records"),
        lambda f: iter(f.to_dict("records")),
        lambda f: pl.DataFrame(f.to_dict("list")),
        lambda f: scipy.sparse.csr_array(f.to_numpy()),
        lambda f: [f[:0], f[:7], f[7:]],
        lambda f: (part for part in np.array_split(f.to_numpy(), 3)),
        lambda f: [f[:7].to_dict("records"), f[7:].to_dict("records")],
        lambda f: [f[:7].to_numpy().tolist(), f[7:].to_numpy().tolist()],
    ],
)
def test_every_form_of_the_data_gives_one_table(form):
    scaler, new = ss.StandardScaler().fit(normal(50) + 4), (normal(40, 1) * 4).clip(lower=0)
    pd.testing.assert_frame_equal(scaler.drift(form(new)), scaler.drift(new), rtol=1e-12)


def test_another_scaler_stands_for_its_rows_as_far_as_it_can(scaler):
    new = normal(500, 1) * [0.1, 3, 1] + [0, 0, 100]
    table, direct = scaler.drift(ss.MaxAbsScaler().fit(new[["c", "b", "a"]])), scaler.drift(new)
    np.testing.assert_allclose(table[["shift", "spread_ratio"]], direct[["shift", "spread_ratio"]])
    np.testing.assert_array_equal(table["outside"], [0, np.nan, 1])
    assert flagged(table) == ["a", "b", "c"]
    assert flagged(scaler.drift(scaler)) == []


@pytest.mark.parametrize(
    ("change", "threshold"),
    [
        (lambda a: a + 0.5, "max_shift"),
        (lambda a: a * 1.4, "max_spread"),
        (lambda a: a * 0, "max_spread"),
        (lambda a: a.mask(a.index % 5 == 0), "max_missing"),
    ],
)
def test_each_kind_of_change_is_found_unless_its_threshold_is_raised(scaler, change, threshold):
    new = normal(2000, 1)
    new["a"] = change(new["a"])
    assert flagged(scaler.drift(new)) == ["a"]
    assert flagged(scaler.drift(new, **{threshold: np.inf})) == []


def test_leaving_the_range_is_drift_by_itself():
    random = np.random.default_rng(0)
    scaler = ss.MinMaxScaler().fit(random.uniform(0, 1, (5000, 1)))
    new = random.uniform(-0.05, 1.05, (5000, 1))
    assert flagged(scaler.drift(new)) == [0]
    assert flagged(scaler.drift(new, max_outside=0.2)) == []


@pytest.mark.parametrize(("old", "new"), [(5000, 1), (5000, 10), (5000, 100), (10, 5000), (30, 30)])
def test_small_samples_rarely_raise_a_false_alarm(old, new):
    X = np.random.default_rng(0).standard_normal((old + new, 900))
    X[:, 300:600], X[:, 600:] = np.exp(X[:, 300:600]), X[:, 600:] > 1.3
    scaler = ss.StandardScaler().fit(X[:old])
    assert scaler.drift(X[old:])["drifted"].mean() < 0.02
    assert scaler.drift(X[old:], sigmas=0)["drifted"].mean() > 0.2


def test_a_long_tail_is_no_drift_but_one_wild_value_is():
    old, new = np.exp(2 * np.random.default_rng(0).standard_normal((2, 1000, 200)))
    scaler = ss.StandardScaler().fit(old)
    assert scaler.drift(new)["drifted"].mean() < 0.02
    new[0] = 1e9
    assert scaler.drift(new)["drifted"].all()


def test_an_absent_column_has_gone_missing(scaler):
    for data in (new := normal(100, 1, "ab"), ss.StandardScaler().fit(new)):
        table = scaler.drift(data)
        assert flagged(table) == ["c"]
        assert table.loc["c", ["count", "missing_change"]].tolist() == [0, 1]


def test_a_constant_drifts_only_if_it_changes():
    scaler = ss.StandardScaler().fit(np.full((100, 3), 0.1))
    table = scaler.drift(np.column_stack([np.full(50, 0.1), np.full(50, 0.2), np.arange(50)]))
    assert table[MEASURES[:2]].to_numpy().tolist() == [[0, 1], [np.inf, 1], [np.inf, np.inf]]
    assert flagged(table) == [1, 2]


@pytest.mark.parametrize("setting", [{"halflife": 200}, {"window_size": 500}])
def test_a_forgetting_scaler_is_judged_by_what_it_remembers(setting):
    scaler = ss.StandardScaler(**setting).fit(normal(500) + 5).partial_fit(normal(5000, 1))
    assert flagged(scaler.drift(normal(500, 2))) == []
    assert flagged(scaler.drift(normal(500, 2) + 5)) == ["a", "b", "c"]


def test_looking_changes_nothing(scaler):
    before = scaler.to_dict()
    scaler.drift(normal(10, 1, "abz"))
    assert scaler.to_dict() == before


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "nothing to compare"),
        (normal(5, 0, "xyz"), "nothing to compare"),
        ("new.csv", "expected an array"),
        (np.ones((2, 2)), "2 features"),
        ([{"a": 1}, {"a": np.inf}], "column 'a', row 1: .*infinity"),
        ([{"b": "x"}], "column 'b', row 0: 'x' is not a number"),
    ],
)
def test_bad_data_is_named(scaler, data, message):
    with pytest.raises(ss.DataError, match=message):
        scaler.drift(data)


@pytest.mark.parametrize("given", [{"max_shift": 0}, {"max_spread": 0.8}, {"sigmas": np.nan}])
def test_a_bad_threshold_is_named(scaler, given):
    with pytest.raises(ss.SettingsError, match=next(iter(given))):
        scaler.drift(normal(5), **given)


def test_an_unfitted_scaler_says_so():
    with pytest.raises(ss.NotFittedError):
        ss.StandardScaler().drift(normal(5))
