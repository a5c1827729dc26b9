"""The public methods of every transformer: it learns a statistic, and applies a mapping."""

import contextlib
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Self

from numpy.typing import NDArray
from river.base import MiniBatchTransformer

from streamscale import settings
from streamscale.containers.dispatch import as_chunk, as_rows, chunks_of
from streamscale.drift.base import Thresholds
from streamscale.errors import DataError, SettingsError, listing, without_row_number
from streamscale.estimator import describe, settings_of
from streamscale.mappings.rows import RowRequest
from streamscale.saving import Saveable
from streamscale.storage import Document
from streamscale.table.block import Names
from streamscale.table.numbers import as_weight, as_weights
from streamscale.table.rows import Row, RowPlan, as_dict
from streamscale.table.table import Table
from streamscale.transformers import output
from streamscale.transformers.merging import merge
from streamscale.transformers.state import (
    Recipe,
    TransformerSettings,
    TransformerState,
    checked_columns,
    comparison_of,
    current_state,
    layout_of,
    learned_by,
    mapping_of,
    row_learner_of,
    summary_of,
)

if TYPE_CHECKING:
    import pandas as pd


class Transformer(Saveable[TransformerSettings, TransformerState], MiniBatchTransformer):
    """A subclass stores its settings, and names the function that checks them and returns its
    `Recipe`, as in `class MinMaxScaler(Scaler, recipe=min_max_recipe)`."""

    columns: Names | None
    _make_recipe: ClassVar[Callable[[Any], Recipe]]
    _takes_any_shape = False  # If so, an array may have any number of axes before its features.

    def __init_subclass__(cls, recipe: Callable[[Any], Recipe] | None = None, **rest: Any) -> None:
        super().__init_subclass__(**rest)
        if recipe is not None:
            cls._make_recipe = recipe

    def _recipe(self) -> Recipe:
        return self._make_recipe()

    def _sources(self) -> tuple[Any, ...]:
        nested = [part for part in self._parts() if isinstance(part, Transformer)]
        return tuple(item for part in nested for item in (settings_of(part), part.frozen))

    def _check_settings(self) -> TransformerSettings:
        recipe, columns = self._recipe(), checked_columns(self.columns)
        wording = str(self), _sparse_error(recipe, describe(self))
        return TransformerSettings(
            recipe, recipe.schema(columns), columns, *wording, self._sources()
        )

    def _settings(self) -> TransformerSettings:
        checked = super()._settings()
        # A nested transformer does not say when one of its own settings changes.
        if checked.sources and list(map(id, self._sources())) != list(map(id, checked.sources)):
            self._checked = None
        return super()._settings()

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
        self._set_state(self._state and self._state.for_learning())
        self._invalidate()
        self._frozen = False
        return self

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Forget what was learned, and learn `X`. `y` is ignored."""
        if not self._frozen:
            self._learn(TransformerState.empty(self._settings()), X, sample_weight, "fit")
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn one more chunk. If that fails, the state is unchanged. `y` is ignored."""
        if not self._frozen:
            self._learn(current_state(self), X, sample_weight, "partial_fit")
        return self

    def learn_many(self, X: Any, w: Any = None) -> None:
        """River's name for `partial_fit`."""
        self.partial_fit(X, sample_weight=w)

    def learn_one(self, x: Row, *, w: float = 1.0) -> None:
        """Learn one row with weight `w`. If that fails, the state is unchanged."""
        if self._frozen:
            return
        row = x if type(x) is dict else as_dict(x)
        plan = self._plan_for(row, True)
        if type(w) is not float or w != 1.0:
            w = as_weight(w)
        if plan is None or w == 0.0 or not plan.run(row, w):
            with without_row_number():
                self._learn(current_state(self), row, w, "learn_one")

    def _make_plan(self, keys: Names, learns: bool) -> RowPlan | None:
        if learns:
            return row_learner_of(self, keys)
        state, checked = current_state(self), self._settings()
        if not state.features.matches_keys(keys):
            return None
        request = RowRequest(keys, keys, state.features, state.kept_plans().shared)
        if self._frozen:
            parts = state.mapping(checked).row_parts(request)
        else:
            parts = checked.recipe.live_parts(state, checked, request)
        return None if parts is None else parts.plan(keys)

    def _learn(self, state: TransformerState, X: Any, sample_weight: Any, call: str) -> None:
        checked, (rows, _) = self._settings(), as_rows(X, any_shape=self._takes_any_shape)
        chunk = as_chunk(rows)
        block = state.statistic.select(chunk, checked.schema)
        repeats = math.prod(X.shape[1:-1]) if rows is not X else 1  # The rows of one sample.
        weights = as_weights(sample_weight, chunk.n_rows // max(repeats, 1))
        if weights is not None and repeats != 1:
            weights = as_weights(weights.repeat(repeats), chunk.n_rows)
        if call == "fit" and block.names is not None:
            _refuse_absent("columns", checked.columns or (), block.names)
            _refuse_absent("a step", checked.schema.named_features, block.names)
        # A dict may lack any key, and a file's reader has taken the excluded columns out already.
        is_whole = call == "fit" or (chunk.is_ordered and not state.statistic.rows)
        if is_whole and chunk.names and not isinstance(chunk, Table):
            _refuse_absent("exclude", checked.schema.passthrough, chunk.names)
        if self._has_rows_to_learn(block, weights, is_fit=call == "fit"):
            keeps_layout = call == "learn_one" or chunk.names is None or checked.columns is None
            layout = state.layout if keeps_layout else layout_of(chunk.names or (), checked)
            state.update(checked, block, weights, layout)
            self._set_state(state)

    def transform(self, X: Any) -> Any:
        """Return `X` scaled, in the same kind of container. An unlearned feature is an error."""
        chosen = vars(self).get("_sklearn_output_config")
        return output.in_container(self, self._transformed(X), chosen)

    def _transformed(self, X: Any) -> Any:
        return mapping_of(self).transform(X)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.fit(X, y, sample_weight).transform(X)

    def inverse_transform(self, X: Any) -> Any:
        """Return scaled data in its original units. Clipping and imputing are not undone."""
        return mapping_of(self).transform(X, inverse=True)

    def transform_many(self, X: Any) -> Any:
        """Return `X` scaled. Unlike in `transform`, a feature that was never learned becomes 0."""
        return mapping_of(self, or_empty=True).transform(X, strict=False, dense=True)

    def transform_one(self, x: Row) -> dict[Any, Any]:
        """Transform one row. A missing number is left out, and one never learned is 0."""
        row = x if type(x) is dict else as_dict(x)
        if (plan := self._plan_for(row, False)) is not None:
            if (result := plan.run(row)) is not None:
                return result  # type: ignore[no-any-return]
            if not self._frozen:
                self._invalidate()  # The plan may have fallen behind what was learned.
        # While it learns, deriving the mapping of every group for each row would be slow.
        table = None if self._frozen else Table.of(as_chunk(row))
        with without_row_number():
            return current_state(self).mapping(self._settings(), table).transform_one(row)

    def summary(self) -> "pd.DataFrame":
        """Return a frame of what was learned, with a row for each feature."""
        return summary_of(self).frame()

    def drift(
        self,
        data: Any,
        *,
        max_shift: float = Thresholds.max_shift,
        max_spread: float = Thresholds.max_spread,
        max_outside: float = Thresholds.max_outside,
        max_missing: float = Thresholds.max_missing,
        sigmas: float = Thresholds.sigmas,
        max_ks: float = Thresholds.max_ks,
        max_total_variation: float = Thresholds.max_total_variation,
        max_unseen: float = Thresholds.max_unseen,
    ) -> "pd.DataFrame":
        """Compare a chunk, an iterable of chunks or another transformer with what was learned.

        The result has a row for each feature. A feature is `drifted` if one of its changes is above
        its threshold, and is also larger than `sigmas` standard errors, so unlikely to be chance.
        """
        of_shape = max_ks, max_total_variation, max_unseen
        limits = Thresholds(max_shift, max_spread, max_outside, max_missing, sigmas, *of_shape)
        comparison = comparison_of(self)
        if isinstance(data, Transformer):
            comparison.add_learned(learned_by(data))
        else:
            for part in chunks_of(data):
                chunk = as_chunk(as_rows(part, any_shape=self._takes_any_shape)[0])
                if chunk.n_rows:
                    comparison.add(chunk)
        return comparison.result(limits).frame()

    def merge(self, other: Self) -> Self:
        """Return a new transformer that has learned the rows of both."""
        return merge([self, other])

    def set_output(self, *, transform: str | None = None) -> Self:
        """Choose what `transform` returns: "pandas" or "polars" frames, or with "default" the
        same kind of container as its input."""
        if transform is not None:
            kind = settings.choice("transform", transform, ("default", "pandas", "polars"))
            self._sklearn_output_config = {"transform": kind}
        return self

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Return the names of the output columns, in the order of their input columns.

        Like a frame, `input_features` may hold any of the learned names, in any order.
        """
        return output.names_out(self, input_features)

    def _export(self, *, is_whole: bool) -> Document:
        state = current_state(self)  # A state that these settings did not learn would not load.
        return (state if is_whole else state.in_use(self._settings().recipe, self._frozen)).export()

    def _restore(self, saved: Document) -> TransformerState:
        return TransformerState.restored(self._settings().recipe, saved)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=["float64", "float32"])
        with contextlib.suppress(SettingsError):  # `fit` reports it.
            tags.input_tags.sparse = self._settings().sparse_error is None
        return tags


def _refuse_absent(setting: str, names: Names, present: Names) -> None:
    if names and (absent := set(names) - set(present)):
        misspelt = listing(filter(absent.__contains__, names))
        raise DataError(f"{setting} lists {misspelt}, which the data does not have")


def _sparse_error(recipe: Recipe, owner: str) -> str | None:
    if not recipe.keeps_zeros:
        reason = "it would move the zeros, and so make the matrix dense"
    elif not recipe.statistic.takes_sparse:
        reason = "its statistics visit every cell, as if the matrix were dense"
    else:
        return None
    return (
        f"{owner} cannot take sparse input: {reason}. Use MaxAbsScaler() or "
        "StandardScaler(with_mean=False), or .toarray()"
    )
