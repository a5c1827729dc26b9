"""What every scaler does with what it has learned."""

import contextlib
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from river.base import MiniBatchTransformer

from streamscale.arrays import Ints
from streamscale.errors import CellError, DataError, SettingsError, listing
from streamscale.inputs.block import Block
from streamscale.inputs.dispatch import as_chunk
from streamscale.inputs.rows import Row
from streamscale.scalers import formula
from streamscale.scalers.apply import apply, refusal
from streamscale.scalers.drift import Comparison, Thresholds, chunks_of
from streamscale.scalers.formula import scale_into_dict
from streamscale.scalers.learning import Learning
from streamscale.scalers.output import Output
from streamscale.scalers.state import ScalerPlan, State
from streamscale.stats.welford import WEIGHT
from streamscale.storage import Document

if TYPE_CHECKING:
    import pandas as pd


class Scaler(Learning, Output, MiniBatchTransformer):
    """A subclass stores its settings and gives a `Recipe`. Everything else is here."""

    def transform(self, X: Any) -> Any:
        """Return `X` scaled, in the same kind of container. An unlearned feature is an error."""
        return self._wrapped(self._convert(X, self._current(), strict=True))

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.fit(X, y, sample_weight).transform(X)

    def inverse_transform(self, X: Any) -> Any:
        """Return scaled data in its original units. Clipping and imputing are not undone."""
        return self._convert(X, self._current(), strict=True, inverse=True)

    def transform_many(self, X: Any) -> Any:
        """River's `transform`: a feature that was never learned becomes 0."""
        return self._convert(X, self._continued(), strict=False)

    def _convert(self, X: Any, state: State, *, strict: bool, inverse: bool = False) -> Any:
        config, chunk = self._config(), as_chunk(X)
        positions = chunk.positions_of(config.columns)
        block = chunk.numbers(positions)
        slots = state.features.match(block, self).slots
        if strict:
            if chunk.width and not block.width and block.is_ordered:
                raise DataError(f"the data has none of the columns {listing(config.columns or ())}")
            self._refuse_unlearned(state, block, slots)
        return chunk.replaced(positions, self._scaled(state, block, slots, inverse))

    def _scaled(self, state: State, block: Block, slots: Ints, inverse: bool = False) -> Block:
        if block.sparse is not None:
            self._refuse_to_densify()
        coefficients = formula.coefficients(state.statistic.table, slots, self._config().packed)
        return apply(block, coefficients, inverse=inverse)

    def _refuse_unlearned(self, state: State, block: Block, slots: Ints) -> None:
        names = block.names or range(block.width)
        if len(slots) and slots.max() >= state.features.width:
            unknown = [names[i] for i in np.flatnonzero(slots >= state.features.width).tolist()]
            raise DataError(
                f"{self} never learned {listing(unknown)}; leave such columns out, or name the "
                "features in columns=[...] so that the others pass through"
            )
        weights = state.statistic.table[slots, WEIGHT]
        if len(blank := np.flatnonzero(weights == 0)) and (found := block.first_value(blank)):
            problem = f"{self} knows no value of this column, so it cannot scale one"
            raise CellError(problem, names[found[0]], found[1])

    def transform_one(self, x: Row) -> dict[Any, Any]:
        """Return one row scaled. A missing value is left out, and an unlearned feature is 0."""
        plan: ScalerPlan = self._loaded(x, False)
        values, recipe = plan.values, self._checked.packed  # type: ignore[union-attr]
        table, scaled = plan.statistic.table, {**x}
        outcome = scale_into_dict.call(
            table, plan.slots, recipe, values, plan.addresses, id(scaled)
        )
        if outcome < 0:
            raise plan.named(refusal(values[-1 - outcome], -1 - outcome))
        return scaled

    def merge(self, other: Self) -> Self:
        """Return a new scaler that has learned the rows of both."""
        from streamscale.scalers.merging import merge

        return merge([self, other])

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

    def _saved_settings(self) -> Document:
        columns = self.columns if self.columns is None else list(self.columns)
        return super()._saved_settings() | {"columns": columns}

    def _export(self, state: State) -> Document:
        if state.blueprint != self._statistic():
            self._continued()
        layout = {} if state.layout is None else {"layout": list(state.layout)}
        return state.features.export() | layout | state.statistic.export(state.features.width)

    def _restore(self, saved: Document) -> State:
        state = self._new_state(with_columns=False)
        state.features.restore(saved)
        state.statistic.restore(saved, state.features.width)
        state.layout = list(saved["layout"]) if "layout" in saved else None
        return state

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=["float64", "float32"])
        with contextlib.suppress(SettingsError):  # `fit` reports it.
            tags.input_tags.sparse = self._sparse_obstacle() is None
        return tags
