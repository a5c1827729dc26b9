"""The key columns of a table as groups."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamscale.arrays import NONE, Ints
from streamscale.errors import CellError, DataError, brief, listing
from streamscale.table.categories import MISSING, Label, label_of, values_of
from streamscale.table.label_rule import LabelRule
from streamscale.table.table import Table

Group = tuple[Label, ...]  # It has a label for each key column.
NO_CATEGORY = -2  # In place of a group's number: a key is something else, such as a list.


class Keys(NamedTuple):
    names: tuple[Hashable, ...]
    rules: tuple[LabelRule, ...]

    def of(self, table: Table, *, has_met_keys: bool) -> "Grouping":
        """Return the groups of a table's rows.

        If an earlier row had the key columns (`has_met_keys`), a dict that lacks one has a missing
        key. Otherwise an absent key column is an error, because its name may be misspelt.
        """
        absent = [name for name in self.names if name not in table]
        if absent and (table.requires_all_columns or not has_met_keys):
            raise DataError(
                f"the data has no key column {listing(absent)} to group by; "
                f"its columns are {listing(table, 12)}"
            )
        columns = list(map(table.categories, self.names, self.rules))
        groups: list[Group] = list(zip(columns[0].labels, strict=True))
        codes = columns[0].codes
        for labels, more in columns[1:]:
            pairs, codes = np.unique(
                codes.astype(np.int64) * len(labels) + more, return_inverse=True
            )
            groups = [
                (*groups[pair // len(labels)], labels[pair % len(labels)])
                for pair in pairs.tolist()
            ]
        return Grouping(groups, codes)

    def of_row(self, row: Mapping[Any, Any]) -> Group:
        return tuple(map(label_of, map(row.get, self.names), self.rules))

    def finder(self, groups: Mapping[Group, int]) -> Callable[[Mapping[Any, Any]], int]:
        """Return a function that gives the number of a dict's group: NONE if it is not among
        `groups`, and NO_CATEGORY if a key is none."""
        name = self.names[0]

        def number_of(row: Mapping[Any, Any]) -> int:
            # Most often there is one key, whose text is its own label.
            if type(cell := row.get(name)) is str and (number := groups.get((cell,))) is not None:
                return number
            try:
                return groups.get(self.of_row(row), NONE)
            except CellError:
                return NO_CATEGORY

        return number_of


class Grouping(NamedTuple):
    groups: list[Group]
    codes: NDArray[Any]  # For each row, the index of its group.


def numbers_of(labels: Iterable[Group], groups: Mapping[Group, int]) -> Ints:
    """Return the number of each group, or NONE where it has none."""
    return np.fromiter(map(groups.get, labels, repeat(NONE)), np.int64)


def sorted_groups(groups: Iterable[Group], known: Iterable[Group]) -> tuple[list[Group], list[Any]]:
    """Return some of the `known` groups in order, and each as a user would write it: the value of
    the only key, or a tuple."""
    values: list[dict[Label, Any]] = []
    for key in zip(*known, strict=True):
        labels = [label for label in dict.fromkeys(key) if label is not None]
        values.append(dict(zip(labels, values_of(labels), strict=True)))

    def rank(group: Group) -> list[tuple[bool, Any]]:
        return [(x is None, of.get(x, 0)) for x, of in zip(group, values, strict=True)]

    ordered = sorted(groups, key=rank)
    shown = [[of.get(x, MISSING) for x, of in zip(g, values, strict=True)] for g in ordered]
    return ordered, [tuple(group) if len(group) > 1 else group[0] for group in shown]


def described(names: tuple[Hashable, ...], group: Group) -> str:
    pairs = zip(names, group, strict=True)
    return ", ".join(f"{name}={MISSING if x is None else brief.repr(x)}" for name, x in pairs)
