"""A checkpoint: what was learned, together with how far the log was read."""

from dataclasses import dataclass, field
from typing import Any

from streamscale.kafka.fields import Fields


@dataclass
class Counts:
    records: int = 0
    bad: int = 0
    tombstones: int = 0
    lost: int = 0


@dataclass
class Checkpoint:
    name: str
    estimator: Any  # None in serving, which learns nothing.
    fields: Fields
    offsets: dict[int, int] = field(default_factory=dict)  # Of the next record to read.
    counts: Counts = field(default_factory=Counts)

    def is_ahead_of(self, other: "Checkpoint") -> bool:
        return any(offset > other.offsets.get(p, -1) for p, offset in self.offsets.items())
