"""`ScaledClassifier` on mixed tables: in memory, row by row, and from files."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

import streamscale as ss
from streamscale.models.training.spool import Spool
from tests.kinds import KINDS, NUMBERS, TEXTS, table

WHOLE_TABLE = KINDS[-3:]
SCALERS = {
    "quantile": (ss.QuantileTransformer, NUMBERS),
    "power": (ss.PowerTransformer, NUMBERS),
    "onehot": (ss.OneHotEncoder, ["town", "plan"]),
    "grouped": (lambda: ss.GroupedScaler(by="machine"), ["machine", *NUMBERS]),
    "table": (KINDS[-1].make, list(table())),
    "crossed": (KINDS[-3].make, list(table())),
    "hashed": (
        lambda: ss.Preprocessor(
            [ss.Cross(columns=TEXTS)], categorical=ss.FeatureHasher(n_features=9)
        ),
        list(table()),
    ),
}
each_scaler = pytest.mark.parametrize(("make", "names"), SCALERS.values(), ids=SCALERS)


def labelled(size, seed=0):
    frame = table(size, seed)
    score = 3 * (frame["town"] == "Graz") + np.log(frame["income"]).fillna(8) - 9.5
    return frame, np.random.default_rng(seed).logistic(size=size) < score


def features(kind, learned, rows):
    return kind.expected(learned, rows).drop(columns="machine", errors="ignore")


@pytest.mark.parametrize("kind", WHOLE_TABLE, ids=repr)
def test_fit_equals_a_layer_on_the_dense_table(kind):
    (frame, y), (probe, _) = labelled(200), labelled(50, seed=1)
    model = ss.ScaledClassifier(kind.make(), ss.SingleLayer(epochs=3, l2=0.01)).fit(frame, y)
    layer = ss.SingleLayer(epochs=3, l2=0.01).fit(features(kind, frame, frame), y)
    expected = layer.predict_proba(features(kind, frame, probe))
    for same in (model, ss.from_dict(model.to_dict()), pickle.loads(pickle.dumps(model))):
        assert_allclose(same.predict_proba(probe), expected, rtol=1e-9)
    by_rows = [model.predict_proba_one(row)[True] for row in probe.to_dict("records")]
    assert_allclose(by_rows, expected[:, 1], rtol=1e-9)


@each_scaler
@settings(max_examples=settings().max_examples // 5)
@given(
    cuts=st.lists(st.integers(0, 60), max_size=4).map(sorted),
    freeze_after=st.sampled_from([None, 25]),
)
def test_any_chunking_rows_and_saves_give_the_same_model(make, names, cuts, freeze_after):
    frame, y = labelled(60)
    frame, y, weights = frame[names], y.to_numpy(), np.resize([1, 3, 0, 2], 60)
    whole, chunked, by_rows = (
        ss.ScaledClassifier(make(), freeze_after=freeze_after) for _ in range(3)
    )
    whole.partial_fit(frame, y, sample_weight=weights)
    for part in np.split(np.arange(60), cuts):
        chunked.partial_fit(frame.iloc[part], y[part], sample_weight=weights[part])
        chunked = ss.from_dict(chunked.to_dict())
    for row, label, weight in zip(frame.to_dict("records"), y, weights, strict=True):
        by_rows.learn_one(row, label, w=weight)
    for model in (chunked, by_rows):
        assert_allclose(model.decision_function(frame), whole.decision_function(frame), 1e-9)
        assert model.running_log_loss_ == pytest.approx(whole.running_log_loss_, rel=1e-9)
        assert model.scaler_.frozen == bool(freeze_after)


def test_learning_the_mapping_on_the_way_costs_little():
    (frame, y), (test, test_y), kind = labelled(8000), labelled(4000, seed=1), KINDS[-2]
    model = ss.ScaledClassifier(kind.make()).partial_fit(frame, y)
    peer = ss.SingleLayer().partial_fit(kind.expected(frame, frame), y)
    best = log_loss(test_y, peer.predict_proba(kind.expected(frame, test)))
    assert log_loss(test_y, model.predict_proba(test)) < 1.02 * best


def test_groups_that_have_had_few_rows_do_not_stall_the_learning():
    random = np.random.default_rng(0)
    keys, z = random.integers(500, size=20_000), random.normal(size=20_000)
    frame, y = pd.DataFrame({"k": keys, "x": keys + z}), random.logistic(size=20_000) < 3 * z
    model = ss.ScaledClassifier(ss.GroupedScaler(by="k")).partial_fit(frame, y)
    assert model.w == pytest.approx([3], rel=0.15)


@pytest.mark.parametrize("freeze_after", [None, 45])
def test_a_bad_row_late_in_a_chunk_changes_nothing(freeze_after):
    frame, y = labelled(100)
    model = ss.ScaledClassifier(KINDS[-1].make(), freeze_after=freeze_after)
    before = model.partial_fit(frame[:30], y[:30]).to_dict()
    frame.loc[80, "heat"] = np.inf
    with pytest.raises(ss.DataError, match="column 'heat', row 50"):
        model.partial_fit(frame[30:].replace({"Graz": "new"}), y[30:])
    assert model.to_dict() == before


def test_ids_and_dates_never_reach_the_layer():
    frame, y = labelled(100)
    more = frame.assign(id=[f"c{row}" for row in range(100)], day=pd.Timestamp("2031-01-05"))
    plain, model = (ss.ScaledClassifier(ss.Preprocessor()).fit(X, y) for X in (frame, more))
    assert model.w.tolist() == plain.w.tolist()


@each_scaler
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_training_on_a_file_predicts_as_the_saved_model_does(make, names, suffix, tmp_path):
    (frame, y), path = labelled(400), tmp_path / f"a.{suffix}"
    getattr(frame[names].assign(y=y), f"to_{suffix}")(path, index=False)
    test = path.with_stem("test")
    getattr(frame[names].assign(y=y)[::-1], f"to_{suffix}")(test, index=False)
    result = ss.train_file(path, "y", scaler=make(), test=test, output=tmp_path / "m.json")
    ss.predict_file(tmp_path / "m.json", path, tmp_path / "out.csv")
    found = pd.read_csv(tmp_path / "out.csv")["probability"]
    assert_allclose(found, result.model.predict_proba(frame[names])[:, 1], rtol=1e-12)
    assert result.log_loss == pytest.approx(log_loss(y, found))
    in_memory = ss.ScaledClassifier(make()).fit(frame[names], y)
    assert result.log_loss == pytest.approx(
        log_loss(y, in_memory.predict_proba(frame[names])), 0.02
    )


def test_the_spool_keeps_one_hot_features_sparse(tmp_path, monkeypatch):
    widths, append = set(), Spool.append
    monkeypatch.setattr(
        Spool, "append", lambda s, rows: widths.add(rows.shape[1]) or append(s, rows)
    )
    codes = np.arange(900) % 90
    frame = pd.DataFrame({"x": [f"v{c}" for c in codes], "y": codes % 2})
    frame.to_csv(tmp_path / "a.csv")
    frame[:90].to_csv(tmp_path / "b.csv")
    result = ss.train_file(
        tmp_path / "a.csv", "y", scaler=ss.Preprocessor(), test=tmp_path / "b.csv"
    )
    assert (len(result.model.w), result.accuracy, widths) == (90, 1, {3})
