"""A table about columns, such as a summary or a measure of drift. Only `frame` needs pandas."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

ALL_GROUPS = "(all)"


class Overview(NamedTuple):
    """Each row is about one column of the data or, if there are `groups`, one group's column."""

    names: Sequence[Hashable]
    fields: dict[str, Any]  # Each is an array with a value for each row.
    groups: Sequence[Hashable] | None = None

    @classmethod
    def stacked(cls, parts: Sequence["Overview"]) -> "Overview":
        """Return the rows of all parts. A field that a part lacks is NaN in its rows."""
        fields = {}
        for key in dict.fromkeys(key for part in parts for key in part.fields):
            pieces = [part.fields.get(key, np.full(len(part.names), np.nan)) for part in parts]
            fields[key] = np.concatenate(pieces)
        groups = [each for part in parts for each in part.groups or [ALL_GROUPS] * len(part.names)]
        has_groups = any(part.groups is not None for part in parts)
        names = [name for part in parts for name in part.names]
        return cls(names, fields, groups if has_groups else None)

    def take(self, rows: Sequence[int]) -> "Overview":
        fields = {key: values[list(rows)] for key, values in self.fields.items()}
        groups = None if self.groups is None else [self.groups[row] for row in rows]
        return Overview([self.names[row] for row in rows], fields, groups)

    def records(self) -> list[dict[str, Any]]:
        """Return each row as a dict of plain values, which starts with `group` and `name`."""
        columns = {"name": self.names} | {key: x.tolist() for key, x in self.fields.items()}
        columns = columns if self.groups is None else {"group": self.groups} | columns
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        if self.groups is None:
            index = pd.Index(list(self.names), name="column", tupleize_cols=False)
            return pd.DataFrame(self.fields, index)
        levels, codes = [], []
        for labels in self.groups, self.names:
            places = {label: place for place, label in enumerate(dict.fromkeys(labels))}
            levels.append(pd.Index(list(places), tupleize_cols=False))
            codes.append(list(map(places.__getitem__, labels)))
        return pd.DataFrame(self.fields, pd.MultiIndex(levels, codes, names=["group", "column"]))
