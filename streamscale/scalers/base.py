"""`Scaler`, the base class of the scalers whose function is affine."""

from typing import Any, Self, cast

import numpy as np

from streamscale.arrays import Floats
from streamscale.scalers.formula import AffineStep
from streamscale.scalers.functions.affine import Affine
from streamscale.scalers.numeric import NumericTransformer
from streamscale.scalers.small_arrays import ArrayPlan, is_small_array
from streamscale.stats.moments import RunningMoments

_MOST_SHAPES = 64


class Scaler(NumericTransformer):
    """A transformer with an `AffineStep`."""

    def _array_plan(self, X: Any) -> ArrayPlan | None:
        if self._state is None or not is_small_array(X):
            return None
        plans = self._state.kept_plans().shared
        if (plan := plans.get(key := (X.shape, X.dtype))) is None:
            step = self.step
            has_moments = isinstance(step, AffineStep) and type(step.statistic) is RunningMoments
            is_table = step.axis == -1 and X.shape[1] == step.features.width
            if not (has_moments and is_table) or step.cleaning():
                return None
            if len(plans) > _MOST_SHAPES:
                plans.clear()
            plan = plans[key] = ArrayPlan(X, cast(AffineStep, step))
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
        return self._divisors()

    def _divisors(self) -> Floats:
        return np.array(cast(Affine, self.state.function()).parameters.scale)
