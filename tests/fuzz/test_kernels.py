"""Runs each fuzzer in a process of its own, because numba reads its settings only once."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

MODES = {"bounds-checked": {"NUMBA_BOUNDSCHECK": "1"}, "as-shipped": {}}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("fuzzer", ["csv_kernels", "json_kernel", "writing_kernels"])
def test_what_a_kernel_accepts_equals_the_oracle(fuzzer, mode, pytestconfig):
    arguments = [str(pytestconfig.getoption(flag)) for flag in ("--fuzz-rounds", "--fuzz-seed")]
    process = subprocess.run(
        [sys.executable, "-m", f"tests.fuzz.{fuzzer}", *arguments],
        cwd=Path(__file__).parents[2],
        env=os.environ | MODES[mode],
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
