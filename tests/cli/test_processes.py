"""What only a real process shows: pipes, signals, a full disk and a terminal."""

import contextlib
import gzip
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest

import streamscale as ss
from tests.conftest import ROOT
from tests.files.support import labelled, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and signals")

ROWS = "x,y\n" + "1.5,2\n3.5,4\n" * 50_000


@contextlib.contextmanager
def started(line, setup="", **streams):
    code = f"{setup}\nfrom streamscale.cli import main\nmain()"
    with subprocess.Popen(
        [sys.executable, "-c", code, *line.split()],
        env=os.environ | {"PYTHONPATH": str(ROOT), "TERM": "xterm"},
        **{"stdin": PIPE, "stdout": PIPE, "stderr": PIPE} | streams,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def finished(line, data=None, **more):
    with started(line, **more) as process:
        out, err = process.communicate(data, timeout=120)
    return process.returncode, out, err.decode()


@pytest.fixture(autouse=True)
def fitted(in_a_folder_with_notes):
    ss.fit_file(write(ROWS), output="s.json")


def test_help_loads_no_heavy_library():
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    status, out, modules = finished("--help", setup=report)
    assert (status, b"transform" in out, "click" in modules.split()) == (0, True, True)
    assert not {"numba", "pandas", "pyarrow", "polars", "sklearn"} & set(modules.split())


def test_transform_works_in_a_pipe_also_on_gzip():
    result = finished("transform s.json -", gzip.compress(ROWS.encode()))
    assert result == (0, b"x,y\n" + b"-1.0,-1.0\n1.0,1.0\n" * 50_000, "")


def test_train_reads_standard_input():
    labelled(400).to_csv("rows.csv", index=False)
    line = "train - --target label --holdout 0.25 --json"
    _, out, _ = finished(line, Path("rows.csv").read_bytes())
    assert json.loads(out)["log_loss"] == ss.train_file("rows.csv", "label", holdout=0.25).log_loss


def test_a_closed_pipe_ends_quietly():
    with started("transform s.json data.csv") as process:
        assert process.stdout.readline() == b"x,y\n"
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (0, b"")


def test_the_work_is_done_though_nobody_reads_the_notes():
    with started("fit data.csv -o new.json") as process:
        process.stderr.close()
        assert process.wait(60) == 0
    assert ss.load("new.json").mean_.tolist() == [2.5, 3]


def test_appending_to_the_input_is_refused():
    with open("data.csv", "ab") as file:
        status, _, err = finished("transform s.json data.csv", stdout=file)
    assert (status, "also an input" in err, Path("data.csv").read_text()) == (2, True, ROWS)


@pytest.mark.parametrize("line", ["transform s.json data.csv", "show s.json"])
def test_a_full_standard_output_is_one_error(line):
    with open("/dev/full", "wb") as full:
        status, _, err = finished(line, stdout=full)
    assert (status, len(err.splitlines()), "No space left" in err) == (1, 1, True)


def earlier_output(line, name):
    """Write a file that the command may replace, and return its text."""
    write("earlier", name)
    if line.startswith("train"):
        ss.SingleLayer().fit([[0], [1]], [0, 1], epochs=1).save(name)
    return Path(name).read_text()


@pytest.mark.parametrize(
    "line",
    [
        "transform s.json data.csv -o old.csv",
        "transform s.json data.csv -o old.parquet",
        "train data.csv --target y --spool-dir . -o old.json",
    ],
)
def test_a_full_disk_leaves_the_earlier_file(line):
    earlier = earlier_output(line, output := line.split()[-1])
    # Warm the kernels' cache, which is a file too.
    ss.transform_file("s.json", "data.csv", os.devnull)
    ss.train_file("data.csv", "y", epochs=1)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))"
    status, _, err = finished(line, setup=limit)
    assert (status, len(err.splitlines()), "File too large" in err) == (1, 1, True), err
    assert Path(output).read_text() == earlier
    assert set(os.listdir()) == {"data.csv", "s.json", output}


@pytest.mark.parametrize(
    ("number", "line", "pack"),
    [
        (signal.SIGINT, "transform s.json -", bytes),
        (signal.SIGTERM, "transform s.json -", lambda data: gzip.compress(data, 0)),
        (signal.SIGHUP, "train - --target y --spool-dir .", bytes),
    ],
)
def test_a_signal_leaves_the_earlier_file_and_no_other(number, line, pack):
    earlier = earlier_output(line, "old")
    heed = f"import signal; signal.signal({int(number)}, signal.SIG_DFL)"
    with started(f"{line} -o old", setup=heed) as process:
        # This returns only once the command is well into its work. The pipe stays open.
        process.stdin.write(pack((ROWS + ROWS[4:] * 20).encode()))
        process.stdin.flush()
        assert "train" in line or any(name.endswith(".tmp") for name in os.listdir())
        process.send_signal(number)
        assert (process.wait(60), process.stderr.read()) == (128 + number, b"")
    assert Path("old").read_text() == earlier
    assert set(os.listdir()) == {"data.csv", "s.json", "old"}


def test_a_signal_ends_a_command_whose_reader_has_stalled():
    with started("transform s.json data.csv") as process:
        process.stdout.read(100)
        process.terminate()
        assert (process.wait(60), process.stderr.read()) == (143, b"")


def test_a_terminal_gets_a_bar_with_rate_and_time_left():
    import pty

    screen, terminal = pty.openpty()
    at_once = "import streamscale.files.reading.progress as p; p._DELAY_SECONDS = 0"
    shown = b""
    with started("fit data.csv -o new.json", setup=at_once, stderr=terminal) as process:
        os.close(terminal)
        with contextlib.suppress(OSError):  # The end of a terminal's output is an error.
            while True:
                shown += os.read(screen, 4096)
        assert process.wait(60) == 0
    os.close(screen)
    for part in (b"Fitting", b"100%", b"100,000 rows", b"/s", b"0:00:00"):
        assert part in shown


def test_one_ctrl_d_ends_what_is_typed():
    keyboard, terminal = os.openpty()
    with open(keyboard, "wb", buffering=0) as keys, open(terminal, "rb") as typed:
        keys.write(b"x,y\n3.5,2\n\x04")
        assert finished("transform s.json -", stdin=typed) == (0, b"x,y\n1.0,-1.0\n", "")


@pytest.mark.parametrize("closed", [0, 1, 2])
def test_a_closed_standard_stream_is_no_crash_and_mixes_nothing(closed):
    line = f"fit {write(ROWS)} -o again.json"
    status, out, err = finished(line, preexec_fn=lambda: os.close(closed))
    assert (status, out) == (0, b"")
    assert "Traceback" not in err
    assert ss.load("again.json").mean_.tolist() == [2.5, 3]


def test_a_full_standard_output_is_named():
    with open("/dev/full", "wb") as full:
        status, _, err = finished("show s.json", stdout=full)
    assert (status, err) == (1, "Error: standard output: No space left on device\n")
