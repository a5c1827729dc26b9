"""A fault of the store ends the job with its cause, and leaves no half-written object."""

import gc
import os
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import streamscale as ss
from streamscale import stores
from streamscale.kafka import Processor
from streamscale.stores import clients
from tests.conftest import ROOT
from tests.files.support import means, write
from tests.stores.server import KEY, SECRET

TEXT = "x\n" + "1.5\n3.5\n" * 200_000


def content_of(name, shift=0):
    if name.endswith("csv"):
        return TEXT.replace("3.5", f"{3.5 + shift}")
    values = np.random.default_rng(0).normal(size=200_000) + shift
    return pd.DataFrame({"x": values}).to_parquet(compression=None, row_group_size=50_000)


@pytest.mark.parametrize(
    ("url", "problem"),
    [
        ("https://me:hunter2@host/a.csv", "starts with https://"),
        ("s3://me:hunter2@bucket/a.csv", "cannot hold credentials"),
        ("s3://me:hunter2/more@bucket/a.csv", "cannot hold credentials"),
        ("s3://bucket/a.csv?secret_key=hunter2", "cannot hold credentials"),
        ("s3://*/a.csv", "must name one bucket"),
    ],
)
def test_a_url_that_cannot_be_used_is_refused_and_not_repeated(command, url, problem):
    write("x\n2\n4\n")
    for line in "fit {} -o s.json", "fit data.csv -o {}", "scale data.csv -o {}", "show {}":
        error = command(line.format(url), 2).err
        assert problem in error
        assert "hunter2" not in error
    assert os.listdir() == ["data.csv"]


def test_wrong_credentials_are_named_and_not_shown(bucket, command, monkeypatch):
    data = bucket.put("t/a.csv", "x\n2\n4\n")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "WRONGKEY777")
    for line in f"fit {data} -o s.json", f"fit {bucket} -o s.json", f"show {data}":
        error = command(line, 1).err
        assert "check the credentials" in error
        assert "WRONGKEY777" not in error


def test_a_reply_that_repeats_the_key_is_not_passed_on(faulty, bucket, command):
    data = bucket.put("a.csv", TEXT)
    faulty.before = lambda method, *_: method == "GET" and "denied"
    error = command(f"fit {data} -o s.json", 1).err
    assert "check the credentials" in error
    assert not any(value in error for value in (KEY, SECRET))


def test_an_unknown_bucket_is_named_before_the_work(bucket, command):
    write("x\n2\n4\n")
    for line in f"fit {bucket}x/a.csv -o s.json", f"fit data.csv -o {bucket}x/s.json":
        assert command(line, 1).err.endswith("its bucket does not exist\n")


@pytest.mark.parametrize("listens", [False, True])
def test_an_endpoint_that_does_not_answer_is_named(command, monkeypatch, listens):
    monkeypatch.setattr(clients, "_SILENT_SECONDS", 1)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert "check the endpoint" in command("fit s3://bucket/a.csv -o s.json", 1).err


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_broken_connection_is_retried_and_then_named(faulty, bucket, name):
    data, faults = bucket.put(name, content := content_of(name)), ["cut"]
    faulty.before = lambda method, *_: method == "GET" and faults and faults.pop()
    assert means(ss.fit_file(data)) == means(ss.fit_file(write(content, name)))
    assert not faults
    faulty.before = lambda _, path, asked: asked and not asked.startswith("bytes=0-") and "cut"
    with pytest.raises(ss.FileError, match="the connection broke"):
        ss.fit_file(data)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize("between_passes", [False, True])
def test_an_object_that_changes_stops_the_job(faulty, bucket, name, between_passes):
    data = bucket.put(name, content_of(name))
    scaler, starts = ss.fit_file(data), []

    def replace(method, path, asked):
        if asked:
            starts.append(asked.startswith("bytes=0-"))
            if sum(starts) == 2 if between_passes else len(starts) == 2:
                faulty.before = None
                bucket.put(name, content_of(name, 1))

    faulty.before = replace
    with pytest.raises(ss.DataError, match="changed while it was read"):
        ss.scale_file(data, f"{bucket}/z.csv") if between_passes else ss.transform_file(
            scaler, data, f"{bucket}/z.csv"
        )
    assert bucket.keys() == [name]


@pytest.mark.parametrize("size", [10, 25 << 20])
def test_a_write_that_is_given_up_leaves_the_earlier_object(bucket, size):
    def interrupted():
        with stores.atomic_write(bucket.put("z.csv", "earlier")) as file:
            file.write(bytes(size))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    gc.collect()
    assert bucket.get("z.csv") == b"earlier"


def test_a_command_that_fails_leaves_no_object_at_its_exit(bucket):
    ss.fit_file(write(TEXT), output="s.json"), write(TEXT + "oops,1,2\n")
    line = [sys.executable, "-m", "streamscale", "transform", "s.json", "data.csv", "-o"]
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    ended = subprocess.run([*line, f"{bucket}/z.csv"], env=environment, capture_output=True)
    assert (ended.returncode, ended.stderr.count(b"\n"), bucket.keys()) == (1, 1, [])


def test_a_part_that_is_refused_leaves_no_object(faulty, bucket):
    faulty.before = lambda method, *_: method == "PUT" and "denied"
    with pytest.raises(ss.FileError, match=r"cannot write .*z\.csv: access was denied"):
        ss.scale_file(write("x\n2\n4\n"), f"{bucket}/z.csv")
    gc.collect()
    assert bucket.keys() == []


@pytest.mark.parametrize("exists", [False, True])
def test_a_run_that_was_overtaken_does_not_replace_the_other(faulty, bucket, exists):
    data, saved = bucket.put("a.csv", "x\n2\n4\n"), f"{bucket}/s.json"
    if exists:
        ss.fit_file(write("x\n7\n"), output=saved, incremental=True)

    def other_run(method, path, asked):
        if path.endswith("a.csv") and asked:
            faulty.before = None
            bucket.put("s.json", "the other run's")

    faulty.before = other_run
    with pytest.raises(ss.FileError, match="another run has written it meanwhile"):
        ss.fit_file(data, output=saved, incremental=True)
    assert bucket.get("s.json") == b"the other run's"


def test_secrets_are_taken_out_of_a_cause(monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "hunter2")
    cause = clients.cause_of(OSError("http://me:pw@host/a took hunter2:\n <Error>KEY</Error>"))
    assert cause == "http://host/a took ...:"


def test_checkpoints_stay_local(bucket):
    with pytest.raises(ss.SettingsError, match="must be a local or a mounted folder"):
        Processor(ss.StandardScaler(), f"{bucket}/state")
    assert bucket.keys() == os.listdir() == []
