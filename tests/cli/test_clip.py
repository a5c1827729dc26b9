"""`--clip` takes a bound for some methods and none for minmax."""

from pathlib import Path

import pytest

import streamscale as ss


@pytest.fixture(autouse=True)
def _data():
    Path("a.csv").write_text("x,y\n1,0\n3,1\n")


@pytest.mark.parametrize(
    ("flags", "clip"),
    [
        ("--method minmax --clip a.csv", True),
        ("--clip a.csv --method=minmax", True),
        ("a.csv --method minmax --clip", True),
        ("--method minmax --clip true a.csv", True),
        ("--method minmax --clip false a.csv", False),
        ("--clip 2.5 a.csv", 2.5),
    ],
)
def test_the_files_name_is_not_taken_for_a_bound(command, flags, clip):
    command(f"fit {flags} -o s.json")
    assert repr(ss.load("s.json").clip) == repr(clip)
    command(f"train {flags} --target y -o m.json")
    assert repr(ss.load("m.json").scaler_.clip) == repr(clip)


def test_a_method_that_needs_a_bound_says_so(command):
    assert "--clip takes a number, got 'a.csv'" in command("fit --clip a.csv -o s.json", 2).err
