"""`learn_transform` scales each row by the rows up to it, and by no later one."""

import copy
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import streamscale as ss
from tests.kinds import CONTAINERS, NUMBERS, assert_same, table
from tests.scalers.kinds import KINDS
from tests.scalers.streams import MEMORIES, VALUES, Memory, readings, values_in

NAN = np.nan
each_memory = pytest.mark.parametrize("memory", MEMORIES, ids=repr)
each_side = pytest.mark.parametrize("closed", ["right", "left"])
few_examples = settings(max_examples=settings().max_examples // 5, phases=[Phase.generate])


@pytest.mark.parametrize(
    ("window_size", "closed", "expected"),
    [
        (None, "right", [NAN, 1, 1.224745, 1.697056]),
        (None, "left", [NAN, NAN, 3, 9.797959]),
        (2, "right", [NAN, 1, 1, 1]),
    ],
)
def test_four_numbers_by_hand(window_size, closed, expected):
    scaler = ss.StandardScaler(window_size=window_size)
    result = scaler.learn_transform([[1], [2], [3], [10]], closed=closed)
    assert_allclose(np.ravel(result), expected, atol=1e-6)


@each_memory
@few_examples
@given(seed=st.integers(1, 2**32), random=st.randoms(use_true_random=True))
def test_results_equal_exact_arithmetic_however_the_stream_is_cut(memory, seed, random):
    for closed, offset in [("right", 1e12), ("left", random.choice([0.0, 1e12]))]:
        is_late, gaps = memory.takes_late_rows and seed % 2, random.choice([0, 0.2, 0.5])
        rows = readings(30, seed, offset=offset, gaps=gaps, is_late=is_late)
        options = {"closed": closed, "min_periods": random.choice([1, 2, 3])}
        whole = values_in(memory.make().learn_transform(rows, **options))
        assert_allclose(whole, memory.expected(rows, **options), rtol=1e-12, atol=1e-12)

        scaler, results = memory.make(), []
        while len(results) < len(rows):
            chunk = rows[len(results) :][: random.choice([1, 2, 7])]
            if random.random() < 0.5:
                results += [scaler.learn_transform(row, **options) for row in chunk]
            else:
                results += scaler.learn_transform(chunk, **options)
            if random.random() < 0.3:
                scaler = ss.from_dict(json.loads(json.dumps(scaler.to_dict())))
        assert_array_equal(values_in(results), whole)


@each_memory
@few_examples
@given(
    seed=st.integers(1, 2**32), cut=st.integers(1, 39), closed=st.sampled_from(["left", "right"])
)
def test_changing_later_rows_changes_no_earlier_result(memory, seed, cut, closed):
    rows = readings(40, seed, gaps=0.1)
    later = [row | {"a": row["ts"] % 7 * 1e9, "ts": row["ts"] + 100} for row in rows[cut:]]
    usual, changed = (
        values_in(memory.make().learn_transform(stream, closed=closed))
        for stream in (rows, rows[:cut] + later)
    )
    assert_array_equal(changed[:cut], usual[:cut])


@each_memory
def test_a_long_chunk_gives_the_bits_of_short_ones_and_learns_what_fit_does(memory):
    frame, long, short = pd.DataFrame(readings(1500, gaps=0.1)), memory.make(), memory.make()
    parts = [short.learn_transform(frame[start : start + 100]) for start in range(0, 1500, 100)]
    pd.testing.assert_frame_equal(long.learn_transform(frame), pd.concat(parts), check_exact=True)
    assert_allclose(long.summary(), memory.make().fit(frame).summary(), rtol=1e-12, atol=1e-14)


@each_side
@pytest.mark.parametrize(
    "forgetting", [{}, {"window_size": 6}, {"window_size": "20s"}, {"halflife": 5}], ids=str
)
def test_pandas_agrees_by_group(forgetting, closed):
    memory, frame = Memory(**forgetting, by_group=True), pd.DataFrame(readings(400, gaps=0.1))
    # For a time that ties, pandas' result depends on its version.
    frame["ts"] = pd.to_datetime(frame["ts"] + frame.index, unit="s")

    def by_pandas(group):
        x = group.set_index("ts")[VALUES]
        if memory.window_size:
            window = x.rolling(memory.window_size, min_periods=3, closed=closed)
            return ((x - window.mean()) / window.std(ddof=0)).set_index(group.index)
        window = x.ewm(halflife=5, min_periods=3) if memory.halflife else x.expanding(3)
        std = window.var(bias=True) ** 0.5 if memory.halflife else window.std(ddof=0)
        lag = int(closed == "left")
        return ((x - window.mean().shift(lag)) / std.shift(lag)).set_index(group.index)

    expected = pd.concat(by_pandas(group) for _, group in frame.groupby("device")).sort_index()
    result = memory.make().learn_transform(frame, closed=closed, min_periods=3)
    assert_allclose(result[VALUES], expected, rtol=1e-9, atol=1e-9)
    assert result[["device", "ts"]].equals(frame[["device", "ts"]])


@each_side
@pytest.mark.parametrize("kind", KINDS, ids=repr)
def test_every_scaler_gives_what_a_fit_on_the_rows_so_far_would(kind, closed):
    X = np.random.default_rng(0).normal(3, 2, (10, 2))
    X[[0, 5], [1, 0]] = NAN
    expected = np.full(X.shape, NAN)
    for index in range(3, len(X)):
        past = X[: index + (closed == "right")]
        is_enough = np.isfinite(past).sum(axis=0) >= 4
        expected[index] = np.where(is_enough, kind.expected(past, X[index, None])[0], NAN)
    result = kind.make().learn_transform(X, closed=closed, min_periods=4)
    assert_allclose(result, expected, rtol=1e-12, atol=1e-12)


@each_side
@pytest.mark.parametrize("make", [ss.RobustScaler, ss.PowerTransformer])
def test_each_group_gets_what_a_scaler_of_its_own_would_give(make, closed):
    frame = pd.DataFrame(readings(14, gaps=0.1))
    grouped = ss.GroupedScaler(make(), by="device", columns=VALUES)
    alone = [
        make(columns=VALUES).learn_transform(group, closed=closed)
        for _, group in frame.groupby("device")
    ]
    assert_same(grouped.learn_transform(frame, closed=closed), pd.concat(alone).sort_index())


def test_the_scalers_settings_apply():
    scaler = ss.StandardScaler(ddof=1, clip=1.2, impute=True, na=-999)
    result = scaler.learn_transform([[1], [3], [-999], [2], [100]])
    assert_allclose(np.ravel(result), [NAN, 0.5**0.5, 0, 0, 1.2])


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("by", [None, "machine"])
def test_what_goes_in_comes_out_and_is_not_modified(container, by):
    (wrap, unwrap), expected = CONTAINERS[container], table()
    for _, group in expected.groupby(by or (lambda _: 0), dropna=False):
        past = group[NUMBERS].expanding(2)
        expected.loc[group.index, NUMBERS] = (group[NUMBERS] - past.mean()) / past.std(ddof=0)
    scaler = ss.GroupedScaler(by=by) if by else ss.StandardScaler()
    result = scaler.set_params(columns=NUMBERS).learn_transform(data := wrap(table()))
    assert type(result) is type(data)
    assert_same(unwrap(result), expected)
    assert_same(unwrap(data), table())
    if container == "pandas":
        result.loc[0, NUMBERS] = 0.0  # A frame over a read-only array would refuse this.


@pytest.mark.parametrize("shape", [(12, 2), (3, 4, 2)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_an_array_keeps_its_shape_and_type_and_the_result_is_writable(shape, dtype):
    X = (np.arange(24, dtype=dtype) ** 2).reshape(shape)
    flat, before = pd.DataFrame(X.reshape(12, 2), dtype=float), X.copy()
    result = ss.StandardScaler().learn_transform(X)
    assert (result.shape, result.dtype, result.flags.writeable) == (shape, dtype, True)
    expected = (flat - flat.expanding(2).mean()) / flat.expanding(2).std(ddof=0)
    assert_allclose(result.reshape(12, 2), expected, rtol=10 * np.finfo(dtype).eps)
    assert_array_equal(X, before)


def test_an_array_may_hold_the_key():
    X = np.array([[1.0, 7], [5, 8], [3, 7], [4, 8]])
    result = ss.GroupedScaler(by=1).learn_transform(X)
    assert_array_equal(result, [[NAN, 7], [NAN, 8], [1, 7], [-1, 8]])
    assert result.flags.writeable


def test_a_dict_lacks_a_missing_result_and_is_not_modified():
    scaler, rows = ss.GroupedScaler(by="k"), [{"k": "p", "x": x} for x in (1, 3, None, 2)]
    before = copy.deepcopy(rows)
    results = list(map(scaler.learn_transform, rows))
    assert results == [{"k": "p"}, {"k": "p", "x": 1}, {"k": "p"}, {"k": "p", "x": 0}]
    assert rows == before


@pytest.mark.parametrize("memory", [MEMORIES[4], MEMORIES[8]], ids=repr)
def test_dicts_with_as_many_keys_but_other_ones_get_their_own_results(memory):
    rows = readings(12)
    for index, row in enumerate(rows[2:]):
        del row[VALUES[index % 2]]
    scaler = memory.make()
    results = [scaler.learn_transform(row) for row in rows]
    assert_allclose(values_in(results), memory.expected(rows), rtol=1e-12, atol=1e-12)


def test_a_frozen_scaler_only_transforms():
    scaler = ss.StandardScaler().fit([{"x": 0}, {"x": 2}]).freeze()
    before = scaler.to_dict()
    assert scaler.learn_transform({"x": 5}) == {"x": 4}
    assert scaler.learn_transform([{"x": 5}, {"x": 9}]) == [{"x": 4}, {"x": 8}]
    assert scaler.to_dict() == before


def test_an_empty_chunk_comes_back_and_teaches_nothing():
    scaler = ss.StandardScaler(columns=NUMBERS)
    assert list(scaler.learn_transform(table()[:0])) == list(table())
    assert scaler.to_dict() == scaler.clone().to_dict()


@pytest.mark.parametrize(
    "unfitted",
    [*(memory.make() for memory in MEMORIES[::2]), ss.PowerTransformer(columns=VALUES)],
    ids=repr,
)
def test_a_refused_value_names_its_place_and_changes_nothing(unfitted):
    rows = readings(20)
    scaler, calm = (unfitted.clone().partial_fit(rows[:10]) for _ in range(2))
    for value in (np.inf, "high"):
        bad = rows[17] | {"b": value, "device": "new"}
        with pytest.raises(ss.DataError, match="column 'b', row 7"):
            scaler.learn_transform([*rows[10:17], bad])
        with pytest.raises(ss.DataError, match="column 'b'"):
            scaler.learn_transform(bad)
        assert scaler.to_dict() == calm.to_dict()
    results = (values_in(one.learn_transform(rows[10:])) for one in (scaler, calm))
    assert_array_equal(*results)


def test_a_result_past_float64_is_refused():
    scaler = ss.StandardScaler().fit([[0], [1e-150]])
    with pytest.raises(ss.DataError, match="row 1"):
        scaler.learn_transform([[0], [1e160]], closed="left")
    assert scaler.n_samples_seen_ == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"closed": "both"}, "closed must be one of 'right'"),
        ({"min_periods": 0}, "at least 1"),
        ({"min_periods": True}, "whole number"),
        ({"min_periods": 4}, "raise window_size, or lower min_periods"),
    ],
)
@pytest.mark.parametrize("X", [{"x": 1}, [[1]]], ids=["dict", "chunk"])
def test_bad_arguments_are_refused(options, message, X):
    with pytest.raises(ss.SettingsError, match=message):
        ss.StandardScaler(window_size=3).learn_transform(X, **options)
