"""Lets a report see the rows that a job reads, since a pipe cannot be read twice."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

from streamscale.arrays import Floats
from streamscale.table.table import Table

if TYPE_CHECKING:  # Fitting a scaler must not wait for the models to load.
    from streamscale.models.decision import Decision


class Listener(NamedTuple):
    # Sees some rows, and whether they are test rows or else the job's own.
    watch: Callable[[Table, bool], None]
    # Sees what a `Meter` is given, and how a classifier decides. A regression gives None.
    watch_scores: Callable[[Floats, Floats, "Decision | None"], None]


_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextlib.contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def is_watched() -> bool:
    return _listener.get() is not None


def offer(chunks: Iterable[Table], *, is_test: bool = False) -> None:
    """Show the chunks to the listener. Without one, they are not even iterated."""
    if listener := _listener.get():
        for chunk in chunks:
            listener.watch(chunk, is_test)


def offer_scores(truth: Floats, scores: Floats, decision: "Decision | None") -> None:
    if listener := _listener.get():
        listener.watch_scores(truth, scores, decision)
