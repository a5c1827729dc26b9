"""--log-target, --holdout-last and --scaler."""

import json
import os
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streamscale as ss
from tests.models.test_log_target import oracle, skewed


@pytest.fixture
def frame():
    X, y = skewed()
    (frame := X.assign(y=y)).to_csv("d.csv", index=False)
    return frame


def test_a_log_target_is_scored_in_its_own_units_and_is_remembered(command, frame):
    line = "train d.csv --target y --log-target --holdout-last 0.2 -o m.json --report r.html"
    result = json.loads(command(f"{line} --json").out)
    X, y = frame[["a", "b"]], frame.y
    errors = oracle(X[:240], y[:240]).predict(X[240:]) - y[240:]
    assert (result["test_kind"], result["test_rows"]) == ("last", 60)
    assert result["rmse"] == pytest.approx(np.sqrt((errors**2).mean()))
    assert result["baseline_mae"] == pytest.approx((y[240:] - y[:240].mean()).abs().mean())
    page = Path("r.html").read_text()
    assert "log(1 + y)" in page
    assert "the last rows" in page
    assert "log(1 + target)" in command("show m.json").out
    frame[240:].to_csv("new.csv", index=False)
    assert ss.evaluate_file("m.json", "new.csv").rmse == pytest.approx(result["rmse"])
    command("train new.csv --update m.json -o m.json")
    assert ss.load("m.json").target_mean == pytest.approx(y.mean())
    assert ss.load("m.json").b == pytest.approx(np.log1p(y).mean(), abs=0.1)
    with pytest.raises(ss.SettingsError, match="trained with --log-target"):
        ss.train_file("new.csv", update="m.json", log_target=False)


def test_what_a_log_target_refuses(command, frame):
    command("train d.csv --target y --task regression -o m.json")
    assert "trained without" in command("train d.csv --update m.json --log-target", 2).err
    assert "not for labels" in command("train d.csv --target y --task binary --log-target", 2).err
    frame.loc[5, "y"] = -2
    frame.to_csv("d.csv", index=False)
    with pytest.raises(ss.DataError, match=r"line 7.*'y'.*-2 is negative; train without"):
        ss.train_file("d.csv", "y", log_target=True)


@pytest.mark.parametrize("has_text", [False, True])
@pytest.mark.parametrize("task", ["regression", "binary", "multiclass"])
def test_the_last_rows_teach_nothing(frame, small_blocks, task, has_text):
    frame["w"], is_late = np.tile([1.0, 3.0], 150), frame.index >= 240
    options = {"task": task, "weight": "w"}
    if task != "regression":
        frame["y"] = np.where(frame.y > 9, "high", "low")
        options["class_weight"] = "balanced"
    if task == "multiclass":
        frame.loc[290:, "y"] = "new"
    if has_text:
        frame["town"] = np.where(is_late, "Zell", np.tile(["Graz", "Linz", "Wels"], 100))
    frame.loc[is_late, "a"] += 2
    frame.loc[280, "b"] = np.nan
    for name, rows in ("d", frame), ("first", frame[:240]), ("last", frame[240:]):
        rows.to_csv(f"{name}.csv", index=False)
    ours = ss.train_file("d.csv", "y", holdout_last=0.2, **options)
    split = ss.train_file("first.csv", "y", test="last.csv", **options)
    assert (ours.train_rows, ours.test_kind, split.test_kind) == (240, "last", "files")
    pd.testing.assert_frame_equal(ours.model.scaler_.summary(), split.model.scaler_.summary())
    pd.testing.assert_frame_equal(ours.model.summary(), split.model.summary())
    assert set(ours.model.required_keys()) == set(split.model.required_keys())
    for name in "classes", "confusion", "unknown_rows":
        assert getattr(ours, name) == getattr(split, name)
    for name in "rmse", "baseline_rmse", "log_loss":
        assert getattr(ours, name) == pytest.approx(getattr(split, name))


@pytest.mark.parametrize("value", [1.5, "Graz"])
@pytest.mark.parametrize("start", [100, 240, 290])
def test_a_key_that_comes_late(frame, small_blocks, start, value):
    rows = frame.to_dict("records")
    rows[start:] = [row | {"late": value} for row in rows[start:]]
    Path("d.jsonl").write_text("\n".join(map(json.dumps, rows)))
    training = ss.train_file("d.jsonl", "y", task="regression", holdout_last=0.2, output="m.json")
    errors = ss.load("m.json").predict(rows[240:]) - frame.y[240:]
    assert training.mae == pytest.approx(errors.abs().mean())
    if start >= 240:
        assert not training.model.summary().weight.drop(["a", "b"]).any()


def test_the_last_rows_of_an_update_whose_columns_have_no_names(frame):
    X, y = frame[["a", "b"]].to_numpy(), frame.y.to_numpy()
    frame.to_csv("d.csv", index=False, header=False)
    old = ss.ScaledRegressor().fit(X[:50], y[:50])
    new = ss.train_file("d.csv", "column_3", update=old, holdout_last=0.2, header=False)
    assert new.mae == pytest.approx(np.abs(new.model.predict(X[240:]) - y[240:]).mean())


def test_the_last_rows_of_a_pipe(command, frame):
    os.mkfifo("pipe.csv")
    text = Path("d.csv").read_text()
    threading.Thread(target=Path("pipe.csv").write_text, args=[text], daemon=True).start()
    line = "--target y --task regression --holdout-last 0.25"
    out = command(f"train pipe.csv {line}").out
    assert "The test set is the last rows" in out
    assert out.splitlines()[-4:] == command(f"train d.csv {line}").out.splitlines()[-4:]


def test_what_holding_out_the_last_rows_refuses(command, frame):
    line = "train d.csv --target y --task regression --holdout-last"
    for rest in "1", "0.2 --holdout 0.2":
        assert "--holdout-last must" in command(f"{line} {rest}", 2).err
    assert "raise --holdout-last" in command(f"{line} 0.0001", 1).err
    assert "no rows to train on" in command(f"{line} 0.9999", 1).err
    said = command(f"{line} 0.2 --method power --power-method box-cox", 1).err
    assert "training row 1, column 'b'" in said
    frame.assign(y=frame.index >= 250).to_csv("d.csv", index=False)
    assert "only the label False" in command("train d.csv --target y --holdout-last 0.2", 1).err


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.jsonl"])
def test_a_random_holdout_of_dated_rows_gets_one_note(command, frame, name):
    line = "--target y --task regression --holdout"
    assert "--holdout-last" not in command(f"train d.csv {line} 0.2").err
    frame["ts"] = pd.date_range("2024-01-01", periods=300)
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    frame.to_json("t.jsonl", orient="records", lines=True, date_format="iso")
    said = command(f"train {name} {line} 0.2 --exclude ts")
    assert said.err.count("--holdout-last 0.2") == 1
    assert "a random share" in said.out
    assert "flatters" not in command(f"train {name} {line}-last 0.2").err


def test_an_unfitted_scaler_is_a_configuration_that_is_never_replaced(command, frame):
    ss.MinMaxScaler(columns=["a"]).save("c.json")
    before, train = Path("c.json").read_bytes(), "train d.csv --target y --task regression"
    command("fit d.csv --scaler c.json -o s.json")
    command("scale d.csv --scaler c.json -o z.csv")
    command(f"{train} --scaler c.json -o m.json")
    expected = (frame.a - frame.a.min()) / np.ptp(frame.a)
    np.testing.assert_allclose(pd.read_csv("z.csv").a, expected)
    for scaler in ss.load("s.json"), ss.load("m.json").scaler_:
        np.testing.assert_allclose(scaler.transform_many(frame).a, expected)
    for line in "fit d.csv -o", "scale d.csv -o", "scale d.csv --save", f"{train} -o":
        assert "also an input" in command(f"{line} ./c.json --scaler c.json", 2).err
    for line in "fit d.csv -o s.json", "scale d.csv", train:
        for flag in "--method robust", "--halflife 5", "--update s.json":
            said = command(f"{line} --scaler c.json {flag}", 2).err
            assert f"cannot go with {flag.split()[0]}" in said
    assert Path("c.json").read_bytes() == before


def test_a_fitted_scaler_frozen_or_not(command, frame):
    old, train = frame[["a", "b"]][:50] + 3, "train d.csv --target y --task regression -o m.json"
    ss.StandardScaler().fit(old).save("open.json")
    ss.StandardScaler().fit(old).freeze().save("frozen.json")
    assert "--unfreeze" in command("fit d.csv --scaler frozen.json -o s.json", 1).err
    assert "--unfreeze" in command("scale d.csv --update frozen.json", 1).err
    assert "only transforms" in command("scale d.csv --scaler frozen.json --online", 2).err
    command(f"{train} --scaler frozen.json")
    for saved in "frozen.json", "m.json":
        command(f"scale d.csv --scaler {saved} -o z.csv")
        expected = (frame.a - old.a.mean()) / old.a.std(ddof=0)
        np.testing.assert_allclose(pd.read_csv("z.csv").a, expected)
    assert "DATA is added" in command("fit d.csv --scaler open.json -o s.json").err
    assert ss.load("s.json").mean_[0] == pytest.approx(np.mean([*old.a, *frame.a]))
    assert "afresh" in command(f"{train} --scaler open.json").err
    assert ss.load("m.json").scaler_.mean_[0] == pytest.approx(frame.a.mean())
