"""The fast path by which one dict goes through any function, and then to a head."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from streamscale.errors import CellError
from streamscale.models.linear.head import Head
from streamscale.steps.rows import Dict, RowParts
from streamscale.table.rows import RowPlan
from streamscale.table.schema import Names


class MappedPlan(RowPlan):
    """Like a `LayerPlan`, but reading a dict maps it, to a value and a slot for each column used.

    If `is_mapped` is false after that, `run` must decline.
    """

    decision: Any = None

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

    def load(self, row: Dict) -> None:
        self.read(row)
