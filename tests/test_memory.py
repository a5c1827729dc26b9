"""Memory, and so the work of copying it, follows the values seen."""

import subprocess
import sys

import numpy as np
import pytest

import streamscale as ss
from tests.conftest import ROOT
from tests.inputs.memory import peak_bytes

WIDE = """
import sys
import numpy as np
import streamscale as ss

X = np.random.default_rng(0).normal(size=(300, 20_000))
scaler = ss.RobustScaler()
for chunk in np.array_split(X, int(sys.argv[1])):
    scaler.partial_fit(chunk)
assert np.allclose(scaler.center_[::1000], np.median(X[:, ::1000], axis=0))
print([line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")][0])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
@pytest.mark.parametrize("chunks", [1, 3, 300])
def test_a_robust_scaler_of_many_short_columns_stays_small(chunks):
    kilobytes = subprocess.check_output([sys.executable, "-c", WIDE, str(chunks)], cwd=ROOT)
    assert int(kilobytes) * 1024 < 600e6


def test_a_models_small_chunk_does_not_copy_its_scalers_window():
    X, y = np.random.default_rng(0).normal(size=(10, 3)), np.arange(10) % 2
    model = ss.ScaledClassifier(ss.StandardScaler(window_size=1_000_000))
    assert peak_bytes(lambda rows: model.partial_fit(rows, y), X) < 100_000  # The window has 32 MB.


@pytest.mark.parametrize("make", [ss.SingleLayer, ss.ScaledClassifier])
def test_a_row_with_a_new_feature_does_not_copy_a_wide_model(make):
    model = make().partial_fit([dict.fromkeys(range(50_000), 1.0)] * 5, [0, 1, 0, 1, 0])
    names = iter(range(50_000, 50_010))
    assert peak_bytes(lambda _: model.learn_one({next(names): 1.0}, 1), None) < 50_000
