"""Plans, by which an estimator takes one dict without making a table of it."""

import threading
from collections.abc import Callable, Hashable, Mapping
from operator import call
from typing import Any

from streamscale.errors import DataError
from streamscale.native.dicts import DictReader
from streamscale.table.cleaning import Cleaning
from streamscale.table.numbers import as_float
from streamscale.table.schema import Names

Row = Mapping[Any, Any]
# Calls that are written in C or compiled, and that return a true value only if they decline.
Commits = list[Callable[[], object]]

_MOST_PLANS = 128


class RowPlan(DictReader):
    """Work that is bound to an estimator's arrays, for dict rows that have the same keys.

    `read` puts the numbers called `names` into `values`, and `run` then works on the row. It gives
    the same bits as a chunk of that one row. If it declines, it has changed nothing, and the row
    must be taken as a chunk, which makes room for it or says what is wrong with it.
    """

    run: Callable[..., Any]
    needs_key_check = True  # A model clears this once it knows that no row of the plan is refused.

    def __init__(self, keys: Names, names: Names) -> None:
        super().__init__(keys, names)
        self.names = names

    def load(self, row: dict[Any, Any]) -> None:
        """Read a row that has the plan's keys, whatever the types of its numbers."""
        if not self.read(row):
            self.values[:] = [as_float(row.get(name), name, None) for name in self.names]


class RowLearner(RowPlan):
    """A plan that learns in two steps, so that several can learn a row all or not at all."""

    def stage(self, row: dict[Any, Any], weight: float) -> Commits | None:
        """Return the calls that will learn the row, or None to decline. Nothing changes yet."""
        raise NotImplementedError

    def run(self, row: dict[Any, Any], weight: float) -> bool:
        commits = self.stage(row, weight)
        return commits is not None and commit(commits)


def commit(commits: Commits) -> bool:
    """Make the calls as one atomic update, unless the first one declines.

    Python sees Ctrl-C only while it runs Python code, and none runs between these calls.
    """
    return not any(map(call, commits))


class RowPlans(threading.local):
    """Plans by their rows' keys. Each thread has its own, because a plan holds buffers."""

    def __init__(self) -> None:
        self.last: dict[Any, RowPlan | None] = {}  # By `learns`, which `find` describes.
        self.shared: dict[Hashable, Any] = {}  # What the plans for all keys have in common.
        self.cleaning: Cleaning | None = None  # The estimator's, once it has been asked.
        self._kept: dict[tuple[Hashable, ...], RowPlan | None] = {}

    def find(
        self, row: dict[Any, Any], learns: Any, make: Callable[[Names, Any], RowPlan | None]
    ) -> RowPlan | None:
        """Return the row's plan with its values loaded, or None if `make` has no plan for it.

        `learns` is False to map the row, True to learn it, or else says how to do both.
        """
        if (key := (learns, *row)) not in self._kept:
            if len(self._kept) >= _MOST_PLANS:
                self._kept.clear()
            self._kept[key] = make(list(row), learns)
        plan = self.last[learns] = self._kept[key]
        if plan is not None:
            plan.load(row)
        return plan


def as_dict(row: object) -> dict[Any, Any]:
    if not isinstance(row, Mapping):
        raise DataError(f"a row must be a dict of features, got {type(row).__name__}")
    return row if type(row) is dict else dict(row.items())
