"""Each shortcut in `streamscale.native` gives the same bits as its plain twin."""

import os
import re
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamscale as ss
from tests.conftest import ROOT

SHORTCUTS = ["direct-calls", "no-refcounts", "prefetch", "quick-load", "simd"]
SCRIPT = """
import numpy as np
from scipy import sparse
import streamscale as ss

random = np.random.default_rng(0)
for width in (1, 7, 8, 9, 100, 30):
    X, y = random.normal(size=(200, width)), random.random(200) < 0.5
    X[random.random(X.shape) < 0.1], X[random.random(X.shape) < 0.1] = np.nan, 0.0
    for settings in ({}, {"l2": 0.1}, {"optimizer": "sgd", "l2": 0.1}):
        layer = ss.SingleLayer(**settings).fit(X, y, epochs=2)
        print(layer.partial_fit(sparse.csr_array(X), y).w.tolist())
        print(layer.w.tolist(), layer.b, layer.losses, layer.decision_function(X).tolist())
scaler = ss.StandardScaler()
for row in X.tolist():
    scaler.learn_one(dict(enumerate(row)))
    print(scaler.transform_one(dict(enumerate(row))))
"""


def printed_without(shortcuts):
    environment = os.environ | {"STREAMSCALE_PLAIN": ",".join(shortcuts)}
    return subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, cwd=ROOT)


def test_every_switch_is_listed_here():
    source = "".join(path.read_text() for path in (ROOT / "streamscale").rglob("*.py"))
    assert sorted(set(re.findall(r'is_on\("([\w-]+)"\)', source))) == SHORTCUTS


@pytest.mark.slow
def test_the_compilers_shortcuts_change_no_bit():
    plain = printed_without(SHORTCUTS)
    assert plain.count(b"\n") == 236
    # By the last run at the latest, each side loads its kernels from the cache in its own way.
    assert [printed_without(names) for names in ([], [], SHORTCUTS)] == [plain] * 3


FLOATS = st.floats(-1e6, 1e6)
VALUES = st.one_of(
    FLOATS,
    st.sampled_from([None, np.nan, True, np.bool_(False), np.uint8(3), Decimal("2.5"), -1, -1.0]),
    FLOATS.map(np.float32),
    st.integers(-(2**70), 2**70),
)


@given(st.lists(st.dictionaries(st.sampled_from(["a", "b", 3, "id"]), VALUES), max_size=8))
def test_dicts_are_read_and_written_as_in_plain_python(rows):
    scaler = ss.StandardScaler(columns=["a", "b", 3]).fit([{"a": 1, "b": 5, 3: 0}, {"a": 4, 3: 8}])
    for row in rows + rows:
        fast = scaler.transform_one(row)
        plan = scaler.state.plans.last[False]
        numbers = [np.nan if row[name] is None else float(row[name]) for name in plan.names]
        if plan.read(row):
            np.testing.assert_array_equal(plan.values, numbers)
        assert repr(fast) == repr(scaler.state.function().transform_one(row))
