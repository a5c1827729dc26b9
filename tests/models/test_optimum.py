"""With default settings, `fit` and `train` end where scikit-learn's exact solvers do."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import streamscale as ss
from streamscale import storage
from streamscale.encoders import onehot
from streamscale.models.training import solver, spool, trainer

LAYERS = {
    "binary": ss.SingleLayer,
    "multiclass": ss.SoftmaxRegression,
    "regression": ss.LinearRegression,
}
for_tasks = pytest.mark.parametrize("task", LAYERS)


def features(n_rows, width, correlation=0.0):
    random = np.random.default_rng(0)
    shared, own = random.normal(size=(n_rows, 1)), random.normal(size=(n_rows, width))
    return np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own


def targets(X, task, strength=1.0):
    random = np.random.default_rng(1)
    z = X @ random.normal(0, strength, (X.shape[1], 2 if task == "binary" else 3))
    z += random.gumbel(size=z.shape)
    return z[:, 0] if task == "regression" else z.argmax(axis=1)


def exact(task, X, y, weights=None, penalty=1.0):
    if task == "regression":
        return Ridge(penalty, tol=1e-12).fit(X, y, weights)
    model = LogisticRegression(C=1 / penalty, solver="newton-cg", tol=1e-10)
    return model.fit(X, y, weights)


def answers(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


@pytest.fixture
def many_blocks(monkeypatch):
    for module in spool, trainer:
        monkeypatch.setattr(module, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(spool, "_PAGE_BYTES", 500)


def test_all_layers_have_the_same_defaults():
    settings = [kind().get_params() for kind in LAYERS.values()]
    for scaler in None, ss.Preprocessor():
        settings.append(ss.ScaledClassifier(scaler).fit([[0], [1]], [0, 1]).layer_.get_params())
    assert all(one == settings[0] for one in settings)


@for_tasks
@pytest.mark.parametrize(
    "shape",
    [(200, 50), (2000, 12, 0.999), (60, 200), (40, 1500, 0.5)],
    ids=["few rows", "collinear", "wide", "very wide"],
)
def test_fit_and_train_give_scikit_learns_model(task, shape, tmp_path):
    X = features(*shape)
    y, scaled = targets(X, task), StandardScaler().fit_transform(X)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet(path := tmp_path / "rows.parquet")
    theirs = exact(task, scaled, y)
    for ours in LAYERS[task]().fit(scaled, y), ss.train_file(path, "y", task=task).model.layer_:
        assert_allclose(ours.coef_, theirs.coef_, atol=2e-4)
        assert_allclose(answers(ours, scaled), answers(theirs, scaled), atol=2e-4)


@for_tasks
def test_sorted_and_weighted_rows_in_many_blocks_give_the_same_model(task, many_blocks, tmp_path):
    X = features(3000, 4, 0.9)
    order = np.argsort(y := targets(X, task))
    X, y, weights = X[order], y[order], np.linspace(0, 3, 3000).round()
    frame = pd.DataFrame(X).add_prefix("x")
    frame.assign(y=y, w=weights).to_parquet(path := tmp_path / "rows.parquet")
    scaled = StandardScaler().fit_transform(X, sample_weight=weights)
    expected = answers(exact(task, scaled, y, weights), scaled)
    trained = ss.train_file(path, "y", task=task, weight="w").model
    assert_allclose(answers(trained, frame), expected, atol=1e-3)
    assert_allclose(answers(LAYERS[task]().fit(scaled, y, weights), scaled), expected, atol=1e-3)


def test_one_positive_in_a_thousand(many_blocks):
    X = features(20_000, 5)
    y = np.argsort(np.argsort(X[:, 0] + X[:, 1] + np.sin(np.arange(20_000)))) >= 19_980
    theirs = exact("binary", X, y).predict_proba(X)
    ours = ss.SingleLayer().fit(X, y).predict_proba(X)
    assert log_loss(y, ours) == pytest.approx(log_loss(y, theirs), rel=1e-3)


def test_the_tip_is_found_from_the_fare_and_the_total():
    random = np.random.default_rng(0)
    fare, tip = random.lognormal(2.3, 0.7, 5000), 0.3 * random.exponential(size=5000)
    scaled = StandardScaler().fit_transform(X := np.column_stack([fare, fare + tip]))
    theirs = Ridge().fit(scaled, tip).score(scaled, tip)
    assert ss.ScaledRegressor().fit(X, tip).score(X, tip) == pytest.approx(theirs)
    assert theirs > 0.85


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_layer_needs_no_scaling_to_reach_the_optimum(container):
    X, y = datasets.load_breast_cancer(return_X_y=True)
    theirs = LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y)
    assert_allclose(ss.SingleLayer().fit(container(X + 1.7e6), y).coef_, theirs.coef_, atol=1e-4)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
@pytest.mark.parametrize("row", [0, 1000])
def test_a_huge_value_that_fits_the_other_rows_changes_nothing(task, container, row, many_blocks):
    y = targets(X := features(1500, 3), task)
    theirs = exact(task, np.delete(X, row, axis=0), np.delete(y, row))
    X[row, 0] = 1e12
    y[row] = theirs.predict(X[[row]])[0]
    assert_allclose(LAYERS[task]().fit(container(X), y).coef_, theirs.coef_, atol=1e-4)


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_a_huge_value_that_does_not_fit_holds_its_weight_at_0(task):
    y = targets(X := features(300, 3), task)
    X[0, 0] = 1e12
    y[0] = 1 - exact(task, X[1:], y[1:]).predict(X[:1])[0].clip(0, 1)
    expected = np.append(0, exact(task, X[1:, 1:], y[1:]).coef_)
    assert_allclose(LAYERS[task]().fit(X, y).coef_.ravel(), expected, atol=1e-4)


def test_huge_values_that_drown_the_other_rows_are_an_error():
    y = targets(X := features(300, 3), "regression")
    X[0, :2] = 1e12
    with pytest.raises(ss.DataError, match=r"did not reach the optimum.*outliers"):
        ss.LinearRegression().fit(X, y)


def test_without_a_penalty_each_category_gets_the_share_of_its_labels(many_blocks):
    sizes = np.arange(2, 1602) % 9 + 2  # Each category has one positive row.
    codes = np.repeat(np.arange(len(sizes)), sizes)
    X, y = OneHotEncoder().fit_transform(codes[:, None]), np.diff(codes, prepend=-1)
    shares = ss.SingleLayer(l2=0).fit(X, y).predict_proba(X)[:, 1]
    assert_allclose(shares, 1 / sizes[codes], atol=1e-3)


def test_a_softmax_of_two_classes_has_the_penalty_of_one_weight():
    y = targets(X := features(50, 10), "binary")
    ours = ss.SoftmaxRegression().fit(X, y)
    assert_allclose(ours.predict_proba(X), exact("binary", X, y).predict_proba(X), atol=1e-5)


def test_many_classes():
    X, y = features(400, 6, 0.99), np.arange(400) % 40
    X[:, 0] += y / 10
    ours = ss.SoftmaxRegression().fit(X, y)
    assert_allclose(ours.predict_proba(X), exact("multiclass", X, y).predict_proba(X), atol=1e-4)


@for_tasks
def test_a_number_for_l2_counts_for_each_row_and_a_missing_value_as_0(task):
    y = targets(X := features(300, 4), task)
    X[::3] = 0
    theirs = exact(task, X, y, penalty=0.05 * 200)
    gaps = np.where(X == 0, np.nan, X)
    for rows in X, gaps, sparse.csr_array(X), sparse.csr_array(gaps):
        assert_allclose(LAYERS[task](l2=0.05).fit(rows, y).coef_, theirs.coef_, atol=1e-5)


@for_tasks
def test_one_hot_ids_have_no_limit(task, tmp_path, monkeypatch):
    monkeypatch.setattr(onehot, "_MOST_LISTED", 1000)  # As for a million, names are made lazily,
    monkeypatch.setattr(solver, "_MOST_WEIGHTS_IN_PAIRS", 1)  # and few pairs are kept, as float32.
    codes = np.random.default_rng(0).integers([3000] * 5 + [3], size=(6000, 6))
    X = OneHotEncoder().fit_transform(codes)
    frame, y = pd.DataFrame(codes).add_prefix("x").map("c{}".format), targets(X, task)
    frame.assign(y=y).to_csv(path := tmp_path / "rows.csv", index=False)
    encoder = ss.OneHotEncoder(max_categories=None, sparse_output=True)
    ours = ss.train_file(path, "y", task=task, scaler=encoder).model
    assert ours.w.shape[-1] == X.shape[1] > 10_000
    assert_allclose(answers(ours, frame), answers(exact(task, X, y), X), atol=2e-3)


def test_lazy_names_give_the_same_model_and_the_same_file(tmp_path, monkeypatch):
    codes = np.random.default_rng(0).integers(40, size=(300, 2))
    frame = pd.DataFrame(codes).add_prefix("c").map("v{}".format).assign(x=codes[:, 0] / 3)
    frame.assign(y=(y := codes[:, 1] % 2)).to_csv(path := tmp_path / "rows.csv", index=False)
    monkeypatch.setattr(storage, "_LONGEST_PIECE", 7)
    found = []
    for most in 1000, 10:
        monkeypatch.setattr(onehot, "_MOST_LISTED", most)
        result = ss.train_file(path, "y", holdout=0.2, output=(saved := tmp_path / "model.json"))
        model, layer = result.model, result.model.layer_
        assert b"LazyNames" not in pickle.dumps(model)
        found.append([saved.read_text(), json.dumps(model.to_dict()), result.log_loss])
        for one in model, ss.load(saved):
            found[-1] += [
                one.predict_proba(frame).tolist(),
                one.predict_one({"c1": "v3"}, strict=False),
            ]
        found[-1].append(model.partial_fit(frame, y).to_dict())
        layer.learn_one({"new": 1.0}, 1)
        found[-1].append(layer.to_dict())
    assert found[0] == found[1]


def test_the_threads_do_not_change_a_bit(many_blocks):
    y, found = targets(X := features(3000, 4), "multiclass"), []
    for count in 1, None:
        ss.set_threads(count)
        found.append(ss.SoftmaxRegression().fit(X, y).w)
    assert_array_equal(*found)


def test_the_history_leads_to_the_model():
    y = targets(X := features(300, 4), "binary")
    layer = ss.SingleLayer().fit(X, y)
    for w, loss in (layer.w_history[0], layer.losses[0]), (layer.w, layer.losses[-1]):
        z = X @ w + layer.b * w.any()
        assert loss == pytest.approx(log_loss(y, special.expit(z)))
    assert_array_equal(ss.from_dict(layer.to_dict()).w_history[-1], layer.w)


@for_tasks
def test_online_learning_goes_on_from_the_optimum_in_small_steps(task):
    y = targets(X := features(2200, 10), task)
    layer = LAYERS[task]().fit(X[:2000], y[:2000])
    before = layer.w
    assert 0 < np.abs(layer.partial_fit(X[2000:], y[2000:]).w - before).max() < 0.15


def test_without_a_penalty_separable_labels_are_separated():
    y = (X := features(100, 3))[:, 0] > 0
    assert log_loss(y, ss.SingleLayer(l2=0).fit(X, y).predict_proba(X)) < 1e-9


def test_training_that_does_not_get_there_is_an_error(monkeypatch):
    y = targets(X := features(300, 4), "binary")
    before = (layer := ss.SingleLayer().fit(X, y)).w
    monkeypatch.setattr(solver, "_MOST_STEPS", 2)
    with pytest.raises(ss.DataError, match="did not reach the optimum: after 2 steps"):
        layer.fit(X, 1 - y)
    assert_array_equal(layer.w, before)


@pytest.mark.parametrize("value", [np.inf, 1e200])
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_a_value_that_is_too_large_is_named_unless_its_row_weighs_0(value, container, many_blocks):
    y = targets(X := features(3000, 4), "binary")
    X[2345, 2] = value
    with pytest.raises(ss.DataError, match="column 2, row 2345"):
        ss.SingleLayer().fit(container(X), y)
    assert np.isfinite(ss.SingleLayer().fit(container(X), y, np.arange(3000) != 2345).w).all()
