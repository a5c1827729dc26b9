"""`Scaler`, the base class of the scalers whose mapping is affine, and its fast `transform_one`."""

from typing import Any, cast

import numpy as np

from streamscale.arrays import Floats
from streamscale.estimator import settings_of, state_of
from streamscale.mappings.affine import Affine
from streamscale.scalers.formula import AffineRecipe, scale_into_dict
from streamscale.scalers.numeric import NumericTransformer, statistic_of
from streamscale.table.block import Names
from streamscale.table.rows import Row, RowPlan
from streamscale.transformers.state import current_state, mapping_of


class Scaler(NumericTransformer):
    """A transformer with an `AffineRecipe`."""

    def _make_plan(self, keys: Names, learns: bool) -> RowPlan | None:
        if learns:
            return super()._make_plan(keys, learns)
        names = list(filter(self._settings().schema.is_numeric, keys))
        match, plan = current_state(self).features.match_names(names, self), RowPlan(keys, names)
        row = match.slots, plan.values, plan.addresses
        if is_imported(self):
            plan.run = cast(Affine, mapping_of(self)).row_function(*row)
        else:
            fixed = recipe_of(self).scaling, statistic_of(self).summary_arrays
            plan.run = scale_into_dict.bind(*fixed, *row, examples=(0,))
        return plan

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


def recipe_of(scaler: Scaler) -> AffineRecipe:
    return cast(AffineRecipe, settings_of(scaler).recipe)


def is_imported(scaler: Scaler) -> bool:
    """Tell whether a scaler has its mapping from another library, and not from its formula."""
    return (state := state_of(scaler)) is not None and state.statistic.is_imported


def divisors_of(scaler: Scaler) -> Floats:
    return np.array(cast(Affine, mapping_of(scaler)).coefficients.scale)
