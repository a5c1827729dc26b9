"""`scale --online` as a filter, whose producer sends a row only once the last one has come out."""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import streamscale as ss
from streamscale.files.streams import input_stream
from tests.files.support import write

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it has no named pipes")

ROWS = [(1, "a"), (2, "b"), (3, "é"), (10, "d")]
CSV = [f"{x},{t}\n" for x, t in ROWS]
JSON = [json.dumps({"x": x, "t": t}, ensure_ascii=False) + "\n" for x, t in ROWS]
BURST = "".join(f"{n % 17},z\n" for n in range(5000))


def lines_of(opener):
    """Return a function that gives the next line, and fails instead of waiting for ever."""
    lines = queue.Queue()

    def collect():
        with opener() as stream:
            for line in stream:
                lines.put(line)

    threading.Thread(target=collect, daemon=True).start()
    return lambda: lines.get(timeout=60)


@pytest.mark.parametrize(
    ("pieces", "reading"),
    [
        (["x,t\n" + CSV[0], *CSV[1:]], {}),
        (["x,t\n" + BURST, CSV[0], BURST, CSV[1]], {}),
        (["x,t\n" + CSV[0] + '2,"b', '"\n'], {}),
        (["title\nx,t\n" + CSV[0], *CSV[1:]], {"skip_rows": 1, "encoding": "utf-16-le"}),
        (["x,t\n" + CSV[0], "# note\n" + CSV[1], *CSV[2:]], {"comment": "#"}),
        ([*JSON, JSON[0] * 2000], {"format": "jsonl"}),
    ],
    ids=["csv", "bursts", "half a row", "utf-16", "comments", "jsonl"],
)
def test_rows_come_out_while_the_pipe_is_open(monkeypatch, small_blocks, pieces, reading):
    monkeypatch.setattr(input_stream, "_FIRST_LOOK_SECONDS", 0)
    encoding = reading.get("encoding", "utf-8")
    name = "z.jsonl" if "format" in reading else "z.csv"
    ss.scale_file(write("".join(pieces).encode(encoding)), name, online=True, **reading)
    expected = iter(Path(name).read_bytes().splitlines(keepends=True))
    os.mkfifo("in")
    os.mkfifo("out")
    next_line = lines_of(lambda: open("out", "rb"))  # noqa: SIM115
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(ss.scale_file, "in", "out", online=True, save="s.json", **reading)
        with open("in", "w", encoding=encoding) as pipe:
            for piece in pieces:
                print(piece, end="", file=pipe, flush=True)
                for _ in range(piece.count("\n") - piece.count("#") - piece.count("title")):
                    assert next_line() == next(expected)
        assert job.result().is_fitted
        assert next(expected, None) is None


@pytest.mark.slow
@pytest.mark.parametrize(("ending", "status"), [("Ctrl-C", 130), ("closed output", 0)])
def test_an_endless_filter_ends_cleanly_and_saves_nothing(ending, status):
    line = [sys.executable, "-m", "streamscale", "scale", "-", "--window-size", "2", "--save", "s"]
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(line, bufsize=0, **streams) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        try:
            process.stdin.write(b"x,t\n1,a\n")
            assert [process.stdout.readline() for _ in range(2)] == [b"x,t\n", b",a\n"]
            process.stdin.write(b"2,b\n")
            assert process.stdout.readline() == b"1.0,b\n"
            if ending == "Ctrl-C":
                process.send_signal(signal.SIGINT)
            else:
                process.stdout.close()
                process.stdin.write(b"3,c\n")
            assert process.wait() == status
        finally:
            watchdog.cancel()
        notes = process.stderr.read().decode()
    assert "Scaling 1 column: 'x'" in notes
    assert "Error" not in notes
    assert not os.listdir()


def test_parquet_from_a_pipe_needs_leave_to_keep_a_copy():
    source, sink = os.pipe()
    os.write(sink, b"x\n1\n2\n")
    os.close(sink)
    with pytest.raises(ss.SettingsError, match="--spool-dir"):
        ss.scale_file(f"/dev/fd/{source}", "z.parquet", online=True)
    ss.scale_file(f"/dev/fd/{source}", "z.parquet", online=True, spool_dir=".")
    os.close(source)
    assert next(iter(ss.read_chunks("z.parquet"))).x[1] == 1
