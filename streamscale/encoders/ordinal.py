"""`OrdinalEncoder`: an integer for each category."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from streamscale.encoders.base import Encoder
from streamscale.encoders.function import Code, Encoding, Vocabulary, with_ones_and_zeros
from streamscale.encoders.places import places_of
from streamscale.encoders.rows import ColumnStart, LiveColumn
from streamscale.encoders.step import EncoderStep
from streamscale.errors import CellError
from streamscale.steps.function import Inputs
from streamscale.steps.rows import ByCell, RowRequest
from streamscale.table.categories import OTHER, Label, values_of
from streamscale.table.missing import Na
from streamscale.table.outputs import Outputs
from streamscale.table.schema import Names
from streamscale.table.table import Table


@dataclass(frozen=True, eq=False)
class Ordinal(Encoding):
    """0 is missing, 1 is any other, and the kept categories follow."""

    number_type = int

    def inverted(self, table: Table) -> Outputs:
        outputs: Outputs = {}
        for name in filter(table.__contains__, self.codes):
            numbers, count = table.floats(name), len(self.vocabularies[name].labels) + 2
            numbers = np.where(np.isnan(numbers), 0, numbers)
            if len(rows := np.flatnonzero(~np.isin(numbers, np.arange(count)))):
                problem = f"{numbers[rows[0]]:g} is not a code; the codes go from 0 to {count - 1}"
                raise CellError(problem, name, int(rows[0]))
            outputs[name] = self._decoded(name, numbers.astype(np.int64))
        return outputs


def ordinal_code(name: Hashable, vocabulary: Vocabulary) -> Code:
    labels = vocabulary.labels
    places = with_ones_and_zeros(places_of(labels, 2, missing=0), vocabulary)
    return Code(places, 1, [name], lambda: [None, OTHER, *values_of(labels)])


@dataclass(eq=False, repr=False)
class OrdinalStep(EncoderStep):
    def encoding(self, inputs: Inputs, vocabularies: dict[Hashable, Vocabulary]) -> Ordinal:
        codes = {name: ordinal_code(name, one) for name, one in vocabularies.items()}
        return Ordinal(inputs, vocabularies, codes)

    def live_column(self, start: ColumnStart, request: RowRequest) -> LiveColumn:
        return _LiveOrdinal(start)


class _LiveOrdinal(LiveColumn):
    is_exact = True

    def __init__(self, start: ColumnStart) -> None:
        super().__init__(start)
        self.outputs = ByCell(lambda label: {self.name: self._number_of(label)}, self.rule, 0)

    def _number_of(self, label: Label) -> int:
        if label is None:
            return 0
        if label in self.ranking.kept:
            return 2 + self.ranking.rank(label)
        if len(self.ranking.kept) > 2:
            return 1
        return int(ordinal_code(self.name, self.vocabulary).number_of(label))  # It may be boolean.


class OrdinalEncoder(Encoder):
    """Give each category an integer, for embeddings and trees.

    0 is a missing value, and 1 is a category that is rare or was never learned. The others follow
    from 2, the most frequent first. The codes can change while it learns, so freeze it before you
    train a model on its output.

    Parameters
    ----------
    max_categories : The most categories to keep in a column. If it has more, the rarest share
        code 1, which then counts as one of them.
    min_frequency : A category with fewer rows than this gets 1. A number below 1 is a share.
    columns : The features to encode. The other columns of a frame or dict pass through.
    na : Values that mean missing, such as -999: one, a list, or a dict of them by column.

    Examples
    --------
    >>> encoder = OrdinalEncoder().partial_fit([["tea"], ["milk"]]).partial_fit([["tea"]])
    >>> encoder.transform([["tea"], ["milk"], ["rum"], [None]]).ravel()
    array([2, 3, 1, 0])
    """

    def __init__(
        self,
        *,
        max_categories: int | None = None,
        min_frequency: float = 1,
        columns: Names | None = None,
        na: Na = None,
    ) -> None:
        self.max_categories = max_categories
        self.min_frequency = min_frequency
        self.columns = columns
        self.na = na

    def _step(self) -> OrdinalStep:
        return OrdinalStep(*self._limits())
