"""Several functions side by side, each on columns of its own."""

import functools
from collections.abc import Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamscale.errors import DataError, listing
from streamscale.steps.function import Function
from streamscale.steps.rows import Dict, RowParts, RowRequest
from streamscale.table.categories import is_arrow
from streamscale.table.kinds import AS_TEXT, ColumnFacts, Kind, kind_of, kind_of_column
from streamscale.table.label_rule import USUAL_RULE
from streamscale.table.numbers import as_float
from streamscale.table.outputs import Column, Outputs, dropped
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table


@dataclass(frozen=True, eq=False)
class SideBySideFunction(Function):
    parts: tuple[Function, ...]
    unscaled: tuple[Hashable, ...]  # Numeric columns that reach a model as they are.
    scales_numbers: bool  # If not, a numeric column that was never learned passes through.
    settled: frozenset[Hashable]  # The columns whose use is known, even if that is none.
    drops_others: bool  # If so, `transform` leaves out the columns that are no features.

    @functools.cached_property
    def part_of(self) -> dict[Hashable, Function]:
        return {name: x for x in self.parts for name in (*x.needs.named_features, *x.added)}

    @functools.cached_property
    def added(self) -> tuple[Hashable, ...]:
        return tuple(key for part in self.parts for key in part.added)

    def functions_of(self, name: Hashable) -> Sequence[Function]:
        return [self.part_of[name]] if name in self.part_of else []

    @functools.cached_property
    def needs(self) -> Schema:
        schemas = [part.needs for part in self.parts]
        numeric = [name for schema in schemas for name in schema.numeric or ()]
        categorical = [name for schema in schemas for name in schema.categorical]
        keys = dict.fromkeys(name for schema in schemas for name in schema.keys)
        return Schema((*numeric, *self.unscaled), tuple(categorical), tuple(keys))

    @functools.cached_property
    def _empty(self) -> tuple[Hashable, ...]:
        """The columns that had no value. Text in one is an unseen category, so it stays empty."""
        schema = self.inputs.schema
        names = self.inputs.features.labels() if schema.takes_text else ()
        return tuple(name for name in names if name not in self.settled and schema.is_feature(name))

    @property
    def rewrites(self) -> Schema:
        mapped = self.needs.with_features(set(self.needs.named_features) - set(self.unscaled))
        categorical = *mapped.categorical, *self._empty
        return replace(mapped, categorical=categorical, optional=self._empty)

    @property
    def is_sparse(self) -> bool:
        return any(part.is_sparse for part in self.parts)

    def output_names(self, name: Hashable) -> Names:
        return self.part_of[name].output_names(name) if name in self.part_of else [name]

    def model_columns(self, names: Iterable[Hashable]) -> list[Hashable]:
        return [name for name in names if name in self.part_of or name in self.unscaled]

    def outputs(self, table: Table, *, strict: bool = True) -> Outputs:
        outputs = self._unlearned(table, strict)
        for part in self.parts:
            outputs |= part.outputs(table, strict=strict)
        return outputs

    def row_parts(self, request: RowRequest) -> RowParts | None:
        request = request._replace(drops_zeros=request.drops_zeros or self.is_sparse)
        unsettled = unsettled_parts(request, self.inputs.schema, self.settled, self.scales_numbers)
        whole = RowParts.side_by_side([unsettled, *(one.row_parts(request) for one in self.parts)])
        if whole is None or not self.drops_others or request.for_model:
            return whole
        return without_others(whole, request, self.unscaled)

    def is_shown(self, name: Hashable) -> bool:
        return not self.drops_others or name in self.part_of or name in self.unscaled

    def slopes(self) -> dict[Hashable, float]:
        return {name: slope for part in self.parts for name, slope in part.slopes().items()}

    def first_unseen(self, table: Table) -> dict[Hashable, tuple[int, str]]:
        return {name: at for part in self.parts for name, at in part.first_unseen(table).items()}

    def within_range(self, table: Table) -> Table:
        for part in self.parts:
            table = part.within_range(table)
        return table

    def _unlearned(self, table: Table, strict: bool) -> Outputs:
        """Deal with the columns that would have been features, had they ever had a value."""
        schema = self.inputs.schema
        outputs: Outputs = {}
        empty: Outputs = {}
        names = [name for name in table if name not in self.settled and schema.is_feature(name)]
        for name in names:
            kind = _kind_of_unlearned(table, name, schema.among is not None)
            if kind is Kind.NUMBER and self.scales_numbers:
                values = np.zeros(table.n_rows) if strict else table.floats(name)
                outputs[name] = Column(name, np.where(np.isnan(values), np.nan, 0.0))
            elif name in self._empty and (kind is not None or table.is_interpreted):
                empty[name] = Column(name, np.full(table.n_rows, np.nan))
            elif kind in AS_TEXT and schema.takes_text:
                outputs[name] = dropped(table.n_rows)
        if strict and outputs:
            raise DataError(
                f"{self.inputs.owner} never learned a value of {listing(outputs)}; leave such "
                "columns out, or list them in exclude=[...] so that they pass through"
            )
        return outputs | empty

    def inverted(self, table: Table) -> Outputs:
        outputs: Outputs = {}
        for part in sorted(self.parts, key=lambda part: bool(part.needs.keys)):
            # A key column may have been encoded too, and must come back before it can group.
            keys = {o.name: o.values for o in outputs.values() if isinstance(o, Column)}
            keys = {name: keys[name] for name in part.needs.keys if name in keys}
            outputs |= part.inverted(table.with_columns(keys) if keys else table)
        return outputs


def _kind_of_unlearned(table: Table, name: Hashable, is_listed: bool) -> Kind | None:
    if not is_arrow(table[name]) or not table.is_interpreted:
        return kind_of(name, table[name], is_listed)
    # A file delivers such a column as it is written, also if it holds numbers.
    texts = list(filter(None, table.categories(name, USUAL_RULE).labels))
    kind = kind_of_column(ColumnFacts(str(name), texts), is_listed)
    return Kind.NUMBER if kind.is_numeric else kind


def without_others(parts: RowParts, request: RowRequest, unscaled: Names) -> RowParts:
    """Have the parts leave out each key of a dict that is no feature."""
    numbers = [name for part in parts.numbers for name in part.names]
    encoded = [name for name, one in parts.outputs.items() if not isinstance(one, _Unsettled)]
    others = set(request.keys).difference(numbers, encoded, unscaled, request.finished)
    return replace(parts, outputs=parts.outputs | dict.fromkeys(others, _Dropped()))


class _Dropped:
    def __getitem__(self, cell: Any) -> Dict:
        return {}


def unsettled_parts(
    request: RowRequest, schema: Schema, settled: Container[Hashable], scales_numbers: bool
) -> RowParts | None:
    """Do for dicts what `SideBySideFunction._unlearned` does for tables."""
    names = [name for name in request.columns if name not in settled and schema.is_feature(name)]
    if names and request.strict:
        return None
    outputs = {
        name: _Unsettled(name, scales_numbers, schema.takes_text, name in request.learned.slots)
        for name in names
    }
    return RowParts(outputs=outputs)


@dataclass(frozen=True)
class _Unsettled:
    name: Hashable
    scales_numbers: bool
    takes_text: bool
    was_empty: bool

    def __getitem__(self, cell: Any) -> Dict:
        kind = kind_of(self.name, [cell])
        if kind is Kind.NUMBER and self.scales_numbers:
            return {} if np.isnan(as_float(cell, self.name, None)) else {self.name: 0.0}
        is_category = kind in AS_TEXT or (self.was_empty and kind is not None)
        return {} if is_category and self.takes_text else {self.name: cell}
