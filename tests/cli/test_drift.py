import json

import numpy as np
import pandas as pd
import pytest
from sklearn import preprocessing

import streamscale as ss
from tests.files.support import labelled, write


def table(seed):
    values = np.random.default_rng(seed).standard_normal((1000, 3))
    return pd.DataFrame(values, columns=["a", "b", "c"]).assign(note="text")


@pytest.fixture
def files(command):
    table(0).to_csv("old.csv", index=False)
    table(1).to_csv("same.csv", index=False)
    table(1).eval("b = b + 0.5\nc = c + 3").rename(columns=str.upper).to_csv("new.csv", sep=";")
    command("fit old.csv -o s.json")


def test_drift_exits_with_3_and_prints_the_worst_first(command, files):
    assert command("drift s.json same.csv").out.endswith("\nNo drift.\n")
    *lines, _, verdict = command("drift s.json new.csv", 3).out.splitlines()
    ends = [(line.split()[0], line.split()[-1]) for line in lines[1:]]
    assert ends == [("c", "yes"), ("b", "yes"), ("a", "no")]
    assert verdict == "Drift in 2 of 3 columns."


def test_drift_takes_thresholds_and_prints_json(command, files):
    result = json.loads(command("drift s.json new.csv --json --max-shift 1", 3).out)
    assert result["drifted"] is True
    assert [row["name"] for row in result["columns"] if row["drifted"]] == ["c"]
    shift = (table(1)["c"].mean() + 3 - table(0)["c"].mean()) / table(0)["c"].std(ddof=0)
    assert result["columns"][0]["shift"] == pytest.approx(shift, rel=1e-12)
    assert "max_spread" in command("drift s.json new.csv --max-spread 1", 2).err


def test_drift_compares_two_saved_scalers(command, files):
    (table(1)[["a", "b", "c"]] * [1, 2, 1]).to_csv("wide.csv", index=False)
    command("fit wide.csv --method minmax -o t.json")
    worst = json.loads(command("drift s.json t.json --json", 3).out)["columns"][0]
    assert (worst["name"], worst["outside"]) == ("b", None)


@pytest.mark.parametrize(
    ("text", "message"),
    [("a,b,c\n", "no rows"), ("a,b\n1,2\n", "no column 'c'"), ("a,b,c\n1,2,3\n1,x,3\n", "line 3")],
)
def test_bad_data_is_not_drift(command, files, text, message):
    assert message in command(f"drift s.json {write(text)}", 1).err


def test_the_robust_and_forgetting_settings_have_flags(command, files):
    old = table(0)[["a", "b", "c"]]
    command("fit old.csv --method robust --quantile-range 10,90 --no-with-centering -o s.json")
    theirs = preprocessing.RobustScaler(quantile_range=(10, 90), with_centering=False).fit(old)
    np.testing.assert_allclose(ss.load("s.json").transform(old), theirs.transform(old), 1e-12)
    command("fit old.csv --halflife 50 -o s.json")
    np.testing.assert_allclose(ss.load("s.json").mean_, old.ewm(halflife=50).mean().iloc[-1], 1e-9)
    command("fit old.csv --method minmax --window-size 20 -o s.json")
    np.testing.assert_array_equal(ss.load("s.json").data_max_, old[-20:].max())
    assert "does not apply" in command("fit old.csv --method robust --halflife 5 -o s.json", 2).err


@pytest.mark.parametrize("flags", ["--method robust", "--halflife 500", "--window-size 400"])
def test_any_scaler_trains_without_seeing_the_holdout(command, flags):
    labelled(300).to_csv("train.csv", index=False)
    line = f"train train.csv --target label --holdout 0.3 {flags} -o m.json --json"
    result, scaler = json.loads(command(line).out), ss.load("m.json").scaler_
    assert result["accuracy"] > 0.8
    assert scaler.to_dict()["state"]["rows"] == result["train_rows"] < 300


def test_the_larger_shift_comes_first_among_columns_wholly_out_of_range(command, files):
    table(1).eval("a = a + 100\nb = b - 10000").to_csv("far.csv", index=False)
    columns = json.loads(command("drift s.json far.csv --json", 3).out)["columns"]
    assert [row["name"] for row in columns] == ["b", "a", "c"]


def test_a_report_cannot_come_from_a_cluster(command, files):
    line = "fit old.csv -o s.json --scheduler unused --report r.html"
    assert "cannot go with --scheduler" in command(line, 2).err
