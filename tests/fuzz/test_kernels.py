"""Runs each fuzzer in a process of its own, because numba reads its settings only once."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROUNDS = int(os.environ.get("STREAMSCALE_FUZZ_ROUNDS", "1000"))
SEED = int(os.environ.get("STREAMSCALE_FUZZ_SEED", "0"))

MODES = {
    "bounds-checked": {"NUMBA_BOUNDSCHECK": "1"},
    "as-shipped": {"NUMBA_BOUNDSCHECK": "0"},
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("fuzzer", ["csv_kernels", "json_kernel"])
def test_what_a_kernel_accepts_equals_the_oracle(fuzzer, mode):
    process = subprocess.run(
        [sys.executable, "-m", f"tests.fuzz.{fuzzer}", str(ROUNDS), str(SEED)],
        cwd=Path(__file__).parents[2],
        env=os.environ | MODES[mode],
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
