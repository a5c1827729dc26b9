"""What the encoders share: their limits, and their attributes."""

from numbers import Integral
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from streamscale import settings
from streamscale.encoders.function import Encoding
from streamscale.errors import SettingsError
from streamscale.steps.transformer import Transformer
from streamscale.table.categories import values_of


class Encoder(Transformer):
    """A transformer with an `EncoderStep`. It has the two settings that limit the categories."""

    max_categories: int | None
    min_frequency: float

    def _limits(self) -> tuple[int | None, float]:
        """Return the two settings, checked."""
        most, least = self.max_categories, self.min_frequency
        if settings.positive("min_frequency", least) >= 1 and not isinstance(least, Integral):
            raise SettingsError(
                "min_frequency must be a whole number of at least 1, or a share below 1, "
                f"got {least!r}"
            )
        return None if most is None else settings.whole("max_categories", most, 1), float(least)

    def _kept(self, labels: list[str]) -> list[str]:
        """Return the kept labels, which come by falling frequency, in the order of the output."""
        return labels

    @property
    def categories_(self) -> list[NDArray[Any]]:
        """For each feature, the categories that were kept, in the order of the output."""
        vocabularies = cast(Encoding, self.state.function()).vocabularies
        kept = (vocabularies[name].labels for name in self.state.features.labels())
        return [np.fromiter(values_of(self._kept(labels)), dtype=object) for labels in kept]
