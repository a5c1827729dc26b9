"""Small files that expand hugely are read in little memory, or are refused."""

import subprocess
import sys
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamscale as ss
from streamscale.cli.run import run
from streamscale.files.arrow import parquet
from tests.files.support import refusal, write

# A child starts with its parent's record of `ru_maxrss`, but not of this.
MEASURED = """
import re, sys, streamscale as ss
ss.scale_file(*sys.argv[1:])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("is_nested", [False, True])
def test_one_long_text_that_repeats_takes_little_memory(is_nested):
    texts = pa.DictionaryArray.from_arrays([0] * 10 + [1] * 5000, ["short", "long" * 50_000])
    column = pa.ListArray.from_arrays(range(5011), texts) if is_nested else texts
    table = pa.table({"x": range(0, 10020, 2), "t": column})
    pq.write_table(table, "a.parquet", store_schema=False)
    ss.scale_file(write("x\n1\n2\n"), "warm.parquet")
    line = [sys.executable, "-c", MEASURED, "a.parquet", "out.parquet"]
    assert int(subprocess.run(line, capture_output=True, check=True).stdout) < 500_000
    assert pq.read_metadata("out.parquet").num_rows == 5010


@pytest.mark.parametrize("use_dictionary", [False, True])
def test_a_huge_cell_of_parquet_is_refused(use_dictionary, monkeypatch):
    table = pa.table({"x": [1, 2], "t": ["a", "b" * (40 << 20)]})
    pq.write_table(table, "a.parquet", use_dictionary=use_dictionary)
    with pytest.raises(ss.DataError, match="longer than 16 MB"):
        ss.scale_file("a.parquet", "out.parquet")
    monkeypatch.setattr(parquet, "_MOST_PAGE_BYTES", 32 << 20)
    with pytest.raises(ss.DataError, match="column 't' has a page of more than 32 MB"):
        ss.scale_file("a.parquet", "out.parquet")


@pytest.mark.slow
def test_a_large_zip_that_python_would_unpack_at_once_is_refused():
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.csv", b"x\n" + b"9" * (101 << 20))
    assert "more than 100 MB, which is the limit for its method" in refusal("a.zip")


@pytest.mark.parametrize("error", [MemoryError, pa.ArrowMemoryError])
def test_a_lack_of_memory_is_called_by_its_name(error, monkeypatch, capsys):
    def fail(*arguments, **options):
        raise error

    pq.write_table(pa.table({"x": [1]}), "a.parquet")
    write(pa.compress(b"x\n1\n", "gzip", asbytes=True), "a.csv.gz")
    monkeypatch.setattr(pq.ParquetFile, "iter_batches", fail)
    monkeypatch.setattr(pa, "CompressedInputStream", fail)
    for name in "a.parquet", "a.csv.gz":
        assert run(["fit", name, "-o", "s.json"]) == 1
        assert capsys.readouterr().err.startswith("Error: memory ran out")
