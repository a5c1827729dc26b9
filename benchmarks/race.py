"""Several ways to do one piece of work: checked against ours, then timed in turns."""

import gc
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

Results = Mapping[str, Any]


class DisagreementError(Exception):
    """Results differ, so their times say nothing."""


@dataclass(frozen=True)
class Entry:
    """`run` is timed. `read` is not: it turns what `run` returned into named numbers.

    Only a yardstick, which does other work than ours, has no `read`. `must` and `aim` are least
    ratios of this peer's time to ours. A `slow` peer runs only once.
    """

    name: str
    run: Callable[[], Any]
    read: Callable[[Any], Results] | None
    must: float | None = None
    aim: float | None = None
    slow: bool = False
    must_match_accuracy: bool = False


@dataclass(frozen=True)
class Race:
    work: str
    ours: Entry
    peers: Sequence[Entry]
    # Relative to our value, or absolute where that is below 1.
    tolerance: float = 1e-9
    # These files are deleted after each turn, so that the next does not pay for freeing them.
    outputs: Sequence[Path] = ()
    metric: str = "accuracy"  # The result that says how accurate a model is.

    def delete_outputs(self) -> None:
        for path in self.outputs:
            path.unlink(missing_ok=True)
        if self.outputs:
            os.sync()


@dataclass
class Timing:
    entry: Entry
    seconds: list[float] = field(default_factory=list)
    accuracy: float | None = None
    metric: str = "accuracy"


def measure(race: Race, repeats: int) -> list[Timing]:
    """Return our timing, then each peer's. The first round warms up and checks the results."""
    timings = [Timing(entry) for entry in (race.ours, *race.peers)]
    ours: Results = {}
    for timing in timings:
        entry = timing.entry
        seconds, outcome = timed(entry.run)
        if entry.slow:
            timing.seconds.append(seconds)
        if entry.read is not None:
            results = entry.read(outcome)
            timing.metric, timing.accuracy = race.metric, results.get(race.metric)
            if entry is race.ours:
                ours = results
            else:
                _compare(ours, results, entry.name, race.tolerance)
        race.delete_outputs()
    for _ in range(repeats):
        for timing in timings:
            if not timing.entry.slow:
                timing.seconds.append(timed(timing.entry.run)[0])
                race.delete_outputs()
    return timings


def timed(run: Callable[[], Any]) -> tuple[float, Any]:
    gc.collect()
    start = time.perf_counter()
    outcome = run()
    return time.perf_counter() - start, outcome


def _compare(ours: Results, theirs: Results, peer: str, tolerance: float) -> None:
    if not theirs or not theirs.keys() <= ours.keys():
        raise DisagreementError(f"{peer} gives {list(theirs)}, and we give {list(ours)}")
    for key, value in theirs.items():
        a, b = np.asarray(ours[key], np.float64), np.asarray(value, np.float64)
        if a.shape != b.shape:
            raise DisagreementError(f"{peer}'s {key} has shape {b.shape}, and ours {a.shape}")
        error = np.max(np.abs(a - b) / np.maximum(np.abs(a), 1))
        if not error <= tolerance:  # NaN fails too.
            raise DisagreementError(
                f"{peer}'s {key} differs from ours by {error:.3g}; {tolerance:g} is allowed"
            )
