"""`Model`, the base class of all models: how rows get their scores, and what it shows of itself."""

import abc
import textwrap
from collections.abc import Hashable, Mapping
from itertools import filterfalse
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from streamscale.arrays import Floats
from streamscale.containers.dicts import DictTable
from streamscale.containers.dispatch import as_table
from streamscale.errors import CellError, listing, without_row_number
from streamscale.estimator import Estimator, State
from streamscale.models.linear.head import Head
from streamscale.models.linear.settings import LayerSettings
from streamscale.saving import Saveable
from streamscale.steps.function import Function
from streamscale.table.overview import Overview
from streamscale.table.rows import Row, as_dict
from streamscale.table.schema import Names, Schema
from streamscale.table.table import Table

if TYPE_CHECKING:
    import pandas as pd

_Settings = TypeVar("_Settings")
_State = TypeVar("_State", bound=State)

_LONGEST_PART = 100  # In characters, of a nested estimator in a `repr`.


class Model(Saveable[_Settings, _State]):
    """A subclass gives the scores z = w.x + b of chunks, and a plan for dict rows."""

    strict: bool | None

    @abc.abstractmethod
    def _layer(self) -> Estimator[LayerSettings, Head]:
        """Return the estimator that holds the weights."""

    @abc.abstractmethod
    def _scores(self, table: Table, *, needs_all: bool) -> Floats:
        """Return z for each row and output."""

    @abc.abstractmethod
    def _learn_once(self, X: Any, y: Any, classes: Any, sample_weight: Any) -> Self:
        """Learn each row once, in order. If that fails, the state is unchanged."""

    @property
    def head(self) -> Head:
        """The weights, with their loss and what they know of the target."""
        return self._layer().state

    @property
    def schema(self) -> Schema:
        """The columns that a file or a topic must deliver."""
        return self.state.features.schema

    @property
    def target_name(self) -> str | None:
        """The column that it predicts, if it was trained on files."""
        return None

    def function(self) -> Function | None:
        """Return the function whose outputs the weights are meant for. A bare layer has none."""
        return None

    def _slopes(self) -> dict[Hashable, float]:
        """Return how much each feature rises with one unit of its column, where that is not 1."""
        return {}

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """River's name for `partial_fit`."""
        self._learn_once(X, y, None, w)

    def _learn_as_chunk(self, x: Row, y: Any, w: float) -> None:
        """Learn a row that the fast path declined. The path for chunks can add features and labels,
        and raises the exact error for a bad row."""
        with without_row_number():
            self._learn_once([as_dict(x)], np.fromiter([y], dtype=object), None, w)

    def required_keys(self, strict: bool | None = None) -> Names:
        """Return the columns that a row to predict must have, if only with None. `strict`
        overrides the setting."""
        strict, features = self.strict if strict is None else strict, self.state.features
        if not strict:
            return features.never_missing if strict is None else ()
        schema = self.schema
        return features.labels() if schema.by_position else schema.named_features + schema.keys

    def refuse_incomplete(
        self, row: Row, index: int | None = None, strict: bool | None = None
    ) -> None:
        """Raise an error if a dict or a record lacks a key that is required."""
        if absent := list(filterfalse(as_dict(row).__contains__, self.required_keys(strict))):
            used = set(self.required_keys(True))
            others = listing(name for name in row if name not in used)
            problem = f"the row lacks {listing(absent)}" + (f", and has {others}" if others else "")
            remedy = "correct the key, or write None (in JSON, null) for a value that is missing"
            raise CellError(f"{problem}; {remedy}", None, index)

    def _scores_of(self, X: Any, *, needs_all: bool) -> Floats:
        """A learned column that is absent is an error with `needs_all`, or if it is required."""
        required, chunk = self.required_keys(), as_table(X)
        if required and isinstance(chunk, DictTable):
            for index, row in enumerate([X] if isinstance(X, Mapping) else X):
                self.refuse_incomplete(row, index)
        elif not needs_all and chunk.names is not None:
            needs_all = not all(name in chunk for name in required)
        return self._scores(chunk, needs_all=needs_all)

    def _plan_with_scores(self, x: Row, options: Mapping[str, Any]) -> Any:
        """Return a plan whose `work.scores` are those of the row, or None if no plan takes it."""
        plan = self._plan_for(x, False)
        if plan is None or options:
            self.refuse_incomplete(x, None, options.get("strict"))
        elif plan.needs_key_check:
            self.refuse_incomplete(x)
            # A plan that was made for rows with every feature takes no row that lacks one.
            plan.needs_key_check = bool(self.required_keys()) and not all(
                name in x for name in self.required_keys(True)
            )
        return plan if plan is not None and plan.run() else None

    def _scores_as_chunk(self, x: Row) -> Floats:
        with without_row_number():
            return self._scores(as_table([as_dict(x)]), needs_all=False)

    @property
    def w(self) -> Floats:
        """The weights, in the order of the layer's `feature_names_in_`. A softmax has a row of
        them for each class."""
        head = self.head
        return np.array(head.coef if head.has_class_outputs else head.coef[0])

    @property
    def b(self) -> Any:
        """The bias. A softmax has one for each class."""
        head = self.head
        biases = head.weights.intercept
        return np.array(biases) if head.has_class_outputs else float(biases[0])

    @property
    def losses(self) -> list[float]:
        """The mean log loss or squared error of each epoch or learning call. When the list reaches
        1,024 entries, neighbouring ones are averaged to keep it short."""
        return [] if self._state is None else self.head.history.mean_losses()

    @property
    def w_history(self) -> Floats:
        """Snapshots of `w` at evenly spaced steps of training, ending with the current one."""
        head, first_weight = self.head, self._layer().checked.first_weight
        paths = [head.history.points(output) for output in range(head.n_outputs)]
        has_last = not head.history.steps % 2**head.history.path_halvings
        shape = len(paths[0]) + (not has_last), head.n_outputs, head.features.width
        path = np.full(shape, first_weight)
        for output, points in enumerate(paths):
            for index, point in enumerate(points if has_last else [*points, head.coef[output]]):
                path[index, output, : len(point)] = point
        return path if head.has_class_outputs else path[:, 0]

    def summary(self) -> "pd.DataFrame":
        """Return a frame with each feature's `weight`, and its `weight_per_unit` of the raw column.

        The second is NaN if the scaling is not linear, as with a power transform. A softmax has a
        row for each class and feature.
        """
        frame = self.overview().frame()
        return frame.rename_axis(["class", "feature"][-frame.index.nlevels :])

    def overview(self) -> Overview:
        """Return what `summary()` shows, without waiting for pandas to load."""
        head, slopes = self.head, self._slopes()
        names, weights = list(head.features.labels()), head.coef[: head.n_outputs]
        per_unit = weights * [slopes.get(name, 1.0) for name in names]
        fields = {"weight": weights.flatten(), "weight_per_unit": per_unit.ravel()}
        if not head.has_class_outputs:
            return Overview(names, fields)
        classes = head.labels.classes
        return Overview(names * len(classes), fields, [label for label in classes for _ in names])

    def get_metadata_routing(self) -> Any:
        """Ask for `sample_weight`, where scikit-learn's metadata routing is turned on."""
        from sklearn.utils.metadata_routing import MetadataRequest

        request = MetadataRequest(owner=str(self))
        for method in (request.fit, request.partial_fit, request.score):
            method.add_request(param="sample_weight", alias=True)
        return request

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def __repr__(self) -> str:
        changed = (f"{name}={_briefly(value)}" for name, value in self._changed_settings().items())
        call = f"{self}({', '.join(changed)})"
        if self._state is None:
            return call
        head = self.head
        width, labels = head.features.width, head.labels.classes
        classes = f", classes {listing(labels, 4)}" if labels else ""
        return f"<{call}: {width:,} feature{'s' * (width != 1)}{classes}>"


def _briefly(setting: Any) -> str:
    if not isinstance(setting, Estimator):
        return repr(setting)
    return textwrap.shorten(setting.describe(), _LONGEST_PART, placeholder=" ...)")


AnyModel = Model[Any, Any]
