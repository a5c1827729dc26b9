"""The interface of every comparison, its thresholds, and the measures that all kinds share."""

import abc
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from streamscale import settings
from streamscale.arrays import Floats
from streamscale.drift.distributions import Distributions
from streamscale.errors import DataError, SettingsError, listing
from streamscale.table.features import Features
from streamscale.table.overview import Overview
from streamscale.table.schema import Names
from streamscale.table.table import Table

# The fields that a table of drift may have, in their order.
_FIELDS = (
    "count",
    "shift",
    "spread_ratio",
    "outside",
    "ks",
    "total_variation",
    "unseen",
    "missing_change",
    "severity",
)


@dataclass(frozen=True)
class Thresholds:
    max_shift: float = 0.25
    max_spread: float = 1.25
    max_outside: float = 0.05
    max_missing: float = 0.05
    sigmas: float = 4.0
    max_ks: float = 0.1  # A normal column gets this far when its mean moves by `max_shift`.
    max_total_variation: float = 0.1
    max_unseen: float = 0.05

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self) if field.name != "sigmas"):
            if (value := getattr(self, name)) != np.inf:  # Infinity turns a measure off.
                settings.positive(name, value)
        if self.max_spread <= 1:
            raise SettingsError(f"max_spread must be a ratio above 1, got {self.max_spread!r}")
        settings.non_negative("sigmas", self.sigmas)


class Learned(NamedTuple):
    """A statistic of another transformer, and the features that have its slots."""

    statistic: Any
    features: Features


class Comparison(abc.ABC):
    """New rows, summed up beside what was learned. Their other columns are ignored."""

    names: Names  # Of the columns that are compared.

    @abc.abstractmethod
    def add(self, chunk: Table) -> None:
        """Take in some new rows, of which there is at least one."""

    @abc.abstractmethod
    def add_learned(self, others: Sequence[Learned]) -> None:
        """Take what another transformer learned in place of new rows."""

    @abc.abstractmethod
    def measures(self, limits: Thresholds) -> Overview:
        """Return `count`, `severity`, and the other fields that apply to this kind of column."""

    @abc.abstractmethod
    def distributions(self, name: Hashable, group: Hashable) -> Distributions | None:
        """Return both sides of a row of the `measures`, or None if the new data lacks it."""

    def result(self, limits: Thresholds | None = None) -> Overview:
        if not len(self.names):
            raise DataError("there is nothing to compare: no column has learned statistics")
        with np.errstate(all="ignore"):
            overview = self.measures(limits or Thresholds())
        found = overview.fields
        if not found or not found["count"].any():
            raise DataError(f"there is nothing to compare: the data has no {listing(self.names)}")
        ordered = {key: found[key] for key in _FIELDS if key in found}
        return overview._replace(fields=ordered | {"drifted": found["severity"] > 1})


def share_used(change: Any, threshold: Any, chance: Any) -> Floats:
    return np.where(change == 0, 0.0, change / np.maximum(threshold, chance))


def noise_of(old_size: Any, new_size: Any, limits: Thresholds) -> Any:
    """Return how far chance could move the mean of values whose deviation is 1."""
    return limits.sigmas * np.sqrt(np.divide(1, old_size) + np.divide(1, new_size))


def rare_share_by_chance(expected: Any, noise: Any) -> Any:
    """The square root of a share has about the same variance whatever the share is."""
    return (np.sqrt(expected) + noise / 2) ** 2


def missing_severity(old: tuple[Any, Any], new: tuple[Any, Any], limits: Thresholds) -> Floats:
    """Each side is its number of rows, and the share of them that has no value."""
    (old_rows, old_share), (new_rows, new_share) = old, new
    overall = (old_share * old_rows + new_share * new_rows) / (old_rows + new_rows)
    chance = np.sqrt(overall * (1 - overall)) * noise_of(old_rows, new_rows, limits)
    return share_used(np.abs(new_share - old_share), limits.max_missing, chance)


def slots_in(other: Features, own: Features) -> list[int]:
    """Return where another transformer has each of some features, or -1 where it has none."""
    if own.names is not None and other.names is not None:
        return [other.slots.get(name, -1) for name in own.names]
    if other.width != own.width:
        raise DataError(
            f"cannot compare {own.width} columns with {other.width}: "
            "columns without names are matched by position"
        )
    return list(range(own.width))
