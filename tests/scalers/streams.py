"""Streams of readings, and their z-scores by exact arithmetic."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pandas as pd

import streamscale as ss
from tests.exact import Column, faded

START, VALUES = 1_700_000_000, ["a", "b"]


def readings(size, seed=0, *, offset=0.0, gaps=0.0, is_late=False):
    """Return dicts of a device, a time in seconds that often ties, and two values. Of the values
    that are missing, half are None and half are absent."""
    random = np.random.default_rng(seed)
    times = START + random.choice([0, 1, 2, 3, 14], size, p=[0.3, 0.3, 0.2, 0.15, 0.05]).cumsum()
    times -= random.integers(0, 12, size) * is_late
    rows = []
    for time in times.tolist():
        row = {"device": str(random.choice(["p", "q", "r"], p=[0.6, 0.3, 0.1])), "ts": time}
        for name in VALUES:
            if (chance := random.random()) >= gaps / 2:
                row[name] = None if chance < gaps else offset + random.normal()
        rows.append(row)
    rows[0] = dict.fromkeys(VALUES) | rows[0]  # The first row brings every column.
    return rows


def values_in(rows):
    return pd.DataFrame(rows).reindex(columns=VALUES).to_numpy(float, na_value=np.nan)


@dataclass(frozen=True, repr=False)
class Memory:
    """What a `StandardScaler` remembers. A duration is a text of whole seconds."""

    halflife: float | str | None = None
    window_size: int | str | None = None
    by_group: bool = False
    expire: str | None = None

    def __repr__(self):
        return ",".join(f"{key}={value}" for key, value in vars(self).items() if value) or "all"

    @property
    def takes_late_rows(self):
        return not isinstance(self.window_size, str)

    def make(self):
        settings = {"halflife": self.halflife, "window_size": self.window_size}
        is_timed = any(isinstance(value, str) for value in vars(self).values())
        outer = {"columns": VALUES, "time": "ts" if is_timed else None}
        if not self.by_group:
            return ss.StandardScaler(**settings, **outer)
        inner = ss.StandardScaler(**settings)
        return ss.GroupedScaler(inner, by="device", expire=self.expire, **outer)

    def pasts(self, rows):
        """Yield for each row those of its group since it last expired, ending with itself."""
        groups, heard, now = {}, {}, 0
        for row in rows:
            key, now = row["device"] if self.by_group else None, max(now, row["ts"])
            past = groups.get(key, [])
            if past and self.expire:
                silence = max(now - heard[key], row["ts"] - max(one["ts"] for one in past))
                past = [] if silence > int(self.expire[:-1]) else past
            groups[key], heard[key] = [*past, row], now
            yield groups[key]

    def column(self, past, name, closed="right"):
        time, past = past[-1]["ts"], past[:-1] if closed == "left" else past
        if isinstance(self.window_size, str):
            edge = time - int(self.window_size[:-1])
            past = [row for row in past if row["ts"] > edge - (closed == "left")]
        elif self.window_size:
            past = past[-self.window_size :]
        weights = [Fraction(row.get("w", 1)) for row in past]
        if isinstance(self.halflife, str):
            halflife, newest = int(self.halflife[:-1]), max((row["ts"] for row in past), default=0)
            fading = [faded(newest - row["ts"], halflife) for row in past]
        else:
            ages = reversed(range(len(past)))
            fading = [faded(age, self.halflife) if self.halflife else 1 for age in ages]
        values = [math.nan if row.get(name) is None else row[name] for row in past]
        return Column(values, [w * factor for w, factor in zip(weights, fading, strict=True)])

    def expected(self, rows, closed="right", min_periods=2):
        results = np.full((len(rows), len(VALUES)), np.nan)
        for index, past in enumerate(self.pasts(rows)):
            for position, name in enumerate(VALUES):
                column, x = self.column(past, name, closed), past[-1].get(name)
                if x is not None and len(column.values) >= min_periods:
                    results[index, position] = (Fraction(x) - column.mean) / (column.std or 1)
        return results


FORGETTING = [{}, {"window_size": 4}, {"window_size": "5s"}, {"halflife": 2.5}, {"halflife": "4s"}]
MEMORIES = [
    Memory(**forgetting, **grouping)
    for grouping in ({}, {"by_group": True}, {"by_group": True, "expire": "9s"})
    for forgetting in FORGETTING
]
