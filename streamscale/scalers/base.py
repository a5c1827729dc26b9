"""`Scaler`, the base class of the scalers whose mapping is affine."""

from typing import Any, Self, cast

import numpy as np

from streamscale.arrays import Floats
from streamscale.estimator import settings_of, state_of
from streamscale.mappings.affine import Affine
from streamscale.scalers.formula import AffineRecipe
from streamscale.scalers.numeric import NumericTransformer
from streamscale.scalers.small_arrays import ArrayPlan, is_small_array
from streamscale.stats.moments import RunningMoments
from streamscale.transformers.state import current_state, mapping_of

_MOST_SHAPES = 64


class Scaler(NumericTransformer):
    """A transformer with an `AffineRecipe`."""

    def _array_plan(self, X: Any) -> ArrayPlan | None:
        if (state := self._state) is None or not is_small_array(X):
            return None
        plans = state.kept_plans().shared
        if (plan := plans.get(key := (X.shape, X.dtype))) is None:
            statistic, has_same_width = (
                current_state(self).statistic,
                X.shape[1] == state.features.width,
            )
            if not isinstance(statistic, RunningMoments) or not has_same_width:
                return None
            if len(plans) > _MOST_SHAPES:
                plans.clear()
            plan = plans[key] = ArrayPlan(X, recipe_of(self).scaling, statistic)
        return cast(ArrayPlan, plan)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn one more chunk. If that fails, the state is unchanged. `y` is ignored."""
        plan = None if self._frozen or sample_weight is not None else self._array_plan(X)
        return self if plan and plan.learn(X) else super().partial_fit(X, y, sample_weight)

    def _transformed(self, X: Any) -> Any:
        plan = self._array_plan(X)
        result = plan and plan.transform(X)
        return super()._transformed(X) if result is None else result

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
