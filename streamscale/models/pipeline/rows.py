"""The fast path by which one dict goes through any function, and then to a head."""

from collections.abc import Hashable
from itertools import count, islice
from typing import Any

import numpy as np

from streamscale.arrays import Ints
from streamscale.errors import CellError
from streamscale.models.linear.head import Head
from streamscale.steps.function import Function
from streamscale.steps.rows import Dict, RowParts, RowRequest
from streamscale.table.rows import RowPlan
from streamscale.table.schema import Names
from streamscale.table.table import Table

_NUMBERS = frozenset([float, int])


class ModelPlan(RowPlan):
    """Like a `LayerPlan`, but reading a dict maps it, to `values` and their `slots` in the head.

    If `is_mapped` is false after that, `run` must decline.
    """

    decision: Any = None
    head: Head
    work: Any
    slots: Ints
    row: Dict
    is_mapped: bool

    def load(self, row: Dict) -> None:
        self.read(row)


def plan_through(
    function: Function, request: RowRequest, used: Names, head: Head
) -> ModelPlan | None:
    """`used` are the columns that reach the head."""
    if (parts := function.row_parts(request._replace(for_model=True))) is not None:
        first_slots, width = {}, 0
        for name in used:
            if size := len(function.output_names(name)):
                first_slots[name], width = width, width + size
        return _ByColumn(request.keys, parts, first_slots, head)
    keys = list(dict.fromkeys([*used, *function.needs.keys, *request.columns]))
    parts = function.row_parts(request._replace(keys=keys, columns=keys, drops_zeros=True))
    if parts is None or not head.features.width:
        return None
    no_rows = Table.of_columns(dict.fromkeys(keys, np.empty(0)), 0)
    stored = function.feature_rows(no_rows, used, strict=False).values.shape[1]
    return _ByName(request.keys, keys, parts.plan(keys), stored, head)


class _ByName(ModelPlan):
    """For a function that makes several features of a column, or one of several columns."""

    def __init__(self, keys: Names, needed: Names, plan: RowPlan, stored: int, head: Head) -> None:
        """`plan` maps dicts with the `needed` keys, to at most `stored` features that are not 0."""
        super().__init__(keys, [])
        self.head, self.work, self._needed, self._plan = head, head.workspace(), needed, plan
        self.values, self.slots = np.zeros(stored), np.zeros(stored, np.int64)

    def read(self, row: Any) -> bool:
        self.row, self.is_mapped = row, False
        if not super().read(row):
            return False
        whole, slot_of = {key: row.get(key) for key in self._needed}, self.head.features.slots
        if not self._plan.read(whole) or (features := self._plan.run(whole)) is None:
            return False
        values = {slot_of[name]: x for name, x in features.items() if x and name in slot_of}
        if len(values) > len(self.slots) or not _NUMBERS.issuperset(map(type, values.values())):
            return False
        # The slots must rise, so the room that is left goes to some that the row does not use.
        free = (slot for slot in count() if slot not in values)
        slots = sorted([*values, *islice(free, len(self.slots) - len(values))])
        self.slots[:], self.values[:] = slots, [values.get(slot, 0.0) for slot in slots]
        self.is_mapped = True
        return True


class _ByColumn(ModelPlan):
    """For a function that gives each column one value, and says which of its outputs has that."""

    def __init__(
        self, keys: Names, parts: RowParts, first_slots: dict[Hashable, int], head: Head
    ) -> None:
        """`first_slots` has the head's slot for the first output of each column."""
        self.head, self.work = head, head.workspace()
        self.values = np.zeros(len(first_slots))
        self.slots = np.array(list(first_slots.values()), np.int64)
        self._views = self.values.data, self.slots.data  # These take one item sooner than arrays.
        position_of = {name: position for position, name in enumerate(first_slots)}
        mapped = {*parts.outputs, *(name for numbers in parts.numbers for name in numbers.names)}
        plain = [name for name in first_slots if name not in mapped]
        readers: list[tuple[RowPlan, Any]] = [(one, one.map_into) for one in parts.numbers]
        if plain or not readers:  # Any reader checks the row's keys, so there must be one.
            readers.append((RowPlan(keys, plain), None))
        self._numbers = [
            (reader, map_into, np.array([position_of[name] for name in reader.names], np.int64))
            for reader, map_into in readers
        ]
        self._categories = [
            (name, parts.outputs[name], position_of[name], first_slot)
            for name, first_slot in first_slots.items()
            if name in parts.outputs
        ]

    def read(self, row: Any) -> bool:
        self.row, self.is_mapped = row, False
        for reader, map_into, positions in self._numbers:
            if not (reader.read(row) and (map_into is None or map_into(row, None))):
                return False
            self.values[positions] = reader.values
        values, slots = self._views
        try:
            for name, outputs, position, first_slot in self._categories:
                values[position], place = outputs[row.get(name)]
                slots[position] = first_slot + place
        except (TypeError, CellError):  # The cell is no category, such as a list.
            return False
        self.is_mapped = True
        return True
