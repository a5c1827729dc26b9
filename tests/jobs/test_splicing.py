"""The kernels for JSON Lines must write what the plain way, record by record, writes."""

import json
from pathlib import Path

import pytest

import streamscale as ss
from streamscale.files.json.decoding import JsonDecoder
from streamscale.files.json.splicing import Splice
from streamscale.files.rewriting import copying
from tests.files.support import write


@pytest.mark.parametrize("scaler", [ss.Preprocessor(), ss.OneHotEncoder(columns=["town", "n"])])
@pytest.mark.parametrize("odd", ['a "b"\\', "", "null", 1.5])
def test_one_hot_fields_are_spliced_as_python_would_write_them(monkeypatch, scaler, odd):
    monkeypatch.setattr("streamscale.files.streams.blocks.BLOCK_BYTES", 20_000)
    monkeypatch.setattr(copying, "_MOST_CELLS", 1)
    towns = ["Graz", odd, "é, {x}", None, "Linz"]
    records = [
        {"town": towns[at % 5], "x": at % 11 / 4 if at % 7 else None, "in": [{}], "n": at % 3}
        for at in range(1000)
    ]
    del records[500]["town"], records[900]["x"]
    records[700] = dict(reversed(records[700].items()))
    lines = (json.dumps(record, ensure_ascii=False) for record in records)
    data, text, counts = write("\n".join(lines), "data.jsonl"), Splice.text, []
    monkeypatch.setattr(Splice, "text", lambda x: counts.append(x.records.n_records) or text(x))
    ss.scale_file(data, "spliced.jsonl", scaler)
    assert sum(counts) > 500
    assert max(counts) == 64
    monkeypatch.setattr(JsonDecoder, "scan_lines", lambda *_: None)
    ss.scale_file(data, "plain.jsonl", scaler)
    assert Path("spliced.jsonl").read_text() == Path("plain.jsonl").read_text()
