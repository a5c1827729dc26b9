"""What is particular to the encoders: what a category is, which are kept, and their names."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import streamscale as ss
from streamscale.encoders import places
from streamscale.stats import categories
from tests.kinds import assert_same, table

each_encoder = pytest.mark.parametrize("make", [ss.OneHotEncoder, ss.OrdinalEncoder])
# Arrow counts long columns, and Python short ones.
each_length = pytest.mark.parametrize("repeats", [1, 100])


def rows_of(values, name="x"):
    return [{name: value} for value in values]


def names_of(encoder):
    return encoder.get_feature_names_out().tolist()


@each_length
@pytest.mark.parametrize(
    ("spellings", "category"),
    [
        ([7, 7.0, "7", " 7", "7.0", np.int8(7)], 7),
        ([True, "true", "TRUE"], True),
        (["a", " a"], "a"),
        (["a b", "a\N{NO-BREAK SPACE}b"], "a b"),
        ([1.5, "1.5", Decimal("1.500")], 1.5),
        ([1e-5, "0.00001", "1e-05"], 1e-5),
        ([0, -0.0, "-0", "-0.0", Decimal("0.00")], 0),
        ([b"a", "a"], "a"),
        ([timedelta(days=1, seconds=5), pd.Timedelta("1D5s")], "1 day, 0:00:05"),
        ([datetime(2031, 1, 2, 3), "2031-01-02T03:00:00.000"], "2031-01-02 03:00:00"),
        ([date(2031, 1, 2), pd.Timestamp("2031-01-02"), "2031-01-02 00:00:00"], "2031-01-02"),
        (["2031-01-02T03:00:00Z", "2031-01-02 04:00:00+01:00"], "2031-01-02 03:00:00+00:00"),
        ([time(3), "03:00:00.000000"], "03:00:00"),
    ],
    ids=repr,
)
def test_a_category_is_the_same_from_any_source(spellings, category, repeats):
    encoder = ss.OrdinalEncoder()
    for value in spellings:
        encoder.partial_fit(pd.DataFrame({"x": [value] * repeats}))
        encoder.partial_fit(pl.DataFrame({"x": [value] * repeats}))
    encoder.partial_fit(rows_of(spellings * repeats))
    assert repr(encoder.categories_[0].tolist()) == repr([category])


@each_length
def test_leading_zeros_and_letter_case_make_other_categories(repeats):
    encoder = ss.OneHotEncoder().fit(rows_of(["007", 7, "a", "A"] * repeats))
    assert names_of(encoder) == ["x=007", "x=7", "x=A", "x=a"]


def test_numbers_are_sorted_as_numbers():
    assert names_of(ss.OneHotEncoder().fit(rows_of([10, 9, -1]))) == ["x=-1", "x=9", "x=10"]


def test_booleans_become_one_column_under_their_own_name():
    encoder = ss.OneHotEncoder().fit(rows_of([True, "false"]))
    assert encoder.transform(rows_of(["True", False])) == rows_of([1, 0])
    assert encoder.inverse_transform(rows_of([1, 0])) == rows_of([True, False])


@each_encoder
def test_ones_and_zeros_count_as_the_booleans_that_were_learned(make):
    encoder = make().fit(rows_of([True, False]))
    assert encoder.transform(rows_of([1, 0])) == encoder.transform(rows_of([True, False]))


def test_a_decimal_comma_makes_no_other_category(tmp_path):
    (tmp_path / "a.csv").write_text("x;n\n1,5;0,1\n2;0,2\n1,5 l;0,3\n")
    encoder = ss.fit_file(tmp_path / "a.csv", ss.OneHotEncoder(columns=["x"]))
    assert names_of(encoder) == ["x=1,5 l", "x=1.5", "x=2"]


@each_encoder
def test_other_comes_back_beside_numbers_as_text_in_polars(make):
    frame = pl.DataFrame({"x": [7, 7, 8, None]})
    encoder = make(min_frequency=2).fit(frame)
    back = encoder.inverse_transform(encoder.transform(frame))
    assert back["x"].to_list() == ["7", "7", "(other)", None]


def test_a_word_that_was_learned_as_missing_stays_so(tmp_path):
    (tmp_path / "a.csv").write_text("x,n\nunknown,1\nAT,2\nDE,3\n")
    encoder = ss.fit_file(tmp_path / "a.csv", ss.OneHotEncoder(columns=["x"]), na=["unknown"])
    assert encoder.transform_one({"x": "unknown"})["x=(missing)"] == 1


@pytest.mark.parametrize(
    "setting", [{"max_categories": 3}, {"min_frequency": 2}, {"min_frequency": 0.2}], ids=repr
)
def test_rare_and_unseen_categories_share_one_column(setting):
    rows = rows_of([*"bbbaacd", None])
    encoder = ss.OneHotEncoder(**setting).fit(rows)
    assert names_of(encoder) == ["x=a", "x=b", "x=(other)", "x=(missing)"]
    assert encoder.categories_[0].tolist() == ["a", "b"]
    result = encoder.transform(np.array([["a"], ["c"], ["new"], [None]]))
    assert_array_equal(result, np.eye(4)[[0, 2, 2, 3]])
    codes = ss.OrdinalEncoder(**setting).fit(rows).transform(rows_of([*"bac", "new", None]))
    assert codes == rows_of([2, 3, 1, 1, 0])


def test_without_those_columns_unseen_and_missing_values_are_all_zeros():
    encoder = ss.OneHotEncoder().fit(rows_of("ab"))
    assert encoder.transform(rows_of(["new", None])) == [{"x=a": 0, "x=b": 0}] * 2


@pytest.mark.parametrize(
    "rows",
    [
        [{"pay": "plan=gold", "pay=plan": "gold"}],
        [{"x": "(other)"}] * 3 + [{"x": "(missing)"}] * 3 + rows_of([None, "rare", "odd"]),
        [{"x": "a", "x=a": True}],
        [{1: "a", "1": "a"}],
    ],
    ids=["equals signs", "our own words", "a column's name", "a number's name"],
)
def test_names_never_collide(rows):
    encoder = ss.OneHotEncoder(max_categories=3).fit(rows)
    names = names_of(encoder)
    assert len(set(names)) == len(names) > 1
    assert encoder.inverse_transform(encoder.transform(rows[:1])) == rows[:1]


def test_a_sparse_result_holds_what_the_dense_one_does():
    texts = table()[["town", "plan"]]
    encoder = ss.OneHotEncoder(sparse_output=True)
    matrix = encoder.fit_transform(texts)
    assert (matrix.format, matrix.nnz) == ("csr", texts.size)
    assert_array_equal(matrix.toarray(), ss.OneHotEncoder().fit_transform(texts))
    assert_same(pd.DataFrame(encoder.inverse_transform(matrix), columns=list(texts)), texts)
    assert encoder.transform_one({"town": "Graz", "plan": "gold"}) == {
        "town=Graz": 1,
        "plan=gold": 1,
    }


@pytest.mark.parametrize("merges", [False, True])
def test_beyond_the_exact_counts_no_frequent_value_is_lost(merges, monkeypatch):
    monkeypatch.setattr(categories, "MOST_CATEGORIES", 1200)
    # Each of these has just over a thousandth of the rows, and comes when the counts are full.
    frequent = np.arange(100).repeat(41)
    values = np.concatenate([np.arange(1_000, 21_000), frequent, np.arange(10**6, 10**6 + 15_900)])
    encoder = ss.OrdinalEncoder()
    for chunk in np.array_split(values[:, None], 8):
        encoder = (
            encoder.merge(encoder.clone().fit(chunk)) if merges else encoder.partial_fit(chunk)
        )
    kept = ss.from_dict(encoder.to_dict()).categories_[0]
    assert (sorted(kept[:100]), len(kept)) == (list(range(100)), 1000)
    assert encoder.summary()["distinct"].item() == pytest.approx(36_000, rel=0.25)


def test_beyond_the_exact_counts_equally_frequent_ids_are_still_encoded(monkeypatch):
    monkeypatch.setattr(categories, "MOST_CATEGORIES", 1200)
    frame = pd.DataFrame({"id": [f"u{n}" for n in range(1201)] * 10})
    prep = ss.Preprocessor(categorical=ss.OrdinalEncoder()).fit(frame)
    assert prep.transform(frame)["id"].nunique() == 1001


@pytest.fixture(scope="module")
def many_ids():
    return pd.DataFrame({"id": np.tile(np.arange(100_001), 10)})


def test_many_ids_are_all_kept(many_ids):
    encoder = ss.OrdinalEncoder().fit(many_ids)
    assert encoder.summary()[["distinct", "kept"]].to_numpy().tolist() == [[100_001, 100_001]]
    cells = [*range(100_002), None]
    assert encoder.transform(pd.DataFrame({"id": cells}))["id"].tolist() == [
        *range(2, 100_003),
        1,
        0,
    ]
    assert encoder.transform_one({"id": 100_000}) == {"id": 100_002}


def test_labels_that_share_a_hash_keep_their_own_codes(monkeypatch):
    monkeypatch.setattr(places, "_MOST_IN_A_DICT", 0)
    monkeypatch.setattr(places, "hash", lambda label: 7, raising=False)
    encoder = ss.OrdinalEncoder().fit(rows_of("abc"))
    assert encoder.transform(rows_of([*"cabd", None])) == rows_of([4, 2, 3, 1, 0])


def test_only_a_dense_result_has_a_limit_on_its_columns(tmp_path):
    frame = pd.DataFrame({"id": range(10_001)})
    encoder = ss.OneHotEncoder(max_categories=None).fit(frame)
    frame[:2].to_csv(tmp_path / "a.csv", index=False)
    for dense in (
        lambda: encoder.transform(frame[:2]),
        lambda: encoder.transform_one({"id": 1}),
        lambda: ss.transform_file(encoder, tmp_path / "a.csv", tmp_path / "b.csv"),
    ):
        with pytest.raises(ss.DataError, match=r"10,001 columns.*'id=0'.*dense result is 10,000"):
            dense()
    model = ss.ScaledRegressor(encoder.freeze()).partial_fit(frame, frame["id"] % 2)
    assert model.predict_one({"id": 9_999}) > model.predict_one({"id": 10_000})
    encoder.set_params(sparse_output=True)
    assert encoder.transform(frame).indices.tolist() == list(range(10_001))
    assert encoder.transform_one({"id": 7}) == {"id=7": 1}


def test_what_no_encoding_gives_has_no_inverse():
    with pytest.raises(ss.DataError, match="column 'x', row 0: 9 is not a code"):
        ss.OrdinalEncoder().fit(rows_of("ab")).inverse_transform([{"x": 9}])
    with pytest.raises(ss.DataError, match="one 1 at most"):
        ss.OneHotEncoder().fit(rows_of("ab")).inverse_transform([{"x=a": 1, "x=b": 1}])


@each_encoder
@pytest.mark.parametrize(
    "setting", [{"max_categories": 0}, {"min_frequency": 0}, {"min_frequency": 1.5}], ids=repr
)
def test_a_bad_setting_is_named(make, setting):
    with pytest.raises(ss.SettingsError, match=next(iter(setting))):
        make(**setting).fit(rows_of("ab"))
