"""A table on its way through a chain."""

from collections.abc import Hashable, Iterable, Iterator

from streamscale.table.categories import Cells
from streamscale.table.outputs import (
    CategoryColumn,
    Column,
    Indicators,
    Output,
    Outputs,
    Several,
    dropped,
    parts_of,
    refuse_collisions,
)
from streamscale.table.schema import Names
from streamscale.table.table import Table


class Flow:
    """`table` is what the next step sees. It begins as the columns called `names`."""

    def __init__(self, table: Table, names: Names) -> None:
        self.table = self._given = table.with_only(names)
        self.table.known_categories = {}  # Many crosses may share a few columns.
        self._made: dict[Hashable, Cells] = {}
        self._places: dict[Hashable, list[Output]] = {}  # What has become of each given column.

    def take(self, outputs: Outputs, *, ends_here: bool = False, is_last: bool = False) -> None:
        """Put a step's outputs in the place of its inputs."""
        refuse_collisions(self.table, outputs)
        is_seen = not (ends_here or is_last)
        new = {
            name: list(_as_columns(output) if is_seen else parts_of(output))
            for name, output in outputs.items()
        }
        self._places = {
            key: [one for old in olds for one in new.get(self._name_of(old), [old])]
            for key, olds in self._places.items()
        } | {name: parts for name, parts in new.items() if name not in self._made}
        self._made = {name: cells for name, cells in self._made.items() if name not in new}
        names: list[Hashable] = []
        for name in dict.fromkeys([*self.table, *new]):
            parts = new.get(name, ()) if is_seen else ()
            seen = {
                one.name: _cells_of(one)
                for one in parts
                if isinstance(one, Column | CategoryColumn)
            }
            names += seen if name in new else [name]
            self._made |= seen
        self.table = self._given.with_columns(self._made).with_only(names)

    def _name_of(self, output: Output) -> Hashable:
        """Return the name under which the table has an earlier output, or else one that is none."""
        is_seen = isinstance(output, Column | CategoryColumn) and output.name in self._made
        return output.names[0] if is_seen else object()

    def hide(self, names: Iterable[Hashable]) -> None:
        hidden = set(names)
        self.table = self.table.with_only([name for name in self.table if name not in hidden])

    def outputs(self) -> Outputs:
        """Return all that the steps have made of each column, and what they have added."""
        outputs: Outputs = {}
        for key, parts in self._places.items():
            is_single = len(parts) == 1 and key in self._given
            outputs[key] = (
                parts[0] if is_single else Several(parts or [dropped(self._given.n_rows)])
            )
        return outputs


def _as_columns(output: Output) -> Iterator[Output]:
    """Yield the parts of an output, with a column for each indicator."""
    for part in parts_of(output):
        if isinstance(part, Indicators):
            pairs = zip(part.names, part.matrix().T, strict=True)
            yield from (Column(name, values, is_category=True) for name, values in pairs)
        else:
            yield part


def _cells_of(output: Column | CategoryColumn) -> Cells:
    return output.values if isinstance(output, Column) else output.cells
