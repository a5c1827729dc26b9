"""Each message that names a flag is followed here, and must lead to the clean file's result."""

import ast
import json
import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

import streamscale as ss
from tests.conftest import ROOT
from tests.files.support import write

FLAG = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]+")


class Case(NamedTuple):
    content: str | bytes
    advice: str  # The message must have each flag of these, with its value.
    clean: str = "x,y\n1,10\n2,20\n3,30\n6,50\n"
    given: str = ""  # The flags of the first try, which stay unless the advice replaces them.
    status: int = 1
    both: str = ""  # The clean file needs these flags too.


HEAD, TAIL = "x,y\n1,10\n2,20\n", "3,30\n6,50\n"
CLEAN = HEAD + TAIL
ONLY_Y = "y\n10\n20\n30\n50\n"
WITH_GAP = HEAD + ",40\n" + TAIL
UNNAMED = "column_1,column_2\n" + CLEAN[4:]
JSON = "".join(json.dumps({"x": x, "y": y}) + "\n" for x, y in [(1, 10), (2, 20), (3, 30), (6, 50)])
TOWNS = "x,t\n1,Graz\n2,Linz\n3,Graz\n7,Graz\n"
LATE_NUMBERS = "x,y\n" + "off,1\n" * 3000 + "1,2\n3,4\n" * 500
LATE_PADDING = "x,y\n" + "120,1\n" * 3000 + "007,2\n"
MANY_WORDS = HEAD + "".join(f"{word},1\n" for word in "abcdef") + TAIL * 3

CASES = {
    "Latin-1": Case(
        CLEAN.replace("y", "é").encode("latin-1"), "--encoding latin-1", CLEAN.replace("y", "é")
    ),
    "UTF-16": Case(CLEAN.encode("utf-16"), "--encoding utf-16"),
    "a wrong encoding": Case(
        CLEAN.replace("y", "é").encode("latin-1"),
        "--encoding latin-1",
        CLEAN.replace("y", "é"),
        given="--encoding ascii",
    ),
    "JSON Lines": Case(JSON, "--format jsonl"),
    "no header": Case(CLEAN[4:], "--no-header", UNNAMED),
    "a header of numbers": Case(
        "1990,2000\n" + CLEAN[4:], "--header", "1990,2000\n" + CLEAN[4:], both="--header"
    ),
    "one column with commas": Case("x\n1,5\n2,5\n", "--delimiter ';'", "x\n1.5\n2.5\n"),
    "one number like two columns": Case(
        "x y\n1 200\n5 300\n", "--thousands ' '", "x y\n1200\n5300\n", both="--delimiter ,"
    ),
    "columns like one number": Case(
        "x y\n1 200\n5 300\n", "--delimiter whitespace", "x,y\n1,200\n5,300\n"
    ),
    "quoted rows": Case('"x,y"\n"1,2"\n', "--decimal ','", '"x,y"\n1.2\n'),
    "aligned, with a space as delimiter": Case(
        "x y\n1   10\n2  20\n 3 30\n6 50\n", "--delimiter whitespace", given="--delimiter ' '"
    ),
    "aligned only later": Case(
        "x\ty\n" + "1\t2\n" * 300 + "3\t\t4\n5\t6\n",
        "--delimiter whitespace",
        "x,y\n" + "1,2\n" * 300 + "3,4\n5,6\n",
    ),
    "names below made-up ones": Case(",X1\n" + CLEAN, "--skip-rows 1"),
    "names below other names": Case(
        "Report,2nd quarter\nof May,of June\n" + CLEAN[4:],
        "--skip-rows 1",
        "of May,of June\n" + CLEAN[4:],
    ),
    "names below a title": Case("Title\n\nV1,V2\n" + CLEAN, "--skip-rows 3"),
    "names below metadata": Case("Place,Graz\nLat,47.1\n" + CLEAN, "--skip-rows 2"),
    "row names": Case("x,y\n7,1,10\n3,2,20\n", "--row-names", HEAD),
    "row names and one column": Case("y\nu\t10\nv\t20\n", "--row-names", "y\n10\n20\n"),
    "a word in a row with an id like a comment": Case(
        "t,x\n#1,1\n#2,lost\n#3,3\n#4,7\n", "--na lost", "x\n1\nNA\n3\n7\n"
    ),
    "a word with an equals sign": Case(WITH_GAP.replace(",40", "e=5,40"), "--na x=e=5", WITH_GAP),
    "a comment in JSON Lines": Case("# about\n" + JSON, "--comment '#'", given="--format jsonl"),
    "an escaped line end": Case("x,t\n1,a\n2,b\\\nc\n3,d\n", r"--escape-char '\'", "x\n1\n2\n3\n"),
    "units": Case("x,y\nkg,kg\n" + CLEAN[4:], "--skip-after-header 1"),
    "a currency as a unit": Case("x,y\n$,\n" + CLEAN[4:], "--skip-after-header 1"),
    "a header of three rows": Case(
        "t,x,y\nTS,RN,degC\n,,Avg\n" + "".join(f"2031-01-01,{row}\n" for row in CLEAN.split()[1:]),
        "--skip-after-header 2",
    ),
    "a first row like units": Case(
        "x,y\nlost,lost\n" + CLEAN[4:], "--na lost", "x,y\n,\n" + CLEAN[4:]
    ),
    "a point for missing": Case(
        "day,x\n2031-01-01,2.1\n2031-01-02,.\n2031-01-03,2.3\n", "--na .", "x\n2.1\nNA\n2.3\n"
    ),
    "a second table": Case(
        ",x\n203101,1\n203102,3\n\nYearly\n,x\n2031,40\n2032,60\n", "--skip-footer 4", "x\n1\n3\n"
    ),
    "a second table, when skipping": Case(
        CLEAN + ",\nYearly,\nx,y\n40,60\n", "--skip-footer 3", given="--skip-bad-rows"
    ),
    "quotes that join rows": Case(
        'name\tkg\na\t10\n"b\t20\nc\t30\nd 12"\t40\ne\t50\n',
        "--quote-char none",
        "kg\n10\n20\n30\n40\n50\n",
    ),
    "a cell that is like rows": Case(
        'name\tkg\na\t10\n"b\t20\nc"\t30\n', "--quote-char '\"'", "kg\n10\n30\n"
    ),
    "a quote that is text": Case('t,x\n"Big" Jim,1\nAnn,3\n', "--quote-char none", "x\n1\n3\n"),
    "a few codes": Case(
        "x,y\n" + "".join(f"{'C' * (n % 20 == 9)}{2 * n},2\n" for n in range(140)),
        "--exclude x",
        "y\n" + "2\n" * 140,
    ),
    "a real -999": Case("x\n1\n-999\n2\n3\n", "--as-data", "x\n1\n-999\n2\n3\n", both="--as-data"),
    "a real row named Total": Case("t,x\na,1\nb,2\nTotal,4\n", "--as-data", "x\n1\n2\n4\n"),
    "a real row with a hash": Case("t,x\na,1\n#b,9\nc,3\n", "--as-data", "x\n1\n9\n3\n"),
    "named totals": Case("t,x\nA,10\nB,20\nC,30\nTotal,60\n", "--skip-footer 1", "x\n10\n20\n30\n"),
    "totals above a mean": Case(
        "t,x\nA,10\nB,20\nC,30\nTotal,60\nAverage,20\n", "--skip-footer 2", "x\n10\n20\n30\n"
    ),
    "a mean above totals": Case(
        "t,x\nA,10\nB,20\nC,30\nMean,20\nTotal,60\n", "--skip-footer 2", "x\n10\n20\n30\n"
    ),
    "a second table with other names": Case(CLEAN + "\nu,v\n7,8\n", "--skip-footer 2"),
    "a second table right below, when skipping": Case(
        CLEAN + "u,v\n7,8\n9,9\n", "--skip-footer 3", given="--skip-bad-rows"
    ),
    "a second table with one column of numbers": Case(
        "t,x\na,1\nb,2\n\ntown,size\nGraz,300\n", "--skip-footer 2", "x\n1\n2\n"
    ),
    "a repeated header": Case(HEAD + "x,y\n" + TAIL, "--skip-bad-rows"),
    "a short row": Case(HEAD + "7\n" + TAIL, "--skip-bad-rows"),
    "an open quote": Case(HEAD + '7,"8\n' + TAIL, "--skip-bad-rows"),
    "a broken JSON line": Case('{"x\n' + JSON, "--skip-bad-rows", given="--format jsonl"),
    "many words": Case(MANY_WORDS, "--skip-bad-rows", HEAD + TAIL * 3),
    "a short footer": Case(CLEAN + "\nSource\nNotes\n", "--skip-footer 2"),
    "a footer of cells": Case(CLEAN + "Total,110\n", "--skip-footer 1"),
    "totals": Case(CLEAN + "12,110\n", "--skip-footer 1"),
    "a short comment": Case(HEAD + "# restart\n" + TAIL, "--comment '#'"),
    "a comment with a comma": Case(HEAD + "// so, again\n" + TAIL, "--comment //"),
    "a comment below NumPy's header": Case("# " + HEAD + "# pause\n" + TAIL, "--comment '#'"),
    "a row that is commented out": Case("t,x\na,1\n#b,9\nc,3\n", "--comment '#'", "x\n1\n3\n"),
    "an escaped quote": Case(
        't,x\n"pipe 3\\", steel",4\n"bolt",1\n', r"--escape-char '\'", "x\n4\n1\n"
    ),
    "an escaped delimiter": Case(
        "t,x\na,1\nb,2\npipe\\, steel,4\n", r"--escape-char '\'", "x\n1\n2\n4\n"
    ),
    "a placeholder": Case(WITH_GAP.replace(",40", "***,40"), "--na '***'", WITH_GAP),
    "a word": Case(WITH_GAP.replace(",40", "no data,40"), "--na 'no data'", WITH_GAP),
    "a word, in a column to leave": Case(CLEAN.replace("\n2,", "\nlost,"), "--exclude x", ONLY_Y),
    "infinity": Case(WITH_GAP.replace(",40", "-inf,40"), "--na -inf", WITH_GAP),
    "a limit": Case(CLEAN.replace("\n2,", "\n<2,"), "--exclude x", ONLY_Y),
    "a word before numbers": Case(LATE_NUMBERS, "--na off", LATE_NUMBERS.replace("off", "")),
    "a word before numbers, to leave": Case(
        LATE_NUMBERS, "--exclude x", LATE_NUMBERS, both="--columns y"
    ),
    "a mark for missing": Case(WITH_GAP.replace(",40", "-999,40"), "--na -999", WITH_GAP),
    "a mark for missing in two columns": Case(
        CLEAN + "-200,5\n4,-200\n", "--na -200", CLEAN + ",5\n4,\n"
    ),
    "thousands": Case('x\n"1,395"\n5\n', "--thousands ','", "x\n1395\n5\n"),
    "decimals": Case("x;y\n1.395;1\n5;1\n", "--decimal '.'", "x,y\n1.395,1\n5,1\n"),
    "a wrong decimal mark": Case(
        "x;y\n1,5;1\n5;1\n",
        "--decimal ',' --thousands '.'",
        "x,y\n1.5,1\n5,1\n",
        given="--decimal .",
    ),
    "two decimal marks": Case(
        "x;y\n1,5;1\n2,5;1\n3.5;1\n4;1\n", "--skip-bad-rows", "x,y\n1.5,1\n2.5,1\n4,1\n"
    ),
    "a late id": Case(LATE_PADDING, "--exclude x", LATE_PADDING, both="--columns y"),
    "a late zero": Case(LATE_PADDING, "--columns x,y", LATE_PADDING.replace("007", "7")),
    "codes that are quantities": Case(
        "y,zip\n8,10\n12,20\n",
        "--method standard:zip",
        "y,zip\n8,10\n12,20\n",
        status=0,
        both="--method standard:zip",
    ),
    "a percentage that is missing": Case(
        "x\n8%\n-1\n12%\n", "--na -1", "x\n8\nNA\n12\n", given="--columns x"
    ),
    "two columns of one name": Case(
        "x,x,y\n1,1,10\n2,2,20\n3,3,30\n6,6,50\n", "--exclude x", ONLY_Y
    ),
    "ids that are wanted": Case("x\n007\n009\n", "--columns x", "x\n7\n9\n"),
    "text that is named": Case(
        TOWNS, "--method onehot:t", TOWNS, given="--columns x,t", both="--method onehot"
    ),
    "text that is left out": Case(
        TOWNS, "--method onehot", TOWNS, status=0, both="--method onehot:t"
    ),
    "only text": Case("t\na\nb\na\n", "--method onehot", "t\na\nb\na\n", both="--method onehot:t"),
    "codes with a word": Case(
        "t\n1\n2\nmore\n2\n",
        "--method onehot:t",
        "t\n1\n2\nmore\n2\n",
        given="--method onehot",
        both="--method onehot:t",
    ),
    "an unusual delimiter": Case(CLEAN.replace(",", "~"), "--delimiter '~'"),
}
# For these, the message can name only the flag. The user knows the value.
WITHOUT_VALUE = ("--encoding", "--exclude", "--columns", "--delimiter '~'")


def assert_advised(advice, message):
    for flag in advice.replace(" --", "\0--").split("\0"):
        assert (flag.split()[0] if flag.startswith(WITHOUT_VALUE) else flag) in message
    if "--skip" not in advice:  # Skipping would drop a row that the advised flag reads.
        assert "--skip-bad-rows" not in message


@pytest.mark.parametrize("name", CASES)
def test_advice_on_reading_gives_the_clean_result(name, command, small_blocks):
    case = CASES[name]
    write(case.content), write(case.clean, "clean.csv")
    assert_advised(case.advice, command(f"fit data.csv -o s.json {case.given}", case.status).err)
    followed = command(f"scale data.csv --save s.json {case.given} {case.advice}")
    assert "Warning" not in followed.err or "--skip-bad-rows" in case.advice
    command(f"fit clean.csv -o clean.json {case.both}")
    ours, clean = ss.load("s.json"), ss.load("clean.json")
    if isinstance(clean, ss.Preprocessor):
        assert ours.transform(rows := pd.read_csv("clean.csv")).equals(clean.transform(rows))
    else:
        assert ours.summary().equals(clean.summary())


@pytest.mark.parametrize(
    ("row", "first"),
    [
        ("a,n.a.,n.a.", "--na n.a. if"),
        ("a,missing,", "--na missing if"),
        ("a,Unknown,n.d.", "--na Unknown --na n.d. if"),
        ("name,kg,kg", "--skip-after-header 1"),
    ],
)
def test_the_likelier_reading_of_a_first_row_without_numbers_comes_first(row, first, command):
    write(f"t,x,y\n{row}\nb,1,2\nc,3,4\n")
    assert f"; pass {first}" in command("fit data.csv -o s.json", 1).err


def labelled(labels):
    return "x,y\n" + "".join(f"{index % 7},{label}\n" for index, label in enumerate(labels))


TWO, NUMBERS = ["a", "b"] * 5, [n / 4 for n in range(30)]
REGRESSION = "--task regression"
TRAINING = {
    "a missing label": Case(labelled([*TWO, ""]), "--skip-bad-rows", labelled(TWO)),
    "labels in two letter cases": Case(
        labelled("aAbaAb"),
        "--as-data",
        labelled("aAbaAb"),
        "--task multiclass",
        1,
        "--task multiclass --as-data",
    ),
    "a third label": Case(
        labelled("abcabc"), "--task multiclass", labelled("abcabc"), both="--task multiclass"
    ),
    "numbers as two labels": Case(
        labelled(NUMBERS), REGRESSION, labelled(NUMBERS), both=REGRESSION
    ),
    "numbers as classes": Case(
        labelled(NUMBERS * 3), REGRESSION, labelled(NUMBERS * 3), "--task multiclass", 1, REGRESSION
    ),
    "numbers as too many classes": Case(
        labelled(range(1200)), REGRESSION, labelled(range(1200)), "--task multiclass", 1, REGRESSION
    ),
    "labels as numbers": Case(
        labelled(TWO), "--task multiclass", labelled(TWO), REGRESSION, 1, "--task multiclass"
    ),
    "a word among numbers": Case(
        labelled([*NUMBERS, "x"]), "--skip-bad-rows", labelled(NUMBERS), REGRESSION, 1, REGRESSION
    ),
    "a mark for a missing target": Case(
        labelled([*NUMBERS, -999]),
        "--na y=-999 --skip-bad-rows",
        labelled(NUMBERS),
        REGRESSION,
        1,
        f"{REGRESSION} --na y=-999",
    ),
    "an infinite target": Case(
        labelled([*NUMBERS, "inf"]), "--skip-bad-rows", labelled(NUMBERS), REGRESSION, 1, REGRESSION
    ),
    "a target that is ambiguous": Case(
        labelled([1, 2, '"1,395"']),
        "--thousands ','",
        labelled([1, 2, 1395]),
        REGRESSION,
        1,
        REGRESSION,
    ),
    "an infinite weight": Case(
        "x,y,w\n1,a,1\n2,b,2\n3,a,inf\n",
        "--skip-bad-rows",
        "x,y,w\n1,a,1\n2,b,2\n",
        "--weight w",
        1,
        "--weight w",
    ),
    "a negative weight": Case(
        "x,y,w\n1,a,1\n2,b,2\n3,a,-1\n",
        "--skip-bad-rows",
        "x,y,w\n1,a,1\n2,b,2\n",
        "--weight w",
        1,
        "--weight w",
    ),
}


@pytest.mark.parametrize("name", TRAINING)
def test_advice_on_training_gives_the_clean_result(name, command):
    case, line = TRAINING[name], "train {0}.csv --target y --epochs 2 -o {0}.json {1}"
    write(case.content), write(case.clean, "clean.csv")
    assert_advised(case.advice, command(line.format("data", case.given), case.status).err)
    (
        command(line.format("data", f"{case.given} {case.advice}")),
        command(line.format("clean", case.both)),
    )
    ours, clean = (ss.load(f"{name}.json").to_dict() for name in ("data", "clean"))
    ours["state"]["scaler"]["state"].pop("separators", None)
    assert ours == clean


GOOD, SHORT = "1,10\n2,20\n", "7\n"
NOT_TO_SKIP = {
    "a header that is too long": ("x,y,z\n" + GOOD * 20, ""),
    "a wrong delimiter": ("x;y\n" + "1,5;2\n2;3,5,5\n3,1,2;4\n", "--delimiter ,"),
    "a second, longer table": ("x,y\n" + GOOD * 170 + "1,2,3\n" * 5000, ""),
    "a short row above an escaped one": (
        "x,t\n" + GOOD + SHORT + GOOD + '3,"a\\", b"\n' + GOOD,
        "",
    ),
    "a short row above a placeholder": ("x,y\n" + GOOD + SHORT + GOOD + "***,1\n" + GOOD, ""),
    "units above a placeholder": ("x,y\nkg,kg\n" + GOOD + "***,1\n" + GOOD, ""),
    "names below made-up ones": (",X1,X2\nID,limit,age\n1,200,30\n2,400,50\n", ""),
    "faults of two kinds": (
        "x,y\n" + GOOD * 6 + SHORT * 8 + "".join(f"{word},1\n" for word in "abcdefgh"),
        "",
    ),
    "a column of text": ("x,y\n" + "".join(f"w{n},1\n" for n in range(20)), "--columns x"),
    "a column of dates": ("x,y\n2024-01-31,1\n2024-02-01,2\n", "--columns x"),
    "JSON that is spread over lines": ('{"x": 1}\n{\n"x": 2\n}\n', "--format jsonl"),
    "labels that are mostly missing": (labelled(["a", "b", "", "", ""]), "--target y"),
    "targets that are mostly words": (labelled([1, 2, "u", "v", "w"]), f"--target y {REGRESSION}"),
}


@pytest.mark.parametrize("name", NOT_TO_SKIP)
def test_skipping_is_not_advised_for_most_rows_or_for_rows_that_a_flag_reads(
    name, command, small_blocks
):
    content, flags = NOT_TO_SKIP[name]
    line = f"{'train' if '--target' in flags else 'fit'} {write(content)} -o s.json {flags}"
    message = command(line, 1).err
    assert "Error: data.csv" in message
    assert "--skip-bad-rows" not in message


def test_a_saved_scaler_gets_no_advice_that_only_a_new_one_could_follow(command):
    command(f"fit {write(CLEAN)} -o s.json")
    for content in "x,y\na,1\nb,2\n", CLEAN + "lost,1\n1,1\n":
        message = command(f"transform s.json {write(content)}", 1).err
        assert "--method" not in message
        assert "--exclude" not in message


@pytest.mark.parametrize(
    ("first", "second", "advice"),
    [
        ("fit data.csv --freeze", "fit new.csv --update s.json", "--unfreeze"),
        ("fit data.csv", "fit new.csv --incremental", "--update s.json"),
        ("fit data.csv --incremental --freeze", "fit data.csv new.csv --incremental", "--unfreeze"),
    ],
)
def test_advice_on_going_on_gives_the_scaler_of_all_rows(first, second, advice, command):
    write(HEAD), write("x,y\n" + TAIL, "new.csv")
    command(f"{first} -o s.json")
    assert advice in command(f"{second} -o s.json", 2 if "update" in advice else 1).err
    command(f"{second} -o s.json {advice}")
    assert ss.load("s.json").summary().equals(ss.fit_file(write(CLEAN)).summary())


def test_advice_on_the_sheet_gives_the_clean_result(command):
    with pd.ExcelWriter("data.xlsx") as book:
        pd.DataFrame({"note": ["Sales", "by month"]}).to_excel(book, sheet_name="A", index=False)
        pd.read_csv(write(CLEAN)).to_excel(book, sheet_name="B", index=False)
    message = command("fit data.xlsx -o s.json", 1).err
    assert "--sheet chooses another of 'B'" in message
    assert "check --sheet" in message
    command("fit data.xlsx -o s.json --sheet B")
    assert ss.load("s.json").summary().equals(ss.fit_file("data.csv").summary())


def test_advice_on_an_infinite_label_gives_the_clean_result(command):
    table = pd.DataFrame({"x": [1, 2, 3, 4], "y": [0, 1, float("inf"), 1]})
    table.to_parquet("data.parquet"), table.drop(2).to_parquet("clean.parquet", index=False)
    line = "train {0}.parquet --target y --epochs 2 -o {0}.json {1}"
    assert "--na inf" in command(line.format("data", ""), 1).err
    assert "--skip-bad-rows" in command(line.format("data", "--na inf"), 1).err
    for name in "data", "clean":
        command(line.format(name, "--na inf --skip-bad-rows"))
    assert Path("data.json").read_text() == Path("clean.json").read_text()


TRAIN = "train data.csv --target y --epochs 3"
# Each has a command whose advice is followed, a command that then fails, and that advice.
LINES = [
    (f"{TRAIN} --spool-dir nowhere", "", "--spool-dir ."),
    (f"{TRAIN} --holdout 0.0001", "", "--holdout 0.2"),
    (f"{TRAIN} --test none.csv", "", "--test new.csv"),
    ("train data.csv --target gaps --epochs 3", "", "--target y"),
    (f"{TRAIN} --task regression --optimizer sgd --learning-rate 1e6", "", "--learning-rate 0.01"),
    ("fit data.csv -o s.json --by t --unseen error", "transform s.json new.csv", "--unseen pooled"),
    ("scale data.csv --method onehot:id --max-categories 20000", "", "--max-categories 5"),
    (
        "fit data.csv -o s.json --columns y --method quantile --output-distribution normal",
        "export s.json --to sql",
        "--output-distribution uniform",
    ),
]


@pytest.mark.parametrize(("first", "second", "advice"), LINES, ids=[line[2] for line in LINES])
def test_advice_on_a_setting_lets_the_command_succeed(first, second, advice, command):
    count = 10_001 if "onehot" in first else 40
    rows = (f"{n % 7},{n % 2},{'ab'[n % 2]},{'' if n % 5 else n % 2},k{n}\n" for n in range(count))
    write("x,y,t,gaps,id\n" + "".join(rows))
    write(header := "x,y,t,gaps,id\n", "none.csv"), write(header + "1,1,c,1,k\n", "new.csv")
    if second:
        command(first)
    assert advice.split()[0] in command(second or first, 1).err
    command(f"{first} {advice}")
    if second:
        command(second)


# These need more than one file and a command, so the tests in the files that are named follow them.
FOLLOWED_ELSEWHERE = {
    "tables/test_chain.py": [
        "--date-format",
        "--date-parts",
        "--holdout-last",
        "--log-target",
        "--n-features",
    ],
    "cli/test_advice.py": ["--sheet", "--unfreeze", "--update"],
    "jobs/test_online.py": ["--by", "--halflife", "--save", "--time-unit"],
    "kafka/test_online.py": ["--output-topic"],
    "kafka/test_advice.py": ["--state-dir"],
    "kafka/test_production.py": ["--timeout"],
    "kafka/test_records.py": ["--skip-bad-records"],
    "kafka/test_broker.py": ["--accept-loss", "--dead-letter-topic"],
    "kafka/test_mostly_bad.py": ["--accept-mostly-bad"],
    "models/test_optimum.py": ["--l2"],
    "kafka/test_registry.py": ["--config", "--schema-registry"],
}
# A message names these to say which flag was given, or is to be checked. It advises no value.
ONLY_MENTIONED = {
    "--bootstrap-servers",
    "--class-weight",
    "--incremental",
    "--model",
    "--report",
    "--scheduler",
}


def flags_in_messages():
    """Return the flags that the source's messages name, except in errors of the command line."""
    found = {}
    for path in (ROOT / "streamscale").rglob("*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        skipped = {
            inner
            for node in ast.walk(tree)
            if is_docstring(node) or is_about_usage(node)
            for inner in ast.walk(node)
        }
        for node in set(ast.walk(tree)) - skipped if path.parent.name != "cli" else ():
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                found |= dict.fromkeys(FLAG.findall(node.value), f"{path.name}:{node.lineno}")
    return found


def is_docstring(node):
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def is_about_usage(node):
    called = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
    return called == "SettingsError" or called.startswith("settings.")


def test_a_test_follows_every_flag_that_a_message_names():
    cases = [*CASES.values(), *TRAINING.values()]
    followed = {flag for case in cases for flag in FLAG.findall(case.advice)}
    followed |= ONLY_MENTIONED | {flag for *_, advice in LINES for flag in FLAG.findall(advice)}
    for name, flags in FOLLOWED_ELSEWHERE.items():
        text = (ROOT / "tests" / name).read_text(encoding="utf-8")
        text = re.sub(r"(?s)\nFOLLOWED_ELSEWHERE = .*?}", "", text)
        followed |= {
            flag for flag in flags if flag in text or f"{flag[2:]}=".replace("-", "_") in text
        }
    assert {flag: at for flag, at in flags_in_messages().items() if flag not in followed} == {}


def test_advice_on_json_with_too_many_keys(command):
    write("".join(json.dumps({"x": n, f"k{n}": "a"}) + "\n" for n in range(2500)), "a.jsonl")
    assert "--columns, and write JSON Lines" in command("scale a.jsonl -o out.csv", 1).err
    command("scale a.jsonl -o out.jsonl --columns x --method minmax")
    assert json.loads(Path("out.jsonl").read_text().splitlines()[-1]) == {"x": 1, "k2499": "a"}
