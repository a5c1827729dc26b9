import os

import numpy as np
import pandas as pd
import pytest

import streamscale as ss
from streamscale.models.training import spool
from streamscale.models.training.holdout import Holdout
from tests.files.support import cells, labelled, means, write


@pytest.fixture
def rows():
    frame = labelled(500)
    frame.to_csv("data.csv", index=False)
    return frame


def test_a_file_trains_like_the_same_rows_in_memory(rows):
    training = ss.train_file("data.csv", "label", epochs=4)
    expected = ss.ScaledClassifier().fit(rows[list("abc")], rows.label, epochs=4)
    np.testing.assert_allclose(training.model.w, expected.w, rtol=1e-9)
    np.testing.assert_allclose(training.losses, expected.losses, rtol=1e-9)
    assert (training.train_rows, training.test_rows, training.accuracy) == (500, 0, None)


def test_the_scaler_learns_only_the_training_rows_and_is_frozen(rows):
    rows.assign(a=rows.a + 1000).to_csv("test.csv", index=False)
    scaler = ss.train_file("data.csv", "label", test="test.csv", epochs=1).model.scaler_
    assert scaler.frozen
    np.testing.assert_allclose(scaler.mean_, rows[list("abc")].mean())
    held = ss.train_file("data.csv", "label", holdout=0.2, epochs=1)
    assert held.model.scaler_.n_samples_seen_.tolist() == [held.train_rows] * 3
    assert held.train_rows + held.test_rows == 500
    assert 70 < held.test_rows < 130


def test_a_frozen_scaler_is_used_as_it_is(rows):
    scaler = ss.MinMaxScaler().fit(rows[["b", "a"]][:50]).freeze()
    model = ss.train_file("data.csv", "label", scaler=scaler, epochs=1).model
    assert means(model.scaler_) == means(scaler)


def test_the_holdout_is_seeded_and_drawn_from_the_whole_file(rows, small_blocks):
    rows.sort_values("label").to_csv("data.csv", index=False)
    first, again, other = (
        ss.train_file("data.csv", "label", holdout=0.2, epochs=1, layer=layer)
        for layer in (None, None, ss.SingleLayer(random_state=1))
    )
    assert first.log_loss == again.log_loss != other.log_loss
    assert min(map(sum, first.confusion)) > 30


@pytest.mark.parametrize("holdout", [0.01, 0.99])
def test_a_block_may_have_no_rows_for_one_side(rows, small_blocks, holdout):
    training = ss.train_file("data.csv", "label", holdout=holdout, epochs=1)
    assert training.train_rows + training.test_rows == 500


def test_a_file_sorted_by_label_trains_as_well_as_a_shuffled_one(monkeypatch):
    monkeypatch.setattr(spool, "BLOCK_BYTES", 32 * 1000)
    monkeypatch.setattr(spool, "_PAGE_BYTES", 32 * 4)
    frame = labelled(20_000)
    frame.to_csv("shuffled.csv", index=False)
    frame.sort_values("label").to_csv("sorted.csv", index=False)
    labelled(10_000, seed=1).to_csv("test.csv", index=False)
    shuffled, ordered = (
        ss.train_file(name, "label", test="test.csv", epochs=2)
        for name in ("shuffled.csv", "sorted.csv")
    )
    assert ordered.accuracy == pytest.approx(shuffled.accuracy, abs=0.01)
    assert ordered.log_loss == pytest.approx(shuffled.log_loss, abs=0.01)


@pytest.mark.parametrize("n_rows", [1, 99, 100, 101, 1234])
def test_the_spool_deals_every_row_once_and_has_no_file_name(monkeypatch, n_rows):
    monkeypatch.setattr(spool, "BLOCK_BYTES", 8 * 100)
    monkeypatch.setattr(spool, "_PAGE_BYTES", 8 * 7)
    kept = spool.Spool(".")
    kept.append(np.empty((0, 1)))
    kept.append(np.arange(float(n_rows))[:, None])
    dealt = np.concatenate([read() for read in kept.shuffled_blocks(np.random.default_rng(0))])
    assert sorted(dealt[:, 0]) == list(range(n_rows))
    assert os.name == "nt" or os.listdir() == []
    kept.close()


@pytest.mark.parametrize("features", [["a"], ["a", "b"]])
def test_a_feature_that_starts_late_is_trained_on(small_blocks, features):
    frame = labelled(6000)[[*features, "label"]]
    frame.loc[:3000, "a"] = np.nan
    frame.to_csv("data.csv", index=False)
    model = ss.train_file("data.csv", "label", holdout=0.1, epochs=2).model
    assert dict(zip(model.feature_names_in_, model.w, strict=True))["a"] > 1


@pytest.mark.parametrize(
    "labels",
    [("0", "1"), ("-1", "1"), ("9", "10"), ("False", "True"), ("none", "some"), ("01", "1")],
)
def test_predictions_spell_the_labels_as_the_file_does(labels):
    write("x,label\n" + f"5,{labels[1]}\n1,{labels[0]}\n" * 5)
    ss.train_file("data.csv", "label", output="m.json")
    assert ss.predict_file("m.json", "data.csv", "out.csv") == 10
    _, positive, negative, *_ = cells("out.csv")
    assert (negative[2], positive[2]) == labels
    assert float(negative[3]) < 0.5 < float(positive[3])


def test_a_missing_label_is_an_error_or_a_skipped_row():
    write("x,label\n1,a\n100,\n3,b\n")
    with pytest.raises(ss.DataError, match=r"line 3 .* label is missing; pass --skip-bad-rows"):
        ss.train_file("data.csv", "label")
    assert means(ss.train_file("data.csv", "label", skip_bad_rows=True).model.scaler_) == {"x": 2}


@pytest.mark.parametrize(
    ("text", "more", "message"),
    [
        ("x,y\n1,a\n2,a\n", {}, "only the label 'a'"),
        ("x,y\n", {}, "no rows to train on"),
        ("x,y\n2031-01-01,a\n2031-01-02,b\n", {}, "no numeric column"),
        ("x,y\n1,0\n2,1\n", {"columns": ["x", "y"]}, "both a feature and the target"),
        ("x,y\n1,0\n2,1\n", {"holdout": 1e-9}, "no rows to test on"),
    ],
)
def test_what_cannot_be_trained_on_is_refused(text, more, message):
    with pytest.raises(ss.DataError, match=message):
        ss.train_file(write(text), "y", **more)


def test_predict_does_not_overwrite_a_column(rows):
    model = ss.train_file("data.csv", "label", epochs=1).model
    ss.predict_file(model, "data.csv", "out.csv")
    expected = model.predict_proba(rows[list("abc")])
    np.testing.assert_allclose(pd.read_csv("out.csv").probability, np.asarray(expected)[:, 1])
    with pytest.raises(ss.DataError, match="already has a column 'prediction'"):
        ss.predict_file(model, "out.csv", "again.csv")


@pytest.mark.parametrize("share", [0.003, 0.2, 1 / 3])
def test_the_holdout_has_its_share_wherever_the_blocks_end(share):
    whole = Holdout(share, np.random.default_rng(0)).take(10_000)
    pieces = Holdout(share, np.random.default_rng(0))
    assert np.concatenate([pieces.take(n) for n in (1, 0, 7, 4321, 5671)]).tolist() == list(whole)
    assert abs(whole[:5000].sum() - 5000 * share) <= 0.5
    assert (whole != Holdout(share, np.random.default_rng(1)).take(10_000)).any()
