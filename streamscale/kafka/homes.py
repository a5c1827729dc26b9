"""The one partition in which each key lives, since only a partition keeps its records in order."""

from collections.abc import Collection, Hashable
from typing import Any
from weakref import WeakValueDictionary

from streamscale.errors import DataError
from streamscale.table.keys import Group, described
from streamscale.table.table import Table


class SplitKeyError(DataError):
    """A key is in two partitions. The topic is at fault, so skipping a record would not help."""


class Homes:
    def __init__(self, by: tuple[Hashable, ...]) -> None:
        self._by, self._partition_of = by, dict[Group, int]()
        # Each partition's scaler, for as long as it is in use, tells which keys have expired.
        self._scalers: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._size_when_pruned = 0

    def knows(self, table: Table, partition: int) -> bool:
        """Tell quickly whether all keys are written just as the labels of this partition's own."""
        columns = [table[name] for name in self._by]
        if not all({str, int}.issuperset(map(type, cells)) for cells in columns):
            return False
        groups = zip(*(map(str, cells) for cells in columns), strict=True)
        return set(map(self._partition_of.get, groups)) == {partition}

    def check(self, groups: Collection[Group], partition: int) -> None:
        is_suspect = not {None, partition}.issuperset(map(self._partition_of.get, groups))
        if is_suspect or len(self._partition_of) > 2 * self._size_when_pruned:
            self._prune()
        for group in groups if is_suspect else ():
            if (home := self._partition_of.get(group, partition)) != partition:
                raise SplitKeyError(
                    f"the key {described(self._by, group)} is in partitions {home} and "
                    f"{partition}, so the order of its records is unknown. Have the producer "
                    "send each key to one partition of a new topic, and give a new --state-dir"
                )

    def add(self, groups: Collection[Group], partition: int, scaler: Any) -> None:
        self._scalers[partition] = scaler
        self._partition_of.update(dict.fromkeys(groups, partition))

    def _prune(self) -> None:
        live = {partition: live_groups(scaler) for partition, scaler in self._scalers.items()}
        self._partition_of = {
            group: home
            for group, home in self._partition_of.items()
            if home not in live or group in live[home]
        }
        self._size_when_pruned = len(self._partition_of)


def live_groups(scaler: Any) -> Collection[Group]:
    return scaler.step.statistic.without_expired().groups  # type: ignore[no-any-return]
