"""Why features are scaled, on the breast cancer data. The figures are from a plain NumPy loop."""

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import streamscale as ss

X, y = load_breast_cancer(return_X_y=True)
TRAIN, TEST, TRAIN_Y, TEST_Y = train_test_split(X, y, stratify=y, test_size=0.2, random_state=42)


def textbook_layer():
    plain = {"optimizer": "sgd", "l2": 0, "average": False, "epochs": 100}
    return ss.SingleLayer(**plain, learning_rate=1.0, init="ones", random_state=42)


def right(model, rows):
    return (model.predict(rows) == TEST_Y).sum()


def test_raw_features_give_huge_swinging_weights():
    layer = textbook_layer().fit(TRAIN, TRAIN_Y)
    assert right(layer, TEST) == 106
    assert layer.w[2:4].tolist() == pytest.approx([23733.84, 5428.60], abs=0.005)
    assert np.diff(layer.w_history[:, 3]).min() < -1000


def test_test_rows_must_be_scaled_by_the_training_statistics():
    scaler = ss.StandardScaler().fit(TRAIN)
    layer = textbook_layer().fit(scaler.transform(TRAIN), TRAIN_Y)
    assert layer.losses[0] == pytest.approx(0.453923001616, abs=1e-11)
    assert right(layer, TEST) == 42
    # With a step of 1 the path is chaotic, so its end depends on rounding.
    assert right(layer, scaler.transform(TEST)) >= 103


def test_the_defaults_do_better():
    assert right(ss.ScaledClassifier().fit(TRAIN, TRAIN_Y), TEST) in (111, 112)
