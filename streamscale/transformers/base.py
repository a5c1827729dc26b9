"""The public methods of every transformer: it learns a statistic, and applies a mapping."""

import contextlib
from collections.abc import Callable
from typing import Any, ClassVar, Self

from numpy.typing import NDArray
from river.base import MiniBatchTransformer

from streamscale import settings
from streamscale.errors import DataError, SettingsError, listing, without_row_number
from streamscale.inputs.block import Names
from streamscale.inputs.dispatch import as_chunk
from streamscale.inputs.features import GrowingFeatures
from streamscale.inputs.numbers import as_weight, as_weights
from streamscale.inputs.rows import Row, keys_of
from streamscale.saving import Saveable
from streamscale.schema import Schema
from streamscale.storage import Document
from streamscale.transformers import output
from streamscale.transformers.merging import merge
from streamscale.transformers.state import (
    Recipe,
    TransformerSettings,
    TransformerState,
    checked_columns,
    current_state,
    layout_of,
    mapping_of,
    sparse_error_of,
)


class Transformer(Saveable[TransformerSettings, TransformerState], MiniBatchTransformer):
    """A subclass stores its settings, and names the function that checks them and returns its
    `Recipe`, as in `class MinMaxScaler(Scaler, recipe=min_max_recipe)`."""

    columns: Names | None
    _make_recipe: ClassVar[Callable[[Any], Recipe]]

    def __init_subclass__(cls, recipe: Callable[[Any], Recipe] | None = None, **rest: Any) -> None:
        super().__init_subclass__(**rest)
        if recipe is not None:
            cls._make_recipe = recipe

    def _check_settings(self) -> TransformerSettings:
        return TransformerSettings(self._make_recipe(), Schema(checked_columns(self.columns)))

    @property
    def frozen(self) -> bool:
        """Whether learning calls are ignored."""
        return self._frozen

    def freeze(self) -> Self:
        """Ignore every learning call from now on, also after a clone, a save or a pickle."""
        self._invalidate()
        self._frozen = True
        return self

    def unfreeze(self) -> Self:
        """Go on learning from the present statistics."""
        self._invalidate()
        self._frozen = False
        return self

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Forget what was learned, and learn `X`. `y` is ignored."""
        if not self._frozen:
            self._learn(TransformerState.empty(self._settings()), X, sample_weight, "fit")
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn one more chunk: all of it or, after an error, none. `y` is ignored."""
        if not self._frozen:
            self._learn(current_state(self), X, sample_weight, "partial_fit")
        return self

    def learn_many(self, X: Any, w: Any = None) -> None:
        """River's name for `partial_fit`."""
        self.partial_fit(X, sample_weight=w)

    def learn_one(self, x: Row, *, w: float = 1.0) -> None:
        """Learn one row with weight `w`: all of it or, after an error, none."""
        if not self._frozen:
            keys_of(x)
            with without_row_number():
                self._learn(current_state(self), x, as_weight(w), "learn_one")

    def _learn(self, state: TransformerState, X: Any, sample_weight: Any, call: str) -> None:
        schema, chunk = self._settings().schema, as_chunk(X)
        block, weights = chunk.select(schema), as_weights(sample_weight, chunk.n_rows)
        if call == "fit" and block.names is not None and block.width < len(schema.numeric or ()):
            absent = listing(name for name in schema.numeric or () if name not in block.names)
            raise DataError(f"columns lists {absent}, which the data does not have")
        if not self._has_rows_to_learn(block, weights, is_fit=call == "fit"):
            return
        match = state.features.match(block, self)
        if block.sparse is not None and (problem := sparse_error_of(self)):
            raise DataError(problem)
        keeps_layout = call == "learn_one" or chunk.names is None or schema.numeric is None
        layout = state.layout if keeps_layout else layout_of(chunk.names or (), schema)
        state.update(block, match, weights, layout)
        self._set_state(state)

    def transform(self, X: Any) -> Any:
        """Return `X` scaled, in the same kind of container. An unlearned feature is an error."""
        result = mapping_of(self).transform(X)
        return output.in_container(self, result, vars(self).get("_sklearn_output_config"))

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.fit(X, y, sample_weight).transform(X)

    def inverse_transform(self, X: Any) -> Any:
        """Return scaled data in its original units. Clipping and imputing are not undone."""
        return mapping_of(self).transform(X, inverse=True)

    def transform_many(self, X: Any) -> Any:
        """River's `transform`: a feature that was never learned becomes 0."""
        return mapping_of(self, or_empty=True).transform(X, strict=False)

    def transform_one(self, x: Row) -> dict[Any, Any]:
        """Return one row scaled. A missing value is left out, and an unlearned feature is 0."""
        return mapping_of(self, or_empty=True).transform_one(x)

    def merge(self, other: Self) -> Self:
        """Return a new scaler that has learned the rows of both."""
        return merge([self, other])

    def set_output(self, *, transform: str | None = None) -> Self:
        """Have `transform` return "pandas" or "polars" frames, or by "default" what came in."""
        if transform is not None:
            kind = settings.choice("transform", transform, ("default", "pandas", "polars"))
            self._sklearn_output_config = {"transform": kind}
        return self

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Return the names of the output's columns, which are those of the input.

        Like a frame, `input_features` may hold any of the learned names, in any order.
        """
        return output.names_out(self, input_features)

    def __getstate__(self) -> Document:
        if self._state is not None:
            current_state(self)  # A state that these settings did not learn would not load.
        return super().__getstate__()

    def _restore(self, saved: Document) -> TransformerState:
        statistic = self._settings().recipe.statistic.empty_copy()
        state = TransformerState(statistic, GrowingFeatures.restored(saved))
        statistic.restore(saved, state.features.width)
        state.layout = list(saved["layout"]) if "layout" in saved else None
        return state

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=["float64", "float32"])
        with contextlib.suppress(SettingsError):  # `fit` reports it.
            tags.input_tags.sparse = sparse_error_of(self) is None
        return tags
