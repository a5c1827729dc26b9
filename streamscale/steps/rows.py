"""How a function maps one dict directly, without making a table of it.

A function hands out `RowParts` for rows that have certain keys. The parts give the same bits as a
table of that one row would. Wherever that would be an error they decline instead, and the row is
then taken as a table, which says what is wrong with it.
"""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from streamscale.arrays import NONE, Floats, Ints
from streamscale.errors import CellError
from streamscale.native.compiler import helper, method, row_kernel
from streamscale.native.dicts import write_dict
from streamscale.table.categories import Label, label_of
from streamscale.table.features import Features
from streamscale.table.keys import NO_CATEGORY
from streamscale.table.label_rule import LabelRule
from streamscale.table.rows import RowPlan
from streamscale.table.schema import Names

# No normal score is farther out than that of this rank, which is scikit-learn's bound too.
LEAST_RANK = 1e-7 - float(np.spacing(1))

Dict = dict[Any, Any]
_Kept = TypeVar("_Kept")


@method
def mapped(function: Any, slot: int, x: float) -> float:
    """Return the result for a value of a slot, or NaN if the value is outside its domain."""
    raise NotImplementedError


class RowFunction(NamedTuple):
    """A numeric function as the kernel takes it. Its arrays may be those of a live statistic."""

    function: Any  # A named tuple with the method `mapped`.
    weights: Floats  # A slot whose weight is 0 has learned no value, and gives 0.
    imputes: bool
    is_normal: bool = False  # If so, the function gives ranks, which then become normal scores.
    ranges: Floats | None = None  # If given, a value is first moved between its slot's two ends.


class RowCells(NamedTuple):
    """The function of all groups, in which a group's column has the slot group * width + column."""

    function: RowFunction
    width: int
    refuses_unseen: bool


class RowGroups(NamedTuple):
    cells: RowCells
    number_of: Callable[[Dict], int]  # As `Keys.finder` gives it.


class RowNumbers(RowPlan):
    """Maps the numbers of a row, which `read` has put into `values`."""

    def __init__(
        self,
        keys: Names,
        names: Names,
        slots: Ints,
        pooled: RowFunction,
        groups: RowGroups | None = None,
    ) -> None:
        super().__init__(keys, names)
        self._number_of = None if groups is None else groups.number_of
        fixed = pooled, groups and groups.cells, slots, self.values, self.addresses
        self._map = self._kernel = _map_row.bind(*fixed, examples=(0, 0))
        if pooled.is_normal:
            self._map = self._map_to_normal_scores

    def _map_to_normal_scores(self, group: int, result: int) -> bool:
        is_mapped = self._kernel(group, 0)
        if is_mapped:
            write_values(self.addresses, to_normal_scores(self.values), result)
        return is_mapped

    def map_into(self, row: Dict, result: Dict | None) -> bool:
        """Replace the values by their results, and put those into `result` if there is one."""
        group = NONE if self._number_of is None else self._number_of(row)
        return self._map(group, 0 if result is None else id(result))

    def run(self, row: Dict) -> Dict | None:
        result, group = row.copy(), NONE if self._number_of is None else self._number_of(row)
        return result if self._map(group, id(result)) else None


def to_normal_scores(ranks: Floats) -> Floats:
    """Replace ranks by their normal scores, in place."""
    from scipy.special import ndtri

    np.minimum(np.maximum(ranks, LEAST_RANK, out=ranks), 1 - LEAST_RANK, out=ranks)
    return np.asarray(ndtri(ranks, out=ranks))


@helper
def _within(ranges: Floats | None, slot: int, x: float) -> float:
    if ranges is not None:  # An end that is NaN is no limit.
        x = ranges[slot, 0] if x < ranges[slot, 0] else x
        x = ranges[slot, 1] if x > ranges[slot, 1] else x
    return x


@helper
def _result(pooled: RowFunction, cells: RowCells | None, slot: int, group: int, x: float) -> float:
    if slot != NONE:
        x = _within(pooled.ranges, slot, x)
        if cells is not None:
            own, cell = cells.function, group * cells.width + slot
            if group != NONE and own.weights[cell] > 0.0:
                return mapped(own.function, cell, _within(own.ranges, cell, x))
        if pooled.weights[slot] > 0.0:
            return mapped(pooled.function, slot, x)
    if math.isnan(x) and not pooled.imputes:
        return x
    return 0.5 if pooled.is_normal else 0.0  # The normal score of the middle rank is 0.


@row_kernel
def _map_row(
    pooled: RowFunction,
    cells: RowCells | None,
    slots: Ints,
    values: Floats,
    keys: Ints,
    group: int,
    result: int,
) -> bool:
    if cells is not None:  # noqa: SIM102 - numba leaves a branch out only for just this test.
        if group == NO_CATEGORY or (group == NONE and cells.refuses_unseen):
            return False
    for position in range(len(values)):
        x = values[position]
        values[position] = y = _result(pooled, cells, slots[position], group, x)
        if math.isinf(x) or math.isinf(y) or (math.isnan(y) and not math.isnan(x)):
            return False
    if result:
        write_dict(keys, values, result)
    return True


@row_kernel
def write_values(keys: Ints, values: Floats, result: int) -> None:
    if result:
        write_dict(keys, values, result)


class ByCell(dict[Any, Any]):
    """Looks a cell up by its label, and remembers the results for the first `room` texts.

    Other cells are not remembered, since to a dict True and 1 are one key.
    """

    def __init__(self, of_label: Callable[[Label], Any], rule: LabelRule, room: int):
        self._of_label, self._rule, self._room = of_label, rule, room

    def forget(self, room: int) -> None:
        self.clear()
        self._room = room

    def __missing__(self, cell: Any) -> Any:
        label = label_of(cell, self._rule)
        result = self._of_label(label)
        if len(self) < self._room and (cell is None or (type(cell) is str and cell == label)):
            self[cell] = result
        return result


class RowRequest(NamedTuple):
    """Which rows a function is asked to map, and for what."""

    keys: Names  # All keys of the rows.
    columns: Names  # Those to map. One that the rows lack counts as missing.
    learned: Features  # All columns that the whole transformer has learned.
    shared: dict[Hashable, Any]  # A function may keep here what serves it for any keys.
    drops_zeros: bool = False  # If so, one-hot columns that are 0 are left out.
    for_model: bool = False  # If so, a cell becomes its value, and which of its outputs has that.
    strict: bool = False  # If so, there are no parts for a feature that has learned no value.
    clips: bool = False  # If so, a number is first moved into the range that was learned.
    finished: Names = ()  # These keys are features that an earlier step has made.

    def kept(self, owner: object, make: Callable[[], _Kept]) -> _Kept:
        """Return what `make` gives, which is called only once for this owner."""
        if (key := (id(owner), self.drops_zeros, self.for_model, self.clips)) not in self.shared:
            self.shared[key] = owner, make()  # An id is the owner's only while that lives.
        return cast(_Kept, self.shared[key][1])


@dataclass
class RowParts:
    """What maps the rows that have certain keys. A column that no part takes passes through."""

    numbers: list[RowNumbers] = field(default_factory=list)
    # For each other column that changes, what gives the dict of its outputs if indexed by a cell.
    outputs: dict[Hashable, Any] = field(default_factory=dict)
    absent: list[Hashable] = field(default_factory=list)  # These have outputs even if absent.
    # Each brings a function up to date with the rows learned since, or returns False if it cannot.
    refreshes: list[Callable[[], bool]] = field(default_factory=list)
    removed: list[Hashable] = field(default_factory=list)  # These keys have no output.
    # Each takes the whole row, and returns further keys and their values.
    additions: list[Callable[[Dict], Dict]] = field(default_factory=list)
    # If given, this runs in place of the plan for the other fields.
    run: Callable[[Dict], Dict | None] | None = None

    @classmethod
    def side_by_side(cls, parts: Iterable["RowParts | None"]) -> "RowParts | None":
        whole = cls()
        for part in parts:
            if part is None:
                return None
            whole.numbers += part.numbers
            whole.outputs |= part.outputs
            whole.absent += part.absent
            whole.refreshes += part.refreshes
            whole.removed += part.removed
            whole.additions += part.additions
        return whole

    def plan(self, keys: Names) -> RowPlan:
        """Return a plan whose `run` takes a dict, and returns it mapped or else None."""
        if self.run is not None:
            plan = RowPlan(keys, [])
            plan.run = self.run
            return plan
        has_others = self.outputs or self.refreshes or self.removed or self.additions
        if len(self.numbers) == 1 and not has_others:
            return self.numbers[0]
        return _MixedPlan(keys, self)


class CleanedRow(NamedTuple):
    """Stands for a plan that has read the cleaned form of a row."""

    plan: RowPlan
    row: Dict

    def run(self, given: Dict, *weight: float) -> Any:
        if isinstance(result := self.plan.run(self.row, *weight), dict):
            # Only a value that has passed through can be None, and that must stay as it was.
            result |= {name: given[name] for name, value in result.items() if value is None}
        return result


class _MixedPlan(RowPlan):
    def __init__(self, keys: Names, parts: RowParts) -> None:
        super().__init__(keys, [])
        self._parts, self._absent = parts, dict.fromkeys(parts.absent)

    def run(self, row: Dict) -> Dict | None:
        parts = self._parts
        for refresh in parts.refreshes:
            if not refresh():
                return None
        cells = row | self._absent
        for numbers in parts.numbers:
            if not (numbers.read(row) and numbers.map_into(row, cells)):
                return None
        for name in parts.removed:
            del cells[name]
        result: Dict = {}
        outputs = parts.outputs
        try:
            for name, cell in cells.items():
                if name in outputs:
                    result |= outputs[name][cell]
                else:
                    result[name] = cell
            for addition in parts.additions:
                result |= addition(row)
        except (TypeError, CellError):  # The cell is no category, such as a list.
            return None
        return result
