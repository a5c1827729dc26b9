"""The interface of every function, and how it meets the user's containers."""

import abc
import functools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from streamscale.arrays import NONE, Flags, Floats
from streamscale.containers.axis import Axis
from streamscale.containers.dicts import with_outputs
from streamscale.containers.dispatch import as_rows, as_table
from streamscale.errors import DataError, NotNumberError, listing, without_row_number
from streamscale.steps.rows import Dict, RowParts, RowRequest
from streamscale.table.cleaning import Cleaning
from streamscale.table.features import Features
from streamscale.table.numbers import is_missing
from streamscale.table.outputs import (
    CategoryColumn,
    Column,
    FeatureRows,
    Indicators,
    Output,
    Outputs,
    Several,
    dropped,
    parts_of,
    refuse_collisions,
)
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Piece, Table


class Inputs(NamedTuple):
    """What a function takes."""

    schema: Schema  # It picks the columns of a chunk to map.
    features: Features  # Those that were learned.
    has_values: Flags  # For each feature, whether any value of it was learned.
    owner: str  # What messages call the transformer.
    sparse_error: str | None = None  # The message that refuses a sparse matrix, if it is refused.
    all_names: Names = ()  # All columns of the data that was learned, if those are known.
    # True if it comes from an earlier copy of the step, as in a model that is still learning. The
    # step may since have learned a group or a value that the function lacks.
    is_snapshot: bool = False
    ranges: Floats | None = None  # For a snapshot, each feature's least and greatest value.
    cleaning: Cleaning = Cleaning()  # `transform` applies it, and `outputs` expects that.
    axis: Axis = Axis()  # Where an array has its features, for a function of numbers.


@dataclass(frozen=True, eq=False)
class Function(abc.ABC):
    """What a transformer has learned, as plain numbers that later learning does not change.

    Where a method is not `strict`, a feature that was never learned counts as 0, as river expects.
    """

    inputs: Inputs

    @property
    @abc.abstractmethod
    def needs(self) -> Schema:
        """The columns that a file or a topic must deliver."""

    @property
    def rewrites(self) -> Schema:
        """The columns that do not pass through unchanged, and the keys that those need."""
        return self.needs

    @abc.abstractmethod
    def outputs(self, table: Table, *, strict: bool = True) -> Outputs:
        """Return what becomes of each column that does not pass through."""

    def inverted(self, table: Table) -> Outputs:
        """Return what becomes of each column of an earlier output, on the way back."""
        raise DataError(f"{self.inputs.owner} has no inverse")

    @property
    def added(self) -> tuple[Hashable, ...]:
        """The keys of the outputs that replace no column, and so come after all the others."""
        return ()

    def row_parts(self, request: RowRequest) -> RowParts | None:
        """Return what maps dicts directly, or None if they must be taken as tables."""
        return None

    def within_range(self, table: Table) -> Table:
        """If this is a snapshot's function, move each number into the range that it has learned."""
        return table

    def output_names(self, name: Hashable) -> Names:
        """Return the names of the columns that take an input column's place."""
        return [name]

    def functions_of(self, name: Hashable) -> Sequence["Function"]:
        """Return the single functions that map an input column, or that have `added` this one."""
        return [self] if name in self.added or self.needs.is_feature(name) else []

    def feature_names(self, name: Hashable) -> Names:
        """Return those of a column's output names that a model gets."""
        return self.output_names(name)

    def feature_outputs(self, table: Table, strict: bool, clips: bool) -> Outputs:
        """Return the outputs that a model gets. `clips` applies `within_range`."""
        return self.outputs(self.within_range(table) if clips else table, strict=strict)

    def slopes(self) -> dict[Hashable, float]:
        """Return how much each output rises with one unit of its column, or NaN if that varies.
        An output that is left out has the slope 1, as one that passes through has."""
        return {}

    def first_unseen(self, table: Table) -> dict[Hashable, tuple[int, str]]:
        """Return the row and the label of each column's first category that was never learned."""
        return {}

    def model_columns(self, names: Iterable[Hashable]) -> list[Hashable]:
        """Return those of some input columns that reach a model, mapped or as plain numbers."""
        return [name for name in names if name not in self.inputs.schema.keys]

    def is_shown(self, name: Hashable) -> bool:
        """Tell whether an input column, or what becomes of it, is in what `transform` returns."""
        return True

    def shown_outputs(self, table: Table, strict: bool) -> Outputs:
        others = {name: dropped(table.n_rows) for name in table if not self.is_shown(name)}
        return self.outputs(table, strict=strict) | others

    @property
    def is_sparse(self) -> bool:
        """Whether `transform` returns a sparse matrix of the columns that reach a model."""
        return False

    @functools.cached_property
    def input_names(self) -> Names:
        return list(self.inputs.all_names or self.inputs.features.labels())

    def sparse_inputs(self, table: Table) -> Names:
        """Return the columns of which a sparse result is made, in its order."""
        return self.input_names or list(table)

    def cleaned(self, chunk: Table) -> Table:
        return self.inputs.cleaning.of_table(chunk, self.inputs.features.names)

    def passing(self, names: Names) -> "Function":
        """Return a function that lets these columns pass through."""
        if not names:
            return self
        schema = replace(self.inputs.schema, passthrough=(*self.inputs.schema.passthrough, *names))
        return replace(self, inputs=self.inputs._replace(schema=schema))

    def table_of(self, chunk: Table, *, inverse: bool = False) -> Table:
        """Return a chunk with the names that this function knows."""
        features = self.inputs.features
        chunk = chunk if inverse else self.cleaned(chunk)
        if inverse and (chunk.names is None or features.names is None):
            inputs = self.model_columns(self.input_names) if self.is_sparse else features.labels()
            shown = filter(self.is_shown, inputs)
            names = [one for name in shown for one in self.output_names(name)]
            features = Features(names, len(names))
        return chunk.named_as(features, self.inputs.owner, self.inputs.schema)

    def feature_rows(
        self, table: Table, names: Names, *, strict: bool = True, clips: bool = False
    ) -> FeatureRows:
        """Return these input columns, and what is `added`, as a model gets them. An absent column
        counts as missing."""
        keys = [key for key in self.needs.keys if key in table and key not in names]
        outputs = self.feature_outputs(table.with_only([*names, *keys]), strict, clips)
        names = [*names, *self.added]
        try:
            columns = [outputs.get(name) or Column(name, table.floats(name)) for name in names]
        except NotNumberError as error:
            problem = "the column is not numeric, and is not encoded; leave it out, or encode it"
            raise NotNumberError(problem, error.column, error.row) from None
        return FeatureRows.of(columns, table.n_rows)

    def refuse_unlearned(self, chunk: Table) -> None:
        """Raise an error if a chunk has a column, or a value, whose feature was never learned."""
        self.outputs(self.table_of(chunk))

    def _refuse_misspelt(self, names: Names) -> None:
        schema, features, _, owner, *_ = self.inputs
        others = [name for name in names if not (name in features.slots or schema.is_used(name))]
        self.needs.refuse_misspelt(names, others, owner)

    def refuse_absent(self, table: Table, names: Iterable[Hashable]) -> None:
        """Raise an error if a frame or an array lacks columns. Dicts may lack any."""
        if table.requires_all_columns and (absent := [name for name in names if name not in table]):
            owner = self.inputs.owner
            raise DataError(f"{owner} learned {listing(absent)}, which the data does not have")

    def transform(
        self, X: Any, *, inverse: bool = False, strict: bool = True, dense: bool = False
    ) -> Any:
        """Return `X` mapped, in the same kind of container unless the output is to be sparse."""
        rows, in_own_form = as_rows(X, None)
        chunk = as_table(rows.toarray() if inverse and hasattr(rows, "toarray") else rows)
        table = self.table_of(chunk, inverse=inverse)
        if strict:
            self._refuse_misspelt(chunk.names or ())
        if self.is_sparse and not (inverse or dense):
            self.refuse_absent(table, names := self.model_columns(self.sparse_inputs(table)))
            self.outputs(table.take(slice(0)), strict=strict)  # This refuses unlearned columns.
            matrix = self.feature_rows(table, names, strict=strict).sparse()
            matrix.eliminate_zeros()
            return matrix
        outputs = self.inverted(table) if inverse else self.shown_outputs(table, strict)
        if strict and chunk.width and not outputs and self.needs.named_features:
            self.refuse_absent(table, self.needs.named_features)
        refuse_collisions(table, outputs)
        pieces: list[Piece] = [(at, outputs.get(name)) for at, name in enumerate(table.names or ())]
        pieces += [(None, output) for name, output in outputs.items() if name not in table]
        return in_own_form(chunk.assembled(pieces))

    def transform_one(self, x: Dict) -> Dict:
        """Return one row mapped. A missing number is left out, as is 0 from a sparse output."""
        with without_row_number():
            outputs = self.shown_outputs(self.table_of(as_table(x)), False)
        refuse_collisions(x, outputs)
        if self.is_sparse:
            outputs = {name: _without_zeros(output) for name, output in outputs.items()}
        (row,) = with_outputs([x], outputs)
        for part in chain.from_iterable(map(parts_of, outputs.values())):
            is_single = isinstance(part, Column | CategoryColumn)
            if is_single and is_missing(row.get(part.names[0])):
                row.pop(part.names[0], None)
        return row


def _without_zeros(output: Output) -> Output:
    """Return the output of a single row, with only the one-hot column that is 1."""
    if isinstance(output, Several):
        return Several(list(map(_without_zeros, output.parts)))
    if not isinstance(output, Indicators):
        return output
    (hot,) = output.hot
    return dropped(1) if hot == NONE else Indicators([output.names[hot]], np.zeros(1, np.int64))


def unlearned_error(owner: str, names: Iterable[Hashable]) -> DataError:
    return DataError(
        f"{owner} never learned {listing(names)}; leave such columns out, or name the "
        "features in columns=[...] so that the others pass through"
    )
