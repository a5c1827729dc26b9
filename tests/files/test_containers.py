"""Archives, workbooks, and the formats that are refused by name."""

import bz2
import datetime
import io
import lzma
import re
import sqlite3
import sys
import tarfile
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

import streamscale as ss
from tests.files.support import cells, means, numbers, refusal, write

TEXT = b"x,t\n1,a\n3,b\n"
LONG = b"x\n" + b"".join(b"%d\n" % index for index in range(5000))


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


PACKERS = {
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "lz4": lambda text: pa.compress(text, "lz4", asbytes=True),
    "zstd": lambda text: b"\x50\x2a\x4d\x18\1\0\0\0x" + pa.compress(text, "zstd", asbytes=True),
    "zip": lambda text: zipped({"d/": "", "d/t.csv": text, "__MACOSX/d/._t.csv": "x"}),
}


@pytest.mark.parametrize("kind", PACKERS)
def test_an_archive_is_read_whatever_its_name(kind):
    assert numbers(write(PACKERS[kind](TEXT))) == {"x": [1, 3]}
    if kind != "zip":
        assert numbers(write(PACKERS[kind](TEXT) + PACKERS[kind](b"5,c\n"))) == {"x": [1, 3, 5]}


@pytest.mark.parametrize("kind", PACKERS)
@pytest.mark.parametrize("harm", [lambda b: b[: len(b) // 2], lambda b: b[:99] + b"junk" + b[103:]])
def test_a_damaged_archive_is_named(kind, harm):
    packed = PACKERS[kind](LONG)
    if kind in ("lz4", "zstd") and len(harm(packed)) == len(packed):
        packed = packed[:-1]  # These have no checksum, unless it was asked for.
    assert f"the {kind} archive is damaged" in refusal(write(harm(packed)))


@pytest.mark.parametrize("name", ["out.csv.bz2", "out.csv.xz"])
def test_an_archive_is_written(name, small_blocks):
    ss.scale_file(write(LONG), name, ss.MaxAbsScaler(), columns="x")
    np.testing.assert_allclose(pd.read_csv(name).x, np.arange(5000) / 4999, rtol=1e-12)


def test_the_name_in_a_zip_archive_tells_the_format():
    assert numbers(write(zipped({"t.jsonl": '{"x": 1}\n'}), "t.zip")) == {"x": [1]}


def test_a_zip_archive_of_several_tables_is_refused():
    assert "'a.csv', 'b.csv'" in refusal(write(zipped({"a.csv": TEXT, "b.csv": TEXT})))


def as_tar(name):
    with tarfile.open(name, "w:gz") as archive:
        archive.add(write(TEXT, "t.csv"))


FOREIGN = {
    "Feather": lambda name: pd.DataFrame({"x": [1]}).to_feather(name),
    "LIBSVM": lambda name: write("+1 1:0.5 7:2\n-1 2:1 3:1\n", name),
    "ARFF": lambda name: write("% about\n\n@RELATION t\n@ATTRIBUTE x REAL\n@DATA\n1\n", name),
    "NumPy": lambda name: np.save(open(name, "wb"), [1]),  # noqa: SIM115
    "pickle": lambda name: pd.DataFrame({"x": [1]}).to_pickle(name),
    "database": lambda name: sqlite3.connect(name).execute("create table t (x)").connection.close(),
    "tar": as_tar,
    ".xls": lambda name: write(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", name),
    ".ods": lambda name: write(zipped({"mimetype": "", "content.xml": ""}), name),
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_another_format_is_refused_by_its_name(kind):
    FOREIGN[kind]("data")
    message = refusal("data")
    assert kind in message
    assert "--" not in message


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("book.xlsx")
    return book


def test_the_first_sheet_is_read_with_a_note_or_the_one_that_is_named(caplog):
    workbook(May=[["x"], [1], [3]], June=[["Sales"], [], ["x", "t"], [1.395, "a"], [2.5, "b"]])
    assert numbers("book.xlsx") == {"x": [1, 3]}
    assert "reading the sheet 'May'; --sheet chooses another of 'June'" in caplog.text
    assert numbers("book.xlsx", sheet="june") == {"x": [1.395, 2.5]}
    assert "has no sheet 'July'; it has 'May', 'June'" in refusal("book.xlsx", sheet="July")


def test_the_cells_of_a_workbook_keep_their_meaning():
    day, moment = datetime.datetime(2024, 1, 31), datetime.datetime(2024, 2, 1, 10, 30)
    rows = [["zip", "when", "ok", "x"], [2134, day, True, 1], [10115, moment, False, 2, "a,\nb"]]
    book = workbook(Data=rows)
    book["Data"]["A2"].number_format = "00000"
    book.save("book.xlsx")
    assert means(ss.scale_file("book.xlsx", "out/", ss.StandardScaler())) == {"x": 1.5}
    assert cells("out/book.csv")[1:] == [
        ["02134", "2024-01-31", "True", "-1.0", ""],
        ["10115", "2024-02-01 10:30:00", "False", "1.0", "a,\nb"],
    ]
    ss.scale_file("book.xlsx", "out.parquet")
    assert pd.read_parquet("out.parquet").when.tolist() == [day, moment]


def test_an_error_in_a_workbook_names_its_row():
    workbook(Data=[["x", "y"], [1, 1], [], ["#DIV/0!", 2], [3, 3]])
    assert "book.xlsx, line 4 (row 2), column 'x': '#DIV/0!'" in refusal("book.xlsx")


def test_a_workbook_needs_its_extra_and_must_be_whole(monkeypatch):
    assert "damaged workbook" in refusal(write(zipped({"xl/workbook.xml": "<"}), "bad.xlsx"))
    workbook(Data=[["x"], [1]])
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(ImportError, match=r"\[excel\]"):
        ss.fit_file("book.xlsx")


def with_part_changed(part, old, new):
    with zipfile.ZipFile("book.xlsx") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members[part], count = re.subn(old, new, members[part])
    assert count
    return write(zipped(members), "book.xlsx")


SHEET = "xl/worksheets/sheet1.xml"


def test_a_formula_needs_a_result_that_was_worked_out():
    book = workbook(Data=[["x", "y"], [1, None], [2, 3]])
    book["Data"]["B2"].number_format = "0.0"
    book.save("book.xlsx")
    assert numbers("book.xlsx")["y"] == [None, 3]
    workbook(Data=[["x", "y"], [1, "=A2-1"], [2, 3]])
    assert "the formula in B2 has no saved result; open the workbook" in refusal("book.xlsx")
    # XlsxWriter stores 0, and asks for it to be worked out. A spreadsheet program does not ask.
    assert "the formula in B2" in refusal(with_part_changed(SHEET, rb"<v ?/>|<v></v>", b"<v>0</v>"))
    assert numbers(with_part_changed("xl/workbook.xml", b'fullCalcOnLoad="1"', b""))["y"] == [0, 3]


@pytest.mark.parametrize("label", ["Total", None])
def test_a_formula_in_a_skipped_footer_needs_no_result(label):
    workbook(Data=[["t", "y"], ["a", 1], ["b", 3], [label, "=B2+B3"], [], ["Source"]])
    assert numbers("book.xlsx", skip_footer=2) == {"y": [1, 3]}
    assert "the formula in B4" in refusal("book.xlsx", skip_footer=1)


def test_a_merged_cell_counts_in_each_of_its_rows():
    rows = [["Output"], ["plant", "x"], ["east", 1], [None, 3], ["west", 10], [None, 30]]
    book = workbook(Data=rows)
    for merged in "A1:B1", "A3:A4", "A5:A6":
        book["Data"].merge_cells(merged)
    book.save("book.xlsx")
    ss.scale_file("book.xlsx", "out.csv", ss.GroupedScaler(by="plant"))
    assert cells("out.csv")[1:] == [[p, x] for p in ("east", "west") for x in ("-1.0", "1.0")]


def test_a_cell_far_from_the_table_is_refused():
    workbook(Data=[["x"], [1], [2]])
    assert "row beyond 1,048,576" in refusal(with_part_changed(SHEET, b'3"', b'2000000000"'))
    book = workbook(Data=[["x"], [1], [2]])
    book["Data"]["XFD100000"] = "stray"
    book.save("book.xlsx")
    assert "nearly all are empty" in refusal("book.xlsx")


def test_a_workbook_that_expands_hugely_is_refused():
    workbook(Data=[["x"], [1], [2]])
    assert "200 times its size" in refusal(with_part_changed(SHEET, b"<v>2", b"<v>" + b"2" * 2**25))


@pytest.mark.parametrize("padding", [0, 4, 100_000])
def test_every_xz_stream_is_read_or_its_damage_is_told(padding):
    start, last = lzma.compress(b"x\n1\n2\n") + bytes(padding), lzma.compress(b"5\n" * 2000)
    assert len(numbers(write(start + last + bytes(padding)))["x"]) == 2002
    for end in last[:-5], b"junk" * 5:
        assert "damaged or cut off" in refusal(write(start + end))
