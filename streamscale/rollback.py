"""Updates that are made wholly or not at all."""

from collections.abc import Callable
from typing import Any

Undo = Callable[[], object]


class Rollback:
    """A `with` block whose changes are undone if it ends in any exception, Ctrl-C included.

    Take what the undoing needs before the block, and make every change inside it. This is a class
    because a generator that Ctrl-C leaves suspended would run its undoing at some later time.
    """

    def __init__(self, *steps: Undo) -> None:
        self._undo = in_turn(*steps)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if kind is not None:
            try:
                self._undo()
            except BaseException:  # Ctrl-C came during the undoing, which is safe to repeat.
                self._undo()
                raise


def in_turn(*steps: Undo) -> Undo:
    return lambda: [step() for step in steps]


def restoring(array: Any, place: Any = ...) -> Undo:
    """Return a function that gives a part of an array its present values again."""
    values = array[place].copy()
    return lambda: array.__setitem__(place, values)
