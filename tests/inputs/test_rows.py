from collections import OrderedDict, defaultdict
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


@pytest.mark.xfail(strict=True, reason="rows take anything that has __float__")
@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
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
