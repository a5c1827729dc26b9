"""A chain's steps as one flat list."""

import copy
import dataclasses
from collections.abc import Hashable
from typing import NamedTuple

from streamscale.compose.step import Member, SideBySide
from streamscale.encoders.cross import CrossStep
from streamscale.steps.step import Columns, Step
from streamscale.steps.transformer import Transformer
from streamscale.table.kinds import Kind
from streamscale.table.schema import Schema


class Link(NamedTuple):
    """Take `Preprocessor([Chain([Clipper(), StandardScaler()], columns=["fare"])])`. It has three
    links. The clipper names its column. The scaler `follows` it, and `is_final`. The last link is a
    `Preprocessor` of the rest, which `chooses` among all the other columns."""

    step: Step  # A template or, if it is frozen, the step itself.
    source: Transformer  # An unfitted one with the step's settings.
    is_frozen: bool
    is_final: bool = False  # If so, its outputs are features, which no later step sees.

    @classmethod
    def of(cls, transformer: Transformer) -> "Link":
        link = cls(transformer.checked, transformer.unfitted_copy(), False)
        return link.frozen_at(transformer.state) if transformer.frozen else link

    def frozen_at(self, state: Step) -> "Link":
        step = copy.deepcopy(state)
        if not (schema := step.learned_schema).by_position and schema.named_features:
            step.set_columns(schema.named_features)
        return self._replace(step=step, is_frozen=True)

    def on(self, columns: Columns) -> "Link":
        """Return the link with these columns, unless it has its own."""
        if columns is None or self.is_frozen or self.step.columns or not self.step.schema.is_open:
            return self
        return self._replace(step=dataclasses.replace(self.step, columns=columns))

    def picking(self, exclude: tuple[Hashable, ...] = ()) -> "Link":
        """Return a link that gives this step just the columns of its kind."""
        member = Member.of_kind(self.step, self.kind)
        return self._replace(step=SideBySide((member,), exclude, (), owner=self.step.owner))

    @property
    def kind(self) -> Kind | None:
        """The kind of column that the step could be given all of."""
        if isinstance(self.step, CrossStep) or self.chooses:
            return None
        return Kind.TEXT if self.step.schema.numeric == () else Kind.NUMBER

    @property
    def schema(self) -> Schema:
        is_known = self.is_frozen and self.step.columns is not None
        return self.step.learned_schema if is_known else self.step.schema

    @property
    def chooses(self) -> bool:
        """Whether it picks its columns from the whole table, by their kinds."""
        return isinstance(self.step, SideBySide) or self.step.schema.takes_dates

    @property
    def follows(self) -> bool:
        """Whether it takes what the link before it has made."""
        return self.schema.is_open and not self.chooses and not self.is_frozen

    @property
    def learns(self) -> bool:
        """Whether its outputs depend on all rows. The kind of a column is settled by the first."""
        steps = [self.step]
        if isinstance(self.step, SideBySide):
            steps = [member.step for member in self.step.templates]
        return any(step.learns for step in steps) and not self.is_frozen

    @property
    def ends_here(self) -> bool:
        """Whether later links never see its outputs. Sparse ones are far too many for that."""
        return self.is_final or self.step.is_sparse
