import contextlib
import functools

import pytest

from tests.export.engines import started

DATABASES = ["duckdb", "sqlite", "postgres"]


@pytest.fixture(scope="session")
def engine_named():
    with contextlib.ExitStack() as stack:
        yield functools.cache(lambda name: stack.enter_context(started(name)))


@pytest.fixture(params=[*DATABASES, "onnx", "python"], scope="session")
def engine(request, engine_named):
    return engine_named(request.param)


@pytest.fixture(params=DATABASES, scope="session")
def database(request, engine_named):
    return engine_named(request.param)
