"""Working ahead on other threads, without holding rows back while a live pipe is silent."""

from collections.abc import Callable, Generator, Iterable, Iterator
from typing import TypeVar

from streamscale import threads

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")


def run_between_pauses(
    work: Callable[[_Task], _Result],
    tasks: Iterable[_Task],
    has_paused: Callable[[], bool],
    most_threads: int,
    size_of: Callable[[_Task], int] = lambda task: 0,
) -> Generator[_Result]:
    """Do what `run_ahead` does, but in a pause yield all results before taking the next task."""
    coming, has_ended = iter(tasks), False

    def until_pause() -> Iterator[_Task]:
        nonlocal has_ended
        for task in coming:
            yield task
            if has_paused():
                return
        has_ended = True

    while not has_ended:
        yield from threads.run_ahead(work, until_pause(), most_threads, size_of)
