import subprocess
import sys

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
