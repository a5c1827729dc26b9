"""What the transformers of numeric columns share: `impute`, and their attributes."""

import dataclasses
from collections.abc import Hashable
from typing import cast

import numpy as np

from streamscale import settings
from streamscale.arrays import Floats, Ints
from streamscale.scalers.online import OnlineTransformer, checked_time
from streamscale.scalers.step import NumericStep
from streamscale.stats.numeric import Description
from streamscale.steps.step import Step
from streamscale.storage import Document, require


class NumericTransformer(OnlineTransformer):
    """A transformer with a `NumericStep`, and with the settings `columns`, `impute` and `axis`.

    Each attribute is a new array with a value for each feature: NaN where it has had no value.
    """

    impute: bool
    time: Hashable | None = None
    time_unit = "s"
    axis = -1

    def _check_settings(self) -> Step:
        template = dataclasses.replace(
            cast(NumericStep, super()._check_settings()),
            impute=settings.flag("impute", self.impute),
            axis=settings.whole("axis", self.axis, -64, 63),  # NumPy has at most 64 axes.
            time=checked_time(self.time, self.time_unit),
        )
        template.schema  # noqa: B018 - it refuses a time that is among the columns.
        return template

    def _restore(self, saved: Document) -> Step:
        if "imported" not in saved:
            return super()._restore(saved)
        from streamscale.scalers.imported import restored_import

        require(self.frozen, "an imported scaler is not frozen")
        return restored_import(cast(NumericStep, self.checked), saved)

    def _description(self) -> Description:
        return cast(NumericStep, self._fitted_state()).description()

    @property
    def n_samples_seen_(self) -> Floats:
        """The sum of the weights of the values learned; without weights, their count."""
        return self._description().weight

    @property
    def n_missing_(self) -> Ints:
        """The number of rows without a value, including those from before the feature first
        appeared. It is NaN for a scaler that was imported."""
        return self._description().missing

    @property
    def mean_(self) -> Floats:
        return np.array(self._description().moments.mean)

    @property
    def var_(self) -> Floats:
        return np.array(self._description().moments.var)

    @property
    def data_min_(self) -> Floats:
        return np.array(self._description().moments.min)

    @property
    def data_max_(self) -> Floats:
        return np.array(self._description().moments.max)
