"""What `Preprocessor` and `Chain` share, and what their steps share."""

import abc
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from streamscale import storage
from streamscale.arrays import Floats
from streamscale.errors import DataError, SettingsError, listing
from streamscale.rollback import Rollback, restoring_attributes
from streamscale.steps.step import Step
from streamscale.steps.transformer import Transformer
from streamscale.storage import Document, require, saved_count
from streamscale.table.names import date_part_hint
from streamscale.table.rows import Row
from streamscale.table.schema import Names
from streamscale.table.table import Table

PASSTHROUGH = "passthrough"


class Composite(Transformer):
    steps: Sequence[Transformer] | None

    def _parts(self) -> Sequence[Any]:
        return self.steps if isinstance(self.steps, list | tuple) else ()

    @property
    @abc.abstractmethod
    def steps_(self) -> list[Transformer]: ...

    def fitted_parts(self) -> list[Transformer]:
        return taken_apart(self.steps_)

    def _plan_for(self, x: Row, learns: bool) -> Any:
        template: Any = self._checked
        if self.steps is not None and template and tuple(self.steps) != template.given:
            self._invalidate()  # The list was changed in place.
        return super()._plan_for(x, learns)

    def set_params(self, **params: Any) -> Self:
        """Change settings; `steps__0__n_bins=5` reaches into the first step."""
        inner = [key for key in params if key.startswith("steps__")]
        super().set_params(**{key: value for key, value in params.items() if key not in inner})
        for key in inner:
            place, _, name = key.removeprefix("steps__").partition("__")
            if not (name and place.isdecimal() and int(place) < len(steps := self.steps or ())):
                raise SettingsError(f"{key} must name a step by its place, as in steps__0__n_bins")
            steps[int(place)].set_params(**{name: params[key]})
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags


def taken_apart(fitted: Iterable[Transformer]) -> list[Transformer]:
    """Return the transformers, with the parts of each composite in its place."""
    return [part for one in fitted for part in one.fitted_parts() or [one]]


@dataclass(eq=False, repr=False)
class CompositeStep(Step):
    """A step made of steps. Its *own* steps are those that it teaches, merges and saves."""

    takes_whole_table = True
    settings_in_words = "list of steps, or another setting that shapes what a step learns"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._rows = np.zeros(1, np.int64)
        self._take_steps(template.empty() for template in self._own_templates)

    @property
    @abc.abstractmethod
    def _own_templates(self) -> list[Step]: ...

    @property
    @abc.abstractmethod
    def _own_steps(self) -> list[Step]: ...

    @abc.abstractmethod
    def _take_steps(self, own: Iterable[Step]) -> None:
        """Take these as its own steps, put the others between them, and deal the columns."""

    @abc.abstractmethod
    def _deal_columns(self) -> None:
        """Tell each step what it cannot know from its own settings."""

    def _take_settings(self, template: Step) -> None:
        super()._take_settings(template)
        pairs = zip(self._own_templates, self._own_steps, strict=True)
        self._take_steps(new.continuing(step) for new, step in pairs)

    @property
    def rows(self) -> int:
        return int(self._rows[0])

    def begin_learning(self, rollback: Rollback) -> None:
        rollback.add(self._deal_columns)  # It runs last, once the features are as they were.
        super().begin_learning(rollback)

    def _learn(self, table: Table, weights: Floats | None, rollback: Rollback) -> None:
        table, _ = self._with_features_of(table)
        rollback.add(restoring_attributes(self, "_rows"))
        self._teach_steps(table, weights, rollback)
        self._rows = self._rows + (table.n_rows if weights is None else np.count_nonzero(weights))

    @abc.abstractmethod
    def _teach_steps(self, table: Table, weights: Floats | None, rollback: Rollback) -> None: ...

    def drop(self, names: Names) -> None:
        super().drop(names)
        for step in self._own_steps:
            step.drop(names)
        self._deal_columns()

    def check_merged(self, any_frozen: bool) -> None:
        for step in self._own_steps:
            step.check_merged(any_frozen)

    def _restore(self, saved: Document) -> None:
        self._rows[0] = saved_count(saved, "rows")
        require(len(saved["parts"]) == len(self._own_templates), "a step lacks its state")
        pairs = zip(self._own_templates, saved["parts"], strict=True)
        self._take_steps([template.restored(part) for template, part in pairs])


def refuse_absent(named: Names, first: Table) -> None:
    """A misspelt name would otherwise leave its column to another step, and nobody would know."""
    if first.requires_all_columns and (absent := [name for name in named if name not in first]):
        raise DataError(
            f"a step names {listing(absent)}, which the data does not have; its columns are "
            f"{listing(first, 12)}{date_part_hint(absent, first)}"
        )


def are_alike(ours: Step, theirs: Step, are_frozen: bool) -> bool:
    """A frozen step counts as it is saved, so that it equals its loaded copy."""
    if not ours.is_like(theirs):
        return False
    saved = (storage.encode(step.in_use(True).export()) for step in (ours, theirs))
    return not are_frozen or len(set(map(json.dumps, saved))) == 1
