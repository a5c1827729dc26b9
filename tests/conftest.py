import gc
import os
import socket
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from streamscale.native import startup
from streamscale.threads import thread_count

ROOT = Path(__file__).parents[1]

# These start processes, brokers, clusters or a browser, or draw pictures. Others mark themselves.
SLOW = (
    "tests/cli/test_processes.py",
    "tests/dask/",
    "tests/export/",
    "tests/fuzz/",
    "tests/kafka/test_broker.py",
    "tests/kafka/test_kills.py",
    "tests/kafka/test_production.py",
    "tests/kafka/test_registry.py",
    "tests/stores/",
    "tests/test_benchmarks.py",
    "tests/test_docs.py",
    "tests/test_examples.py",
    "tests/test_package.py",
    "tests/test_plots.py",
    "tests/test_report.py",
)

gc.set_threshold(100_000)  # Compiling and Hypothesis make many objects that live briefly.
startup.always_compile()  # Otherwise the first tests would not run the kernels.

_common = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=20, derandomize=True, **_common)
settings.register_profile("thorough", max_examples=1000, **_common)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """The tests of brokers mostly wait, so one more worker than cores keeps all of those busy."""
    return thread_count() + 1


def pytest_addoption(parser):
    parser.addoption("--fuzz-rounds", type=int, default=400, help="Inputs for each fuzz test.")
    parser.addoption("--fuzz-seed", type=int, default=0, help="The seed of those inputs.")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith(SLOW):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True, scope="session")
def _no_cloud():
    """Keep every client of an object store on this machine, and away from the user's account."""
    with socket.socket() as refusing, pytest.MonkeyPatch.context() as patch:
        refusing.bind(("127.0.0.1", 0))
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{refusing.getsockname()[1]}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_REGION", "us-east-1")
        for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
            patch.setenv(name, "unused")
        patch.setattr("streamscale.stores.clients._other_client", pytest.fail)
        yield


@pytest.fixture(autouse=True, scope="module")
def _quick_garbage_collection():
    """Hide the long-lived objects of pytest and numba, which are millions, from the collector."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def cancer_csv():
    return ROOT / "examples" / "data" / "breast_cancer.csv"
