"""Aligned columns, row names, comments and escapes."""

import csv
import io
from pathlib import Path
from unittest import mock

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamscale as ss
from streamscale.files.streams import blocks
from tests.files.support import cells, means, numbers, refusal, write

VALUES = {"depth": [5, 20, 110], "temp": [11.5, 9, 3.5]}
ALIGNED = {
    "spaces": "depth  temp\n  5    11.5\n 20     9.0\n110     3.5\n",
    "single spaces, and some at the end": "depth temp\n5 11.5  \n20 9.0  \n110 3.5  \n",
    "tabs": "depth\ttemp\n5\t\t11.5\n20\t\t9.0\n110\t3.5\n",
    "a header with spaces above tabs": "depth   temp\n5\t11.5\n20\t9.0\n110\t3.5\n",
    "quoted text": 'site depth temp\n"Lake, north" 5 11.5\n"" 20 9\n"a ""b""\tc"   110 3.5\n',
    "decimal commas": "depth temp\n5 11,5\n20 9,0\n110 3,5\n",
    "NumPy's header": "# depth temp\n5.0e+00 1.15e+01\n2.0e+01 9.0e+00\n1.1e+02 3.5e+00\n",
    "R's row names": '"depth" "temp"\n"1" 5 11.5\n"2" 20 9\n"3" 110 3.5\n',
    "a title and CRLF": "Lake survey of May\r\n\r\ndepth temp\r\n 5 11.5\r\n20 9\r\n110 3.5\r\n",
}


@pytest.mark.parametrize("form", ALIGNED)
@pytest.mark.parametrize("delimiter", [None, "whitespace"])
def test_aligned_columns_are_read_and_written(form, delimiter):
    assert numbers(write(ALIGNED[form], "lake.txt"), delimiter=delimiter) == VALUES
    for output in "out.txt", "out.csv":
        ss.scale_file("lake.txt", output, ss.MinMaxScaler(), delimiter=delimiter)
        assert numbers(output) == {"depth": [0, pytest.approx(1 / 7), 1], "temp": [1, 0.6875, 0]}


def test_aligned_output_has_no_empty_cell_and_a_csv_gets_commas():
    write('t   x\n""  1\n"a\tb" NA\nc  2\n', "a.txt")
    for output in "out.txt", "out.csv":
        ss.scale_file("a.txt", output, ss.MaxAbsScaler())
    assert Path("out.txt").read_text() == 't x\n"" 0.5\n"a\tb" NA\nc 1.0\n'
    assert cells("out.csv") == [["t", "x"], ["", "0.5"], ["a\tb", ""], ["c", "1.0"]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\ty\tz\n1\t\t3\n\t5\t6\n", {"x": [1, None], "y": [None, 5], "z": [3, 6]}),
        ("Sales report\nx\ty\n1\t2\n3\t4\n", {"x": [1, 3], "y": [2, 4]}),
        ("Sales report\nx, y\n1, 2\n3, 4\n", {"x": [1, 3], "y": [2, 4]}),
        ("home address\tx\n12 Road\t1\n14 Lane\t2\n", {"x": [1, 2]}),
        ("home address,x\n12 Road,1\n14 Lane,2\n", {"x": [1, 2]}),
        ("net sum\tx\n1 200\t1\n1 300\t2\n", {"net sum": [1200, 1300], "x": [1, 2]}),
        ("sum\n1 200\n12 300\n", {"sum": [1200, 12300]}),
    ],
)
def test_spaces_inside_cells_do_not_make_a_file_aligned(text, expected):
    assert numbers(write(text)) == expected


def test_a_single_space_still_separates_empty_cells():
    text = "x y z\n1  3\n 5 6\n"
    assert numbers(write(text), delimiter=" ") == {"x": [1, None], "y": [None, 5], "z": [3, 6]}
    assert numbers(write(text[6:]), delimiter=" ", header=False)["column_2"] == [None, 5]


@pytest.mark.parametrize("names", [['"7"', '"3"'], ["Fiat", "Volvo"], ["1", "2"]])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_row_names_pass_through(names, delimiter, caplog):
    write('"x","y"\n{},1,10\n{},3,30\n'.format(*names).replace(",", delimiter))
    assert means(ss.scale_file("data.csv", "out.csv")) == {"x": 2, "y": 20}
    first, second = (name.strip('"') for name in names)
    expected = [["", "x", "y"], [first, "-1.0", "-1.0"], [second, "1.0", "1.0"]]
    assert cells("out.csv", delimiter) == expected
    assert "--row-names" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "x,y\n1.5,1,10\n2.5,3,30\n",
        "x,y\na,1,10\na,3,30\n",
        "time,temp\n1700000000,20,5\n1700000060,21,7\n",
        "date,temp\n2024-01-01,20.5,OK\n2024-01-02,21.5,OK\n",
        "name,salary\nAnn,52,000\nBob,61,500\n",
        "age name score\n21 Ann Lee 3.5\n34 Bob Ray 4.5\n",
        '"x","y"\n"7","1","10"\n"3","3","30"\n',
    ],
)
def test_a_header_that_lacks_a_later_name_does_not_shift_the_columns(text):
    assert "add the name" in refusal(write(text))


def test_rows_that_gain_a_cell_do_not_make_the_earlier_ones_bad():
    write("t,x\n" + "a,1\n" * 4 + "".join(f"r{n},2,9\n" for n in range(30)))
    assert "line 6: the row has 3 cells, not 2" in refusal("data.csv")


def test_one_column_from_r_has_row_names():
    assert numbers(write('"x"\n"1",1.5\n"2",2.5\n')) == {"x": [1.5, 2.5]}


def test_a_name_with_a_space_does_not_become_that_of_pandas_index():
    frame = pd.DataFrame({"sepal length": [5.1, 4.9], "width": [3.5, 3.0]})
    assert "put quotes around" in refusal(write(frame.to_string()))
    frame.columns = ["length", "width"]
    assert numbers(write(frame.to_string())) == frame.to_dict("list")


def test_a_short_row_or_a_unit_does_not_make_a_file_aligned():
    assert "the row has 2 cells" in refusal(
        write("id\tt\tv\n" + "1\ta\t2\n" * 30 + "3\tRoom 500\n1\ta\t2\n")
    )
    assert "no numeric column" in refusal(write("body weight\n12 kg\n13 kg\n"))


@pytest.mark.parametrize("top", ["Source,Office,,\n", "Growth,,,\nUpdated,2024-01-01,,\n,,,\n"])
def test_a_padded_title_above_years_is_skipped(top):
    write(top + "Country,2019,2020,2021\nA,1,2,3\nB,3,4,5\n")
    assert means(ss.fit_file("data.csv")) == {"2019": 2, "2020": 3, "2021": 4}


def test_a_commented_header_may_have_numbers():
    text = "#country,2019,2020\nA,1.5,2\n#x\nB,2.5,3\n"
    assert numbers(write(text), comment="#") == {"2019": [1.5, 2.5], "2020": [2, 3]}


def test_metadata_above_a_header_of_years_is_skipped():
    top = '"Source","Office",\n\n"Updated","2031-01-05",\n\n'
    table = '"Land","Code","2029","2030",\n"A","a","1","2",\n"B","b","3","4",\n'
    assert means(ss.fit_file(write(top + table))) == {"2029": 2, "2030": 3}


def test_years_among_years_are_data():
    assert "--no-header" in refusal(write("ann,2019,2020\nbob,2001,2005\ncy,1998,2011\n"))


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("# a logger\n# 1,2\nx,y\n1,2\n# it's \"odd\n  # indented\n#9,9\n3,4\n#end", {}),
        ("# a logger\n# x,y\n1,2\n# pause\n3,4\n", {}),
        ("#x y\n1 2\n# pause\n3 4\n", {}),
        ('x,y,t\n1,2,"a\n# no comment"\n#\n3,4,b # nor this\n', {}),
        ("// a\nx;y\n1;2\n// b;c\n3;4\n", {"comment": "//"}),
    ],
)
def test_comments_are_skipped(text, reading):
    assert numbers(write(text), **{"comment": "#"} | reading) == {"x": [1, 3], "y": [2, 4]}


def test_a_comment_is_no_missing_value_and_keeps_its_line():
    assert numbers(write("x\n1\n# a\n3\n"), comment="#") == {"x": [1, 3]}
    assert numbers(write("# x\n1\n3\n"), comment="#", header=False) == {"column_1": [1, 3]}
    assert "line 5 (row 3)" in refusal(write("x\n1\n# a\n3\nlost\n4\n"), comment="#")


def test_a_backslash_before_a_letter_stays():
    write("t,x\nC:\\temp,\\N\na\\,b,2\n")
    frame = next(ss.read_chunks("data.csv", escape_char="\\"))
    assert (frame.t.tolist(), frame.x.isna().tolist()) == (["C:\\temp", "a,b"], [True, False])


texts = st.text(' \t,"\\#\na', max_size=6)


@settings(max_examples=3 * settings.default.max_examples)
@given(
    st.lists(st.tuples(st.integers(0, 99), texts, texts), min_size=1, max_size=12),
    st.sampled_from([csv.QUOTE_NONE, csv.QUOTE_NONNUMERIC]),
    st.sampled_from([",", "whitespace"]),
    st.integers(1, 60),
)
def test_what_pythons_writer_escapes_comes_back(rows, quoting, delimiter, block_bytes):
    text, is_aligned = io.StringIO(), delimiter == "whitespace"
    style = {"quoting": csv.QUOTE_NONNUMERIC if is_aligned else quoting, "doublequote": False}
    writer = csv.writer(text, delimiter=" " if is_aligned else ",", escapechar="\\", **style)
    for row in [("x", "s", "t"), *rows]:
        writer.writerow(row)
        text.write('# a "comment\n')
    reading = {"delimiter": delimiter, "escape_char": "\\", "comment": "#", "columns": "x"}
    with (
        mock.patch.object(blocks, "BLOCK_BYTES", block_bytes),
        mock.patch.object(blocks, "_SAMPLE_BYTES", block_bytes),
    ):
        frame = pd.concat(ss.read_chunks(write(text.getvalue()), **reading))
    assert list(map(tuple, frame.to_numpy(object))) == rows
