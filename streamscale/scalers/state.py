"""A scaler's checked settings, what it has learned, and its plan for dict rows."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from streamscale import settings
from streamscale.arrays import Floats, Ints
from streamscale.errors import CellError, SettingsError, listing
from streamscale.inputs.block import Block, Names
from streamscale.inputs.features import Features, Match
from streamscale.inputs.rows import RowPlan
from streamscale.scalers.formula import Recipe
from streamscale.stats.forgetting import Forgetting
from streamscale.stats.moments import Moments
from streamscale.stats.statistic import Statistic
from streamscale.stats.window import Window


class Blueprint(NamedTuple):
    """A statistic's class and its arguments."""

    kind: type[Statistic]
    arguments: tuple[Any, ...] = ()

    @property
    def forgets(self) -> bool:
        return issubclass(self.kind, Forgetting)


def moments_of_last(window_size: Any) -> Blueprint:
    if window_size is None:
        return Blueprint(Moments)
    return Blueprint(Window, (settings.whole("window_size", window_size, 1, 10**9),))


@dataclass(frozen=True)
class Config:
    recipe: Recipe
    packed: Floats
    impute: bool
    columns: dict[Hashable, None] | None
    statistic: Blueprint


@dataclass
class State:
    statistic: Statistic
    blueprint: Blueprint
    features: Features = field(default_factory=Features)
    # All columns of the last chunk, if some passed through or they were in another order.
    layout: list[Hashable] | None = None


class ScalerPlan(RowPlan):
    def __init__(self, keys: Names, names: Names, state: State, match: Match, is_new: bool) -> None:
        super().__init__(keys, names)
        self.state, self.statistic, self.match, self.is_new = state, state.statistic, match, is_new
        self.slots, self.staged = match.slots, state.statistic.stage_for(len(names))
        self.learn = state.statistic.learn_row


def checked_columns(columns: Any) -> dict[Hashable, None] | None:
    if columns is None:
        return None
    if isinstance(columns, str | bytes | set | frozenset) or not hasattr(columns, "__len__"):
        raise SettingsError(f"columns must be a list of names, got {columns!r}")
    names = [name.item() if isinstance(name, np.generic) else name for name in columns]
    if not names or not all(isinstance(name, Hashable) for name in names):
        raise SettingsError(f"columns must be a list of at least one name, got {columns!r}")
    if len(set(names)) < len(names):
        repeated = dict.fromkeys(name for name in names if names.count(name) > 1)
        raise SettingsError(f"columns lists {listing(repeated)} more than once")
    return dict.fromkeys(names)


def teach(statistic: Statistic, block: Block, slots: Ints, weights: Floats | None) -> None:
    """Have a statistic learn a block, and name the column of a value that it refuses."""
    try:
        if block.sparse is None:
            statistic.learn(block.panels or [np.empty((0, block.n_rows, 1))], slots, weights)
        else:
            statistic.learn_sparse(block.sparse, slots, weights)
    except CellError as error:
        raise block.named(error) from None
