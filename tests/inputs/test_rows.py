import sys
from collections import OrderedDict, defaultdict
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest

import streamscale as ss
from tests.exact import Column, assert_exact
from tests.inputs.memory import peak_bytes
from tests.models.reference import for_models

LOOKALIKES = [np.datetime64(5, "ns"), np.timedelta64(5, "ns"), np.complex128(1j), np.array("7")]
for_lookalikes = pytest.mark.parametrize("value", LOOKALIKES, ids=repr)


@for_lookalikes
def test_a_frame_refuses_what_only_converts_to_a_float(value):
    frame = pd.DataFrame({"a": [None]})
    frame["a"] = pd.Series(np.fromiter([value], dtype=object), dtype=object)
    with pytest.raises(ss.DataError, match="not a number"):
        ss.StandardScaler().fit(frame)


@for_lookalikes
@pytest.mark.parametrize("method", ["learn_one", "partial_fit"])
def test_a_row_refuses_what_only_converts_to_a_float(method, value):
    with pytest.raises(ss.DataError, match="not a number"):
        getattr(ss.StandardScaler(), method)({"a": value})


@pytest.mark.parametrize("wrap", [OrderedDict, MappingProxyType, lambda x: defaultdict(float, x)])
def test_any_mapping_is_a_row_and_invents_no_values(wrap):
    rows = [wrap({"a": 1, "b": 2}), wrap({"a": 3})]
    one_by_one = ss.StandardScaler()
    for row in rows:
        one_by_one.learn_one(row)
    for scaler in (one_by_one, ss.StandardScaler().fit(rows)):
        assert_exact(scaler, [Column([1, 3]), Column([2, np.nan])])
        assert scaler.transform_one(rows[1]) == {"a": 1.0}
    assert list(rows[1]) == ["a"]


@pytest.mark.parametrize("row", [[0, 1], (0, 1), np.arange(2), None, "ab"], ids=repr)
def test_what_is_no_mapping_is_refused_as_a_row(row):
    scaler = ss.StandardScaler().fit([{"a": 1, "b": 2}])
    for use in (scaler.learn_one, scaler.transform_one):
        with pytest.raises(ss.DataError, match="must be a dict"):
            use(row)


def test_rows_of_ever_new_shapes_stay_exact():
    random = np.random.default_rng(0)
    rows = [
        {key: 1e15 + random.normal() for key in random.permutation(12)[:4].tolist()}
        for _ in range(600)
    ]
    scaler = ss.StandardScaler()
    for row in rows:
        scaler.learn_one(row)
    names = scaler.feature_names_in_
    assert_exact(scaler, [Column([row.get(name, np.nan) for row in rows]) for name in names])


@pytest.mark.parametrize(
    "value", [True, -1, -1.0, np.float32(0.1), np.int64(-1), np.int16(7), Decimal("2.5"), 2**70]
)
def test_every_kind_of_number_counts_by_its_value(value):
    rows = [{"a": 3.0}, {"a": value}, {"a": None}]
    one_by_one = ss.StandardScaler()
    for row in rows:
        one_by_one.learn_one(row)
    for scaler in (one_by_one, ss.StandardScaler().fit(rows)):
        assert_exact(scaler, [Column([3, float(value), np.nan])])


def test_a_whole_number_past_float64_is_refused():
    scaler = ss.StandardScaler()
    scaler.learn_one({"a": 1})
    for use in (scaler.learn_one, scaler.partial_fit, scaler.transform_one):
        with pytest.raises(ss.DataError, match=r"'a'.*too large"):
            use({"a": 10**400})


def test_rows_of_one_size_with_other_keys_are_told_apart():
    scaler = ss.StandardScaler(columns=["a", "b"])
    for row in [{"a": 1, "id": "x"}, {"a": 3, "b": 5}, {"id": "y", "b": 7}, {"b": 6, "z": 0}]:
        scaler.learn_one(row)
    assert scaler.mean_.tolist() == [2, 6]
    assert scaler.transform_one({"a": 3, "id": "x"}) == {"a": 1, "id": "x"}
    assert scaler.transform_one({"b": 6, "a": 3}) == {"b": 0, "a": 1}


def test_rows_leave_no_references_behind():
    key, value, scaler = "".join("key"), float("1.5"), ss.StandardScaler()
    row = {key: value, "gap": None}

    def counts_after(rounds):
        for _ in range(rounds):
            scaler.partial_fit([row]).learn_one(row)
            scaled = scaler.transform_one(row)
        return [sys.getrefcount(item) for item in (key, value, row, scaled[key])]

    assert counts_after(3) == counts_after(50)
    assert counts_after(1)[-1] < counts_after(1)[1]


WIDE = dict.fromkeys(range(50_000), 1.0)
NARROW = [{key: 2.0, key + 1: 3.0} for key in range(5)]


def test_a_scalers_memory_for_a_row_follows_that_rows_keys():
    scaler = ss.StandardScaler().fit([WIDE])
    for use in (scaler.learn_one, scaler.transform_one):
        assert peak_bytes(lambda rows, use=use: list(map(use, rows)), NARROW) < len(WIDE)


@for_models
def test_a_models_memory_for_a_prediction_follows_that_rows_keys(make):
    model = make().partial_fit([WIDE, WIDE], [0, 1])
    assert peak_bytes(lambda rows: list(map(model.predict_one, rows)), NARROW) < len(WIDE)


def test_a_list_of_masked_rows_keeps_its_gaps():
    scaler = ss.StandardScaler().fit(list(np.ma.masked_equal([[1, -999], [3, 4]], -999)))
    assert (scaler.mean_.tolist(), scaler.n_missing_.tolist()) == ([2, 4], [0, 1])


def test_the_order_of_a_dicts_keys_is_never_taken_for_positions():
    scaler, row = ss.StandardScaler().fit([[1, 10], [3, 30]]), {"b": 10, "a": 1}
    model = ss.ScaledClassifier(scaler)
    for call in (scaler.transform, scaler.partial_fit, lambda x: model.learn_one(x, True)):
        with pytest.raises(ss.DataError, match="without names, so it cannot match 'b', 'a'"):
            call(row)


@for_models
@pytest.mark.parametrize("rows", [[{"a": 1}, {"a": 3}], [[1], [3]]], ids=["dicts", "lists"])
def test_an_empty_list_of_rows_gives_an_empty_result(make, rows):
    assert ss.StandardScaler().fit(rows).transform([]) == []
    assert make().fit(rows, [0, 1]).predict_proba([]).shape == (0, 2)
