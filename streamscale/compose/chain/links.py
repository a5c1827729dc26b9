"""A chain's steps as one flat list, and what follows from their settings alone."""

import copy
import dataclasses
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from streamscale.compose.step import Member, SideBySide
from streamscale.encoders.cross import CrossStep
from streamscale.encoders.step import EncoderStep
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
        step = self.step
        own = dataclasses.replace(step, skips_ids=True) if isinstance(step, EncoderStep) else step
        picker = SideBySide((Member(own, self.kind, False),), exclude, (), owner=step.owner)
        return self._replace(step=picker)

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
        step = self.step
        steps = (
            [member.step for member in step.templates] if isinstance(step, SideBySide) else [step]
        )
        return any(one.learns for one in steps) and not self.is_frozen

    @property
    def ends_here(self) -> bool:
        """Whether later links never see its outputs. Sparse ones are far too many for that."""
        return self.is_final or self.step.is_sparse


def passes_of(links: Sequence[Link]) -> list[int]:
    """Return the pass in which each link can learn: the first in which its input is known."""
    passes: list[int] = []
    # Each run is a link with those that follow it, and the pass from which its output is known.
    runs: list[tuple[list[Link], int]] = []
    for link in links:
        if link.follows and runs:
            before, number = runs.pop()
        else:
            before, number = [], max((at for run, at in runs if _feeds(run, link)), default=0)
        passes.append(number)
        runs.append(([*before, link], number + link.learns))
    return passes


def _feeds(run: Sequence[Link], link: Link) -> bool:
    if run[-1].ends_here or link.step.schema.takes_dates:
        return False
    named = link.schema.named_columns
    is_made = any(one.step.makes(name) for one in run for name in named)
    # A cross leaves its own columns as they are.
    is_changed = not isinstance(run[0].step, CrossStep) and any(
        map(run[0].schema.is_feature, named)
    )
    return link.schema.is_open or is_made or is_changed


def schema_of(links: Sequence[Link], columns: Columns) -> Schema:
    """Return what a file must deliver. The first link to name a column says in which form, but a
    `Cross` can take either."""
    numeric: dict[Hashable, None] = {}
    categorical: dict[Hashable, None] = {}
    keys: dict[Hashable, None] = {}
    excluded: list[Hashable] = []
    crossed: list[Hashable] = []
    choosers: list[Schema] = []  # Of the links so far that name no columns of the data.
    takes_text = False

    def raw(names: Sequence[Hashable], at: int) -> list[Hashable]:
        """Return those of a link's columns that come from the data, and have no form yet."""
        new = (name for name in names if name not in numeric and name not in categorical)
        return [name for name in new if not any(one.step.makes(name) for one in links[:at])]

    for at, link in enumerate(links):
        own = link.schema
        keys.update(dict.fromkeys(raw(own.keys, at)))
        numeric.update(dict.fromkeys(raw([*(own.numeric or ()), *own.always_numeric], at)))
        for name in raw(own.categorical, at):
            if any(one.is_numeric(name) for one in choosers):
                takes_text = True  # The earlier link takes it if it holds numbers.
            elif isinstance(link.step, CrossStep):
                crossed.append(name)
            else:
                categorical[name] = None
        if own.is_open and not (link.follows and at):
            among = own.among and tuple(raw(own.among, at))
            choosers.append(dataclasses.replace(own, among=among))
            excluded = raw(own.passthrough, at)
    categorical |= dict.fromkeys(name for name in crossed if name not in numeric)
    takes_numbers = any(one.numeric is None for one in choosers)
    listed = [one.among for one in choosers]
    if columns is None and listed and None not in listed:
        columns = tuple(dict.fromkeys(name for names in listed for name in names or ()))
    return Schema(
        None if takes_numbers else tuple(numeric),
        tuple(categorical),
        tuple(keys),
        passthrough=tuple(n for n in excluded if n not in numeric and n not in categorical),
        takes_text=takes_text or any(one.takes_text for one in choosers),
        always_numeric=tuple(numeric) if takes_numbers else (),
        among=columns if choosers else None,
        time=next(filter(None, (link.schema.time for link in links)), None),
        takes_dates=any(one.takes_dates for one in choosers),
    )
