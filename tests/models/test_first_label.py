"""What a model does before it has met both of its labels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import datasets, evaluate, metrics

import streamscale as ss
from tests.models.reference import PlainLayer, as_rows, assert_same_weights, for_models, problem

LABELS = [("no", "yes"), ("yes", "no"), (0, 1), (1, 0), (1, 2), (0, -1), (True, False)]


@pytest.mark.parametrize("labels", LABELS, ids=str)
def test_weights_start_at_one_by_row_and_by_chunk(labels):
    rows, y = [{"a": 1}, {"a": 2}, {"a": 1, "b": 1}], [labels[0], labels[1], labels[0]]
    by_chunk, by_row = ss.SingleLayer(init="ones").partial_fit(rows, y), ss.SingleLayer(init="ones")
    plain = PlainLayer(2, init="ones")
    for row, label in zip(rows, y, strict=True):
        by_row.learn_one(row, label)
        plain.step(np.array([row["a"], row.get("b", 0)]), label == max(labels))
    for layer in (by_chunk, by_row):
        plain.assert_equals(layer)
        assert layer.w_history[0].tolist() == [1, 1]


@pytest.mark.parametrize("wrap", [lambda layer: layer, lambda x: ss.ScaledClassifier(layer=x)])
@given(
    cuts=st.lists(st.integers(0, 20), max_size=4).map(sorted),
    labels=st.sampled_from(LABELS),
    alone=st.integers(1, 12),
)
def test_weights_from_one_are_the_same_for_any_chunking_and_saves(wrap, cuts, labels, alone):
    X, codes = problem(20, 3)
    codes[:alone], codes[alone] = 0, 1
    y, make = np.array(labels)[codes], lambda: wrap(ss.SingleLayer(init="ones", l2=0.01))
    declared, chunked, by_row = make().partial_fit(X, y, classes=labels), make(), make()
    for part in np.split(np.arange(20), cuts):
        chunked = ss.from_dict(chunked.partial_fit(X[part], y[part]).to_dict())
    for row, label in zip(as_rows(X), y, strict=True):
        by_row.learn_one(row, label)
    for model in (chunked, by_row):
        assert_same_weights(model, declared)
        assert model.w_history.tolist() == declared.w_history.tolist()
    assert getattr(chunked, "running_log_loss_", 0) == getattr(by_row, "running_log_loss_", 0)


@for_models
def test_a_model_that_knows_no_label_predicts_none(make):
    assert make().predict_one({"a": 1.0}) is None
    assert make().predict_many(pd.DataFrame({"a": [1.0, 2.0]})).tolist() == [None, None]


def test_text_labels_score_as_booleans_do_in_rivers_evaluation():
    def score(names):
        rows = [(x, names[y]) for x, y in datasets.Phishing()]
        return evaluate.progressive_val_score(rows, ss.ScaledClassifier(), metrics.MacroF1()).get()

    assert score(["ham", "spam"]) == pytest.approx(score([False, True]), abs=0.002)
    assert score(["ham", "spam"]) > 0.88
