"""SGD with the default settings comes near scikit-learn's models, and is better than river's."""

import numpy as np
from river import datasets as streams
from river import evaluate, metrics
from sklearn import datasets
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import streamscale as ss


def rmse(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


def test_averaged_weights_are_nearer_to_ridges_than_the_last_ones():
    X, y = datasets.make_regression(400, 10, noise=100, random_state=0)
    exact = make_pipeline(StandardScaler(), Ridge()).fit(X, y).predict(X)
    averaged, last = (
        ss.ScaledRegressor(layer=ss.LinearRegression(average=average)).fit(X, y, epochs=100)
        for average in (True, False)
    )
    assert rmse(averaged, X, exact) < rmse(last, X, exact) / 3


def test_predicting_each_row_before_learning_it_beats_rivers_models():
    classifier = ss.ScaledClassifier(layer=ss.SoftmaxRegression())
    score = evaluate.progressive_val_score
    assert score(streams.ImageSegments(), classifier, metrics.Accuracy()).get() > 0.8255
    assert score(streams.TrumpApproval(), ss.ScaledRegressor(), metrics.MAE()).get() < 1.3145
