"""The kernel cache follows all of the source, and no fault of its files stops a program."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import streamscale as ss

pytestmark = pytest.mark.slow

# It prints a result, and how many functions numba had to compile for it.
SCRIPT = """
import streamscale as ss
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    scaler = ss.StandardScaler().fit([[1.0]]).partial_fit([[3.0]])
print(scaler.mean_[0], len(compiled.buffer))
"""


@pytest.fixture
def install(tmp_path):
    package = tmp_path / "streamscale"
    shutil.copytree(Path(ss.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path


def run(folder, script=SCRIPT, **variables):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")} | variables
    environment["NUMBA_OPT"] = "0"  # These tests compile often, and run hardly anything.
    command = [sys.executable, "-c", script]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def mean_and_whether_compiled(folder, script=SCRIPT):
    process = run(folder, script)
    assert (process.returncode, process.stderr) == (0, "")
    mean, compiled = process.stdout.split()
    return float(mean), compiled != "0"


def test_a_change_to_a_helper_in_another_file_takes_effect(install):
    assert mean_and_whether_compiled(install) == (2.0, True)
    assert mean_and_whether_compiled(install) == (2.0, False)
    files = sorted((install / "cache").rglob("*"))
    source = install / "streamscale" / "stats" / "welford.py"
    source.write_text(
        source.read_text().replace("step = share * delta", "step = 2 * share * delta")
    )
    assert mean_and_whether_compiled(install) == (3.0, True)
    assert sorted((install / "cache").rglob("*")) == files  # An upgrade leaves no old files behind.


def test_a_damaged_file_is_compiled_again_and_replaced(install):
    mean_and_whether_compiled(install)
    wholes = {file: file.read_bytes() for file in (install / "cache").rglob("*.nbc")}
    for damage in (lambda b: b"", lambda b: b[:-1000], lambda b: b[:9000] + b"?" * 64 + b[9064:]):
        for file, whole in wholes.items():
            file.write_bytes(damage(whole))
        assert mean_and_whether_compiled(install) == (2.0, True)
    assert mean_and_whether_compiled(install) == (2.0, False)


def test_a_file_that_cannot_be_written_whole_does_no_harm(install):
    # Python would cut its own .pyc files short too, and could not import them again.
    limited = "import resource, sys; sys.dont_write_bytecode = True\n"
    limited += "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))" + SCRIPT
    assert mean_and_whether_compiled(install, limited) == (2.0, True)
    assert {file.stat().st_size for file in (install / "cache").rglob("*.nbc")} == {4096}
    assert mean_and_whether_compiled(install) == (2.0, True)


def test_a_formula_from_outside_the_package_is_never_cached(install):
    script = """
from typing import NamedTuple
from streamscale.scalers.base import Scaler
from streamscale.scalers.formula import AffineStep
from streamscale.stats.moments import RunningMoments

class Formula(NamedTuple):
    def scale(self, column):
        return DIVISOR

class Mine(Scaler):
    def _step(self):
        return AffineStep(RunningMoments(), Formula())
    def __init__(self, columns=None, impute=False):
        self.columns, self.impute = columns, impute

print(Mine().fit([[8.0]]).transform([[8.0]]).item())
"""
    printed = [run(install, script.replace("DIVISOR", n)).stdout for n in ("2.0", "4.0")]
    assert printed == ["4.0\n", "2.0\n"]


def test_a_switched_off_compiler_is_named(install, cancer_csv):
    script = "import sys; from streamscale.cli import main; sys.argv[1:] = {}; main()"
    arguments = ["fit", str(cancer_csv), "-o", "scaler.json"]
    process = run(install, script.format(arguments), NUMBA_DISABLE_JIT="1")
    assert process.returncode == 2
    assert process.stderr.startswith("Error: streamscale needs numba's compiler")
    assert "unset" in process.stderr
    assert "NUMBA_DISABLE_JIT" in run(install, NUMBA_DISABLE_JIT="1").stderr.splitlines()[-1]


def test_a_filled_cache_serves_a_user_who_cannot_write_to_it(install):
    # Permissions would not stop root, so this says directly that no folder can be written.
    reader = "from streamscale.native.cache import KernelCache; KernelCache.cache_path = None"
    assert mean_and_whether_compiled(install) == (2.0, True)
    assert mean_and_whether_compiled(install, reader + SCRIPT) == (2.0, False)
