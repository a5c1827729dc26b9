"""How the transformers that a `Preprocessor` is given become its members, or links before it.

A chain, or a step that makes categories, cannot stand side by side with others. So the whole
becomes one flat chain, which ends in a `Preprocessor` of the other steps. That encodes the new
categories, and leaves the results of the chains as they are.
"""

import copy
import dataclasses
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence

from streamscale.compose.chain.chain import links_of
from streamscale.compose.chain.links import Link
from streamscale.compose.chain.step import ChainStep
from streamscale.compose.step import Member
from streamscale.encoders.cross import CrossStep
from streamscale.errors import SettingsError, listing
from streamscale.steps.transformer import Transformer
from streamscale.table.kinds import Kind
from streamscale.table.schema import Names, Schema

# A transformer, and the kind of column that it takes if it names none.
Given = tuple[Transformer, Kind | None]


def refuse_open(transformer: Transformer, schema: Schema) -> None:
    if (schema.is_open and not schema.takes_dates) or schema.by_position:
        raise SettingsError(
            f"the step {transformer!r} names no columns; give it columns=[...], or pass it as "
            "numeric= or categorical="
        )


def refuse_twice(names: Names) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise SettingsError(f"{listing(twice)} is given more than one method; choose one")


def member_of(transformer: Transformer, kind: Kind | None) -> Member:
    if transformer.frozen:
        step = copy.deepcopy(transformer.state)
        if kind is None:
            refuse_open(transformer, transformer.schema)
            step.set_columns(transformer.schema.named_features)
        return Member(step, kind, True)
    step = transformer.checked
    if kind is not None:
        return Member.of_kind(step, kind)
    refuse_open(transformer, step.schema)
    return Member(dataclasses.replace(step, columns=step.schema.named_features), None, False)


def first_link(transformer: Transformer) -> Link:
    step = transformer.checked
    return step.links[0] if isinstance(step, ChainStep) else Link(step, transformer, False)


def _is_cross(transformer: Transformer) -> bool:
    return isinstance(first_link(transformer).step, CrossStep)


def goes_first(transformer: Transformer) -> bool:
    return isinstance(transformer.checked, ChainStep) or transformer.checked.makes_categories


def links_before(given: Sequence[Given], exclude: tuple[Hashable, ...]) -> Iterator[Link]:
    """Yield the links of those that go first: dates and bins, then crosses, then other chains."""
    named = [one for one, kind in given if kind is None and not _is_cross(one)]
    makers = [x for one in named if one.checked.makes_categories for x in one.schema.named_features]
    others = [
        x for one in named if not one.checked.makes_categories for x in one.schema.named_features
    ]
    refuse_twice(makers)
    refuse_twice(others)

    def turn(pair: Given) -> tuple[bool, bool, bool]:
        is_cross, makes_categories = _is_cross(pair[0]), pair[0].checked.makes_categories
        return not (makes_categories or is_cross), is_cross, pair[1] is not None

    for transformer, kind in sorted((pair for pair in given if goes_first(pair[0])), key=turn):
        links = links_of(transformer)
        if kind is None:
            refuse_open(transformer, transformer.schema)
        elif not transformer.frozen:  # The first step gets the columns of its kind picked out.
            links[0] = links[0].picking((*exclude, *others))
        yield from links[:-1]
        yield links[-1]._replace(is_final=not links[-1].step.makes_categories)
