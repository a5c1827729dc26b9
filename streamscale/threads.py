"""The threads that share large chunks and files."""

import contextvars
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from itertools import chain, islice
from threading import Event
from typing import Any, TypeVar

from streamscale.errors import SettingsError

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

_MOST_BYTES_AHEAD = 16 << 20
_FEWEST_TASKS = 3

_limit: int | None = None
_pools: dict[int, ThreadPoolExecutor] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pools.clear)  # A child inherits no threads.
_cancelled = contextvars.ContextVar[Event | None]("cancelled", default=None)


def set_threads(count: int | None) -> None:
    """Limit the threads that work on a chunk or a file. Results do not depend on the count.

    `None` restores the default: `STREAMSCALE_THREADS` if it is set, else one for each core.
    """
    global _limit
    if count is not None and (isinstance(count, bool) or not isinstance(count, int) or count < 1):
        raise SettingsError(f"the thread count must be a whole number of at least 1, got {count!r}")
    _limit = count


def thread_count() -> int:
    if _limit is not None:
        return _limit
    if setting := os.environ.get("STREAMSCALE_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise SettingsError(
                f"STREAMSCALE_THREADS must be a whole number of at least 1, got {setting!r}"
            )
        return int(setting)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def run_all(work: Callable[[_Task], _Result], tasks: Sequence[_Task], share: bool) -> list[_Result]:
    """Return the result of each task, in order. `share` says that they are worth other threads.
    After an error or Ctrl-C too, no task is still running when this returns."""
    if not share or len(tasks) < 2 or (count := thread_count()) == 1:
        return [work(task) for task in tasks]
    results: dict[int, _Result] = {}
    queue = enumerate(tasks)

    def drain() -> None:
        for index, task in queue:
            results[index] = work(task)

    if count not in _pools:
        _pools[count] = ThreadPoolExecutor(count - 1, "streamscale")
    helpers = []
    try:
        for _ in range(min(count, len(tasks)) - 1):
            helpers.append(_pools[count].submit(drain))
        drain()
    finally:
        deque(queue, maxlen=0)  # This leaves the helpers no further task.
        wait(started := [future for future in helpers if not future.cancel()])
    for future in started:
        future.result()
    return [results[index] for index in range(len(tasks))]


def run_ahead(
    work: Callable[[_Task], _Result],
    tasks: Iterable[_Task],
    most_threads: int,
    size_of: Callable[[_Task], int] = lambda task: 0,
    on_end: Callable[[], None] = lambda: None,
) -> Generator[_Result]:
    """Yield the result of each task in order, while other threads work on the next few.

    `size_of` gives the bytes of a task, so that the work done ahead takes bounded memory.
    `on_end` is called before the last wait for the threads.
    """
    count = min(thread_count(), most_threads)
    tasks = iter(tasks)
    first = deque(islice(tasks, 0 if count == 1 else _FEWEST_TASKS))
    is_short = len(first) < _FEWEST_TASKS  # Threads would cost more time than they save.
    tasks = chain((first.popleft() for _ in range(len(first))), tasks)
    if is_short:
        yield from map(work, tasks)
        return
    pending: deque[tuple[Future[_Result], int]] = deque()
    pool = ThreadPoolExecutor(count, "streamscale-file")
    try:
        for task in tasks:
            pending.append((pool.submit(work, task), size_of(task)))
            while len(pending) > count + 1 or sum(size for _, size in pending) > _MOST_BYTES_AHEAD:
                yield pending.popleft()[0].result()
        while pending:
            yield pending.popleft()[0].result()
    finally:
        on_end()
        pool.shutdown(cancel_futures=True)


def run_in_pairs(work: Callable[[_Task], _Result], tasks: Iterable[_Task]) -> Generator[_Result]:
    """Yield the result of each long task in order, with two running at a time. After an error or
    Ctrl-C, a task that is still running ends at its next call of `raise_if_cancelled`."""
    cancelled = Event()

    def run(task: _Task) -> _Result:
        _cancelled.set(cancelled)
        return work(task)

    pairs = ((contextvars.copy_context(), task) for task in tasks)
    return run_ahead(lambda pair: pair[0].run(run, pair[1]), pairs, 2, on_end=cancelled.set)


def raise_if_cancelled() -> None:
    if (cancelled := _cancelled.get()) and cancelled.is_set():
        raise CancelledError


def in_background(items: Iterable[_Task], is_worth_it: bool) -> Generator[_Task]:
    """Yield the items, while another thread makes the next one."""
    if not is_worth_it or thread_count() == 1:
        yield from items
        return
    items, end = iter(items), object()
    with ThreadPoolExecutor(1, "streamscale-file") as pool:
        coming: Future[Any] = pool.submit(next, items, end)
        while (item := coming.result()) is not end:
            coming = pool.submit(next, items, end)
            yield item
