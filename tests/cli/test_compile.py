"""`streamscale compile`, and what a command does and says when it has to compile."""

import contextlib
import os
import subprocess
import sys

import pytest

from streamscale.native import cache
from tests.files.support import labelled

pytestmark = pytest.mark.slow

# It runs commands, and prints each kernel that they asked the cache for, with its types.
KERNELS_OF = """
import shlex, sys
from streamscale.cli.run import run
from streamscale.native import cache, startup

def load_overload(self, signature, context, load=cache.KernelCache.load_overload):
    print("kernel", self._name, signature)
    return load(self, signature, context)

cache.KernelCache.load_overload = load_overload
startup.always_compile()
assert not any(run(shlex.split(line)) for line in sys.argv[1:])
"""


def kernels_of(*lines):
    printed = subprocess.check_output([sys.executable, "-c", KERNELS_OF, *lines], text=True)
    return {line for line in printed.splitlines() if line.startswith("kernel")}


def test_the_common_commands_need_no_kernel_that_compile_leaves_out():
    table = labelled(30_000).assign(town=["Graz", "Linz", None] * 10_000)
    table.to_csv("data.csv", index=False)
    table.to_json("data.jsonl", orient="records", lines=True)
    table.to_parquet("data.parquet")
    compiled = kernels_of("compile")
    needed = kernels_of(
        *(f"scale data.{kind} -o scaled.{kind}" for kind in ("csv", "jsonl", "parquet")),
        "fit data.csv --method robust -o robust.json",
        "fit data.csv --method power:a --method quantile:b --method onehot -o prep.json",
        "transform prep.json data.csv -o scaled.csv",
        "merge robust.json robust.json -o merged.json",
        "show prep.json",
        "drift prep.json data.csv",
        "train data.csv --target label --holdout 0.2 -o model.json",
        "train data.csv --target a --task regression --method onehot -o model.json",
        "evaluate model.json data.csv",
        "predict model.json data.csv -o predictions.csv",
    )
    assert len(needed) > 15
    assert needed - compiled == set()


def test_compile_fails_where_it_could_keep_nothing(command, monkeypatch):
    monkeypatch.setattr(cache.KernelCache, "cache_path", None)
    assert "NUMBA_CACHE_DIR" in command("compile", status=1).err


def notes_of_a_fit(path, cache_folder, on_terminal):
    reading, writing = os.openpty() if on_terminal else os.pipe()
    line = [sys.executable, "-m", "streamscale", "fit", path, "-o", "scaler.json"]
    environment, notes = os.environ | {"NUMBA_CACHE_DIR": str(cache_folder)}, b""
    with subprocess.Popen(line, stderr=writing, env=environment) as process:
        os.close(writing)
        with contextlib.suppress(OSError):  # The end of a terminal's output is an error.
            while more := os.read(reading, 4096):
                notes += more
    os.close(reading)
    assert process.returncode == 0
    return notes.decode()


def test_a_fit_that_compiles_says_so_once_and_only_on_a_terminal(tmp_path):
    labelled(40_000).to_parquet(path := tmp_path / "large.parquet")
    assert notes_of_a_fit(path, tmp_path / "first", True).count("Compiling") == 1
    assert "Compiling" not in notes_of_a_fit(path, tmp_path / "first", True)
    assert "Compiling" not in notes_of_a_fit(path, tmp_path / "second", False)


@pytest.mark.parametrize("words", ["fit", "train --target diagnosis --holdout 0.2"])
def test_a_first_job_on_a_small_file_compiles_nothing(words, cancer_csv, tmp_path):
    line = [sys.executable, "-m", "streamscale", *words.split(), cancer_csv, "-o", "saved.json"]
    subprocess.run(line, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}, check=True)
    assert not list(tmp_path.rglob("*.nbc"))
