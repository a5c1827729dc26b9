"""Dict rows: one at a time through a kept plan, or a list of them as a chunk."""

import threading
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from streamscale.errors import DataError
from streamscale.native.dicts import DictReader
from streamscale.table.block import Names
from streamscale.table.numbers import as_float

Row = Mapping[Any, Any]

_MOST_PLANS = 128


class RowPlan(DictReader):
    """A kernel that is bound to an estimator's arrays, for dict rows that have the same keys.

    `run` works on the `values` of the keys called `names`. It gives the same bits as a chunk of
    that one row. If it declines, it has changed nothing, and the row must be taken as a chunk,
    which makes room for it or says what is wrong with it.
    """

    run: Callable[..., Any]

    def __init__(self, keys: Names, names: Names) -> None:
        super().__init__(keys, names)
        self.names = names

    def load(self, row: Row) -> None:
        """Read any row that has the plan's keys."""
        plain = row if type(row) is dict else dict(row.items())
        if not self.read(plain):
            self.values[:] = [as_float(plain.get(name), name, None) for name in self.names]


class RowPlans(threading.local):
    """Plans by their rows' keys. Each thread has its own, because a plan holds buffers."""

    def __init__(self) -> None:
        self.last: dict[bool, RowPlan | None] = {False: None, True: None}  # By whether it learns.
        self._kept: dict[tuple[Hashable, ...], RowPlan | None] = {}

    def find(
        self, row: Row, learns: bool, make: Callable[[Names, bool], RowPlan | None]
    ) -> RowPlan | None:
        """Return the row's plan with its values loaded, or None if `make` has no plan for it."""
        keys = keys_of(row)
        if (key := (learns, *keys)) not in self._kept:
            if len(self._kept) >= _MOST_PLANS:
                self._kept.clear()
            self._kept[key] = make(keys, learns)
        plan = self.last[learns] = self._kept[key]
        if plan is not None:
            plan.load(row)
        return plan


def keys_of(row: object) -> list[Hashable]:
    if type(row) is not dict and not isinstance(row, Mapping):
        raise DataError(f"a row must be a dict of features, got {type(row).__name__}")
    return list(row)
