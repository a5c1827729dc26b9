"""Drift in shape, in categories and in groups: what is found, and what is not taken for it."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import streamscale as ss
from tests.kinds import for_kinds, table

with_a_sketch = pytest.mark.parametrize(
    "make", [ss.RobustScaler, ss.QuantileTransformer, ss.PowerTransformer]
)


def drifted(result):
    return result.index[result["drifted"]].tolist()


def machines(seed, rows_each=50, count=200):
    level = np.arange(count).repeat(rows_each)
    noise = np.random.default_rng(seed).normal(size=len(level))
    return pd.DataFrame({"machine": level, "heat": 100.0 * level + noise})


def words(shares, size, seed):
    return pd.DataFrame({"x": np.random.default_rng(seed).choice(len(shares), size, p=shares)})


@with_a_sketch
def test_a_change_of_shape_is_drift(make):
    old, new = np.random.default_rng(0).normal(size=(2, 5000, 1))
    for before, after in ((np.exp(2 * old), 2 * np.exp(2 * new)), (old, np.sign(new))):
        scaler = make().fit(before)
        for data in (after, make().fit(after)):
            result = scaler.drift(data)
            assert drifted(result) == [0]
            expected = stats.ks_2samp(before.ravel(), after.ravel()).statistic
            assert result.loc[0, "ks"] == pytest.approx(expected, abs=0.002)
    assert drifted(scaler.drift(after, max_ks=0.5)) == drifted(scaler.drift(new)) == []


def test_the_one_machine_that_shifts_is_named_alone():
    scaler, new = ss.GroupedScaler(by="machine").fit(machines(0)), machines(1)
    new.loc[new["machine"] == 17, "heat"] += 10
    for data in (new, [new[:999], new[999:]], scaler.clone().fit(new)):
        result = scaler.drift(data)
        assert (len(result), drifted(result)) == (200, [(17, "heat")])
    before, after = (frame.query("machine == 17")["heat"] for frame in (machines(0), new))
    shift = (after.mean() - before.mean()) / before.std(ddof=0)
    assert result.loc[(17, "heat"), "shift"] == pytest.approx(shift)


def test_many_rows_of_new_groups_are_drift():
    scaler = ss.GroupedScaler(by="machine").fit(machines(0, count=10))
    result = scaler.drift(machines(1, count=20))
    assert drifted(result) == [("(new)", "machine")]
    assert result.loc[("(new)", "machine"), "unseen"] == 0.5


def test_the_measures_of_categories_are_those_of_pandas():
    old, new = table(2000), table(3000, seed=1, gaps=0.3).replace({"Linz": "Steyr"})
    found = ss.OneHotEncoder(columns=["town"]).fit(old).drift(new).loc["town"]
    before, after = (frame["town"].value_counts(normalize=True) for frame in (old, new))
    variation = after.sub(before, fill_value=0).abs().sum() / 2
    assert found["total_variation"] == pytest.approx(variation)
    assert found["unseen"] == pytest.approx(after["Steyr"])
    missing = new["town"].isna().mean() - old["town"].isna().mean()
    assert found["missing_change"] == pytest.approx(missing)


@pytest.mark.parametrize(
    ("shares", "threshold"),
    [([0.3, 0.7], "max_total_variation"), ([0.46, 0.46, 0.08], "max_unseen")],
)
def test_a_change_of_categories_is_found_unless_its_threshold_is_raised(shares, threshold):
    encoder, new = ss.OrdinalEncoder().fit(words([0.5, 0.5], 5000, 0)), words(shares, 5000, 1)
    assert drifted(encoder.drift(new)) == ["x"]
    assert drifted(encoder.drift(new, **{threshold: 0.5})) == []


@pytest.mark.parametrize(("old", "new"), [(20, 20), (30, 3000), (3000, 5), (500, 500)])
@pytest.mark.parametrize(("count", "skew"), [(3, 1), (50, 1), (300, 0), (5000, 0), (5000, 1)])
def test_small_samples_of_categories_rarely_raise_a_false_alarm(old, new, count, skew):
    shares = 1 / np.arange(1, count + 1) ** skew
    random = np.random.default_rng(0)
    before, after = (random.choice(count, (n, 200), p=shares / shares.sum()) for n in (old, new))
    assert ss.OrdinalEncoder().fit(before).drift(after)["drifted"].sum() <= 1


def test_a_change_among_thousands_of_categories_is_found():
    shares = 1 / np.arange(1, 5001)
    encoder = ss.OrdinalEncoder().fit(words(shares / shares.sum(), 50_000, 0))
    shares[3] = 3
    assert drifted(encoder.drift(words(shares / shares.sum(), 50_000, 1))) == ["x"]


@pytest.mark.parametrize("value", [0, 700, 1999])
def test_thousands_of_categories_that_turn_into_one_are_drift(value):
    encoder = ss.OrdinalEncoder().fit(words(np.full(2000, 1 / 2000), 50_000, 0))
    assert drifted(encoder.drift(pd.DataFrame({"x": [value] * 2000}))) == ["x"]


@pytest.mark.parametrize("shape", ["exponential", "lognormal"])
@pytest.mark.parametrize(("old", "new"), [(50, 1), (500, 2), (500, 10), (5, 200)])
def test_skewed_groups_with_few_rows_raise_no_false_alarm(shape, old, new):
    draw = getattr(np.random.default_rng(0), shape)
    for _ in range(5):
        before, after = (machines(0, n).assign(heat=draw(size=200 * n)) for n in (old, new))
        assert drifted(ss.GroupedScaler(by="machine").fit(before).drift(after)) == []


@with_a_sketch
@pytest.mark.parametrize(("old", "new"), [(20, 20), (30, 1000), (1000, 10)])
def test_small_samples_of_a_shape_rarely_raise_a_false_alarm(make, old, new):
    random = np.random.default_rng(0)
    scaler = make().fit(random.normal(size=(old, 300)))
    assert scaler.drift(random.normal(size=(new, 300)))["drifted"].sum() <= 1


@pytest.mark.parametrize("make", [ss.StandardScaler, ss.RobustScaler])
@pytest.mark.parametrize("rows_each", [2, 10, 100])
def test_thousands_of_groups_raise_no_false_alarm(make, rows_each):
    scaler = ss.GroupedScaler(make(), by="machine").fit(machines(0, rows_each, 3000))
    assert drifted(scaler.drift(machines(1, rows_each, 3000))) == []


@for_kinds(is_mixed=True, mergeable=True, learns=True)
def test_every_column_that_is_transformed_is_watched(kind):
    transformer, new = kind.make().fit(table(3000)), table(3000, seed=1)
    assert drifted(transformer.drift(new)) == []
    for name in kind.oracles:
        changed = new.assign(**{name: 1e5 if new[name].dtype == float else "other"})
        found = transformer.drift(changed).query("drifted").index.get_level_values(-1)
        assert set(found) == {name}


def test_a_frozen_step_with_other_rows_is_not_taken_for_missing_values():
    rows = pd.DataFrame({"town": ["Graz", "Linz"] * 200, "plan": ["a", "b"] * 200})
    frozen = ss.OneHotEncoder(columns=["town"]).fit(pd.concat([rows] * 5)).freeze()
    other = ss.Preprocessor([frozen]).fit(rows)
    assert ss.OneHotEncoder().fit(rows).drift(other)["missing_change"].tolist() == [0, 0]
