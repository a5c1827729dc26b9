"""`Encoding`: the function that looks up a number for each category."""

import functools
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamscale import threads
from streamscale.arrays import NONE, Ints
from streamscale.encoders.places import numbers_in, places_of
from streamscale.steps.function import Function, unlearned_error
from streamscale.steps.rows import ByCell, RowParts, RowRequest
from streamscale.table.categories import Label, type_of
from streamscale.table.features import Features
from streamscale.table.label_rule import USUAL_RULE, LabelRule
from streamscale.table.outputs import Column, Output, Outputs, dropped
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table

_Result = TypeVar("_Result")

_ROWS_WORTH_THREADS = 20_000
_REMEMBERED_OUTPUTS = 1 << 14


class Vocabulary(NamedTuple):
    """What was kept of one column."""

    labels: list[str]  # The most frequent comes first.
    has_other: bool  # Some categories were learned and not kept.
    has_missing: bool
    rule: LabelRule

    @property
    def is_boolean(self) -> bool:
        return bool(self.labels) and not self.has_other and type_of(self.labels) is bool


class Code(NamedTuple):
    """The number of each kept label and of None, and the number of any other label."""

    places: Mapping[Label, Any]
    default: Any
    names: Names  # Of the output columns.
    # It lists what each number stands for, if there is an inverse. That takes memory, so it waits.
    meanings: Callable[[], list[Any]] = list

    def number_of(self, label: Label) -> Any:
        return self.places.get(label, self.default)


@dataclass(frozen=True, eq=False)
class Encoding(Function):
    """Each feature becomes one column of its code's numbers, unless a subclass says otherwise."""

    vocabularies: dict[Hashable, Vocabulary]  # A feature that has none passes through.
    codes: dict[Hashable, Code]
    number_type: ClassVar[type] = float

    def _output(self, name: Hashable, numbers: Ints) -> Output:
        return Column(self.codes[name].names[0], numbers, is_category=True)

    def _outputs_of(self, code: Code, request: RowRequest) -> Callable[[Label], Any]:
        """Return the function from a label to what `RowParts.outputs` gives for it."""
        if request.for_model:
            return lambda label: (float(code.number_of(label)), 0)
        return lambda label: {code.names[0]: self.number_type(code.number_of(label))}

    @property
    def needs(self) -> Schema:
        return Schema((), tuple(self.vocabularies))

    def output_names(self, name: Hashable) -> Names:
        return self.codes[name].names if name in self.codes else [name]

    def outputs(self, table: Table, *, strict: bool = True) -> Outputs:
        inputs, codes = self.inputs, self.codes
        known = inputs.features.labels() if inputs.features.names is None else inputs.features.slots
        unknown = [name for name in table if name not in known and inputs.schema.is_feature(name)]
        if unknown and strict:
            raise unlearned_error(inputs.owner, unknown)

        def encode(name: Hashable) -> Output:
            column = table.categories(name, self.vocabularies[name].rule)
            places, default, *_ = codes[name]
            return self._output(name, numbers_in(column, places, self.number_type(default)))

        names = [name for name in codes if name in table or not table.requires_all_columns]
        outputs: Outputs = dict.fromkeys(unknown, dropped(table.n_rows))
        outputs.update(zip(names, map_columns(encode, names, table.n_rows), strict=True))
        return outputs

    def row_parts(self, request: RowRequest) -> RowParts | None:
        def by_cell(name: Hashable, code: Code) -> ByCell:
            outputs_of, rule = self._outputs_of(code, request), self.vocabularies[name].rule
            return ByCell(outputs_of, rule, room_for(code, self.is_sparse or request.for_model))

        # Categories are never clipped, so a model's learning and scoring share these.
        outputs = request._replace(clips=False).kept(
            self, lambda: {n: by_cell(n, c) for n, c in self.codes.items()}
        )
        return encoded_parts(request, self.inputs.schema, self.inputs.features, outputs)

    def first_unseen(self, table: Table) -> dict[Hashable, tuple[int, str]]:
        found = {}
        for name, vocabulary in self.vocabularies.items():
            if name not in table or vocabulary.has_other:  # Then any label may be a rare one.
                continue
            column = table.categories(name, vocabulary.rule)
            known = self.codes[name].places
            if vocabulary.is_boolean:  # Its "false" has no one-hot column, but is not new.
                known = with_ones_and_zeros(places_of(vocabulary.labels, 0, 0), vocabulary)
            if len(rows := np.flatnonzero(np.isnan(numbers_in(column, known, np.nan)))):
                found[name] = int(rows[0]), str(column.labels[column.codes[rows[0]]])
        return found

    def _decoded(self, name: Hashable, numbers: Ints) -> Column:
        return Column(name, self._meanings[name].take(numbers), is_category=True)

    @functools.cached_property
    def _meanings(self) -> dict[Hashable, NDArray[Any]]:
        """What the numbers of each column stand for. NONE picks the last, which is None."""
        return {n: np.fromiter([*code.meanings(), None], object) for n, code in self.codes.items()}


def map_columns(work: Callable[[Hashable], _Result], names: Names, n_rows: int) -> list[_Result]:
    """Return the result for each column. Of several errors, the first column's is raised,
    whichever thread met its own first."""
    errors: dict[Hashable, ValueError] = {}

    def attempt(name: Hashable) -> Any:
        try:
            return work(name)
        except ValueError as error:
            errors[name] = error

    results = threads.run_all(attempt, names, n_rows > _ROWS_WORTH_THREADS)
    if errors:
        raise errors[min(errors, key=names.index)]
    return results


def may_collide(names: Collection[Hashable]) -> bool:
    """Tell whether these input columns could give a one-hot column a name that is taken."""
    texts = set(map(str, names))
    return len(texts) < len(names) or any("=" in text for text in texts)


def room_for(code: Code, is_sparse: bool) -> int:
    """Return for how many cells of a column to remember the outputs."""
    return _REMEMBERED_OUTPUTS // (1 if is_sparse else len(code.names) or 1)


def encoded_parts(
    request: RowRequest, schema: Schema, features: Features, outputs: dict[Hashable, ByCell]
) -> RowParts | None:
    """Return the parts of an encoder. A feature that it never learned is dropped."""
    names = list(filter(schema.is_feature, request.columns))
    unknown = list(compress(names, features.slots_of(names) == NONE))
    if unknown and request.for_model:
        return None
    nothing = ByCell(lambda label: {}, USUAL_RULE, 0)
    absent = [name for name in outputs if name not in request.keys]
    return RowParts(outputs=outputs | dict.fromkeys(unknown, nothing), absent=absent)


def with_ones_and_zeros(places: Mapping[Label, int], vocabulary: Vocabulary) -> Mapping[Label, int]:
    """Databases and spreadsheets write booleans as 1 and 0, which must not count as unseen."""
    if not vocabulary.is_boolean:
        return places
    digits = {"true": "1", "false": "0"}
    return {**places, **{digits[word]: places[word] for word in digits if word in places}}
