import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import streamscale as ss
from streamscale import threads
from tests.models.reference import as_rows, for_models, problem
from tests.scalers.kinds import for_kinds


@pytest.fixture(autouse=True)
def _eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)
    ss.set_threads(None)


@pytest.fixture(scope="module")
def large():
    rows = np.random.default_rng(0).normal(1e9, 1, size=(300_001, 7))
    rows[::1001, 2] = np.nan
    return rows


@for_kinds()
@pytest.mark.parametrize("order", ["C", "F"])
def test_any_thread_count_gives_the_same_bits(kind, order, large):
    rows = np.asarray(large, order=order)
    weights = np.resize([1.0, 0.3, 0.0], len(rows)) if kind.takes_weights else None
    outcomes = []
    for count in (1, 2, 5):
        ss.set_threads(count)
        scaler = kind.make().partial_fit(rows).partial_fit(rows, sample_weight=weights)
        outcomes.append((scaler.to_dict(), hash(scaler.transform(rows).tobytes("A"))))
    assert outcomes[0] == outcomes[1] == outcomes[2]


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_chunk_shared_among_threads_equals_numpy(order, large):
    ss.set_threads(3)
    noise = large - 1e9  # An exact subtraction, after which NumPy is accurate.
    mean, std = (np.array([f(column) for column in noise.T]) for f in (np.nanmean, np.nanstd))
    result = ss.StandardScaler().fit_transform(np.asarray(large, order=order))
    np.testing.assert_allclose(result, (noise - mean) / std, rtol=1e-13, atol=1e-13)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_bad_value_in_another_threads_share_is_found(order, large):
    ss.set_threads(3)
    rows, scaler = large.copy(order), ss.StandardScaler().fit(large[:9])
    rows[299_999, 5] = np.inf
    before = scaler.to_dict()
    for use in (scaler.partial_fit, scaler.transform):
        with pytest.raises(ss.DataError, match="column 5, row 299999"):
            use(rows)
    assert scaler.to_dict() == before


@pytest.mark.parametrize("count", [0, -1, 1.5, True, "2"])
def test_a_bad_thread_count_is_refused(count):
    with pytest.raises(ss.SettingsError, match="thread count"):
        ss.set_threads(count)


def assert_serves_many_threads(serve_row, serve_chunk, X):
    def serve(part):
        return [serve_row(row) for row in as_rows(part)], serve_chunk(part).tolist()

    parts = np.array_split(X, 16)
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(serve, parts))
    assert together == list(map(serve, parts))


@for_kinds()
def test_a_frozen_scaler_serves_many_threads(kind):
    X, _ = problem(4000)
    scaler = kind.make().fit(X).freeze()
    assert_serves_many_threads(scaler.transform_one, scaler.transform, X)


@for_models
def test_a_trained_model_serves_many_threads(make):
    X, y = problem(4000)
    model = make().partial_fit(X, y)
    assert_serves_many_threads(model.predict_proba_one, model.predict_proba, X)


def test_threads_can_each_learn_their_own_scaler_and_merge(large):
    def learn(part):
        return ss.StandardScaler().fit(part)

    parts = np.array_split(large, 3)
    with ThreadPoolExecutor(3) as pool:
        merged = ss.merge(pool.map(learn, parts))
    assert merged.to_dict() == ss.merge(map(learn, parts)).to_dict()


@pytest.mark.parametrize("count", [1, 2])
def test_items_made_in_the_background_keep_their_order_and_their_error(count):
    def items():
        yield from [3, None, 1]
        raise OSError("the disk is gone")

    ss.set_threads(count)
    ready = threads.in_background(items(), is_worth_it=True)
    assert [next(ready) for _ in range(3)] == [3, None, 1]
    with pytest.raises(OSError, match="the disk is gone"):
        next(ready)
