"""`scale --online` on files: each row is scaled by the rows up to it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streamscale as ss
from streamscale.files.streams import blocks
from tests.cli.conftest import command
from tests.files.support import cells, tree, write

__all__ = ["command"]

TIMED = "--by device --time ts --window-size 1h"


def readings(n_rows=300):
    random = np.random.default_rng(0)
    seconds = random.integers(1, 600, n_rows).cumsum()
    return pd.DataFrame(
        {
            "ts": pd.Timestamp("2020-01-01") + pd.to_timedelta(seconds, "s"),
            "device": random.choice(["a", "b", "c"], n_rows),
            "x": random.normal(20, 3, n_rows).round(3),
        }
    )


def z_scores(values, windows):
    z = (values - windows.mean()) / windows.std(ddof=0)
    return z.mask(windows.std(ddof=0) == 0, 0.0).to_numpy()


def read(name):
    if name.endswith("jsonl"):
        return pd.DataFrame(map(json.loads, Path(name).read_text().splitlines()))
    if name.endswith("parquet"):
        return pd.read_parquet(name)
    return pd.read_csv(name)


def save(frame, name):
    if name.endswith("jsonl"):
        rows = frame.to_dict("records")
        rows = ({key: value for key, value in row.items() if value == value} for row in rows)
        write("".join(json.dumps(row, default=str) + "\n" for row in rows), name)
    else:
        writer = {".csv": frame.to_csv, ".parquet": frame.to_parquet, ".xlsx": frame.to_excel}
        writer[Path(name).suffix](name, index=False)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--window-size 2", [np.nan, 1, 1, 1]),
        ("--online", [np.nan, 1, 1.224745, 1.697056]),
        ("--closed left", [np.nan, np.nan, 3, 9.797959]),
        ("--min-periods 3", [np.nan, np.nan, 1.224745, 1.697056]),
    ],
)
def test_no_row_is_scaled_by_a_later_one(command, flags, expected):
    write("x,t\n1,a\n2,b\n3,c\n10,d\n")
    command(f"scale data.csv {flags} -o z.csv")
    np.testing.assert_allclose(read("z.csv").x, expected, atol=1e-6)


def test_a_scaler_without_names_takes_the_columns_in_order():
    scaler = ss.StandardScaler(window_size=2).fit(np.array([[1.0, 9.0]]))
    ss.scale_file(write("2,8\n3,7\n"), "z.csv", scaler, header=False)
    assert cells("z.csv") == [["1.0", "-1.0"]] * 2


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.parquet", "a.xlsx", "ms.csv", "ms.jsonl"])
def test_times_in_every_format_give_one_answer_and_pass_through(command, name):
    frame = readings()
    expected = np.empty(len(frame))
    for _, group in frame.groupby("device"):
        x = group.set_index("ts").x
        expected[group.index] = z_scores(x, x.rolling("1h", min_periods=2))
    unit = ""
    if name.startswith("ms"):
        frame["ts"], unit = frame.ts.astype("datetime64[ms]").astype("int64"), "--time-unit ms"
    save(frame, name)
    output = "z" + Path(name).suffix.replace("xlsx", "csv")
    command(f"scale {name} {TIMED} {unit} -o {output}")
    np.testing.assert_allclose(read(output).x, expected, atol=1e-9)
    assert list(read(output).ts.astype(str).str.replace("T", " ")) == list(frame.ts.astype(str))


@pytest.mark.parametrize("to", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("source", ["csv", "jsonl"])
def test_days_and_folders_give_the_bits_of_one_run(command, monkeypatch, source, to):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 20_000)
    frame = readings(2400).assign(year=2020, n=range(2400))
    frame["late"] = np.where(frame.n < 2200, np.nan, frame.n % 7)
    frame["count"] = frame.n % np.where(frame.n < 2200, 2, 5)  # At first it has only 0 and 1.
    frame.loc[[7, 2300], "x"] = -999
    if source == "jsonl" and to == "csv":  # CSV cannot take a key that comes after its header.
        frame["late"] = frame.late.astype(object).where(frame.late.notna(), None)
    Path("days").mkdir()
    save(frame, f"all.{source}")
    for day, rows in enumerate([frame[:100], frame[100:2100], frame[2100:]]):
        save(rows, f"days/{day}.{source}")
    flags = "--by device --time ts --halflife 1h --expire 90min --exclude year --na -999"
    notes = command(f"scale all.{source} {flags} -o all_z.{to}").err
    assert "'n': it looks like a row number (naming it in --columns" in notes
    command(f"scale days/ {flags} -o folder/")
    for day in range(3):
        given = "--update s.json" if day else flags
        command(f"scale days/{day}.{source} {given} --save s.json -o {day}.{to}")
    whole = read(f"all_z.{to}")
    assert list(whole.n) == list(frame.n)
    assert set(whole.year) == {2020}
    assert whole.late.min() < 0
    assert whole["count"][:100].min() < 0
    assert np.isnan(whole.x[2300])
    for names in [f"{d}.{to}" for d in range(3)], [f"folder/{d}.{source}" for d in range(3)]:
        joined = pd.concat(map(read, names)).replace("", np.nan)  # An empty column passes as text.
        for name in "x", "late", "count":
            np.testing.assert_array_equal(joined[name].astype(float), whole[name])


def test_a_column_of_0_and_1_is_scaled_with_a_note(command):
    write("x,on\n1,0\n2,1\n")
    assert "Scaled 'on' too" in command("scale data.csv --online -o z.csv").err
    assert cells("z.csv")[2] == ["1.0", "1.0"]
    command("scale data.csv --online --exclude on -o z.csv")
    assert cells("z.csv")[2] == ["1.0", "1"]


@pytest.mark.parametrize("name", ["bad.csv", "bad.jsonl"])
@pytest.mark.parametrize("time", ["", "noon", "2199-01-01", "2019-01-01"])
def test_a_bad_time_changes_nothing_and_can_be_skipped(command, time, name):
    frame = readings().astype({"ts": str})
    save(frame[:100], "first.csv")
    command(f"scale first.csv {TIMED} --save s.json -o first_z.csv")
    frame.loc[[150, 151, 280], "ts"] = time
    save(frame[100:], name)
    save(frame[100:].drop([150, 151, 280]), name.replace("bad", "good"))
    before = tree(".")
    error = command(f"scale {name} --update s.json --save s.json -o z.csv", 1).err
    assert f"{name}, line {51 + name.endswith('csv')}" in error
    assert "--skip-bad-rows" in error
    assert tree(".") == before
    skipped = command(f"scale {name} --update s.json --skip-bad-rows")
    assert "skipped 3 bad rows" in skipped.err
    assert skipped.out == command(f"scale {name.replace('bad', 'good')} --update s.json").out
    assert ss.fit_file(name, "s.json", skip_bad_rows=True).state.rows == 297


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("x,y\n", "no rows"),
        ("x,y\na,b\nc,d\n", "no numeric column"),
        ("x,y\na,\nc,\n", "no numeric column"),
        ("x\n1\n2\n3\n-999\n", "--na"),
    ],
)
def test_a_fault_that_shows_at_the_end_leaves_no_file(command, content, problem):
    write(content)
    assert problem in command("scale data.csv --online --save s.json -o z.csv", 1).err
    assert list(tree(".")) == ["data.csv"]


@pytest.mark.parametrize(
    "flags",
    [
        "--online --method onehot",
        "--window-size 2 --method minmax:x",
        "--online --incremental --save s.json",
        "--online --report r.html",
    ],
)
def test_what_cannot_go_with_one_pass_is_refused(command, flags):
    write("x,t\n1,a\n2,b\n")
    assert "run fit and then transform" in command(f"scale data.csv {flags} -o z.csv", 2).err
    assert list(tree(".")) == ["data.csv"]


def test_a_scaler_that_forgets_cannot_scale_by_the_future():
    with pytest.raises(ss.SettingsError, match="fit_file and then transform_file"):
        ss.scale_file(write("x\n1\n2\n"), "z.csv", ss.StandardScaler(halflife=2), online=False)


def test_a_frozen_scaler_goes_on_only_if_it_is_unfrozen(command):
    write("x,t\n1%,a\n2%,b\n")
    command("scale data.csv --window-size 2 --freeze --save s.json")
    assert "--unfreeze" in command("scale data.csv --update s.json", 1).err
    assert command("scale data.csv --update s.json --unfreeze").out == "x,t\n-1.0,a\n1.0,b\n"


def test_the_other_commands_take_a_scaler_with_a_time(command):
    frame = readings().assign(y=lambda rows: rows.x * 2)
    for name, rows in ("all", frame), ("a", frame[:150]), ("b", frame[150:]):
        save(rows, f"{name}.csv")
        command(f"fit {name}.csv --time ts --halflife 1h --by device -o {name}.json")
    command("merge a.json b.json -o merged.json")
    save(frame.drop(columns="ts"), "timeless.csv")
    command("transform merged.json timeless.csv -o merged.csv")
    command("transform all.json all.csv -o z.csv")
    np.testing.assert_allclose(read("merged.csv").x, read("z.csv").x, atol=1e-9)
    assert "ts" not in command("drift all.json b.csv --sigmas 1000").out.split()
    for day in "a", "b":
        notes = command(f"fit {day}.csv {TIMED} --expire 1d --incremental -o daily.json").err
        assert "Grouping by 'device'\n" in notes
    assert "device" in command("show daily.json").out
    command(f"train all.csv {TIMED} --expire 1d --target y --task regression -o model.json")
    command("predict model.json all.csv -o with.csv")
    command("predict model.json timeless.csv -o without.csv")
    assert list(read("with.csv").prediction) == list(read("without.csv").prediction)


def test_a_scaler_that_was_saved_online_goes_on_online(command):
    write("x,t\n1,a\n2,b\n", "a.csv"), write("x,t\n3,c\n10,d\n", "b.csv")
    for columns in "", "--columns x":
        command(f"scale a.csv --online {columns} --save s.json")
        command("scale b.csv --update s.json -o z.csv")
        np.testing.assert_allclose(read("z.csv").x, [1.224745, 1.697056], atol=1e-6)


def test_rows_with_bad_times_are_counted_like_other_bad_rows(command):
    write("ts,x\n1,1.5\n,2.5\n3,3.5\n,4.5\n5,5.5\n")
    line = "scale data.csv --time ts --halflife 1h -o z.csv"
    assert "Wrote 3 rows" in command(f"{line} --skip-bad-rows").err
    write("ts,x\n" + "noon,1.5\n" * 100)
    assert "--skip-bad-rows" not in command(line, 1).err


@pytest.mark.parametrize("by", ["", "--by d"])
def test_rows_that_are_scaled_by_later_times_get_one_warning(command, by):
    def warnings(*hours):
        write("ts,d,x\n" + "".join(f"{3600 * hour},a,{hour}.5\n" for hour in hours))
        notes = command(f"scale data.csv {by} --time ts --halflife 1h --columns x").err
        return [line for line in notes.splitlines() if "comes after" in line]

    assert warnings(1, 2, 2, 30) == []
    (newest_first,) = warnings(3, 2, 1)
    assert "for a back-test, sort" in newest_first
    (mistyped,) = warnings(1, 25, 2, 3)
    assert "T02:00:00Z comes after one of 1970-01-02T01:00:00Z. That is more than 10" in mistyped


def test_a_file_that_is_sorted_by_group_is_in_order(command):
    write("ts,d,x\n1,a,1.5\n9000,a,2.5\n2,b,3.5\n8000,b,4.5\n")
    assert "comes after" not in command("scale data.csv --by d --time ts --halflife 1s").err
