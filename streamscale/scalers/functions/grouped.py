"""Any numeric function by group: each row is mapped by the numbers of its own group."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamscale.arrays import NONE, Floats
from streamscale.errors import CellError
from streamscale.scalers.functions.numeric import (
    NumericFunction,
    clipped,
    column_by_column,
    columns_of,
    numeric_parts,
)
from streamscale.steps.function import Function
from streamscale.steps.rows import RowCells, RowGroups, RowParts, RowRequest
from streamscale.table.block import Block
from streamscale.table.keys import Group, Keys, described, numbers_of
from streamscale.table.outputs import Outputs
from streamscale.table.schema import Schema
from streamscale.table.table import Table, numbering_rows


@dataclass(frozen=True, eq=False)
class GroupedFunction(Function):
    keys: Keys
    groups: dict[Group, int]  # The number of each.
    pooled: NumericFunction  # Of all rows together.
    cells: NumericFunction  # Its slot for a group's column is group * columns + column.
    refuses_unseen: bool

    @property
    def needs(self) -> Schema:
        return Schema(self.pooled.needs.numeric, keys=self.keys.names)

    def outputs(self, table: Table, *, strict: bool = True) -> Outputs:
        return columns_of(self._applied(table, False, strict))

    def inverted(self, table: Table) -> Outputs:
        return columns_of(self._applied(table, True, True))

    def row_parts(self, request: RowRequest) -> RowParts | None:
        pooled, cells = request.kept(
            self, lambda: [one.row_function(request.clips) for one in (self.pooled, self.cells)]
        )
        columns = self.pooled.inputs.features
        of_groups = RowCells(cells, columns.width, self.refuses_unseen)
        groups = RowGroups(of_groups, self.keys.finder(self.groups)) if self.groups else None
        return numeric_parts(request, self.inputs.schema, columns, pooled, groups)

    def slopes(self) -> dict[Hashable, float]:
        return dict.fromkeys(self.pooled.inputs.features.labels(), np.nan)

    def within_range(self, table: Table) -> Table:
        table, names = self.pooled.within_range(table), self.pooled.inputs.features.labels()
        if (ranges := self.cells.inputs.ranges) is None or not self.groups:
            return table
        labels, codes = self.keys.of(table, has_met_keys=True)
        numbers = numbers_of(labels, self.groups)
        ends = ranges.reshape(len(self.groups), len(names), 2)[numbers]
        ends[numbers == NONE] = np.nan
        return table.with_columns(
            {
                name: clipped(table.floats(name), ends[codes, at])
                for at, name in enumerate(names)
                if self.inputs.schema.is_numeric(name)
            }
        )

    def _applied(self, table: Table, inverse: bool, strict: bool) -> Block:
        block, columns = table.select(self.inputs.schema), self.pooled.inputs.features
        slots = columns.match(block, self.inputs.owner).slots
        if strict:
            self.pooled.refuse_unlearned_in(block)
        if not self.groups or not block.width:
            return self.pooled.apply(block, slots, inverse=inverse)
        labels, codes = self.keys.of(table, has_met_keys=True)
        numbers = numbers_of(labels, self.groups)
        if self.refuses_unseen and (numbers[codes] == NONE).any():
            row = int(np.argmax(numbers[codes] == NONE))
            problem = (
                f"the group {described(self.keys.names, labels[codes[row]])} was never learned; "
                "with --unseen pooled, or unseen='pooled', it gets the statistics of all rows"
            )
            raise CellError(problem, None, row)
        offsets = (numbers.clip(0) * columns.width).take(codes)
        has_values = self.cells.inputs.has_values.reshape(len(self.groups), columns.width)

        def work(position: int, values: Floats) -> Any:
            slot, is_own = int(slots[position]), np.zeros(len(labels), bool)
            if slot < columns.width:
                is_own = has_values[numbers, slot] & (numbers != NONE)
            if is_own.all() and len(is_own):
                return self.cells.map_column(values, slot, offsets, inverse)
            own = is_own.take(codes)
            others = Block.of_columns(None, len(values), [np.where(own, np.nan, values)])
            results = self.pooled.apply(others, slots[[position]], inverse=inverse).columns()[0]
            if len(rows := np.flatnonzero(own)):
                with numbering_rows(rows):
                    results[rows] = self.cells.map_column(
                        values[rows], slot, offsets[rows], inverse
                    )
            return results

        return column_by_column(block, work)
