import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import streamscale as ss

HEAVY = {"numba", "pandas", "pyarrow", "polars", "sklearn"}


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}


@pytest.mark.parametrize(
    "arguments", [("-c", "import streamscale"), ("-m", "streamscale", "--help")], ids=" ".join
)
def test_starting_loads_nothing_heavy(arguments):
    modules = imported_by(*arguments)
    assert "streamscale" in modules
    assert not modules & HEAVY


def test_training_does_not_need_scikit_learn():
    script = (
        "import streamscale as ss; ss.ScaledClassifier().fit([[0], [1]], [0, 1]).predict([[1]])"
    )
    modules = imported_by("-c", script)
    assert "numba" in modules
    assert "sklearn" not in modules


@pytest.mark.parametrize("name", ss.__all__)
def test_every_public_name_exists_and_has_a_docstring(name):
    assert getattr(ss, name).__doc__


def test_an_unknown_name_is_an_attribute_error():
    assert not hasattr(ss, "Scaler")


def test_an_install_where_nothing_can_be_cached_still_runs(tmp_path):
    # Files in place of the cache folders stop root too, as permissions would not.
    package = tmp_path / "streamscale"
    shutil.copytree(Path(ss.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for marker in list(package.rglob("__init__.py")):
        marker.with_name("__pycache__").touch()
    blocked = str(package / "__pycache__" / "cache")
    places = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], blocked)
    script = (
        "import streamscale as ss; print(ss.StandardScaler().fit([[1], [3]]).mean_, ss.__file__)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | places, text=True
    )
    assert printed == f"[2.] {package / '__init__.py'}\n"
