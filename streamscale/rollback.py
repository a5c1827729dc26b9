"""Updates that are made wholly or not at all."""

from collections.abc import Callable
from typing import Any

Undo = Callable[[], object]


class Rollback:
    """A `with` block whose changes are undone if it ends in any exception, Ctrl-C included.

    Take what the undoing needs before each change, and make every change inside the block. This is
    a class because a generator that Ctrl-C leaves suspended would run its undoing at a later time.
    """

    def __init__(self, *steps: Undo, has_one_statistic: bool = False) -> None:
        """With `has_one_statistic`, the update of that statistic is the block's last change."""
        self._steps, self.has_one_statistic = list(steps), has_one_statistic
        self.is_complete: Callable[[], bool] = lambda: False  # If so, nothing is undone.

    def add(self, *steps: Undo) -> None:
        """Say how to undo a change that is about to be made. The last step added runs first."""
        self._steps += steps

    def __enter__(self) -> "Rollback":
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if kind is not None and not self.is_complete():
            undo = in_turn(*reversed(self._steps))
            try:
                undo()
            except BaseException:  # Ctrl-C came during the undoing, which is safe to repeat.
                undo()
                raise


def in_turn(*steps: Undo) -> Undo:
    return lambda: [step() for step in steps]


def restoring(array: Any, place: Any = ...) -> Undo:
    """Return a function that gives a part of an array its present values again."""
    values = array[place]
    values = values.copy() if place is ... else values  # Any other place is a list, and copies.
    return lambda: array.__setitem__(place, values)


def restoring_attributes(owner: object, *names: str) -> Undo:
    """Return a function that gives some attributes of an object their present values again."""
    values = {name: getattr(owner, name) for name in names}
    return lambda: vars(owner).update(values)
