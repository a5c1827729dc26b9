"""Files spread over two worker processes give what they give on one machine."""

import os
import signal
import socket
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import WorkerPlugin

import streamscale as ss
from streamscale.dask import files
from tests.dask.conftest import local_cluster
from tests.dask.support import fit_on_cluster
from tests.exact import assert_exact, columns_of
from tests.files.support import write
from tests.scalers.kinds import for_kinds
from tests.scalers.routes import sample
from tests.waiting import wait_for


@pytest.fixture
def address(client):
    return client.scheduler.address


@pytest.fixture
def held_port():
    """A loopback port that is ours, so that nothing else can be behind it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held


def address_of(held):
    return f"tcp://127.0.0.1:{held.getsockname()[1]}"


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def is_idle(client):
    return not any(client.run(lambda dask_worker: len(dask_worker.state.tasks)).values())


def written(texts):
    suffixes = ["jsonl" if text.startswith("{") else "csv" for text in texts]
    return [write(text, f"{index}.{suffixes[index]}") for index, text in enumerate(texts)]


@pytest.fixture
def both(address, caplog):
    """Fits on one machine and on the cluster, checks that all is alike, and returns the latter."""

    def told(function, *arguments, **settings):
        caplog.clear()
        try:
            result = function(*arguments, **settings)
        except ss.StreamscaleError as error:
            result = f"{type(error).__name__}: {error}"
        return result, [note for note in caplog.record_tuples if note[0] == "streamscale"]

    def run(*arguments, **settings):
        alone, expected_notes = told(ss.fit_file, *arguments, **settings)
        spread, notes = told(fit_on_cluster, *arguments, scheduler=address, **settings)
        assert notes == expected_notes
        if isinstance(alone, str):
            assert spread == alone
        else:
            assert spread.to_dict() | {"state": None} == alone.to_dict() | {"state": None}
            pd.testing.assert_frame_equal(spread.summary(), alone.summary(), rtol=1e-13, atol=0)
        return spread

    return run


@for_kinds(mergeable=True)
def test_files_of_any_format_give_the_batch_result(kind, both):
    frame = (sample(90) + np.array([0, 1e15, 0])).mask(np.eye(90, 3, dtype=bool))
    frame[:30].assign(id="x").to_csv("0.csv", index=False)
    frame[:0].to_csv("1.csv", index=False)
    frame[30:60][["c", "b", "a"]].to_csv("2.csv.gz", index=False, sep=";", decimal=",")
    frame[60:].to_parquet("3.parquet")
    assert_exact(both("[0-9].*", kind.make()), kind.columns(frame))


COLUMNS = {
    "the first file decides": (["a,b\n1,x\n2,y\n", "a,b\n3,4\n5,6\n"], {}, ["a"]),
    "empty at first": (["a,b\n1,\n", "a,b\n2,\n", "a,b\n3,4\n", "a,b\n5,\n"], {}, ["a", "b"]),
    "new in a later file": (["a\n1\n", "c,a\n2,3\n", "a,b,c\n4,5,6\n"], {}, ["a", "c", "b"]),
    "text before numbers": (["a,b\n1,\n", "a,b\n2,x\n3,y\n", "a,b\n4,5\n"], {}, ["a"]),
    "a late key": (['{"a": 1}\n', '{"a": 2, "b": 3}\n', '{"b": 4, "a": 5}\n'], {}, ["a", "b"]),
    "nothing numeric at first": (["a,b\nx,\ny,\n", "a,b\nz,2\n"], {}, ["b"]),
    "spelled otherwise": (["Size,b\n1,\n", "size,b\n2,3\n", "SIZE,B\n4,5\n"], {}, ["Size", "b"]),
    "columns": (["a,b,c\n1,2,3\n", "c,a\n4,5\n"], {"columns": ["c", "a"]}, ["c", "a"]),
    "exclude": (["a,b\n1,2\n", "a,b\n3,4\n", "a\n5\n"], {"exclude": ["b"]}, ["a"]),
    "no header": (["1,-9\n", "3,4\n"], {"header": False, "na": [-9]}, ["column_1", "column_2"]),
}


@pytest.mark.parametrize("case", COLUMNS)
def test_the_same_columns_are_chosen(case, both):
    texts, settings, names = COLUMNS[case]
    assert both(written(texts), **settings).feature_names_in_.tolist() == names


ERRORS = {
    "the first of two": (["a\n1\n", "a\n2\nx\n", "a\ny\n"], "1.csv, line 3 (row 2), column 'a'"),
    "infinity": (["a\n1\n", "a\n2\ninf\n"], "1.csv, line 3"),
    "in the first block": (["a,b\n1,2\n3,4\n5\n", "a,b\n1,2\n"], "0.csv, line 4"),
    "a lost column": (["a,b\n1,2\n", "a\n3\n"], "1.csv has no column 'b'"),
    "a late column lost": (["a\n1\n", "a,b\n2,3\n", "a\n4\n"], "2.csv has no column 'b'"),
    "text in a late column": (["a,b\n1,\n", "a,b\n2,3\n", "a,b\n4,x\n5,y\n"], "2.csv, line 2"),
    "a word before numbers": (["a,b\n1,\n", "a,b\n2,off\n", "a,b\n3,4\n"], "1.csv, line 2"),
    "a padded id": (["a\n123\n456\n", "a\n007\n"], "zero-padded"),
    "no rows": (["a,b\n", "a,b\n"], "no rows"),
    "no numbers": (["a,b\nx,y\nz,w\n"], "no numeric column"),
}


@pytest.mark.parametrize("case", ERRORS)
def test_the_same_error_names_the_same_place_and_nothing_is_saved(case, both):
    texts, complaint = ERRORS[case]
    assert complaint in both(written(texts), output="scaler.json")
    assert not Path("scaler.json").exists()


def test_an_overflow_between_files_names_the_later_one(address):
    with pytest.raises(ss.DataError, match=r"1\.csv, column 'a'.*past float64"):
        fit_on_cluster(written(["a\n-1e200\n", "a\n1e200\n"]), scheduler=address)


def test_each_note_is_told_once_and_in_order_though_a_file_is_read_again(both, caplog):
    texts = ["a,b\n1,\n2,\n3\n", "a,b\n4,5\nx,6\n", "A report\n\na,b\n7,x\n8,y\n9,1\n2,3\n"]
    assert both(written(texts), skip_bad_rows=True).n_samples_seen_.tolist() == [5, 3]
    for note in ("0.csv: skipped 1 bad", "2.csv: skipped 2 bad", "above the table"):
        assert caplog.text.count(note) == 1


def test_files_that_change_no_column_are_read_once(client, address):
    # A task that an earlier test read ahead and then dropped may still be running.
    wait_for(lambda: is_idle(client), "the workers to be idle", seconds=60)
    paths, before = written([f"a,region,blank\n{n},EU,\n" for n in range(6)]), tasks_run(client)
    fit_on_cluster(paths, scheduler=address)
    assert tasks_run(client) - before == 7  # With the glance at the first.


def test_more_files_than_are_read_ahead_are_all_counted(both, monkeypatch):
    monkeypatch.setattr(files, "_FILES_AHEAD", 3)
    texts = [f"a,b\n{index},{index if index > 6 else ''}\n" for index in range(12)]
    assert both(written(texts)).n_samples_seen_.tolist() == [12, 5]


@pytest.mark.parametrize("earlier", [[{"column_2": 9, "column_1": 8}], [[8, 9]]], ids=str)
def test_an_update_counts_the_earlier_rows_once(both, earlier):
    ss.StandardScaler().fit(earlier).save("old.json")
    paths = written(["1,2\n", "3,4\n", "5,6\n"])
    both(paths, "old.json", header=False, freeze=True, output="new.json")
    saved = ss.load("new.json")
    assert (saved.frozen, sorted(saved.mean_)) == (True, [4.25, 5.25])
    assert "--unfreeze" in both(paths, "new.json")


class DiesOnce(WorkerPlugin):
    def __init__(self, mark):
        self.mark = mark

    def setup(self, worker):
        self.finished = 0

    def transition(self, key, start, finish, **_):
        self.finished += finish == "memory"
        if self.finished == 3 and not self.mark.exists():
            self.mark.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)


def test_a_worker_killed_midway_costs_no_row_and_counts_none_twice(client, address, tmp_path):
    workers, mark = set(client.run(os.getpid).values()), tmp_path / "killed"
    client.register_plugin(DiesOnce(mark), name="dies")
    scaler = fit_on_cluster(written([f"a\n{index}\n" for index in range(30)]), scheduler=address)
    client.wait_for_workers(2, timeout=60)
    client.unregister_worker_plugin("dies")
    assert int(mark.read_text()) in workers - set(client.run(os.getpid).values())
    assert_exact(scaler, columns_of(np.c_[range(30)]))


def test_a_file_that_the_workers_cannot_see_is_explained(address, monkeypatch):
    connected = files._connected
    monkeypatch.setattr(files, "_connected", lambda at: os.remove("1.csv") or connected(at))
    with pytest.raises(ss.FileError, match=r"cannot read 1\.csv.*each worker"):
        fit_on_cluster(written(["a\n1\n", "a\n2\n"]), scheduler=address)


def test_pipes_and_scalers_that_forget_are_refused_before_connecting(held_port):
    os.mkfifo("pipe")
    with open(write("a\n1\n")) as file:
        for data, scaler, complaint in [
            ("-", None, "standard input is not one"),
            ("pipe", None, "only plain files"),
            (f"/dev/fd/{file.fileno()}", None, "only plain files"),
            ("data.csv", ss.StandardScaler(halflife=5), "rows in order"),
            ("data.csv", ss.MinMaxScaler(window_size=5), "rows in order"),
        ]:
            with pytest.raises(ss.SettingsError, match=complaint):
                fit_on_cluster(data, scaler, scheduler=address_of(held_port))


@pytest.mark.parametrize("state", ["closed", "silent", "another program"])
def test_an_unreachable_scheduler_is_reported_in_bounded_time(held_port, state, monkeypatch):
    def answer():
        with held_port.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    monkeypatch.setattr(files, "CONNECT_SECONDS", 0.5)
    if state != "closed":
        held_port.listen()
    if state == "another program":
        threading.Thread(target=answer, daemon=True).start()
    with pytest.raises(ss.StreamscaleError, match=f"answers at {address_of(held_port)}"):
        fit_on_cluster(write("a\n1\n"), scheduler=address_of(held_port))


@pytest.mark.parametrize("text", ["", "tcp://", "127.0.0.1:port", "http://127.0.0.1:port"])
def test_a_malformed_address_is_bad_usage(text):
    with pytest.raises(ss.SettingsError, match="tcp://HOST:PORT"):
        fit_on_cluster(write("a\n1\n"), scheduler=text)


def test_a_cluster_without_workers_is_noted_and_its_end_is_an_error(caplog, monkeypatch):
    monkeypatch.setattr(files, "CONNECT_SECONDS", 2)
    result = files._outcome
    with local_cluster(0) as cluster:
        monkeypatch.setattr(files, "_outcome", lambda *given: cluster.close() or result(*given))
        with pytest.raises(ss.StreamscaleError, match="scheduler is still running"):
            fit_on_cluster(write("a\n1\n"), scheduler=cluster.scheduler_address)
    assert "has no workers" in caplog.text


def test_the_command_spreads_the_files_and_saves_what_it_would_alone(command, client, address):
    written(["a,id,b\n1,x,\n3,y,\n", "a,id,b\n5,z,2\nbad,w,4\n7,v,6\n"])
    line = "fit 0.csv 1.csv --method robust --skip-bad-rows --freeze -o"
    alone = command(f"{line} alone.json")
    executed = tasks_run(client)
    spread = command(f"{line} spread.json --scheduler {address}")
    assert tasks_run(client) > executed
    assert spread.err == alone.err
    assert Path("spread.json").read_text() == Path("alone.json").read_text()
    assert "standard input" in command(f"fit - -o x.json --scheduler {address}", status=2).err
