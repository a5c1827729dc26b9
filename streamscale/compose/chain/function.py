"""Several functions, of which each maps the table that the one before it gave."""

import functools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from streamscale.compose.chain.columns import needs_of
from streamscale.compose.chain.flow import Flow
from streamscale.compose.chain.rows import Stage, through
from streamscale.compose.function import SideBySideFunction
from streamscale.errors import DataError
from streamscale.steps.function import Function
from streamscale.steps.rows import RowParts, RowRequest
from streamscale.table.outputs import Outputs, Several, dropped, joined_names, parts_of
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table


class End(NamedTuple):
    """Some outputs of the whole chain, which its last function to map them has made of `name`."""

    name: Hashable
    names: Names
    functions: tuple[Function, ...]  # All that have had a part in them.
    is_feature: bool


@dataclass(frozen=True, eq=False)
class ChainFunction(Function):
    parts: tuple[Function, ...]
    ends_here: tuple[bool, ...]  # For each part, as in its `Link`.
    is_reversible: bool

    def ends_of(self, name: Hashable) -> list[End]:
        """Return what becomes of an input column, or of one that is `added`."""
        known = vars(self).setdefault("_ends", {})
        if name not in known:
            start = next((at for at, part in enumerate(self.parts) if name in part.added), 0)
            known[name] = list(self._ends_from(name, start, ()))
        return known[name]  # type: ignore[no-any-return]

    def _ends_from(self, name: Hashable, start: int, used: tuple[Function, ...]) -> Iterator[End]:
        is_feature = bool(used) or name not in self.needs.keys
        is_seen = bool(used) or name in self.added or self.sees(name)
        for at, part in enumerate(self.parts[start:], start):
            if not part.is_shown(name):
                return
            if is_seen and part.functions_of(name):
                names, used = part.output_names(name), (*used, *part.functions_of(name))
                if self.ends_here[at] or at == len(self.parts) - 1:
                    yield End(name, names, used, True)
                else:
                    yield from (end for one in names for end in self._ends_from(one, at + 1, used))
                return
            if isinstance(part, SideBySideFunction) or name in part.inputs.schema.keys:
                is_feature = bool(part.model_columns([name]))
        yield End(name, [name], used, is_feature)

    def functions_of(self, name: Hashable) -> Sequence[Function]:
        return [function for end in self.ends_of(name) for function in end.functions]

    def sees(self, name: Hashable) -> bool:
        """Tell whether the first step gets an input column."""
        return self.inputs.schema.is_used(name)

    @functools.cached_property
    def needs(self) -> Schema:
        return needs_of(self.parts, self.ends_here, [part.needs for part in self.parts])

    @functools.cached_property
    def rewrites(self) -> Schema:
        return needs_of(self.parts, self.ends_here, [part.rewrites for part in self.parts])

    @functools.cached_property
    def added(self) -> tuple[Hashable, ...]:
        return tuple(key for part in self.parts for key in part.added)

    @property
    def is_sparse(self) -> bool:
        return any(part.is_sparse for part in self.parts)

    def output_names(self, name: Hashable) -> Names:
        return joined_names([end.names for end in self.ends_of(name)])

    def feature_names(self, name: Hashable) -> Names:
        return joined_names([end.names for end in self.ends_of(name) if end.is_feature])

    def model_columns(self, names: Iterable[Hashable]) -> list[Hashable]:
        needs = self.needs.is_feature  # A column that only goes into a cross is needed too.
        return [name for name in names if needs(name) or len(self.feature_names(name))]

    def is_shown(self, name: Hashable) -> bool:
        return bool(self.ends_of(name))

    def through(self, table: Table, strict: bool, clips: bool = False) -> Iterator[Flow]:
        """Yield the table as each part gets it, and then as the last one leaves it."""
        flow = Flow(table, list(filter(self.sees, table)))
        for at, part in enumerate(self.parts):
            yield flow
            given = part.within_range(flow.table) if clips else flow.table
            outputs = part.shown_outputs(given, strict)
            flow.take(outputs, ends_here=self.ends_here[at], is_last=at == len(self.parts) - 1)
        yield flow

    def outputs(self, table: Table, *, strict: bool = True) -> Outputs:
        *_, flow = self.through(table, strict)
        return flow.outputs()

    def feature_outputs(self, table: Table, strict: bool, clips: bool) -> Outputs:
        *_, flow = self.through(table, strict, clips)
        outputs = flow.outputs()
        for key in [*table, *self.added]:
            unused = {end.name for end in self.ends_of(key) if not end.is_feature}
            if key in outputs and unused:
                parts = [
                    x for x in parts_of(outputs[key]) if len(x.names) and x.names[0] not in unused
                ]
                outputs[key] = Several(parts)
            elif key in unused:
                outputs[key] = dropped(table.n_rows)
        return outputs

    def inverted(self, table: Table) -> Outputs:
        if not self.is_reversible:
            owner = self.inputs.owner
            raise DataError(f"this {owner} has no inverse, since bins, dates and crosses have none")
        flow = Flow(table, list(table))
        for part in reversed(self.parts):
            flow.take(part.inverted(flow.table))
        return flow.outputs()

    def row_parts(self, request: RowRequest) -> RowParts | None:
        return self.row_parts_of(self.parts, request)

    def row_parts_of(self, sources: Sequence[Any], request: RowRequest) -> RowParts | None:
        """`sources` are the parts, or their steps where those still learn."""
        if request.for_model:  # One value for each column cannot say what a chain makes.
            return None
        drops_zeros, stages = request.drops_zeros or self.is_sparse, list[Stage]()
        request = request._replace(columns=list(filter(self.sees, request.columns)))
        for source, part, ends_here in zip(sources, self.parts, self.ends_here, strict=True):
            is_last = part is self.parts[-1]
            own = request._replace(
                learned=part.inputs.features, drops_zeros=drops_zeros and is_last
            )
            # The outputs of an encoder that learns change their names, so none can be counted on.
            may_change = source is not part and source.schema.has_categories and not is_last
            if may_change or (parts := source.row_parts(own)) is None:
                return None
            if is_last:
                return through(stages, parts.plan(request.keys))
            stages.append(Stage.of(parts, part, request, ends_here))
            request = stages[-1].after
        return None

    def slopes(self) -> dict[Hashable, float]:
        slopes: dict[Hashable, float] = {}
        for part in self.parts:
            slopes |= {name: slopes.get(name, 1.0) * x for name, x in part.slopes().items()}
        return slopes

    def first_unseen(self, table: Table) -> dict[Hashable, tuple[int, str]]:
        """Only the data's own categories count. New pairs and new months are to be expected."""
        found: dict[Hashable, tuple[int, str]] = {}
        for part in self.parts:
            found |= part.first_unseen(table)
            table = table.with_only([name for name in table if not part.needs.is_feature(name)])
        return found
