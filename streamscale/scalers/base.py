"""`Scaler`, the base class of the scalers whose mapping is affine."""

from typing import cast

import numpy as np

from streamscale.arrays import Floats
from streamscale.estimator import settings_of, state_of
from streamscale.mappings.affine import Affine
from streamscale.scalers.formula import AffineRecipe
from streamscale.scalers.numeric import NumericTransformer
from streamscale.transformers.state import mapping_of


class Scaler(NumericTransformer):
    """A transformer with an `AffineRecipe`."""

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
