"""What every model promises. Add a new one to `KINDS`."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import streamscale as ss
from tests.models.reference import as_rows, assert_same_weights, for_every_model


def named_problem(kind):
    X, y = kind.problem()
    return pd.DataFrame(X, columns=["a", "b", "c"]), y


def scores(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@for_every_model
@given(
    cuts=st.lists(st.integers(0, 40), max_size=5).map(sorted),
    first=st.integers(0, 39),
    width=st.sampled_from([1, 4, 7, 30]),
)
def test_any_chunking_and_single_rows_give_the_same_bits(kind, cuts, first, width):
    X, y = (np.roll(values, first, axis=0) for values in kind.problem(40, width))
    X[::3, -1], weights = np.nan, np.resize([1, 0.5, 0, 2], 40)
    whole = kind.make().partial_fit(X, y, sample_weight=weights)
    chunked, one_by_one = kind.make(), kind.make()
    for part in np.split(np.arange(40), cuts):
        chunked.partial_fit(np.asfortranarray(X[part]), y[part], sample_weight=weights[part])
    for row, target, weight in zip(as_rows(X), y, weights, strict=True):
        one_by_one.learn_one(row, target, w=weight)
    assert_same_weights(chunked, whole)
    assert_same_weights(one_by_one, whole)


@for_every_model
@pytest.mark.parametrize("fault", ["feature", "target", "weight"])
def test_a_refused_update_changes_nothing(kind, fault):
    frame, y = named_problem(kind)
    model = kind.make().partial_fit(frame[:9], y[:9])
    before, rows = model.to_dict(), frame.assign(new=1.0).to_dict("records")
    y, weights = y.astype(object), np.ones(len(y))
    if fault == "feature":
        rows[100]["b"] = np.inf
    elif fault == "target":
        y[100] = None
    else:
        weights[100] = -1
    for learn in (model.partial_fit, model.fit):
        with pytest.raises(ss.DataError, match="row 100"):
            learn(rows, y, sample_weight=weights)
    with pytest.raises(ss.DataError):
        model.learn_one(rows[100], y[100], w=weights[100])
    assert model.to_dict() == before


@for_every_model
def test_every_way_to_predict_agrees_and_matches_by_name(kind):
    frame, y = named_problem(kind)
    model = kind.make().partial_fit(frame, y)
    expected, other = model.predict(frame), frame.assign(id="x")[["c", "id", "a", "b"]]
    assert_array_equal(model.predict(other), expected)
    assert_array_equal(model.predict_many(other), expected)
    assert_array_equal([model.predict_one(row) for row in other.to_dict("records")], expected)


@for_every_model
def test_a_misspelt_key_is_missing_unless_the_model_or_the_call_is_strict(kind):
    frame, y = named_problem(kind)
    lenient, strict = (
        kind.make().partial_fit(frame, y),
        kind.make(strict=True).partial_fit(frame, y),
    )
    misspelt, with_gap = {"a": 1.0, "B": 2.0, "c": 3.0}, {"a": 1.0, "b": None, "c": 3.0}
    assert lenient.predict_one(misspelt) == strict.predict_one(with_gap)
    for predict in (
        lambda: lenient.predict_one(misspelt, strict=True),
        lambda: strict.predict_one(misspelt),
        lambda: ss.from_dict(strict.to_dict()).predict([with_gap, misspelt]),
    ):
        with pytest.raises(ss.DataError, match="lacks 'b', and has 'B'"):
            predict()
    with pytest.raises(ss.DataError, match="'b'"):
        strict.predict_many(frame[["a", "c"]])


@for_every_model
def test_the_summary_says_how_far_one_unit_of_a_column_moves_the_score(kind):
    frame, y = named_problem(kind)
    model = kind.make().fit(frame, y, epochs=5)
    summary, row = model.summary(), frame[:1]
    assert_array_equal(summary["weight"], model.w.ravel())
    moves = [scores(model, row.assign(**{x: row[x] + 1})) - scores(model, row) for x in "abc"]
    assert_allclose(summary["weight_per_unit"], np.concatenate(moves).T.ravel(), rtol=1e-9)


@for_every_model
def test_the_repr_is_one_short_line_also_with_many_features(kind):
    model = kind.make().partial_fit(*kind.problem(width=500))
    assert "500 features" in repr(model)
    assert len(repr(model)) < 100


@for_every_model
@pytest.mark.parametrize("rows", [1, 60])
def test_learning_after_a_save_or_a_copy_equals_learning_without(kind, rows, tmp_path):
    frame, y = named_problem(kind)
    model = kind.make().partial_fit(frame[:rows], y[:rows])
    model.save(tmp_path / "model.json")
    twins = [
        ss.load(tmp_path / "model.json"),
        ss.from_dict(model.to_dict()),
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
    ]
    for each in (model, *twins):
        each.learn_one({"c": 1.0, "new": 2.0}, y[5].item())
        each.partial_fit(frame[rows:], y[rows:])
    assert [twin.to_dict() for twin in twins] == [model.to_dict()] * 4
