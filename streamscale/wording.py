"""Words counts, flags and column names for messages, and keeps notes from repeating."""

import contextlib
import logging
import shlex
import unicodedata
from collections.abc import Iterator
from contextvars import ContextVar

from streamscale.errors import log

# A job in another thread has its own notes, unless it was given this context.
_filters: ContextVar[tuple[object, ...]] = ContextVar("filters", default=())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def with_value(flag: str, text: str) -> str:
    """Return a flag and its value, quoted for a shell. A long or unprintable value is left out."""
    return f"{flag} {shlex.quote(text)}" if text.isprintable() and len(text) <= 40 else flag


def escaped(char: str) -> str:
    return char.encode("unicode_escape").decode()


def printable(name: object) -> str:
    """Return a user's text without the control characters that a screen would act on."""
    return "".join(char if char.isprintable() else escaped(char) for char in str(name))


def width_of(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


@contextlib.contextmanager
def without_repeated_notes() -> Iterator[None]:
    """Give each note once, though the files are read more than once."""
    given = set[str]()

    def is_new(record: logging.LogRecord) -> bool:
        if is_new not in _filters.get():
            return True
        count = len(given)
        given.add(record.getMessage().partition("\n")[0])  # The advice below may differ.
        return len(given) > count

    outer = _filters.get()
    _filters.set((*outer, is_new))
    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)
        _filters.set(outer)
