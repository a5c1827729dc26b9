"""Lets a report see the rows that a job reads, since a pipe cannot be read twice."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar

from streamscale.inputs.block import Chunk

# Takes a chunk, and whether it holds test rows.
Listener = Callable[[Chunk, bool], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def offer(chunks: Iterable[Chunk], *, is_test: bool = False) -> None:
    """Show the chunks to the listener. Without one, they are not even iterated."""
    if listener := _listener.get():
        for chunk in chunks:
            listener(chunk, is_test)
