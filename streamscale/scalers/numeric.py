"""What the transformers of numeric columns share: a recipe, and their attributes."""

import abc
import dataclasses
from typing import Any, cast

import numpy as np

from streamscale import settings
from streamscale.arrays import NONE, Floats, Ints
from streamscale.drift.base import Comparison, Learned
from streamscale.estimator import fitted_state
from streamscale.mappings.base import Inputs
from streamscale.mappings.numeric import NumericMapping, numeric_parts
from streamscale.mappings.rows import RowFunction, RowParts, RowRequest
from streamscale.scalers.rows import NumericLearner
from streamscale.stats.numeric import Description, NumericStatistic
from streamscale.storage import Document, require
from streamscale.table.block import Names
from streamscale.table.features import Features, GrowingFeatures
from streamscale.table.overview import Overview
from streamscale.table.rows import RowLearner
from streamscale.table.schema import Schema
from streamscale.transformers.base import Transformer
from streamscale.transformers.state import Recipe, TransformerSettings, TransformerState


class NumericRecipe(Recipe):
    """A subclass is a dataclass with the field `impute`, which the transformer sets."""

    statistic: NumericStatistic
    ddof = 0.0  # The variance that is shown divides by count - ddof.

    @abc.abstractmethod
    def derive(self, statistic: Any, inputs: Inputs) -> NumericMapping:
        """Return the mapping that follows from a statistic."""

    def mapping(self, statistic: Any, inputs: Inputs) -> NumericMapping:
        if statistic.is_imported:
            return cast(NumericMapping, statistic.mapping(self, inputs))
        return self.derive(statistic, inputs)

    def live_function(self, statistic: Any) -> RowFunction | None:
        """Return the mapping's function, as one that reads the statistic's arrays for each row."""
        return None

    def live_parts(
        self, state: TransformerState, settings: TransformerSettings, request: RowRequest
    ) -> RowParts | None:
        function = self.live_function(state.statistic)
        return function and numeric_parts(request, settings.schema, state.features, function)

    def row_learner(
        self, state: TransformerState, schema: Schema, keys: Names
    ) -> RowLearner | None:
        names = list(filter(schema.is_numeric, keys))
        slots, statistic = state.features.slots_of(names), cast(NumericStatistic, state.statistic)
        return None if NONE in slots else NumericLearner(keys, names, slots, statistic)

    def summary_fields(
        self, description: Description, statistic: Any, inputs: Inputs
    ) -> dict[str, Any]:
        return description.summary(self.ddof)

    def summary(self, statistic: NumericStatistic, inputs: Inputs) -> Overview:
        description = statistic.describe(inputs.features.width)
        return Overview(
            inputs.features.labels(), self.summary_fields(description, statistic, inputs)
        )

    def comparison(self, statistic: NumericStatistic, inputs: Inputs) -> Comparison:
        from streamscale.drift.numeric import NumericComparison

        return NumericComparison(statistic.for_learning(), inputs.features, inputs.owner)

    def learned(self, statistic: NumericStatistic, features: Features) -> list[Learned]:
        return [Learned(statistic.for_learning(), features)]


class NumericTransformer(Transformer):
    """A transformer with a `NumericRecipe`, and with the settings `columns` and `impute`.

    Each attribute is a new array with a value for each feature: NaN where it has had no value.
    """

    impute: bool
    _takes_any_shape = True

    def _recipe(self) -> Recipe:
        recipe: Any = super()._recipe()
        return cast(
            Recipe, dataclasses.replace(recipe, impute=settings.flag("impute", self.impute))
        )

    def _restore(self, saved: Document) -> TransformerState:
        if "imported" not in saved:
            return super()._restore(saved)
        from streamscale.scalers.imported import ImportedStatistic

        require(self.frozen, "an imported scaler is not frozen")
        features = GrowingFeatures.restored(saved)
        statistic = ImportedStatistic.restored(saved, features.width, self._settings().recipe)
        return TransformerState(statistic, features)

    @property
    def n_samples_seen_(self) -> Floats:
        """The sum of the weights of the values learned; without weights, their count."""
        return description_of(self).weight

    @property
    def n_missing_(self) -> Ints:
        """The number of rows without a value, including those from before the feature first
        appeared. It is NaN for a scaler that was imported."""
        return description_of(self).missing

    @property
    def mean_(self) -> Floats:
        return np.array(description_of(self).moments.mean)

    @property
    def var_(self) -> Floats:
        return np.array(description_of(self).moments.var)

    @property
    def data_min_(self) -> Floats:
        return np.array(description_of(self).moments.min)

    @property
    def data_max_(self) -> Floats:
        return np.array(description_of(self).moments.max)


def statistic_of(transformer: NumericTransformer) -> NumericStatistic:
    return cast(NumericStatistic, fitted_state(transformer).statistic)


def description_of(transformer: NumericTransformer) -> Description:
    return statistic_of(transformer).describe(transformer.n_features_in_)
