"""Forms of delimited text that need no flag, and those that need one."""

from pathlib import Path

import pytest

import streamscale as ss
from tests.files.support import cells, means, numbers, refusal, write

CLEAN = "name,x,y\nann,1.5,-20\nbob,2.25,3000\ncy,,7\n"
VALUES = {"x": [1.5, 2.25, None], "y": [-20, 3000, 7]}
HEAD, BODY = CLEAN[:9], CLEAN[9:]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

FORMS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN[:-1],
    "quoted newline": CLEAN.replace("bob", '"b,\n""o""\r\nb"'),
    "quote inside a cell": CLEAN.replace("bob", 'bob 6"'),
    "all quoted": '"' + CLEAN[:-1].replace(",", '","').replace("\n", '"\n"') + '"\n',
    "spaces": CLEAN.replace(",", " , "),
    "spaces around quotes": CLEAN.replace("bob", ' "b,ob" ').replace("3000", ' "3000" '),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "bare separators": ",,\n" + CLEAN + ",,\n,,\n",
    "unnamed columns": CLEAN.replace("\n", ",,\n"),
    "separator after the header only": CLEAN.replace("y\n", "y,\n", 1),
    "separator after the rows only": HEAD + BODY.replace("\n", ",\n"),
    "Unicode minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "exponents and plus": CLEAN.replace("3000", "+3E3").replace("1.5", ".15e+1"),
    "decimal commas": GERMAN,
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("2.25", '"2,25"'),
    "thousands points": GERMAN.replace("3000", "3.000"),
    "thousands commas": CLEAN.replace("3000", '"3,000"'),
    "thousands spaces": GERMAN.replace("3000", "3\N{NO-BREAK SPACE}000"),
    "thousands apostrophes": CLEAN.replace("3000", "3'000"),
    "NumPy's header": "# " + CLEAN,
}
TITLES = {
    "title": "Sales, by person\n\n",
    "padded title": "Sales,,\n,,\n",
    "comments": "# made by a logger, version 2, unit 7\n# 1,2,3\n",
    "many comments": "# note; more; and more\n" * 300,
    "metadata": "Station,12\nExported,2024-01-05\n",
    "group names": ",sizes,\n",
    "sep line": "sep=,\n",
    "sep line without a delimiter": "sep=\r\n",
    "quoted sep line without a delimiter": '"sep="\n',
}


@pytest.mark.parametrize("form", FORMS)
def test_an_ordinary_form_needs_no_flag(form):
    assert numbers(write(FORMS[form])) == VALUES
    ss.transform_file(ss.fit_file("data.csv", ss.MinMaxScaler()), "data.csv", "out.csv")
    assert numbers("out.csv") == {"x": [0, 1, None], "y": [0, 1, pytest.approx(27 / 3020)]}


@pytest.mark.parametrize("title", TITLES)
def test_lines_above_the_header_are_skipped_with_a_note(title, caplog):
    assert numbers(write(TITLES[title] + CLEAN)) == VALUES
    assert "above the table" in caplog.text


@pytest.mark.parametrize("digits", range(1, 9))
def test_of_two_decimal_marks_that_are_as_frequent_the_first_is_taken(digits):
    point, comma = f"{digits}.5", f"{digits},25"
    assert numbers(write(f"x;y\n{point};1\n{comma};2\n"), skip_bad_rows=True)["y"] == [1]
    assert numbers(write(f"x;y\n{comma};1\n{point};2\n"), skip_bad_rows=True)["y"] == [1]


def test_rows_that_start_like_comments_are_data():
    assert numbers(write("#order,x\n#1,5\n#2,6\n")) == {"x": [5, 6]}
    assert numbers(write("order;x\n#1;5\n#2;6\n")) == {"x": [5, 6]}


def test_a_later_row_of_words_does_not_turn_rows_into_titles():
    assert numbers(write("x,y,\n1,2,\n3,4,\nby,the,author\n"), skip_footer=1)["x"] == [1, 3]
    assert "line 3 (row 2)" in refusal(write("t,x,\na,1,\nb,lost,see below\nc,2,\nd,3,\n"))


@pytest.mark.parametrize("tags", ["a;1;2", "a|b", "a\tb"])
def test_other_separators_inside_cells_do_not_mislead(tags):
    assert numbers(write("tags,x\n" + f"{tags},1\n" * 300)) == {"x": [1] * 300}


def test_dropped_rows_of_separators_get_a_note(caplog):
    numbers(write(FORMS["bare separators"]))
    assert "2 rows of bare separators" in caplog.text


@pytest.mark.parametrize("count", [1, 5000])
@pytest.mark.parametrize("comment", [None, "#"])
def test_bare_separators_inside_the_table_are_rows(count, comment, small_blocks):
    empty = ",\n" * count + "# a pause\n" * bool(comment)
    write(f"x,y\n{empty}1,2\n{empty}3,5\n{empty}")
    assert numbers("data.csv", comment=comment)["x"] == [*[None] * count, 1, *[None] * count, 3]
    ss.scale_file("data.csv", "out.csv", comment=comment)
    assert numbers("out.csv")["y"] == [*[None] * count, -1, *[None] * count, 1]
    assert ss.train_file("data.csv", "y", comment=comment, epochs=1).train_rows == 2


@pytest.mark.parametrize("text", ["a,b\n1,10,\n2,20\n3,30\n", "a,b\n1,10,\n2,20,\n3,30\n4,40,\n"])
def test_a_delimiter_may_end_only_some_rows(text):
    read = numbers(write(text))
    assert (read["a"][:3], read["b"][:3]) == ([1, 2, 3], [10, 20, 30])


def test_a_last_delimiter_is_not_dropped_where_a_cell_may_have_shifted():
    assert "has 4 cells" in refusal(write("x,y,z\n1,2,3\n2,3,\n1,234,5,\n4,5,6\n"))


def test_a_tab_among_aligned_columns_is_no_delimiter():
    write('1.5   8   307.\t"big car"\n2.5   4    97.\t"van"\n')
    frame = next(ss.read_chunks("data.csv", header=False))
    assert frame.to_numpy().tolist() == [[1.5, 8, 307, "big car"], [2.5, 4, 97, "van"]]


@pytest.mark.parametrize(
    "text", ['x,t\n1,"one\ntwo, three"\n2,a\n', 't,x\n"one, two\nthree",1\na,2\n']
)
def test_an_ordinary_cell_of_several_lines_is_one_cell(text):
    assert numbers(write(text)) == {"x": [1, 2]}


@pytest.mark.parametrize("word", ["NA", "n/a", "NaN", "nUll", "None", "?", "#N/A", " na ", "\\N"])
def test_the_usual_words_for_missing_need_no_flag(word):
    assert numbers(write(CLEAN.replace(",,", f",{word},"))) == VALUES


def test_a_number_for_missing_matches_by_value():
    text = "x;y\n-200;1,5\n-200,0;-2e2\n3;4\n"
    assert numbers(write(text), na=-200) == {"x": [None, None, 3], "y": [1.5, None, 4]}
    text = "x\ty\n9,999\t9.999\n9999\t1\n"
    assert numbers(write(text), na="9,999", thousands=",") == {"x": [None, None], "y": [9.999, 1]}


def test_a_blank_line_in_a_single_column_is_a_missing_value():
    assert numbers(write("x\n1\n\n3\n\n")) == {"x": [1, None, 3]}


def test_the_output_keeps_delimiter_decimal_separator_and_line_end():
    write("t;x\r\n1,50;0,5\r\n007;2\r\n")
    ss.transform_file(ss.fit_file("data.csv", ss.MaxAbsScaler(), columns="x"), "data.csv", "o.csv")
    assert Path("o.csv").read_bytes() == b"t;x\r\n1,50;0,25\r\n007;1,0\r\n"


@pytest.mark.parametrize(
    ("content", "flag", "reading", "expected"),
    [
        ('x,y\n"1,395",2\n5,3\n', "--thousands ','", {"thousands": ","}, [1395, 5]),
        ('x,y\n"1,395",2\n5,3\n', "--decimal ','", {"decimal": ","}, [1.395, 5]),
        ("x;y\n1.395;2\n5;3\n", "--thousands '.'", {"thousands": "."}, [1395, 5]),
        ("x,y\n1,é\n5,a\n".encode("latin-1"), "--encoding", {"encoding": "latin-1"}, [1, 5]),
        ("x,y\n1,é\n5,a\n".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, [1, 5]),
        ("x,y\n1,é\n5,a\n".encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}, [1, 5]),
        ("1,a\n5,b\n", "--no-header", {"header": False}, [1, 5]),
        ("1,***\n5,2\n", "--no-header", {"header": False, "na": "***"}, [1, 5]),
        ("2019,2020\n1,2\n5,3\n", "--header", {"header": True}, [1, 5]),
        ("x,y\nkg,m/s\n1,2\n5,3\n", "--skip-after-header 1", {"skip_after_header": 1}, [1, 5]),
        ("x,y\n1,2\n5,3\n\nSource: a survey\n", "--skip-footer 1", {"skip_footer": 1}, [1, 5]),
        ('{"x": 1}\n{"x": 5}\n', "--format jsonl", {"format": "jsonl"}, [1, 5]),
    ],
)
def test_an_ambiguous_form_is_refused_with_the_flag_that_fixes_it(content, flag, reading, expected):
    assert flag in refusal(write(content))
    assert next(iter(numbers("data.csv", **reading).values())) == expected


def test_a_number_that_reads_two_ways_is_never_skipped():
    assert "is ambiguous" in refusal(write('x,y\n"1,395",2\n5,3\n'), skip_bad_rows=True)


def test_late_decimal_commas_are_read(small_blocks):
    assert numbers(write("x;y\n" + "1;2\n" * 3000 + "1,5;2\n"))["x"] == [1] * 3000 + [1.5]


def test_one_file_never_has_two_decimal_separators(small_blocks):
    assert "--decimal" in refusal(write("x\ty\n" + "1.395\t2\n" * 3000 + "1,5\t2\n"))


def test_late_text_in_another_encoding_gets_its_line():
    write(b"x,t\n" + b"1,ab\n2,cd\n" * 300_000 + b"3,\xe9\n")
    with pytest.raises(ss.DataError, match=r"line 600002: the text is not UTF-8"):
        ss.transform_file(ss.fit_file("data.csv"), "data.csv", "out.csv")


@pytest.mark.parametrize(
    "last",
    ["Total,9,9", ",10,100", "All,10,100", "mean,2.5,25", "Total sales,10,7", "Total (all),1,100"],
)
def test_a_last_row_of_totals_stops_the_run(last):
    write("name,x,y\na,1,10\nb,2,20\nc,3,30\nd,4,40\n" + last)
    assert "line 6 (row 5) looks like totals" in refusal("data.csv")
    assert means(ss.fit_file("data.csv", skip_footer=1)) == {"x": 2.5, "y": 25}
    assert ss.fit_file("data.csv", as_data=True).n_samples_seen_.tolist() == [5, 5]


@pytest.mark.parametrize(
    "text",
    [
        "x\n1\n2\n0\n3\n",
        "x\n0\n5000\n0\n5000\n",
        "x,y\n1,1\n2,0\n0,1\n3,2\n",
        "t,x\nUp,2009\nJaws,1975\nAlien,1979\nTotal Recall,1990\n",
        "t,x\na,1\nb,2\nTotal,3\nc,5\n",
        "t,x\ngood,9\npoor,2\nfair,5\naverage,4\n",
    ],
)
def test_a_last_row_that_is_like_totals_by_chance_is_data(text):
    assert len(numbers(write(text))["x"]) == 4


def test_ids_keep_their_text():
    text = "a,b,c,x\n007,NA,9007199254740993,2\n010,1.50,,2\n"
    ss.transform_file(ss.fit_file(write(text), exclude="b"), "data.csv", "out.csv")
    assert [row[:3] for row in cells("out.csv")] == [row[:3] for row in cells("data.csv")]


@pytest.mark.parametrize(
    ("content", "reading", "expected"),
    [
        ("other;x\n1.2;1,395\n1.3;2,250\n", {"decimal": ","}, [1.395, 2.25]),
        ('other,x\n"1,2",1.395\n"3,4",2.250\n', {"decimal": "."}, [1.395, 2.25]),
        (
            "other,x\n192.168.100.200,1.395\n192.168.100.201,2.250\n",
            {"decimal": "."},
            [1.395, 2.25],
        ),
        ("other\tx\n1,2\t1.395\n3,4\t2.250\n", {"thousands": "."}, [1395, 2250]),
    ],
)
def test_a_column_that_is_no_feature_cannot_force_an_unusual_separator(content, reading, expected):
    assert "is ambiguous" in refusal(write(content), exclude="other")
    assert numbers("data.csv", exclude="other", **reading) == {"x": expected}


def test_lists_in_another_column_change_neither_the_numbers_read_nor_those_written():
    for cell, scaled in (("0.5", "0.25"), ("1", "0.5")):
        write(f'tags,x\n"1,2",{cell}\n"3,4",2\n"5,6",2\n')
        scaler = ss.fit_file("data.csv", ss.MaxAbsScaler(), exclude="tags")
        ss.transform_file(scaler, "data.csv", "out.csv")
        assert cells("out.csv")[1] == ["1,2", scaled]


@pytest.mark.parametrize("columns", [None, "x"])
def test_thousands_that_only_another_column_shows_get_a_note(columns, caplog):
    assert numbers(write("y;x\n2,5;1.395\n3;7\n"), columns=columns)["x"] == [1395, 7]
    assert "'1.395' in column 'x' is read as 1395" in caplog.text


def test_one_text_never_has_two_values(small_blocks):
    write("x\ty\n" + "1\t2\n" * 3000 + "1.395\t2\n" + "1\t2\n" * 3000 + "1.395\t2\n1,5\t2\n")
    assert "'1.395' is ambiguous" in refusal("data.csv")
    assert numbers("data.csv", decimal=",")["x"].count(1395) == 2


@pytest.mark.parametrize(
    ("content", "flag", "reading", "expected"),
    [
        ("mon,NA\ntue,4\nwed,6\n", "--no-header", {"header": False}, {"column_2": [None, 4, 6]}),
        (
            "1.5,2.5,ERR\n1,2,3\n1,2,3\n",
            "--no-header",
            {"header": False, "na": "ERR"},
            {"column_1": [1.5, 1, 1], "column_2": [2.5, 2, 2], "column_3": [None, 3, 3]},
        ),
        (
            "x y\n1 200\n5 300\n",
            "--delimiter whitespace",
            {"delimiter": "whitespace"},
            {"x": [1, 5], "y": [200, 300]},
        ),
        ("net sum\n1 200\n", "--thousands ' '", {"thousands": " "}, {"net sum": [1200]}),
        ('"x,y"\n"1,2"\n', "take the quotes off", {"decimal": ","}, {"x,y": [1.2]}),
        (
            "x,y\n1,2\nx,y\n3,4\n",
            "header is repeated",
            {"skip_bad_rows": True},
            {"x": [1, 3], "y": [2, 4]},
        ),
    ],
)
def test_a_row_that_could_be_misread_is_refused(content, flag, reading, expected):
    assert flag in refusal(write(content))
    assert numbers("data.csv", **reading) == expected


@pytest.mark.parametrize("header", ["PAR1,PAR2", "Na,K", "2020,Total", "# of rooms,y"])
def test_unusual_names_are_names(header):
    assert list(numbers(write(f"{header}\n1,2\n3,4\n"))) == header.split(",")


@pytest.mark.parametrize("reading", [{"header": False}, {"no_header": True}])
def test_either_keyword_makes_the_first_row_data(reading):
    assert numbers(write("1,2\n3,4\n"), **reading) == {"column_1": [1, 3], "column_2": [2, 4]}


def test_a_commented_header_may_have_a_blank_line_below_it():
    assert numbers(write("#id,x\nb,NA\nc,3\nd,4\n")) == {"x": [None, 3, 4]}


def test_a_list_of_values_for_missing_is_refused():
    with pytest.raises(ss.SettingsError, match="repeat it"):
        ss.fit_file(write("x\n1\n-999\n"), na="-999,-9999")


@pytest.mark.parametrize(
    ("footer", "count"),
    [("Total,6\n", 1), ("Source: a survey,\nNotes,\n", 2), ("\nSource\nNote 1\n\nNote 2\n", 3)],
)
def test_the_error_for_a_footer_counts_its_rows(footer, count):
    assert f"--skip-footer {count} " in refusal(write("year,x\n1,1\n2,2\n3,3\n" + footer))
    assert numbers("data.csv", skip_footer=count) == {"year": [1, 2, 3], "x": [1, 2, 3]}


@pytest.mark.parametrize(
    ("footer", "reading", "count"),
    [
        ("All,10,100,0.5\n", {}, 1),
        ("Total,10,100,\nSource: a survey,,,\n", {}, 2),
        ("Total,10,100,\nSource: a survey,,,\n", {"skip_footer": 1}, 2),
        ("Total,10,100,\nSource: a survey\n", {"skip_bad_rows": True}, 2),
    ],
)
def test_the_advice_on_totals_counts_the_remarks_below_them(footer, reading, count):
    write("name,x,y,rate\na,1,10,.5\nb,2,20,.5\nc,3,30,.5\nd,4,40,.5\n" + footer)
    assert f"--skip-footer {count} " in refusal("data.csv", **reading)
    assert numbers("data.csv", skip_footer=count)["x"] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("name", "head", "row"), [("a.csv", "x\n", "1\n"), ("a.jsonl", "", '{"x": 1}\n')]
)
def test_a_footer_is_never_skipped_in_part(name, head, row, small_blocks):
    write(head + row.replace("1", "1." + "0" * 100) * 500, name)
    assert "--skip-footer reaches back" in refusal(name, skip_footer=400)
    assert len(numbers(name, skip_footer=5)["x"]) == 495


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("title", ["", "東京都\n"])
def test_utf_16_is_never_learned_as_categories(encoding, title):
    write(f"{title}x,y\n1,a\n5,a\n".encode(encoding))
    with pytest.raises(ss.DataError, match="--encoding"):
        ss.fit_file("data.csv", ss.OneHotEncoder(), skip_rows=title.count("\n"), skip_bad_rows=True)
