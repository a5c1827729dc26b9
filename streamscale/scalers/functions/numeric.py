"""Functions that turn each numeric column into one other."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamscale import threads
from streamscale.arrays import NONE, Floats, Ints, read_only
from streamscale.containers.dispatch import as_rows, as_table
from streamscale.containers.slices import map_slices, needs_slices
from streamscale.errors import (
    TOO_LARGE,
    CellError,
    DataError,
    listing,
    overflow_error,
    without_row_number,
)
from streamscale.native.compiler import kernel, method
from streamscale.steps.function import Function, unlearned_error
from streamscale.steps.rows import (
    Dict,
    RowFunction,
    RowGroups,
    RowNumbers,
    RowParts,
    RowRequest,
    mapped,
)
from streamscale.table.block import Block
from streamscale.table.features import Features
from streamscale.table.outputs import Column, Outputs
from streamscale.table.panels import is_large
from streamscale.table.schema import Schema
from streamscale.table.table import Table

PASS_THROUGH = -1  # In place of a slot: the column stays as it is.


@method
def unmapped(function: Any, slot: int, y: float) -> float:
    """Return the value that has this result, or NaN if none has."""
    raise NotImplementedError


@dataclass(frozen=True, eq=False)
class NumericFunction(Function):
    parameters: Any  # A named tuple of its numbers.
    imputes: bool  # Whether a missing value gets a result.

    @property
    def compiled(self) -> Any:
        """What kernels call: a named tuple with the methods `mapped` and `unmapped`."""
        return self.parameters

    def outside_domain(self, value: float, inverse: bool) -> str:
        """Say why the function gave NaN for a value."""
        return f"{value:.6g} {TOO_LARGE}"

    def map_column(self, values: Floats, slot: int, offsets: Ints | None, inverse: bool) -> Floats:
        """Return a column mapped by a slot's numbers. `offsets` move each row to another slot."""
        results = np.empty(len(values))
        values = read_only(np.ascontiguousarray(values, np.float64))
        direction = True if inverse else None  # numba compiles just the branch for this type.
        if (row := _map_column(self.compiled, values, slot, offsets, direction, results)) == NONE:
            return results
        if np.isnan(results[row]) and np.isfinite(values[row]):
            raise CellError(self.outside_domain(values[row], inverse), None, row)
        raise overflow_error(values[row], TOO_LARGE, None, row)

    def apply(self, block: Block, slots: Ints, *, inverse: bool = False) -> Block:
        """Return a new block of the output. A slot past the features was never learned."""
        if block.sparse is not None:
            raise DataError(self.inputs.sparse_error)
        has_values = self.inputs.has_values

        def work(position: int, values: Floats) -> Floats:
            if (slot := int(slots[position])) < len(has_values) and has_values[slot]:
                return self.map_column(values, slot, None, inverse)
            if len(rows := np.flatnonzero(np.isinf(values))):
                raise overflow_error(values[rows[0]], TOO_LARGE, None, int(rows[0]))
            if inverse:
                return values
            return np.where(np.isnan(values) & (not self.imputes), np.nan, 0.0)

        return column_by_column(block, work)

    @property
    def needs(self) -> Schema:
        return self.inputs.features.schema

    def functions_of(self, name: Hashable) -> Sequence[Function]:
        is_position = self.inputs.features.names is None and name in self.inputs.features.labels()
        return [self] if is_position else super().functions_of(name)

    def outputs(self, table: Table, *, strict: bool = True) -> Outputs:
        self.inputs.axis.check_table()
        return columns_of(self._applied(table.select(self.inputs.schema), False, strict))

    def inverted(self, table: Table) -> Outputs:
        self.inputs.axis.check_table()
        return columns_of(self._applied(table.select(self.inputs.schema), True, True))

    def row_function(self, clips: bool) -> RowFunction:
        weights, ranges = self.inputs.has_values.astype(np.float64), self.inputs.ranges
        return RowFunction(self.compiled, weights, self.imputes, ranges=ranges if clips else None)

    def row_parts(self, request: RowRequest) -> RowParts | None:
        function = request.kept(self, lambda: self.row_function(request.clips))
        return numeric_parts(request, self.inputs.schema, self.inputs.features, function)

    def slopes(self) -> dict[Hashable, float]:
        return dict.fromkeys(self.inputs.features.labels(), np.nan)

    def within_range(self, table: Table) -> Table:
        if (ranges := self.inputs.ranges) is None:
            return table
        pairs = zip(self.inputs.features.labels(), ranges, strict=True)
        scaled = [(name, ends) for name, ends in pairs if self.inputs.schema.is_numeric(name)]
        return table.with_columns({name: clipped(table.floats(name), at) for name, at in scaled})

    def transform(
        self, X: Any, *, inverse: bool = False, strict: bool = True, dense: bool = False
    ) -> Any:
        if needs_slices(X, axis := self.inputs.axis):
            return map_slices(X, axis, lambda rows: self._of_rows(rows, inverse, strict))
        rows, in_own_form = as_rows(X, axis)
        return in_own_form(self._of_rows(rows, inverse, strict))

    def _of_rows(self, rows: Any, inverse: bool, strict: bool) -> Any:
        chunk, schema = as_table(rows), self.inputs.schema
        positions = schema.numeric_positions(chunk.names)
        if strict and positions is not None:
            self._refuse_misspelt(chunk.names or ())
        block = (chunk if inverse else self.cleaned(chunk)).numbers(positions)
        if strict and chunk.width and not block.width and block.requires_all_columns:
            raise DataError(f"the data has none of the columns {listing(schema.numeric or ())}")
        return chunk.replaced(positions, self._applied(block, inverse, strict))

    def _applied(self, block: Block, inverse: bool, strict: bool) -> Block:
        slots = self.inputs.features.match(block, self.inputs.owner).slots
        if strict:
            self._refuse_unlearned(block, slots)
        return self.apply(block, slots, inverse=inverse)

    def transform_one(self, x: Dict) -> Dict:
        """Return one row mapped. A missing value is left out, and an unlearned feature is 0."""
        with without_row_number():
            row = self.transform(x, strict=False)
        is_numeric = self.inputs.schema.is_numeric
        return {name: y for name, y in row.items() if not (is_numeric(name) and np.isnan(y))}

    def refuse_unlearned(self, chunk: Table) -> None:
        self.refuse_unlearned_in(chunk.select(self.inputs.schema))

    def refuse_unlearned_in(self, block: Block) -> None:
        self._refuse_unlearned(block, self.inputs.features.match(block, self.inputs.owner).slots)

    def _refuse_unlearned(self, block: Block, slots: Ints) -> None:
        owner, is_unknown = self.inputs.owner, slots >= self.inputs.features.width
        if is_unknown.any():
            raise unlearned_error(owner, map(block.name_at, np.flatnonzero(is_unknown).tolist()))
        empty = np.flatnonzero(~self.inputs.has_values[slots])
        if len(empty) and (found := block.first_value(empty)):
            problem = f"{owner} learned no value in this column, so it cannot scale it"
            raise CellError(problem, block.name_at(found[0]), found[1])


def numeric_parts(
    request: RowRequest,
    schema: Schema,
    features: Features,
    function: RowFunction,
    groups: RowGroups | None = None,
) -> RowParts | None:
    names = list(filter(schema.is_numeric, request.columns))
    slots = features.slots_of(names)
    if request.strict and (NONE in slots or not function.weights[slots].all()):
        return None
    return RowParts([RowNumbers(request.keys, names, slots, function, groups)] if names else [])


def clipped(values: Floats, ends: Floats) -> Floats:
    """Clip values to the low and high end on the last axis of `ends`. NaN there means no limit.

    An infinite value is left as it is, so that the function still raises an error for it.
    """
    inside = np.fmin(np.fmax(values, ends[..., 0]), ends[..., 1])
    return np.where(np.isfinite(values), inside, values)


def columns_of(block: Block) -> Outputs:
    pairs = zip(block.names or (), block.columns(), strict=True)
    return {name: Column(name, values) for name, values in pairs}


def column_by_column(block: Block, work: Any) -> Block:
    """Return a block of `work(position, values)` for each column, in the columns' float types."""
    columns = block.columns()
    if len({column.dtype for column in columns}) == 1:
        shared = np.empty((len(columns), block.n_rows), columns[0].dtype)
        targets, panels = list(shared), [shared[:, :, None]]
    else:
        targets = [np.empty(block.n_rows, column.dtype) for column in columns]
        panels = [target[None, :, None] for target in targets]

    def fill(position: int) -> CellError | None:
        values, target = columns[position], targets[position]
        try:
            with np.errstate(over="ignore"):
                target[:] = work(position, values)
        except CellError as error:
            return error
        if target.dtype != np.float64 and len(rows := np.flatnonzero(np.isinf(target))):
            return overflow_error(values[rows[0]], TOO_LARGE, None, int(rows[0]))
        return None

    # The first column's error is raised, whichever thread finds its own first.
    errors = threads.run_all(fill, range(len(columns)), is_large(block.panels))
    for position, error in enumerate(errors):
        if error is not None:
            raise error.at(block.name_at(position), error.row)
    return Block(block.names, block.n_rows, panels)


@kernel
def _map_column(
    function: Any, xs: Floats, slot: int, offsets: Ints | None, inverse: bool | None, ys: Floats
) -> int:
    """Return the first row whose value or result is infinite, or that has no result; or NONE."""
    for row in range(len(xs)):
        x, own = xs[row], slot if offsets is None else slot + offsets[row]
        ys[row] = y = mapped(function, own, x) if inverse is None else unmapped(function, own, x)
        if abs(x) == np.inf or (x == x and not abs(y) < np.inf):
            return row
    return NONE
