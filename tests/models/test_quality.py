"""With default settings, the models are as good as scikit-learn's and better than river's."""

import numpy as np
import pandas as pd
import pytest
from river import datasets as streams
from river import evaluate, metrics
from sklearn import datasets
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import streamscale as ss


def split(X, y):
    """Hold out every fifth row."""
    is_held = np.arange(len(y)) % 5 == 4
    return (X[~is_held], y[~is_held]), (X[is_held], y[is_held])


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.mark.parametrize("load", [datasets.load_iris, datasets.load_wine])
def test_many_classes_match_logistic_regression(load):
    train, (X, y) = split(*load(return_X_y=True))  # Both sets are sorted by their labels.
    ours = ss.ScaledClassifier(layer=ss.SoftmaxRegression()).fit(*train)
    theirs = make_pipeline(StandardScaler(), LogisticRegression()).fit(*train)
    assert (ours.predict(X) == y).sum() >= (theirs.predict(X) == y).sum() - 1
    assert log_loss(y, ours.predict_proba(X)) <= 1.02 * log_loss(y, theirs.predict_proba(X))


@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_regression_matches_ridge(is_sorted):
    (X, y), test = split(*datasets.load_diabetes(return_X_y=True, scaled=False))
    order = np.argsort(y) if is_sorted else slice(None)
    ours = ss.ScaledRegressor().fit(X[order], y[order])
    assert rmse(ours, *test) <= 1.02 * rmse(
        make_pipeline(StandardScaler(), Ridge()).fit(X, y), *test
    )


def test_averaged_weights_are_nearer_to_ridges_than_the_last_ones():
    X, y = datasets.make_regression(400, 10, noise=100, random_state=0)
    exact = make_pipeline(StandardScaler(), Ridge()).fit(X, y).predict(X)
    averaged, last = (
        ss.ScaledRegressor(layer=ss.LinearRegression(average=average)).fit(X, y, epochs=100)
        for average in (True, False)
    )
    assert rmse(averaged, X, exact) < rmse(last, X, exact) / 3


def test_many_categories_and_few_rows_do_not_overfit():
    random = np.random.default_rng(0)
    codes, size = random.integers(40, size=(6000, 5)), random.normal(size=6000)
    z = size + 0.4 * random.normal(size=(5, 40))[np.arange(5), codes].sum(axis=1)
    frame = pd.DataFrame(codes, columns=list("abcde")).map("c{}".format).assign(size=size)
    y = random.random(6000) < 1 / (1 + np.exp(-z))

    def loss_of(model):
        return log_loss(y[1000:], model.fit(frame[:1000], y[:1000]).predict_proba(frame[1000:]))

    columns = make_column_transformer(
        (OneHotEncoder(), list("abcde")), (StandardScaler(), ["size"])
    )
    theirs = loss_of(make_pipeline(columns, LogisticRegression()))
    assert loss_of(ss.ScaledClassifier(ss.Preprocessor())) <= 1.02 * theirs
    assert loss_of(ss.ScaledClassifier(ss.Preprocessor(), ss.SingleLayer())) > 1.1 * theirs


def test_predicting_each_row_before_learning_it_beats_rivers_models():
    classifier = ss.ScaledClassifier(layer=ss.SoftmaxRegression())
    score = evaluate.progressive_val_score
    assert score(streams.ImageSegments(), classifier, metrics.Accuracy()).get() > 0.8255
    assert score(streams.TrumpApproval(), ss.ScaledRegressor(), metrics.MAE()).get() < 1.3145
