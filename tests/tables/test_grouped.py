"""What is particular to `GroupedScaler`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import streamscale as ss
from streamscale.stats import groups
from tests.kinds import NUMBERS, table
from tests.scalers.kinds import for_kinds

ROWS = [{"k": k, "x": x} for k, x in [("a", 2), ("a", 6), ("b", 30), (None, 100), (None, 112)]]


def test_a_missing_key_is_a_group_and_a_new_one_is_scaled_by_all_rows():
    scaler = ss.GroupedScaler(by="k").fit(ROWS)
    result = scaler.transform([*ROWS, {"k": "new", "x": 8}])
    assert_allclose([row["x"] for row in result], [-1, 1, 0, -1, 1, -0.896095], atol=1e-6)
    assert [row["k"] for row in result] == ["a", "a", "b", None, None, "new"]


def test_a_new_group_can_be_refused():
    scaler = ss.GroupedScaler(by="k", unseen="error").fit([*ROWS, {"k": "empty", "x": None}])
    with pytest.raises(ss.DataError, match=r"row 1: the group k='new' was never learned.*pooled"):
        scaler.transform([ROWS[0], {"k": "new", "x": 8}])
    assert scaler.transform_one({"k": "empty", "x": 50})["x"] == 0


@for_kinds()
@pytest.mark.parametrize("size", [90, 900])
def test_each_group_gets_what_a_scaler_of_its_own_rows_gives(kind, size):
    frame = table(size, gaps=0.03).fillna({"machine": "m1", "plan": "free"}).drop(columns="town")
    scaler = ss.GroupedScaler(kind.make(), by=["machine", "plan"])
    for chunk in (frame[:7], frame[7:]):
        scaler = ss.from_dict(scaler.partial_fit(chunk).to_dict())
    result, summary = scaler.transform(frame), scaler.summary()
    assert summary.index.names == ["group", "column"]
    for key, own in frame.groupby(["machine", "plan"])[NUMBERS]:
        alone = kind.make().fit(own)
        assert_allclose(result.loc[own.index, NUMBERS], alone.transform(own), 1e-11, 1e-11)
        assert_allclose(summary.loc[[(key, name) for name in NUMBERS]], alone.summary(), 1e-11)


def test_keys_are_the_same_from_any_source():
    scaler = ss.GroupedScaler(by="k").fit(
        [{"k": 7, "x": 1}, {"k": "7", "x": 3}, {"k": 7.0, "x": 5}]
    )
    assert scaler.summary()["mean"].to_dict() == {(7, "x"): 3}


def test_a_column_may_first_appear_when_groups_exist():
    scaler = ss.GroupedScaler(by="k").fit(ROWS).partial_fit([{"k": "b", "z": 5, "x": 40}])
    means = scaler.summary()["mean"].dropna().to_dict()
    assert means == {("a", "x"): 4, ("b", "x"): 35, ("b", "z"): 5, ("(missing)", "x"): 106}


def test_an_array_is_grouped_by_a_position():
    result = ss.GroupedScaler(by=0).fit_transform(np.array([[1, 2], [1, 6], [2, 30]]))
    assert result.tolist() == [[1, -1], [1, 1], [2, 0]]


def test_an_absent_key_column_is_named():
    scaler = ss.GroupedScaler(by="k").fit(ROWS)
    before = scaler.to_dict()
    for use in (scaler.partial_fit, scaler.fit, scaler.transform, scaler.drift):
        with pytest.raises(ss.DataError, match="no key column 'k'"):
            use(pd.DataFrame({"x": [1.0]}))
    assert scaler.to_dict() == before
    with pytest.raises(ss.DataError, match="no key column 'K'"):
        ss.GroupedScaler(by="K").learn_one({"k": 1, "x": 2})


def test_too_many_groups_are_refused_and_change_nothing(monkeypatch):
    monkeypatch.setattr(groups, "MOST_GROUPS", 10)
    scaler = ss.GroupedScaler(by="k").fit(ROWS)
    before = scaler.to_dict()
    with pytest.raises(ss.DataError, match="'k' has more than 10 groups"):
        scaler.partial_fit(pd.DataFrame({"k": range(8), "x": 1.0}))
    assert scaler.to_dict() == before


def test_many_sketches_share_their_memory_and_keep_a_fair_median():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"k": np.arange(20_000).repeat(2), "x": 1.0})
    big = pd.DataFrame({"k": -1, "x": random.lognormal(size=50_000)})
    scaler = (
        ss.GroupedScaler(ss.RobustScaler(), by="k").fit(big).partial_fit(frame).partial_fit(big)
    )
    assert len(scaler.to_dict()["state"]["cells"]["sketches"][0]["values"]) <= 256
    assert (big["x"] < scaler.summary().loc[(-1, "x"), "median"]).mean() == pytest.approx(0.5, 0.01)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"by": None}, "by must name"),
        ({"by": []}, "by must be a list"),
        ({"by": "k", "unseen": "drop"}, "unseen"),
        ({"by": "k", "columns": ["k"]}, "'k' is a key"),
        ({"by": "k", "scaler": ss.OneHotEncoder()}, "scaler of numbers"),
        ({"by": "k", "scaler": ss.StandardScaler().freeze()}, "frozen"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ss.SettingsError, match=message):
        ss.GroupedScaler(**settings).fit(ROWS)
