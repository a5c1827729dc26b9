"""`Scaler`, the base class of the scalers: their fast rows, their attributes, and drift."""

import dataclasses
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from streamscale import settings
from streamscale.arrays import NONE, Floats, Ints, read_only
from streamscale.estimator import features_of, fitted_state, settings_of
from streamscale.inputs.block import Names
from streamscale.inputs.dispatch import chunks_of
from streamscale.inputs.numbers import as_weight
from streamscale.inputs.rows import Row, RowPlan
from streamscale.mappings.affine import Affine
from streamscale.scalers.drift import Comparison, Thresholds
from streamscale.scalers.formula import AffineRecipe, scale_into_dict
from streamscale.stats import rowwise
from streamscale.stats.numeric import Description, NumericStatistic
from streamscale.stats.welford import empty_table
from streamscale.transformers.base import Transformer
from streamscale.transformers.state import TransformerSettings, current_state, mapping_of

if TYPE_CHECKING:
    import pandas as pd


class Scaler(Transformer):
    """A transformer with an `AffineRecipe`, and with the settings `columns` and `impute`.

    Each attribute is a new array with a value for each feature: NaN where it has had no value.
    """

    impute: bool

    def _check_settings(self) -> TransformerSettings:
        recipe, schema = super()._check_settings()
        impute = settings.flag("impute", self.impute)
        recipe = dataclasses.replace(cast(AffineRecipe, recipe), impute=impute)
        return TransformerSettings(recipe, schema)

    def _make_plan(self, keys: Names, learns: bool) -> RowPlan | None:
        names = list(filter(self._settings().schema.is_numeric, keys))
        match = current_state(self).features.match_names(names, self)
        plan, statistic = RowPlan(keys, names), statistic_of(self)
        if not learns:
            fixed = recipe_of(self).scaling, statistic.summary_arrays, match.slots, plan.values
            plan.run = scale_into_dict.bind(*fixed, plan.addresses, examples=(0,))
        elif not match.new:
            fixed = statistic.arrays, read_only(plan.values), match.slots, empty_table(len(names))
            plan.run = rowwise.learn_row.bind(*fixed, examples=(1.0,))
        return None if learns and match.new else plan

    def learn_one(self, x: Row, *, w: float = 1.0) -> None:
        """Learn one row with weight `w`: all of it or, after an error, none."""
        if not self._frozen and (plan := self._plan_for(x, True)) is not None:
            if type(w) is not float or w != 1.0:
                statistic_of(self).check_weights(w := as_weight(w))
            if plan.run(w) == NONE:
                return
        super().learn_one(x, w=w)

    def transform_one(self, x: Row) -> dict[Any, Any]:
        """Return one row scaled. A missing value is left out, and an unlearned feature is 0."""
        plan = self._plan_for(x, False)
        if plan is not None and plan.run(id(scaled := {**x})):
            return scaled
        return super().transform_one(x)

    @property
    def scale_(self) -> Floats | None:
        """The divisor, which is 1 where the formula gives 0."""
        return divisors_of(self)

    @property
    def n_samples_seen_(self) -> Floats:
        """The sum of the weights of the values learned; without weights, their count."""
        return description_of(self).weight

    @property
    def n_missing_(self) -> Ints:
        """The rows without a value, also those from before the feature first appeared."""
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

    def summary(self) -> "pd.DataFrame":
        """Return count, missing, mean, std, min and max, with a row for each feature."""
        import pandas as pd

        index = pd.Index(list(features_of(self).labels()), name="column", tupleize_cols=False)
        return pd.DataFrame(summary_of(self), index)

    def drift(
        self,
        data: Any,
        *,
        max_shift: float = Thresholds.max_shift,
        max_spread: float = Thresholds.max_spread,
        max_outside: float = Thresholds.max_outside,
        max_missing: float = Thresholds.max_missing,
        sigmas: float = Thresholds.sigmas,
    ) -> "pd.DataFrame":
        """Compare a chunk, an iterable of chunks or another scaler with what was learned.

        The result has a row for each feature. It is `drifted` if a measure passes its threshold,
        and is also more than `sigmas` standard errors from what chance gives.
        """
        limits = Thresholds(max_shift, max_spread, max_outside, max_missing, sigmas)
        comparison = Comparison(self)
        if isinstance(data, Scaler):
            comparison.add_scaler(data)
        else:
            for chunk in chunks_of(data):
                comparison.add(chunk)
        return comparison.table(limits)


def recipe_of(scaler: Scaler) -> AffineRecipe:
    return cast(AffineRecipe, settings_of(scaler).recipe)


def divisors_of(scaler: Scaler) -> Floats:
    return np.array(cast(Affine, mapping_of(scaler)).coefficients.scale)


def statistic_of(scaler: Scaler) -> NumericStatistic:
    return cast(NumericStatistic, fitted_state(scaler).statistic)


def description_of(scaler: Scaler) -> Description:
    return statistic_of(scaler).describe(scaler.n_features_in_)


def summary_of(scaler: Scaler) -> dict[str, Any]:
    """Return the columns of `scaler.summary()` as arrays, without waiting for pandas to load."""
    return {
        "count": scaler.n_samples_seen_,
        "missing": scaler.n_missing_,
        "mean": scaler.mean_,
        "std": np.sqrt(scaler.var_),
        "min": scaler.data_min_,
        "max": scaler.data_max_,
    } | description_of(scaler).others
