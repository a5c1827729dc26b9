"""What a reader holds at once is bounded in bytes, whatever the shape of the rows."""

import json
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamscale as ss
from streamscale import threads
from tests.files.support import numbers, refusal, write


def traced_fit(name):
    ss.fit_file(write('x,t\n2,"a"\n', "warm.csv"))  # Imports and compiling would count.
    tracemalloc.start()
    try:
        return ss.fit_file(name), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("filler", ['"' + "text\n" * 2000 + '"\n', "a" + "\n" * 2000])
def test_lines_that_are_no_rows_take_no_room(filler):
    header = "".join(f"p{index}," for index in range(500)) + "t\n"
    scaler, peak = traced_fit(write(header + ("2," * 500 + filler) * 30))
    assert scaler.n_samples_seen_[0] == 30
    assert peak < 50e6  # A row for each line would take 240 MB.


@pytest.mark.parametrize("repeats", [False, True])
def test_a_batch_of_parquet_follows_the_size_of_its_text(repeats):
    texts = [("a" if repeats else str(index)) + "b" * 5000 for index in range(8000)]
    pq.write_table(pa.table({"x": range(8000), "t": texts}), "t.parquet")
    lengths = [len(frame) for frame in ss.read_chunks("t.parquet")]
    assert sum(lengths) == 8000
    assert max(lengths) * 5000 < 12e6


def test_json_lines_with_few_of_many_keys_each_stay_small():
    records = ({f"k{(n + 500 * j) % 3000}": n for j in range(6)} for n in range(6000))
    scaler, peak = traced_fit(write("\n".join(map(json.dumps, records)), "a.jsonl"))
    assert scaler.n_samples_seen_.tolist() == [12] * 3000
    assert peak < 90e6  # All rows of all keys would take 144 MB.


def test_large_tasks_are_not_taken_far_ahead(monkeypatch):
    monkeypatch.setattr(threads, "_limit", 8)
    taken = []
    tasks = (taken.append(index) or index for index in range(20))
    ahead = [len(taken) - done for done in threads.run_ahead(int, tasks, 8, lambda _: 9 << 20)]
    assert max(ahead) <= 3


@pytest.mark.parametrize("depth", [450, 900, 5000])
def test_a_line_that_is_nested_too_deeply_is_a_bad_row(depth):
    write('{"x": 1}\n{"x": 2, "deep": ' + "[" * depth + "]" * depth + '}\n{"x": 3}\n', "a.jsonl")
    assert refusal("a.jsonl").startswith("a.jsonl, line 2")
    assert numbers("a.jsonl", skip_bad_rows=True) == {"x": [1, 3]}
