"""`OneHotEncoder`: a column of 0 and 1 for each category."""

from dataclasses import dataclass

from streamscale import settings
from streamscale.encoders.base import Encoder, EncoderRecipe, checked_limits
from streamscale.errors import DataError
from streamscale.mappings.base import Inputs
from streamscale.mappings.encoding import OneHot
from streamscale.stats.categories import CategoryCounts
from streamscale.table.block import Names
from streamscale.table.categories import in_order
from streamscale.table.features import Features

MOST_DENSE_OUTPUTS, MOST_SPARSE_OUTPUTS = 10_000, 1_000_000


@dataclass(frozen=True)
class OneHotRecipe(EncoderRecipe):
    sparse_output: bool

    def mapping(self, statistic: CategoryCounts, inputs: Inputs) -> OneHot:
        self.check(statistic, inputs.features)  # A setting may have changed since it learned.
        return OneHot(inputs, self.vocabularies(statistic, inputs.features), self.sparse_output)

    def check(self, statistic: CategoryCounts, features: Features) -> None:
        limit = MOST_SPARSE_OUTPUTS if self.sparse_output else MOST_DENSE_OUTPUTS
        each = self.max_categories or limit
        if sum(min(len(counts.of), each) + 2 for counts in statistic.columns) <= limit:
            return  # This bound spares each update a look at every category.
        widths = {name: one.width for name, one in self.vocabularies(statistic, features).items()}
        if (total := sum(widths.values())) > limit:
            widest = max(widths, key=widths.__getitem__)
            raise DataError(
                f"one-hot encoding would make {total:,} columns, {widths[widest]:,} of them from "
                f"{widest!r}, and the limit is {limit:,}; lower max_categories (--max-categories), "
                "or encode that column as ordinal"
            )


def one_hot_recipe(encoder: "OneHotEncoder") -> OneHotRecipe:
    is_sparse = settings.flag("sparse_output", encoder.sparse_output)
    return OneHotRecipe(*checked_limits(encoder), is_sparse)


class OneHotEncoder(Encoder, recipe=one_hot_recipe):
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

    def _kept(self, labels: list[str]) -> list[str]:
        return in_order(labels)
