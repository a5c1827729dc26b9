"""The shortcuts of `scale` must write what the plain way, `fit` and then `transform`, writes."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest

import streamscale as ss
from streamscale.files.csv import spool
from streamscale.files.csv.plain import PlainReader
from streamscale.files.json.splicing import Splice
from streamscale.files.rewriting import copying
from tests.files.support import labelled, write

pytestmark = pytest.mark.usefixtures("small_blocks")


@pytest.fixture
def lines():
    frame = labelled(400).assign(flag=[0, 1] * 200, note=['é, "x"', "", " to ", "fro"] * 100)
    frame.loc[::7, "b"] = np.nan
    return frame.to_csv(index=False).splitlines(keepends=True)


def parses_of_scale(monkeypatch, data, **reading):
    """Check the output, and return how often each row was parsed."""
    n_rows = ss.transform_file(ss.fit_file(data, **reading), data, "plain.csv", **reading)
    read, counts = PlainReader.read, []

    def counting(*arguments):
        batch = read(*arguments)
        counts.append(batch.n_rows if batch else 0)
        return batch

    monkeypatch.setattr(PlainReader, "read", counting)
    ss.scale_file(data, "out.csv", **reading)
    assert Path("out.csv").read_bytes() == Path("plain.csv").read_bytes()
    return round(sum(counts) / n_rows)


def test_each_file_is_parsed_once(lines, monkeypatch):
    names = [write("".join(lines), "a.csv"), write("".join(lines[:99]).rstrip(), "b.csv")]
    assert parses_of_scale(monkeypatch, names, na="-999") == 1


@pytest.mark.parametrize("line", ["\n", "1,2\n", "1,oops,3,no,0,\n", '1,2,3,no,0,"a\nb"\n'])
def test_an_irregular_file_is_parsed_again(lines, monkeypatch, line):
    data = write("".join([*lines[:300], line, *lines[300:]]))
    assert parses_of_scale(monkeypatch, data, skip_bad_rows=True) == 2


@pytest.mark.parametrize("room", [100, 100_000])
def test_a_spool_without_room_is_given_up(monkeypatch, room):
    monkeypatch.setattr(spool, "_MOST_BYTES", room)
    assert parses_of_scale(monkeypatch, write("x,y\n" + "1,2\n3,4\n" * 5000)) == 2


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs a device that is always full")
def test_a_full_disk_only_costs_time(lines, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda dir: open("/dev/full", "w+b"))  # noqa: SIM115
    names = [write("".join(lines), "a.csv"), write("".join(lines[:99]), "b.csv")]
    assert parses_of_scale(monkeypatch, names) == 2


def test_a_spooled_row_is_placed_as_a_parsed_one(lines, monkeypatch):
    def places(**settings):
        found = []
        monkeypatch.setattr(spool, "_MOST_BYTES", settings["room"])
        monkeypatch.setattr(
            copying.TableCopy,
            "_check",
            lambda _, batch: found.extend(map(batch.place, range(batch.n_rows))),
        )
        ss.scale_file(write("".join(["a title\n", *lines])), "out.csv", skip_rows=1)
        return found

    assert places(room=10**9) == places(room=0)
    assert places(room=10**9)[-1] == "data.csv, line 402 (row 400)"


@pytest.mark.parametrize("scaler", [ss.Preprocessor(), ss.OneHotEncoder(columns=["town", "n"])])
def test_one_hot_fields_are_spliced_as_python_would_write_them(monkeypatch, scaler):
    monkeypatch.setattr("streamscale.files.streams.blocks.BLOCK_BYTES", 20_000)
    monkeypatch.setattr(copying, "_MOST_CELLS", 1)
    towns = ["Graz", 'a "b"', "é\\", None]
    records = [
        {"town": towns[at % 4], "x": at % 11 / 4 if at % 5 else None, "in": [{}], "n": at % 3}
        for at in range(1000)
    ]
    del records[500]["town"], records[900]["x"]
    records[700] = dict(reversed(records[700].items()))
    data, text, counts = write("\n".join(map(json.dumps, records)), "data.jsonl"), Splice.text, []
    monkeypatch.setattr(Splice, "text", lambda x: counts.append(x.records.n_records) or text(x))
    ss.scale_file(data, "spliced.jsonl", scaler)
    assert sum(counts) > 500
    assert max(counts) == 64
    monkeypatch.setattr(Splice, "of", lambda *_: None)
    ss.scale_file(data, "plain.jsonl", scaler)
    assert Path("spliced.jsonl").read_text() == Path("plain.jsonl").read_text()
