"""The one-hot and the ordinal mapping, from categories to numbers."""

import abc
import functools
import json
from collections.abc import Callable, Container, Hashable, Iterable
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from streamscale import threads
from streamscale.arrays import NONE, Ints
from streamscale.errors import CellError
from streamscale.steps.function import Function, unlearned_error
from streamscale.steps.rows import ByCell, Dict, RowParts, RowRequest
from streamscale.table.categories import MISSING, OTHER, Label, in_order, values_of
from streamscale.table.features import Features
from streamscale.table.outputs import Column, Indicators, Output, Outputs, dropped
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table

_ROWS_WORTH_THREADS = 20_000
_REMEMBERED_OUTPUTS = 1 << 14


class Vocabulary(NamedTuple):
    """What was kept of one column."""

    labels: list[str]  # The most frequent comes first.
    has_other: bool  # Some categories were learned and not kept.
    has_missing: bool
    words: dict[str, bool]  # For each word such as "NA", whether it means a missing value.

    @property
    def is_boolean(self) -> bool:
        return bool(self.labels) and not self.has_other and set(self.labels) <= {"true", "false"}

    @property
    def width(self) -> int:
        """The number of its one-hot columns."""
        return (1 if self.is_boolean else len(self.labels)) + self.has_other + self.has_missing


class Code(NamedTuple):
    """The number of each kept label and of None, and the number of any other label."""

    places: dict[Label, int]
    default: int
    names: list[Hashable]  # Of the output columns.
    meanings: list[Any]  # What each number stands for.

    def number_of(self, label: Label) -> int:
        return self.places.get(label, self.default)


@dataclass(frozen=True, eq=False)
class Encoding(Function):
    vocabularies: dict[Hashable, Vocabulary]  # A feature that has none passes through.

    @functools.cached_property
    @abc.abstractmethod
    def codes(self) -> dict[Hashable, Code]: ...

    @abc.abstractmethod
    def _output(self, name: Hashable, numbers: Ints) -> Output: ...

    @abc.abstractmethod
    def _outputs_of(self, code: Code, request: RowRequest) -> Callable[[Label], Any]:
        """Return the function from a label to what `RowParts.outputs` gives for it."""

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

        def encode(name: Hashable) -> Output | CellError:
            try:
                column = table.categories(name)
            except CellError as error:
                return error
            column, _ = column.with_missing(table.missing_words, self.vocabularies[name].words)
            return self._output(name, column.lookup(codes[name].places, codes[name].default))

        names = [name for name in codes if name in table or not table.requires_all_columns]
        outputs: Outputs = dict.fromkeys(unknown, dropped(table.n_rows))
        results = threads.run_all(encode, names, table.n_rows > _ROWS_WORTH_THREADS)
        for name, result in zip(names, results, strict=True):
            if isinstance(result, CellError):
                raise result
            outputs[name] = result
        return outputs

    def row_parts(self, request: RowRequest) -> RowParts | None:
        def by_cell(name: Hashable, code: Code) -> ByCell:
            outputs_of, words = self._outputs_of(code, request), self.vocabularies[name].words
            return ByCell(outputs_of, words, room_for(code, self.is_sparse or request.for_model))

        outputs = request.kept(self, lambda: {n: by_cell(n, c) for n, c in self.codes.items()})
        return encoded_parts(request, self.inputs.schema, self.inputs.features, outputs)

    def first_unseen(self, table: Table) -> dict[Hashable, tuple[int, str]]:
        found = {}
        for name, vocabulary in self.vocabularies.items():
            if name not in table or vocabulary.has_other:  # Then any label may be a rare one.
                continue
            column, _ = table.categories(name).with_missing(table.missing_words, vocabulary.words)
            known: Container[Label] = self.codes[name].places
            if vocabulary.is_boolean:  # Its "false" has no one-hot column, but is not new.
                known = _with_ones_and_zeros(
                    dict.fromkeys([None, *vocabulary.labels], 0), vocabulary
                )
            is_new = np.array([label not in known for label in column.labels])
            if is_new.any() and len(rows := np.flatnonzero(is_new[column.codes])):
                found[name] = int(rows[0]), str(column.labels[column.codes[rows[0]]])
        return found

    def _decoded(self, name: Hashable, numbers: Ints) -> Column:
        meanings = [*self.codes[name].meanings, None]  # NONE is the last.
        return Column(name, np.fromiter(meanings, dtype=object).take(numbers))


@dataclass(frozen=True, eq=False)
class Ordinal(Encoding):
    """0 is missing, 1 is any other, and the kept categories follow."""

    @functools.cached_property
    def codes(self) -> dict[Hashable, Code]:
        return {name: ordinal_code(name, one) for name, one in self.vocabularies.items()}

    def _outputs_of(self, code: Code, request: RowRequest) -> Callable[[Label], Any]:
        if request.for_model:
            return lambda label: (float(code.number_of(label)), 0)
        return lambda label: {code.names[0]: code.number_of(label)}

    def _output(self, name: Hashable, numbers: Ints) -> Output:
        return Column(name, numbers)

    def inverted(self, table: Table) -> Outputs:
        outputs: Outputs = {}
        for name in filter(table.__contains__, self.codes):
            numbers, count = table.floats(name), len(self.codes[name].meanings)
            numbers = np.where(np.isnan(numbers), 0, numbers)
            if len(rows := np.flatnonzero(~np.isin(numbers, np.arange(count)))):
                problem = f"{numbers[rows[0]]:g} is not a code; the codes go from 0 to {count - 1}"
                raise CellError(problem, name, int(rows[0]))
            outputs[name] = self._decoded(name, numbers.astype(np.int64))
        return outputs


@dataclass(frozen=True, eq=False)
class OneHot(Encoding):
    sparse_output: bool

    @property
    def is_sparse(self) -> bool:
        return self.sparse_output

    @functools.cached_property
    def codes(self) -> dict[Hashable, Code]:
        taken = {*self.inputs.all_names, *self.inputs.features.labels()}
        return {name: one_hot_code(name, one, taken) for name, one in self.vocabularies.items()}

    def _outputs_of(self, code: Code, request: RowRequest) -> Callable[[Label], Any]:
        if request.for_model:
            return lambda label: (0.0, 0) if (at := code.number_of(label)) == NONE else (1.0, at)
        return one_hot_outputs(code, self.sparse_output or request.drops_zeros)

    def row_parts(self, request: RowRequest) -> RowParts | None:
        if not request.for_model and may_collide(request.keys):
            return None
        return super().row_parts(request)

    def _output(self, name: Hashable, numbers: Ints) -> Output:
        return Indicators(self.codes[name].names, numbers)

    def inverted(self, table: Table) -> Outputs:
        outputs: Outputs = {}
        for name, code in self.codes.items():
            present = [each for each in code.names if each in table]
            if table.requires_all_columns and not present:  # A frame may leave out a whole feature.
                continue
            self.refuse_absent(table, code.names)
            hot = np.full(table.n_rows, NONE)
            for place, each in enumerate(code.names):
                values = table.floats(each)
                is_zero, is_first_one = (
                    np.isnan(values) | (values == 0),
                    (values == 1) & (hot == NONE),
                )
                if len(rows := np.flatnonzero(~(is_zero | is_first_one))):
                    problem = f"the columns of {name!r} must hold 0 or 1, with one 1 at most"
                    raise CellError(problem, each, int(rows[0]))
                hot[values == 1] = place
            column = self._decoded(name, hot)
            if self.vocabularies[name].is_boolean:
                column.values[hot == NONE] = False
            outputs |= dict.fromkeys(present, dropped(table.n_rows))
            outputs[min(present, key=table.positions.__getitem__, default=name)] = column
        return outputs


def ordinal_code(name: Hashable, vocabulary: Vocabulary) -> Code:
    places: dict[Label, int] = {label: place for place, label in enumerate(vocabulary.labels, 2)}
    places = _with_ones_and_zeros(places, vocabulary) | {None: 0}
    return Code(places, 1, [name], [None, OTHER, *values_of(vocabulary.labels)])


def one_hot_code(name: Hashable, vocabulary: Vocabulary, taken: set[Hashable]) -> Code:
    """The outputs get names that are not `taken`, and add them to it."""
    labels = ["true"] if vocabulary.is_boolean else in_order(vocabulary.labels)
    extras = [OTHER] * vocabulary.has_other + [MISSING] * vocabulary.has_missing
    names: list[Hashable] = [name] if vocabulary.is_boolean else []
    texts = [] if vocabulary.is_boolean else one_hot_names(name, labels)
    for text in texts + [f"{_quoted_column(name)}={extra}" for extra in extras]:
        while text in taken:  # A column of the data itself may be called that.
            text += "_"
        names.append(text)
        taken.add(text)
    places: dict[Label, int] = {label: place for place, label in enumerate(labels)}
    places[None] = len(names) - 1 if vocabulary.has_missing else NONE
    default = len(labels) if vocabulary.has_other else NONE
    meanings = values_of(labels) + [None if each == MISSING else each for each in extras]
    return Code(_with_ones_and_zeros(places, vocabulary), default, names, meanings)


def one_hot_names(name: Hashable, labels: Iterable[str]) -> list[str]:
    column = _quoted_column(name)
    return [f"{column}={_quoted_label(label)}" for label in labels]


def may_collide(names: Iterable[Hashable]) -> bool:
    """Tell whether any of these input columns could have the name of a one-hot column."""
    return any("=" in str(name) for name in names)


def one_hot_outputs(code: Code, drops_zeros: bool) -> Callable[[Label], Dict]:
    zeros = {} if drops_zeros else dict.fromkeys(code.names, 0.0)

    def outputs_of(label: Label) -> Dict:
        place = code.number_of(label)
        return zeros if place == NONE else zeros | {code.names[place]: 1.0}

    return outputs_of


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
    nothing = ByCell(lambda label: {}, {}, 0)
    absent = [name for name in outputs if name not in request.keys]
    return RowParts(outputs=outputs | dict.fromkeys(unknown, nothing), absent=absent)


def _with_ones_and_zeros(places: dict[Label, int], vocabulary: Vocabulary) -> dict[Label, int]:
    """Databases and spreadsheets write booleans as 1 and 0, which must not count as unseen."""
    digits = {"true": "1", "false": "0"} if vocabulary.is_boolean else {}
    return places | {digit: places[word] for word, digit in digits.items() if word in places}


def _quoted_column(name: Hashable) -> str:
    """Quote a name with "=" in it, so that pay and plan=gold differ from pay=plan and gold."""
    text = str(name)
    return json.dumps(text, ensure_ascii=False) if "=" in text or text[:1] == '"' else text


def _quoted_label(label: str) -> str:
    is_special = label in (OTHER, MISSING) or label[0] == '"'
    return json.dumps(label, ensure_ascii=False) if is_special else label
