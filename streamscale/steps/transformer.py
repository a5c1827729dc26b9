"""The public methods of every transformer: its step learns, and hands out a function."""

import abc
import contextlib
import copy
import dataclasses
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import NDArray
from river.base import MiniBatchTransformer

from streamscale import settings
from streamscale.arrays import Floats
from streamscale.containers.axis import Axis, is_array
from streamscale.containers.dispatch import as_rows, as_table, chunks_of
from streamscale.containers.slices import needs_slices, visit_slices
from streamscale.drift.base import Thresholds
from streamscale.errors import SettingsError, without_row_number
from streamscale.rollback import Rollback, restoring_attributes
from streamscale.saving import Saveable
from streamscale.settings import checked_columns
from streamscale.steps import output
from streamscale.steps.merging import merge
from streamscale.steps.misspelling import refuse_misspelt, refuse_unknown_na
from streamscale.steps.rows import CleanedRow, Dict, RowRequest
from streamscale.steps.step import Step
from streamscale.storage import Document
from streamscale.table.cleaning import Cleaning
from streamscale.table.missing import Na, words_in_column, words_of
from streamscale.table.numbers import as_weight, as_weights
from streamscale.table.rows import Row, RowPlan, as_dict
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table

if TYPE_CHECKING:
    import pandas as pd


class Transformer(Saveable[Step, Step], MiniBatchTransformer):
    """A subclass stores its settings, and has a `_step` that checks them."""

    columns: Names | None
    na: Na = None

    @abc.abstractmethod
    def _step(self) -> Step:
        """Return a step with the checked settings, other than `columns`."""

    def nested(self) -> list["Transformer"]:
        """Return the transformers among its settings."""
        return [part for part in self._parts() if isinstance(part, Transformer)]

    def _sources(self) -> tuple[Any, ...]:
        return tuple(part.checked for part in self.nested())

    def _nested_na(self) -> Iterator[str]:
        """Yield the `na` of the nested transformers, each word for just the columns of its own."""
        for part in self.nested():
            if words := part.checked.na:
                if not (names := part.schema.named_features):
                    raise SettingsError(f"set na on the {self}, and not on the {part} inside it")
                yield from (
                    f"{name}={one}" for name in names for one in words_in_column(words, name)
                )

    def _check_settings(self) -> Step:
        for part in self.nested():
            part.checked.check_table(f"the input of a {self}")
        template = dataclasses.replace(
            self._step(),
            columns=checked_columns(self.columns),
            na=frozenset([*words_of(self.na), *self._nested_na()]),
            owner=str(self),
            owner_with_settings=self.describe(),
            sources=self._sources(),
        )
        template.schema  # noqa: B018 - it refuses columns that do not suit the other settings.
        return template

    @property
    def checked(self) -> Step:
        """A step with the present settings, which is a template and never learns."""
        sources = super().checked.sources
        # A nested transformer does not say when one of its own settings changes.
        if sources and self._sources() != sources:
            self._checked = None
        return super().checked

    @property
    def step(self) -> Step:
        """The step to go on from: the one that has learned, or else a new one."""
        template, step = self.checked, self._state
        if step is None:
            return template.empty()
        if step.template is not template:
            if not step.learns_like(template):
                calls = "unfreeze and fit" if self._frozen else "fit"
                raise SettingsError(
                    f"{self} learned with another {step.settings_in_words}; set that back, or "
                    f"call {calls} to start afresh"
                )
            step.configure(template)
        return step

    @property
    def state(self) -> Step:
        """The step that has learned, with the present settings. Some steps need not learn."""
        if self._state is None and self.checked.learns:
            self._fitted_state()
        return self.step

    @state.setter
    def state(self, state: Step) -> None:
        self._set_state(state)

    @property
    def schema(self) -> Schema:
        """The columns to deliver to it: those that it learned, or else those that it names."""
        return self.checked.schema if self._state is None else self._state.learned_schema

    def transformer(self) -> Self:
        return self

    def fitted_parts(self) -> list["Transformer"]:
        """Return frozen copies of the steps that it is made of, if it is made of any."""
        return []

    @property
    def frozen(self) -> bool:
        """Whether learning calls are ignored."""
        return self._frozen

    def freeze(self) -> Self:
        """Ignore every learning call from now on, also after a clone, a save or a pickle."""
        self._set_frozen(True)
        return self

    def unfreeze(self) -> Self:
        """Go on learning from the present statistics."""
        self._set_state(self._state and self._state.for_learning())
        self._set_frozen(False)
        return self

    def _set_frozen(self, is_frozen: bool) -> None:
        if is_frozen != self._frozen:
            self._invalidate()
            # A transformer that has this one as a step sees by the new template that it changed.
            self._checked, self._frozen = None, is_frozen

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Forget what was learned, and learn `X`. `y` is ignored."""
        if not self._frozen:
            self._learn(self.checked.empty(), X, sample_weight, is_fit=True)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn one more chunk. If that fails, the state is unchanged. `y` is ignored."""
        if not self._frozen:
            self._learn(self.step, X, sample_weight)
        return self

    def learn_many(self, X: Any, w: Any = None) -> None:
        """River's name for `partial_fit`."""
        self.partial_fit(X, sample_weight=w)

    def learn_one(self, x: Row, *, w: float = 1.0) -> None:
        """Learn one row with weight `w`. If that fails, the state is unchanged."""
        if self._frozen:
            return
        row = x if type(x) is dict else as_dict(x)
        if type(w) is not float or w != 1.0:
            w = as_weight(w)
        plan = self._plan_for(row, True) if w else None
        if plan is None or not plan.run(row, w):
            with without_row_number():
                self._learn(self.step, row, w, sets_layout=False)

    def _state_for_plans(self, learns: Any) -> Step | None:
        template = self._checked  # The property would take a third of a row's time.
        if not learns and (template is None or template.sources):
            template = self.checked
        return None if learns or template is None or template.learns else template

    def _make_plan(self, keys: Names, learns: bool) -> RowPlan | None:
        step = self.step
        step.check_table()
        if not step.features.matches_keys(keys):
            return None
        if learns:
            return step.row_learner(keys, keys)
        unknown = set(self._unknown(keys))
        columns = [key for key in keys if key not in unknown]
        request = RowRequest(keys, columns, step.features, step.kept_plans().shared)
        parts = (step.function() if self._frozen else step).row_parts(request)
        return None if parts is None else parts.plan(keys)

    def _unknown(self, names: Names) -> Names:
        """Return the columns that it never learned and passes through, which it does only once it
        is frozen. Refuse any column that would pass through because it is misspelt."""
        step, schema = self.step, self.step.schema
        if step.features.names is None or (schema.takes_every_column and not self._frozen):
            return ()
        if not step.learns and schema.is_open:
            return ()
        new = [name for name in names if name not in step.features.slots]
        unknown = list(filter(schema.is_feature, new)) if self._frozen else []
        others = [name for name in new if not schema.is_used(name)]
        # Sparse rows count words and the like, and there "Apple" may well be new beside "apple".
        if step.sparse_error is not None:
            others += unknown
        if others:
            step.learned_schema.refuse_misspelt(names, others, step.owner)
        return [name for name in unknown if name not in schema.named_features]

    def cleaning(self) -> Cleaning:
        return self.step.cleaning()

    def _plan_for_cleaned(self, plan: Any, row: Dict) -> Any:
        return CleanedRow(plan, row)

    def _learn(
        self,
        step: Step,
        X: Any,
        sample_weight: Any,
        *,
        is_fit: bool = False,
        sets_layout: bool = True,
        work: Callable[[Table, Floats | None, Rollback], None] | None = None,
    ) -> None:
        """With `is_fit`, the data must have rows, and every column that the settings name. `work`
        takes the place of the step's `learn`."""
        if not is_fit:
            step.refuse_passes()
        axis, n_axes = step.feature_axis, step.n_axes
        if axis is not None and not n_axes and is_array(X) and len(X.shape) > 2:
            n_axes = len(X.shape)
        if axis is not None and work is None and needs_slices(X, axis):
            draft = self._with_slices(step, X, axis, sample_weight, is_fit)
            if draft.rows > step.rows:
                draft.n_axes = n_axes
                self._set_state(draft)
            return
        rows, _ = as_rows(X, axis)
        table = step.cleaning().of_table(as_table(rows), step.features.names)
        n_samples = table.n_rows
        if axis is not None and rows is not X and is_array(X):
            n_samples = X.shape[1 if axis.position_in(X.shape) == 0 else 0]
        weights = as_weights(sample_weight, n_samples)
        if weights is not None and n_samples != table.n_rows:
            weights = as_weights(weights.repeat(table.n_rows // n_samples), table.n_rows)
        names, width = table.names, table.width
        if step.na and (is_fit or not step.rows) and table.requires_all_columns:
            refuse_unknown_na(step, table)
        if names is not None:
            refuse_misspelt(step, table, is_fit=is_fit)
            if not (step.takes_whole_table or step.schema.takes_every_column):
                width = sum(map(step.schema.is_feature, names))
        if self._has_rows_to_learn(table, weights, is_fit=is_fit, width=width):
            is_simple = work is None and not step.takes_whole_table
            with Rollback(
                restoring_attributes(step, "layout", "n_axes"), has_one_statistic=is_simple
            ) as undo:
                step.n_axes = n_axes
                if sets_layout and names is not None and not step.schema.takes_every_column:
                    step.layout = step.layout_for(names)
                (work or step.learn)(table, weights, undo)
            self._set_state(step)

    def _with_slices(self, step: Step, X: Any, axis: Axis, weights: Any, is_fit: bool) -> Step:
        """Return a copy of the step that has learned a large array. So nothing needs undoing."""
        draft = copy.deepcopy(step)

        def learn(rows: Any, own: Floats | None, _: object) -> None:
            table = draft.cleaning().of_table(as_table(rows), draft.features.names)
            if draft.na and not draft.rows:
                refuse_unknown_na(draft, table)
            if own is None or own.any():
                draft.learn(table, own, Rollback())  # After an error, the draft is dropped.

        visit_slices(X, axis, learn, weights)
        if is_fit and not draft.rows:
            raise self._weightless_error()
        return draft

    def transform(self, X: Any) -> Any:
        """Return `X` scaled, in the same kind of container. An unlearned feature is an error."""
        return output.in_container(self, X, self._transformed(X))

    def _transformed(self, X: Any) -> Any:
        return self.state.function().transform(X)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.fit(X, y, sample_weight).transform(X)

    def inverse_transform(self, X: Any) -> Any:
        """Return scaled data in its original units. Clipping and imputing are not undone."""
        return self.state.function().transform(X, inverse=True)

    def transform_many(self, X: Any) -> Any:
        """Return `X` scaled. A feature that was never learned becomes 0, or passes through if this
        is frozen."""
        unknown = () if is_array(X) else self._unknown(as_table(as_rows(X, None)[0]).names or ())
        return self.step.function().passing(unknown).transform(X, strict=False, dense=True)

    def transform_one(self, x: Row) -> dict[Any, Any]:
        """Transform one row as `transform_many` would, but leave out a missing number."""
        row = x if type(x) is dict else as_dict(x)
        if (plan := self._plan_for(row, False)) is not None:
            if (result := plan.run(row)) is not None:
                return result  # type: ignore[no-any-return]
            if not self._frozen:
                self._invalidate()  # The plan may have fallen behind what was learned.
        # While it learns, deriving the function of every group for each row would be slow.
        table = None if self._frozen else self.cleaning().of_table(as_table(row))
        with without_row_number():
            function = self.step.function(row=table)
            return function.passing(self._unknown(list(row))).transform_one(row)

    def summary(self) -> "pd.DataFrame":
        """Return a frame of what was learned, with a row for each feature."""
        return self.state.summary().frame()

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
        comparison = self.state.comparison()
        if isinstance(data, Transformer):
            comparison.add_learned(list(data.state.statistics()))
        else:

            def add(rows: Any, *_: object) -> None:
                if (chunk := as_table(rows)).n_rows:
                    comparison.add(self.state.function().cleaned(chunk))

            for part in chunks_of(data):
                if (axis := self.state.feature_axis) and needs_slices(part, axis):
                    visit_slices(part, axis, add)
                else:
                    add(as_rows(part, axis)[0])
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
        step = self.step  # One that these settings did not learn would not load.
        return (step if is_whole else step.in_use(self._frozen)).export()

    def _restore(self, saved: Document) -> Step:
        return self.checked.restored(saved)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import TransformerTags

        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=["float64", "float32"])
        with contextlib.suppress(SettingsError):  # `fit` reports it.
            tags.input_tags.sparse = self.checked.sparse_error is None
            tags.requires_fit = self.checked.learns
            if takes_text := self.checked.schema.numeric == ():
                tags.input_tags.categorical = tags.input_tags.string = True
            if takes_text or self.checked.makes_categories:
                tags.transformer_tags.preserves_dtype = []
        return tags
