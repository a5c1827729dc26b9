"""What the scalers add to the contract: their attributes, names, merges and settings."""

import numpy as np
import pytest

import streamscale as ss
from tests.exact import assert_exact, columns_of
from tests.kinds import COPIES
from tests.scalers.kinds import KINDS, for_kinds
from tests.scalers.routes import NAN, sample


@for_kinds()
def test_reading_never_changes_the_state(kind):
    scaler = kind.make().fit(sample())
    before = scaler.to_dict()
    scaler.inverse_transform(scaler.transform(sample(seed=1)))
    scaler.transform_many(sample().assign(new=1.0))
    scaler.summary()
    for key in range(1000):
        scaler.transform_one({f"key {key}": 1.0, "a": 2.0})
    for name in ("n_samples_seen_", "n_missing_", "mean_", "var_", "data_min_", "data_max_"):
        getattr(scaler, name)[:] = 0
    scaler.feature_names_in_[:] = "other"
    assert scaler.to_dict() == before


@for_kinds()
@pytest.mark.parametrize("way", COPIES)
def test_learning_after_a_copy_equals_learning_without_one(kind, way, tmp_path):
    scaler = kind.make().partial_fit(sample(7).assign(blank=NAN)).partial_fit(sample(9, seed=1))
    twin = COPIES[way](scaler, tmp_path)
    for each in (scaler, twin):
        each.learn_one({"b": 1e9 + 0.1, "blank": 2.0})
        each.partial_fit(sample(seed=2))
    assert twin.to_dict() == scaler.to_dict()
    assert twin.transform(sample()).equals(scaler.transform(sample()))


@for_kinds()
@pytest.mark.parametrize("way", COPIES)
def test_names_keep_their_type_through_a_copy(kind, way, tmp_path):
    names = [7, "7", 2.5, ("a", 1), False, None, "größe", 'a "b"\n', "tuple", 2**70]
    scaler = kind.make().fit([dict.fromkeys(names, 1.0)])
    restored = COPIES[way](scaler, tmp_path).feature_names_in_
    assert list(map(repr, restored)) == list(map(repr, names))


@for_kinds(mergeable=True)
def test_merge_takes_the_union_of_the_columns_and_changes_neither_part(kind):
    left = kind.make().fit([{"a": 0, "b": 1}, {"a": 2, "b": 5}])
    right = kind.make().fit([{"c": 7, "a": 10}])
    before = left.to_dict(), right.to_dict()
    merged = left.merge(right)
    assert merged.feature_names_in_.tolist() == ["a", "b", "c"]
    assert_exact(merged, columns_of([[0, 1, NAN], [2, 5, NAN], [10, NAN, 7]]))
    for result in (merged, ss.merge([left]), kind.make().merge(right)):
        result.learn_one({"a": 99.0, "d": 1.0})
    assert (left.to_dict(), right.to_dict()) == before


@for_kinds(mergeable=True)
def test_merge_unites_the_listed_columns(kind):
    merged = ss.merge(kind.make(columns=[name]).fit(sample()) for name in "ca")
    assert merged.columns == merged.feature_names_in_.tolist() == ["c", "a"]


@for_kinds(mergeable=True)
def test_merge_refuses_what_does_not_belong_together(kind):
    scaler = kind.make().fit(sample())
    for other in [each.make() for each in KINDS if each is not kind] + [kind.make(impute=True)]:
        with pytest.raises(ss.DataError, match="must be the same"):
            scaler.merge(other.fit(sample()))
    unnamed = kind.make().fit(sample().to_numpy())
    with pytest.raises(ss.DataError, match="names"):
        scaler.merge(unnamed)
    with pytest.raises(ss.DataError, match="3 and 2"):
        unnamed.merge(kind.make().fit(np.eye(2)))


@for_kinds(mergeable=False)
def test_a_scaler_that_forgets_cannot_be_merged(kind):
    with pytest.raises(ss.DataError, match="cannot be merged"):
        kind.make().fit(sample()).merge(kind.make().fit(sample()))


@pytest.mark.parametrize("parts", [[], [ss.SingleLayer()], ["scaler.json"]], ids=repr)
def test_merge_needs_scalers(parts):
    with pytest.raises(ss.SettingsError, match="scaler"):
        ss.merge(parts)


@for_kinds()
def test_errors_are_of_the_types_that_callers_expect(kind):
    for rows, expected in (([[np.inf]], ValueError), ([["x"]], TypeError), ([1, 2], ValueError)):
        with pytest.raises(ss.StreamscaleError) as caught:
            kind.make().fit(rows)
        assert isinstance(caught.value, expected)


@for_kinds()
@pytest.mark.parametrize(
    "settings",
    [{"impute": "yes"}, {"columns": "ab"}, {"columns": []}, {"columns": ["a", "a"]}],
    ids=repr,
)
def test_settings_are_checked_at_first_use(kind, settings):
    scaler = kind.make(**settings)
    for use in (scaler.fit, scaler.learn_one, scaler.transform_one):
        with pytest.raises(ss.SettingsError, match=next(iter(settings))):
            use({"a": 1.0})
