"""Streamed metrics, against scikit-learn's on all rows at once."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn import metrics

from streamscale.metrics.calibration import Calibration
from streamscale.metrics.ranking import Ranking
from streamscale.metrics.regression import RegressionMeter

N_ROWS = 600_000  # Several times as many as a `Ranking` keeps exactly.


def ranked(y, scores, size):
    ranking = Ranking()
    for start in range(0, len(y), size):
        ranking.add(y[start : start + size], scores[start : start + size])
    return ranking.curve()


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 8)), max_size=60), st.integers(1, 9))
def test_few_scores_give_the_exact_areas(rows, size):
    y, scores = map(np.array, zip(*rows, (True, 3), (False, 3), strict=True))
    curve = ranked(y, scores / 8, size)
    assert curve.auc() == pytest.approx(metrics.roc_auc_score(y, scores), rel=1e-13)
    assert curve.average_precision() == pytest.approx(
        metrics.average_precision_score(y, scores), rel=1e-13
    )


@pytest.mark.parametrize(
    ("share", "shape", "is_sorted"),
    [
        pytest.param(0.5, special.expit, False, id="even"),
        pytest.param(0.5, special.expit, True, id="sorted"),
        pytest.param(0.3, lambda z: np.where(abs(z) < 1, z.round(), z), False, id="tied"),
        pytest.param(0.3, lambda z: special.expit(z / 1000 - 30), False, id="crowded"),
        pytest.param(0.001, special.expit, False, id="rare"),
    ],
)
def test_many_scores_give_areas_within_the_stated_errors(share, shape, is_sorted):
    random = np.random.default_rng(0)
    y = random.random(N_ROWS) < share
    scores = shape(random.normal(2.0 * y))
    order = np.argsort(scores) if is_sorted else slice(None)
    curve = ranked(y[order], scores[order], 50_000)
    assert curve.auc() == pytest.approx(metrics.roc_auc_score(y, scores), abs=1e-4)
    assert curve.average_precision() == pytest.approx(
        metrics.average_precision_score(y, scores), abs=1e-3
    )


def test_a_ranking_keeps_a_bounded_part_of_its_scores():
    ranking, random = Ranking(), np.random.default_rng(0)
    tracemalloc.start()
    for _ in range(40):
        ranking.add(random.random(50_000) < 0.5, random.random(50_000))
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 7_000_000  # The scores alone take 16,000,000 bytes.


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_the_errors_of_a_regression_are_exact_at_any_offset(offset):
    truth, predicted = offset + np.random.default_rng(0).normal(size=(2, 1000))
    meter = RegressionMeter(offset + 0.5)
    for part in np.split(np.arange(1000), [1, 1, 300]):
        meter.add(truth[part], predicted[part])
    result, near = meter.result(), (truth - offset, predicted - offset)
    assert (result.rmse**2, result.mae, result.r2, result.baseline_mae) == pytest.approx(
        (
            metrics.mean_squared_error(*near),
            metrics.mean_absolute_error(*near),
            metrics.r2_score(*near),
            np.abs(near[0] - 0.5).mean(),
        ),
        rel=1e-13,
    )


@pytest.mark.parametrize("scale", [1, 0.001])
def test_calibration_has_ten_points_of_equal_size_also_for_a_rare_label(scale):
    random, calibration = np.random.default_rng(0), Calibration()
    said = np.sort(random.random(200_000)) * scale
    came_true = random.random(len(said)) < said / 2
    for part in np.split(random.permutation(len(said)), 4):
        calibration.add(came_true[part], said[part])
    points = calibration.points()
    assert points.predicted == pytest.approx(said.reshape(10, -1).mean(axis=1), rel=0.02)
    assert points.observed == pytest.approx(came_true.reshape(10, -1).mean(axis=1), abs=scale / 10)
    assert (
        (points.lowest < points.predicted / 2) & (points.predicted / 2 < points.highest)
    ).sum() > 7
