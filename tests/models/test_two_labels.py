"""What both models for two labels promise."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import streamscale as ss
from tests.models.reference import assert_same_weights, for_models, problem


def named_problem():
    X, y = problem(width=3)
    return pd.DataFrame(X, columns=["a", "b", "c"]), y


@for_models
@pytest.mark.parametrize(
    "labels", [(False, True), (-1, 1), (1, 2), ("a", "b"), (0.0, 1.0)], ids=str
)
@pytest.mark.parametrize("first", [0, 1])
def test_any_two_labels_give_the_same_model_whichever_comes_first(make, labels, first):
    X, y = problem()
    y[:10] = first
    named = [labels[value] for value in y]
    model = make().partial_fit(X[:10], named[:10]).partial_fit(X[10:], named[10:])
    assert list(map(repr, model.classes_.tolist())) == list(map(repr, labels))
    reference = make().partial_fit(X, y, classes=[0, 1])
    assert_same_weights(model, reference)
    assert model.predict(X).tolist() == [labels[value] for value in reference.predict(X)]


@for_models
@pytest.mark.parametrize(
    ("label", "classes"), [(0, [0, 1]), (True, [False, True]), ("yes", ["yes"])]
)
def test_a_first_label_of_zero_or_one_implies_its_partner(make, label, classes):
    model = make().partial_fit([[1.0]], [label])
    assert model.classes_.tolist() == classes
    assert model.predict([[1.0]]).tolist() == [label]


@for_models
@pytest.mark.parametrize(
    ("value", "label", "complaint"),
    [
        (1.0, 2, "third label"),
        (1.0, None, "missing"),
        (1.0, np.nan, "missing"),
        (np.inf, 1, "column 'b'.*infinity"),
        ("7", 1, "column 'b'.*not a number"),
    ],
)
def test_a_refused_update_changes_nothing(make, value, label, complaint):
    model = make().partial_fit(*named_problem())
    before = model.to_dict()
    rows = [{"a": 1.0, "b": 2.0}, {"a": 1.0, "new": 3.0, "b": value}]
    for learn in (model.partial_fit, model.fit):
        with pytest.raises(ss.DataError, match=complaint) as caught:
            learn([rows[0], *rows], [0, 1, label])
        assert "row 2" in str(caught.value)
    with pytest.raises(ss.DataError, match=complaint):
        model.learn_one(rows[1], label)
    assert model.to_dict() == before


@for_models
@pytest.mark.parametrize(
    ("y", "complaint"),
    [
        ([1, "1"], "cannot be sorted"),
        ([0], "2 labels"),
        (None, "requires y"),
        ([0, [1, 1]], "labels do not form"),
    ],
)
def test_labels_that_cannot_be_used_are_refused(make, y, complaint):
    with pytest.raises(ss.DataError, match=complaint):
        make().fit([[1.0], [2.0]], y)


@for_models
@pytest.mark.parametrize("dtype", ["string", "category", object])
def test_a_gap_among_text_labels_is_refused(make, dtype):
    with pytest.raises(ss.DataError, match="row 2: the label is missing"):
        make().fit([[1.0], [2.0], [3.0]], pd.Series(["no", "yes", None], dtype=dtype))


@for_models
def test_predictions_match_by_name_and_ignore_other_columns(make):
    frame, y = named_problem()
    model = make().partial_fit(frame, y)
    expected, other = model.predict_proba(frame), frame.assign(id="x")[["c", "id", "a", "b"]]
    assert_array_equal(model.predict_proba(other), expected)
    assert_array_equal(model.predict_proba_many(other), expected)
    rows = other.to_dict("records")
    one_by_one = [list(model.predict_proba_one(row).values()) for row in rows]
    assert_allclose(one_by_one, expected, rtol=1e-15)
    assert [model.predict_one(row) for row in rows] == model.predict(frame).tolist()


@for_models
def test_an_absent_column_is_an_error_but_missing_for_river(make):
    frame, y = named_problem()
    model, fewer = make().partial_fit(frame, y), frame[["a", "c"]]
    for use in (model.predict, model.predict_proba, model.decision_function):
        with pytest.raises(ss.DataError, match="'b'"):
            use(fewer)
    with pytest.raises(ss.DataError, match="'b'"):
        model.score(fewer, y)
    expected = model.predict_proba(frame.assign(b=np.nan))
    assert_array_equal(model.predict_proba_many(fewer), expected)
    assert model.predict_proba_one(fewer.iloc[0].to_dict())[1] == pytest.approx(expected[0, 1])


@for_models
def test_before_learning_river_gets_even_odds_and_predict_raises(make):
    frame, _ = named_problem()
    assert make().predict_proba_one({"a": 1.0}) == {False: 0.5, True: 0.5}
    assert make().predict_proba_many(frame[:1]).to_dict("records") == [{False: 0.5, True: 0.5}]
    with pytest.raises(ss.NotFittedError):
        make().predict(frame)
