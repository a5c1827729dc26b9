import logging
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest

import streamscale as ss
from streamscale.cli.run import run
from streamscale.kafka import Consumer
from tests.kafka import cluster as clusters
from tests.kafka.support import NAMES, Child, events


@pytest.fixture(autouse=True)
def notes(caplog):
    caplog.set_level(logging.INFO, "streamscale")


@pytest.fixture
def cluster():
    started = clusters.start()
    yield started
    started.close()


@pytest.fixture
def topic(cluster):
    return cluster.topic()


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def saved(tmp_path):
    ss.StandardScaler(columns=NAMES).fit(events(2_000, seed=9)[0]).save(tmp_path / "scaler.json")
    return tmp_path / "scaler.json"


@pytest.fixture
def arguments(cluster, topic, state):
    """The command line, to which a test adds flags. A later flag overrides an earlier one."""
    places = ["--bootstrap-servers", cluster.servers, "--topic", topic, "--state-dir", str(state)]
    settings = [f"-X{key}={value}" for key, value in cluster.config.items()]
    return ["consume", *places, "--group", topic, *settings]


@pytest.fixture
def consume(arguments, capfd):
    """Runs the command to the end of the topic in this process, and returns what it said."""

    def call(*flags, status=0):
        group = secrets.token_hex(6)  # The mock keeps a group that has had members waiting.
        actual = run([*arguments, "--until-end", "--group", group, *map(str, flags)])
        said = "".join(capfd.readouterr())
        assert actual == status, said
        return said

    return call


@pytest.fixture
def spawn(arguments, tmp_path):
    children = []

    def call(*flags):
        children.append(Child([*arguments, *map(str, flags)], tmp_path / f"{len(children)}.log"))
        return children[-1]

    yield call
    for child in children:
        child.process.kill()
        child.process.wait()


@pytest.fixture
def running(cluster, topic, state):
    """Starts a Consumer in a thread, and returns it with the future of its result."""
    consumers = []

    def call(estimator=None, until_end=False, config=(), **options):
        usual = {"topic": topic, "group": topic, "state_dir": state, "checkpoint_seconds": 0.2}
        consumer = Consumer(
            estimator or ss.StandardScaler(),
            bootstrap_servers=cluster.servers,
            config=cluster.config | dict(config),
            **usual | options,
        )
        consumers.append(consumer)
        return consumer, pool.submit(consumer.run, until_end=until_end)

    with ThreadPoolExecutor(4) as pool:
        yield call
        for consumer in consumers:
            consumer.stop()
