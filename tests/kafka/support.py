import json
import os
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

import streamscale as ss
from streamscale.kafka import Processor, Record
from tests.conftest import ROOT
from tests.kafka.cluster import REAL
from tests.waiting import wait_for

NAMES = ["a", "b", "c"]

each_batch_size = pytest.mark.parametrize("batch_size", [1, 7, 64, 5_000])
only_on_the_mock = pytest.mark.skipif(bool(REAL), reason="it makes the broker fail")


def events(count, seed=0):
    """Return records with three numbers of unlike sizes, and those numbers as a matrix."""
    X = np.random.default_rng(seed).normal([5, -3e3, 1e6], [1, 40, 1e3], (count, 3))
    rows = [dict(zip(NAMES, x, strict=True)) for x in X.tolist()]
    return [{"id": f"event-{seed}-{i}", **row} for i, row in enumerate(rows)], X


def labelled(count, seed=0):
    rows, X = events(count, seed)
    y = np.where(X[:, 0] + (X[:, 1] + 3e3) / 40 > 5, "yes", "no")
    return [row | {"label": label} for row, label in zip(rows, y.tolist(), strict=True)], X, y


def assert_matches(scaler, X):
    assert scaler.feature_names_in_.tolist() == NAMES
    assert scaler.n_samples_seen_.tolist() == [len(X)] * 3
    exact = X.astype(np.longdouble)
    np.testing.assert_allclose(scaler.mean_, exact.mean(axis=0).astype(float), rtol=1e-12)
    np.testing.assert_allclose(scaler.var_, exact.var(axis=0).astype(float), rtol=1e-12)
    assert scaler.data_min_.tolist() == X.min(axis=0).tolist()


def records(values, partitions=1):
    encoded = [json.dumps(v).encode() if isinstance(v, dict) else v for v in values]
    return [Record(i % partitions, i // partitions, value) for i, value in enumerate(encoded)]


def readings(count, devices=12):
    """Return the records of some devices, in the order of their times."""
    random = np.random.default_rng(0)
    names, X = random.integers(devices, size=count).tolist(), random.normal(20, 3, (count, 2))
    return [
        {"device": f"d{name}", "ts": 1_700_000_000 + 7 * at, "x": x, "y": y}
        for at, (name, (x, y)) in enumerate(zip(names, X.tolist(), strict=True))
    ]


def partition_of(row, partitions=4):
    return zlib.crc32(str(row["device"]).encode()) % partitions


def by_device(rows):
    return [Record(partition_of(x), at, json.dumps(x).encode()) for at, x in enumerate(rows)]


def process(folder, log, estimator=None, **options):
    with Processor(estimator or ss.StandardScaler(), folder, **options) as processor:
        for record in log:
            processor.add(record)
    return processor


def position(path):
    return json.loads(Path(path).read_text())["position"]


def offsets(folder):
    paths = [*Path(folder).glob("*.json"), *Path(folder).glob("*.position")]
    return {int(p): at for path in paths for p, at in position(path)["offsets"].items()}


def read_so_far(folder):
    return sum(offsets(folder).values())


def merged(folder):
    return ss.merge(map(ss.load, sorted(Path(folder).glob("*.json"))))


class Child:
    """`streamscale consume` in a process of its own."""

    def __init__(self, arguments, log):
        self._log = log
        paths = [str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
        with log.open("wb") as file:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "streamscale", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
            )

    @property
    def said(self):
        return self._log.read_text()

    def wait_to_say(self, text, times=1):
        def has_said():
            assert self.process.poll() is None, self.said
            return self.said.count(text) >= times

        wait_for(has_said, repr(text))

    def end(self, number):
        assert self.process.poll() is None, self.said
        self.process.send_signal(number)
        return self.process.wait(120)
