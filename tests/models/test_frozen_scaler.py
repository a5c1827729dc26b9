"""A frozen scaler would scale a feature that it never learned to 0, so no weight could learn it."""

import numpy as np
import pandas as pd
import pytest

import streamscale as ss

FRAME, LABELS = pd.DataFrame({"a": [1.0, 2, 3, 6], "empty": np.nan}), [0, 0, 1, 1]


def given_frozen():
    return ss.ScaledClassifier(ss.StandardScaler().fit(FRAME).freeze()).partial_fit(FRAME, LABELS)


@pytest.mark.parametrize(("name", "problem"), [("b", "never learned 'b'"), ("empty", "no value")])
def test_learning_such_a_feature_is_an_error_by_chunk_and_by_row(name, problem):
    model = given_frozen()
    model.learn_one({"a": 1.0, "empty": None}, 0)
    before = model.to_dict()
    with pytest.raises(ss.DataError, match=problem):
        model.partial_fit(FRAME.assign(**{name: 1.0}), LABELS)
    with pytest.raises(ss.DataError, match=problem):
        model.learn_one({"a": 1.0, "empty": None, name: 1.0}, 0)
    assert model.to_dict() == before


def test_the_advice_of_that_error_is_right():
    scaler = ss.StandardScaler(columns=["a"]).fit(FRAME).freeze()
    model = ss.ScaledClassifier(scaler).partial_fit(FRAME[["a"]].assign(b=LABELS), LABELS)
    assert model.feature_names_in_.tolist() == ["a"]


def test_rows_that_leave_such_a_feature_missing_take_the_fast_path(monkeypatch):
    model = given_frozen()
    monkeypatch.setattr(ss.ScaledClassifier, "partial_fit", None)
    model.learn_one({"a": 1.0, "empty": None}, 0)
    assert model.to_dict()["state"]["rows"] == 5


@pytest.mark.parametrize("freeze_after", [2, None])
def test_after_a_later_freeze_a_new_feature_gets_a_note_and_the_stream_goes_on(freeze_after):
    model = ss.ScaledClassifier(freeze_after=freeze_after).partial_fit(FRAME, LABELS)
    model.scaler_.freeze()
    with pytest.warns(UserWarning, match="after the scaler was frozen"):
        model.learn_one({"a": 1.0, "b": 1.0}, 0)
    assert model.to_dict()["state"]["rows"] == 5


def test_a_file_is_checked_too(tmp_path):
    FRAME.assign(empty=1.0, y=LABELS).to_csv(tmp_path / "data.csv", index=False)
    with pytest.raises(ss.DataError, match=r"data\.csv, line 2.*'empty'.*no value"):
        ss.train_file(tmp_path / "data.csv", "y", scaler=ss.StandardScaler().fit(FRAME).freeze())


def test_a_model_from_a_file_has_the_scaler_that_fit_file_gives(cancer_csv):
    frame, model = pd.read_csv(cancer_csv), ss.train_file(cancer_csv, "diagnosis", epochs=1).model
    assert model.scaler_.to_dict() == ss.fit_file(cancer_csv, freeze=True).to_dict()
    assert model.scaler_.transform(frame)["diagnosis"].equals(frame["diagnosis"])
    names = model.feature_names_in_.tolist()
    model.partial_fit(frame.assign(id=1e9), frame["diagnosis"])
    assert model.feature_names_in_.tolist() == names
