"""A frozen scaler would scale a feature that it never learned to 0, so no weight could learn it."""

import numpy as np
import pandas as pd
import pytest

import streamscale as ss

FRAME, LABELS = pd.DataFrame({"a": [1.0, 2, 3, 6], "empty": np.nan}), [0, 0, 1, 1]


def given_frozen():
    return ss.ScaledClassifier(ss.StandardScaler().fit(FRAME).freeze()).partial_fit(FRAME, LABELS)


def frozen_by_hand():
    model = ss.ScaledClassifier().partial_fit(FRAME, LABELS)
    model.learn_one({"a": 1.0, "empty": None}, 0)
    model.scaler_.freeze()
    return model


@pytest.mark.parametrize("make", [given_frozen, frozen_by_hand])
@pytest.mark.parametrize(("name", "problem"), [("b", "never learned 'b'"), ("empty", "no value")])
def test_learning_such_a_feature_is_an_error_by_chunk_and_by_row(make, name, problem):
    model = make()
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
    assert model.w[1] > 0


def test_after_freeze_after_a_new_feature_is_a_warning_and_the_stream_goes_on():
    model = ss.ScaledClassifier(freeze_after=2).partial_fit(FRAME, LABELS)
    with pytest.warns(UserWarning, match="after freeze_after had frozen the scaler"):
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
    with pytest.raises(ss.DataError, match="never learned 'id'"):
        model.partial_fit(frame.drop(columns="diagnosis").assign(id=1e9), frame["diagnosis"])
