"""`OneHotEncoder`: a column of 0 and 1 for each category."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import count

from streamscale import settings
from streamscale.encoders.base import Encoder
from streamscale.encoders.function import (
    Code,
    OneHot,
    Vocabulary,
    one_hot_code,
    one_hot_names,
    one_hot_outputs,
    room_for,
)
from streamscale.encoders.ranking import Changes
from streamscale.encoders.rows import ColumnStart, LiveColumn
from streamscale.encoders.step import EncoderStep
from streamscale.errors import DataError
from streamscale.steps.function import Inputs
from streamscale.steps.rows import ByCell, RowRequest
from streamscale.table.categories import in_order
from streamscale.table.schema import Names

MOST_DENSE_OUTPUTS, MOST_SPARSE_OUTPUTS = 10_000, 1_000_000


@dataclass(eq=False, repr=False)
class OneHotStep(EncoderStep):
    sparse_output: bool

    def encoding(self, inputs: Inputs, vocabularies: dict[Hashable, Vocabulary]) -> OneHot:
        return OneHot(inputs, vocabularies, self.sparse_output)

    @property
    def is_sparse(self) -> bool:
        return self.sparse_output

    @property
    def _limit(self) -> int:
        return MOST_SPARSE_OUTPUTS if self.sparse_output else MOST_DENSE_OUTPUTS

    def live_column(self, start: ColumnStart, request: RowRequest) -> LiveColumn:
        return _LiveOneHot(start, self.sparse_output or request.drops_zeros)

    def has_room(self, sizes: list[int]) -> bool:
        each = self.max_categories or self._limit
        return sum(min(size + 1, each) + 2 for size in sizes) <= self._limit

    def check(self) -> None:
        if self.has_room(self.statistic.sizes):
            return  # This spares each update a look at every category.
        widths = {name: one.width for name, one in self.vocabularies().items()}
        if (total := sum(widths.values())) > self._limit:
            widest = max(widths, key=widths.__getitem__)
            raise DataError(
                f"one-hot encoding would make {total:,} columns, {widths[widest]:,} of them from "
                f"{widest!r}, and the limit is {self._limit:,}; lower max_categories "
                "(--max-categories), or encode that column as ordinal"
            )


class _LiveOneHot(LiveColumn):
    is_exact = False

    def __init__(self, start: ColumnStart, drops_zeros: bool) -> None:
        super().__init__(start)
        self._drops_zeros = drops_zeros
        self.outputs = ByCell(lambda label: self._outputs_of(label), self.words, 0)
        self.follow(None)

    def follow(self, changes: Changes | None) -> None:
        # Without the zeros, the order of the outputs does not show, so new ones can be appended.
        # With few labels, the column may be boolean; and with many that have left, it is renewed.
        if changes and self._drops_zeros and 3 < len(self._code.names) < 2 * len(self.ranking.kept):
            places, _, names, _ = self._code
            for label in changes.left:
                del places[label]
            places.update(zip(changes.entered, count(len(names))))
            names += one_hot_names(self.name, changes.entered)
        else:
            self._code: Code = one_hot_code(self.name, self.vocabulary, set())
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
    ) -> None:
        self.max_categories = max_categories
        self.min_frequency = min_frequency
        self.sparse_output = sparse_output
        self.columns = columns

    def _step(self) -> OneHotStep:
        is_sparse = settings.flag("sparse_output", self.sparse_output)
        return OneHotStep(*self._limits(), is_sparse)

    def _kept(self, labels: list[str]) -> list[str]:
        return in_order(labels)
