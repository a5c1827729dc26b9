"""The file jobs on a cluster, with a task for each file.

In a fit, how a file is read depends on those before it: the first one settles the columns, and
others may join later. So the workers read ahead on the guess that nothing more will change. Results
are taken in order, and where a file proves the guess wrong, the files after it are read again.
"""

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

from streamscale.dask.partitions import refuse_forgetting
from streamscale.dask.reading import Outcome, learn, run
from streamscale.errors import DataError, SettingsError, StreamscaleError, log, missing_extra
from streamscale.files.locations.data_file import DataFile
from streamscale.files.reading.progress import Bar
from streamscale.files.reading.reader import Reader
from streamscale.jobs.workers import Workers
from streamscale.saving import copy_for_workers
from streamscale.steps.origin import Origin
from streamscale.steps.transformer import Transformer

CONNECT_SECONDS = 20.0

_FILES_AHEAD = 512


class Cluster(Workers):
    """The workers of the Dask scheduler at an address."""

    is_remote = True

    def __init__(self, address: str, files: Sequence[DataFile]) -> None:
        if pipe := next((file for file in files if file.is_pipe), None):
            raise SettingsError(
                f"workers can read only plain files, and {pipe} is not one; save the data as a "
                "file, or leave out --scheduler"
            )
        self._address = address

    def learn(self, scaler: Transformer, reader: Reader, progress: bool) -> Transformer:
        refuse_forgetting(scaler)
        # The reader checks these files against the earlier ones, so the merges need not.
        origin, scaler.step.origin = scaler.step.origin, Origin()
        with (
            contextlib.closing(Bar("Fitting", reader.size, progress)) as bar,
            _connected(self._address) as client,
            contextlib.closing(_learned(client, reader, scaler)) as results,
        ):
            for file, (ended, learned) in zip(reader.files, results, strict=True):
                try:
                    scaler = scaler.merge(learned)
                except DataError as error:
                    raise DataError(f"{file}, {error}") from None
                reader.take_over(ended)
                bar.advance(ended.n_rows, reader.n_bytes)
        scaler.step.origin = origin
        return scaler

    def map(self, work: Callable[[DataFile], int], files: Sequence[DataFile]) -> Iterator[int]:
        with _connected(self._address) as client:
            shared = client.submit(_itself, work, pure=False)  # A large scaler is sent only once.
            pending: deque[Any] = deque()
            for index, file in enumerate(files):
                ahead = files[index + len(pending) : index + _FILES_AHEAD]
                pending.extend(client.submit(run, shared, later, pure=False) for later in ahead)
                yield _outcome(pending.popleft(), file).delivered()


def _itself(value: Any) -> Any:
    return value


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


def _learned(
    client: Any, start: Reader, scaler: Transformer
) -> Generator[tuple[Reader, Transformer]]:
    """Yield each file's reader and what it has learned, in order, after logging its notes."""
    files = start.files
    unfitted, start = copy_for_workers(scaler), start.continued_on([])  # Each task gets both.

    def submit(reader: Reader, index: int, peeks: bool = False) -> Any:
        arguments = learn, reader, files[index], unfitted, peeks
        return client.submit(run, *arguments, pure=False, priority=1 if peeks else -index)

    first = submit(start, 0, peeks=True)
    pending = deque([submit(start, 0)])
    peeked = _outcome(first, files[0])
    guess = start if peeked.error else peeked.result[0]
    for index, file in enumerate(files):
        ahead = range(index + len(pending), min(index + _FILES_AHEAD, len(files)))
        pending.extend(submit(guess, later) for later in ahead)
        ended, learned = _outcome(pending.popleft(), file).delivered()
        if ended.choice.found != guess.choice.found:
            guess = ended
            pending.clear()  # Dask drops the task of a future that nobody holds.
        yield ended, learned


def _outcome(future: Any, path: DataFile) -> Outcome:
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
