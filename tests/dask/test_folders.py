"""Workers write a folder just as one machine does."""

import pytest

import streamscale as ss
from tests.files.support import tree, write_tree

DAYS = {f"t/day={n}/a.csv": f"Title\nx,town\n{n},Graz\n-1,Linz\n" for n in range(1, 6)}


@pytest.fixture
def scheduler(client):
    write_tree(DAYS)
    return f"--scheduler {client.scheduler.address}"


@pytest.mark.parametrize("method", ["minmax", "minmax --method onehot"])
def test_scale_and_transform_write_the_same_folder(method, scheduler, command):
    here = command(f"scale t -o here/ --na -1 --method {method}")
    spread = command(f"scale t -o spread/ --na -1 --method {method} --save s.json {scheduler}")
    command(f"transform s.json t -o again/ {scheduler}")
    assert tree("spread") == tree("again") == tree("here")
    assert spread.err == here.err.replace("here/", "spread/")


def test_a_bad_file_is_named_and_gets_no_output(scheduler, command):
    command("fit t -o s.json")
    write_tree({"t/day=3/a.csv": "x\n1\nlost\n2\n"})
    assert "t/day=3/a.csv, line 3" in command(f"transform s.json t -o out/ {scheduler}", 1).err
    assert "day=3/a.csv" not in tree("out")
    assert "must name a folder" in command(f"transform s.json t -o out.csv {scheduler}", 2).err


def test_an_incremental_fit_remembers_files_and_late_columns(scheduler, command):
    command(f"fit t -o s.json --incremental {scheduler}")
    write_tree({"t/day=6/a.csv": "x,town,late\n6,Graz,2\n"})
    for _ in range(2):
        command(f"fit t -o s.json --incremental {scheduler}")
    assert ss.load("s.json").summary()["count"].to_dict() == {"x": 11, "late": 1}
