"""Bad rows, cut-off files and the limits."""

import gzip
import os
import tracemalloc

import pyarrow as pa
import pytest

import streamscale as ss
from tests.files.support import cells, numbers, refusal, write

GOOD = "1,a\n2,b\n" * 1500


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("3\n", "has 1 cell, not 2"),
        ("3,c,d\n", "has 3 cells, not 2"),
        ('3,"c\n', "a quote is opened"),
        ('"3"4,c\n', "a quote is opened"),
    ],
)
@pytest.mark.parametrize(("before", "after"), [(4, 3000), (3000, 2), (3000, 0)])
def test_a_bad_row_is_an_error_or_is_alone_skipped(
    row, problem, before, after, small_blocks, caplog
):
    write('x,"t"\n' + GOOD[: 4 * before] + row + GOOD[: 4 * after])
    message = refusal("data.csv")
    assert message.startswith(f"data.csv, line {before + 2}")
    assert problem in message
    assert "--skip-bad-rows" in message
    assert numbers("data.csv", skip_bad_rows=True) == {"x": [1, 2] * ((before + after) // 2)}
    assert f"skipped 1 bad row:\n  data.csv, line {before + 2}" in caplog.text


def test_line_numbers_count_titles_blank_lines_and_quoted_newlines():
    assert "line 7 (row 3)" in refusal(write('Title\nx,t\n1,"a\nb"\n\n,\n***,c\n2,d\n'))


@pytest.mark.parametrize("end", ["3", '3,"unfini'])
def test_a_cut_off_file_is_an_error(end):
    assert "cut off" in refusal(write("x,t\n" + GOOD + end))


def test_skipping_reports_the_count_and_the_first_few(small_blocks, caplog):
    write("x,t\n" + (GOOD[:80] + "3\nno,c\n") * 100)
    assert ss.transform_file(
        ss.fit_file(write("x\n0\n", "zero.csv"), columns="x"),
        "data.csv",
        "out.csv",
        skip_bad_rows=True,
    ) == len(cells("out.csv")[1:])
    assert cells("out.csv")[1:] == [["1.0", "a"], ["2.0", "b"]] * 1000
    report = caplog.records[-1].getMessage().splitlines()
    assert (report[0], len(report)) == ("data.csv: skipped 200 bad rows:", 7)


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [("a.csv", "1,a\n", "2\n"), ("a.csv", "1,a\n", "no,a\n"), ("a.jsonl", '{"x": 1}\n', "{\n")],
)
def test_skipping_most_rows_is_an_error_and_leaves_no_output(name, good, bad, small_blocks):
    scaler, header = ss.fit_file(write("x\n2\n", "two.csv")), "x,t\n" * (name == "a.csv")
    write(header + bad * 50 + good * 50, name)
    assert ss.transform_file(scaler, name, "half.csv", skip_bad_rows=True) == 50
    write(header + bad * 51 + good * 49, name)
    with pytest.raises(ss.DataError, match="51 of 100 rows are bad, which is too many to skip"):
        ss.transform_file(scaler, name, "most.csv", skip_bad_rows=True)
    assert not os.path.exists("most.csv")


@pytest.mark.parametrize("kind", ["gzip", "zstd"])
@pytest.mark.parametrize(
    "harm", [lambda b: b[:-3], lambda b: b[: len(b) // 2], lambda b: b + b"junk"]
)
def test_a_damaged_archive_is_an_error_even_when_skipping(kind, harm):
    text = "x\n" + "".join(f"{index}\n" for index in range(5000))
    write(harm(pa.compress(text.encode(), kind, asbytes=True)))
    assert "damaged or cut off, at or before byte" in refusal("data.csv", skip_bad_rows=True)


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"", "is empty"),
        (b"\n \n", "is empty"),
        (b"PK\x03\x04....", "the zip archive is damaged"),
        (b"PAR1\x15 and no more", "damaged, cut off or not Parquet"),
    ],
)
def test_what_is_no_table_is_named(content, problem):
    assert problem in refusal(write(content))


@pytest.mark.parametrize(
    ("start", "name"),
    [("", "a.csv"), ("x,t\n" + GOOD * 400, "a.csv"), ('{"x": 1}\n', "a.jsonl")],
    ids=["first", "late", "JSON"],
)
def test_an_endless_row_is_refused_in_bounded_memory(start, name):
    write(gzip.compress(start.encode(), 1) + gzip.compress(b"9" * 10**7) * 100, name)
    ss.fit_file(write("x,t\n" + GOOD))  # Imports would count.
    tracemalloc.start()
    try:
        assert "longer than 16 MB" in refusal(name)
        assert tracemalloc.get_traced_memory()[1] < 200e6
    finally:
        tracemalloc.stop()


def test_too_many_columns_are_refused():
    assert "more than 100,000 columns" in refusal(write("a," * 200_000 + "\n" + "1," * 200_000))
