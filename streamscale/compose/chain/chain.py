"""`Chain`: the settings, and how they become links."""

import copy
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, cast

from streamscale.compose.base import Composite
from streamscale.compose.chain.links import Link
from streamscale.compose.chain.step import ChainStep
from streamscale.compose.step import SideBySide
from streamscale.errors import SettingsError
from streamscale.scalers.standard import StandardScaler
from streamscale.steps.passes import pass_of
from streamscale.steps.transformer import Transformer
from streamscale.table.kinds import Kind
from streamscale.table.missing import Na
from streamscale.table.schema import Names


def links_of(transformer: Transformer) -> list[Link]:
    """Return one link, or all those of a transformer that is a chain itself."""
    if not isinstance(template := transformer.checked, ChainStep):
        return [Link.of(transformer)]
    if transformer.frozen:
        steps = cast(ChainStep, transformer.state).steps
        return [link.frozen_at(step) for link, step in zip(template.links, steps, strict=True)]
    first, *others = template.links
    return [
        first.on(template.columns),
        *(x.on(template.columns) if x.chooses else x for x in others),
    ]


def chain_step(owner: Composite, links: Sequence[Link]) -> ChainStep:
    for link, later in pairwise(links):
        if link.ends_here and later.follows:
            raise SettingsError(
                f"the {later.step.owner} cannot take the sparse output of a {link.step.owner}; "
                "leave it out, or give it other columns"
            )
        if later.follows and later.kind is Kind.NUMBER and not link.step.makes_numbers:
            raise SettingsError(
                f"the {later.step.owner} takes numbers, but the {link.step.owner} before it makes "
                "only categories; put an encoder in its place, or give it other columns"
            )
    number, earlier = pass_of(owner) or (None, None)
    state = None if earlier is None else cast(ChainStep, earlier.state)
    return ChainStep(tuple(links), tuple(owner.steps or ()), number, state)


def fitted_links(state: ChainStep) -> list[Transformer]:
    """Return a frozen copy of each link's transformer."""
    copies = []
    for link, step in zip(state.links, state.steps, strict=True):
        if isinstance(step, SideBySide) and not isinstance(link.source, Composite):
            step = step.members[0].step  # The link has only picked the columns for this one.
        twin = link.source.unfitted_copy().set_params(columns=list(step.columns or ()) or None)
        twin.na, twin.state = sorted(state.na) or None, copy.deepcopy(step)
        copies.append(twin.freeze())
    return copies


class Chain(Composite):
    """Apply steps one after another, each to the table that the one before it gave.

    A step without `columns` takes what the one before it made, but a `Preprocessor` takes the whole
    table. If a step learns from the output of another that learns, `fit` and the file functions
    make one more pass over the rows. `partial_fit` and `learn_one` cannot, so for them the earlier
    step must be frozen.

    Parameters
    ----------
    steps : A list of transformers. A frozen one is used as it is. Any other is a template: a copy
        of it is fitted, and it is not changed.
    columns : If given, only these columns and those that the steps name are used.
    na : Values that mean missing, such as -999: one, a list, or a dict of them by column.

    Examples
    --------
    >>> import streamscale as ss
    >>> chain = Chain([ss.LogTransformer(), ss.StandardScaler()])
    >>> chain.fit_transform([[0], [9], [99], [999]]).ravel().round(3)
    array([-1.342, -0.447,  0.447,  1.342])
    """

    def __init__(
        self, steps: Sequence[Transformer], *, columns: Names | None = None, na: Na = None
    ) -> None:
        self.steps = steps
        self.columns = columns
        self.na = na

    def _step(self) -> ChainStep:
        steps = self.steps
        if not (isinstance(steps, list | tuple) and steps) or len(self.nested()) < len(steps):
            raise SettingsError(f"steps must be a list of streamscale transformers, got {steps!r}")
        parts = list(map(links_of, steps))
        if any(link.is_final for links in parts[:-1] for link in links):
            raise SettingsError("a Preprocessor that has a Chain among its steps must come last")
        first, *others = (link for links in parts for link in links)
        if first.follows and first.kind and any(isinstance(x.step, SideBySide) for x in others):
            first = first.picking()  # The table may have columns of any kind.
        return chain_step(self, [first, *others])

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        """River's checks ask for settings with which they can make one."""
        yield {"steps": [StandardScaler()]}

    @property
    def steps_(self) -> list[Transformer]:
        """Frozen copies of the fitted steps. Those of a chain among them stand in its place."""
        return fitted_links(cast(ChainStep, self.state))
