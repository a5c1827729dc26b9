"""`OrdinalEncoder`: an integer for each category."""

from collections.abc import Hashable
from dataclasses import dataclass

from streamscale.encoders.base import Encoder
from streamscale.encoders.function import Ordinal, Vocabulary, ordinal_code
from streamscale.encoders.rows import ColumnStart, LiveColumn
from streamscale.encoders.step import EncoderStep
from streamscale.steps.function import Inputs
from streamscale.steps.rows import ByCell, RowRequest
from streamscale.table.categories import Label
from streamscale.table.schema import Names


@dataclass(eq=False, repr=False)
class OrdinalStep(EncoderStep):
    def encoding(self, inputs: Inputs, vocabularies: dict[Hashable, Vocabulary]) -> Ordinal:
        return Ordinal(inputs, vocabularies)

    def live_column(self, start: ColumnStart, request: RowRequest) -> LiveColumn:
        return _LiveOrdinal(start)


class _LiveOrdinal(LiveColumn):
    is_exact = True

    def __init__(self, start: ColumnStart) -> None:
        super().__init__(start)
        self.outputs = ByCell(lambda label: {self.name: self._number_of(label)}, self.words, 0)

    def _number_of(self, label: Label) -> int:
        if label is None:
            return 0
        if label in self.ranking.kept:
            return 2 + self.ranking.rank(label)
        if len(self.ranking.kept) > 2:
            return 1
        return ordinal_code(self.name, self.vocabulary).number_of(label)  # It may be boolean.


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
    ) -> None:
        self.max_categories = max_categories
        self.min_frequency = min_frequency
        self.columns = columns

    def _step(self) -> OrdinalStep:
        return OrdinalStep(*self._limits())
