"""How one dict goes through a chain. For given keys, those after each step are known beforehand."""

from collections.abc import Hashable, Sequence
from functools import partial
from operator import setitem
from typing import NamedTuple

from streamscale.arrays import Ints
from streamscale.steps.function import Function
from streamscale.steps.rows import Dict, RowParts, RowRequest
from streamscale.table.rows import Commits, RowLearner, RowPlan
from streamscale.table.schema import Names


class Stage(NamedTuple):
    """One step's plan, and the request that it leaves to the next step."""

    plan: RowPlan
    after: RowRequest
    made: Names

    @classmethod
    def of(
        cls, parts: RowParts, function: Function, request: RowRequest, ends_here: bool
    ) -> "Stage":
        numbers = [name for part in parts.numbers for name in part.names]
        mapped = {*numbers, *parts.outputs, *parts.removed, *function.added}
        hidden, keys, made = set(request.keys).difference(request.columns), [], list[Hashable]()
        for name in [*request.keys, *parts.absent, *function.added]:
            if name not in mapped:
                keys.append(name)
            elif function.is_shown(name) and not (function.is_sparse and ends_here):
                keys += (outputs := function.output_names(name))
                made += outputs
        finished = [*request.finished, *(made if ends_here else ())]
        columns = [key for key in keys if key not in hidden and key not in finished]
        after = request._replace(keys=keys, columns=columns, finished=finished)
        return cls(parts.plan(request.keys), after, made)

    def run(self, row: Dict, sparse: Dict) -> Dict | None:
        """Return the next step's row, with None for a missing value. Keys that vary from row to
        row go into `sparse`."""
        self.plan.load(row)
        if (result := self.plan.run(row)) is None:
            return None
        row = {key: result.pop(key, None) for key in self.after.keys}
        sparse |= result
        return row


def through(stages: Sequence[Stage], last: RowPlan) -> RowParts:
    made = {name for stage in stages for name in stage.made}

    def run(row: Dict) -> Dict | None:
        sparse: Dict = {}
        for stage in stages:
            if (mapped := stage.run(row, sparse)) is None:
                return None
            row = mapped
        last.load(row)
        if (result := last.run(row)) is not None:
            for name in made:
                if name in result and result[name] is None:
                    del result[name]
            result |= sparse
        return result  # type: ignore[no-any-return]

    return RowParts(run=run)


class ChainLearner(RowLearner):
    def __init__(self, keys: Names, rows: Ints, parts: list[RowLearner | Stage]) -> None:
        """`rows` holds the count of rows. Each part either learns the row, or maps it."""
        super().__init__(keys, [])
        self._rows, self._parts = rows.data, parts

    def stage(self, row: Dict, weight: float) -> Commits | None:
        commits: Commits = [partial(setitem, self._rows, 0, self._rows[0] + 1)]
        for part in self._parts:
            if isinstance(part, Stage):
                if (mapped := part.run(row, {})) is None:
                    return None
                row = mapped
            elif (own := part.stage(row, weight)) is None:
                return None
            else:
                commits += own
        return commits
