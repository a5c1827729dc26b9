"""A scaler from files, with a task on a cluster for each file.

How a file is read depends on those before it: the first one settles the columns, and others may
join later. So the workers read ahead on the guess that nothing more will change. Results are taken
in order, and where a file proves the guess wrong, the files after it are read again.
"""

import asyncio
import contextlib
import os
from collections import deque
from collections.abc import Generator, Iterator
from typing import Any

from streamscale.dask.partitions import refuse_forgetting
from streamscale.dask.reading import Location, Outcome, read
from streamscale.errors import DataError, SettingsError, StreamscaleError, log, missing_extra
from streamscale.estimator import unfitted_copy
from streamscale.files.reader import Reader
from streamscale.files.source import Paths, expand, size_of
from streamscale.jobs.fit import finished, prepared
from streamscale.jobs.progress import Bar
from streamscale.storage import PathLike
from streamscale.transformers.base import Transformer

CONNECT_SECONDS = 20.0

_FILES_AHEAD = 512
_OWN_STREAMS = ("/dev/stdin", "/dev/fd/", "/proc/")  # On a worker, these would be the worker's.


def fit_on_cluster(
    data: Paths,
    scaler: Transformer | PathLike | None = None,
    *,
    scheduler: str,
    output: PathLike | None = None,
    freeze: bool = False,
    progress: bool = True,
    **arguments: Any,
) -> Transformer:
    """Do what `fit_file` does, on the workers of the Dask scheduler at that address."""
    paths = expand(data)
    sizes = list(map(_size_of_shared, paths))
    learner, reader = prepared(paths, scaler, output, **arguments)
    refuse_forgetting(learner)
    done, is_empty = 0, True
    with (
        _connected(scheduler) as client,
        contextlib.closing(Bar("Fitting", sum(sizes), progress)) as bar,
        contextlib.closing(_outcomes(client, reader, paths, learner)) as outcomes,
    ):
        for path, size, outcome in zip(paths, sizes, outcomes, strict=True):
            try:
                learner = learner.merge(outcome.scaler)
            except DataError as error:
                raise DataError(f"{path}, {error}") from None
            is_empty &= outcome.reader.is_empty
            done += size
            bar.advance(outcome.rows, done)
    outcome.reader.is_empty = is_empty
    return finished(learner, outcome.reader, paths, freeze, output)


def _size_of_shared(path: str) -> int:
    size = size_of(path)
    if size is None or os.path.abspath(path).startswith(_OWN_STREAMS):
        raise SettingsError(
            f"workers can read only plain files, and {'standard input' if path == '-' else path} "
            "is none; save the data as a file, or leave out --scheduler"
        )
    return size


@contextlib.contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client, comm
    except ImportError:
        raise missing_extra("Dask's distributed scheduler", "dask") from None
    try:
        comm.get_address_host_port(address)
    except (ValueError, NotImplementedError):
        raise SettingsError(
            f"--scheduler must be an address like tcp://HOST:PORT, got {address!r}"
        ) from None
    try:
        # A client alone would wait for ever on a port that is open but silent.
        asyncio.run(asyncio.wait_for(_greet(address), CONNECT_SECONDS))
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except Exception as error:  # Another program's reply can fail to parse in any way.
        cause = error.__cause__ or error
        raise StreamscaleError(
            f"no Dask scheduler answers at {address} ({str(cause) or 'timed out'}); "
            "check --scheduler, and that the cluster is running"
        ) from error
    with contextlib.closing(client):
        if not client.nthreads():
            log.warning("the scheduler at %s has no workers; waiting for one", address)
        yield client


async def _greet(address: str) -> None:
    from distributed import Security, comm

    credentials = Security().get_connection_args("client")
    # Giving up before the deadline keeps the system's reason, such as a refused connection.
    connection = await comm.connect(address, CONNECT_SECONDS / 2, **credentials)
    await connection.close()


def _outcomes(
    client: Any, start: Reader, paths: list[str], learner: Transformer
) -> Generator[Outcome]:
    """Yield each file's outcome, in order, after logging its notes or raising its error."""
    unfitted, start = unfitted_copy(learner), start.continued_on([])  # Each task gets both.

    def submit(reader: Reader, index: int, peeks: bool = False) -> Any:
        arguments = reader, Location(paths[index]), unfitted
        return client.submit(read, *arguments, peeks=peeks, pure=False, priority=peeks - index)

    first = submit(start, 0, peeks=True)
    pending = deque([submit(start, 0)])
    guess = _result(first, paths[0]).reader
    for index, path in enumerate(paths):
        ahead = range(index + len(pending), min(index + _FILES_AHEAD, len(paths)))
        pending.extend(submit(guess, later) for later in ahead)
        outcome = _result(pending.popleft(), path)
        for level, note in outcome.notes:
            log.log(level, "%s", note)
        if outcome.error is not None:
            raise outcome.error
        if outcome.reader.findings() != guess.findings():
            guess = outcome.reader
            pending.clear()  # Dask drops the task of a future that nobody holds.
        yield outcome


def _result(future: Any, path: str) -> Outcome:
    from distributed import KilledWorker

    try:
        outcome: Outcome = future.result()
    except KilledWorker as error:
        raise StreamscaleError(
            f"{path}: one worker after another died while reading it; their logs may say why"
        ) from error
    except Exception as error:
        raise StreamscaleError(
            f"{path}: the cluster failed ({error}); check that the scheduler is still running, "
            "and that it and the workers have this version of streamscale"
        ) from error
    return outcome
