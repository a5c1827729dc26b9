"""`--incremental` learns each file once, whatever happens between and during the runs."""

import functools
import gzip
import itertools
import os
import random
import shutil
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streamscale as ss
from streamscale import stores
from streamscale.jobs.workers import Workers
from tests.files.support import means, tree, write, write_tree


def learn(data="t", scaler=None, output="s.json", **arguments):
    return ss.fit_file(data, scaler, output=output, incremental=True, **arguments)


def count(path="s.json"):
    return int(ss.load(path).summary()["count"].iloc[0])


def without_ledger(scaler):
    document = scaler.to_dict()
    document["state"].pop("ledger", None)
    return document


def day(number):
    """Return a day's rows. Some columns show their kind only on a later day."""
    rng = np.random.default_rng(number)
    frame = pd.DataFrame(
        {"x": rng.normal(1e6, 3, 40), "id": range(40), "m": rng.choice([1, 2], 40)}
    )
    frame["late"] = rng.normal(size=40) if number > 2 else None
    frame["town"] = [f"t{n % 8}" for n in range(40)]
    frame["state"] = "on" if number < 3 else rng.choice(["on", "off"], 40)
    frame.loc[number, "x"] = -200
    return frame.assign(**{"new": 5.5} if number > 3 else {}).to_csv(index=False)


@pytest.mark.parametrize(
    "make",
    [ss.StandardScaler, ss.RobustScaler, ss.Preprocessor, lambda: ss.GroupedScaler(by="m")],
)
def test_daily_runs_give_the_scaler_of_one_run(make):
    flags = {"exclude": "id", "na": -200}
    for number in range(1, 6):
        write_tree({f"t/day={number}/a.csv": day(number)})
        # A daily job may repeat its flags or leave them out.
        learn(scaler=make(), **flags) if number % 2 else learn()
        learn()
    whole = ss.fit_file("t", make(), **flags)
    assert {"late", "new"} < set(whole.feature_names_in_)
    assert without_ledger(ss.load("s.json")) == whole.to_dict()


@pytest.fixture
def two_days():
    write_tree({"t/1.csv": "x\n1\n", "t/2.csv": "x\n3\n"})
    learn()


@pytest.mark.parametrize(
    "change",
    [
        lambda: os.utime("t/1.csv", (0, 0)),
        lambda: os.rename("t/1.csv", "t/1.done.csv"),
        lambda: os.remove("t/1.csv"),
        lambda: write(gzip.compress(b"x\n1\n"), "t/1.csv.gz") and os.remove("t/1.csv"),
        lambda: write(gzip.compress(b"x\n1\n"), "t/1.csv.gz"),
        lambda: os.renames("t/1.csv", "t/day=1/1.csv"),
        lambda: os.symlink("1.csv", "t/latest.csv"),
        lambda: write("x\n", "t/no rows.csv"),
    ],
)
def test_a_file_is_known_again(two_days, change):
    change()
    learn(), learn()
    assert count() == 2


def test_another_spelling_or_place_is_no_new_file(two_days):
    time.sleep(0.02)  # The system's clock for files is coarse.
    shutil.copytree("t", "copy"), os.symlink("t", "link"), os.mkdir("elsewhere")
    for data in ["./t/1.csv", os.path.abspath("t/1.csv")], "link", "copy", "t":
        learn(data)
    os.rename("s.json", "elsewhere/s.json")
    learn(output="elsewhere/s.json")
    assert count("elsewhere/s.json") == 2


@pytest.mark.parametrize("name", ["t/1 (1).csv", "t/03/1.csv"])
@pytest.mark.parametrize("is_first_run", [False, True])
def test_a_copy_is_refused_unless_its_rows_are_said_to_be_new(two_days, name, is_first_run):
    write_tree({name: "x\n1\n"})
    os.utime(name, (2e9, 2e9))
    if is_first_run:
        os.remove("s.json")
    with pytest.raises(ss.DataError, match=r"has the same content as .* --as-data"):
        learn()
    learn(as_data=True), learn()
    assert count() == 3


def test_another_partition_or_a_file_without_rows_is_no_copy(two_days):
    write_tree({"t/day=3/1.csv": "x\n1\n", "t/none.csv": "x\n", "t/nothing.csv": "x\n"})
    assert learn().n_samples_seen_.tolist() == [3]


def test_the_work_on_files_that_are_alike_grows_only_with_their_number():
    def calls_for(number):
        for run in "ab":
            write_tree({f"{number}/{run}{n}.csv": "x\n" for n in range(number)})
            write("x\n2\n", f"{number}/0.csv")
            calls = itertools.count()
            sys.setprofile(lambda *_, calls=calls: next(calls))
            try:
                learn(str(number), output=f"{number}.json")
            finally:
                sys.setprofile(None)
        return next(calls)

    few = min(calls_for(19), calls_for(20))  # The first run also imports.
    assert calls_for(200) < 11 * few


def test_the_list_has_no_path_of_this_machine_and_no_cell_of_another_column(tmp_path):
    write_tree({"t/1.csv": "x,note\n1,secret\n2,secret\n"})
    learn(tmp_path / "t", output=tmp_path / "s.json")
    assert tmp_path.name not in Path("s.json").read_text()
    assert "secret" not in Path("s.json").read_text()
    write_tree({"t/2.csv": "x,note\n1,5\n2,6\n"})
    with pytest.raises(ss.DataError, match="'note' has numbers, but had a word in an earlier file"):
        learn()


@pytest.mark.parametrize("text", ["x\n1\n5\n", "x\n2\n"])
def test_a_changed_file_is_an_error_that_names_it(two_days, text):
    before, status = Path("s.json").read_bytes(), os.stat("t/1.csv")
    time.sleep(0.02)  # The system's clock for files is coarse.
    write_tree({"t/1.csv": text, "t/3.csv": "x\n5\n"})
    os.utime("t/1.csv", ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(ss.DataError, match=r"t/1\.csv has changed since s\.json learned it"):
        learn()
    assert Path("s.json").read_bytes() == before


def test_a_file_that_grows_while_it_is_read_is_not_saved(two_days, monkeypatch):
    write("x\n5\n", "t/3.csv")
    with monkeypatch.context() as patch:
        own = Workers.learn
        patch.setattr(Workers, "learn", lambda *a: [own(*a), write("x\n5\n7\n", "t/3.csv")][0])
        with pytest.raises(ss.DataError, match=r"3\.csv changed while it was read"):
            learn()
    assert means(learn()) == {"x": 4}


def test_a_bad_file_can_be_mended_and_the_run_repeated(two_days):
    write_tree({"t/3.csv": "x\n5\n", "t/4.csv": "x\n7\nlost\n"})
    with pytest.raises(ss.DataError, match="--na lost") as caught:
        learn()
    assert "--exclude" not in str(caught.value)  # The scaler has its columns already.
    assert means(learn(na="lost")) == {"x": 4}


def test_a_scaler_without_a_list_of_files_is_not_trusted():
    write_tree({"t/1.csv": "x\n2\n", "t/2.csv": "x\n3\n"})
    ss.fit_file("t/1.csv", output="s.json")
    with pytest.raises(ss.SettingsError, match=r"only new files and add --update s\.json"):
        learn()
    learn("t/2.csv", "s.json"), learn("t/2.csv", "s.json"), learn("t/2.csv")
    assert count() == 2


def test_an_update_keeps_up_the_list(two_days):
    ss.fit_file(write("x\n5\n", "t/3.csv"), "s.json", output="s.json")
    assert means(learn()) == {"x": 3}
    ss.fit_file("t/3.csv", "s.json", output="s.json")
    assert count() == 3


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"scaler": ss.RobustScaler()}, "is a StandardScaler"),
        ({"columns": "y"}, "other --columns"),
        ({"output": None}, "needs a file"),
        ({"data": "-"}, "is a pipe"),
    ],
)
def test_arguments_that_do_not_fit_the_saved_scaler_are_refused(two_days, arguments, problem):
    with pytest.raises(ss.SettingsError, match=problem):
        learn(**arguments)


def test_a_frozen_scaler_learns_no_new_file(two_days):
    learn(freeze=True), learn()
    write("x\n5\n", "t/3.csv")
    with pytest.raises(ss.DataError, match="frozen"):
        learn()


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such locks")
@pytest.mark.parametrize("incremental", [False, True])
def test_a_second_run_on_one_output_is_refused(two_days, incremental):
    write("x\n5\n", "t/3.csv")
    with stores.exclusive("s.json"), pytest.raises(ss.FileError, match="another run is writing"):
        ss.fit_file("t/3.csv", "s.json", output="./s.json", incremental=incremental)
    assert count() == 2


def forked(work):
    """Start some work in a child, which has the kernels already, and return its process id."""
    if (child := os.fork()) == 0:
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    return child


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_month_of_kills_and_retries_gives_the_scaler_of_one_run():
    flags, rng, calls, endings = (
        {"exclude": "id", "na": -200},
        random.Random(0),
        itertools.count(),
        [],
    )

    def learn_until_call(number):
        sys.setprofile(lambda *_: next(calls) == number and os.kill(os.getpid(), signal.SIGKILL))
        try:
            learn(**flags)
        finally:
            sys.setprofile(None)

    for number in 1, 2, 3:
        write_tree({f"t/day={number}/a.csv": day(number)})
        calls = itertools.count()
        learn_until_call(None)
    n_calls, calls = next(calls), itertools.count()
    for number in range(4, 31):
        write_tree({f"t/day={number}/a.csv": day(number)})
        for _ in range(2):
            rows, point = count(), rng.randrange(2 * n_calls)
            child = forked(functools.partial(learn_until_call, point))
            endings.append((os.waitpid(child, 0)[1], count() > rows))
            assert count() in (rows, 39 * number)
    assert {(signal.SIGKILL, False), (0, True)} <= set(endings)
    assert without_ledger(learn(**flags)) == ss.fit_file("t", **flags).to_dict()
    assert {name for name in tree(".") if "/" not in name} == {"s.json"}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_of_updates_at_once_each_counts_or_is_refused():
    ss.fit_file(write("x\n2\n"), output="s.json")
    children = [
        forked(lambda: ss.fit_file("data.csv", "s.json", output="s.json")) for _ in range(12)
    ]
    statuses = [os.waitpid(child, 0)[1] for child in children]
    assert count() == 1 + statuses.count(0) > 1


@pytest.mark.parametrize("change", ["it is compressed", "the scaler moves", "both move"])
def test_a_file_that_has_grown_is_known_though_more_has_changed(two_days, change):
    write("x\n1\n5\n", "t/1.csv")
    data, output = "t", "s.json"
    if change == "it is compressed":
        write(gzip.compress(b"x\n1\n5\n"), "t/1.csv.gz"), os.remove("t/1.csv")
    else:
        os.renames("s.json", output := "new/s.json")
        os.renames("t", data := "new/t" if change == "both move" else "t")
    with pytest.raises(ss.DataError, match="has changed since"):
        learn(data, output=output)


def test_a_later_mark_for_missing_is_refused_if_it_may_have_been_learned(two_days):
    learn(na=-1), learn(na="lost")
    with pytest.raises(ss.DataError, match=r"may have learned 1 as a number in column 'x'"):
        learn(na=1)
    write("x\n1\n5\n", "t/3.csv")
    assert means(learn(na=1, as_data=True)) == {"x": 3}


def test_a_workbook_is_learned_once():
    pd.DataFrame({"x": [1.5, 3.5]}).to_excel("a.xlsx", index=False)
    learn("a.xlsx")
    pd.DataFrame({"x": [7.0]}).to_excel("b.xlsx", index=False)
    assert means(learn("*.xlsx")) == {"x": 4.0}
    assert count() == 3
