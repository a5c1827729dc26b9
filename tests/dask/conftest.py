import pytest
from distributed import Client, LocalCluster

from tests.cli.conftest import command, in_a_folder_with_notes

__all__ = ["command", "in_a_folder_with_notes"]


def local_cluster(n_workers):
    # Even without a dashboard the scheduler opens a web port, by default a fixed one.
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=2,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    )


@pytest.fixture(scope="package")
def cluster():
    """Two worker processes. Their working folder is not that of any test."""
    with local_cluster(2) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)
        yield client
