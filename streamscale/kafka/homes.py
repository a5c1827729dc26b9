"""The one partition in which each key lives, since only a partition keeps its records in order."""

from collections.abc import Collection, Hashable

from streamscale.errors import DataError
from streamscale.table.keys import Group, described
from streamscale.table.table import Table

_KEYS_A_GENERATION = 200_000


class SplitKeyError(DataError):
    """A key is in two partitions. The topic is at fault, so skipping a record would not help."""


class Homes:
    """Where keys expire, there may be no end to them. So only the recent ones are remembered, in
    two generations, of which the older is dropped when the newer is full."""

    def __init__(self, by: tuple[Hashable, ...], keys_expire: bool) -> None:
        self._by, self._keys_expire = by, keys_expire
        self._newer, self._older = dict[Group, int](), dict[Group, int]()

    def has_all(self, table: Table, partition: int) -> bool:
        """Tell whether all keys are known to live in this partition. This is a quick test, which
        says no if a key's label is not simply its text."""
        columns = [table[name] for name in self._by]
        if not all({str, int}.issuperset(map(type, cells)) for cells in columns):
            return False
        groups = zip(*(map(str, cells) for cells in columns), strict=True)
        return set(map(self._newer.get, groups)) == {partition}

    def check(self, groups: Collection[Group], partition: int) -> None:
        for homes in self._newer, self._older:
            if not {None, partition}.issuperset(map(homes.get, groups)):
                group = next(one for one in groups if homes.get(one, partition) != partition)
                raise SplitKeyError(
                    f"the key {described(self._by, group)} is in partitions {homes[group]} and "
                    f"{partition}, so the order of its records is unknown. Have the producer "
                    "send each key to one partition of a new topic, and give a new --state-dir"
                )

    def add(self, groups: Collection[Group], partition: int) -> None:
        if self._keys_expire and len(self._newer) >= _KEYS_A_GENERATION:
            self._newer, self._older = {}, self._newer
        self._newer.update(dict.fromkeys(groups, partition))
