"""Which columns are numbers, and how they are found by name."""

import pandas as pd
import pytest

import streamscale as ss
from tests.files.support import cells, means, numbers, refusal, write


@pytest.mark.parametrize("odd", ["***", "#DIV/0!", "inf", "1e999", "-", "1.2.3"])
@pytest.mark.parametrize("before", [0, 3, 5000])
def test_an_odd_cell_among_numbers_is_an_error_with_its_place(odd, before, small_blocks):
    write("t,x\n" + "a,1\n" * before + f"b,{odd}\n" + "c,3\nd,4\n")
    assert f"line {before + 2} (row {before + 1}), column 'x': {odd!r}" in refusal("data.csv")
    assert numbers("data.csv", na=odd)["x"][before:] == [None, 3, 4]


def test_a_suggested_flag_is_safe_to_paste():
    assert """--na 'it'"'"'s $HOME'""" in refusal(write("x,y\n1,1\n2,2\nit's $HOME,3\n"))


@pytest.mark.parametrize("cell", ["(3.8)", "3.8-", "$3.80", "3.8 kg", "3.8%"])
def test_a_decorated_number_among_plain_ones_is_an_error(cell):
    assert "write it as a plain number" in refusal(write(f"x,y\n1,1\n2,2\n{cell},3\n"))


def test_amounts_with_several_signs_are_text_with_a_note(caplog):
    assert list(numbers(write("price,n,street\n$1.50,1,12 High Street\n€2,2,3 Low Road\n"))) == [
        "n"
    ]
    ss.fit_file("data.csv")
    assert "'price': its numbers have a unit, or differ in their signs" in caplog.text


@pytest.mark.parametrize(
    "pair",
    [
        ("007", "120"),
        ("2024-01-31", "2024-02-01"),
        ("31.01.2024", "01.02.2024"),
        ("20240131", "20240201"),
        ("9007199254740993", "12"),
        ("12:30", "13:00"),
    ],
)
def test_ids_and_dates_are_text(pair):
    assert means(ss.fit_file(write("id,x\n{},1\n{},3\n".format(*pair)))) == {"x": 2}


def test_a_late_zero_padded_id_is_not_scaled_in_silence():
    write("area,x\n" + "90210,3\n" * 3000 + "02134,2\n")
    assert "--exclude area" in refusal("data.csv")
    assert list(means(ss.fit_file("data.csv", exclude="area"))) == ["x"]


def test_an_unnamed_index_passes_through():
    assert means(ss.fit_file(write(",x\n0,1\n1,3\n"))) == {"x": 2}


def test_columns_that_are_empty_for_100_000_rows_come_out_right(monkeypatch):
    monkeypatch.setattr("streamscale.files.streams.blocks.BLOCK_BYTES", 1 << 16)
    write("n,late,remark\n" + "5,,\n" * 100_000 + "5,2,hi\n5,4.5,ho\n")
    assert means(ss.fit_file("data.csv")) == {"n": 5, "late": 3.25}
    by_frames = ss.StandardScaler(columns=["late"])
    for chunk in ss.read_chunks("data.csv"):
        by_frames.partial_fit(chunk)
    assert (by_frames.mean_[0], by_frames.n_missing_[0]) == (3.25, 100_000)
    ss.transform_file(ss.fit_file("data.csv"), "data.csv", "out.csv")
    assert cells("out.csv")[-3:] == [["0.0", "", ""], ["0.0", "-1.0", "hi"], ["0.0", "1.0", "ho"]]


def test_a_column_that_starts_as_one_word_is_not_taken_for_text(small_blocks):
    write("n,x\n" + "5,offline\n" * 3000 + "5,2\n5,4\n" * 500)
    assert "--na offline" in refusal("data.csv")
    assert means(ss.fit_file("data.csv", na="offline")) == {"n": 5, "x": 3}


def test_integers_may_turn_into_floats(small_blocks):
    assert numbers(write("x\n" + "2\n" * 5000 + "2.5\n"))["x"][-2:] == [2, 2.5]


@pytest.mark.parametrize("header", ["BODY MASS", " body  mass ", "Body_Mass", "BodyMass"])
def test_a_name_is_found_whatever_its_case_or_spacing(header):
    scaler = ss.fit_file(write("body mass,t\n1,a\n3,b\n"))
    ss.transform_file(scaler, write(f"t,{header}\nc,4\n"), "out.csv")
    assert cells("out.csv") == [["t", header], ["c", "2.0"]]
    assert ss.fit_file("data.csv", columns="body mass").mean_.tolist() == [4]


def test_an_exact_name_wins_and_two_loose_ones_are_an_error():
    write("ab,AB\n3,2\n")
    assert means(ss.fit_file("data.csv")) == {"ab": 3, "AB": 2}
    assert means(ss.fit_file("data.csv", columns="AB")) == {"AB": 2}
    assert "more than one column" in refusal("data.csv", columns="Ab")


def test_duplicate_names_matter_only_where_needed():
    write("t,x,t,y,y\na,1,b,2,3\nc,3,d,4,5\n")
    assert "more than one column is named 'y' (columns 4, 5)" in refusal("data.csv")
    ss.transform_file(ss.fit_file("data.csv", exclude="y"), "data.csv", "out.csv")
    assert cells("out.csv")[:2] == [["t", "x", "t", "y", "y"], ["a", "-1.0", "b", "2", "3"]]


def test_several_files_are_matched_by_name():
    write("x,y,t\n1,10,a\n", "p1.csv"), write("T;Y;x\nb;30;3,0\n", "p2.csv")
    scaler = ss.fit_file("p*.csv")
    assert means(scaler) == {"x": 2, "y": 20}
    assert ss.transform_file(scaler, ["p1.csv", "p2.csv"], "out.csv") == 2
    assert cells("out.csv") == [["x", "y", "t"], ["-1.0", "-1.0", "a"], ["1.0", "1.0", "b"]]


def test_a_column_that_one_file_lacks_is_never_dropped_in_silence():
    write("x\n-1\n", "p1.csv"), write("x,y\n3,5\n", "p2.csv")
    assert means(ss.fit_file(["p1.csv", "p2.csv"])) == {"x": 1, "y": 5}
    assert "p1.csv has no column 'y'" in refusal(["p2.csv", "p1.csv"])
    with pytest.raises(ss.DataError, match=r"p2\.csv has 'y', which p1\.csv does not"):
        ss.transform_file(ss.fit_file("p1.csv"), "p*.csv", "out.csv")


def test_20_000_columns_work():
    names = [f"gene{index}" for index in range(20_000)]
    pd.DataFrame([range(20_000), range(2, 20_002)], columns=names).to_csv("data.csv", index=False)
    ss.transform_file(ss.fit_file("data.csv"), "data.csv", "out.csv")
    assert cells("out.csv") == [names, ["-1.0"] * 20_000, ["1.0"] * 20_000]


def test_a_column_that_starts_as_spreadsheet_errors_is_not_taken_for_text(small_blocks):
    write("n,x\n" + "1,#DIV/0!\n1,#VALUE!\n1,***\n" * 1000 + "1,2\n1,4\n" * 5000)
    assert "--na '#DIV/0!'" in refusal("data.csv")
    assert means(ss.fit_file("data.csv", na=["#DIV/0!", "#VALUE!", "***"]))["x"] == 3


def test_readings_below_a_limit_are_not_taken_for_text():
    assert "'<0.5'" in refusal(write("x,y\n<0.5,1\n<0.1,2\n<0.2,1\n<0.3,2\n0.7,1\n"))


@pytest.mark.parametrize(
    ("name", "is_date"),
    [
        ("date", True),
        ("Start date", True),
        ("OrderDate", True),
        ("updates", False),
        ("validate", False),
    ],
)
def test_a_count_of_days_under_the_name_of_a_date_is_text(name, is_date):
    write(f"{name},x\n45292,1\n45293.5,3\n")
    assert (name in numbers("data.csv")) != is_date
    assert numbers("data.csv", columns=name) == {name: [45292, 45293.5]}


def test_a_name_may_keep_the_mark_of_a_comment():
    assert numbers(write("# x,y\n1,2\n"), columns="# x") == {"x": [1]}


def test_exclude_is_suggested_only_where_it_would_help():
    write("x,y\n1,1\n2,2\nlost,3\n4,4\n")
    assert "--exclude" in refusal("data.csv")
    assert "--exclude" not in refusal("data.csv", columns="x")


def test_only_some_files_may_end_their_rows_with_a_separator():
    write("x,t\n1,a\n", "p1.csv"), write("t,x,\nb,3,\n", "p2.csv")
    scaler = ss.fit_file("p*.csv")
    ss.transform_file(scaler, ["p1.csv", "p2.csv"], "out.csv")
    assert cells("out.csv") == [["x", "t"], ["-1.0", "a"], ["1.0", "b"]]
    ss.transform_file(scaler, ["p2.csv", "p1.csv"], "out.csv")
    assert cells("out.csv") == [["t", "x", ""], ["b", "1.0", ""], ["a", "-1.0", ""]]
    write("t,x,\nb,3,remark\n", "p2.csv")
    with pytest.raises(ss.DataError, match=r"p2\.csv has 'column_3', which p1\.csv does not"):
        ss.transform_file(scaler, "p*.csv", "out.csv")
