"""`scale` is `fit` and then `transform`."""

import io
import sys
from pathlib import Path

import pandas as pd
import pytest

import streamscale as ss
from tests.files.support import tree, write, write_tree

TABLE = "Sales\nid,x,y,town\n007,1,10,Graz\n008,2,-1,Linz\nodd\n009,6,30,Graz\n010,3,20,Linz\n"
READING = "--na -1 --skip-bad-rows"


@pytest.mark.parametrize(
    "flags", ["", "--method robust --exclude y --freeze", "--method onehot --by town --impute"]
)
def test_it_writes_and_saves_what_the_two_commands_do(flags, command):
    fitted = command(f"fit {write(TABLE)} -o two.json {READING} {flags}")
    transformed = command(f"transform two.json data.csv {READING}")
    scaled = command(f"scale data.csv --save one.json {READING} {flags}")
    assert scaled.out == transformed.out
    assert scaled.err == fitted.err  # No note comes twice.
    assert Path("one.json").read_text() == Path("two.json").read_text()


@pytest.mark.parametrize("name", ["data.csv.gz", "data.parquet", "data.xlsx"])
def test_standard_input_gives_what_a_file_does(name, command, monkeypatch):
    frame = pd.DataFrame({"x": [1, 2, 6], "id": ["7", "8", "9"]})
    {"gz": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}[name.split(".")[-1]](
        name
    )
    command(f"scale {name} --columns x -o file.jsonl")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path(name).read_bytes())))
    command("scale - --columns x -o pipe.jsonl")
    assert Path("pipe.jsonl").read_text() == Path("file.jsonl").read_text()


def test_an_incremental_run_writes_all_files_by_the_new_scaler(command):
    line = "scale t -o out/ --method maxabs --incremental --save s.json"
    write_tree({"t/1.csv": "x\n2\n"}), command(line)
    write_tree({"t/2.csv": "x\n4\n"})
    assert "Learning 1 new file; 1 already learned" in command(line).err
    assert tree("out") == {"1.csv": "x\n0.5\n", "2.csv": "x\n1.0\n"}
    assert ss.load("s.json").n_samples_seen_.tolist() == [2]


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ("-o a.csv --save a.csv", "both name"),
        ("-o data.csv", "also an input"),
        ("--save data.csv", "also an input"),
        ("--save -", "both name"),
        ("--incremental", "needs a file"),
        ("-o x.npy --save s.json", "cannot write the format of"),
        ("--comment ''", "--comment must be"),
        ("--escape-char ab", "--escape-char must be"),
    ],
)
def test_bad_usage_is_refused_before_any_work(flags, problem, command):
    assert problem in command(f"scale {write(TABLE)} {flags}", 2).err
    assert tree(".") == {"data.csv": TABLE}


def test_an_escape_sequence_in_a_name_is_shown_as_text(command):
    write("x\n1\nlost\n2\n", name := "a\x1b[2Jb.csv")
    for line in f"fit '{name}' -o s.json", f"show '{name}'", f"fit '{name}x' -o s.json":
        message = command(line, 1).err
        assert "a\\x1b[2Jb.csv" in message
        assert "\x1b" not in message


@pytest.mark.slow
def test_a_report_is_written_also_when_there_is_nothing_new(command):
    write("x,y\n1,2\n3,5\n")
    for _ in range(2):
        command("scale data.csv --incremental --save s.json --report r.html")
        assert "Scaling report" in Path("r.html").read_text()


def test_names_may_come_on_lines_of_their_own(command):
    write("a,b,c\n1,2,3\n3,4,5\n")
    assert command("scale data.csv --columns 'a\nc'").out == "a,b,c\n-1.0,2,-1.0\n1.0,4,1.0\n"


def test_a_bound_may_have_an_exponent_beside_minmax(command):
    write("a,b\n1,2\n3,4\n")
    printed = command("scale data.csv --method minmax:a --method standard --clip 5e-1").out
    assert printed == "a,b\n0.0,-0.5\n1.0,0.5\n"
