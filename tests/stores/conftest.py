from contextlib import closing

import pytest

from tests.cli.conftest import command, in_a_folder_with_notes
from tests.stores.server import REAL, Server

__all__ = ["command", "in_a_folder_with_notes"]


@pytest.fixture(scope="session")
def server():
    with closing(Server()) as server:
        yield server


@pytest.fixture
def bucket(server, monkeypatch):
    for name, value in server.settings.items():
        monkeypatch.setenv(name, value)
    server.before, server.requests = None, []
    return server.bucket()


@pytest.fixture
def faulty(server, bucket):
    if REAL:
        pytest.skip("only the tests' own server can be made to fail")
    return server
