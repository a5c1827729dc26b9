"""`OneHotEncoder`: a column of 0 and 1 for each category."""

import functools
import json
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

import numpy as np

from streamscale import settings
from streamscale.arrays import NONE, Ints
from streamscale.encoders.base import Encoder
from streamscale.encoders.function import (
    Code,
    Encoding,
    Vocabulary,
    may_collide,
    room_for,
    with_ones_and_zeros,
)
from streamscale.encoders.places import places_of
from streamscale.encoders.ranking import Changes
from streamscale.encoders.rows import ColumnStart, LiveColumn
from streamscale.encoders.step import EncoderStep
from streamscale.errors import CellError
from streamscale.lazy import LazyNames
from streamscale.steps.function import Inputs
from streamscale.steps.rows import ByCell, Dict, RowParts, RowRequest
from streamscale.table.categories import MISSING, OTHER, Label, in_order, values_of
from streamscale.table.missing import Na
from streamscale.table.outputs import Indicators, Output, Outputs, dropped, refuse_wide
from streamscale.table.schema import Names
from streamscale.table.table import Table

_MOST_LISTED = 100_000


@dataclass(frozen=True, eq=False)
class OneHot(Encoding):
    sparse_output: bool
    number_type = int

    @property
    def is_sparse(self) -> bool:
        return self.sparse_output

    def _outputs_of(self, code: Code, request: RowRequest) -> Callable[[Label], Any]:
        if request.for_model:
            return lambda label: (0.0, 0) if (at := code.number_of(label)) == NONE else (1.0, at)
        code = code._replace(names=list(code.names))
        return one_hot_outputs(code, self.sparse_output or request.drops_zeros)

    def row_parts(self, request: RowRequest) -> RowParts | None:
        if not request.for_model and may_collide(request.keys):
            return None
        return super().row_parts(request)

    def _output(self, name: Hashable, numbers: Ints) -> Output:
        return Indicators(self._shared_names[name], numbers)

    @functools.cached_property
    def _shared_names(self) -> dict[Hashable, Names]:
        """Every table gets the same names, so they are made only once or, if many, not at all."""
        return {
            name: LazyNames([code.names]) if len(code.names) > _MOST_LISTED else list(code.names)
            for name, code in self.codes.items()
        }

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
                is_zero = np.isnan(values) | (values == 0)
                is_first_one = (values == 1) & (hot == NONE)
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


def one_hot_code(name: Hashable, vocabulary: Vocabulary, taken: set[Hashable] | None) -> Code:
    """The outputs get names that are not `taken`, and add them to it. With None, none can be."""
    labels = ["true"] if vocabulary.is_boolean else in_order(vocabulary.labels)
    extras = [OTHER] if vocabulary.has_other else []
    if vocabulary.has_missing:
        extras.append(MISSING)
    names: Sequence[Hashable] = _Names(name, [] if vocabulary.is_boolean else labels, extras)
    if taken is not None:
        names = [_unique(str(text), taken) for text in names]
    if vocabulary.is_boolean:
        names = [name, *names]
    places = places_of(labels, 0, missing=len(names) - 1 if vocabulary.has_missing else NONE)
    default = len(labels) if vocabulary.has_other else NONE
    rest = [None if each == MISSING else each for each in extras]
    places = with_ones_and_zeros(places, vocabulary)
    return Code(places, default, names, lambda: values_of(labels) + rest)


def _unique(text: str, taken: set[Hashable]) -> str:
    while text in taken:  # A column of the data itself may be called that.
        text += "_"
    taken.add(text)
    return text


class _Names(Sequence[str]):
    """The names of one-hot columns. There may be a million, so each is made when it is needed."""

    def __init__(self, column: Hashable, labels: list[str], extras: Sequence[str] = ()) -> None:
        self._start, self._labels, self._extras = f"{_quoted_column(column)}=", labels, extras

    def __len__(self) -> int:
        return len(self._labels) + len(self._extras)

    def __iter__(self) -> Iterator[str]:
        return map(self._start.__add__, chain(map(_quoted_label, self._labels), self._extras))

    def __getitem__(self, place: Any) -> Any:
        if (place := range(len(self))[place]) < len(self._labels):
            return self._start + _quoted_label(self._labels[place])
        return self._start + self._extras[place - len(self._labels)]


def one_hot_outputs(code: Code, drops_zeros: bool) -> Callable[[Label], Dict]:
    if not drops_zeros:
        refuse_wide(code.names)
    zeros = {} if drops_zeros else dict.fromkeys(code.names, 0.0)

    def outputs_of(label: Label) -> Dict:
        place = code.number_of(label)
        return zeros if place == NONE else zeros | {code.names[place]: 1.0}

    return outputs_of


def _quoted_column(name: Hashable) -> str:
    """Quote a name with "=" in it, so that pay and plan=gold differ from pay=plan and gold."""
    text = str(name)
    return json.dumps(text, ensure_ascii=False) if "=" in text or text[:1] == '"' else text


def _quoted_label(label: str) -> str:
    is_special = label in (OTHER, MISSING) or label[0] == '"'
    return json.dumps(label, ensure_ascii=False) if is_special else label


@dataclass(eq=False, repr=False)
class OneHotStep(EncoderStep):
    sparse_output: bool

    def encoding(self, inputs: Inputs, vocabularies: dict[Hashable, Vocabulary]) -> OneHot:
        names = {*inputs.all_names, *inputs.features.labels()}
        taken = names if may_collide(names) else None
        codes = {name: one_hot_code(name, one, taken) for name, one in vocabularies.items()}
        return OneHot(inputs, vocabularies, codes, self.sparse_output)

    @property
    def is_sparse(self) -> bool:
        return self.sparse_output

    def makes(self, name: Hashable) -> bool:
        return "=" in str(name)

    def live_column(self, start: ColumnStart, request: RowRequest) -> LiveColumn:
        return _LiveOneHot(start, self.sparse_output or request.drops_zeros)


class _LiveOneHot(LiveColumn):
    is_exact = False

    def __init__(self, start: ColumnStart, drops_zeros: bool) -> None:
        super().__init__(start)
        self._drops_zeros = drops_zeros
        self.outputs = ByCell(lambda label: self._outputs_of(label), self.rule, 0)
        self.follow(None)

    def follow(self, changes: Changes | None) -> None:
        # Without the zeros, the order of the outputs does not show, so new ones can be appended.
        # With few labels, the column may be boolean; and with many that have left, it is renewed.
        if changes and self._drops_zeros and 3 < len(self._code.names) < 2 * len(self.ranking.kept):
            places, names = self._places, self._names
            for label in changes.left:
                del places[label]
            places.update(zip(changes.entered, count(len(names))))
            names += _Names(self.name, list(changes.entered))
        else:
            code = one_hot_code(self.name, self.vocabulary, None)
            self._places: dict[Label, int] = dict(code.places)
            self._names: list[Hashable] = list(code.names)
            self._code: Code = code._replace(places=self._places, names=self._names)
            self._outputs_of = one_hot_outputs(self._code, self._drops_zeros)
        self.outputs.forget(room_for(self._code, self._drops_zeros))


class OneHotEncoder(Encoder):
    """Give each category a column of 0 and 1, named like `town=Graz`, in sorted order.

    Rare categories share `town=(other)`. One that was never learned goes there too, or is all
    zeros if there is no such column. `town=(missing)` exists if a missing value was learned. A
    column of only true and false becomes one column under its own name. The columns can change
    while it learns, so freeze it before you train a model on its output.

    Parameters
    ----------
    max_categories : The most columns for one feature, counting `(other)` but not `(missing)`.
    min_frequency : A category with fewer rows than this is rare. A number below 1 is a share.
    sparse_output : Have `transform` return a SciPy CSR matrix.
    columns : The features to encode. The other columns of a frame or dict pass through.
    na : Values that mean missing, such as -999: one, a list, or a dict of them by column.

    Examples
    --------
    >>> encoder = OneHotEncoder().partial_fit([{"town": "Linz"}]).partial_fit([{"town": "Graz"}])
    >>> encoder.transform_one({"town": "Linz"})
    {'town=Graz': 0.0, 'town=Linz': 1.0}
    """

    def __init__(
        self,
        *,
        max_categories: int | None = 100,
        min_frequency: float = 1,
        sparse_output: bool = False,
        columns: Names | None = None,
        na: Na = None,
    ) -> None:
        self.max_categories = max_categories
        self.min_frequency = min_frequency
        self.sparse_output = sparse_output
        self.columns = columns
        self.na = na

    def _step(self) -> OneHotStep:
        is_sparse = settings.flag("sparse_output", self.sparse_output)
        return OneHotStep(*self._limits(), is_sparse)

    def _kept(self, labels: list[str]) -> list[str]:
        return in_order(labels)
